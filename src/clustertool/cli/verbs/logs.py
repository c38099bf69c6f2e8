import sys
from argparse import Namespace
from collections.abc import Iterator

from ...cluster import Cluster
from ...jobs import Output
from .. import flags
from ..console import print_json

EXAMPLE = "ct logs baseline -f --tail 20"


def configure(parser: flags.Parser) -> None:
    parser.add_argument("id", metavar="ID", help="a job, a trial, or a sweep for all its trials")
    parser.switch("-f", "--follow", help="go on until the job ends")
    parser.flag("--tail", type=flags.whole_number(0), metavar="N", help="start with the last N lines")
    parser.flag("--attempt", type=flags.whole_number(1), metavar="N", help="an earlier attempt's log")
    parser.flag("--rank", type=flags.whole_number(0), default=0, metavar="N", help="this rank's log")


def run(args: Namespace, cluster: Cluster) -> int:
    outputs = cluster.work.stream_logs(args.id, args.follow, args.tail, args.attempt, args.rank)
    if args.json:
        print_json({"logs": [{"id": job.id, "text": b"".join(job.chunks).decode(errors="replace")} for job in outputs]})
    else:
        copy_out(outputs)
    return 0


def copy_out(outputs: Iterator[Output]) -> None:
    last = b"\n"
    for output in outputs:
        if output.is_one_of_many:
            sys.stdout.buffer.write(b"\n"[: last != b"\n"] + f"==> {output.id} <==\n".encode())
            last = b"\n"
        for chunk in output.chunks:
            sys.stdout.buffer.write(chunk)
            sys.stdout.buffer.flush()
            last = chunk[-1:] or last
