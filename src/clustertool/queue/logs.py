"""A job's output, byte for byte."""

from collections.abc import Iterator

from ..errors import Error, HostError, UsageError
from ..remote import calls
from ..remote.session import Session
from .control import report_trouble
from .survey import Survey
from .watch import Watch
from .work import Target, Work


class Reader:
    """Reads one attempt's log, from whichever host has it, and remembers how far it got."""

    def __init__(self, survey: Survey, number: int, rank: int, attempt: int, tail: int | None) -> None:
        self._survey, self._number, self.attempt, self._tail = survey, number, attempt, tail
        self._rank, self._offset = rank, 0
        self.exists = False

    def more(self, work: Work) -> Iterator[bytes]:
        for session in self._sources(work):
            end = None
            while end is None or self._offset < end:
                reply = session.call(
                    calls.outputs.log, work.id, self._number, self._rank, self.attempt, self._offset, self._tail
                )
                if not reply["exists"]:
                    break
                self.exists, self._offset, self._tail = True, reply["offset"], None
                # Stop at the size seen first, or a talkative job would keep us for ever.
                end = reply["size"] if end is None else min(end, reply["size"])
                yield reply["payload"]
            if end is not None:
                return

    def _sources(self, work: Work) -> list[Session]:
        """The host that writes the log comes first: over NFS, the others see it late."""
        folder, row = work.locate(self._number)
        sessions = [one for group in work.sessions.values() for one in group if one not in self._survey.errors]
        return sorted(sessions, key=lambda one: (one.folder != folder, one.host.name != row.get("host")))


def read(survey: Survey, work: Work, number: int, rank: int, attempt: int | None, tail: int | None) -> Iterator[bytes]:
    """The log of this attempt, or of the latest that started."""
    job = work.job(number)
    if job is None:
        raise Error(f"the log of {work.job_id(number)} is out of reach. {'; '.join(map(str, survey.errors.values()))}")
    if attempt and attempt > job.attempt:
        raise UsageError(f"{job.id} has no attempt {attempt}. Its latest is {job.attempt}")
    earlier = range(work.first_attempt(number), job.attempt) if not attempt and tail is None else range(0)
    for candidate in [*earlier, job.attempt] if earlier else []:
        yield from Reader(survey, number, rank, candidate, None).more(work)
    if earlier:
        return
    for candidate in [attempt] if attempt else [job.attempt, job.attempt - 1][: job.attempt]:
        reader = Reader(survey, number, rank, candidate, tail)
        yield from reader.more(work)
        if reader.exists:
            return
    if work.request["environment"]:
        yield from Reader(survey, number, 0, 0, tail).more(work)
    if rank and survey.errors:
        raise Error(f"the log of rank {rank} is out of reach. {'; '.join(map(str, survey.errors.values()))}")
    survey.fleet.notify(f"{job.id} has no log. It is {job.state}" + (f": {job.reason}" if job.reason else ""))


def follow(
    survey: Survey, work: Work, number: int, rank: int, tail: int | None, attempt: int | None = None
) -> Iterator[bytes]:
    """Go on until the job has ended, through further attempts and broken connections."""
    watch = Watch(survey, [Target(work, [number])])
    reader, build = None, Reader(survey, number, 0, 0, None)
    while True:
        [target] = watch.poll()
        report_trouble(watch)
        job = target.work.job(number)
        if job:
            first = target.work.first_attempt(number) if tail is None else job.attempt
            reader = reader or Reader(survey, number, rank, attempt or first, tail)
            try:
                # As notes, so that stdout holds the job's own output alone.
                is_building = work.request["environment"] and not job.started_at
                for line in (
                    b"".join(build.more(target.work) if is_building else []).decode(errors="replace").splitlines()
                ):
                    survey.fleet.notify(line.removeprefix("ct: "))
                while reader.attempt < job.attempt:
                    yield from reader.more(target.work)
                    reader = Reader(survey, number, rank, reader.attempt + 1, None)
                    survey.fleet.notify(f"{job.id} goes on with attempt {reader.attempt}")
                for data in reader.more(target.work) if job.state != "queued" else []:
                    watch.stay_alert(bool(data))
                    yield data
                if (job.has_ended and not target.has_guests()) or watch.is_stuck(target):
                    return
            except HostError as error:
                survey.fleet.notify(f"{error}. Still trying")
            if job.state == "queued" and job.reason and not target.work.is_about_to_start(number):
                survey.fleet.notify(f"{job.id} is queued. {job.reason}")
        watch.pause(0.5)
