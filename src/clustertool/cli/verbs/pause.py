from argparse import Namespace

from ...again.steer import Wishes
from ...cluster import Cluster
from .. import flags
from .set import apply

EXAMPLE = "ct pause grid"


def configure(parser: flags.Parser) -> None:
    parser.add_argument("id", metavar="ID", help="a job or a sweep that has not ended")
    parser.dry_run()


def run(args: Namespace, cluster: Cluster) -> int:
    return apply(cluster, args, Wishes(is_paused=True), "pause", "its running jobs go on, and no further one starts")
