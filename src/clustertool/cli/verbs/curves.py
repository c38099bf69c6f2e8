import math
import re
import shutil
import sys
from argparse import Namespace

from ...cluster import Cluster
from ...report import course, drawing
from .. import flags
from ..console import note, plain, print_json

EXAMPLE = "ct curves baseline loss val_loss"

_MOST_DRAWN, _MOST_POINTS = 8, 2000
_HEIGHT, _WIDEST = 11, 120


def configure(parser: flags.Parser) -> None:
    parser.add_argument("id", metavar="ID", help="a job or a trial")
    parser.add_argument("names", metavar="NAME", nargs="*", help="a metric; the default is all that it reported")


def run(args: Namespace, cluster: Cluster) -> int:
    job_id, series = course.of(cluster.fleet, args.id, args.names, course.MOST_POINTS if args.json else _MOST_POINTS)
    if args.json:
        print_json({"id": job_id, "series": series})
        return 0
    if not series:
        note(f"{job_id} has reported no metric. Print loss=0.25, or log to TensorBoard, a metrics.csv or W&B")
        return 0
    # With no room for all, those that are a line come before those that are a dot.
    drawn = list(series) if args.names else sorted(series, key=lambda name: len(series[name]) < 2)[:_MOST_DRAWN]
    text = "\n\n".join(_picture(name, series[name]) for name in drawn)
    is_unicode = sys.stdout.encoding.lower().startswith("utf")
    print(text if is_unicode else re.sub("[\u2801-\u28ff]", "*", text).replace("│", "|"))
    if others := [name for name in series if name not in drawn]:
        note(f"to draw the others, name them: {', '.join(others)}")
    return 0


def _picture(name: str, series: list[course.Point]) -> str:
    points = [(point["step"], point["value"]) for point in series]
    title = f"{plain(name)}: {points[-1][1]:.6g} at {points[-1][0]:,.10g}"
    bad = next((point for point in points if not math.isfinite(point[1])), None)
    title += f" (first {bad[1]} at {bad[0]:,.10g})" if bad and len(points) > 1 else ""
    width = max(30, min(_WIDEST, shutil.get_terminal_size().columns))
    lines = drawing.lines(points, width, _HEIGHT) if len(points) > 1 else []
    return "\n".join([title, *((labels + dots).rstrip() for labels, dots in lines)])
