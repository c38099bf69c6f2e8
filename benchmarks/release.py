"""Measure ct beside its last release, as root in a clone: `python benchmarks/release.py [NAME...]`.

docs/performance.md explains each.
"""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

from peers import medians
from run import HOSTS, choose, report, researcher, stamps

from bench import until
from lab import Lab

RELEASE = "86a7602"
ROOT = Path(__file__).parents[1]


def compare(what, then, now):
    report(f"{what} / the release's", now / then, 1.1, f"{now:.3f} / {then:.3f} s")


def submit(lab, sources):
    for what, files, ignored in [("2,000 files", 2000, 0), ("beside 200,000 ignored", 40, 200_000)]:
        with researcher(lab, 1, files) as alice:
            alice.write(".gitignore", "data/\n")
            fill = f"mkdir -p data; cd data; seq {ignored} | xargs -r touch"
            lab["gpu1"].run(f"mkdir -p project; cd project; {fill}")
            commit = "git init -q; git add .; git -c user.name=a -c user.email=a@lab commit -qm first"
            subprocess.run(f"{commit}; {fill}", shell=True, cwd=alice.project, env=alice.env, check=True)
            time.sleep(2.5)  # Hashes of files that changed a moment ago are not cached.
            times = {source: [] for source in sources}
            for _ in range(22):
                for alice.env["PYTHONPATH"], taken in times.items():
                    count, began = len(stamps(alice)), time.time()
                    job_id = alice.submit("--env", "NAP=0", "./stamped.sh")
                    taken.append((time.time() - began, until(lambda count=count: stamps(alice)[count:])[0] - began))
                    alice.ct("wait", job_id)
                    until(lambda: not any(one.comm.startswith("ct-") for one in lab["gpu1"].processes()))
            for column, end in enumerate(["return", "first line"]):
                middle = (statistics.median(row[column] for row in taken[1:]) for taken in times.values())
                compare(f"submit to {end}, {what}", *middle)


def gap(lab, sources):
    gaps = {source: [] for source in sources}
    with researcher(lab, 1) as alice:
        for alice.env["PYTHONPATH"] in sources * 2:
            count = len(stamps(alice))
            alice.ct("sweep", alice.sweep_file(21, "./stamped.sh"), "-m", "gpu1{0}", "--env", "NAP=0.3")
            until(lambda count=count: len(stamps(alice)) == count + 42, 200)
            gaps[alice.env["PYTHONPATH"]] += [start - end for end, start in list(pairwise(stamps(alice)[count:]))[1::2]]
    compare("gap between trials", *map(statistics.median, gaps.values()))


def start(lab, sources):
    with researcher(lab, 4) as alice:
        alice.ct("copy")
        for what, words in [("warm ct run on 4 hosts", ["run", "true"]), ("ct --help", ["--help"])]:
            times, _ = medians(alice, {source: _ct(source, words) for source in sources}, 41)
            compare(what, *(one / 1000 for one in times.values()))


def mux(lab, sources):
    """What speaking to ssh's master directly gains over starting `ssh` for each session."""
    with tempfile.TemporaryDirectory() as plain:
        path = shutil.copytree(f"{sources[1]}/clustertool", Path(plain) / "clustertool") / "remote/link.py"
        assert path.read_text().count("if route.master:") == 1
        path.write_text(path.read_text().replace("if route.master:", "if False:"))
        _compile(plain)
        for hosts in (1, 4, 16):
            with researcher(lab, hosts) as alice:
                alice.ct("copy")
                times, _ = medians(alice, {one: _ct(one, ["run", "true"]) for one in (sources[1], plain)}, 21)
                ours, without = times.values()
                report(
                    f"warm ct run on {hosts}, without mux.py / with it",
                    without / ours,
                    None,
                    f"{without:.0f} / {ours:.0f} ms",
                )


def _ct(source, words):
    return ["env", f"PYTHONPATH={source}", sys.executable, "-m", "clustertool", *words]


def _compile(folder):
    subprocess.run([sys.executable, "-m", "compileall", "-q", folder], check=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as old:
        archive = subprocess.check_output(["git", "archive", RELEASE, "src"], cwd=ROOT)
        subprocess.run(["tar", "x", "-C", old], input=archive, check=True)
        sources = [f"{old}/src", str(ROOT / "src")]
        for source in sources:
            _compile(source)
        for measure in choose(submit, gap, start, mux):
            with Lab(HOSTS if measure is mux else HOSTS[:4]) as lab:
                measure(lab, sources)
