"""`--priority`, `set`, `pause`, `resume`, `drain` and `max_gpus`."""

import random

import pytest

from bench import until
from clustertool.host.state import steering


def order(user):
    return [event.job for event in user.events("start")]


@pytest.mark.everywhere
def test_the_higher_priority_starts_first_even_if_it_needs_more_gpus(site):
    site.hold("-g", "2")
    site.started()
    low, usual, wide, raised = (
        site.submit("-g", "2", *flags, "./job.sh") for flags in (["--priority", "-1"], [], ["--priority=1"], [])
    )
    small = site.submit("./job.sh")
    assert site.json("set", raised, "--priority", "2")["jobs"][0]["priority"] == 2
    site.release()
    site.ended(6)
    assert order(site)[1:] == [raised, wide, usual, small, low]


def test_a_paused_sweep_starts_nothing_more_until_it_is_resumed(site):
    sweep = site.sweep(5, "--env", "HOLD=go")
    site.started(2)
    site.ct("pause", sweep)
    site.release()
    site.ended(2)
    site.run("-g", "2", "true")
    assert [job["paused"] for job in site.jobs(sweep)] == [False] * 2 + [True] * 3
    assert f"ct resume {sweep}" in site.ct("ps").stdout and len(order(site)) == 2
    site.ct("resume", sweep)
    site.ended(5)


def test_a_running_jobs_time_limit_can_be_raised_and_lowered(site):
    longer, shorter = site.hold("-t", "1h"), site.hold()
    site.started(2)
    site.ct("set", shorter, "-t", "1s")
    assert "time limit of 1 s" in site.ct("wait", shorter, code=1).stderr
    site.ct("retry", shorter, "-t", "1h")  # The later of the two counts.
    site.started(3)
    site.ct("wait", shorter, longer, "--timeout", "2", code=124)
    late = site.hold("-t", "1s")
    site.ct("set", late, "-t", "1h")
    site.ct("stop", longer)
    site.started(4)
    site.ct("wait", late, "--timeout", "2", code=124)


def test_r_is_lowered_with_no_job_ended_and_raised_again(alice):
    alice.write(
        "job.sh",
        (alice.project / "job.sh").read_text().replace("note start", "HOLD=$(cat /scratch/gate); note start"),
        0o755,
    )
    (alice.scratch / "gate").write_text("first")
    sweep = alice.sweep(18)
    alice.started(6)
    alice.ct("set", sweep, "-r", "2")
    alice.lab.kill_laptop()
    (alice.scratch / "gate").write_text("second")
    alice.release("first")
    alice.ended(6)
    alice.started(8)
    assert alice.states(sweep) == {"succeeded": 6, "running": 2, "queued": 10}
    alice.ct("set", sweep, "-r", "5")
    alice.started(11)
    assert alice.states(sweep) == {"succeeded": 6, "running": 5, "queued": 7}
    alice.release("second")
    alice.ended(18)
    alice.assert_each_ran_once(18)


@pytest.mark.parametrize("peers", [True, False])
def test_an_added_host_gets_the_frozen_code_and_a_dropped_one_no_more_jobs(alice, peers):
    alice.configure(peers=peers, prefix_command={"gpu1": "export HOLD=go"})
    sweep = alice.sweep(10, "-m", "gpu1", "-r", "4")
    alice.started(2)
    alice.write("job.sh", "#!/bin/bash\nexit 1", 0o755)
    alice.ct("set", sweep, "--add-hosts", "gpu2{1}", "--drop-hosts", "gpu1")
    alice.lab.kill_laptop()
    assert {(event.host, event.gpus) for event in alice.ended(8)} == {("gpu2", "1")}
    alice.release()
    alice.ct("wait", sweep)
    alice.assert_each_ran_once(10)


@pytest.mark.parametrize("by", ["the laptop", "a courier"])
def test_a_change_reaches_a_host_that_was_away(alice, by):
    alice.configure(hosts=["gpu1", "gpu2"], peers=by == "a courier", ssh_timeout=2)
    sweep = alice.sweep(8, "--env", "HOLD=go")
    alice.started(4)
    away = alice.lab["gpu2"]
    away.silence()
    assert "gpu2 was not heard" in alice.ct("pause", sweep, code=1).stderr
    alice.lab.kill_laptop()
    away.unsilence()
    if by == "the laptop":
        alice.configure(ssh_timeout={})
        alice.ct("ps")
    until(lambda: list(away.home().glob(f".local/**/{sweep}/steering/[0-9a-f]*")))
    alice.configure(ssh_timeout={})
    alice.release()
    alice.ended(4)
    assert alice.states(sweep)["queued"] == 4


def test_a_drained_host_or_gpu_starts_none_of_her_jobs(alice):
    alice.configure(hosts=["gpu1", "gpu2"])
    alice.sweep(10, "--env", "HOLD=go")
    alice.started(4)
    assert alice.ct("drain", "gpu1,gpu2{0}").stdout == "gpu1 is drained.\ngpu2 is drained on GPU 0.\n"
    alice.release()
    alice.ended(10)
    assert {(event.host, event.gpus) for event in alice.events("start")[4:]} == {("gpu2", "1")}
    assert [host["drained"] for host in alice.json("gpus")["hosts"]] == [[0, 1], [0]]
    submitted = alice.ct("submit", "-m", "gpu1", "-g", "0", "./job.sh")
    assert "drained" in submitted.stderr and alice.reason(submitted.stdout.strip(), "ct drain gpu1 --undo")
    assert "no such GPU" in alice.ct("drain", "gpu2{7}", code=1).stderr
    alice.ct("drain", "gpu1", "--undo")
    alice.ended(11)


def test_a_drain_waits_on_the_laptop_for_a_host_that_is_away(alice):
    alice.configure(ssh_timeout=1)
    alice.lab["gpu1"].silence()
    assert "next ct command" in alice.ct("drain", "gpu1", code=1).stderr
    alice.lab["gpu1"].unsilence()
    alice.configure(ssh_timeout={})
    assert "drained" in alice.ct("submit", "-m", "gpu1", "true").stderr


def test_max_gpus_holds_over_all_her_work_on_a_host(site):
    earlier = site.sweep(7, "--env", "HOLD=go")
    site.started(2)
    site.configure(max_gpus={site.name: 1})
    assert '"max_gpus" of 1' in site.ct("submit", "-g", "2", "true", code=2).stderr
    site.submit("-c", "2", "-pg", "2", "--env", "HOLD=later", "./job.sh")
    site.release()
    site.started(4)
    assert site.reason(earlier, '"max_gpus" is 1')
    site.release("later")
    site.ended(9)
    held = set()
    for at, event in enumerate(site.events()):
        held ^= {(event.job, event.gpus)}
        assert at < 2 or event.kind == "end" or len({gpu for _, gpu in held}) == 1


def test_what_cannot_be_set_gets_one_message_and_changes_nothing(local):
    ended, sweep = local.ct("submit", "--wait", "true").stdout.split()[0], local.sweep(4, "--env", "HOLD=go")
    for words, fragment in [
        (["set", ended, "-r", "1"], "has ended"),
        (["pause", ended], "has ended"),
        (["set", sweep], "say what to change"),
        (["set", f"{sweep}.1", "--priority", "1"], "as a whole"),
        (["set", sweep, "--priority", "1", "-r", "0"], "ct pause"),
        (["set", sweep, "--priority", "1", "--add-hosts", "gpu9"], '--add-hosts: "gpu9" is not among'),
        (["set", sweep, "--priority", "1", "--drop-hosts", "localhost"], "too few hosts"),
        (["set", sweep, "--priority", "high"], "whole number"),
        (["drain", "gpu9"], "not among"),
    ]:
        said = local.ct(*words, code=2).stderr
        assert fragment in said and said.count("\n") == 1, words
    local.ct("set", sweep, "--priority", "1", "--dry-run")
    assert not list(local.state.glob("batches/*/steering"))


def test_steers_come_to_the_same_in_any_order():
    chance = random.Random(1)
    for _ in range(200):
        choices = [
            {"priority": 1},
            {"priority": 0},
            {"is_paused": True},
            {"is_paused": False},
            {"dropped": {"a": True}},
        ]
        choices += [{"dropped": {"a": False, "b": True}}, {"time_limit": 5}, {"time_limit": 9}]
        steers = [{"token": str(at), "at": chance.randrange(4), **chance.choice(choices)} for at in range(6)]
        folded = steering.fold(steers)
        assert steering.fold(chance.sample(steers * 2, 12)) == folded
        last = max((one for one in steers if "priority" in one), key=lambda one: (one["at"], one["token"]), default={})
        assert folded.priority == last.get("priority")


def test_a_pause_outlasts_the_works_end_and_retry_and_extend_say_so(local):
    sweep = local.sweep(2, "--env", "HOLD=go", "--env", "CODE=1")
    local.started(2)
    local.ct("pause", sweep)
    local.release()
    local.ct("wait", sweep, code=1)
    for words in (["retry", sweep], ["extend", sweep, "--grid", "n=5"]):
        assert f"until `ct resume {sweep}`" in local.ct(*words).stderr
    assert local.states(sweep) == {"queued": 3}
