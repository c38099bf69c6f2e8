import signal
import sys
from argparse import Namespace

from ...cluster import Cluster
from ...report import board
from .. import flags
from ..console import note, print_json
from . import forward

EXAMPLE = "ct tensorboard grid baseline"


def configure(parser: flags.Parser) -> None:
    parser.add_argument("ids", metavar="ID", nargs="+", help="jobs, trials or sweeps")
    forward.add_port(parser, board.USUAL_PORT)


def run(args: Namespace, cluster: Cluster) -> int:
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    with cluster.tensorboard(*args.ids, port=args.port) as shown:
        print_json({"url": shown.address}) if args.json else print(shown.address)
        sys.stdout.flush()
        note("TensorBoard follows the jobs until Ctrl-C")
        shown.wait()
    return 0
