"""A job's frozen code, its own folder, and what the host adds."""

import os
import subprocess
import sys

import pytest

from bench import until


@pytest.mark.everywhere
def test_a_job_runs_the_code_as_it_was_at_submit(site):
    site.hold("-g", "2")
    site.write("pkg/version.txt", "one\n")
    site.write("gone.txt", "still here\n")
    (site.project / "link").symlink_to(site.project / "pkg")
    first = site.submit("cat pkg/version.txt link/version.txt gone.txt; ls")
    site.write("pkg/version.txt", "two\n")
    site.write("later.txt", "")
    (site.project / "gone.txt").unlink()
    second = site.submit("cat pkg/version.txt")
    site.release()
    site.ct("wait", first, second)
    assert site.ct("logs", first).stdout.split("\n") == [
        "one",
        "one",
        "still here",
        "gone.txt",
        "job.sh",
        "link",
        "pkg",
        "",
    ]
    assert site.ct("logs", second).stdout == "two\n"


def test_trials_that_overwrite_files_harm_nobody(site):
    site.write(".gitignore", "*.pt\n")
    site.write("notes.txt", "sent\n")
    site.write_on_host("model.pt", "precious\n")
    site.write(
        "rude.sh", '#!/bin/sh\ncat notes.txt model.pt; echo "$1" | tee notes.txt > model.pt; rm rude.sh\n', 0o755
    )
    sweep = site.ct("sweep", site.sweep_file(4, "./rude.sh"), "--wait").stdout.split()[0]
    assert {log["text"] for log in site.json("logs", sweep)["logs"]} == {"sent\nprecious\n"}
    site.ct("fetch", sweep, "out")
    assert [(site.project / f"out/{n + 1}/work/model.pt").read_text() for n in range(4)] == [
        f"--n={n}\n" for n in range(4)
    ]
    assert site.on_host("cat model.pt") == "precious\n"


def test_ignored_files_stay_home_and_odd_names_arrive(site):
    site.write(".gitignore", "*.log\n!keep.log\n")
    site.write("sub/.gitignore", "secret\n")
    site.configure(sync={"exclude": ["*.ckpt"], "no_link": ["*"]})
    sent = ["keep.log", "secret", "sub/it's a\nżółć", "-dash", os.fsdecode(b"latin\xe9")]
    for name in [*sent, "a.log", "sub/secret", "big.ckpt", ".git/config", "__pycache__/x.pyc", "env/pyvenv.cfg"]:
        site.write(name, "x")
    listed = site.ct("submit", "--wait", "find . ! -type d -printf '%P\\0'", text=False).stdout.partition(b"\n")[2]
    assert sorted(os.fsdecode(listed).split("\0")[:-1]) == sorted([*sent, "job.sh"])


def test_unchanged_files_are_not_sent_again(site):
    site.write("weights.bin", "w" * 9_000_000)
    assert site.ct("submit", "-d", "true").stderr.count("mirror.write") >= 3
    assert "mirror.write" not in site.ct("submit", "-d", "true").stderr
    site.write("new.py", "pass")
    assert site.ct("submit", "-d", "true").stderr.count("mirror.write") == 1


def test_a_large_file_is_shared_yet_safe_from_the_job(site):
    site.write("weights.bin", "w" * 40_000_000)
    site.run("echo spoilt > weights.bin; true")
    assert site.run("wc -c < weights.bin") == "40000000\n"


def test_a_project_with_many_files_gets_the_same_folders_from_spares(site):
    for number in range(80):
        site.write(f"pkg/m{number}.py", str(number))
    site.write("count.sh", "#!/bin/sh\nls pkg | wc -l; rm pkg/m0.py; sleep 0.2\n", mode=0o755)
    sweep = site.ct("sweep", site.sweep_file(8, "./count.sh"), "--wait").stdout.split()[0]
    assert [log["text"] for log in site.json("logs", sweep)["logs"]] == ["80\n"] * 8
    until(lambda: not list(site.state.glob("batches/*/**/m1.py")))


@pytest.mark.everywhere
def test_the_hosts_data_is_linked_in(site):
    site.write(".gitignore", "/data/\n/sets/raw\n")
    site.write("sets/README", "")
    site.write_on_host("data/train.txt", "rows\n")
    site.write_on_host("sets/raw/x", "nested\n")
    assert site.run("cat data/train.txt sets/raw/x; echo cached > data/cache") == "rows\nnested\n"
    site.ct("clean", "--force")
    assert site.on_host("cat data/*") == "cached\nrows\n"


@pytest.mark.everywhere
def test_the_linked_venv_runs_the_job_and_frozen_code_beats_an_editable_install(site):
    site.write("pyproject.toml", "")
    site.write("src/mylib/__init__.py", "WHICH = 'frozen'")
    site.write("tools/show.py", "import mylib, shutil, sys; print(mylib.WHICH, sys.prefix, shutil.which('python3'))")
    site.write("s.yaml", "program: tools/show.py\nmethod: grid\nparameters: {a: {value: 1}}")
    site.write_on_host("../stale/mylib/__init__.py", "WHICH = 'stale'")
    site.on_host(
        f"{sys.executable} -m venv --without-pip .venv; echo ~/stale > $(echo .venv/lib/*/site-packages)/e.pth"
    )
    assert site.on_host(".venv/bin/python -c 'import mylib; print(mylib.WHICH)'") == "stale\n"
    site.ct("sweep", "s.yaml", "--wait")
    venv = site.on_host("pwd").strip() + "/.venv"
    assert site.ct("logs", "s.1").stdout.split() == ["frozen", venv, venv + "/bin/python3"]


def test_the_python_key_names_the_interpreter(site):
    site.write_on_host("../envs/a/bin/python", '#!/bin/sh\necho "mine $*"\n', mode=0o755)
    site.configure(python={site.name: "~/envs/a/bin/python -u"})
    site.write("s.yaml", "program: job.sh\nmethod: grid\nparameters: {a: {value: 1}}")
    site.ct("sweep", "s.yaml", "--wait")
    assert site.ct("logs", "s.1").stdout == "mine -u job.sh --a=1\n"
    assert site.run("python", "-V") == "mine -u -V\n"


def test_prepare_runs_once_before_the_first_job_and_all_get_what_it_made(site):
    site.write("lock.txt", "old\n")
    site.configure(
        prepare='sleep 0.5; echo ran | tee -a "$SCRATCH/runs"; mkdir built; echo lib > built/a; echo new > lock.txt'
    )
    site.write("use.sh", "#!/bin/sh\ncat built/a lock.txt\n", mode=0o755)
    sweep = site.ct("sweep", site.sweep_file(4, "./use.sh"), "--wait").stdout.split()[0]
    assert [log["text"] for log in site.json("logs", sweep)["logs"]] == ["lib\nnew\n"] * 4
    assert (site.scratch / "runs").read_text() == "ran\n"


def test_a_failed_prepare_costs_one_trial_and_holds_the_host(site):
    site.configure(prepare='cat "$SCRATCH/index"')
    done = site.ct("sweep", site.sweep_file(4), "--wait", code=1)
    assert "`prepare` failed with exit code 1" in done.stderr
    assert site.states("grid") == {"failed": 1, "queued": 3} and "No such file" in site.ct("logs", "grid.1").stdout
    (site.scratch / "index").touch()
    site.ct("retry", "grid")
    site.ct("wait", "grid")


def test_stop_ends_prepare(site):
    site.configure(prepare="HOLD=go ./job.sh")
    job_id = site.submit("echo never")
    [start] = site.started()
    site.ct("stop", job_id)
    assert not site.is_alive(start.pid) and site.job(job_id)["state"] == "stopped"


@pytest.mark.everywhere
def test_in_place_runs_in_the_project_folder_and_clean_leaves_it(site):
    site.write_on_host("old-result", "kept\n")
    site.write("input", "current\n")
    assert site.run("--in-place", "cat input; echo made > result; pwd") == "current\n" + site.on_host("pwd")
    site.ct("clean", "--force")
    assert site.on_host("cat old-result result") == "kept\nmade\n"


def test_an_earlier_runs_weights_are_safe_and_a_shared_output_folder_is_named(site):
    site.write(".gitignore", "*.pt\ncheckpoints/\ndata/\n")
    site.on_host("head -c 40000000 /dev/zero > model.pt; mkdir checkpoints data")
    notes = site.ct("submit", "--wait", "echo new > model.pt").stderr
    assert site.on_host("wc -c < model.pt") == "40000000\n"
    assert f"folder on {site.name}: checkpoints. " in notes
    site.configure(sync={"no_link": ["checkpoints"]})
    assert "linked" not in site.ct("submit", "--wait", "mkdir checkpoints").stderr


def test_an_ignored_file_that_git_tracks_is_sent(site, program):
    for name in ("tracked.json", "other.json"):
        site.write(name, "")
    site.write(".gitignore", "*.json")
    site.configure(sync={"no_link": ["*"]})
    for words in (["init", "-q"], ["add", "-f", "tracked.json"]):
        subprocess.run([program("git"), *words], cwd=site.project, env=site.env, check=True)
    assert site.run("ls *.json") == "tracked.json\n"


def test_a_link_out_of_the_project_leads_to_the_hosts_own_files(site):
    (site.project / "data").symlink_to("../sets")
    assert "data -> ../sets" in site.ct("submit", "true").stderr
    site.write_on_host("../sets/a", "rows\n")
    assert site.run("cat data/a") == "rows\n"
