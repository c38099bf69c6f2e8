from argparse import Namespace

from ...again.steer import Wishes
from ...cluster import Cluster
from .. import flags, starting
from ..console import plain
from ..table import span
from ..views import print_jobs_json, report_troubles

EXAMPLE = "ct set grid --priority 1 -r 4 --add-hosts gpu4"


def configure(parser: flags.Parser) -> None:
    parser.add_argument("id", metavar="ID", help="a job or a sweep that has not ended")
    parser.flag("--priority", type=starting.priority, metavar="N", help="among your own jobs, the higher starts first")
    text = "run at most N at once; no running job is ended"
    parser.flag("-r", "--n_runs", type=flags.whole_number(0), metavar="N", help=text)
    text = "the time limit of each job, also of those that run"
    parser.flag("-t", "--runtime", type=flags.duration, metavar="T", help=text)
    parser.flag("--add-hosts", metavar="HOSTS", help="send the frozen code there too; written as for -m")
    parser.flag("--drop-hosts", metavar="HOSTS", help="start no more of its jobs there")
    parser.dry_run()


def run(args: Namespace, cluster: Cluster) -> int:
    wishes = Wishes(args.priority, args.n_runs, args.runtime, args.add_hosts, args.drop_hosts)
    parts = [
        args.priority is not None and f"priority {args.priority}",
        args.n_runs and f"at most {args.n_runs:,} at once",
        args.runtime and f"a time limit of {span(args.runtime)}",
        args.add_hosts and f"also on {args.add_hosts}",
        args.drop_hosts and f"no longer on {args.drop_hosts}",
    ]
    return apply(cluster, args, wishes, "set", ", ".join(part for part in parts if part))


def apply(cluster: Cluster, args: Namespace, wishes: Wishes, verb: str, what: str) -> int:
    listing = cluster.steer(args.id, wishes, args.dry_run)
    if args.json:
        print_jobs_json(listing)
    else:
        done = f"Would {verb}" if args.dry_run else {"set": "Set", "pause": "Paused", "resume": "Resumed"}[verb]
        print(plain(f"{done} {listing.targets[0].id}: {what}."))
    return report_troubles(listing)
