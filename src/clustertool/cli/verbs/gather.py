from argparse import Namespace

from ...errors import Error
from ...hosts import Hosts
from ...sync.mirror import some
from .. import console, flags, older
from ..bars import Bars
from ..console import note, print_json
from ..table import plural, size

EXAMPLE = "ct gather results --conflict rename"
API = Hosts

_CHOICES = ("rename", "merge", "cancel")


def configure(parser: flags.Parser) -> None:
    parser.is_older = True
    parser.add_argument("path", metavar="DIR", help="a folder or file, as seen from the project folder")
    parser.switch("-pf", "--postfix", help="add the host's name to every top-level entry")
    parser.flag("--conflict", choices=_CHOICES, help="if two hosts have one name (default: ask, or else rename)")
    parser.dry_run()


def run(args: Namespace, hosts: Hosts) -> int:
    def renames(names: list[str]) -> bool:
        choice, problem = args.conflict, f"several hosts have {some(names)}"
        if not choice and console.can_ask() and not args.dry_run:
            choice = console.choose(f"Several hosts have {some(names)}.", _CHOICES) or "cancel"
        if choice == "cancel":
            raise Error(f"{problem}, so nothing was gathered. --conflict rename or merge keeps them all")
        return bool(choice != "merge")

    older.announce(args, hosts)
    with Bars() as bars:
        parts = hosts.gather(args.path, args.postfix, renames, args.dry_run, bars.for_host)
    if args.json:
        print_json({"hosts": [part._asdict() for part in parts]})
    if not parts:
        note("this machine is the only host, so there is nothing to gather")
    for part in [] if args.json else parts:
        if part.remark:
            note(f"{part.host}: {part.remark}")
        if part.files or not (part.error or part.remark):
            amount = f"{plural(part.files, 'file')} ({size(part.bytes)}), new or changed"
            renamed = some([f"{path} as {local}" for path, local in part.renamed.items()])
            note(
                f"{part.host}: {'would bring' if args.dry_run else 'brought'} {amount}" + f"; {renamed}" * bool(renamed)
            )
        if part.set_aside:
            note(f"what was made or changed here is kept as {some(list(part.set_aside))}")
    return older.report((part.host, part.error) for part in parts)
