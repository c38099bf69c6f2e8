import re
from argparse import Namespace
from typing import TYPE_CHECKING

from ...cluster import Cluster
from ...queue.insight import place_of, stragglers
from .. import flags
from ..console import note, plain, print_json

if TYPE_CHECKING:
    from ...host.debug.stacks import Stack

EXAMPLE = "ct stacks baseline"


def configure(parser: flags.Parser) -> None:
    parser.add_argument("id", metavar="ID", help="a running job or trial")


def run(args: Namespace, cluster: Cluster) -> int:
    ranks, troubles = cluster.work.stacks(args.id)
    behind = stragglers(ranks)
    if args.json:
        print_json({"ranks": ranks, "stragglers": behind})
    else:
        groups: dict[object, list[Stack]] = {}
        for rank in ranks:
            groups.setdefault(place_of(rank["frames"]), []).append(rank)
        print("\n\n".join(_text(group) for group in groups.values()))
        if behind:
            print(f"\nStraggler: rank {', '.join(map(str, behind))}. If it stays there, the others wait for it.")
    for trouble in troubles:
        note(trouble)
    return int(bool(troubles))


def _text(group: list["Stack"]) -> str:
    names = ", ".join(f"pid {one['pid']}" if one["rank"] is None else f"rank {one['rank']}" for one in group)
    lines = [f"{names} on {', '.join(dict.fromkeys(one['host'] for one in group))}"]
    for frame in reversed(group[0]["frames"]):
        file = re.sub(r".*/(jobs/\d+/work|site-packages)/", "", frame["file"])
        lines.append(f"  {file}:{frame['line']} in {frame['function']}")
    silent = ["  no answer: it is stopped, or stuck in the kernel"]
    return "\n".join(map(plain, lines if group[0]["frames"] else lines + silent))
