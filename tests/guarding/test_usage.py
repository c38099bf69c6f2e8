"""What `ct usage` measures, against GPUs that are stand-ins and processes that are real."""

from datetime import datetime
from types import SimpleNamespace

import pytest

from bench import until
from clustertool.queue import usage

when = datetime.fromisoformat
# 200 MB, which three forked workers share.
WORK = """import os, time
data = b"x" * 200_000_000
for _ in range(3):
    os.fork() or time.sleep(600)
print(os.getpid(), flush=True)
while True:
    time.sleep(0.02)
    sum(range(300_000))
"""


def measured(user, job_id, key="gpu_utilization"):
    return until(lambda: (job := user.json("usage", job_id)["jobs"][0])[key] is not None and job)


@pytest.mark.everywhere
def test_a_jobs_load_memory_and_cores_are_its_own(site):
    site.write("work.py", WORK)
    site.gpus.set(1, memory_used=30000, utilization=99)
    job_id = site.submit("./job.sh; until [ -e $SCRATCH/go ]; do sleep 0.05; done; python3 work.py")
    site.started()
    site.gpus.set(0, memory_used=3072, utilization=12)
    site.release()
    until(lambda: (site.json("usage", job_id)["total"]["memory_peak_mib"] or 0) > 190)
    site.ct("stop", job_id)
    [job], seconds = site.json("usage", job_id)["jobs"], until(lambda: site.ct("usage", job_id).stdout)
    assert (job["id"], job["gpu_utilization"], job["gpu_memory_peak_mib"]) == (job_id, 12, 3072)
    assert job["memory_peak_mib"] < 300 and 0.01 < job["cpu_cores"] < 1.2 and 3 < job["gpu_hours"] * 3600 < 200
    assert "12%" in seconds and "3.0 GB" in seconds


def test_jobs_that_share_a_gpu_count_their_own_memory_and_their_share_of_the_hours(site):
    site.gpus.reset(1)
    sweep = site.hold("-c", "2", "-pg", "2")
    for event in site.started(2):
        site.gpus.use(0, event.pid, memory=1000 * int(event.job[-1]))
    assert [measured(site, f"{sweep}.{n}", "gpu_memory_peak_mib")["gpu_memory_peak_mib"] for n in (1, 2)] == [
        1000,
        2000,
    ]
    site.release()
    site.ct("wait", sweep)
    found = site.json("usage", sweep)
    seconds = [(when(job["ended_at"]) - when(job["started_at"])).total_seconds() for job in site.jobs(sweep)]
    assert found["total"]["gpu_hours"] * 3600 == pytest.approx(sum(seconds) / 2, abs=0.2)


def test_a_hung_nvidia_smi_makes_the_gpus_figures_null_and_holds_up_nothing(site):
    job_id = site.hold("--stall", "1h")
    site.started()
    calls = site.gpus.calls()
    site.gpus.hang()
    until(lambda: site.gpus.calls() > calls)
    site.release()
    site.ct("wait", job_id)
    assert site.daemons("ct-meter") and site.json("usage", job_id)["jobs"][0]["gpu_utilization"] is None
    site.gpus.recover()
    site.ct("submit", "--wait", "-g", "2", "true")


def test_on_slurm_both_nodes_count(user):
    for node, load in [("big", 20), ("small", 60)]:
        for gpu in range(4):
            user.lab[node].gpus.set(gpu, utilization=load, memory_used=load * 100)
    job_id = user.hold("-s", "-mgpu", "2", "--nodes", "2")
    job = until(lambda: 20 < ((job := user.json("usage", job_id)["jobs"][0])["gpu_utilization"] or 0) < 60 and job)
    assert job["gpu_memory_peak_mib"] == 6000 and job["gpu_hours"] * 3600 > 6


@pytest.mark.parametrize(
    ("load", "peak", "cores", "per_gpu", "seconds", "advice"),
    [
        (12, 3072, 3, 1, 99, ["these trials use 3 of 40 GB at 12% load: try `-pg 6`"]),
        (12, 12288, 3, 1, 99, ["these trials use 12 of 40 GB at 12% load: try `-pg 2`"]),
        (72, 3072, 3, 6, 99, []),
        (45, 30000, 1.0, 1, 99, ["the GPU waits while one core is full: add DataLoader workers"]),
        (0, 0, 4, 1, 99, ["these trials use no GPU. Check that the program finds it, or ask for none with -g 0"]),
        (95, 30000, 1.0, 1, 99, []),
        (12, 3072, 1.0, 1, 9, []),
    ],
)
def test_advice_follows_from_the_figures(load, peak, cores, per_gpu, seconds, advice):
    work = SimpleNamespace(request={"need": {"gpus": 1, "per_gpu": per_gpu}, "ranks": None}, count=9, logs_per_job=1)
    total = {"gpu_utilization": load, "gpu_memory_peak_mib": peak, "cpu_cores": cores}
    target = SimpleNamespace(work=work, noun="trial", is_sweep=True)
    assert usage._advice(target, total, [{"seconds": seconds, "gpu_total": 40960}]) == advice
