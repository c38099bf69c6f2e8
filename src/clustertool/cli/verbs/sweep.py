from argparse import Namespace

from ...cluster import Cluster
from ...host.job import command
from ...host.state import space
from .. import flags, starting
from ..console import note
from . import results, wait

EXAMPLE = "ct sweep grid.yaml -r 8 --wait"

_COMMANDS_SHOWN = 50


def configure(parser: flags.Parser) -> None:
    parser.usage = "ct sweep FILE [flags]"
    parser.add_argument("file", metavar="FILE", help="a sweep file in W&B's format")
    starting.configure(parser)


def run(args: Namespace, cluster: Cluster) -> int:
    spec = cluster.plan_sweep(args.file, args.seed, starting.options(args))
    assert spec.space
    receipt = cluster.work.queue(spec, args.dry_run)
    shown = range(1, 1 if receipt.id else min(spec.total, _COMMANDS_SHOWN) + 1)
    # A Bayesian search begins with these draws too.
    search = spec.space.copy()
    if search["method"] == "bayes":
        search["method"] = "random"
    commands = [command.text(spec.command, space.values(search, trial)) for trial in shown]
    starting.announce(receipt, args, "trial", commands)
    if receipt.id is None:
        if search != spec.space:
            note("these are random draws. Once some trials have ended, the search picks the values")
        return 0
    if not args.wait:
        return 0
    listing, _ = cluster.work.await_ends([receipt.id], progress=wait.Progress())
    results.show(listing, "json" if args.json else "table")
    return wait.conclude(listing, warns=False)
