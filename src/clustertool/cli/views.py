"""Jobs as JSON and as text, for all the verbs that show them."""

import functools
import time
from collections import Counter

from ..host.job.brief import Brief
from ..jobs import Listing
from ..queue import forecast
from ..queue.job import Job
from ..queue.work import EARLY, Target
from .console import note, print_json
from .table import span

_STATES = ("running", "queued", "succeeded", "failed", "lost", "stopped", EARLY, "unknown")


def job_json(job: Job) -> dict[str, object]:
    fields = job._asdict()
    fields.update(submitted_at=_iso(job.submitted_at), started_at=_iso(job.started_at), ended_at=_iso(job.ended_at))
    return fields


def print_jobs_json(listing: Listing, jobs: list[Job] | None = None, **more: object) -> None:
    jobs = listing.jobs() if jobs is None else jobs
    print_json({"jobs": [job_json(job) for job in jobs], "unreachable": listing.unreachable, **more})


def sweeps_json(listing: Listing) -> list[dict[str, object]]:
    """Those that the listing has, whole or in part."""
    works = {target.work.id: target.work for target in listing.targets if target.work.request["is_sweep"]}
    return [{"id": one.id, "name": one.name, "eta": _iso(forecast.eta(one))} for one in map(Target, works.values())]


def report_troubles(listing: Listing) -> int:
    """Returns the exit code that they call for."""
    for trouble in listing.troubles:
        note(trouble)
    return 1 if listing.troubles else 0


def tally(counts: Counter[str]) -> str:
    return ", ".join(f"{counts[state]:,} {state}" for state in _STATES if counts[state])


def counts_text(target: Target) -> str:
    return target.with_remarks(tally(target.details()))


def state_text(job: Job) -> str:
    return EARLY if job.stopped_early else job.state


def run_time(job: Job | Brief) -> str:
    return "" if job.seconds is None else span(job.seconds)


def _iso(when: float | None) -> str | None:
    return None if when is None else f"{_minute(int(when // 60))}:{int(when % 60):02}.{int(when % 1 * 1000):03}+00:00"


@functools.cache
def _minute(minutes: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M", time.gmtime(minutes * 60))
