"""Measure ct on the Slurm test cluster, as root: `python benchmarks/slurm.py [submit] [pack] [poll] [scripts]`.

`submit` needs `pip install submitit`, and `scripts` a folder of sbatch scripts in $SCRIPTS.
 docs/performance.md explains the method.
"""

import os
import re
import statistics
import sys
import tempfile
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

from run import choose, report, seconds

from bench import Researcher, until
from lab import SlurmLab, why_no_slurm

MAP_ARRAY = """import submitit, time
executor = submitit.SlurmExecutor("/scratch/alice/submitit")
executor.update_parameters(time=10, gres="gpu:1", additional_parameters={"begin": "now+1hour"})
began = time.perf_counter()
executor.map_array(abs, range(1000))
print(time.perf_counter() - began)
"""


@contextmanager
def researcher(lab, **target):
    lab.reset()
    lab.set_config(MaxArraySize=1001)
    with tempfile.TemporaryDirectory() as folder:
        target = {"target_dir": "$SCRATCH", "template": "stanford", **target}
        alice = Researcher(Path(folder) / "alice", lab, slurm={"login": target})
        alice.ct("gpus", "-s")
        yield alice


def submit(lab):
    with researcher(lab, slurm_flags="--begin=now+1hour") as alice:
        lab["login"].write("map_array.py", MAP_ARRAY)
        ours, whole, call = [], [], []
        for _ in range(8):
            before = lab.calls("sbatch")
            ours.append(seconds(lambda: alice.sweep(1000, "-s")))
            assert lab.calls("sbatch") == before + 1 and len(lab.admin("squeue -hr").stdout.splitlines()) == 1000
            lab.admin("scancel -u alice")
            whole.append(seconds(lambda: call.append(float(lab["login"].run(f"{lab.python} map_array.py").stdout))))
            lab.admin("scancel -u alice")
        ours, whole, call = (statistics.median(times[1:]) for times in (ours, whole, call))
        report("submit 1,000 trials / submitit's whole script", ours / whole, 1, f"{ours:.3f} / {whole:.3f} s")
        report("the same / its map_array call alone", ours / call, None, f"{ours:.3f} / {call:.3f} s")


def pack(lab):
    # The lab starts jobs at once, to keep the tests short. These are Slurm's defaults.
    for scheduler, parameters in [("Slurm's default scheduler", None), ("the lab's eager one", "keep")]:
        times = []
        for flags in (["--pack", "25"], []):
            with researcher(lab) as alice:
                if parameters is None:
                    lab.set_config(SchedulerParameters=None)
                words = ["sweep", alice.sweep_file(200), "-s", "--env", "NAP=1", *flags]
                times.append(seconds(lambda words=words: alice.ct(*words)))
                times[-1] += seconds(lambda: until(lambda: len(alice.events("end")) == 200, 1800))
                alice.assert_each_ran_once(200)
        packed, single = times
        limit = None if parameters else 1 / 3
        report(
            f"200 trials packed / a task each, {scheduler}", packed / single, limit, f"{packed:.1f} / {single:.1f} s"
        )


def poll(lab):
    with researcher(lab, slurm_flags="--hold") as alice:
        ids = [alice.sweep(1000, "-s") for _ in range(3)]
        alice.ct("wait", *ids, "--timeout", "100", code=124)
        times = [call.time for call in lab.call_log() if call.name == "squeue"]
        pauses = " ".join(f"{later - earlier:.0f}" for earlier, later in pairwise(times))
        print(f"wait on 3,000 trials for 100 s: {len(times)} squeue, {lab.calls('sacct')} sacct; pauses {pauses} s")


def scripts(lab):
    """Each script runs under sbatch and under ct, on a fresh cluster each time."""
    for path in sorted(Path(os.environ["SCRIPTS"]).iterdir()) if "SCRIPTS" in os.environ else []:
        plain, ours = (_run_script(lab, path, uses_ct) for uses_ct in (False, True))
        for what, expected, found in zip(("resources", "output"), plain, ours, strict=True):
            print(f"{path.name}: {what}: " + ("the same" if expected == found != [] else f"{found} != {expected}"))
    with researcher(lab, slurm_flags="--hold") as alice:
        for flags in ([], ["-sp", "low", "-t", "9h"]):
            before = len(lab.call_log())
            alice.submit("-s", *flags, "true")
            print(f"submit {' '.join(flags)}: {' '.join(call.name for call in lab.call_log()[before:])}")


def _run_script(lab, path, uses_ct):
    with researcher(lab) as alice:
        alice.write(path.name, path.read_text())
        (lab.scratch / "alice" / path.name).write_text(path.read_text())
        if uses_ct:
            job_id = alice.submit("-s", "--script", path.name, "0.5")
        else:
            lab["login"].run(f"cd /scratch/alice; mkdir logs; sbatch {path.name} 0.5")
        fields = "NumNodes|NumCPUs|NumTasks|CPUs/Task|TRES|TimeLimit|Partition|TresPerNode|MinMemory\\w+"
        until(lambda: not lab.admin("squeue -h").stdout, 600)
        resources = sorted(re.findall(rf"\b(?:{fields})=\S+", lab.admin("scontrol show job").stdout))
        if uses_ct:
            output = "".join(alice.ct("logs", job["id"]).stdout for job in alice.jobs(job_id))
        else:
            output = lab["login"].run("cd /scratch/alice; cat *.out *.log logs/* 2>/dev/null || :").stdout
        return resources, sorted(line for line in output.splitlines() if not line.startswith("slurmstepd"))


if __name__ == "__main__":
    chosen = choose(submit, pack, poll, scripts)
    if reason := why_no_slurm():
        sys.exit(reason)
    with SlurmLab() as lab:
        for measure in chosen:
            measure(lab)
