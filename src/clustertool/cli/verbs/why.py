import os
import stat
from argparse import Namespace

from ...errors import FileError, UsageError
from ...host.why.diagnosis import Source, Why, diagnose
from ...sync.mirror import some
from .. import flags
from ..console import note, plain, print_json
from ..table import plural

EXAMPLE = "ct why baseline"
API = None


def configure(parser: flags.Parser) -> None:
    parser.add_argument("words", metavar="ID | FILE", nargs="*", help="a job, or with --log, its logs")
    parser.switch("--log", help="read these files, which any launcher may have written; - is the standard input")


def run(args: Namespace) -> int:
    if not args.words:
        raise UsageError(
            "--log needs a file, or - for the standard input"
            if args.log
            else "write `ct why ID`, or `ct why --log FILE...`"
        )
    verdict = diagnose([_source(path) for path in dict.fromkeys(args.words)]) if args.log else _of_job(args)
    if args.json:
        print_json(verdict)
    for place, group in enumerate([] if args.json else verdict.get("groups") or [verdict]):
        if "jobs" in group:
            print("\n" * bool(place) + f"{plural(len(group['jobs']), 'trial')}: {some(group['jobs'])}")
        show(group)
    return 0


def _of_job(args: Namespace) -> Why:
    from ...cluster import Cluster

    if len(args.words) > 1 or (os.path.isfile(args.words[0]) and "." in args.words[0].rstrip(".0123456789")):
        raise UsageError("`ct why` takes one ID. For files, write `ct why --log FILE...`")
    with Cluster(hosts=args.hosts, notify=note, trace=note if args.debug else None, slurm=args.slurm) as cluster:
        verdict, listing = cluster.work.why(args.words[0])
    for trouble in listing.troubles:
        note(trouble)
    return verdict


def show(verdict: Why) -> None:
    print(plain(f"{verdict['cause']}: {verdict['summary']}" + (f" (on {verdict['host']})" if verdict["host"] else "")))
    if verdict["evidence"]:
        print()
    for found in verdict["evidence"]:
        where = found["source"] if found["line"] is None else f"{found['source']}:{found['line']}"
        print(plain(f"  {where}: {found['text']}"))
    if verdict["cause"] != "none" and verdict["fix"]:
        print(f"\nFix: {plain(verdict['fix'])}")


def _source(path: str) -> Source:
    try:
        mode = os.stat(0 if path == "-" else path).st_mode
        if stat.S_ISDIR(mode):
            raise FileError(path, None, f"this is a folder. Name the logs in it, such as {os.path.join(path, '*.log')}")
        if path != "-" and not stat.S_ISFIFO(mode):  # Opening a pipe twice would lose its writer.
            with open(path, "rb") as file:
                file.read(stat.S_ISREG(mode))
    except OSError as error:
        raise FileError(path, None, f"cannot be read: {error.strerror}") from None
    return Source("stdin" if path == "-" else path, path)
