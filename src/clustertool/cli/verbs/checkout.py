import os
from argparse import Namespace

from ...cluster import Cluster
from .. import flags
from ..console import note, plain, print_json
from ..table import plural, size

EXAMPLE = "ct checkout grid.7 ../as-it-ran"


def configure(parser: flags.Parser) -> None:
    parser.add_argument("id", metavar="ID", help="a job, a trial or a sweep")
    parser.add_argument("folder", metavar="DIR", help="a new or an empty folder")
    parser.flag("--attempt", type=flags.whole_number(1), metavar="N", help="the code of this attempt")
    parser.dry_run()


def run(args: Namespace, cluster: Cluster) -> int:
    written = cluster.checkout(args.id, args.folder, attempt=args.attempt, dry_run=args.dry_run)
    if args.json:
        print_json(written)
    else:
        what = f"{plural(written['files'], 'file')} ({size(written['bytes'])})"
        note(f"{'would write' if args.dry_run else 'wrote'} {what}, the code of {written['id']}")
        print(plain(written["dir"]))
    if os.path.realpath(args.folder).startswith(cluster.folder + "/"):
        note(f"{args.folder} lies in the project, so it is sent with the next submit unless git ignores it")
    return 0
