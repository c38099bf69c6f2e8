"""Measure ct on the test cluster, as root: `python benchmarks/run.py [NAME...]`. docs/performance.md explains each."""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from bench import Researcher, until
from lab import Lab, why_unavailable

HOSTS = [f"gpu{number}" for number in range(1, 17)]
STAMPED = """#!/bin/bash
echo "start $EPOCHREALTIME" >> $SCRATCH/times; sleep $NAP; echo "end $EPOCHREALTIME" >> $SCRATCH/times
"""


@contextmanager
def researcher(lab, hosts, files=0, **config):
    """A fresh lab with warm connections, and a project with this many files of 5 kB."""
    lab.reset()
    with tempfile.TemporaryDirectory() as folder:
        alice = Researcher(Path(folder) / "alice", lab, hosts=HOSTS[:hosts], **config)
        alice.write("stamped.sh", STAMPED, mode=0o755)
        for number in range(files):
            alice.write(f"pkg{number % 40}/m{number}.py", f"{number:<5000}")
        alice.ct("gpus")
        yield alice


def stamps(alice):
    path = alice.scratch / "times"
    return [float(line.split()[1]) for line in path.read_text().splitlines()] if path.exists() else []


def seconds(action):
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def median_seconds(action, runs=7):
    return statistics.median(seconds(action) for _ in range(runs))


def report(what, value, limit, detail):
    verdict = "" if limit is None else "ok" if value <= limit else "MISSED"
    print(f"{what:<66} {value:7.3f}  {'' if limit is None else f'<= {limit:g}':<7} {verdict:<6} {detail}", flush=True)


def gap(lab):
    for files, nap in [(0, 0.3), (2000, 1)]:
        with researcher(lab, 1, files) as alice:
            alice.ct("sweep", alice.sweep_file(31, "./stamped.sh"), "-m", "gpu1{0}", "--env", f"NAP={nap}")
            until(lambda: len(stamps(alice)) == 62, 200)
            gaps = [start - end for end, start in list(pairwise(stamps(alice)))[1::2]]
            report(f"gap between trials, {files} files (s)", statistics.median(gaps), 0.1, f"worst {max(gaps):.3f}")


def submit(lab):
    for files in (0, 2000):
        with researcher(lab, 1, files) as alice:
            alice.run("true")
            time.sleep(2.5)  # Hashes of files that changed a moment ago are not cached.
            plain, ours = [], []
            for run in range(12):
                plain.append(seconds(lambda: subprocess.run(lab.laptop_argv(["ssh", "gpu1", "true"]), check=True)))
                began = time.time()
                job_id = alice.submit("--env", "NAP=0", "./stamped.sh")
                ours.append(until(lambda run=run: stamps(alice)[2 * run :])[0] - began)
                alice.ct("wait", job_id)
                until(lambda: not any(one.comm.startswith("ct-") for one in lab["gpu1"].processes()))
            first, login = statistics.median(ours[1:]), statistics.median(plain[1:])
            report(
                f"submit to first line / unshared ssh, {files} files", first / login, 3, f"{first:.3f} / {login:.3f} s"
            )


def scale(lab):
    with researcher(lab, 4) as alice:
        times = {10: [], 1000: []}
        for _ in range(6):
            for trials, taken in times.items():
                taken.append(seconds(lambda trials=trials: alice.sweep(trials, "--env", "NAP=600")))
                alice.ct("stop", "--all")
        few, many = (statistics.median(taken[1:]) for taken in times.values())
        report("submit 1,000 trials / 10 trials, 4 hosts", many / few, 3, f"{many:.3f} / {few:.3f} s")


def ps(lab):
    forms = [["ps"], ["ps", "--json"], ["ps", "-a"]]
    for shape in ("one sweep", "separate submits"):
        times = []
        for count in (100, 10_000):
            with researcher(lab, 1) as alice:
                (_run_sweep if shape == "one sweep" else _copy_job)(alice, count)
                time.sleep(2.5)  # What changed a moment ago is not cached.
                first = seconds(lambda: alice.ct("ps", "-a"))
                times.append([median_seconds(lambda form=form: alice.ct(*form)) for form in forms])
                assert len(alice.jobs("-a")) == count
        for form, few, many in zip(forms, *times, strict=True):
            limit = None if "--json" in form else 5
            report(
                f"{' '.join(form)}: 10,000 / 100 ended jobs, {shape}", many / few, limit, f"{many:.3f} / {few:.3f} s"
            )
        report(f"the first ps -a over 10,000, {shape} (s)", first, None, "")


def _run_sweep(alice, count):
    alice.ct("sweep", alice.sweep_file(count, "/bin/true"), "-g", "0")
    until(lambda: not list(alice.lab["gpu1"].home().glob(".local/state/clustertool/active/*")), 1800)


def _copy_job(alice, count):
    """Ten thousand real submits would take an hour, so copy the records of one."""
    job_id = alice.ct("submit", "--wait", "true").stdout.split()[0]
    state = alice.lab["gpu1"].home() / ".local/state/clustertool"
    until(lambda: not list(state.glob("active/*")))
    original = state / "batches" / job_id
    for number in range(count - 1):
        copy = shutil.copytree(original, original.with_name(f"c{number:07}"), ignore=shutil.ignore_patterns("jobs"))
        (copy / "request.json").write_text((original / "request.json").read_text().replace(job_id, copy.name))
    alice.lab["gpu1"].run("chown -R alice /home/alice", user="root")


def idle(lab):
    with researcher(lab, 1, 2000) as alice:
        alice.hold()
        time.sleep(6)
        host = lab["gpu1"]
        folders = {one.comm: host.path(f"/proc/{one.pid}") for one in host.processes() if one.comm.startswith("ct-")}
        assert set(folders) == {"ct-guard", "ct-supervisor"}

        def field(name, file, key):
            return int(
                next(line for line in (folders[name] / file).read_text().splitlines() if line.startswith(key)).split()[
                    1
                ]
            )

        before = {name: field(name, "status", "voluntary_ctxt_switches") for name in folders}
        time.sleep(60)
        for name in folders:
            wakes = field(name, "status", "voluntary_ctxt_switches") - before[name]
            report(
                f"idle {name}, PSS (MB)",
                field(name, "smaps_rollup", "Pss:") * 1.024e-3,
                15,
                f"{wakes} wake-ups in 60 s",
            )


def balance(lab):
    trials, nap = 100, 2.0
    # Two hosts of two GPUs take `nap` for a trial, and one takes twice that.
    ideal = trials / (4 / nap + 2 / (2 * nap))
    naps = {"gpu": f"export NAP={nap}", "gpu3": f"export NAP={2 * nap}"}
    for what, user, flags in [("under --wait", "alice", ["--wait"]), ("shared home, laptop closed", "shared", [])]:
        with researcher(lab, 3, prefix_command=naps, host_config={"all": {"user": user}}) as alice:
            began = time.time()
            alice.ct("sweep", alice.sweep_file(trials, "./stamped.sh"), *flags)
            lab.kill_laptop()
            until(lambda: len(stamps(alice)) == 2 * trials, 200)
            total = max(stamps(alice)) - began
            report(f"one host twice as slow / ideal, {what}", total / ideal, 1.1, f"{total:.1f} / {ideal:.1f} s")


def choose(*measures):
    """Those that the command line names, or all."""
    known = {measure.__name__: measure for measure in measures}
    if set(sys.argv[1:]) - set(known):
        sys.exit(f"Choose from: {' '.join(known)}")
    return [known[name] for name in sys.argv[1:] or known]


def main():
    chosen = choose(gap, submit, scale, ps, idle, balance)
    if reason := why_unavailable():
        sys.exit(reason)
    with Lab(HOSTS[:4]) as lab:
        for measure in chosen:
            measure(lab)


if __name__ == "__main__":
    main()
