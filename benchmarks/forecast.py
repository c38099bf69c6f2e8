"""How good the estimate of a sweep's end is, as root: `python benchmarks/forecast.py [NAME...]`.

`ct ps --json` is asked once, when a quarter of the trials have ended. The error is a share of the time then left.
"""

import sys
import time
from datetime import datetime

from run import HOSTS, choose, report, researcher

from bench import until
from lab import Lab, why_unavailable

NAP, TRIALS_A_SEAT = 6, 8


def ends(alice):
    path = alice.scratch / "times"
    lines = path.read_text().splitlines() if path.exists() else []
    return [float(line.split()[1]) for line in lines if line.startswith("end")]


def measure(lab, what, hosts, seats, *flags, **config):
    trials = seats * TRIALS_A_SEAT
    with researcher(lab, hosts, **{"prefix_command": {"gpu": f"export NAP={NAP}"}, **config}) as alice:
        alice.ct("sweep", alice.sweep_file(trials, "./stamped.sh"), *flags)
        until(lambda: len(ends(alice)) >= trials / 4)
        [sweep], asked = alice.json("ps")["sweeps"], time.time()
        lab.kill_laptop()
        until(lambda: len(ends(alice)) == trials, 300)
        told, left = datetime.fromisoformat(sweep["eta"]).timestamp() - asked, max(ends(alice)) - asked
        report(f"estimate's error, {what}", abs(told / left - 1), 0.15, f"{told:.1f} s for {left:.1f} s")


def equal(lab):
    measure(lab, "three equal hosts", 3, 6)


def unequal(lab):
    naps = {"gpu": f"export NAP={NAP}", "gpu3": f"export NAP={2 * NAP}"}
    measure(lab, "one host twice as slow", 3, 6, prefix_command=naps)


def limited(lab):
    measure(lab, "-r 3 on a shared home", 3, 3, "-r", "3", host_config={"all": {"user": "shared"}})


def shared_gpus(lab):
    measure(lab, "-pg 2 on one host", 1, 4, "-pg", "2")


if __name__ == "__main__":
    chosen = choose(equal, unequal, limited, shared_gpus)
    if reason := why_unavailable():
        sys.exit(reason)
    with Lab(HOSTS[:3]) as lab:
        for one in chosen:
            one(lab)
