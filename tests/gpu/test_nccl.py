"""Real NCCL, with a rank on each host. Unlike gloo's, its collectives return at once, and the wait comes later."""

import re
import shutil
from pathlib import Path

import pytest

from bench import until

SCRIPT = """import datetime, os, sys, time, torch, torch.distributed as dist
dist.init_process_group("nccl", timeout=datetime.timedelta(seconds=int(os.environ.get("PATIENCE", 600))))
rank, total = dist.get_rank(), torch.ones(1, device="cuda")
dist.all_reduce(total)
torch.cuda.synchronize()
exec(os.environ.get("FATE", ""))
dist.all_reduce(total)
print("sum", total.item())
dist.destroy_process_group()
"""


def submit(user, ranks, fate, *flags):
    user.write("train.py", SCRIPT)
    return user.submit("-mgpu", ranks, "--nodes", ranks, "--env", f"FATE={fate}", *flags, "python", "train.py")


def verdicts(user, job_id):
    """For the job, and from its logs alone."""
    user.ct("wait", job_id, code=1)
    ranks = range(user.job(job_id)["ranks"])
    logs = [user.write(f"{rank}.log", user.ct("logs", job_id, "--rank", rank).stdout) for rank in ranks]
    return [(why["cause"], why["rank"]) for why in (user.json("why", job_id), user.json("why", "--log", *logs))]


@pytest.mark.parametrize("words", ["-mgpu 2 --debug-dist python", "torchrun"])
def test_the_example_runs_on_two_hosts(user, words):
    shutil.copy(Path(__file__).parents[2] / "examples/ddp/train.py", user.project)
    log = user.run("--nodes", "2", *words.split(), "train.py")
    assert "rank 0 of 2: loss=0.0000" in log
    assert bool(re.search(r"NCCL INFO NET/Socket : Using \[0\]eth0", log)) == ("--debug-dist" in words)


@pytest.mark.parametrize("ranks", [2, 3])
def test_stacks_name_the_straggler(user, ranks):
    job_id = submit(user, ranks, "os.system('HOLD=go ./job.sh' if rank == 1 else './job.sh')")
    until(lambda: len(user.events()) == 2 * ranks - 1)
    until(lambda: user.json("stacks", job_id)["stragglers"] == [1], 10)
    user.release()
    user.ct("wait", job_id)
    assert f"sum {ranks * ranks}" in user.ct("logs", job_id).stdout


@pytest.mark.parametrize("ranks", [2, 3])
def test_the_watchdogs_timeout_blames_the_rank_that_never_came(user, ranks):
    job_id = submit(
        user,
        ranks,
        "rank == 1 and time.sleep(600)",
        "--env",
        "PATIENCE=10",
        "--env",
        "TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC=500",
    )
    own, blind = verdicts(user, job_id)
    assert own == ("collective-timeout", 1) and blind in (own, ("collective-timeout", None))


def test_a_debuggable_job_outlasts_its_timeout(user):
    user.ct("wait", submit(user, 2, "rank and time.sleep(6)", "--env", "PATIENCE=2", "--debuggable"))


def test_the_rank_that_ran_out_of_memory_is_blamed(user):
    assert verdicts(user, submit(user, 2, "rank and total.repeat(2**40)")) == [("gpu-oom", 1)] * 2


def test_a_rank_that_leaves_early_is_blamed(user):
    own, blind = verdicts(
        user,
        submit(
            user,
            2,
            "sys.exit() if rank else time.sleep(2)",
            "--env",
            "PATIENCE=10",
            "--env",
            "TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC=500",
        ),
    )
    assert (own, blind[0]) == (("peer-died", 1), "peer-died")


def test_debug_dist_finds_a_mismatch(user):
    job_id = submit(user, 2, "total = total.repeat(rank + 1)", "--debug-dist")
    assert {cause for cause, _ in verdicts(user, job_id)} == {"collective-mismatch"}
