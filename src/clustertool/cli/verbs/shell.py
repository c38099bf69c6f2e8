from argparse import Namespace

from ...cluster import Cluster
from ...errors import UsageError
from .. import flags, starting, terminal

EXAMPLE = "ct shell -g 2 -t 1h"


def configure(parser: flags.Parser) -> None:
    starting.configure(parser)
    parser.hide("-mgpu", "--nodes", "-c", "-r", "--retries", "--seed", "--wait", "--debuggable", "--in-place")
    parser.hide("--pack", "--signal", "--requeue")


def run(args: Namespace, cluster: Cluster) -> int:
    if args.multi_gpu or args.nodes or args.count or args.retries or (args.json and not args.dry_run):
        raise UsageError("a shell is one job on one host, so -mgpu, --nodes, -c, --retries and --json do not apply")
    flags.note_unused(args, ("n_runs", "seed", "wait", "pack"), "`ct shell`")
    options = starting.options(args) | {"name": args.name or "shell", "in_place": True, "debuggable": True}
    # Fed from a pipe, a shell runs its input and prints no prompts.
    spec = cluster.plan_job('exec "${SHELL:-bash}"' + " -i" * terminal.is_there(), options)
    if args.dry_run:
        starting.announce(cluster.work.queue(spec, dry_run=True), args, "shell")
        return 0
    return terminal.run_job(cluster, spec, terminal.is_there())
