"""Over 80 ms and 20 Mbit/s, and environments, as root: `python benchmarks/link.py [NAME...]`."""

import os
import random
import shutil
import statistics
import subprocess
import sysconfig
import time
from contextlib import contextmanager
from pathlib import Path

import uv
from run import choose, report, researcher, seconds

from lab import Lab
from lab.link import Link

MB = 10**6


@contextmanager
def far(lab):
    with researcher(lab, 1) as alice:
        alice.ct("submit", "--wait", "true")
        link = Link(lab, alice.home / "link")
        lab.add_ssh_config("ControlPath /tmp/own-%h")
        laptop(alice, "ssh", "-MNf", "gpu1")
        alice.ct("ps")
        yield alice, link


def laptop(alice, *words):
    null = subprocess.DEVNULL
    subprocess.run(alice.lab.laptop_argv(words, alice.project), env=alice.env, stdout=null, stderr=null, check=True)


def cost(link, action):
    taken = []
    size = link.bytes_of(lambda: taken.append(seconds(action)))
    return taken[0], size


def beside(what, ours, theirs):
    report(f"{what} / rsync -az, time", ours[0] / theirs[0], 1.2, f"{ours[0]:.1f} / {theirs[0]:.1f} s")
    report(f"{what} / rsync -az, bytes", ours[1] / theirs[1], 1.2, f"{ours[1] / MB:.2f} / {theirs[1] / MB:.2f} MB")


def verbs(lab):
    with far(lab) as (alice, _):
        actions = [lambda: laptop(alice, "ssh", "gpu1", "true"), lambda: alice.ct("ps"), lambda: alice.submit("true")]
        rounds = [[(time.sleep(0.3), seconds(action))[1] for action in actions] for _ in range(11)]
        ssh, ps, submit = map(statistics.median, zip(*rounds, strict=True))
        report("warm ps / warm ssh", ps / ssh, 2, f"{ps:.2f} / {ssh:.2f} s")
        report("warm submit / warm ssh", submit / ssh, 3.5, f"{submit:.2f} s")


def clean(lab):
    with far(lab) as (alice, _):
        [batch] = (lab["gpu1"].home() / ".local/state/clustertool/batches").iterdir()
        for number in range(299):
            copy = shutil.copytree(batch, batch.with_name(f"c{number:07}"))
            (copy / "request.json").write_text((batch / "request.json").read_text().replace(batch.name, copy.name))
        subprocess.run(["chown", "-R", f"--reference={batch}", batch.parent], check=True)
        report("clean of 300 submits (s)", seconds(lambda: alice.ct("clean")), 3, "")
        assert not list(batch.parent.iterdir())


def sources(lab):
    with far(lab) as (alice, link):
        library = Path(sysconfig.get_path("purelib"))
        for path in sorted((library / "torch").rglob("*.py"))[:2000]:
            alice.write(path.relative_to(library), path.read_text())
        theirs = cost(link, lambda: laptop(alice, "rsync", "-az", ".", "gpu1:plain"))
        beside("first submit of 2,000 source files", cost(link, lambda: alice.submit("true")), theirs)


def changed(lab):
    with far(lab) as (alice, link):
        chance, file = random.Random(0), alice.project / "data.bin"
        data = bytearray(chance.randbytes(200 * MB))
        file.write_bytes(data)
        config = lab.ssh_config.read_text()
        lab.add_ssh_config("ProxyCommand none\nControlPath none")
        alice.ct("copy")
        laptop(alice, "rsync", "-a", ".", "gpu1:plain")
        lab.ssh_config.write_text(config)
        for what, more in {"1% overwritten": 0, "1% inserted": 100_000}.items():
            for at in range(MB, 200 * MB, 10 * MB):
                data[at : at + 100_000 - more] = chance.randbytes(100_000)
            file.write_bytes(data)
            time.sleep(2.5)
            theirs = cost(link, lambda: laptop(alice, "rsync", "-az", ".", "gpu1:plain"))
            beside(f"200 MB, {what}", cost(link, lambda: alice.ct("copy")), theirs)


def cut(lab):
    with researcher(lab, 1) as alice:
        job = alice.ct("submit", "--wait", f"head -c {200 * MB} /dev/urandom > model").stdout.split()[0]
        link = Link(lab, alice.home / "link", rate=200e6)
        link.cut_after(100 * MB)
        alice.ct("fetch", job, code=1)
        report(
            "share that a fetch brings after a cut at half",
            link.bytes_of(lambda: alice.ct("fetch", job)) / (200 * MB),
            0.55,
            "",
        )


def environment(lab):
    """The index is a folder on the hosts with the wheels of these packages."""
    packages = ["scikit-learn", "pandas", "matplotlib"]
    wheels = Path("/var/tmp/ct-wheels")
    subprocess.run([lab.python, "-m", "pip", "download", "-q", "-d", wheels, *packages], check=True)
    project = f'[project]\nname = "p"\nversion = "1"\nrequires-python = "==3.11.*"\ndependencies = {packages}\n'
    pairs = []
    for _ in range(3):
        with researcher(lab, 1) as alice:
            shutil.copytree(wheels, alice.scratch / "wheels")
            alice.write("pyproject.toml", project + '[tool.uv]\nno-index = true\nfind-links = ["/scratch/wheels"]\n')
            alice.configure(envs="UV_OFFLINE=1")
            alice.ct("copy")
            by_hand = f"cd project && {uv.find_uv_bin()} sync --no-cache && .venv/bin/python -c pass"
            theirs = seconds(lambda alice=alice, by_hand=by_hand: laptop(alice, "ssh", "gpu1", by_hand))
            os.sync()
            flags = ["--environment", "auto", "python", "-c", "pass"]
            pairs.append((seconds(lambda alice=alice, flags=flags: alice.run(*flags)), theirs))
            warm = [
                [seconds(lambda alice=alice, one=one: alice.run(*one)) for one in (flags, flags[2:])] for _ in range(7)
            ]
    ours, theirs = map(statistics.median, zip(*pairs, strict=True))
    report("first job on a bare host / uv sync by hand", ours / theirs, 1.2, f"{ours:.1f} / {theirs:.1f} s")
    built, plain = map(statistics.median, zip(*warm, strict=True))
    report("a later job, less one with a .venv (s)", built - plain, 0.1, f"{built:.2f} - {plain:.2f} s")


if __name__ == "__main__":
    with Lab(["gpu1"]) as lab:
        for measure in choose(verbs, clean, sources, changed, cut, environment):
            measure(lab)
