import os
from argparse import Namespace

from ...cluster import Cluster
from ...errors import UsageError
from ...queue.fetching import Fetched
from ...queue.ranking import cautions
from ...queue.work import Target
from .. import flags
from ..bars import Bars
from ..console import note, plain, print_json
from ..table import plural, size
from ..views import report_troubles

EXAMPLE = "ct fetch grid --best 1 --only '*.pt'"


def configure(parser: flags.Parser) -> None:
    parser.add_argument("id", metavar="ID", nargs="?", help="a job, a trial or a sweep")
    parser.add_argument("folder", metavar="DIR", nargs="?", help="where to put the files (default ct-runs/ID)")
    parser.switch("--all", help="all work that has ended, each into DIR/ID")
    parser.flag("--only", action="append", default=[], metavar="GLOB", help="only these files; may be repeated")
    parser.flag("--best", type=flags.whole_number(1), metavar="N", help="only the files of a sweep's N best trials")
    parser.dry_run()


def run(args: Namespace, cluster: Cluster) -> int:
    if args.folder if args.all else not args.id:
        raise UsageError("name one job or sweep, or add --all. Put quotes around the pattern of --only")
    folder = args.id if args.all else args.folder
    if folder and not os.path.exists(folder) and cluster.fleet.newest_called(folder):
        note(f"{folder} is taken for the folder to fetch into, though work has that name too. One call takes one ID")
    with Bars(cluster.fleet):
        if args.all:
            every, listing = cluster.work.fetch_all(args.id, args.dry_run, args.only, args.best)
        else:
            fetched, listing = cluster.work.fetch(args.id, args.folder, args.dry_run, args.only, args.best)
            every = [fetched]
    pairs = list(zip(every, listing.targets, strict=True))
    if args.json:
        found = [{"id": target.id, "dir": one.folder, "files": one.files, "bytes": one.bytes} for one, target in pairs]
        print_json(({"fetched": found} if args.all else found[0]) | {"unreachable": listing.unreachable})
    for fetched, target in pairs:
        _tell(fetched, target, args)
    if not pairs and not listing.troubles:
        note("no work has ended")
    return report_troubles(listing) or int(any(one.errors for one in every))


def _tell(fetched: Fetched, target: Target, args: Namespace) -> None:
    if not args.json:
        what = f"{plural(fetched.files, 'file')} ({size(fetched.bytes)})"
        what += f" of {target.id}" * args.all
        note(f"would fetch up to {what}" if args.dry_run else f"fetched {what}, new or changed")
        print(plain(fetched.folder))
    if target.is_in_place:
        note("it ran --in-place, so what it wrote in the host's project folder stays there")
    for text in cautions(target.jobs()):
        note(text)
    if target.counts().keys() & {"queued", "running"}:
        note(f"{target.id} has not ended, so fetch it again later")
    for error in fetched.errors:
        note(f"{error}. Once that is past or mended, fetch again")
