"""Restart hosts, cut them off, fill their disks and kill the laptop."""

import json
import os
import random
import subprocess
import sys
import time

import pytest

from bench import until

# Runs ct, which dies as by kill -9 just before its Nth call of a kind.
DYING_CT = """
import os, sys, threading, time
from clustertool.cli.main import main
from clustertool.remote.session import Session
fatal, left, lock = sys.argv.pop(1), [int(sys.argv.pop(1))], threading.Lock()
way = "later" if fatal == "mirror.write" else "call"
call = getattr(Session, way)
def dying(self, name, /, *more, **arguments):
    if name != fatal:
        return call(self, name, *more, **arguments)
    with lock:
        left[0] -= 1
        if not left[0]:
            os._exit(137)
        return call(self, name, *more, **arguments)
setattr(Session, way, dying)
main()
"""


def die_at(alice, call, count, *words):
    argv = alice.lab.laptop_argv([sys.executable, "-c", DYING_CT, call, str(count), *words], alice.project)
    assert subprocess.run(argv, env=alice.env, capture_output=True, timeout=100).returncode == 137


@pytest.mark.parametrize(("call", "count"), [("mirror.write", 2), ("intake.stage", 3), ("intake.commit", 1)])
def test_a_submit_that_dies_before_its_first_commit_starts_nothing(alice, call, count):
    die_at(alice, call, count, "sweep", alice.sweep_file(9))
    assert alice.jobs("-a") == [] and alice.events() == []
    alice.sweep(9, "--wait")
    alice.assert_each_ran_once(9)


def test_a_submit_that_dies_after_its_first_commit_is_finished_by_the_next_call(alice):
    die_at(alice, "intake.commit", 2, "sweep", alice.sweep_file(9))
    alice.ended(3)
    alice.ct("ps")
    alice.ended(9)
    alice.assert_each_ran_once(9)


@pytest.mark.parametrize("call", ["moves.deliver", "moves.confirm"])
@pytest.mark.parametrize("then", ["wait", "stop"])
def test_a_move_that_is_cut_short_loses_and_doubles_nothing(alice, call, then):
    alice.configure(hosts=["gpu1", "gpu2"], prefix_command={"gpu1": "export HOLD=go"}, peers=False)
    die_at(alice, call, 1, "sweep", alice.sweep_file(12), "--wait")
    if then == "stop":
        alice.ct("stop", "grid")
        assert set(alice.states("grid")) == {"succeeded", "stopped"} and len(alice.jobs("grid")) == 12
    else:
        alice.release()
        alice.ct("wait", "grid")
        alice.assert_each_ran_once(12)


def test_watchers_killed_at_random_moments_lose_and_double_nothing(alice):
    chance = random.Random(1)
    alice.configure(prefix_command={"gpu1": "export NAP=3", "gpu2": "export NAP=0.6"})
    alice.sweep(60, "-r", "5")
    while len(alice.events("end")) < 45:
        watchers = [alice.start("wait", "grid") for _ in range(2)]
        time.sleep(chance.uniform(0.5, 1.5))
        for pid in alice.lab.laptop_pids(r"^\S*python\S* -m clustertool"):
            os.kill(pid, 9)
        for process in watchers:
            process.communicate()
    alice.ct("wait", "grid")
    alice.assert_each_ran_once(60)
    assert alice.most_at_once() <= 5 and alice.most_on_one_gpu() == 1


@pytest.mark.parametrize("home", ["separate", "shared"])
def test_after_a_restart_running_jobs_are_lost_and_waiting_ones_go_on(alice, home):
    alice.configure(hosts=["gpu1", "gpu2"], host_config={"all": {"user": "shared" if home == "shared" else "alice"}})
    sweep = alice.sweep(8, "--env", "HOLD=go")
    alice.started(4)
    host = alice.lab["gpu1"]
    host.silence()  # A power cut: the laptop's connection hears nothing of it.
    host.restart()
    host.unsilence()
    lost = [job for job in alice.jobs(sweep) if job["state"] == "lost"]
    assert [(job["host"], job["reason"]) for job in lost] == [("gpu1", "the host restarted while it ran")] * 2
    alice.started(6)
    alice.release()
    alice.ct("wait", sweep, code=1)
    alice.ct("retry", sweep)
    alice.ct("wait", sweep)
    starts = [(event.job, event.attempt) for event in alice.events("start")]
    assert len(starts) == len(set(starts)) == 10


def test_retries_cover_a_restart_and_follow_goes_on_through_it(alice):
    job_id = alice.submit("--retries", "1", "echo attempt $CT_ATTEMPT; [ $CT_ATTEMPT = 2 ] || sleep 600")
    with alice.start("logs", "-f", job_id) as process:
        assert process.stdout.readline() == b"attempt 1\n"
        alice.lab["gpu1"].restart()
        assert process.communicate()[0] == b"attempt 2\n"


def test_a_silent_host_is_unknown_never_finished_or_free(alice):
    sweep = alice.sweep(6, "--env", "HOLD=go")
    alice.started(6)
    alice.configure(ssh_timeout={"gpu2": 2})
    alice.lab["gpu2"].silence()
    alice.release()
    alice.ended(6)

    listed = alice.json("ps", code=1)
    assert listed["unreachable"] == ["gpu2"] and {job["host"] for job in listed["jobs"]} == {"gpu1", "gpu3"}
    assert "2 unknown" in alice.ct("ps", code=1).stdout
    hosts = alice.json("gpus", code=1)["hosts"]
    assert [(len(host["gpus"]), bool(host["error"])) for host in hosts] == [(2, False), (0, True), (2, False)]
    assert "unknown" in alice.ct("wait", sweep, "--timeout", "3", code=124).stderr
    assert "may still run" in alice.ct("stop", sweep, code=1).stderr
    assert "not heard" in alice.ct("clean", sweep, "--force", code=1).stderr
    assert "Going on without" in alice.ct("sweep", "grid.yaml", "-n", "other").stderr

    with alice.start("wait", sweep) as process:
        assert b"still trying" in process.stderr.readline()
        alice.lab["gpu2"].unsilence()
        assert process.wait() == 0


def test_a_silent_host_delays_only_its_own_line(alice):
    alice.configure(ssh_timeout={"gpu3": 600})
    alice.lab["gpu3"].silence()
    with alice.start("gpus") as process:
        assert [process.stdout.readline().split()[0] for _ in range(5)] == [b"HOST", b"gpu1", b"gpu1", b"gpu2", b"gpu2"]
        alice.lab.kill_laptop()
    job_id, log = alice.ct("submit", "--wait", "echo done").stdout.split()
    with alice.start("ps") as process:
        assert [process.stdout.readline().decode().split()[0] for _ in range(2)] == ["ID", job_id] and log == "done"
        alice.lab.kill_laptop()


def test_wait_outlasts_the_silence_of_a_jobs_only_host(alice):
    job_id = alice.hold("-m", "gpu1")
    alice.configure(ssh_timeout={"gpu1": 2})
    alice.lab["gpu1"].silence()
    assert "no answer" in alice.ct("logs", job_id, code=1).stderr
    alice.ct("wait", job_id, "--timeout", "1", code=124)
    with alice.start("wait", job_id) as process:
        assert b"Still trying" in process.stderr.readline()
        alice.release()
        alice.lab["gpu1"].unsilence()
        assert process.wait() == 0


def test_jobs_whose_records_were_deleted_are_lost_not_awaited_for_ever(alice):
    sweep = alice.sweep(6, "--env", "HOLD=go")
    alice.started(6)
    alice.release()
    alice.ct("wait", sweep)
    alice.lab["gpu2"].run("until rm -rf ~/.local/state; do :; done")
    alice.ct("wait", sweep, code=1)
    assert alice.states(sweep) == {"succeeded": 4, "lost": 2}


def test_a_faulted_host_gets_no_trials_and_says_so(alice):
    alice.lab["gpu1"].gpus.lose(1, "new")
    assert "gpu1: a GPU is faulted" in alice.ct("sweep", alice.sweep_file(12), "--wait").stderr
    assert {event.host for event in alice.events()} == {"gpu2", "gpu3"}


def small_state_disk(alice, megabytes):
    alice.lab["gpu1"].small_disk("/home/alice/disk", megabytes)
    alice.configure(hosts=["gpu1"], state_dir="~/disk/ct")
    return lambda: alice.lab["gpu1"].run("cat /dev/zero > disk/filler", check=False)


@pytest.mark.parametrize("is_new", [True, False])
def test_a_full_disk_refuses_a_submit_with_one_message(alice, is_new):
    fill = small_state_disk(alice, 8)
    if not is_new:
        alice.ct("gpus")
    fill()
    done = alice.ct("submit", "./job.sh", code=1)
    assert len(done.stderr.splitlines()) == 1 and "disk is full" in done.stderr and "state_dir" in done.stderr
    alice.configure(hosts=["gpu1", "gpu2"])
    assert alice.run("hostname") == "gpu2\n"
    alice.lab["gpu1"].run("rm disk/filler")
    assert alice.run("-m", "gpu1", "hostname") == "gpu1\n"


def test_a_disk_that_fills_up_loses_no_outcome_and_no_waiting_trial(alice):
    fill = small_state_disk(alice, 8)
    sweep = alice.sweep(5, "--env", "HOLD=go")
    alice.started(2)
    fill()
    alice.release()
    until(lambda: alice.states(sweep) == {"succeeded": 2, "queued": 3})
    alice.reason(sweep, "is full")
    alice.lab["gpu1"].run("rm disk/filler")
    alice.ended(5)
    alice.assert_each_ran_once(5)


def test_stop_fetch_and_clean_work_on_a_full_disk(alice):
    fill = small_state_disk(alice, 8)
    alice.write("big.sh", "#!/bin/sh\nhead -c 1000000 /dev/zero > out; HOLD=go exec ./job.sh\n", mode=0o755)
    alice.ct("sweep", alice.sweep_file(5, "./big.sh"))
    alice.started(2)
    fill()
    alice.ct("stop", "grid")
    assert alice.states("grid") == {"stopped": 5}
    for verb in ("fetch", "clean"):
        alice.lab["gpu1"].run("cat /dev/zero >> disk/filler", check=False)
        alice.ct(verb, "grid")
    assert alice.run("echo room again") == "room again\n"


def test_an_older_job_does_not_stand_in_for_a_name_whose_host_is_silent(alice):
    alice.run("-n", "train", "-m", "gpu1", "true")
    alice.hold("-n", "train", "-m", "gpu2")
    alice.configure(ssh_timeout={"gpu2": 2})
    alice.lab["gpu2"].silence()
    alice.ct("wait", "train", "--timeout", "1", code=124)
    alice.ct("clean", "train", "--force", code=1)
    assert len(alice.jobs("-m", "gpu1")) == 1


def test_a_host_that_restarts_under_another_name_still_settles_its_jobs(alice):
    job_id = alice.hold("-m", "gpu1")
    alice.started()
    alice.lab["gpu1"].restart()
    alice.lab["gpu1"].run("hostname pod-7", user="root")
    try:
        assert "restarted" in alice.ct("wait", job_id, code=1).stderr
    finally:
        alice.lab["gpu1"].restart()


def test_a_job_on_a_dead_host_of_a_shared_home_can_be_given_up(alice):
    alice.configure(hosts=["gpu1", "gpu2"], host_config={"all": {"user": "shared"}})
    sweep = alice.sweep(4, "--env", "HOLD=go")
    alice.started(4)
    alice.configure(ssh_timeout={"gpu2": 2})
    alice.lab["gpu2"].silence()
    alice.lab["gpu2"].restart()
    assert "has not ended" in alice.ct("clean", sweep, "--force", code=1).stderr
    assert "may still run" in alice.ct("stop", sweep, code=1).stderr
    assert {job["state"] for job in alice.jobs(sweep, code=1) if job["host"] == "gpu2"} == {"running"}
    assert "Removed" in alice.ct("clean", sweep, "--force", code=1).stdout


def test_stop_ignores_a_host_that_stored_the_work_but_was_left_out(alice):
    lose_reply = DYING_CT.replace(
        "os._exit(137)", "call(self, name, *more, **arguments); raise Unreachable('x', 'lost')"
    )
    script = "from clustertool.errors import Unreachable" + lose_reply
    words = ["intake.stage", "2", "sweep", alice.sweep_file(9), "--env", "HOLD=go"]
    subprocess.run(
        alice.lab.laptop_argv([sys.executable, "-c", script, *words], alice.project), env=alice.env, check=True
    )
    alice.ct("stop", "grid")
    assert alice.states("grid") == {"stopped": 9}


def test_the_final_table_waits_for_a_slow_host(alice):
    slow = DYING_CT.replace("    if name != fatal:", "    time.sleep(0.6 * (self.host.name == 'gpu2'))\n    if True:")
    words = ["none", "0", "sweep", alice.sweep_file(6), "--wait", "--json"]
    argv = alice.lab.laptop_argv([sys.executable, "-c", slow, *words], alice.project)
    trials = json.loads(subprocess.check_output(argv, env=alice.env))["trials"]
    assert [trial["state"] for trial in trials] == ["succeeded"] * 6


def test_leaving_a_dead_host_out_is_never_silent_and_lets_the_rest_be_cleaned(alice):
    alice.configure(ssh_timeout={"gpu3": 600})
    alice.sweep(6, "--wait")
    alice.run("-n", "single", "-m", "gpu1", "echo hi")
    alice.lab["gpu3"].silence()
    assert alice.ct("logs", "single").stdout == "hi\n"
    assert "also has jobs on gpu3" in alice.ct("results", "grid", "-m", "~gpu3").stderr
    alice.ct("clean", "grid", "-m", "~gpu3", code=1)
    alice.ct("clean", "grid", "-m", "~gpu3", "--force")
    assert [job["name"] for job in alice.jobs("-m", "~gpu3")] == ["single"]
