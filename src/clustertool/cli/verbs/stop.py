from argparse import Namespace
from collections import Counter

from ...cluster import Cluster
from ...errors import UsageError
from ...host.job.attempt import DEFAULT_GRACE
from .. import flags
from ..console import note
from ..table import plural
from ..views import print_jobs_json, report_troubles, tally

EXAMPLE = "ct stop baseline --grace 5"


def configure(parser: flags.Parser) -> None:
    parser.add_argument("ids", metavar="ID", nargs="*", help="jobs or sweeps")
    parser.switch("--all", help="stop all your jobs, and empty the queue")
    text = f"time between TERM and KILL (default {DEFAULT_GRACE:g} s)"
    parser.flag("--grace", type=flags.seconds_or_duration, default=DEFAULT_GRACE, metavar="T", help=text)
    parser.dry_run()


def run(args: Namespace, cluster: Cluster) -> int:
    if bool(args.ids) == args.all:
        raise UsageError("give either the jobs to stop, which `ct ps` lists, or --all")
    listing = cluster.work.halt(None if args.all else args.ids, args.grace, args.dry_run)
    if args.json:
        print_jobs_json(listing)
    for target in [] if args.json else listing.targets:
        counts = Counter[str](job.state for job in target.jobs())
        if counts:
            text = f"Would stop {plural(counts.total(), 'job')} of {target.work.id}" if args.dry_run else target.id
            print(f"{text}: {tally(counts)}")
    if not listing.jobs() and not listing.troubles:
        note("there was nothing to stop")
    code = report_troubles(listing)
    unheard = sorted({*listing.unreachable, *(job.host for job in listing.jobs() if job.host and not job.has_ended)})
    if unheard and not args.dry_run:
        when = "they answer" if len(unheard) > 1 else "it answers"
        note(f"jobs on {', '.join(unheard)} may still run. Stop them again when {when}")
        return 1
    return code
