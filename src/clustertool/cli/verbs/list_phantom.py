from argparse import Namespace
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ...direct.phantoms import HostPhantoms, Phantom
from ...errors import UsageError
from ...hosts import Hosts
from .. import flags, older
from ..console import note, plain, print_json

if TYPE_CHECKING:
    from ...host.calls.phantoms import Sudo

EXAMPLE = "ct list_phantom --sudo"
API = Hosts


def configure(parser: flags.Parser) -> None:
    parser.is_older = True
    parser.switch("--sudo", help="look into all users' processes as root, asking for the password if need be")
    parser.switch("--no-sudo", help="never call sudo")


def run(args: Namespace, hosts: Hosts) -> int:
    older.announce(args, hosts)
    findings = hosts.find_phantoms(sudo_mode(args), older.ask_password if args.sudo else lambda: None).findings
    if args.json:
        print_as_json(findings)
    else:
        show(findings)
    return conclude(findings, needs_root=args.sudo)


def sudo_mode(args: Namespace) -> "Sudo":
    if args.sudo and args.no_sudo:
        raise UsageError("choose --sudo or --no-sudo, not both")
    return "never" if args.no_sudo else "always" if args.sudo else "if needed"


def show(findings: list[HostPhantoms]) -> None:
    for found in (found for found in findings if found.phantoms):
        print(f"Host: {plain(found.host)}")
        for user, groups in _by_user(found.phantoms):
            print(f"   {plain(user)}: {groups}", flush=True)
    if not any(found.phantoms or found.unseen or found.error for found in findings):
        note("found no phantom")


def print_as_json(findings: list[HostPhantoms], **more: object) -> None:
    def rows(phantoms: list[Phantom]) -> list[dict[str, object]]:
        return [{"user": one.user, "group": one.group, "pid": one.pid, "name": one.name} for one in phantoms]

    hosts = [
        {"host": found.host, "error": found.error, "phantoms": rows(found.phantoms), "unseen": rows(found.unseen)}
        for found in findings
    ]
    print_json({"hosts": hosts, **more})


def conclude(findings: list[HostPhantoms], needs_root: bool) -> int:
    for found in findings:
        if suspects := "; ".join(f"{user}: {groups}" for user, groups in _by_user(found.unseen)):
            advice = "Ask their owners to run `ct kill_phantom`" if needs_root else "Add --sudo, or ask their owners"
            note(f"{found.host}: only root can see whether these orphans hold a GPU ({suspects}). {advice}")
    return older.report((found.host, found.error or (found.sudo_problem if needs_root else None)) for found in findings)


def _by_user(phantoms: list[Phantom]) -> Iterator[tuple[str, str]]:
    for user in sorted({phantom.user for phantom in phantoms}):
        yield user, ", ".join(map(str, sorted({phantom.group for phantom in phantoms if phantom.user == user})))
