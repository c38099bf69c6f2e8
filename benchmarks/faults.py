"""The storm of tests/storm/ at length, as root: `python benchmarks/faults.py [long] [mutants]`. $SEED varies it."""

import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

from run import choose

import clustertool
from lab import Lab
from storm import Storm

SEED = int(os.environ.get("SEED", 0))
# For each invariant one safeguard, and two of the couriers': its file, its text, and what takes its place.
MUTANTS = {
    1: (
        "queue/survey.py",
        "return works\n",
        "return {key: works[key] for key in works if self.fleet.remembers([key])}\n",
    ),
    2: ("host/job/attempt.py", 'elif outcome.state == "lost" and not start:', 'elif outcome.state == "lost":'),
    3: ("host/system/beacons.py", '_PREFIX = "clustertool/"', "_PREFIX = f\"clustertool{__import__('os').getuid()}/\""),
    4: ("host/calls/cleanup.py", "unfetched += has_output and", "unfetched += False and"),
    5: ("cli/starting.py", "in_place=args.in_place", "in_place=True"),
    6: ("queue/survey.py", "session.host.name for session in self.errors))", "session.host.name for session in ()))"),
    7: ("host/job/command.py", "protect(word) for name, value in params", "json.dumps(word) for name, value in params"),
    8: ("sync/download.py", "self._drafts.take(piece, data)", "self._drafts.take(piece, data[: 1 << 12])"),
    2.1: ("host/peers/hub.py", 'await taker.ask({"deliver": transfers})', "True"),
    2.2: ("host/peers/node.py", 'name=f"{number}.{turn}.ticket"', 'name=f"{max(1, number - 1)}.{turn + 9}.ticket"'),
}


def storm(lab, trials, faults, nap, **variables):
    lab.reset()
    with tempfile.TemporaryDirectory() as folder:
        weather = Storm(lab, Path(folder), SEED, **variables)
        return weather, weather.run(trials, faults, nap)


def long(lab):
    began = time.monotonic()
    weather, broken = storm(lab, 10_000, 200, 0.1)
    starts = weather.events("start")
    further = len({one[1:3] for one in starts}) - len({one.job for one in starts})
    jobs = len({one.job for one in starts})
    print(f"{jobs:,} jobs and {further} further attempts under {weather.suffered.total()} faults,")
    print(f"in {time.monotonic() - began:.0f} s. Invariants broken: {broken or 'none'}")
    return not broken


def mutants(lab):
    missed = 0
    for invariant, (file, safeguard, instead) in MUTANTS.items():
        with tempfile.TemporaryDirectory() as folder:
            path = shutil.copytree(clustertool.__path__[0], Path(folder) / "clustertool") / file
            assert path.read_text().count(safeguard) == 1
            text = path.read_text().replace(safeguard, instead)
            path.write_text(text)
            broken = storm(lab, 60, 16, 1, PYTHONPATH=folder)[1]
        verdict = "caught" if int(invariant) in broken else "MISSED"
        print(f"without a safeguard of {invariant}: {verdict}; broke {sorted(broken)}", flush=True)
        missed += int(invariant) not in broken
    return not missed


if __name__ == "__main__":
    with Lab() as lab:
        passed = [measure(lab) for measure in choose(long, mutants)]
    sys.exit(not all(passed))
