import sys
from argparse import Namespace
from typing import TYPE_CHECKING

from ...cluster import Cluster
from ...host.gpu.vendor import short_name
from .. import flags
from ..console import coloured, plain, print_json

if TYPE_CHECKING:
    from ...host.calls.hardware import HostGpus

EXAMPLE = "ct gpus -m gpu1,gpu2"


def configure(parser: flags.Parser) -> None:
    """The common flags are all that it takes."""


def run(args: Namespace, cluster: Cluster) -> int:
    # Fixed columns, so that each host can be printed as soon as it answers.
    width = max(len(name) for name in [*cluster.hosts, "HOST" + " " * 12 * args.slurm])
    if not args.json:
        print(f"{'HOST':<{width}}  GPU  {'NAME':<18}  {'USED / MiB':>13}  LOAD  STATE    USED BY")
    hosts = []
    for host in cluster.work.gpus():
        hosts.append(host)
        for line in [] if args.json else _lines(host):
            print(f"{plain(host['host']):<{width}}  {line}".rstrip())
        sys.stdout.flush()
    if args.json:
        print_json({"hosts": hosts})
    return 1 if any(host["error"] for host in hosts) else 0


def _lines(host: "HostGpus") -> list[str]:
    lines = []
    for gpu in host["gpus"]:
        figures = gpu["memory_used_mib"], gpu["memory_total_mib"], gpu["utilization"]
        used, total, load = ("?" if figure is None else figure for figure in figures)
        name = plain(short_name(gpu["name"]))
        state = coloured(gpu["state"]) + " " * (7 - len(gpu["state"]))
        users = ", ".join(gpu["users"]) + (f" ({', '.join(gpu['jobs'])})" if gpu["jobs"] else "")
        users = (users + " (drained)" * (gpu["index"] in host.get("drained", []))).strip()
        lines.append(f"{gpu['index']:>3}  {name:<18}  {f'{used} / {total}':>13}  {load:>3}%  {state}  {plain(users)}")
    return [*lines, f"  -  {plain(host['error'])}"] if host["error"] else lines or ["  -  no GPU"]
