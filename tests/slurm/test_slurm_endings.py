"""Each way in which Slurm ends a job is told apart, and no job is lost or doubled."""

import pytest

from bench import until

HOG = "python3 -c 'x = b\"x\" * 400_000_000'"
CHECKPOINTS = """import os, signal, sys, time
def save(*_):
    open(os.environ["CT_OUTPUT_DIR"] + "/saved", "a").write("x"); print("saved"); sys.exit(0)
signal.signal(signal.SIGUSR2, save)
print("attempt", os.environ["CT_ATTEMPT"], os.listdir(os.environ["CT_OUTPUT_DIR"]))
time.sleep(600 * (os.environ["CT_ATTEMPT"] == "1"))
"""
COUNTS_TERMS = """import signal, time
terms = []
signal.signal(signal.SIGTERM, lambda *_: terms.append(1))
print("up")
while not terms: time.sleep(0.01)
time.sleep(1); print("terms", len(terms))
"""


def outcome(user, job_id):
    [job] = user.json("wait", job_id, code=1)["jobs"]
    return job["state"], job["reason"]


def test_an_oom_kill_is_proven_even_under_srun_or_exit_0(user):
    ids = [user.submit("-s", "-mem", "0.2", text) for text in (HOG, f"{HOG}; true", f"srun {HOG}; true", "kill -9 $$")]
    until(lambda: not user.queue())
    user.lab.forget_jobs()
    reasons = [outcome(user, job_id)[1] for job_id in ids]
    assert all(reason.startswith("out of memory: Slurm's limit of 0.2 GB") for reason in reasons[:3])
    assert reasons[3] == "killed by SIGKILL" and user.lab.calls("squeue") == 0


def test_scancel_stops_running_and_pending_jobs(user):
    polite, deaf = (
        user.submit("-s", "trap 'exit 0' TERM; ./job.sh & sleep 600"),
        user.submit("-s", "trap '' TERM; ./job.sh; sleep 600"),
    )
    user.started(2)
    user.configure_target(slurm_flags="--hold")
    pending = user.submit("-s", "true")
    user.lab.admin("scancel -u alice")
    until(lambda: not user.queue())
    assert {outcome(user, job_id) for job_id in (polite, deaf, pending)} == {
        ("stopped", "cancelled in Slurm, as by scancel")
    }


@pytest.mark.parametrize("fixture", ["user", "accounted"])
def test_the_end_is_known_after_slurm_has_forgotten_the_job(request, fixture):
    user = request.getfixturevalue(fixture)
    user.configure_target(slurm_flags="--no-requeue")
    killed = user.hold("-s", "-gt", "a100")
    user.configure_target(slurm_flags="--hold")
    pending = user.submit("-s", "true")
    user.started()
    user.lab.fail_node("big")
    user.lab.admin("scancel 2")
    until(lambda: not user.queue())
    user.lab.forget_jobs()
    first, second = user.jobs()
    assert (first["id"], first["state"], second["id"]) == (killed, "lost", pending) and "node failure" in first[
        "reason"
    ]
    assert (second["state"], "scancel" in second["reason"]) == ("stopped" if fixture == "accounted" else "lost", True)
    assert (user.lab.calls("squeue"), user.lab.calls("sacct")) == (1, 1)


def test_a_job_comes_back_from_a_failed_node_with_the_laptop_closed(user):
    job_id = user.hold("-s")
    [first] = user.started()
    user.lab.fail_node(first.host)
    assert user.started(2)[1].attempt == 2
    user.release()
    user.ct("wait", job_id)
    assert user.job(job_id)["reason"] == f"attempt 1: node failure on {first.host}"


def preempt(user):
    user.lab["login"].run("sbatch -o /dev/null -p main -N2 --exclusive --wrap 'sleep 1'", user="bob")


def test_a_preempted_job_comes_back_with_its_log_and_output(user):
    begin, end = "echo $CT_ATTEMPT | tee -a $CT_OUTPUT_DIR/n", "wc -l < $CT_OUTPUT_DIR/n"
    job_id = user.submit("-s", "-sp", "low", f"{begin}; ./job.sh; [ $CT_ATTEMPT = 2 ] || sleep 600; {end}")
    user.started()
    preempt(user)
    user.ct("wait", job_id)
    assert (
        user.ct("logs", job_id).stdout == "1\n2\n2\n"
        and user.job(job_id)["reason"] == "attempt 1: preempted by another job"
    )


def test_one_that_slurm_does_not_requeue_fails_as_preempted(user):
    user.configure_target(slurm_flags="--no-requeue")
    job_id = user.hold("-s", "-sp", "low")
    user.started()
    preempt(user)
    until(lambda: "1" not in user.queue())
    assert outcome(user, job_id) == ("failed", "preempted by another job") and len(user.events("start")) == 1


def test_slurms_warning_reaches_the_program_and_not_its_shell_and_the_job_is_requeued(user):
    user.write("train.py", CHECKPOINTS)
    job_id = user.submit("-s", "-t", "10m", "--signal", "USR2", "--requeue", "1", "python3 train.py; echo after")
    until(lambda: user.ct("logs", job_id).stdout)
    user.lab.admin("scancel -b -s USR2 1")
    user.ct("wait", job_id)
    assert user.ct("logs", job_id).stdout == "attempt 1 []\nsaved\nafter\nattempt 2 ['saved']\nafter\n"
    assert user.lab.calls("sbatch") == 1 and user.ct("logs", job_id, "--attempt", "2").stdout.startswith("attempt 2")


def test_a_limit_that_slurm_cannot_keep_is_kept_by_ct(user):
    user.write("train.py", CHECKPOINTS)
    warned = user.submit("-s", "-t", "5s", "--signal", "USR2@1", "--requeue", "1", "python3", "train.py")
    endless = user.hold("-s", "-t", "1s", "--requeue", "2")
    user.ct("wait", warned)
    assert outcome(user, endless)[1].startswith("reached its time limit of 1 s. Raise -t")
    assert [event.attempt for event in user.events("start")] == [1, 2, 3] and "saved\n" in user.ct(
        "logs", warned
    ).stdout


def test_slurms_own_time_limit_fails_a_job_or_requeues_it(user):
    plain = user.submit("-s", "-t", "10m", "trap 'exit 0' TERM; ./job.sh; sleep 600 & wait")
    deaf = user.submit("-s", "-t", "10m", "--requeue", "1", "trap '' TERM; ./job.sh; [ $CT_ATTEMPT = 2 ] || sleep 600")
    user.started(2)
    user.lab.admin("for job in 1 2; do scontrol update JobId=$job EndTime=now+1; done")
    user.lab.kill_laptop()
    assert user.ended(3)[-1][1:3] == (deaf, 2)
    user.ct("wait", deaf)
    assert outcome(user, plain) == ("failed", "reached its time limit of 600 s. Raise -t, or use --requeue")


def test_the_rest_of_a_pack_is_ordered_again_when_its_allocation_is_killed(user):
    sweep = user.sweep(3, "-s", "--pack", "3", "--env", "HOLD=go")
    [first] = user.started()
    user.lab[first.host].run("pkill -9 -u alice", user="root")
    until(lambda: not user.queue())
    user.release()
    assert [job["state"] for job in user.json("wait", sweep, code=1)["jobs"]] == ["lost", "succeeded", "succeeded"]
    assert len(user.events("start")) == 3


def test_a_target_dir_that_the_nodes_do_not_see_is_named(user):
    user.configure_target(target_dir="~/runs", out_dir="$SCRATCH/logs")
    job_id = user.submit("-s", "true")
    until(lambda: not user.queue())
    assert "Choose a target_dir that it does" in outcome(user, job_id)[1]


def wrap_sbatch(user, text):
    user.lab["login"].write("bin/sbatch", f"#!/bin/bash\n{text}\n", mode=0o755)
    user.configure(commands={"login": {"sbatch": "~/bin/sbatch"}})


def test_an_sbatch_that_times_out_is_looked_for_and_not_sent_again(user):
    user.configure_target(slurm_flags="--hold")
    wrap_sbatch(user, 'touch /scratch/asked; until [ -e /scratch/go ]; do sleep 0.1; done; exec sbatch "$@"')
    with user.start("submit", "-s", "./job.sh") as process:
        until((user.scratch / "asked").exists)
        user.lab.stall_controller()
        user.release()
        job_id, said = (text.decode().strip() for text in process.communicate())
    assert "Do not submit it again" in said
    done = user.ct("ps", job_id, code=1)
    assert "queued" in done.stdout and "does not answer" in done.stderr
    user.lab.resume_controller()
    user.reason(job_id, "scontrol release 1")
    user.lab.admin("scontrol release 1")
    user.ct("wait", job_id)
    assert (user.lab.calls("sbatch"), len(user.events("start"))) == (1, 1)


def test_one_that_surely_queued_nothing_is_sent_again(user):
    wrap_sbatch(
        user, '[ -e ~/tried ] && exec sbatch "$@"; touch ~/tried; echo "sbatch: error: Socket timed out" >&2; exit 1'
    )
    user.ct("submit", "-s", "--wait", "./job.sh")
    assert (user.lab.calls("sbatch"), len(user.events("start"))) == (1, 1)


def test_with_the_controller_down_nothing_counts_as_ended_and_stop_still_works(user):
    job_id = user.hold("-s")
    user.started()
    user.lab.stop_controller()
    assert user.jobs(job_id, code=1)[0]["state"] == "running"
    assert "Nothing was queued" in user.ct("submit", "-s", "true", code=1).stderr
    user.ct("stop", job_id, code=None)
    assert user.job(job_id)["state"] == "stopped"


@pytest.mark.parametrize("tracker", ["cgroup", "linuxproc"])
def test_the_program_gets_one_term_when_slurm_ends_the_job(user, tracker):
    user.lab.set_config(ProctrackType=f"proctrack/{tracker}")
    user.lab.admin("scontrol reconfigure")
    user.write("train.py", COUNTS_TERMS)
    job_id = user.submit("-s", "python3 train.py; :")
    until(lambda: user.ct("logs", job_id).stdout)
    user.lab.admin("scancel 1")
    assert outcome(user, job_id)[0] == "stopped" and user.ct("logs", job_id).stdout == "up\nterms 1\n"


def test_a_warning_spares_a_program_with_no_handler_and_marks_one_that_quits(user):
    user.write("train.py", CHECKPOINTS)
    flags = ("-s", "-t", "59s", "--signal", "USR2@54")
    deaf, quitter = user.submit(*flags, "sleep", "7"), user.submit(*flags, "python3", "train.py")
    reasons = [job["reason"] for job in user.json("wait", deaf, quitter)["jobs"]]
    assert reasons[0] is None and "may not have finished" in reasons[1]


def test_a_job_that_is_cancelled_between_two_runs_stays_cancelled(user):
    job_id = user.hold("-s", "-t", "10m", "--signal", "TERM", "--requeue", "3")
    user.started()
    user.lab.admin("scontrol update PartitionName=main State=DOWN; scancel -b -s USR1 1")
    until(lambda: user.queue("%T") == ["PENDING"])
    user.lab.admin("scancel 1")
    user.lab.forget_jobs()
    assert outcome(user, job_id)[0] == "stopped" and user.lab.calls("sbatch") == 1


def test_stop_ends_a_suspended_job(user):
    job_id = user.hold("-s")
    user.started()
    user.lab.admin("scontrol suspend 1")
    user.ct("stop", job_id)
    assert user.job(job_id)["state"] == "stopped" and until(lambda: not user.queue())


def test_a_failed_prepare_is_not_run_again_for_every_trial(user):
    user.configure(prepare="echo . >> /scratch/prepared; echo no network; exit 1")
    jobs = user.json("wait", user.sweep(30, "-s", "-r", "2"), code=1)["jobs"]
    assert (
        all("no network" in job["reason"] for job in jobs) and len((user.scratch / "prepared").read_text().split()) <= 2
    )


def test_a_cluster_leaves_alone_the_jobs_of_another_that_shares_its_folder(user):
    job_id = user.hold("-s")
    user.started()
    for name, text in {"scontrol": "echo 'ClusterName = other'", "squeue": ":"}.items():
        user.lab["gpu1"].write(f"bin/{name}", f"#!/bin/bash\n{text}\n", mode=0o755)
    user.lab["gpu1"].write(".bash_profile", "PATH=~/bin:$PATH")
    user.configure(slurm={"gpu1": {"target_dir": "/scratch/alice"}, **user.settings["slurm"]})
    assert user.json("ps", "-s", "-m", "gpu1") == {"jobs": [], "unreachable": [], "sweeps": []}
    assert [job["state"] for job in user.jobs("-s")] == ["running"] == [user.job(job_id)["state"]]
