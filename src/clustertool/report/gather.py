"""Bring together what `results` compares, from the hosts and from folders that `fetch` filled."""

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..errors import UsageError
from ..host.job import metrics
from ..host.state.batch import log_name, metrics_name
from ..jobs import Jobs, Listing
from ..queue import curves, lookup, manifest
from ..queue.curves import Summarised
from ..queue.fleet import Fleet
from ..queue.job import Job
from ..queue.manifest import Manifest
from ..queue.survey import Survey
from ..queue.work import Target
from .query import Query
from .sheet import Sheet

Source = str | os.PathLike[str]


class Gathered(NamedTuple):
    """The listing's targets are those on hosts. `fetched` are the other records."""

    sheet: Sheet
    fetched: list[Manifest]
    survey: Survey | None
    listing: Listing


def is_folder(source: Source) -> bool:
    return not isinstance(source, str) or manifest.is_folder(source)


def gather(sources: Sequence[Source], query: Query, hosts: tuple[Fleet, Jobs] | None) -> Gathered:
    """Folders need no `hosts`."""
    found = {source: _from_folder(os.fspath(source), query) for source in sources if is_folder(source)}
    fetched, survey, listing = list(found.values()), None, Listing([], [], [])
    references = [str(source) for source in dict.fromkeys(sources) if source not in found]
    if references and hosts:
        survey, targets = lookup.find(hosts[0], references)
        found.update(zip(references, _from_hosts(survey, targets, query), strict=True))
        listing = hosts[1].listing(survey, targets)
    gaps = [_gap(record) for record in fetched if len(record.jobs) < record.total]
    listing = listing._replace(troubles=listing.troubles + gaps)
    try:
        return Gathered(Sheet.of([found[one] for one in dict.fromkeys(sources)], query), fetched, survey, listing)
    except UsageError as error:
        if listing.troubles:  # The name that nobody knows may be on the host that is away.
            raise UsageError("; ".join([*listing.troubles, str(error)])) from None
        raise


def _from_hosts(survey: Survey, targets: list[Target], query: Query) -> list[Manifest]:
    """A job's row has the last values that were known at its end. Anything more takes a look at its files."""
    records = []
    for target in targets:
        record, work = Manifest.of(target), target.work
        whole = {job.id for job in record.jobs if work.locate(job.number)[1].get("has_all_metrics")}
        numbers = [job.number for job in record.jobs if _must_be_read(job, query, job.id in whole)]
        record = record.completed(curves.summaries(survey, work, numbers)) if numbers else record
        for name in _unreported(record, query):
            record = record.completed(curves.summaries(survey, work, [job.number for job in record.jobs], name), name)
        records.append(record)
    return records


def _from_folder(path: str, query: Query) -> Manifest:
    """The first release's manifests have no extremes, and one printed metric at most. The logs beside them have all."""
    record = manifest.read(path)
    folder = os.path.dirname(path) if os.path.isfile(path) else path

    def read(jobs: list[Job], wanted: str | None) -> Iterator[tuple[int, Summarised]]:
        for job in jobs:
            home = os.path.join(folder, str(job.number) if job.id != record.id else "")
            logs = [(metrics_name(attempt), log_name(attempt)) for attempt in range(job.attempt, 0, -1)]
            files = [metrics.Files(f"{home}/logs/{own}", f"{home}/logs/{log}", home) for own, log in logs]
            if readers := [metrics.Reader(one, wanted, 1) for one in files if os.path.isfile(one.log)]:
                yield job.number, metrics.progress(readers, [], 1)

    unread = [job for job in record.jobs if job.id not in record.extremes and _must_be_read(job, query, False)]
    record = record.completed(dict(read(unread, record.metric)))
    for job in (job for job in unread if query.summary == "best" and job.metrics and job.id not in record.extremes):
        problem = f"{folder} has neither the best values of {job.id} nor its logs"
        raise UsageError(f"--summary best: {problem}. Run `ct fetch {record.id} {folder}` again")
    for name in _unreported(record, query):
        record = record.completed(dict(read(record.jobs, name)), name)
    return record


def _unreported(record: Manifest, query: Query) -> list[str]:
    """A name such as "Error (%)" is found only when it is looked for."""
    return [
        name for name in query.metrics if name != record.metric and all(name not in job.metrics for job in record.jobs)
    ]


def _must_be_read(job: Job, query: Query, has_all_metrics: bool) -> bool:
    return bool(job.started_at or job.metrics) and (
        query.summary == "best" or bool(query.metrics and not has_all_metrics)
    )


def _gap(record: Manifest) -> str:
    unheard = record.total - len(record.jobs)
    verb, hosts = ("is", "its host") if unheard == 1 else ("are", "their hosts")
    return f"{unheard:,} of the trials {verb} left out, since `ct fetch` did not hear {hosts}. Fetch {record.id} again"
