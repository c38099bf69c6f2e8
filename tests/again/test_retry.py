"""`ct retry` with changes."""

import pytest

from bench import until

PAUSE = """print(os.listdir("."))
open("checkpoint", "w")
if "--n=3" in sys.argv: os.system("HOLD=go ./job.sh")"""


@pytest.mark.everywhere
def test_mended_code_and_further_arguments_reach_the_failed_and_the_waiting(site, equip):
    equip(site, "--n=1").write("gone.txt", "")
    site.write("train.py", (site.project / "train.py").read_text().replace('os.system("./job.sh")', PAUSE))
    sweep = site.grid("--grid", "n=1..3", "-r", "1")
    site.started(1)  # The first has failed, so the last is tried next.
    site.write("note.txt", "mended")
    site.write("bad.txt", "")
    (site.project / "gone.txt").unlink()
    assert "--new-code" in site.ct("retry", sweep, "--dry-run").stderr
    retried = site.ct("retry", sweep, "--new-code", "--", "--size", "a b")
    assert "2 jobs" in retried.stdout and f"not changed: {sweep}.3" in retried.stderr
    site.ct("retry", sweep, "--", "--size", "a b")
    site.release()
    site.ct("wait", sweep)
    said = [site.said(f"{sweep}.{n}") for n in (1, 2, 3)]
    assert said == ["--n=1 --size a b - mended", "--n=2 --size a b - mended", "--n=3 - first"]
    first, second, third = site.jobs(sweep)
    assert first["code"] == second["code"] != third["code"] and first["command"].endswith("--size 'a b'")
    assert [job["attempt"] for job in (first, second, third)] == [2, 1, 1]
    log = site.ct("logs", f"{sweep}.1").stdout
    assert "'checkpoint'" in log and "gone.txt" not in log
    site.ct("clean", "--force", site.ct("submit", "--wait", "true").stdout.split()[0])
    site.ct("checkout", f"{sweep}.1", site.home / "second")
    site.ct("checkout", f"{sweep}.1", site.home / "first", "--attempt", "1")
    assert [(site.home / name / "note.txt").read_text() for name in ("first", "second")] == ["first", "mended"]


def test_a_longer_time_and_stopped_jobs(local):
    slow = local.submit("-t", "1s", "--env", "HOLD=go", "./job.sh")
    local.ct("wait", slow, code=1)
    local.ct("retry", slow, "-t", "1h")
    local.started(2)
    local.ct("stop", slow)
    assert "--stopped" in local.ct("retry", slow).stderr
    local.ct("retry", slow, "--stopped")
    local.started(3)
    local.ct("wait", slow, "--timeout", "2", code=124)  # The longer time has stayed.
    local.release()
    local.ct("wait", slow)
    assert local.job(slow)["attempt"] == 3


def test_jobs_move_to_a_new_host_with_their_frozen_code_and_their_limit(alice, equip):
    equip(alice).write(
        "train.py", "import socket\nassert socket.gethostname() != 'gpu1'\n" + (alice.project / "train.py").read_text()
    )
    sweep = alice.grid("--grid", "n=1,2", "-m", "gpu1", "-r", "1")
    alice.ct("wait", sweep, code=1)
    alice.write("note.txt", "later")
    assert "stays on the earlier host" in alice.ct("retry", sweep, "-m", "gpu2").stderr
    alice.ended(2)  # With no laptop.
    alice.ct("wait", sweep)
    assert {(job["host"], job["attempt"]) for job in alice.jobs(sweep)} == {("gpu2", 2)}
    assert alice.said(f"{sweep}.2") == "--n=2 - first" and alice.most_at_once() == 1
    assert "AssertionError" in alice.ct("logs", f"{sweep}.1", "--attempt", "1").stdout
    alice.ct("fetch", sweep, "out")
    alice.ct("clean", sweep, "--force")
    assert not alice.jobs("-a")


def test_bad_changes_are_refused_and_change_nothing(local):
    piped, script = local.submit("false | cat; false"), local.submit("bash", "-c", "false")
    local.ct("wait", piped, script, code=1)
    for words, fragment in [
        ([piped, "--", "-x"], "no word can be added"),
        ([script, "--", "-x"], "bash -c"),
        ([piped, script], "unrecognized"),
        ([piped, "-t", "0s"], "above 0"),
    ]:
        assert fragment in local.ct("retry", *words, code=2).stderr
    assert {job["attempt"] for job in local.jobs(piped, script)} == {1}


def test_on_slurm_a_retry_takes_new_code_and_a_longer_time(user, equip):
    sweep = equip(user, "--n=1").grid("-s", "--grid", "n=1,2", "-t", "5m")
    user.ct("wait", sweep, code=1)
    user.write("bad.txt", "")
    user.write("job.sh", (user.project / "job.sh").read_text().replace("note start", "note start; HOLD=go"), 0o755)
    user.ct("retry", sweep, "--new-code", "-t", "9m", "--", "--more")
    until(lambda: user.queue("%l") == ["9:00"])
    user.release()
    user.ct("wait", sweep)
    assert user.said(f"{sweep}.1") == "--n=1 --more - first"


def test_a_job_on_two_hosts_gets_the_new_code_on_both(alice):
    alice.write("part.sh", "exit 1")
    job = alice.submit("--nodes", "2", "-m", "gpu1,gpu2", "bash", "part.sh")
    alice.ct("wait", job, code=1)
    assert "cannot leave" in alice.ct("retry", job, "-m", "gpu3", code=2).stderr
    alice.write("part.sh", "echo mended $1")
    alice.ct("retry", job, "--new-code", "--", "too")
    alice.ct("wait", job)
    assert [alice.ct("logs", job, "--rank", rank).stdout for rank in (0, 1)] == ["mended too\n"] * 2


def test_a_host_that_missed_the_new_code_gets_it_with_the_job(alice, equip):
    sweep = equip(alice, "--n=1").grid("--grid", "n=1,2", "-m", "gpu1,gpu2")
    alice.ct("wait", sweep, code=1)
    [other] = {"gpu1", "gpu2"} - {alice.job(f"{sweep}.1")["host"]}
    alice.write("note.txt", "mended")
    path = alice.lab[other].home() / f".local/state/clustertool/batches/{sweep}/request.json"
    request = path.read_text()
    path.write_text("{")
    alice.start("retry", f"{sweep}.1", "--new-code").communicate()
    path.write_text(request)
    alice.ct("wait", sweep, code=1)
    alice.ct("retry", f"{sweep}.1", "-m", other)
    alice.ct("wait", sweep, code=1)
    assert (alice.job(f"{sweep}.1")["host"], alice.said(f"{sweep}.1")) == (other, "--n=1 - mended")
