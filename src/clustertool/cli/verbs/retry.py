from argparse import Namespace

from ...again.retry import Wishes
from ...cluster import Cluster
from ...errors import UsageError
from .. import flags
from ..console import note
from ..table import plural
from ..views import print_jobs_json, report_troubles, tally

EXAMPLE = "ct retry grid --new-code -t 8h -- --batch-size 16"


def configure(parser: flags.Parser) -> None:
    parser.add_argument("id", metavar="ID", nargs="?", help="a job, a trial or a sweep")
    parser.takes_extra = True
    parser.usage = (
        "ct retry ID [flags] [-- ARG...]\n\nThe words after -- are added to the command. -m chooses the hosts."
    )
    parser.switch("--new-code", help="with the project as it is now")
    parser.switch("--stopped", help="also the jobs that were stopped")
    parser.flag("-t", "--runtime", type=flags.duration, metavar="T", help="with this time limit: hh:mm:ss, 30m, 4h")
    parser.dry_run()


def run(args: Namespace, cluster: Cluster) -> int:
    if args.id is None and not args.extra:
        raise UsageError("name the job or sweep to retry. `ct ps` lists them")
    reference, *arguments = args.extra if args.id is None else [args.id, *args.extra]
    wishes = Wishes(args.new_code, args.stopped, args.runtime, tuple(arguments))
    retried, listing = cluster.queue_again(reference, wishes, args.dry_run)
    [target] = listing.targets
    if args.json:
        again = set(retried.jobs)
        print_jobs_json(listing, [job for job in listing.jobs() if job.id in again], released=retried.released)
    elif retried.jobs or retried.released:
        queued, released = ("Would queue", "release") if args.dry_run else ("Queued", "released")
        hosts = f", and {released} {', '.join(retried.released)}" if retried.released else ""
        print(f"{queued} {plural(len(retried.jobs), 'job')} of {target.work.id} again{hosts}.")
    elif not retried.errors:
        note(f"{target.id} has no failed or lost job to retry ({tally(target.details())})")
        if target.details()["stopped"]:
            note("--stopped takes up the stopped ones too")
    for error in retried.errors:
        note(str(error))
    return report_troubles(listing) or int(bool(retried.errors))
