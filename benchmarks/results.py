"""Measure `ct results` for 1,000 trials of 20 metrics on localhost: `python benchmarks/results.py`."""

import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from bench import Site

TRIALS, METRICS, EPOCHS, SEEDS, LIMIT = 1000, 20, 100, 5, 2
TRAIN = f"""#!/bin/sh
exec awk -v n="$1" -v seed="$2" 'BEGIN {{
    srand(n * {SEEDS} + seed)
    for (e = 1; e <= {EPOCHS}; e++) {{
        line = "epoch=" e
        for (m = 1; m <= {METRICS}; m++) line = line " loss_" m "=" (1 / e + rand())
        print line
    }}
}}'
"""
FORMS = [
    [],
    ["--json"],
    ["--csv"],
    ["--metric", "loss_7", "--metric", "loss_20", "--group-over", "seed", "--latex"],
    ["--summary", "best"],
]


def measure(site):
    site.gpus.reset(8)
    site.write("train.sh", TRAIN, 0o755)
    grid = ["--grid", f"n=1..{TRIALS // SEEDS}", "--grid", f"seed=1..{SEEDS}"]
    site.ct("sweep", *grid, "-n", "wide", "--metric", "loss_1", "--", "./train.sh", "{n}", "{seed}")
    while site.ct("wait", "wide", "--timeout", "60", code=None).returncode == 124:
        pass
    trials = site.json("results", "wide")["trials"]
    assert len(trials) == TRIALS and all(len(trial["metrics"]) >= METRICS for trial in trials)
    print(f"{TRIALS:,} trials of {METRICS} metrics and {EPOCHS} reports; median seconds of 5 runs")
    for form in FORMS:
        times = []
        for _ in range(5):
            began = time.perf_counter()
            site.ct("results", "wide", *form)
            times.append(time.perf_counter() - began)
        median = statistics.median(times)
        verdict = f"<= {LIMIT} {'ok' if median <= LIMIT else 'MISSED'}  (load {os.getloadavg()[0]:.1f})"
        print(f"{' '.join(['ct results', *form]):<72} {median:6.2f}  {verdict}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        site = Site(Path(folder), None)
        try:
            measure(site)
        finally:
            site.close()
