from argparse import Namespace

from ...errors import UsageError
from ...hosts import Hosts
from .. import flags, older, running

EXAMPLE = "ct info torch --fold"
API = Hosts


def configure(parser: flags.Parser) -> None:
    parser.add_argument("topic", metavar="torch", help="the only topic")
    running.configure(parser)


def run(args: Namespace, hosts: Hosts) -> int:
    if args.topic != "torch":
        raise UsageError(f'`ct info` knows nothing of "{args.topic}". Use `ct info torch`, or `ct gpus` or `ct doctor`')
    older.announce(args, hosts)
    return running.follow(hosts.torch_versions(args.timeout), args)
