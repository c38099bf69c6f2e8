"""Measure the guard of a run, as root: `python benchmarks/guarding.py [hang] [watching]`."""

import os
import time

from run import choose, report, researcher

from bench import until, use_torch
from lab import Lab

STALL = 20
HANG = f"""import time, torch, torch.distributed as dist
dist.init_process_group("gloo")
for step in range(8):
    time.sleep({STALL / 2})
    dist.all_reduce(torch.ones(1))
    if dist.get_rank() == 0:
        print("step", step)
open("/scratch/hung", "w").write(str(time.time()))
time.sleep(600 * dist.get_rank())
dist.all_reduce(torch.ones(1))
"""


def hang(lab):
    with researcher(lab, 2) as alice:
        use_torch(alice).write("hang.py", HANG)
        job_id = alice.submit("-mgpu", "2", "--nodes", "2", "--stall", f"{STALL}s", "python", "hang.py")
        [saved] = until(lambda: list(lab["gpu1"].home().glob(".local/state/*/batches/*/facts/*.stall")), 300)
        assert (alice.scratch / "hung").exists(), "a false alarm"
        late = saved.stat().st_mtime - float((alice.scratch / "hung").read_text()) - STALL
        alice.reason(job_id, "waiting for rank 1")
        report("a gloo hang on two hosts is flagged after T plus (s)", late, 10, "no alarm in 8 steps of T/2")


def watching(lab):
    host = lab["gpu1"]

    def cpu_seconds():
        """The supervisors', with the meters that they have reaped and those meters' calls."""
        stats = [host.path(f"/proc/{one.pid}/stat") for one in host.processes() if one.comm == "ct-supervisor"]
        assert len(stats) == 8
        return sum(int(n) for one in stats for n in one.read_text().split()[13:17]) / os.sysconf("SC_CLK_TCK")

    for flags in ([], ["--stall", "10m", "--stop-on-nan"]):
        with researcher(lab, 1) as alice:
            host.gpus.reset(8)
            alice.write(
                "fit.py", "import time\nfor step in range(999):\n    print(f'step={step} loss=0.5')\n    time.sleep(1)"
            )
            alice.submit("-c", "8", *flags, "python3", "fit.py")
            time.sleep(55)
            calls, cpu = host.gpus.calls(), cpu_seconds()
            time.sleep(60)
            calls, cpu = host.gpus.calls() - calls, cpu_seconds() - cpu
            report(
                f"watching 8 jobs {' '.join(flags)} (% of a core)", cpu / 0.6, 1, f"{calls} nvidia-smi calls in 60 s"
            )


if __name__ == "__main__":
    with Lab(["gpu1", "gpu2"]) as lab:
        for measure in choose(hang, watching):
            measure(lab)
