from argparse import Namespace

from ...cluster import Cluster
from ...debug import forwarding, notebook
from ...debug.target import Running
from .. import flags, starting, terminal
from ..console import note
from . import forward

EXAMPLE = "ct jupyter -g 1 -t 8h"


def configure(parser: flags.Parser) -> None:
    parser.add_argument("id", metavar="ID", nargs="?", help="an earlier notebook job, to reach it again")
    forward.add_port(parser, notebook.USUAL_PORT)
    starting.configure(parser)
    parser.hide("-mgpu", "--nodes", "-c", "-r", "--retries", "--seed", "--wait", "--debuggable", "--in-place")
    parser.hide("--pack", "--signal", "--requeue")


def run(args: Namespace, cluster: Cluster) -> int:
    listener = forwarding.listen(args.port, notebook.USUAL_PORT)
    if args.id:
        with notebook.reach(Running(cluster.fleet, args.id, is_new=False), listener, note) as tunnel:
            return forward.serve(tunnel, args)
    spec = cluster.plan_job(notebook.COMMAND, notebook.settled(starting.options(args)))
    if args.dry_run:
        starting.announce(cluster.work.queue(spec, dry_run=True), args, "notebook")
        return 0
    with terminal.own_job(cluster, spec) as running, notebook.reach(running, listener, note) as tunnel:
        job = running.job
        note(
            f"{job.id} runs on {job.hosts[0]}. Ctrl-C stops it. If this terminal closes, `ct jupyter {job.id}` returns"
        )
        return forward.serve(tunnel, args)
