from argparse import Namespace

from ...cluster import Cluster
from .. import flags
from ..console import note
from ..table import plural
from ..views import print_jobs_json, report_troubles, tally

EXAMPLE = "ct retry grid"


def configure(parser: flags.Parser) -> None:
    parser.add_argument("id", metavar="ID", help="a job, a trial or a sweep")
    parser.dry_run()


def run(args: Namespace, cluster: Cluster) -> int:
    retried, listing = cluster.work.retry(args.id, args.dry_run)
    [target] = listing.targets
    if args.json:
        again = set(retried.jobs)
        print_jobs_json(listing, [job for job in listing.jobs() if job.id in again], released=retried.released)
    elif retried.jobs or retried.released:
        queued, released = ("Would queue", "release") if args.dry_run else ("Queued", "released")
        hosts = f", and {released} {', '.join(retried.released)}" if retried.released else ""
        print(f"{queued} {plural(len(retried.jobs), 'job')} of {target.work.id} again{hosts}.")
    elif not retried.errors:
        note(f"{target.id} has no failed or lost job to retry ({tally(target.counts())})")
    for error in retried.errors:
        note(str(error))
    return report_troubles(listing) or int(bool(retried.errors))
