import argparse
from argparse import Namespace
from typing import cast

from ...cluster import Cluster
from ...queue.options import Options
from .. import flags, starting
from . import submit

EXAMPLE = "ct rerun grid.3 --set seed=7 -t 8h"


def configure(parser: flags.Parser) -> None:
    parser.add_argument("id", metavar="ID", help="a job, or one trial of a sweep")
    text = "another value for a parameter, a flag of the command, or a variable; may be repeated"
    parser.flag("--set", type=_setting, action="append", default=[], metavar="NAME=V", help=text)
    starting.configure(parser)
    parser.hide("--seed", "--in-place")


def run(args: Namespace, cluster: Cluster) -> int:
    flags.note_unused(args, ["seed"], "`ct rerun`. To seed the program, write --set seed=N")
    receipt, line = cluster.plan_and_rerun(args.id, dict(args.set), _given(args), args.dry_run)
    starting.announce(receipt, args, "job", [] if receipt.id else [line])
    return submit.follow(cluster, receipt, args)


def _given(args: Namespace) -> Options:
    """A flag that was left out keeps the job's setting, whatever its default."""
    unset = Namespace(**{key: value if key in args.given else None for key, value in vars(args).items()})
    for key in ("gpu_type", "slurm_partition", "exclude_machines", "env"):
        setattr(unset, key, getattr(unset, key) or "")
    return cast(Options, {key: value for key, value in starting.options(unset).items() if value not in (None, [], {})})


def _setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals or not name.strip("-") or name != name.strip():
        raise argparse.ArgumentTypeError("write it as NAME=V, such as seed=7")
    return name.lstrip("-"), value
