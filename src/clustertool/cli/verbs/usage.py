from argparse import Namespace

from ...cluster import Cluster
from ...queue.usage import Figures
from .. import flags
from ..console import note, plain, print_json
from ..table import print_table

EXAMPLE = "ct usage grid"

_HEADINGS = ("ID", "GPU HOURS", "GPU LOAD", "GPU MEMORY", "MEMORY", "CORES")


def configure(parser: flags.Parser) -> None:
    parser.add_argument("id", metavar="ID", help="a job, a trial or a sweep")


def run(args: Namespace, cluster: Cluster) -> int:
    usage, troubles = cluster.work.usage(args.id)
    if args.json:
        print_json(usage)
    elif usage["jobs"]:
        rows = [_row(job["id"], job) for job in usage["jobs"]]
        print_table(_HEADINGS, rows + [_row("all", usage["total"])] * (len(rows) > 1))
        print(
            "".join(f"\n{plain(text[0].upper() + text[1:])}." for text in usage["advice"]),
            end="\n" * bool(usage["advice"]),
        )
    else:
        note("none of its jobs has started")
    for trouble in troubles:
        note(trouble)
    return int(bool(troubles))


def _row(name: str, figures: Figures) -> list[str]:
    load, cores = figures["gpu_utilization"], figures["cpu_cores"]
    sizes = [figures["gpu_memory_peak_mib"], figures["memory_peak_mib"]]
    return [
        name,
        f"{figures['gpu_hours']:.2f}",
        "-" if load is None else f"{load:.0f}%",
        *("-" if size is None else f"{size / 1024:.1f} GB" for size in sizes),
        "-" if cores is None else f"{cores:.1f}",
    ]
