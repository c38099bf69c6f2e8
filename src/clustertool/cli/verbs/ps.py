from argparse import Namespace

from ...hosts import Hosts
from .. import flags

API = Hosts
EXAMPLE = "ct ps grid"


def configure(parser: flags.Parser) -> None:
    parser.add_argument("ids", metavar="ID", nargs="*", help="list this job, or this sweep's trials")
    parser.switch("-a", "--all", help="also list work that ended long ago")


def run(args: Namespace, hosts: Hosts) -> int:
    for session in hosts.fleet.likely(args.ids) if args.ids else hosts.fleet.everywhere():
        session.connect_meanwhile()
    from .. import listing  # The hosts start their agents while this loads.

    return listing.show(args, hosts)
