"""Ranks start together or not at all, and end together. None of this needs torch."""

import pytest

from bench import until

SAY = "echo $RANK/$WORLD_SIZE $LOCAL_RANK/$LOCAL_WORLD_SIZE $HOSTNAME $CUDA_VISIBLE_DEVICES"


def logs(user, job_id):
    return [user.ct("logs", job_id, "--rank", rank).stdout.strip() for rank in range(user.job(job_id)["ranks"])]


def finished(user, *words, code=0):
    job_id = user.submit(*words)
    user.ct("wait", job_id, code=code)
    return job_id


def leftovers(user):
    return [one for host in user.lab for one in host.processes() if one.user == "alice" and one.comm != "sshd"]


def test_ranks_on_one_host_see_all_its_gpus_and_need_no_laptop(site):
    blocker = site.hold()
    job_id = site.submit("-mgpu", "2", f"{SAY}; ./job.sh")
    site.release()
    site.ended(3)
    site.ct("wait", blocker, job_id)
    assert [line.split()[:2] + line.split()[3:] for line in logs(site, job_id)] == [
        ["0/2", "0/2", "0,1"],
        ["1/2", "1/2", "0,1"],
    ]
    assert "ranks 0 to 1" in site.ct("logs", job_id, "--rank", "2", code=2).stderr


def test_a_job_takes_as_few_hosts_as_will_do_or_exactly_those_asked_for(alice):
    assert logs(alice, finished(alice, "-mgpu", "3", SAY)) == ["0/3 0/2 gpu1 0,1", "1/3 1/2 gpu1 0,1", "2/3 0/1 gpu2 0"]
    job_id = finished(
        alice, "-g", "2", "--nodes", "3", "echo $NODE_RANK/$NNODES $RANK$CUDA_VISIBLE_DEVICES; touch made"
    )
    assert logs(alice, job_id) == ["0/3 0,1", "1/3 0,1", "2/3 0,1"] and alice.job(job_id)["hosts"] == [
        "gpu1",
        "gpu2",
        "gpu3",
    ]
    assert len(logs(alice, finished(alice, "-mgpu", "6", "-g", "0", "--nodes", "2", SAY))) == 6
    alice.ct("fetch", job_id, "got")
    assert len(list(alice.project.glob("got/**/work/made"))) == 3
    alice.ct("clean", job_id)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["-mgpu", "7", "true"], "needs 7 rank(s), but there is only gpu1 with 2 GPU(s), gpu2"),
        (["--nodes", "4", "true"], "on 4 hosts"),
        (["-mgpu", "2", "torchrun", "x"], "starts its own ranks"),
        (["-mgpu", "2", "-g", "2", "true"], "Keep one"),
    ],
)
def test_what_cannot_be_spread_is_refused(alice, words, message):
    assert message in alice.ct("submit", *words, code=2).stderr


def test_each_job_has_its_own_port_and_the_proved_interface_unless_the_user_chose(awkward):
    say = "echo $MASTER_ADDR $GLOO_SOCKET_IFNAME $NCCL_SOCKET_IFNAME $MASTER_PORT $PET_MASTER_PORT"
    first, second = (set(logs(awkward, finished(awkward, "--nodes", "2", say))).pop().split() for _ in range(2))
    assert first[:3] == [awkward.lab["gpu1"].address, "eth0", "=eth0"] and first[3] == first[4] != second[3]
    awkward.configure(envs="NCCL_SOCKET_IFNAME=ib")
    assert logs(awkward, finished(awkward, "--nodes", "2", "--env", "MASTER_PORT=99", say))[1].endswith("eth0 ib 99 99")


def test_hosts_that_cannot_reach_each_other_say_which_addresses_were_tried(alice):
    address = alice.lab["gpu1"].address
    alice.lab["gpu2"].run(f"ip route add blackhole {address}", user="root")
    try:
        job_id = alice.submit("--nodes", "2", "-m", "gpu1,gpu2", "./job.sh")
        assert f"gpu2 tried gpu1 at {address}, port" in alice.ct("wait", job_id, code=1).stderr
    finally:
        alice.lab["gpu2"].run(f"ip route del blackhole {address}", user="root")
    assert alice.events() == [] and alice.json("why", job_id)["cause"] == "network-interface"


@pytest.mark.parametrize("victim", ["rank", "ct-ranks", "host"])
def test_when_one_part_dies_all_end_with_no_laptop(alice, victim):
    job_id = alice.submit("-mgpu", "5", "--env", "HOLD=go", "./job.sh", "x")
    last = next(event for event in alice.started(5) if event.host == "gpu3")
    host = alice.lab["gpu3"]
    alice.lab.kill_laptop()
    if victim == "host":
        host.silence()
    else:
        host.kill(last.pid if victim == "rank" else next(one.pid for one in host.processes() if one.comm == victim))
    until(lambda: not [one for one in leftovers(alice) if one.comm.startswith(("ct-", "job"))])
    host.unsilence()
    wanted = {
        "rank": "rank 4 on gpu3: killed by SIGKILL",
        "ct-ranks": "on gpu3 were ended",
        "host": "gpu3 stopped answering",
    }
    assert wanted[victim] in alice.job(job_id)["reason"] and alice.job(job_id)["state"] == "failed"
    assert {gpu["state"] for one in alice.json("gpus")["hosts"] for gpu in one["gpus"]} == {"free"}


def test_the_job_ends_only_with_its_last_rank_and_retries_restart_all(alice):
    text = "./job.sh; [ $RANK = 0 ] || { sleep 1; echo $CT_ATTEMPT >> $CT_OUTPUT_DIR/n; [ $CT_ATTEMPT = 2 ]; }"
    finished(alice, "-mgpu", "2", "--nodes", "2", "--retries", "1", text)
    assert [event.attempt for event in alice.events("start")] == [1, 1, 2, 2]


def test_stop_gives_every_rank_its_grace_and_returns_when_all_are_gone(alice):
    job_id = alice.submit(
        "--nodes",
        "2",
        "--retries",
        "1",
        "trap 'sleep $((NODE_RANK * 2)); echo saved; exit' TERM; ./job.sh; sleep 600 & wait",
    )
    alice.ended(2)
    alice.ct("stop", job_id)
    assert logs(alice, job_id) == ["saved", "saved"] and alice.states() == {"stopped": 1}


def test_small_jobs_do_not_starve_a_large_one(alice):
    sweep = alice.sweep(600, "--env", "NAP=0.4", "-m", "gpu1,gpu2")
    alice.started(4)
    large = [
        alice.submit("-m", hosts, *flags, "./job.sh")
        for hosts, flags in [("gpu1", ["-g", "2"]), ("gpu1,gpu2", ["-mgpu", "4"])]
    ]
    alice.ct("wait", *large)
    assert alice.states(sweep)["queued"] > 0 and alice.most_on_one_gpu() <= 2
    alice.ct("stop", sweep)


def test_two_laptops_start_each_waiting_job_once_and_never_deadlock(alice):
    blocker = alice.hold("--nodes", "3", "-g", "2")
    sweeps = [alice.sweep(2, "--nodes", "2", "-g", "2", "-r", "1") for _ in range(2)]
    assert "Only the laptop can start it" in alice.job(f"{sweeps[0]}.1")["reason"]
    alice.release()
    with alice.start("wait", blocker, *reversed(sweeps)) as other:
        alice.ct("wait", *sweeps)
        assert other.wait() == 0
    assert len(alice.events("start")) == 3 + 8 and alice.most_on_one_gpu() == 1


def test_hosts_with_one_home_share_the_working_folder_and_a_failed_prepare_starts_none(alice):
    alice.configure(host_config={"all": {"user": "shared"}})
    text = "touch $NODE_RANK; until [ -e 0 -a -e 1 -a -e 2 ]; do sleep 0.1; done"
    finished(alice, "--nodes", "3", text)
    alice.configure(prepare={"gpu1": "true", "gpu2": "echo broken; false"})
    job_id = finished(alice, "--nodes", "3", "./job.sh", code=1)
    assert "on gpu2: `prepare` failed with exit code 1: broken" in alice.job(job_id)["reason"] and alice.events() == []


def test_all_ranks_of_a_bayesian_trial_get_the_same_values(alice):
    alice.configure(python=alice.lab.python)
    alice.write(
        "s.yaml", "command: [echo, '${args}']\nmethod: bayes\nmetric: {name: x}\nparameters: {x: {min: 0, max: 1.0}}"
    )
    sweep = alice.ct("sweep", "s.yaml", "-c", "1", "-mgpu", "3", "--wait").stdout.split()[0]
    assert logs(alice, f"{sweep}.1") == [f"--x={alice.job(sweep)['params']['x']}"] * 3


def test_a_sweep_goes_on_without_a_guest_host_that_is_broken(alice):
    alice.configure(prepare={"all": "true", "gpu2": "false"})
    sweep = alice.sweep(4, "--nodes", "2", "-r", "1")
    alice.ct("wait", sweep, code=1)
    assert alice.states(sweep) == {"failed": 1, "succeeded": 3}


def test_why_quotes_the_last_line_of_a_rank_that_failed_in_its_own_words(alice):
    job_id = finished(alice, "-mgpu", "2", "[ $RANK = 0 ] && sleep 600; echo lr must be positive; exit 1", code=1)
    said = alice.ct("why", job_id).stdout
    assert "lr must be positive" in said and f"ct logs {job_id} --rank 1" in said


def test_the_reason_names_the_signal_that_a_launcher_reports(local):
    report = "E0101 api.py:869] failed (exitcode: -6) local_rank: 1 (pid: 5) of binary: python\\n"
    report += "  rank      : 1 (local_rank: 1)"
    local.write("launcher.sh", f"printf '{report}\\n========\\n'; exit 1")
    assert "rank 1: killed by SIGABRT" in local.job(finished(local, "bash", "launcher.sh", code=1))["reason"]


def test_no_rank_runs_before_the_leader_has_recorded_the_start(alice):
    """A leader that is killed with no start record leaves the same attempt to be run again."""
    alice.configure(hosts=["gpu1", "gpu2"])
    blocker = alice.hold("-c", "4")
    alice.started(4)
    sweep = alice.sweep(2, "-c", "1", "-mgpu", "2", "--nodes", "2")
    # The leader writes this file when all parts are ready, so a pipe in its place holds it there.
    leader, home = alice.lab["gpu1"], f".local/state/clustertool/batches/{sweep}/jobs/1"
    leader.run(f"mkdir -p {home}; mkfifo {home}/params.yaml")
    alice.release()
    alice.ct("wait", blocker)
    until(lambda: alice.job(sweep)["state"] == "running" and (leader.home() / home / "logs").exists())
    alice.ct("wait", sweep, "--timeout", "3", code=None)
    assert len(alice.events("start")) == 4
    leader.run(f"cat {home}/params.yaml")
    alice.ct("wait", sweep)
    assert len(alice.events("start")) == 6
