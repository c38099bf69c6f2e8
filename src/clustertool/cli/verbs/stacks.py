from argparse import Namespace

from ...cluster import Cluster
from ...host.debug.stacks import NO_ANSWER, Stack, name_of, place_of, stragglers, text_of
from .. import flags
from ..console import note, plain, print_json

EXAMPLE = "ct stacks baseline"


def configure(parser: flags.Parser) -> None:
    parser.add_argument("id", metavar="ID", help="a running job or trial, or one that ended stalled")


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


def _text(group: list[Stack]) -> str:
    heading = f"{', '.join(map(name_of, group))} on {', '.join(dict.fromkeys(one['host'] for one in group))}"
    lines = [text_of(frame) for frame in reversed(group[0]["frames"])] or [NO_ANSWER]
    return "\n  ".join(map(plain, [heading, *lines]))
