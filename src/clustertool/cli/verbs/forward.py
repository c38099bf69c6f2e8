import sys
from argparse import Namespace

from ...cluster import Cluster
from ...debug.forwarding import Forward
from .. import flags
from ..console import note, print_json

EXAMPLE = "ct forward demo 7860"


def configure(parser: flags.Parser) -> None:
    parser.add_argument("id", metavar="ID", help="a job or trial that runs")
    parser.add_argument("theirs", metavar="PORT", type=flags.whole_number(1, 65535), help="where its program listens")
    add_port(parser, "PORT")


def add_port(parser: flags.Parser, usual: object) -> None:
    text = f"this machine's port (default: the first free one from {usual})"
    parser.flag("--port", type=flags.whole_number(1, 65535), metavar="P", help=text)


def run(args: Namespace, cluster: Cluster) -> int:
    with cluster.forward(args.id, args.theirs, port=args.port) as forward:
        note(f"this leads to port {args.theirs} of {forward.running.job.id}, until Ctrl-C")
        return serve(forward, args)


def serve(forward: Forward, args: Namespace) -> int:
    print_json({"id": forward.running.job.id, "url": forward.address}) if args.json else print(forward.address)
    sys.stdout.flush()
    forward.wait()
    job = forward.running.job
    note(f"{job.id} {job.state}" + f": {job.reason}" * bool(job.reason))
    return int(job.state in ("failed", "lost"))
