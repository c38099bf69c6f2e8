"""`ct diff` and `ct checkout`."""

import os
import stat
import subprocess
import sys

import pytest

from clustertool import Cluster, Error, UsageError

KEY = "hf_" + "a1" * 17


def ran(user, *words, code=0):
    return user.ct("submit", "--wait", "-g", "0", *words, code=code).stdout.split()[0]


def pairs(changes):
    return {change["name"]: (change["a"], change["b"]) for change in changes}


def tree_of(folder):
    def describe(path):
        if path.is_symlink():
            return os.readlink(path)
        return None if path.is_dir() else (stat.S_IMODE(path.stat().st_mode), path.read_bytes())

    return {str(path.relative_to(folder)): describe(path) for path in folder.rglob("*")}


def environment(folder, *packages):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    [site] = folder.glob("lib/*/site-packages")
    for package in packages:
        (site / f"{package}.dist-info").mkdir()
    return site


@pytest.mark.everywhere
def test_a_checkout_is_the_code_as_it_ran_and_the_diff_leads_from_there_to_today(site):
    site.write("train.py", "rate = 1\nprint(rate)\n")
    site.write("sub/same.txt", "twice", mode=0o600)
    site.write("sub/a name ü.txt", "twice", mode=0o640)
    site.write('gone "\n".txt', "crlf\r\n")
    site.write("sub/empty.py", "")
    (site.project / "hollow/inside").mkdir(parents=True)
    (site.project / "link").symlink_to("sub")
    (site.project / "dangling").symlink_to("../nowhere")
    then = tree_of(site.project)
    job = ran(site, "python3 train.py; echo spoilt > train.py")
    site.write("train.py", "rate = 2\nprint(rate)", mode=0o755)
    site.write("sub/a name ü.txt", "\x1b[2Jthrice\n", mode=0o644)
    site.write("new.py", "")
    for name in ('gone "\n".txt', "link", "dangling"):
        (site.project / name).unlink()
    (site.project / "link").symlink_to("hollow")
    site.write("dangling", "a file now\n")

    copy = site.home / "copy"
    assert site.json("checkout", job, copy, "--dry-run")["files"] == 6 and not copy.exists()
    assert site.ct("checkout", job, copy).stdout == f"{copy}\n" and tree_of(copy) == then
    assert "not empty" in site.ct("checkout", job, copy, code=2).stderr and tree_of(copy) == then
    patch = site.ct("diff", job, text=False, cwd=site.home).stdout
    assert b"\n-rate = 1\n-print(rate)\n+rate = 2\n" in patch
    subprocess.run(["git", "apply"], input=patch, cwd=copy, check=True, umask=0o22)
    assert tree_of(copy) == tree_of(site.project)
    screen = site.at_terminal("diff", job).finish()
    assert "\\x1b[2Jthrice" in screen and "\x1b[2J" not in screen


def test_two_jobs_differ_in_the_packages_of_the_python_that_each_really_ran(local):
    old = environment(local.home / "old", "torch-2.1.0+cu118", "typing_extensions-4.0", "gone-1")
    environment(local.home / "new", "torch-2.5.1", "Typing.Extensions-4.0", "come-2")
    environment(local.home / "helper", "a-1", "b-1", "c-1", "d-1")
    helper = f"{local.home}/helper/bin/python -c pass"
    a, b = (
        ran(local, "--env", f"MODE={name}", f"{helper}; {local.home}/{name}/bin/python -c pass; {helper}")
        for name in ("old", "new")
    )
    diff = local.json("diff", a, b)
    assert pairs(diff["packages"]) == {
        "Python's folder": (f"{local.home}/old", f"{local.home}/new"),
        "torch": ("2.1.0+cu118", "2.5.1"),
        "gone": ("1", None),
        "come": (None, "2"),
    }
    assert pairs(diff["variables"]) == {"MODE": ("old", "new")} and "/new/bin" in diff["command"][0]["b"]
    assert (diff["same"], diff["code"], diff["unknown"]) == (False, [], [])
    assert "  torch: 2.1.0+cu118 -> 2.5.1\n" in local.ct("diff", a, b).stdout

    assert "No difference in variables, settings, packages, files from the host, code." in local.ct("diff", a).stdout
    (old / "gone-1.dist-info").rename(old / "gone-3.dist-info")
    local.configure(envs={"all": f"export SCRATCH={local.scratch}; THREADS=4"}, prepare={"all": "true"})
    diff = local.json("diff", a)
    assert pairs(diff["packages"] + diff["variables"] + diff["settings"]) == {
        "gone": ("1", "3"),
        "THREADS": (None, "4"),
        "prepare": (None, "true"),
    }
    (local.home / "old/bin/python").unlink()
    diff = local.json("diff", a)
    assert diff["packages"] is None and "does not start" in diff["unknown"][0]["reason"]


def test_no_secret_is_shown_though_it_is_said_to_differ(local):
    jobs, values = [], []
    for number in "12":
        own = [f"{word}{number}" for word in ("hunter-two", "of-the-login", "in-a-flag", "in-the-code", "of-a-key")]
        local.env["ANYTHING"] = own[1]
        local.write("keys.py", f'API_KEY = "{own[3]}"\ntoken = "{KEY}{number}"\nlogin(password=password{number})\n')
        variables = ["--env", f"DB_PASSWORD={own[0]}", "--env", f"SERVICE_KEY={own[4]}"]
        jobs.append(ran(local, *variables, "echo", f"--api-key={own[2]}", own[0]))
        values += own
    for said in (local.ct("diff", *jobs), local.ct("diff", *jobs, "--json"), local.ct("diff", jobs[0])):
        assert [one for one in [*values, KEY] if one in said.stdout + said.stderr] == []
        assert "login(password=password2)" in said.stdout and "secrets are hidden" in said.stdout
    diff = local.json("diff", *jobs)
    assert list(pairs(diff["variables"])) == ["ANYTHING", "DB_PASSWORD", "SERVICE_KEY"] and diff["command"]


def test_what_cannot_be_compared_is_never_called_the_same(local):
    command = [sys.executable, "-c", "pass"]
    job, in_place, blind = (ran(local, *flags, *command) for flags in ([], ["--in-place"], ["--env", "CT_PROBE=0"]))
    for words, parts in [((job, in_place), ["code", "from_host"]), ((blind, blind), ["packages"])]:
        diff, text = local.json("diff", *words), local.ct("diff", *words).stdout
        assert [one["part"] for one in diff["unknown"]] == parts and {diff[part] for part in parts} == {None}
        assert diff["same"] is None and "No difference" not in text and "\nUnknown\n" in text
    assert "no copy of its code" in local.ct("checkout", in_place, "out", code=2).stderr

    [stored] = local.state.glob("files/?/*")
    stored.chmod(0o600)
    stored.write_text(stored.read_text().upper())
    local.write("job.sh", "other")
    assert "no longer fits its hash" in local.ct("checkout", job, "out", code=1).stderr
    assert not (local.project / "out").exists() and local.json("diff", job, code=1)["code"] is None


def test_each_attempt_has_its_own_code(local):
    local.write("t.sh", "exit 1\n")
    job = ran(local, "bash", "t.sh", code=1)
    local.write("t.sh", "exit 2\n")
    advice = local.ct("retry", job, "--dry-run").stderr
    assert f"`ct retry {job} --new-code`" in advice and f"`ct diff {job}`" in advice
    local.ct("retry", job, "--new-code", "--", "more")
    local.ct("wait", job, code=1)
    assert local.ct("retry", job, "--dry-run").stderr == "" and local.json("diff", job)["code"] == []
    local.write("t.sh", "exit 1\n")
    assert "last got new code: t.sh" in local.ct("retry", job, "--dry-run").stderr
    diff = local.json("diff", job, "--attempt", "1", "--attempt", "2")
    assert diff["code"][0]["diff"].endswith("-exit 1\n+exit 2\n")
    assert pairs(diff["command"]) == {"command": ("bash t.sh", "bash t.sh more")}
    for text, flags in [("exit 1\n", ["--attempt", "1"]), ("exit 2\n", [])]:
        local.ct("checkout", job, local.home / text, *flags)
        assert (local.home / text / "t.sh").read_text() == text
    assert "Its latest is 2" in local.ct("diff", job, "--attempt", "3", code=2).stderr


def test_the_api_compares_trials_sweeps_and_jobs_that_wait(local, monkeypatch):
    monkeypatch.setenv("HOME", str(local.home))
    with Cluster(local.project) as cluster:
        two, three = (cluster.sweep(local.sweep_file(count), gpus=0) for count in (2, 3))
        trials = cluster.wait(two, three)
        assert pairs(cluster.diff(trials[0], trials[1])["parameters"]) == {"n": (0, 1)}
        diff = cluster.diff(two, three)
        assert pairs(diff["parameters"]) == {"n": ([0, 1], [0, 1, 2])} and diff["code"][0]["name"] == "grid.yaml"
        assert cluster.diff(two, two)["same"] is None
        parent = cluster.submit(["./job.sh"], gpus=0, env={"HOLD": "go"})
        waiting = cluster.submit(["true"], gpus=0, after=parent)
        diff = cluster.diff(waiting, parent)
        assert diff["code"] == [] and "has not started" in diff["unknown"][0]["reason"]
        assert cluster.checkout(waiting, local.home / "out")["files"] == 2
        for wrong in ({"attempt": 0}, {"attempt": "1"}, {"attempt": 1}):
            with pytest.raises(UsageError):
                cluster.diff(two, **wrong)
        for path in local.state.glob("snapshots/*"):
            path.unlink()
        with pytest.raises(Error, match="deleted"):
            cluster.diff(two)


def test_jobs_on_two_hosts_differ_in_what_those_added(alice):
    alice.write(".gitignore", "*.csv\n")
    jobs = []
    for host in ("gpu1", "gpu2"):
        alice.lab[host].write("project/data.csv", host)
        alice.lab[host].write(f"project/{host}.csv", "")
        alice.write("train.py", f"print('{host}')\n")
        jobs.append(ran(alice, "-m", host, "python3", "train.py"))
    diff = alice.json("diff", *jobs)
    kinds = {one["name"]: one["change"] for one in diff["from_host"]}
    assert kinds == {"data.csv": "changed", "gpu1.csv": "removed", "gpu2.csv": "added"}
    assert diff["code"][0]["diff"].endswith("-print('gpu1')\n+print('gpu2')\n")
    assert (diff["packages"], diff["variables"], diff["unknown"], diff["b"]["host"]) == ([], [], [], "gpu2")
    assert alice.json("diff", jobs[1])["same"]
    alice.lab["gpu2"].write("project/data.csv", "more rows")
    assert "  data.csv: differs\n" in alice.ct("diff", jobs[1]).stdout
