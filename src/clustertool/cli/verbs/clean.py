from argparse import Namespace

from ...cluster import Cluster
from .. import flags
from ..console import note, plain, print_json
from ..table import size
from ..views import report_troubles

EXAMPLE = "ct clean --older-than 7d"


def configure(parser: flags.Parser) -> None:
    parser.add_argument(
        "id",
        metavar="ID",
        nargs="?",
        help="a job, a sweep, or a trial for its files alone (default: all that have ended)",
    )
    parser.flag("--older-than", type=flags.duration, default=0, metavar="T", help="only what ended this long ago")
    parser.switch("-f", "--force", help="also delete output that was not fetched")
    parser.dry_run()


def run(args: Namespace, cluster: Cluster) -> int:
    outcomes, listing = cluster.work.clean(args.id, args.older_than, args.force, args.dry_run)
    removed = [one for one in outcomes if not one.kept]
    kept = [one for one in outcomes if one.kept]
    if args.json:
        print_json(
            {
                "removed": [{"id": one.id, "name": one.name, "bytes": one.bytes} for one in removed],
                "kept": [{"id": one.id, "name": one.name, "reason": one.kept} for one in kept],
                "unreachable": listing.unreachable,
            }
        )
    done = "Would remove" if args.dry_run else "Removed"
    for one in [] if args.json else removed:
        print(plain(f"{done} {one.id} ({one.name}), with {size(one.bytes)} of output."))
    for one in kept:
        note(f"kept {one.id} ({one.name}): {one.kept}")
    if not outcomes and not listing.troubles:
        note("there was nothing to clean")
    return report_troubles(listing) or int(bool(args.id and kept))
