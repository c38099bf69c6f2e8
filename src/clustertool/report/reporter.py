"""Gather the curves and failures that the page shows, from the hosts or from folders that `fetch` filled."""

from ..errors import Error
from ..host.state.codes import Cause
from ..host.why.facts import Why
from ..queue import curves, insight
from ..queue.job import Job
from ..queue.manifest import Curves, Manifest, left_out
from ..queue.survey import Survey
from ..queue.work import Target
from . import packing, remarks
from .page import MOST_DRAWN, metrics_of, render
from .sheet import Sheet


def page(sheet: Sheet, records: list[Manifest], survey: Survey | None, targets: list[Target]) -> str:
    """`records` has one for every ID given, and `targets` only those that are on hosts."""
    started = [job for job in sheet.ranked if job.started_at or job.attempt > 1][:MOST_DRAWN]
    places = {job_id: place for place, group in enumerate(sheet.groups) for job_id in group.trials}
    metrics, ids = metrics_of(sheet), sorted((job.id for job in started), key=lambda one: places.get(one, len(places)))
    points = packing.points(ids, len(metrics))
    stored = {job_id: one for record in records for job_id, one in record.curves.items()}
    found = {job.id: stored[job.id] for job in started if job.id in stored}
    failed = {job.id: job for job in sheet.ranked if job.state in ("failed", "lost")}
    failures: list[Why] = []
    notes: list[str] = []
    if survey:
        found |= _curves(survey, targets, started, metrics, points)
        for target in targets:
            try:
                failures += _explained(survey, target, failed)
            except Error as error:
                survey.fleet.notify(str(error))
                notes.append(str(error))
        notes += [*map(str, survey.errors.values()), *survey.problems]
    if unknown := sum(record.total - len(record.jobs) for record in records):
        notes.append(left_out(unknown))
    failures += _as_recorded(list(failed.values()))
    notes += remarks.cautions(sheet) + remarks.hints(sheet, sheet.shown_metrics(1))
    return render(sheet, records, packing.pack(found, metrics, points), failures, notes)


def _curves(
    survey: Survey, targets: list[Target], jobs: list[Job], metrics: list[str], points: dict[str, int]
) -> dict[str, Curves]:
    """Each job is asked for once, since its host reads all its files whichever names are wanted."""
    found: dict[str, Curves] = {}
    for work in {target.work.id: target.work for target in targets}.values():
        for most in set(points.values()):
            numbers = [job.number for job in jobs if job.id == work.job_id(job.number) and points[job.id] == most]
            for number, some in curves.series(survey, work, numbers, metrics, most).items():
                found[work.job_id(number)] = some
    return found


def _explained(survey: Survey, target: Target, failed: dict[str, Job]) -> list[Why]:
    """Takes the jobs that it explains out of `failed`."""
    jobs = target.jobs()
    if not any(job.id in failed for job in jobs):
        return []
    if any(target.work.locate(job.number)[0] in target.work.gone for job in jobs):
        return []
    verdict = insight.why(survey, target)
    groups = verdict.get("groups", [verdict])
    for group in groups:
        group["jobs"] = [one for one in group.get("jobs", [target.id]) if failed.pop(one, None)]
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
