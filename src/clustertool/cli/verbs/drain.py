from argparse import Namespace

from ...cluster import Cluster
from .. import flags
from ..console import note, plain, print_json

EXAMPLE = "ct drain 'gpu1,gpu2{0;1}'"


def configure(parser: flags.Parser) -> None:
    parser.add_argument("where", metavar="HOSTS", help="hosts, or some of their GPUs, written as for -m")
    parser.switch("--undo", help="let your jobs start there again")
    parser.dry_run()


def run(args: Namespace, cluster: Cluster) -> int:
    flags.note_unused(args, ["hosts"], "`ct drain`")
    hosts = cluster.drain(args.where, undo=args.undo, dry_run=args.dry_run)
    if args.json:
        print_json({"hosts": hosts})
    for host in hosts:
        gpus = ", ".join(map(str, host["gpus"]))
        state = "drained" if host["is_whole"] else f"drained on GPU {gpus}" if gpus else "open"
        if host["error"]:
            note(f"{host['host']}: {host['error']}")
        elif not args.json:
            print(plain(f"{host['host']} {'would be' if args.dry_run else 'is'} {state}."))
    if not args.undo and not args.dry_run and not all(host["error"] for host in hosts):
        note("jobs that run there go on. `ct stop` ends them")
    return int(any(host["error"] for host in hosts))
