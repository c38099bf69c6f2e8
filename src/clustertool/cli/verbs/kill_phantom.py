from argparse import Namespace

from ...errors import Error
from ...hosts import Hosts
from .. import console, flags, older
from ..console import note
from . import list_phantom

EXAMPLE = "ct kill_phantom -m gpu2"
API = Hosts


def configure(parser: flags.Parser) -> None:
    list_phantom.configure(parser)
    parser.switch("-y", "--yes", help="do not ask")
    parser.dry_run()


def run(args: Namespace, hosts: Hosts) -> int:
    older.announce(args, hosts)
    search = hosts.find_phantoms(list_phantom.sudo_mode(args), older.ask_password)
    findings = [found.proven_only() for found in search.findings]
    if not args.json:
        list_phantom.show(findings)
    count = sum(len(found.phantoms) for found in findings)
    for found in (found for found in findings if found.phantoms):
        names = ", ".join(f"{phantom.pid} ({phantom.name})" for phantom in found.phantoms)
        note(f"{found.host}: {'would' if args.dry_run else 'about to'} end {names}")
    acts = count and not args.dry_run
    if acts and not args.yes and console.can_ask() and console.choose("End them?", ("yes", "no")) != "yes":
        raise Error("nothing was ended")
    if acts:
        findings = search.end()
        ended = sum(len(found.phantoms) for found in findings if not found.error)
        note(f"ended {ended} of {count} process{'es' * (count > 1)}")
    if args.json:
        list_phantom.print_as_json(findings, ended=bool(acts))
    return list_phantom.conclude(findings, needs_root=not args.no_sudo)
