"""Measure what reading metrics costs, on localhost: `python benchmarks/metrics.py [NAME...]`."""

import random
import statistics
import tempfile
import time
from contextlib import closing, contextmanager, suppress
from itertools import pairwise, takewhile
from pathlib import Path

from run import choose, report, seconds, stamps  # It puts tests/ on the path.

from bench import Site, until  # isort: skip

# Each trial prints 100 lines of five metrics, and leaves a metrics.csv and an event file of 100 rows.
TRIAL = """#!/bin/bash
echo "start $EPOCHREALTIME" >> $SCRATCH/times
cat $SCRATCH/log; mkdir runs; cp $SCRATCH/runs/* runs; sleep 0.3
echo "end $EPOCHREALTIME" >> $SCRATCH/times
"""
FORMS = {
    "four decimals": "step={} loss={:.4f} acc={:.4f} val_loss={:.4f} val_acc={:.4f} lr={:.2e}\n",
    "all digits": "step {}: loss: {}, acc: {}, val_loss: {}, val_acc: {}, lr: {}\n",
    "digits in names": "step={} m1={:.3f} m2={:.3f} m3={:.3f} m4={:.3f} m5={:.3f}\n",
    "JSON": '{{"step": {}, "loss": {:.5f}, "acc": {:.5f}, "top1": {:.5f}, "top5": {:.5f}, "lr": {:.5f}}}\n',
}


@contextmanager
def localhost():
    with tempfile.TemporaryDirectory() as folder, closing(Site(Path(folder), None)) as site:
        yield site


def lines(form, count):
    chance = random.Random(1)
    return (form.format(step, *(chance.random() for _ in range(5))) for step in range(count))


def gap():
    from torch.utils.tensorboard import SummaryWriter

    with localhost() as site:
        (site.scratch / "log").write_text("".join(lines(FORMS["all digits"], 100)))
        with SummaryWriter(site.scratch / "runs") as writer:
            for step in range(100):
                for name in "abcde":
                    writer.add_scalar(name, 1 / (step + 1), step)
        (site.scratch / "runs/metrics.csv").write_text("step,f,g,h,i,j\n" + "".join(lines("{},{},{},{},{},{}\n", 100)))
        site.write("trial.sh", TRIAL, mode=0o755)
        sweep = site.ct("sweep", site.sweep_file(31, "./trial.sh"), "-m", "localhost{0}").stdout.split()[0]
        until(lambda: len(stamps(site)) == 62, 200)
        assert {len(job["metrics"]) for job in site.json("wait", sweep)["jobs"]} == {16}
        gaps = [start - end for end, start in list(pairwise(stamps(site)))[1::2]]
        report(
            "gap between trials, 15 metrics from 3 sources (s)", statistics.median(gaps), 0.1, f"worst {max(gaps):.3f}"
        )


def flood():
    for title, form in FORMS.items():
        with localhost() as site:
            _flood(site, title, form)


def _flood(site, title, form):
    with open(site.scratch / "log", "wb") as file:
        file.write(b"baseline=0.5\n")
        file.writelines(takewhile(lambda _: file.tell() < 10**8, map(str.encode, lines(form, 10**7))))
    job_id = site.submit('sleep 1; cat $SCRATCH/log; echo "end $EPOCHREALTIME" >> $SCRATCH/times')
    end, peak = site.state / "batches" / job_id / "records/1.1.end.0", 0
    status = Path(f"/proc/{until(lambda: site.daemons('ct-supervisor'))[0]}/status")
    while not end.exists():
        with suppress(OSError, IndexError):
            peak = max(peak, int(status.read_text().split("VmHWM:")[1].split()[0]))
        time.sleep(0.01)
    names = site.job(job_id)["metrics"]
    assert "baseline" in names and len(names) >= 6, names
    report(f"100 MB, {title}: from its end to its outcome (s)", end.stat().st_mtime - stamps(site)[0], 2, "")
    report(f"100 MB, {title}: the supervisor's peak (MB)", peak * 1.024e-3, 50, "")
    if form == FORMS["four decimals"]:
        report(f"100 MB, {title}: ct curves (s)", seconds(lambda: site.ct("curves", job_id)), None, "")


if __name__ == "__main__":
    for measure in choose(gap, flood):
        measure()
