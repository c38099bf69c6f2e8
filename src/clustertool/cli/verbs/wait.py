import sys
import time
from argparse import Namespace
from collections import Counter

from ...cluster import Cluster
from ...errors import TimedOut
from ...jobs import Listing
from ...queue import forecast
from ...queue.ranking import cautions
from ...queue.work import Target
from .. import console, flags
from ..console import note
from ..views import counts_text, print_jobs_json, report_troubles, tally

EXAMPLE = "ct wait grid --timeout 2h"

_FAILURES_SHOWN = 3
_LINE_EVERY = 10.0


def configure(parser: flags.Parser) -> None:
    parser.add_argument("ids", metavar="ID", nargs="+", help="jobs or sweeps")
    parser.flag(
        "--timeout", type=flags.seconds_or_duration, metavar="T", help="give up after this long, with exit code 124"
    )


def run(args: Namespace, cluster: Cluster) -> int:
    return wait_and_report(cluster, args.ids, args.timeout, args.json)


def wait_and_report(cluster: Cluster, ids: list[str], timeout: float | None, as_json: bool) -> int:
    listing, timed_out = cluster.work.await_ends(ids, timeout, Progress())
    console.clear_status()
    if as_json:
        print_jobs_json(listing)
    if timed_out:
        raise TimedOut(f"the time ran out, with {tally(_total(listing.targets))}. The jobs go on")
    return conclude(listing)


def conclude(listing: Listing, warns: bool = True) -> int:
    """Say how each ended. 0 if all succeeded."""
    report_troubles(listing)
    for target in listing.targets:
        bad = [job for job in target.jobs() if job.state in ("failed", "lost") or not target.is_sweep]
        for job in bad[:_FAILURES_SHOWN]:
            note(f"{job.id} {job.state}" + (f": {job.reason}" if job.reason and job.state != "stopped" else ""))
        if any(job.cause and job.started_at for job in bad):
            note(f"`ct why {target.id}` gives the evidence and the fix")
        for text in cautions(target.jobs()) if warns else []:
            note(text)
        if target.is_sweep:
            note(f"{target.id}: {counts_text(target)}")
        elif target.diverged():
            note(f"{target.id} diverged: its metric ended as NaN or infinite")
    return 0 if all(target.outcomes() == {"succeeded"} for target in listing.targets) else 1


class Progress:
    """One changing line on a terminal. Elsewhere, a line now and then."""

    def __init__(self) -> None:
        self._text, self._when = "", time.monotonic() - _LINE_EVERY + 2

    def __call__(self, targets: list[Target]) -> None:
        counts = _total(targets)
        text = tally(counts)
        places = [target.work.place(number) for target in targets for number in target.numbers or [0]]
        if not counts["running"] and (place := min(filter(None, places), default=None)):
            text += f", place {forecast.place_text(place)} in the queue"
        if counts["queued"] and not counts["running"]:
            text += f". {next(filter(None, (target.waiting_reason() for target in targets)), '')}"
        if console.is_fancy(sys.stderr):
            console.show_status(text + _estimate(targets))
        elif (
            text != self._text
            and time.monotonic() - self._when >= _LINE_EVERY
            and (counts["queued"] or counts["running"])
        ):
            note(text + _estimate(targets))
            self._text, self._when = text, time.monotonic()


def _estimate(targets: list[Target]) -> str:
    """Of the last one's end, if each has one."""
    lefts = [forecast.seconds_left(target, is_watched=True) for target in targets if not target.has_ended()]
    return f"; {forecast.about(max(left or 0 for left in lefts))} left" if lefts and None not in lefts else ""


def _total(targets: list[Target]) -> Counter[str]:
    return sum((target.details() for target in targets), Counter())
