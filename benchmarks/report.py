"""Measure `results` and `logs --tail` on localhost: `python benchmarks/report.py [html] [tail] [FILE.html]`.

With FILE.html, the page is kept there.
"""

import json
import os
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from bench import Site, until
from browsing import page_data

TRIALS, EPOCHS, METRICS = 1000, 200, 20
SWEEP = {
    "method": "random",
    "run_cap": TRIALS,
    "metric": {"name": "val_loss"},
    "command": ["./train.sh", "${args_no_hyphens}"],
    "parameters": {
        "lr": {"distribution": "log_uniform_values", "min": 1e-5, "max": 0.1},
        "dropout": {"min": 0.0, "max": 0.5},
        "batch": {"values": [16, 32, 64, 128, 256]},
        "optimizer": {"values": ["adam", "adamw", "sgd"]},
        "layers": {"min": 2, "max": 8},
        "epochs": {"value": EPOCHS},
        "metrics": {"value": METRICS},
    },
}
TRAIN = """#!/bin/sh
exec awk 'END {
    srand(lr * 1e9)
    if (batch * layers > 2000) { print "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2 GiB"; exit 1 }
    floor = 0.1 + 0.12 * (log(lr) / log(10) + 3) ^ 2 + (dropout - 0.2) ^ 2 + 0.3 / layers + 0.15 * (optimizer == "sgd")
    for (e = 1; e <= epochs; e++) {
        loss = floor * (1 + 0.03 * rand()) + 2 * exp(-e * lr ^ 0.2 / 8)
        line = "epoch=" e " val_loss=" loss
        for (m = 2; m <= metrics; m++) line = line " score_" m "=" 1 / (1 + loss / m + 0.02 * rand())
        print line
    }
}' "$@" /dev/null
"""


def seconds(site, *words):
    began = time.perf_counter()
    site.ct(*words)
    return time.perf_counter() - began


def judge(what, value, limit):
    verdict = "ok" if value <= limit else "MISSED"
    print(f"{what:<58} {value:6.2f}  <= {limit:<3} {verdict}  (load {os.getloadavg()[0]:.1f})", flush=True)


def html(site):
    site.gpus.reset(8)
    site.write("train.sh", TRAIN, 0o755)
    site.ct("sweep", site.write("tuning.yaml", json.dumps(SWEEP)).name, "--seed", "1")
    while site.ct("wait", "tuning", "--timeout", "60", code=None).returncode == 124:
        pass
    until(lambda: not site.daemons("ct-guard"))
    for words in ([], ["--summary", "best"], ["--metric", "score_7", "--latex"], ["--json"], ["--csv"]):
        judge(f"the first `results {' '.join(words)}` (s)", seconds(site, "results", "tuning", *words), 2)
    times = [seconds(site, "results", "tuning", "--html", "page.html") for _ in range(3)]
    page = site.project / "page.html"
    print(f"--html, {TRIALS:,} trials of {METRICS} metrics with {EPOCHS} reports: {statistics.median(times):.1f} s")
    data = page_data(page.read_text("utf-8"))
    points = [len(data["steps"][curve[0]]) for curves in data["curves"].values() for curve in curves if curve]
    assert len(points) >= METRICS * sum(bool(trial["place"]) for trial in data["trials"]) > 0
    print(f"{len(points):,} curves of {min(points)} to {max(points)} points")
    judge("its size in MB", page.stat().st_size / 1e6, 10)
    for path in (word for word in sys.argv[1:] if word.endswith(".html")):
        shutil.copy(page, path)


def tail(site):
    sizes = {"small": 1000, "large": 10**9}
    for name, size in sizes.items():
        site.submit("-n", name, f"yes 'epoch 1, step 100: loss=0.25' | head -c {size}")
        site.ct("wait", name)
    assert max(path.stat().st_size for path in site.state.rglob("*.log")) == sizes["large"]
    rounds = [[seconds(site, "logs", name, "--tail", "20") for name in sizes] for _ in range(15)]
    small, large = map(statistics.median, zip(*rounds, strict=True))
    judge(f"logs --tail 20: 1 GB ({large * 1000:.0f} ms) / 1 kB ({small * 1000:.0f} ms)", large / small, 2)


if __name__ == "__main__":
    for measure in [one for one in (html, tail) if one.__name__ in sys.argv] or [html, tail]:
        with tempfile.TemporaryDirectory() as folder:
            site = Site(Path(folder), None)
            try:
                measure(site)
            finally:
                site.close()
