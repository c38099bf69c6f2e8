import os
import sys
from argparse import Namespace

from ...errors import UsageError
from .. import flags

EXAMPLE = "ct top -m gpu1,gpu2"
API = None


def configure(parser: flags.Parser) -> None:
    """The common flags are all that it takes."""
    parser.hide("--json")


def run(args: Namespace) -> int:
    # Textual draws on stderr.
    is_terminal = all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout, sys.stderr))
    if args.json or not is_terminal or os.environ.get("TERM") == "dumb":
        lack = "has no JSON" if args.json else "needs a terminal"
        raise UsageError(f"`ct top` {lack}. Use `ct gpus` or `ct ps`")
    flags.note_unused(args, ["debug"], "`ct top`")
    from ...cluster import Cluster
    from ...top.feed import Feed

    notes: list[str] = []
    with Cluster(hosts=args.hosts, notify=notes.append, slurm=args.slurm) as cluster, Feed(cluster, notes) as feed:
        # Only now, so that the hosts answer while Textual loads.
        from ...top.app import Dashboard

        return Dashboard(feed).run_to_end()
