"""`set`, `pause`, `resume`, `drain` and pipelines on Slurm, as an ordinary user."""

from bench import until

SAVES = "trap 'echo saved; kill $!; exit' USR1; [ $CT_ATTEMPT = 2 ] || { ./job.sh & wait; }"
TRAIN = '#!/bin/bash\necho "model ${1#*=}" > model; echo "loss=$(( (${1#*=} - 2) ** 2 ))"\n'


def begin_now(user):
    """Spare requeued tasks the seconds that Slurm makes them wait. Within the second of a requeue, a start fails."""
    update = "for id in $ids; do scontrol update JobId=$id StartTime=now; done"
    user.lab.admin(f"ids=$(squeue -hr -t PD -o %i); sleep 1.5; {update}", check=False)


def test_the_higher_priority_starts_first(user):
    whole = ["-s", "-g", "4", "-gt", "a100"]
    first = user.hold(*whole)
    user.started()
    low, plain, raised = (user.submit(*whole, "./job.sh") for _ in range(3))
    assert not any("update" in call.arguments for call in user.lab.call_log())
    high = user.submit(*whole, "--priority", "1", "./job.sh")
    user.ct("pause", low)
    user.ct("set", low, "--priority", "-1")
    user.ct("set", raised, "--priority", "2")
    assert "2 JobHeldUser" in user.queue("%i %r")
    user.ct("resume", low)
    assert "4 0" in user.queue("%i %y")
    user.lab.kill_laptop()
    user.release()
    assert [event.job for event in user.ended(5)] == [first, raised, high, plain, low]


def test_a_paused_pack_starts_no_trial_and_a_lower_r_ends_none(user):
    sweep = user.sweep(6, "-s", "--pack", "2", "-r", "1", "--env", "HOLD=go")
    user.started()
    user.ct("set", sweep, "-r", "2")
    user.started(2)
    user.ct("pause", sweep)
    user.ct("stop", f"{sweep}.6")
    user.ct("extend", sweep, "--grid", "n=9")
    user.release()
    until(lambda: user.queue("%T %Q") == ["PENDING 0"] * 4)
    waiting = [job for job in user.jobs(sweep) if job["state"] == "queued"]
    assert len(waiting) == 4 and all(job["paused"] and "ct resume" in job["reason"] for job in waiting)
    assert len(user.events("start")) == len(user.ended(2)) == user.lab.calls("sbatch") == 2
    user.ct("resume", sweep)
    user.lab.kill_laptop()
    begin_now(user)
    user.ended(6)
    user.assert_each_ran_once(6)
    assert user.most_at_once() == 2


def test_a_lower_r_holds_for_packs_that_run(user):
    sweep = user.sweep(4, "-s", "--pack", "2", "--env", "HOLD=go", "--env", "NAP=0.3")
    user.started(2)
    user.ct("set", sweep, "-r", "1")
    user.release()
    until(lambda: begin_now(user) or len(user.events("end")) == 4)
    assert [event.kind for event in user.events()[4:]] == ["start", "end"] * 2


def test_set_t_reaches_waiting_and_running_jobs_or_changes_nothing(user):
    sweep = user.sweep(3, "-s", "-r", "1", "-t", "1h", "--env", "HOLD=go")
    user.started()
    refusal = user.ct("set", sweep, "-t", "2h", "-r", "3", "--priority", "1", code=1).stderr
    assert "only an administrator" in refusal and "Nothing was changed" in refusal
    assert "partition allows" in user.ct("set", sweep, "-t", "25h", code=2).stderr
    assert user.queue("%l") == ["1:00:00"] * 3 and user.job(f"{sweep}.2")["priority"] == 0
    user.ct("retry", f"{sweep}.2", "-t", "3h")
    user.ct("set", sweep, "-t", "30m")
    user.ct("retry", f"{sweep}.3", "-t", "3h")
    assert sorted(user.queue("%i %l")) == ["1_0 1:00:00", "3_0 30:00", "4_0 3:00:00"]
    user.ct("set", sweep, "-t", "1s")
    assert user.ct("wait", sweep, code=1)
    assert [job["reason"].partition(".")[0] for job in user.jobs(sweep)] == ["reached its time limit of 1 s"] * 3


def test_a_refused_change_undoes_those_before_it(user):
    user.configure_target(slurm_flags="--begin=now+1hour --nice=7")
    sweep = user.sweep(3, "-s", "-r", "1", "-t", "1h")
    user.submit("-s", "true")
    wrapper = '#!/bin/bash\n[[ $* != *Nice* ]] || { echo "Access denied" >&2; exit 1; }\nexec /usr/bin/scontrol "$@"\n'
    user.lab["login"].write("site/scontrol", wrapper)
    user.lab["login"].run("chmod +x site/scontrol")
    user.configure(path=["$HOME/site"])
    other = user.sweep(2, "-s", "-r", "1", "-t", "1h")
    before = user.lab.admin("squeue -h -o '%i %l %y'").stdout
    assert "Slurm refused Nice" in user.ct("set", other, "-t", "2h", "-r", "2", "--priority", "-1", code=1).stderr
    assert user.lab.admin("squeue -h -o '%i %l %y'").stdout == before and user.jobs(other)[0]["priority"] == 0
    user.ct("set", sweep, "-t", "2h", "--priority", "1")
    user.ct("set", sweep, "--priority", "0")
    assert sorted(user.queue("%l %y")) == ["1:00:00 7"] * 2 + ["23:59:00 7"] + ["2:00:00 7"] * 3


def test_a_shorter_limit_warns_and_requeues(user):
    job_id = user.submit("-s", "-t", "1h", "--signal", "USR1@10m", "--requeue", "1", "--env", "HOLD=go", SAVES)
    user.started()
    assert "must be longer" in user.ct("set", job_id, "-t", "10m", code=2).stderr
    user.ct("set", job_id, "-t", "603s")
    user.ct("wait", job_id)
    assert user.job(job_id)["attempt"] == 2 and "saved" in user.ct("logs", job_id, "--attempt", "1").stdout


def test_drain_keeps_packs_waiting_jobs_and_later_ones_off_a_node(user):
    user.configure_target(machines=["big", "small", "gone"])
    assert "no node gone" in user.ct("drain", "gone", code=1).stderr
    user.sweep(2, "-s", "--pack", "2", "-g", "4", "--env", "HOLD=go")
    [node] = {event.host for event in user.started()}
    [other] = {"big", "small"} - {node}
    bound = user.submit("-s", "-e", other, "./job.sh")
    assert user.ct("drain", node).stdout == f"{node} is drained.\n"
    assert f"ct drain {node} --undo" in user.ct("submit", "-s", "-e", other, "true", code=2).stderr
    assert user.ct("drain", "login").stdout == "login is drained.\n"
    later = user.submit("-s", "./job.sh")
    user.reason(later, "the target is drained")
    user.ct("drain", "login", "--undo")
    user.ct("drain", node)
    user.release()
    until(lambda: begin_now(user) or len(user.events("end")) == 3)
    user.reason(bound, f"ct drain {node} --undo")
    assert [event.host for event in user.events("start") if event.job != later] == [node, other]
    assert user.run("-s", "hostname") == f"{other}\n"
    user.ct("drain", node, "--undo")
    assert user.ended(4)[-1].host == node


def test_a_pipeline_with_a_retried_and_a_cancelled_parent_needs_no_laptop(user):
    user.write("train.sh", TRAIN, 0o755)
    ended = user.submit("-s", "--wait", "echo rows > data.txt").split()[0]
    sweep = user.ct("sweep", "-s", "--grid", "n=1..3", "--metric", "loss", "--after", ended, "./train.sh").stdout
    flaky = user.hold("-s", "--env", "CODE=1", gate="first")
    user.configure_target(slurm_flags="--hold")
    cancelled = user.submit("-s", "true")
    user.configure_target()
    show = 'cat "$CT_BEST_DIR/model"; IFS=:; for d in $CT_PARENT_DIRS; do cat "$d"/data.txt 2>&-; done; ./job.sh'
    flags = ["--after", ended, "--after", sweep.strip(), "--after-any", flaky, "--after-any", cancelled]
    child = user.submit("-s", *flags, show)
    user.release("first")
    user.ct("wait", flaky, code=1)
    (user.scratch / "first").unlink()
    user.ct("retry", flaky)
    user.lab.kill_laptop()
    user.lab.admin(f"scancel -n true-{cancelled}-1")
    until(lambda: user.lab.admin(f"squeue -h -t PD -O Name:99,RestartCnt | grep '{child}.* 1 '", check=False).stdout)
    user.release("first")
    until(lambda: begin_now(user) or len(user.events("end")) == 3)
    assert [event.job for event in user.events("end")] == [flaky, flaky, child]
    assert user.ct("logs", child).stdout == "model 2\nrows\n"


def test_wait_takes_a_pipeline_from_ssh_to_slurm_and_back(user):
    user.configure(hosts=["gpu1"])
    first = user.hold()
    second = user.ct("submit", "-s", "--after", first, "./job.sh")
    third = user.ct("submit", "--after", second.stdout.strip(), "./job.sh")
    assert "only `ct wait`" in second.stderr and "only `ct wait`" in third.stderr
    user.release()
    user.ct("wait", third.stdout.strip())
    assert [event.job for event in user.events("end")] == [first, second.stdout.strip(), third.stdout.strip()]
