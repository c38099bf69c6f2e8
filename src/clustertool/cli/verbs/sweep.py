from argparse import Namespace
from collections.abc import Iterator

from ...cluster import Cluster
from ...errors import UsageError
from ...host.job import command
from ...host.state import space
from ...host.state.schema import Command
from ...queue.job import Spec
from ...sweep.forms import Form
from .. import flags, starting
from ..bars import Bars
from ..console import note
from . import results, wait

EXAMPLE = "ct sweep --grid lr=1e-3,1e-4 --grid seed=0..4 --metric val_loss --wait python train.py"

_COMMANDS_SHOWN = 50
_USAGE = """ct sweep --grid NAME=V1,V2,... [--grid ...] [flags] [--] COMMAND...
       ct sweep --commands FILE [flags] [-- ARG...]
       ct sweep FILE [flags] [-- ARG...]

{NAME} in the command takes the value. A name that it lacks is added as --NAME=V."""


def configure(parser: flags.Parser) -> None:
    parser.usage = _USAGE
    parser.takes_extra, parser.command_flag = True, "--grid"
    parser.add_argument("files", nargs="*", metavar="FILE", help="a sweep file in W&B's format")
    parser.flag("--grid", action="append", metavar="NAME=V1,V2", help="values to try; 0..4 is five. May be repeated")
    parser.flag("--commands", action="append", metavar="FILE", help="a trial for each line of bash; - is stdin")
    parser.flag("--metric", action="append", metavar="NAME", help="the metric to rank the trials by")
    parser.flag("--goal", metavar="min|max", help="whether its lowest or its highest value is the best")
    starting.configure(parser)


def run(args: Namespace, cluster: Cluster) -> int:
    spec = cluster.plan_sweep(_form(args), args.seed, starting.options(args))
    with Bars(cluster.fleet):
        receipt = cluster.work.queue(spec, args.dry_run)
    starting.announce(receipt, args, "trial", [] if receipt.id else list(_first_commands(spec)))
    if receipt.id is None:
        if spec.space and spec.space["method"] == "bayes":
            note("these are random draws. Once some trials have ended, the search picks the values")
        return 0
    if not args.wait:
        return 0
    listing, _ = cluster.work.await_ends([receipt.id], progress=wait.Progress())
    results.show(listing, "json" if args.json else "table")
    return wait.conclude(listing, warns=False)


def _form(args: Namespace) -> Form:
    files, words = args.files, args.extra
    if not (files or args.grid or args.commands):  # As in `ct sweep -- FILE`.
        files, words = words[:1], words[1:]
        if words and not words[0].startswith("-"):
            raise UsageError("a command needs values to try. Put --grid NAME=V1,V2 before it")
    if files and args.grid and not files[0].endswith((".yaml", ".yml")):
        raise UsageError(f"--grid stands after {files[0]}. ct's flags come first: ct sweep --grid ... COMMAND")
    if files[1:] or (args.commands or [])[1:]:
        raise UsageError(
            "a sweep has one file. Words for its program go after --, and a command needs --grid NAME=V1,V2 before it"
        )
    if (args.metric or [])[1:]:
        raise UsageError("a sweep is ranked by one --metric. All others are kept too: `ct results --metric` shows them")
    return Form(
        file=files[0] if files else None,
        grid=args.grid,
        command=starting.command(Namespace(command=words)) if args.grid else None,
        commands=args.commands[0] if args.commands else None,
        arguments=[] if args.grid else words,
        metric=args.metric[0] if args.metric else None,
        goal=args.goal,
    )


def _first_commands(spec: Spec) -> Iterator[str]:
    search = spec.space
    if search and search["method"] == "bayes":  # It begins with these draws too.
        search = {**search, "method": "random"}
    for at in range(min(spec.total, _COMMANDS_SHOWN)):
        own = Command(shell=spec.command["lines"][at]) if "lines" in spec.command else spec.command
        yield command.text(own, space.values(search, at + 1) if search else {})
