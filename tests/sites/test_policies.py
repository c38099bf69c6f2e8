"""Slurm as sites set it up."""

from bench import until


def test_a_plugin_may_pick_the_partition(user):
    user.lab.admin("scontrol update PartitionName=main MaxTime=10")
    user.lab.set_config(JobSubmitPlugins="all_partitions")
    user.lab.admin("scontrol update PartitionName=main MaxTime=10")
    user.hold("-s", "-t", "2h")
    user.started()
    assert user.queue("%P") == ["low"]
    assert sum("--test-only" in call.arguments for call in user.lab.call_log()) == 1


def test_a_qos_may_allow_more_time_than_the_partition(accounted):
    accounted.lab.admin(
        "sacctmgr -i add qos long Flags=PartitionTimeLimit; sacctmgr -i modify user alice set qos+=long"
    )
    try:
        accounted.lab.set_config(EnforcePartLimits="ALL")
        flags = ["-s", "-sp", "low", "-t", "9h"]
        assert "above the limit" in accounted.ct("submit", *flags, "true", code=2).stderr
        accounted.ct("submit", *flags, "--sbatch=--qos=long", "--wait", "true")
    finally:
        accounted.lab.admin("sacctmgr -i modify user alice set qos-=long")


def test_nodes_may_be_hidden(user):
    user.lab.set_config(PrivateData="nodes,partitions,jobs")
    assert user.run("-s", "-g", "2", "echo $CUDA_VISIBLE_DEVICES") == "0,1\n"
    assert "Nothing was queued" in user.ct("submit", "-s", "-g", "9", "true", code=2).stderr


def test_gpus_are_asked_for_as_the_site_wants_and_a_clash_is_named(user):
    def flags():
        done = user.ct("submit", "-s", "--dry-run", "--nodes", "2", "-g", "2", "true")
        return [word for word in done.stdout.split("<<")[0].split() if word.startswith("--g")], done.stderr

    for form, expected in {"gpus": ["--gpus=4"], "gpus-per-node": ["--gpus-per-node=2"], "none": []}.items():
        user.configure_target(gpu_flag=form)
        assert flags()[0] == expected
    user.configure_target(slurm_flags="--gpus-per-node=1")
    assert "both ask for GPUs" in flags()[1]
    user.configure_target(gpu_flag="gres", slurm_flags="--gpus-per-node=1")
    assert "both ask for GPUs" in user.ct("submit", "-s", "true", code=2).stderr
    user.configure_target(gpu_flag="gpus")
    assert user.run("-s", "-g", "2", "echo $CUDA_VISIBLE_DEVICES") == "0,1\n"


def test_all_nodes_run_in_one_step_that_takes_the_users_flags(user):
    say = "echo $SLURM_STEP_ID $SLURM_STEP_NUM_NODES $FROM_SRUN"
    job_id = user.submit("-s", "--nodes", "2", "--srun=--export=ALL,FROM_SRUN=yes", say)
    user.ct("wait", job_id)
    assert [user.ct("logs", job_id, "--rank", rank).stdout for rank in "01"] == ["0 2 yes\n"] * 2
    assert "--no-such" in user.ct("submit", "-s", "--wait", "--srun=--no-such", "true", code=1).stderr


def test_a_job_on_two_nodes_that_is_preempted_with_a_grace_time_comes_back(user):
    user.lab.admin("scontrol update PartitionName=low GraceTime=5")
    text = "trap 'exit 0' TERM; ./job.sh; [ $CT_ATTEMPT = 2 ] || { sleep 600 & wait; }"
    job_id = user.submit("-s", "-sp", "low", "--nodes", "2", "--requeue", "1", text)
    user.ended(2)
    user.lab["login"].run("sbatch -o /dev/null -p main -N2 --exclusive --wrap 'sleep 1'", user="bob")
    until(lambda: user.job(job_id)["attempt"] == 2)
    user.ct("wait", job_id)
    assert user.job(job_id)["reason"] == "attempt 1: preempted by another job" and len(user.events("end")) == 4
