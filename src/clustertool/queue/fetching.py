"""Bring a job's or sweep's logs and files to the laptop, and write down what they came from."""

import contextlib
import os
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from ..config import secrets
from ..errors import Error, FileError, HostError, UsageError
from ..host.calls.outputs import SHARED, Listing
from ..remote import calls, fanout
from ..sync import fetched
from ..sync.fetched import FetchFolder, Received
from ..sync.mirror import by_cause, some
from . import curves, manifest, ranking
from .gangs import is_gang
from .manifest import Manifest
from .repair import session_per_folder
from .survey import Survey
from .work import Target

_MOST_POINTS = 1000
_PLAIN = re.compile(r"(?i)-?[\d.]{1,6}(e-?\d+)?|true|false")  # Any other value could be a secret.


class Fetched(NamedTuple):
    folder: str
    files: int
    bytes: int
    errors: list[HostError]


def fetch(survey: Survey, target: Target, folder: str, dry_run: bool, only: Sequence[str], best: int | None) -> Fetched:
    """`only` and `best` limit the files. The manifest has every trial all the same."""
    fetch = _Fetch(survey, target, only, _best(survey, target, best) if best and target.is_sweep else target.numbers)
    if dry_run:
        fetched.check(folder, target.id)
        listings, errors = fanout.each(fetch.by_folder, fetch.listing)
        sizes = [file[1] for listing in listings.values() for entry in listing["jobs"] for file in entry["files"]]
        return Fetched(folder, len(sizes), sum(sizes), list(errors.values()))
    try:
        with fetched.claim(folder, target.id, survey.fleet.notify) as place:
            return fetch.into(place)
    except OSError as error:
        problem = f"cannot write to {folder}: {error.strerror}"
        raise Error(f"{problem}. Nothing is lost; mend that, and fetch again") from None


def _best(survey: Survey, target: Target, count: int) -> list[int]:
    """In the order of `ct results`."""
    name, goal = target.metric
    if not name:
        raise UsageError(f"--best: {target.id} names no metric. Look at `ct results`, and fetch those trials as ID.N")
    if target.work.unheard():
        raise Error(f"--best: {', '.join(target.work.unheard())} did not answer, and may have the best trial")
    jobs = [job for job in ranking.best_first(target.jobs(), name, goal) if ranking.score(job, name) is not None][
        :count
    ]
    if not jobs:
        raise Error(f"--best: no trial of {target.id} has a value of {name}")
    survey.fleet.notify(f"the best by {name}: {some([job.id for job in jobs])}")
    return [job.number for job in jobs]


def _fits(path: str, patterns: Sequence[str]) -> bool:
    """A pattern may stand for any run of a path's names, so a folder's brings all in it."""
    return any(fnmatchcase(f"/{path}/", f"*/{one.removeprefix('./').strip('/')}/*") for one in patterns)


class _Fetch:
    def __init__(self, survey: Survey, target: Target, only: Sequence[str], numbers: list[int] | None) -> None:
        self._only, self._numbers = only, numbers
        self._partial: set[tuple[str, int]] = set()  # The jobs, with their folders, of which files are left out.
        self._survey, self._fleet, self._target, self._work = survey, survey.fleet, target, target.work
        self.by_folder = session_per_folder(target.work, survey.answered())
        self._listings: dict[str, Listing] = {}

    def listing(self, source: str) -> Listing:
        reply = self.by_folder[source].call(calls.outputs.listing, batch_id=self._work.id, jobs=self._numbers)
        for entry in reply["jobs"] if self._only else []:
            chosen = [file for file in entry["files"] if _fits(file[0], self._only)]
            self._partial |= {(source, entry["job"])} if len(chosen) < len(entry["files"]) else set()
            entry["files"] = chosen
        return self._listings.setdefault(source, reply)

    def into(self, place: FetchFolder) -> Fetched:
        def bring(source: str) -> Received:
            entries = self.listing(source)["jobs"]
            session, homes = self.by_folder[source], {one["job"]: self._home(source, one["job"]) for one in entries}
            return place.bring(session, entries, homes, self._fleet.progress(session.host.name))

        received, failures = fanout.each(self.by_folder, bring)
        errors = [*failures.values(), *(error for one in received for error in self._report(one, received[one]))]
        if cleaned := sorted(number for one in self._listings.values() for number in one["cleaned"]):
            self._fleet.notify(f"`ct clean` has removed the files of {some([*map(self._work.job_id, cleaned)])}")
        if self._only and not any(entry["files"] for one in self._listings.values() for entry in one["jobs"]):
            self._fleet.notify(f"no file of {self._target.id} fits --only {' or '.join(self._only)}")
        if not errors and not self._work.unheard() and not self._only and self._numbers == self._target.numbers:
            place.forget_the_rest()
        self._write_manifest(place.path)
        place.vouch_for(manifest.NAME)
        unread = {source: error for source in received if (error := self._survey.errors.get(self.by_folder[source]))}
        errors += unread.values()  # The manifest lacks their curves.
        marks = {source: self._marks(source, received[source]) for source in received if source not in unread}
        place.marks |= {mark for found in marks.values() for _, mark in found}
        place.save()
        # Only now may `clean` take the hosts' copies.
        errors += fanout.each(
            marks, lambda source: self.by_folder[source].call(calls.outputs.mark_fetched, self._work.id, marks[source])
        )[1].values()
        files, size = sum(one.files for one in received.values()), sum(one.bytes for one in received.values())
        return Fetched(place.path, files, size, errors)

    def _home(self, source: str, number: int) -> str:
        host = self._work.hosts_of(source)[0]
        if number == SHARED:
            return f"shared-on-{host}"
        path = str(number) if self._target.is_sweep else ""
        # A job that has moved on leaves its earlier attempts behind. Their files must not replace the latest's.
        aside = f"{'on' if is_gang(self._work) else 'earlier-on'}-{host}"
        return path if self._work.locate(number)[0] == source else os.path.join(path, aside)

    def _report(self, source: str, result: Received) -> list[HostError]:
        host, missed = self.by_folder[source].host.name, result.missed
        if result.set_aside:
            self._fleet.notify(f"what was made or changed here is kept as {some(result.set_aside)}")
        gone = [] if self._target.has_ended() else result.gone
        if gone:
            self._fleet.notify(f"{host}: the job removed {some(gone)} before it could be read")
        missed = {path: cause for path, cause in missed.items() if path not in gone}
        return [HostError(host, f"did not bring {text}") for text in by_cause(missed)]

    def _marks(self, source: str, result: Received) -> list[tuple[int, str]]:
        """The manifest must have a job's outcome before its records may go."""
        marks = []
        for entry in self._listings[source]["jobs"]:
            job = self._target if entry["job"] == SHARED else Target(self._work, [entry["job"]])
            if entry["job"] in result.whole and job.has_ended() and (source, entry["job"]) not in self._partial:
                marks.append((entry["job"], entry["fingerprint"]))
        return marks

    def _write_manifest(self, folder: str) -> None:
        """What an earlier fetch wrote of a job stays, if its host was not heard or has lost it."""
        now = Manifest.of(self._target)
        earlier = now._replace(jobs=[])
        with contextlib.suppress(FileError):
            earlier = manifest.read(folder) if os.path.exists(os.path.join(folder, manifest.NAME)) else earlier
        jobs = {job.number: job for job in earlier.jobs}
        for job in now.jobs:
            old = jobs.setdefault(job.number, job)
            # While we waited for another fetch, that may have seen the job's end.
            is_behind = old.has_ended and not job.has_ended and old.attempt >= job.attempt
            jobs[job.number] = old if is_behind or self._work.locate(job.number)[0] in self._work.gone else job
        env = {name: value for listing in self._listings.values() for name, value in listing["env"].items()}
        known = [value for name, value in env.items() if secrets.is_secret(name, value)]
        known += [value for path in self._fleet.config.files for value in secrets.in_file(path)]
        plain = {name: value if _PLAIN.fullmatch(value) and value not in known else None for name, value in env.items()}
        ordered = [jobs[number] for number in sorted(jobs)]
        record = now._replace(jobs=ordered, env={**earlier.env, **plain}, extremes=earlier.extremes)
        read = curves.read(self._survey, self._work, [job.number for job in now.jobs], None, _MOST_POINTS)
        series = {self._work.job_id(number): one["series"] for number, one in read.items()}
        series = {job_id: one for job_id, one in {**earlier.curves, **series}.items() if one}
        record = record._replace(curves=series, summaries={**earlier.summaries, **now.summaries})
        manifest.write(folder, record.completed(read), known)
