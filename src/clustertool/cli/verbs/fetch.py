from argparse import Namespace

from ...cluster import Cluster
from ...queue.ranking import cautions
from .. import flags
from ..console import note, plain, print_json
from ..table import plural, size
from ..views import report_troubles

EXAMPLE = "ct fetch grid.7 best"


def configure(parser: flags.Parser) -> None:
    parser.add_argument("id", metavar="ID", help="a job, a trial or a sweep")
    parser.add_argument("folder", metavar="DIR", nargs="?", help="where to put the files (default ct-runs/ID)")
    parser.dry_run()


def run(args: Namespace, cluster: Cluster) -> int:
    fetched, listing = cluster.work.fetch(args.id, args.folder, args.dry_run)
    [target] = listing.targets
    if args.json:
        summary = {"id": target.id, "dir": fetched.folder, "files": fetched.files, "bytes": fetched.bytes}
        print_json({**summary, "unreachable": listing.unreachable})
    else:
        what = f"{plural(fetched.files, 'file')} ({size(fetched.bytes)})"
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
    return report_troubles(listing) or int(bool(fetched.errors))
