"""Gather what `ct results` shows, from the hosts or from a folder that `fetch` filled."""

from ..cluster import Cluster
from ..errors import Error
from ..host.state.codes import Cause
from ..host.why.facts import Why
from ..jobs import Listing
from ..queue import curves, insight, lookup, ranking
from ..queue.job import Job
from ..queue.manifest import Manifest, left_out
from ..queue.survey import Survey
from ..queue.work import Target
from .sheet import Query, Sheet

_POINTS_IN_ALL = 120_000
_POINTS_IN_ONE = 500


def page_from_hosts(cluster: Cluster, reference: str, query: Query) -> tuple[str, Sheet, Listing]:
    survey, [target] = lookup.find(cluster.fleet, [reference])
    record, listing = Manifest.of(target), cluster.work.listing(survey, [target])
    sheet = Sheet.of(record, query)
    numbers, points = _drawn(sheet)
    found = curves.read(survey, target.work, numbers, sheet.metric, points) if sheet.metric else {}
    notes = list(listing.troubles)
    try:
        failures = _explained(survey, target, _failed(sheet))
    except Error as error:
        cluster.fleet.notify(str(error))
        failures, notes = _as_recorded(_failed(sheet)), [*notes, str(error)]
    return _render(record, sheet, found, failures, notes), sheet, listing


def page_of(record: Manifest, sheet: Sheet) -> str:
    numbers, points = _drawn(sheet)
    every = {job.number: record.curves.get(job.id, {}).get(sheet.metric or "") for job in record.jobs}
    found = {number: curve[::-1][:: -(-len(curve) // points)][::-1] for number in numbers if (curve := every[number])}
    return _render(record, sheet, found, _as_recorded(_failed(sheet)), [])


def _drawn(sheet: Sheet) -> tuple[list[int], int]:
    """The trials that get a curve, and how many points each."""
    from . import page

    numbers = [job.number for job in sheet.ranked if job.started_at or job.attempt > 1][: page.MOST_DRAWN]
    return numbers, min(_POINTS_IN_ONE, _POINTS_IN_ALL // max(1, len(numbers)))


def _render(
    record: Manifest, sheet: Sheet, found: dict[int, list[list[float]]], failures: list[Why], notes: list[str]
) -> str:
    from . import page

    if unknown := record.total - len(record.jobs):
        notes.append(left_out(unknown))
    if len(sheet.ranked) > page.MOST_DRAWN:
        notes.append(f"The plots show the best {page.MOST_DRAWN:,} trials")
    return page.render(record.name, record.id, sheet, found, failures, notes + ranking.cautions(sheet.ranked))


def _failed(sheet: Sheet) -> list[Job]:
    return [job for job in sheet.ranked if job.state in ("failed", "lost")]


def _explained(survey: Survey, target: Target, failed: list[Job]) -> list[Why]:
    if not failed or any(target.work.locate(job.number)[0] in target.work.gone for job in target.jobs()):
        return _as_recorded(failed)
    verdict, ids = insight.why(survey, target), {job.id for job in failed}
    groups = verdict.get("groups", [verdict])
    for group in groups:
        group["jobs"] = [one for one in group.get("jobs", [target.id]) if one in ids]
    return [group for group in groups if group["jobs"]]


def _as_recorded(failed: list[Job]) -> list[Why]:
    """For when the logs are out of reach."""
    groups: dict[tuple[Cause | None, str | None], list[str]] = {}
    for job in failed:
        groups.setdefault((job.cause, job.reason), []).append(job.id)
    return [
        Why(cause=cause or "unknown", rank=None, host=None, summary=reason or "", evidence=[], fix="", jobs=ids)
        for (cause, reason), ids in groups.items()
    ]
