from argparse import Namespace

from ...hosts import Hosts
from .. import flags, older, running
from ..console import note

EXAMPLE = "ct sudo 'apt-get update && apt-get install -y screen'"
API = Hosts


def configure(parser: flags.Parser) -> None:
    parser.usage = "ct sudo [flags] [--] WORDS...\n\nWith no terminal, the password is the first line of stdin."
    running.take_command(parser)
    parser.switch("--no-password", help="ask for none, and pass on all of stdin")


def run(args: Namespace, hosts: Hosts) -> int:
    text = running.command_text(args, EXAMPLE)
    older.announce(args, hosts)
    if args.dry_run:
        return running.preview(args, hosts.hosts, [f"as root: {text}"])
    ask = (lambda: None) if args.no_password else older.ask_password
    is_on_stdin = not args.no_password and not older.has_terminal()
    execution = hosts.execute(text, running.piped_stdin(args), args.timeout, ask, is_on_stdin)
    code = running.follow(execution, args)
    if execution.has_dropped_a_line:
        note("stdin's first line counts as the password, and was not passed on. If it is data, add --no-password")
    return code
