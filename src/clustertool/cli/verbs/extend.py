from argparse import Namespace

from ...cluster import Cluster
from .. import flags, starting
from ..console import note
from . import results, wait

EXAMPLE = "ct extend grid --grid seed=3,4"


def configure(parser: flags.Parser) -> None:
    parser.add_argument("id", metavar="ID", help="a sweep, running or ended")
    text = "further values of a parameter, for every setting of the others; may be repeated"
    parser.flag("--grid", action="append", default=[], metavar="NAME=V1,V2", help=text)
    text = "N more trials from the sweep's own space; with --grid, at most N"
    parser.flag("-c", "--count", type=flags.whole_number(1), metavar="N", help=text)
    parser.switch("--wait", help="stay and follow the sweep; Ctrl-C only detaches")
    parser.dry_run()


def run(args: Namespace, cluster: Cluster) -> int:
    receipt, commands = cluster.plan_and_extend(args.id, args.grid, args.count, args.dry_run)
    if receipt.total or args.json:
        starting.announce(receipt, args, "more trial", [] if receipt.id else commands)
    if not receipt.total:
        note("the sweep has all those combinations already, so nothing was added. `ct retry` runs failed ones again")
    if not args.wait or receipt.id is None:
        return 0
    listing, _ = cluster.work.await_ends([receipt.id], progress=wait.Progress())
    results.show(listing, "json" if args.json else "table")
    return wait.conclude(listing, warns=False)
