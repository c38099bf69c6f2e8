"""Follow the end of one job's log, and the curve of one of its metrics."""

import threading
import time
from typing import NamedTuple

from ..errors import HostError
from ..queue import curves
from ..queue.job import Job
from ..queue.ranking import is_counter
from ..queue.survey import Survey
from ..queue.work import Work
from ..remote import calls
from . import threads
from .feed import Feed

_LOG_BYTES = 1 << 16
_MOST_POINTS = 400
_SETTLE = 0.08  # A cursor that only passes a job asks nothing.
_LOG_EVERY = 1.0
_CURVE_EVERY = 2.0


class Seen(NamedTuple):
    """`log` is None until the host has answered."""

    log: bytes | None = None
    metric: str | None = None
    points: tuple[tuple[float, float], ...] = ()


def metric_names(work: Work, job: Job) -> list[str]:
    """The sweep's own comes first, and counters last."""
    own = work.request["metric"]["name"] if work.request["metric"] else None
    numeric = sorted((name for name, value in job.metrics.items() if type(value) in (int, float)), key=is_counter)
    return list(dict.fromkeys([own, *numeric] if own else numeric))


class Follower:
    """Each has its own thread, so a host that dies under one does not delay the next."""

    def __init__(self, feed: Feed, batch_id: str, number: int, metric: str | None) -> None:
        self._feed, self._batch_id, self._number, self._metric = feed, batch_id, number, metric
        self.seen = Seen()
        self._place: object = None
        self._offset, self._curve_due, self._curve_of = 0, 0.0, ("", 0, "")
        self._closed = threading.Event()
        threads.start(self._run, feed.say)

    def close(self) -> None:
        self._closed.set()

    def _run(self) -> None:
        pause, picture, survey = _SETTLE, None, None
        while not self._closed.wait(pause):
            pause, before = _LOG_EVERY, self.seen
            if survey is None or picture is not self._feed.picture:
                picture, survey = self._feed.picture, self._feed.survey()
            work = next((one.work for one in self._feed.picture.targets if one.id == self._batch_id), None)
            job = work and work.job(self._number)
            if not work or not job:
                continue
            try:
                self._read_log(survey, work, job)
            except HostError:
                continue  # The host's own line says so.
            if self.seen != before:
                self._feed.listener()
            self._read_curve(survey, work, job)

    def _read_log(self, survey: Survey, work: Work, job: Job) -> None:
        """By bytes and not by lines, since a progress bar makes one line of any length."""
        folder, row = work.locate(job.number)
        sessions = [one for one in work.sessions.get(folder, []) if one not in survey.errors]
        if not sessions:
            return
        # Over NFS, the other hosts see the log late.
        session = min(sessions, key=lambda one: one.host.name != row.get("host"))
        attempt = max(1, job.attempt - (job.state == "queued"))
        where = work.id, job.number, 0, attempt
        size = session.call(calls.outputs.log, *where, offset=0, tail=0)["size"]
        log = self.seen.log or b""
        if self._place != (folder, attempt) or not 0 <= size - self._offset <= _LOG_BYTES:
            self._place, self._offset, log = (folder, attempt), max(0, size - _LOG_BYTES), b""
        if size > self._offset:
            reply = session.call(calls.outputs.log, *where, offset=self._offset, tail=None)
            self._offset, log = reply["offset"], (log + reply["payload"])[-_LOG_BYTES:]
        self.seen = self.seen._replace(log=log)

    def _read_curve(self, survey: Survey, work: Work, job: Job) -> None:
        name = self._metric or next(iter(metric_names(work, job)), None)
        is_due = job.state == "running" and time.monotonic() >= self._curve_due
        if name is None or not (is_due or self._curve_of != (name, job.attempt, job.state)):
            return
        found = curves.series(survey, work, [job.number], [name], _MOST_POINTS)
        self._curve_due = time.monotonic() + _CURVE_EVERY
        if job.number in found or work.locate(job.number)[0] in {one.folder for one in survey.answered()}:
            self._curve_of = name, job.attempt, job.state
            points = found.get(job.number, {}).get(name, [])
            self.seen = self.seen._replace(metric=name, points=tuple((x, y) for x, y in points))
            self._feed.listener()
