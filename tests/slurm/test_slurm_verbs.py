"""With -s, the same verbs, through the login node."""

import json
import shutil

import pytest

import clustertool
from bench import PYTHON36, until

TRAIN = """import os, sys
x = float(sys.argv[1].split("=")[1])
open("model", "w").write(str(x))
print("loss=%s" % (x - 2) ** 2, os.environ["CUDA_HOME"])
"""


def test_a_sweep_from_submit_to_clean_through_a_jump_host(user):
    user.lab.add_ssh_config("Host login\n ProxyJump gpu1\nHost *\n")
    user.configure_target(modules=["cuda"])
    user.configure(commands={"login": {"python3": PYTHON36} if PYTHON36 else {}})
    user.write("train.py", TRAIN)
    user.write("s.yaml", "program: train.py\nmethod: grid\nmetric: {name: loss}\nparameters: {x: {values: [1, 2, 4]}}")
    sweep = user.ct("sweep", "s.yaml", "-s").stdout.strip()
    user.ct("wait", sweep)
    trials = user.json("results", sweep)["trials"]
    assert [trial["params"]["x"] for trial in trials] == [2, 1, 4]
    assert (trials[0]["host"], trials[0]["slurm_id"], len(trials[0]["gpus"])) == ("login", "1_1", 1)
    assert user.ct("logs", f"{sweep}.2").stdout == "loss=0.0 /opt/cuda\n" and user.lab.calls("sbatch") == 1
    diff = user.json("diff", f"{sweep}.1", f"{sweep}.3")
    assert (diff["parameters"][0]["b"], diff["packages"], diff["unknown"]) == (4, [], [])
    assert user.json("diff", f"{sweep}.1")["same"]
    user.ct("checkout", sweep, "../copy")
    assert (user.home / "copy/train.py").read_text() == TRAIN
    user.ct("fetch", sweep, "got")
    assert (user.project / "got/3/work/model").read_text() == "4.0" and len(list(user.scratch.glob("alice/out/*"))) == 3
    user.ct("clean", sweep)
    assert user.jobs("-a") == [] and not list(user.scratch.glob("alice/out/*"))
    until(lambda: not [one for one in user.lab["login"].processes() if one.user == "alice" and one.comm != "sshd"])


@pytest.mark.bare
def test_without_s_nothing_is_sent_to_slurm(user):
    user.configure(hosts=["gpu1"])
    for words in (
        ["submit", "--wait", "true"],
        ["copy"],
        ["run", "true"],
        ["gpus"],
        ["ps"],
        ["stop", "--all"],
        ["clean"],
    ):
        assert "login" not in user.ct(*words).stderr
    assert "Add -s" in user.ct("submit", "-m", "login", "true", code=2).stderr
    assert "no job or sweep" in user.ct("logs", "nothing", code=2).stderr
    assert list((user.scratch / "alice").iterdir()) == [] and user.lab.call_log() == []


def test_a_second_laptop_follows_and_stops_a_job_with_no_s(user):
    user.configure(hosts=["gpu1"])
    job_id = user.submit("-s", "-n", "long", "trap 'echo saved; exit' TERM; echo up; setsid sleep 600 & wait")
    shutil.rmtree(user.home / ".cache")
    with user.start("logs", "-f", "long") as follower:
        assert follower.stdout.readline() == b"up\n"
        assert [job["id"] for job in user.jobs()] == [job_id] and "login:" in user.ct("ps").stdout
        user.ct("stop", job_id[:5], cwd="/")
        assert follower.stdout.read() == b"saved\n"
    assert user.job(job_id)["state"] == "stopped" and until(lambda: not user.queue())


def test_stop_takes_waiting_tasks_out_of_slurms_queue(user):
    sweep = user.sweep(6, "-s", "-r", "1", "--env", "HOLD=go")
    user.started()
    user.ct("stop", f"{sweep}.3", f"{sweep}.4")
    assert sorted(user.queue()) == ["1_0", "1_1", "1_4", "1_5"]
    user.ct("stop", "--all")
    assert user.states(sweep) == {"stopped": 6} and until(lambda: not user.queue()) and len(user.events()) == 1


def test_r_throttles_the_array_and_pg_shares_a_gpu(user):
    sweep = user.sweep(8, "-s", "-r", "4", "-pg", "2", "--env", "HOLD=go")
    assert len({(event.host, event.gpus) for event in user.started(4)}) <= 2 and len(user.queue()) == 4
    assert "(-r)" in user.reason(sweep, "JobArrayTaskLimit")["reason"]
    user.release()
    user.ct("wait", sweep)
    user.assert_each_ran_once(8)
    assert user.most_at_once() == 4 and len({job["slurm_id"] for job in user.jobs(sweep)}) == 4


def test_packed_trials_share_allocations_with_the_laptop_closed(user):
    sweep = user.sweep(12, "-s", "--pack", "6", "-t", "10m", "--env", "HOLD=go")
    assert user.queue("%l") == ["1:01:00"] * 2
    user.lab.kill_laptop()
    user.release()
    user.ended(12)
    user.assert_each_ran_once(12)
    assert user.most_at_once() <= 2 and {job["slurm_id"] for job in user.jobs(sweep)} == {"1_0", "1_1"}


def test_a_sweep_is_packed_to_fit_the_array_size_in_one_sbatch(user):
    user.configure_target(slurm_flags="--hold")
    assert "take turns in 101 allocations" in user.ct("sweep", user.sweep_file(1000), "-s").stderr
    assert (len(user.queue()), user.lab.calls("sbatch")) == (101, 1)
    assert "scontrol release 1" in user.jobs("grid")[-1]["reason"]
    assert user.lab.calls("squeue") == 1 and user.lab.calls("sacct") == 0


def test_and_to_fit_the_submit_limit(accounted):
    accounted.lab.limit_submits(4)
    accounted.lab.admin("sacctmgr -i modify qos normal set MaxWall=2:00:00")
    accounted.hold("-s", "-t", "1h")
    sweep = accounted.sweep(9, "-s", "-t", "1h", "--env", "HOLD=go")
    assert set(accounted.queue("%l")) == {"1:00:00", "2:00:00"}
    assert (len(accounted.queue()), accounted.lab.calls("sbatch")) == (4, 2)
    assert "limit of queued jobs" in accounted.ct("submit", "-s", "true", code=2).stderr
    accounted.release()
    accounted.ct("wait", sweep)
    accounted.assert_each_ran_once(10)
    assert len(accounted.jobs("-a")) == 10


def test_wait_backs_off_whatever_the_number_of_jobs(user):
    user.configure_target(slurm_flags="--hold")
    ids = [user.sweep(20, "-s") for _ in range(3)]
    user.ct("wait", *ids, "--timeout", "7", code=124)
    times = [call.time for call in user.lab.call_log() if call.name == "squeue"]
    assert 2 <= len(times) <= 4 and all(times[n + 1] - times[n] >= 2 ** (n + 1) for n in range(len(times) - 1))


def test_retry_and_retries_keep_the_output_folder(user):
    job_id = user.submit(
        "-s", "--retries", "1", "echo $CT_ATTEMPT >> $CT_OUTPUT_DIR/n; cat $CT_OUTPUT_DIR/n; [ $CT_ATTEMPT = 3 ]"
    )
    user.ct("wait", job_id, code=1)
    user.ct("retry", job_id)
    user.ct("wait", job_id)
    assert user.ct("logs", job_id).stdout == "1\n2\n3\n" and user.lab.calls("sbatch") == 2


def test_after_works_with_the_laptop_closed_and_fails_with_its_parent(user):
    good, bad = user.hold("-s"), user.hold("-s", "--env", "CODE=1")
    child, orphan = (user.submit("-s", "--after", parent, "./job.sh") for parent in (good, bad))
    assert f"waiting for {good}" in user.job(child)["reason"]
    user.lab.kill_laptop()
    user.release()
    assert user.ended(3)[-1].job == child and "did not succeed" in user.ct("wait", orphan, code=1).stderr


def test_prepare_runs_once_for_all_nodes(user):
    user.configure(prepare="echo . >> /scratch/prepared; sleep 1; echo made > file")
    user.ct("wait", user.submit("-s", "-c", "6", "grep made file"))
    assert (user.scratch / "prepared").read_text() == ".\n"


def test_inherited_slurm_variables_do_no_harm(user):
    leaks = (
        "SBATCH_PARTITION=nowhere SQUEUE_PARTITION=low SLURM_ARRAY_TASK_ID=7 SLURM_RESTART_COUNT=3 SLURM_MEM_PER_GPU=9"
    )
    user.lab["login"].write(".bashrc", f"export {leaks} CUDA_VISIBLE_DEVICES=7")
    log = user.run(
        "-s", "-g", "2", "sleep 2; srun true && echo $SLURM_ARRAY_TASK_ID$SLURM_RESTART_COUNT $CUDA_VISIBLE_DEVICES"
    )
    assert log == "0,1\n"


def test_a_failed_module_load_fails_the_job_and_says_so(user):
    user.configure_target(modules=["cuda", "pytorch9"])
    assert "`module load pytorch9` failed" in user.ct("submit", "-s", "--wait", "./job.sh", code=1).stderr
    assert user.events() == []


def test_the_login_node_may_be_this_machine(user):
    login = user.lab["login"]
    config = {
        "slurm": {"hpc": {"target_dir": "$SCRATCH", "template": "kaust"}},
        "nosync_if_exists": {"hpc": "/scratch"},
    }
    login.write("project/cluster.json", json.dumps(config))
    shutil.copytree(clustertool.__path__[0], user.scratch / "site/clustertool")
    done = login.run(
        f"cd project; PYTHONPATH=/scratch/site {user.lab.python} -m clustertool submit -s -gt titan --wait hostname"
    )
    assert done.stdout.endswith("\nsmall\n") and login.logins() == 0


def test_copy_run_and_gather_take_s(user):
    user.configure(hosts=["gpu1"])
    assert user.ct("copy", "-s", "-m", "gpu1,login").stdout == "Using hosts:  gpu1 login\n"
    assert "mirror." not in user.ct("copy", "-s", "-d").stderr
    done = user.ct("run", "--live", "ls job.sh && mkdir res && pwd | tee res/where", "-s")
    assert {"login: /scratch/alice/project", "gpu1: /home/alice/project"} < set(done.stdout.splitlines())
    user.ct("gather", "res", "-s")
    assert (user.project / "res/where_login").read_text() == "/scratch/alice/project\n"
    assert user.run("-s", "cat res/where") == "/scratch/alice/project\n"


def test_gpus_shows_each_node(user):
    job_id = user.hold("-s", "-gt", "a100")
    user.lab["login"].run("sbatch -o /dev/null --gres=gpu:a100:2 --wrap 'sleep 600'", user="bob")
    user.started()
    until(lambda: user.queue("%T") == ["RUNNING"] * 2)
    user.lab.fail_node("small")
    big, small = user.json("gpus", "-s")["hosts"]
    assert sorted((gpu["state"], gpu["job"]) for gpu in big["gpus"]) == [("busy", None)] * 2 + [
        ("free", None),
        ("leased", job_id),
    ]
    assert {(gpu["name"], gpu["state"]) for gpu in small["gpus"]} == {("titanxp", "unknown")}
    assert "a100" in user.ct("gpus", "-s").stdout


def test_dry_run_prints_what_sbatch_then_gets(accounted):
    accounted.configure_target(account="a123", machines=["big", "small"], partition_map={"quick": "low"})
    accounted.configure(envs="TOKEN=hunter2")
    flags = [
        "-s",
        "-m",
        "big",
        "-sp",
        "quick",
        "-t",
        "1h",
        "-g",
        "2",
        "-ncpu",
        "3",
        "-mem",
        "1.5",
        "--signal",
        "usr2@5m",
    ]
    assert "#!/bin/bash" in accounted.ct("submit", "--dry-run", *flags, "true").stdout
    shown = accounted.json("submit", "--dry-run", *flags, "true")["slurm"]
    assert accounted.lab.calls("sbatch") == 0 and "hunter2" not in json.dumps(shown)
    job_id = accounted.hold(*flags)
    [call] = [call for call in accounted.lab.call_log() if call.name == "sbatch"]
    shown_id = next(word for word in shown["arguments"] if "job-name" in word).split("-")[-2]
    assert [word.replace(shown_id, job_id).replace("true-", "job-") for word in shown["arguments"][1:]] == list(
        call.arguments
    )
    assert accounted.queue("%a %P %l %C %m %x") == ["a123 low 1:00:00 6 3G small"]


def test_what_slurm_could_never_run_is_refused_with_the_choices(accounted):
    for flags, choices in [
        (["-sp", "mian"], "low, main"),
        (["-gt", "h100"], "a100, titanxp"),
        (["-g", "5"], "the most is 4"),
        (["-t", "1:30"], "1h30m"),
    ]:
        assert choices in accounted.ct("submit", "-s", *flags, "true", code=2).stderr
    late = ["submit", "-s", "--dry-run", "-sp", "low", "-t", "5h", "true"]
    assert "if it never starts, that is why" in accounted.ct(*late).stderr
    accounted.lab.set_config(EnforcePartLimits="ALL")
    assert "low 04:00:00, main 24:00:00" in accounted.ct(*late, code=2).stderr
    accounted.configure_target(account="a321")
    assert "one of: a123" in accounted.ct("submit", "-s", "true", code=2).stderr
    accounted.configure_target(slurm_flags="--constraint=nope")
    assert "Invalid feature" in accounted.ct("submit", "-s", "true", code=2).stderr
    accounted.configure_target(slurm_flags="--qso=normal")
    assert "unrecognized option" in accounted.ct("submit", "-s", "true", code=2).stderr
    assert "unrecognized option" in accounted.ct("doctor", "-s", code=1).stdout
    assert accounted.jobs("-a", "-s") == [] and accounted.queue() == []


def test_doctor_checks_the_target(accounted):
    accounted.configure_target(account="a123", modules=["cuda"], default_partition="main")
    accounted.ct("doctor", "-s")
    accounted.configure_target(
        account="b", modules=["nope", "cuda"], partition_map={"x": "long"}, out_dir="/usr/o", machines=["tiny"]
    )
    [login] = accounted.json("doctor", "-s", code=1)["hosts"]
    faults = [check["check"] for check in login["checks"] if check["state"] == "fault" and check["fix"]]
    assert faults == ["folder", "module", "account", "partition", "machine"]
    accounted.configure_target(target_dir="$NOT_SET")
    assert "not set there" in accounted.ct("doctor", "-s", code=1).stdout


def test_bayes_and_a_target_need_no_laptop(user):
    user.configure(python=user.lab.python)
    user.write("src/torch.py", "raise ImportError")
    user.write("train.py", "import os; os.system('./job.sh'); print('loss=%s' % -int(os.environ['CT_JOB_ID'][9:]))")
    user.write(
        "s.yaml",
        "program: train.py\nmethod: bayes\nmetric: {name: loss, target: -5}\nparameters: {x: {min: 0, max: 99}}",
    )
    sweep = user.ct("sweep", "s.yaml", "-s", "-c", "16", "-r", "1").stdout.strip()
    user.lab.kill_laptop()
    user.ended(5)
    until(lambda: not user.queue())
    assert user.states(sweep) == {"succeeded": 5, "stopped": 11}
    assert sum('"tpe"' in path.read_text() for path in user.scratch.glob("alice/.clustertool/**/trial.json")) == 1


def test_a_grid_and_a_list_of_commands(user):
    grid = user.ct("sweep", "-s", "--grid", "x=1e-3,a b", "printf '<%s>' {x}").stdout.strip()
    lines = user.ct("sweep", "-s", "--pack", "2", "--commands", "-", stdin=b"echo a\necho b\n").stdout.strip()
    user.ct("wait", grid, lines)
    logs = [user.ct("logs", f"{sweep}.{number}").stdout for sweep in (grid, lines) for number in (1, 2)]
    assert logs == ["<1e-3>", "<a b>", "a\n", "b\n"]
