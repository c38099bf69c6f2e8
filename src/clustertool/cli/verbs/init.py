from argparse import Namespace

from ...config import first
from ...queue import definition
from .. import flags
from ..console import note, plain, print_json

EXAMPLE = "ct init gpu1 gpu2.lab.example"
API = None


def configure(parser: flags.Parser) -> None:
    parser.add_argument("names", metavar="HOST", nargs="*", help="your hosts (default: those in ~/.ssh/config)")
    parser.switch("--here", help="write ./cluster.json, not ~/.cluster.json")
    parser.dry_run()


def run(args: Namespace) -> int:
    flags.note_unused(args, ["slurm"], "`ct init`")
    draft = first.draft([*args.names, *filter(None, [args.hosts])], args.here)
    if not args.dry_run:
        draft.write()
    if args.json:
        print_json(draft._asdict())
    else:
        print(plain(f"{'Would write' if args.dry_run else 'Wrote'} {draft.path}, with: {', '.join(draft.hosts)}"))
    if draft.passed_over:
        note(f"left out {', '.join(draft.passed_over)}, as jump hosts or code hosts")
    if not args.dry_run:
        note("take out any host that should run no jobs. Then `ct doctor` checks them all")
        if file := definition.usual_file("."):
            note(f'to have the hosts build this project\'s {file}, add "environment": "auto" to its config')
    return 0
