"""`--environment`, with the real uv and micromamba."""

import json
import os
import subprocess
import sys
import tarfile

import pytest
import uv

from bench import until
from clustertool.errors import UsageError
from clustertool.host.software import requirements
from clustertool.queue import definition
from clustertool.sync.tree import Tree
from index import serve, wheel

SHOW = "python -c 'import alpha, beta, sys; print(alpha.VERSION, sys.prefix)'; alpha"
PROJECT = '[project]\nname = "own"\nversion = "1"\ndependencies = ["alpha==1.0"]\nrequires-python = ">=3.8"\n'
INDEX = '[[tool.uv.index]]\nurl = "{}"\ndefault = true\n'
LAPTOP = "10.77.0.1"


def built(host):
    return sorted(path.name for path in host.home().glob(".local/state/clustertool/environments/*.json"))


def lock(user):
    words = [uv.find_uv_bin(), "lock", "--python", sys.executable]
    subprocess.run(user.lab.laptop_argv(words, user.project), env=user.env, check=True, capture_output=True)


def test_racing_submits_build_once_a_running_job_keeps_its_own_and_clean_frees_it(alice):
    alice.configure(hosts=["gpu1"], environment="auto")
    index, host = serve(alice, LAPTOP), alice.lab["gpu1"]
    alice.write("requirements.txt", f"\ufeff-i {index.replace('//', '//ada:s3cret@')}\r\n\r\n-r more/a.txt\r\n")
    alice.write("more/a.txt", "Alpha==1.0  # pinned")
    rivals = [alice.start("submit", "--env", "HOLD=go", f"./job.sh; {SHOW}", text=True) for _ in range(2)]
    first = [one.communicate()[0].strip() for one in rivals]
    alice.started(2)
    logs = "".join(path.read_text() for path in host.home().glob(".local/state/*/batches/*/environment.*.log"))
    assert logs.count("is built") == 1 and "s3cret" not in logs
    alice.write("more/a.txt", "alpha==2.0")
    second = alice.ct("submit", "--wait", "-g", "0", SHOW)
    assert second.stdout.splitlines()[1].startswith("2.0 ") and "+ alpha==2.0" in second.stderr
    alice.ct("clean", "--force")
    assert len(built(host)) == 1
    alice.release()
    alice.ct("wait", *first)
    [said] = {alice.ct("logs", job).stdout for job in first}
    assert said.startswith("1.0 ") and said.endswith("alpha runs\n")
    assert alice.ct("rerun", first[0], "--wait").stdout.endswith(said)
    alice.ct("clean", "--force")
    assert not list(host.home().glob(".local/state/clustertool/environments/*"))


def test_what_cannot_be_met_fails_with_the_resolvers_words_and_new_code_mends_it(alice):
    alice.configure(hosts=["gpu1"])
    index = serve(alice, LAPTOP)
    alice.write("pyproject.toml", PROJECT.replace("1.0", "9") + INDEX.format(index))
    alice.configure(envs=f"SCRATCH=/scratch UV_DEFAULT_INDEX={index}")
    sweep = alice.sweep(3, "--environment", "auto")
    assert "no version of alpha==9" in alice.ct("wait", sweep, code=1).stderr
    assert alice.ct("logs", f"{sweep}.1").stdout.count("No solution found") == 1
    assert not alice.events() and not built(alice.lab["gpu1"])
    alice.write("pyproject.toml", PROJECT + INDEX.format(index))
    alice.ct("retry", sweep, "--new-code")
    alice.ct("wait", sweep)
    alice.assert_each_ran_once(3)


def test_a_build_holds_no_gpu_and_one_that_is_killed_passes_for_nothing(alice):
    alice.configure(hosts=["gpu1"])
    host = alice.lab["gpu1"]
    real = f'[ "$2" != install ] || until [ -e /scratch/go ]; do sleep 0.05; done; exec {uv.find_uv_bin()} "$@"'
    host.write("bin/uv", f"#!/bin/sh\n{real}", mode=0o755)
    alice.configure(path=["$HOME/bin"])
    alice.write("requirements.txt", f"-i {serve(alice, LAPTOP)}\nalpha==1.0")
    job = alice.submit("--environment", "requirements.txt", SHOW)
    alice.reason(job, "building its environment from requirements.txt")
    [pid] = until(lambda: [one.pid for one in host.processes() if "uv pip install" in one.cmdline][:1])
    assert {gpu["state"] for gpu in alice.json("gpus")["hosts"][0]["gpus"]} == {"free"}
    host.kill(pid)
    assert "was killed" in alice.ct("wait", job, code=1).stderr and not built(host)
    alice.release()
    alice.ct("retry", job)
    alice.ct("wait", job)


@pytest.mark.parametrize("file", ["uv.lock", "requirements.txt"])
def test_a_host_with_no_network_gets_the_packages_from_the_laptop(alice, file):
    alice.configure(hosts=["gpu1"])
    index = serve(alice, "127.0.0.1")
    alice.write("pyproject.toml", PROJECT + INDEX.format(index))
    alice.write("src/own.py", "")
    lock(alice) if file == "uv.lock" else alice.write(file, f"-i {index}\n-e .")
    done = alice.ct(
        "submit", "--wait", "--environment", file, f"{SHOW}; python -c 'import own' && ls $VIRTUAL_ENV/share/alpha"
    )
    assert "this machine fetches" in done.stderr and "\n1.0 " in done.stdout and "alpha runs" in done.stdout
    assert "fetches" not in alice.ct("submit", "--wait", "--environment", file, SHOW).stderr


def test_on_slurm_it_is_built_before_the_job_is_queued(user):
    user.write("pyproject.toml", PROJECT + INDEX.format(serve(user, LAPTOP)))
    lock(user)
    job = user.submit("-s", "--environment", "auto", f"{SHOW}; ./job.sh")
    user.ended(1)
    assert user.ct("logs", job).stdout.startswith("1.0 /scratch/") and user.lab.calls("sbatch") == 1


def test_a_conda_file_is_built_with_the_laptops_micromamba(alice, program):
    program("micromamba")
    alice.configure(hosts=["gpu1"])
    about = {"name": "tool", "version": "1", "build": "0", "build_number": 0, "depends": [], "subdir": "noarch"}
    files = {"info/index.json": json.dumps(about), "bin/tool": "#!/bin/sh\necho $ACTIVE $CONDA_PREFIX"}
    files |= {"etc/conda/activate.d/a.sh": "export ACTIVE=yes"}
    files["info/files"] = "\n".join(list(files)[1:])
    channel = alice.scratch / "channel/noarch"
    channel.mkdir(parents=True)
    with tarfile.open(channel / "tool-1-0.tar.bz2", "w:bz2") as archive:
        for name, text in files.items():
            archive.add(alice.write(f"../package/{name}", text, 0o755), name)
    (channel / "repodata.json").write_text(json.dumps({"packages": {"tool-1-0.tar.bz2": about}}))
    alice.write("environment.yml", "name: x\nchannels: [file:///scratch/channel, nodefaults]\ndependencies: [tool]\n")
    # The hosts see this machine's programs, so that one is hidden behind one that is too old.
    alice.lab["gpu1"].write("bin/micromamba", "#!/bin/sh\necho 0.1", mode=0o755)
    alice.configure(path=["$HOME/bin"])
    assert alice.run("--environment", "auto", "tool").startswith("yes /home/alice/.local/state/")


def test_another_index_or_a_python_that_is_gone_gives_a_new_build(local):
    def version(index):
        local.configure(
            envs=f"UV_NO_INDEX=1 UV_OFFLINE=1 UV_FIND_LINKS={local.home}/{index}/alpha", python=sys.executable
        )
        return local.run("--environment", "auto", "python -c 'import alpha; print(alpha.VERSION)'").split()[-1]

    local.write("requirements.txt", "--no-index\nalpha")
    for one in ("1.0", "2.0"):
        wheel(local.home / one, "alpha", one)
        assert version(one) == one
    for python in local.state.glob("environments/*/bin/python"):
        python.unlink()
        python.symlink_to("/gone/python")
    assert version("2.0") == "2.0"


@pytest.mark.bare
def test_a_first_submit_brings_data_and_packages_from_the_configs_index(alice):
    index = serve(alice, "127.0.0.1")
    alice.write("data/rows.txt", "rows")
    alice.write(".gitignore", "data/")
    alice.configure(hosts=["gpu1"], sync={"extra": ["data"]}, envs=f"AT={index}; UV_DEFAULT_INDEX=$AT")
    alice.write("requirements.txt", "alpha==1.0")
    assert alice.run("--environment", "auto", f"{SHOW}; cat data/rows.txt").endswith("alpha runs\nrows")


def test_new_code_is_built_on_every_host_of_a_job(alice):
    alice.configure(hosts=["gpu1", "gpu2"], environment="auto")
    index = serve(alice, LAPTOP)
    alice.write("requirements.txt", f"-i {index}\nalpha==1.0")
    check = "python -c 'import alpha; assert alpha.VERSION == \"2.0\"'"
    job = alice.ct("submit", "--wait", "-mgpu", "4", check, code=1).stdout.split()[0]
    alice.write("requirements.txt", f"-i {index}\nalpha==2.0")
    alice.ct("retry", job, "--new-code")
    alice.ct("wait", job)
    alice.ct("clean", alice.ct("submit", "--wait", "--environment", "none", "true").stdout.split()[0])
    assert [len(built(alice.lab[name])) for name in ("gpu1", "gpu2")] == [2, 2]


def read(folder, choice, **files):
    tree = Tree(str(folder))
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    tree.files = {str(path.relative_to(folder)): os.stat(path) for path in folder.rglob("*.*")}
    return definition.read(choice, tree)


def test_auto_passes_over_a_pyproject_that_only_sets_up_tools_and_the_key_follows_the_files(tmp_path):
    files = {"pyproject.toml": "[tool.ruff]", "requirements.txt": "-c c.txt\nalpha", "c.txt": "alpha<2", "a.py": ""}
    first = read(tmp_path, "auto", **files)
    assert (first["kind"], first["files"]) == ("requirements", ["c.txt", "requirements.txt"])
    assert read(tmp_path, "auto", **{"a.py": "new"}) == first != read(tmp_path, "auto", **{"c.txt": "alpha<3"})


@pytest.mark.parametrize(
    ("choice", "text", "fragment"),
    [
        ("auto", "", "has none of"),
        ("r.txt", "-r gone.txt", "gone.txt is missing"),
        ("r.txt", "-e ../lib", "no package among"),
        ("setup.py", "", "takes auto"),
        ("r.txt", "\r\n", "is empty"),
    ],
)
def test_a_file_that_cannot_serve_is_refused(tmp_path, choice, text, fragment):
    with pytest.raises(UsageError, match=fragment):
        read(tmp_path, choice, **{"r.txt": text})


DYNAMIC = '[project]\ndynamic = ["dependencies"]\n[tool.setuptools.dynamic]\ndependencies = {file = ["needs/a.txt"]}'


@pytest.mark.parametrize(
    ("file", "text", "source"),
    [
        ("pyproject.toml", DYNAMIC, "needs/a.txt"),
        ("pyproject.toml", DYNAMIC, "needs/b.in"),
        ("pyproject.toml", PROJECT + '[tool.uv.sources]\nalpha = {path = "wheels/x.whl"}', "wheels/x.whl"),
        (
            "pyproject.toml",
            PROJECT + '[tool.uv]\nfind-links = [\n  "wheels",\n]\naddopts = """\n-ra\n"""',
            "wheels/x.whl",
        ),
        *(("r.txt", line, "wheels/x.whl") for line in ("wheels/x.whl", "a @ ./wheels/x.whl", "a@file:wheels/x.whl")),
        *(("r.txt", line, "needs/a.txt") for line in ("-e ./pkg", '-e "./pkg"', "pkg[x] @ file:./pkg", "pkg/")),
        ("e.yml", "dependencies:\n- pip:\n  - ./wheels/x.whl", "wheels/x.whl"),
        ("e.yml", 'dependencies:\n- pip:\n  - "-r needs/a.txt"', "needs/b.in"),
    ],
)
def test_the_key_follows_every_file_that_the_packages_come_from(tmp_path, file, text, source):
    files = {"needs/a.txt": "-r b.in", "needs/b.in": "alpha", "wheels/x.whl": "", "notes.txt": "", file: text}
    first = read(tmp_path, file, **files, **{"pkg/setup.py": "open(os.path.join('..', 'needs', 'a.txt'))"})
    assert read(tmp_path, file, **{"notes.txt": "new"}) == first
    assert read(tmp_path, file, **{source: files[source] + "\n"})["key"] != first["key"]


@pytest.mark.parametrize("line", ["- -e ./pkg  # ours", '- "."', "- ./pkg"])
def test_a_conda_file_may_not_install_the_project(tmp_path, line):
    with pytest.raises(UsageError, match="the project itself"):
        read(tmp_path, "e.yml", **{"e.yml": f"dependencies:\n- pip:\n  {line}\n"})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_only_the_projects_own_packages_are_taken_out_of_the_requirements(tmp_path, encoding):
    others = [
        "a @ https://example.org/a.zip",
        "-e git+https://example.org/b#egg=b",
        "https://example.org/c.whl",
        "d>=1",
    ]
    (tmp_path / "r.txt").write_bytes("\r\n".join(["-e ./pkg[dev]", *others, "./e.whl"]).encode(encoding))
    assert requirements.for_pip(str(tmp_path), ["r.txt"], "r.txt") == ["-r", "r.txt", "-r", "pkg", "--extra", "dev"]
    assert (tmp_path / "r.txt").read_text().split("\n") == ["", *others, "./e.whl"]


def test_an_empty_list_of_dependencies_gives_way_and_a_pyprojects_default_index_is_the_one_to_try(tmp_path):
    files = {"pyproject.toml": "[project]\ndependencies = []\n", "uv.lock": "version = 1"}
    assert read(tmp_path, "auto", **files)["kind"] == "lock"
    assert read(tmp_path, "auto", **{"requirements.txt": "alpha"})["kind"] == "requirements"
    extra = '[[tool.uv.index]]\nurl = "https://b.example"\n'
    assert requirements.index(PROJECT + extra + INDEX.format("https://a.example")) == "https://a.example"
    assert requirements.index(PROJECT + extra) is None
