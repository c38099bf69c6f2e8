"""Kill ct's own processes on the host. No job runs twice, none is lost, and no GPU is shared."""

import contextlib
import os
import random
import signal
import time

import pytest

from bench import until


def only(site, name):
    """One that is ending may be there beside it for a moment."""
    [pid] = until(lambda: len(found := site.daemons(name)) == 1 and found)
    return pid


def is_slim(site, pid):
    return bool({b"guard", b"supervisor"} & set((site.proc(pid) / "cmdline").read_bytes().split(b"\0")))


def test_a_killed_dispatcher_comes_back_when_a_job_ends(site):
    site.sweep(6, "--env", "HOLD=go")
    site.started(2)
    site.kill(only(site, "ct-dispatcher"))
    site.release()
    site.ended(6)
    site.assert_each_ran_once(6)


@pytest.mark.parametrize("verb", ["ps", "gpus"])
@pytest.mark.everywhere
def test_any_call_brings_back_a_killed_dispatcher(site, verb):
    site.gpus.reset(1)
    site.gpus.use(0, site.colleague())
    site.reason(site.submit("./job.sh"), "busy")
    site.kill(only(site, "ct-dispatcher"))
    site.gpus.vacate(0)
    site.ct(verb)
    site.ended(1)


@pytest.mark.everywhere
def test_guard_and_supervisor_are_never_named_python_while_they_start_afresh(site):
    job_id = site.hold()
    site.started()
    keepers = {name: only(site, name) for name in ("ct-guard", "ct-supervisor")}
    names = set()
    while keepers:
        for name, pid in list(keepers.items()):
            is_afresh = is_slim(site, pid)
            names.add(now := (site.proc(pid) / "comm").read_text().strip())
            if is_afresh and now == name:
                del keepers[name]
        time.sleep(0.002)
    assert not [name for name in names if "python" in name]  # `killall python3` would take the exit code with them.
    site.release()
    site.ct("wait", job_id)


def test_dispatchers_killed_at_random_moments_neither_lose_nor_double_a_trial(site):
    sweep = site.sweep(40, "-r", "2", "--env", "HOLD=go", "--env", "NAP=0.1")
    chance, killed, seen, call = random.Random(1), 0, 0, site.start("ps")
    site.release()
    while len(site.events("end")) < 40:
        # Only after progress, or a slow dispatcher would never get to work.
        for pid in site.daemons("ct-dispatcher") if len(site.events("start")) > seen else []:
            with contextlib.suppress(ProcessLookupError, RuntimeError):
                site.kill(pid)
                killed, seen = killed + 1, len(site.events("start"))
        if call.poll() is not None:  # With no job running, only a call brings one back.
            assert call.communicate()[1] == b"" and call.returncode == 0
            call = site.start("ps")
        time.sleep(chance.uniform(0.1, 0.6))
    assert call.communicate()[1] == b"" and call.returncode == 0
    site.ct("wait", sweep)
    site.assert_each_ran_once(40)
    assert killed >= 2 and site.most_on_one_gpu() == 1


@pytest.mark.parametrize("age", ["young", "old"])
@pytest.mark.parametrize("victim", ["ct-supervisor", "ct-guard"])
def test_a_job_outlives_its_supervisor_with_its_gpu_and_its_exit_code(site, victim, age):
    job_id = site.hold("-g", "2", "--env", "CODE=7")
    site.started()
    if age == "old":
        until(lambda: all(is_slim(site, only(site, name)) for name in ("ct-supervisor", "ct-guard")))
    site.kill(only(site, victim))
    following = site.submit("./job.sh")
    site.reason(following, "leased")
    assert site.job(job_id)["state"] == "running"
    site.release()
    site.ct("wait", following)
    assert site.job(job_id).items() >= {"state": "failed", "exit_code": 7}.items()
    assert site.most_on_one_gpu() == 1


@pytest.mark.parametrize("ending", ["by itself", "stop", "time limit"])
def test_a_job_that_lost_supervisor_and_guard_keeps_its_gpu_and_can_be_ended(site, ending):
    job_id = site.hold("-g", "2", "-t", "8s" if ending == "time limit" else "1h")
    [start] = site.started()
    site.kill(only(site, "ct-supervisor"), only(site, "ct-guard"))
    following = site.submit("./job.sh")
    if ending != "time limit":
        site.reason(following, "leased")
        assert site.job(job_id)["state"] == "running"
        site.release() if ending == "by itself" else site.ct("stop", job_id)
    site.ct("wait", following)
    assert not site.is_alive(start.pid)
    site.ct("wait", job_id, code=1)
    assert site.job(job_id)["state"] == {"by itself": "lost", "stop": "stopped", "time limit": "failed"}[ending]
    assert len(site.events("start")) == 2


def test_a_job_killed_along_with_its_supervisors_is_lost_and_can_be_retried(site):
    job_id = site.hold()
    site.kill(site.started()[0].pid, only(site, "ct-supervisor"), only(site, "ct-guard"))
    site.ct("wait", job_id, code=1)
    assert site.job(job_id)["state"] == "lost"
    site.release()
    site.ct("retry", job_id)
    site.ct("wait", job_id)
    assert [event.attempt for event in site.events("start")] == [1, 2]


def test_a_job_that_had_not_started_when_its_supervisors_died_simply_waits_again(site):
    site.configure(prepare='[ -e "$SCRATCH/once" ] || { echo $$ > "$SCRATCH/once"; exec sleep 600; }')
    job_id = site.submit("./job.sh")
    pid = int(until(lambda: (site.scratch / "once").exists() and (site.scratch / "once").read_text()))
    site.kill(only(site, "ct-supervisor"), only(site, "ct-guard"))
    site.ct("wait", job_id)
    assert [event.attempt for event in site.events("start")] == [1] and not site.is_alive(pid)


def test_a_supervisor_that_is_told_to_end_takes_its_job_along(site):
    job_id = site.hold()
    [start] = site.started()
    site.kill(only(site, "ct-supervisor"), number=signal.SIGTERM)
    assert "told to end" in site.ct("wait", job_id, code=1).stderr
    assert not site.is_alive(start.pid)


def test_output_flows_on_after_supervisor_and_guard_are_killed(site):
    job_id = site.submit("HOLD=go ./job.sh; seq 100000; ./job.sh")
    site.started()
    site.kill(only(site, "ct-supervisor"), only(site, "ct-guard"))
    site.release()
    site.ended(2)
    site.ct("wait", job_id, code=1)
    assert site.ct("logs", job_id, "--tail", "1").stdout == "100000\n"


@pytest.mark.bare
def test_files_that_a_power_cut_emptied_are_not_taken_for_the_code(local):
    local.write("data.txt", "the real thing\n")
    job_id = local.submit("-g", "2", "cat data.txt; [ $CT_ATTEMPT = 2 ] || HOLD=go exec ./job.sh")
    local.kill(local.started()[0].pid, only(local, "ct-supervisor"), only(local, "ct-guard"))
    home = local.state / "batches" / job_id
    for path in (home / "jobs/1/work/data.txt", home / "jobs/1/placed.json"):
        times = path.stat().st_atime_ns, path.stat().st_mtime_ns
        path.write_text("")
        os.utime(path, ns=times)
    (home / "records/1.1.stop").touch()
    assert local.ct("wait", job_id, code=1) and local.job(job_id)["state"] == "stopped"
    (home / "records/1.1.end.0").write_text((home / "records/1.1.end.0").read_text().replace('"stopped"', '"lost"'))
    local.ct("retry", job_id)
    local.ct("wait", job_id)
    assert local.ct("logs", job_id).stdout == "the real thing\n"


def test_a_damaged_frozen_file_fails_the_job_before_it_runs(local):
    local.hold("-g", "2")
    local.started()
    job_id = local.submit("./job.sh")
    [stored] = local.state.glob("files/*/*")
    stored.chmod(0o700)
    stored.write_text("")
    local.release()
    assert "job.sh is damaged" in local.ct("wait", job_id, code=1).stderr
    local.run("./job.sh")
