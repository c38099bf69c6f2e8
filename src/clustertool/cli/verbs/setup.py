from argparse import Namespace

from ...errors import UsageError, suggestion
from ...hosts import Hosts
from .. import flags, older, running
from ..console import note, plain, print_json

EXAMPLE = "ct setup login -m gpu3"
API = Hosts

_PARTS = ("login", "env")


def configure(parser: flags.Parser) -> None:
    text = 'login installs your key, and env runs the config\'s "setup" list (default: both)'
    parser.add_argument("part", metavar="login|env", nargs="?", help=text)
    running.configure(parser)
    parser.dry_run()


def run(args: Namespace, hosts: Hosts) -> int:
    if args.part not in (None, *_PARTS):
        raise UsageError(f'`ct setup` has no part "{args.part}". {suggestion(args.part, _PARTS)}')
    if args.part == "login":
        flags.note_unused(args, ("live", "fold", "timeout"), "`ct setup login`")
    older.announce(args, hosts)
    code, logins = 0, []
    for login in hosts.set_up_login(args.dry_run) if args.part != "env" else []:
        logins.append(login._asdict())
        if login.done and not args.json:
            print(plain(f"{login.host} {login.done}."), flush=True)
        code |= older.report([(login.host, login.error)])
    steps = hosts.config.values.get("setup", []) if args.part != "login" else []
    if steps and not args.dry_run:
        return running.follow(hosts.set_up_environment(args.timeout), args, logins=logins) or code
    if not steps and args.part == "env":
        note('there is nothing to run. List commands under "setup" in the config')
    if args.json:
        print_json({"hosts": [], "logins": logins, "commands": steps})
    else:
        running.preview(args, hosts.hosts, steps)
    return code
