from argparse import Namespace

from ...again.steer import Wishes
from ...cluster import Cluster
from .pause import configure as configure
from .set import apply

EXAMPLE = "ct resume grid"


def run(args: Namespace, cluster: Cluster) -> int:
    return apply(cluster, args, Wishes(is_paused=False), "resume", "its waiting jobs start as there is room")
