from argparse import Namespace

from ...hosts import Hosts
from .. import flags, older, running

EXAMPLE = "ct run --fold 'df -h . | tail -1' -m gpu1,gpu2"
API = Hosts


def configure(parser: flags.Parser) -> None:
    parser.usage = "ct run [flags] [--] WORDS...\n\nThe words are joined with spaces, and given to bash."
    running.take_command(parser)


def run(args: Namespace, hosts: Hosts) -> int:
    text = running.command_text(args, EXAMPLE)
    older.announce(args, hosts)
    if args.dry_run:
        return running.preview(args, hosts.hosts, [text])
    return running.follow(hosts.execute(text, running.piped_stdin(args), args.timeout), args)
