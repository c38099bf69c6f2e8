from argparse import Namespace

from ...cluster import Cluster
from ...queue.job import Receipt
from .. import flags, starting
from ..bars import Bars

EXAMPLE = "ct submit -n baseline -t 4h -- python train.py --lr 3e-4"


def configure(parser: flags.Parser) -> None:
    parser.takes_command = True
    parser.usage = (
        "ct submit [flags] [--] COMMAND...\n\nSeveral words are an argument list; a single word is bash text."
    )
    parser.command_flag = "--script"
    parser.flag("--script", metavar="FILE", help="with -s, run an sbatch script; the words after it are its arguments")
    starting.configure(parser)


def run(args: Namespace, cluster: Cluster) -> int:
    flags.note_unused(args, ["seed"], "`ct submit`: it chooses a sweep's trials. To seed the program, pass that to it")
    with Bars(cluster.fleet):
        command = starting.command(args)
        receipt = cluster.submit(command, script=args.script, dry_run=args.dry_run, **starting.options(args))
    starting.announce(receipt, args, "job")
    return follow(cluster, receipt, args)


def follow(cluster: Cluster, receipt: Receipt, args: Namespace) -> int:
    if not args.wait or receipt.id is None:
        return 0
    from . import logs, wait

    if receipt.total == 1 and not args.json:
        logs.copy_out(cluster.work.stream_logs(receipt.id, follow=True, attempt=1))
    return wait.wait_and_report(cluster, [receipt.id], None, args.json)
