"""How one job's metrics went, for `ct curves`."""

from collections.abc import Sequence
from typing import NamedTuple, TypedDict

from ..errors import Error, UsageError
from ..host.metrics.reports import counter
from ..queue import curves, lookup
from ..queue.fleet import Fleet
from .goals import nearest

MOST_POINTS = 50_000


class Point(TypedDict):
    step: float
    value: float


class Course(NamedTuple):
    id: str
    series: dict[str, list[Point]]


def of(fleet: Fleet, reference: str, names: Sequence[str], most_points: int = MOST_POINTS) -> Course:
    """With no names, every metric but the counters."""
    survey, [target] = lookup.find(fleet, [reference])
    work = target.work
    if not target.numbers and work.count > 1:
        raise UsageError(
            f"{work.id} has {work.count} trials. Name one, as in `ct curves {work.id}.1`, or see them all with "
            f"`ct results {work.id} --html FILE`"
        )
    [number] = target.numbers or [1]
    job_id, job, (folder, _) = work.job_id(number), work.job(number), work.locate(number)
    found = curves.read(survey, work, [number], list(names) or None, most_points).get(number)
    if found is None and (job is None or folder in work.gone or survey.errors):
        troubles = [*map(str, survey.errors.values()), *survey.problems] or [
            "its host no longer has it, or was not asked"
        ]
        raise Error(f"the metrics of {job_id} cannot be read: {'; '.join(troubles)}")
    series, last = (found["series"], found["last"]) if found else ({}, {})
    for text in found["warnings"] if found else []:
        fleet.notify(f"{job_id}: {text}")
    for name in names:
        if name in last and name not in series:
            raise UsageError(f'"{name}" has no curve, since {job_id} gave it as a summary or as text: {last[name]}')
        if name not in series:
            yet = "" if job and job.has_ended else " yet"
            raise UsageError(f'{job_id} has not reported "{name}"{yet}. {nearest(name, list(last))}')
    chosen = names or [name for name in series if not counter(name)] or list(series)
    return Course(job_id, {name: [Point(step=x, value=y) for x, y in series[name]] for name in chosen})
