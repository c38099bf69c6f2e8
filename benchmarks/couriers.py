"""Hosts that balance by themselves, as root: `python benchmarks/couriers.py [slow] [taken] [many]`."""

import tempfile
import time
from pathlib import Path

from run import choose, report, researcher, stamps

from bench import Researcher, until
from lab import Lab

TRIALS, NAP = 100, 2.0


def total_time(alice, after_submit=lambda: None):
    began = time.time()
    alice.ct("sweep", alice.sweep_file(TRIALS, "./stamped.sh"))
    alice.lab.kill_laptop()
    after_submit()
    until(lambda: len(stamps(alice)) == 2 * TRIALS, 300)
    return max(stamps(alice)) - began


def slow():
    ideal = TRIALS / (4 / NAP + 2 / (2 * NAP))
    naps = {"gpu": f"export NAP={NAP}", "gpu3": f"export NAP={2 * NAP}"}
    with Lab() as lab, researcher(lab, 3, prefix_command=naps) as alice:
        total = total_time(alice)
    report("one host twice as slow / ideal, laptop killed", total / ideal, 1.1, f"{total:.1f} / {ideal:.1f} s")


def taken():
    ideal = (TRIALS - 2) * NAP / 4  # That host runs its first two.
    with Lab() as lab, researcher(lab, 3, prefix_command=f"export NAP={NAP}") as alice:

        def take():
            until(lambda: len(stamps(alice)) >= 6)
            for gpu in range(2):
                lab["gpu3"].gpus.use(gpu, lab["gpu3"].spawn("exec sleep 600", user="bob"))

        total = total_time(alice, take)
    report("one host's GPUs taken / ideal, laptop killed", total / ideal, 1.1, f"{total:.1f} / {ideal:.1f} s")


def many():
    rates = []
    for hosts in (8, 32):
        names = [f"gpu{number}" for number in range(1, hosts + 1)]
        with Lab(names, gpus=1) as lab, tempfile.TemporaryDirectory() as folder:
            alice = Researcher(Path(folder) / "alice", lab, hosts=names, ssh_timeout=120)
            for host in lab:
                host.gpus.use(0, host.spawn("exec sleep 3600", user="bob"))
            alice.ct("sweep", alice.sweep_file(100 * hosts))
            lab.kill_laptop()
            time.sleep(15)
            before = {name: _cpu_seconds(lab, name) for name in ("ct-dispatcher", "ct-courier")}
            time.sleep(30)
            for name, then in before.items():
                shares = [(now - old) / 30 * 100 for now, old in zip(_cpu_seconds(lab, name), then, strict=True)]
                report(f"the busiest idle {name} of {hosts} (% of a core)", max(shares), 1, "")
            sent = _segments(lab)
            # A quarter of the hosts stay taken, so that their shares must move.
            for host in lab.hosts[: hosts * 3 // 4]:
                host.gpus.vacate(0)
            until(lambda alice=alice, hosts=hosts: len(alice.events("end")) == 100 * hosts, 1800)
            rates.append((_segments(lab) - sent) / (101 * hosts))
            report(f"messages / (trials + hosts), {hosts} hosts", rates[-1], None, "")
            alice.assert_each_ran_once(100 * hosts)
    report("that ratio with 32 hosts / with 8", rates[1] / rates[0], 1.1, "")


def _cpu_seconds(lab, name):
    """Without its children, such as nvidia-smi."""
    stats = (host.path(f"/proc/{one.pid}/stat") for host in lab for one in host.processes() if one.comm == name)
    return [sum(map(int, path.read_text().rpartition(")")[2].split()[11:13])) / 100 for path in stats]


def _segments(lab):
    """TCP segments with data that all hosts have sent. A message is one, or more if it is large."""
    tables = ([line.split() for line in host.run("cat /proc/net/netstat").stdout.splitlines()] for host in lab)
    return sum(int(table[1][table[0].index("TCPOrigDataSent")]) for table in tables)


if __name__ == "__main__":
    for measure in choose(slow, taken, many):
        measure()
