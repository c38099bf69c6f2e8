from argparse import Namespace

from ...hosts import Hosts
from .. import flags, older
from ..bars import Bars
from ..console import note, plain, print_json
from ..table import plural, size

EXAMPLE = "ct copy --dry-run"
API = Hosts


def configure(parser: flags.Parser) -> None:
    parser.is_older = True
    parser.dry_run()


def run(args: Namespace, hosts: Hosts) -> int:
    older.announce(args, hosts)
    with Bars() as bars:
        copies = hosts.copy(dry_run=args.dry_run, progress=bars.for_host)
    if args.json:
        print_json({"hosts": [copied._asdict() for copied in copies]})
    sent, deleted = ("would send", "would delete") if args.dry_run else ("sent", "deleted")
    for copied in [] if args.json else copies:
        for verb, paths in [(sent, copied.sent), (deleted, copied.deleted)] if args.dry_run else []:
            for path in paths:
                print(plain(f"{copied.host}: {verb} {path}"))
        if copied.sent or copied.deleted:
            amount = f"{plural(len(copied.sent), 'file')} ({size(copied.bytes)})"
            note(f"{copied.host}: {sent} {amount}, {deleted} {len(copied.deleted):,}")
        for remark in copied.remarks:
            note(f"{copied.host}: {remark}")
    if not any(copied.sent or copied.deleted or copied.error for copied in copies) and not args.json:
        is_here = all(hosts.config.host(name).is_local for name in hosts.hosts)
        note("this machine is the only host, so there is nothing to copy" if is_here else "no file had to be sent")
    return older.report((copied.host, copied.error) for copied in copies)
