"""Real torch with gloo: jobs that never clash, and what ct says of those that die or hang."""

import re
import shutil
from pathlib import Path

from bench import until, use_torch

SQUATTER = "exec python3 -c 'import socket, time; s = socket.create_server((\"\", 29500)); time.sleep(600)'"


def test_every_kind_of_launch_runs_at_once_on_awkward_hosts_with_port_29500_taken(awkward):
    user = use_torch(awkward)
    for name in ("gpu1", "gpu2"):
        user.lab[name].gpus.reset(4)
        user.lab[name].spawn(SQUATTER, user="bob")
    launches = [
        ["-mgpu", "2", "python", "sum.py"],
        ["torchrun", "sum.py"],
        ["torchrun", "--rdzv_backend", "c10d", "sum.py"],
        ["python", "sum.py", "spawn"],
    ]
    ids = [user.submit("--nodes", "2", "--env", f"TERM_OF_SUM={n + 1}", *words) for n, words in enumerate(launches)]
    user.ct("wait", *ids)
    # The sum need not be the last line: a torchrun complains if the first one leaves their exit barrier before it.
    sums = [re.findall(r"(?m)^sum (\d+)$", user.ct("logs", one, "--rank", "1").stdout) for one in ids]
    assert sums == [["2"], ["4"], ["6"], ["8"]]


def test_why_blames_the_rank_that_raised_on_the_other_host_even_once_that_is_gone(alice):
    use_torch(alice)
    job_id = alice.submit(
        "-mgpu", "2", "--nodes", "2", "--env", "FATE=print('\\n' * 200_000); {0: 0}[rank]", "python", "sum.py"
    )
    assert "KeyError: 1" in alice.ct("wait", job_id, code=1).stderr
    lines = alice.ct("logs", job_id, "--rank", "1").stdout.splitlines()
    alice.lab["gpu2"].run("rm -r .local")
    why = alice.json("why", job_id)
    assert (why["cause"], why["rank"], why["host"], alice.job(job_id)["cause"]) == (
        "user-exception",
        1,
        "gpu2",
        "user-exception",
    )
    assert all(proof["text"] in lines[proof["line"] - 1] for proof in why["evidence"] if "rank-1" in proof["source"])
    assert "KeyError: 1" in alice.ct("why", job_id).stdout


def test_why_names_a_rank_that_left_early(alice):
    slowly = "FATE=rank and (dist.destroy_process_group(), time.sleep(1), sys.exit())"
    job_id = use_torch(alice).submit("-mgpu", "2", "--nodes", "2", "--env", slowly, "python", "sum.py")
    assert "rank 1: it exited with code 0" in alice.ct("wait", job_id, code=1).stderr
    why = alice.json("why", job_id)
    assert (why["cause"], why["rank"], why["host"]) == ("peer-died", 1, "gpu2") and "same collective" in why["fix"]


def test_a_hard_coded_port_is_named_with_its_holder(alice):
    use_torch(alice).lab["gpu1"].spawn(SQUATTER, user="bob")
    alice.write("own.py", "import os, sum; os.environ['MASTER_PORT'] = '29500'; sum.main()")
    done = alice.ct("submit", "-m", "gpu1", "-mgpu", "1", "--wait", "python", "own.py", code=1)
    assert "ct: this job hard-codes port 29500, which bob holds" in done.stdout
    why = alice.json("why", "own")
    assert why["cause"] == "port-in-use" and "bob" in why["fix"] and "MASTER_PORT" in why["fix"]


def test_stacks_name_the_straggler_and_the_job_runs_on(alice):
    fate = "FATE=os.system('./job.sh' if rank == 2 else 'HOLD= ./job.sh')"
    job_id = use_torch(alice).submit("-mgpu", "3", "--env", "HOLD=go", "--env", fate, "python", "sum.py")
    until(lambda: len(alice.events()) == 5)
    found = until(lambda: (one := alice.json("stacks", job_id))["stragglers"] == [2] and one)
    assert [(rank["rank"], rank["host"]) for rank in found["ranks"]] == [(0, "gpu1"), (1, "gpu1"), (2, "gpu2")]
    assert found["ranks"][0]["frames"][-2]["code"] == "dist.all_reduce(total)"
    text = alice.ct("stacks", job_id).stdout
    assert text.startswith("rank 0, rank 1 on gpu1\n  sum.py:13 in <module>\n") and "in all_reduce" in text
    alice.release()
    alice.ct("wait", job_id)
    assert f"ct why {job_id}" in alice.ct("stacks", job_id, code=2).stderr


def test_debug_dist_prints_torchs_output_for_the_example(local):
    shutil.copy(Path(__file__).parents[2] / "examples/ddp/train.py", use_torch(local).project)
    log = local.run("-mgpu", "2", "--debug-dist", "python", "train.py")
    assert all(text in log for text in ("DDP Initialized with", "Running collective", "Avg forward compute time"))
    assert "rank 0 of 2: loss=0.0000" in log
