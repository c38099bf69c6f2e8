"""Which code an attempt of a job ran, and bringing that back."""

import os
from typing import TYPE_CHECKING, NamedTuple, TypedDict

from ..errors import Error, HostError, UsageError
from ..host.files import store
from ..host.state import plan
from ..host.state.schema import Changes, Summary
from ..remote import calls
from ..remote.session import Session
from ..sync import thaw
from ..sync.mirror import some
from .job import Job
from .repair import session_per_folder
from .survey import Survey
from .work import Target

if TYPE_CHECKING:
    from ..host.calls.origin import Ran


class CheckedOut(TypedDict):
    """As `ct checkout --json` prints it."""

    id: str
    attempt: int
    dir: str
    files: int
    bytes: int


class Origin(NamedTuple):
    """One attempt of `job`, which may stand for its whole sweep. `ran` is None if it has not begun.

    `sessions` has one for each state folder that answered, and first the one where it ran.
    """

    target: Target
    job: Job
    attempt: int
    changes: Changes
    ran: "Ran | None"
    sessions: list[Session]

    @property
    def request(self) -> Summary:
        return plan.changed(self.target.work.request, self.changes)

    def snapshot(self) -> tuple[store.Snapshot, Session]:
        """Its code, and a host that has it."""
        name, git = self.request["snapshot"], self.request["git"]
        if not name:
            at = f" It was submitted at commit {git['commit']}" if git and git["commit"] else ""
            at += ", with changes that were not committed" if at and git and git["dirty"] else ""
            raise UsageError(f"{self.target.id} ran in the host's project folder, so no copy of its code was kept.{at}")
        return frozen(self.sessions, name)


def frozen(sessions: list[Session], name: str) -> tuple[store.Snapshot, Session]:
    errors = []
    for session in sessions:
        try:
            return thaw.record(session, name), session
        except HostError as error:
            errors.append(error)
    raise Error("; ".join(map(str, errors)) or "none of its hosts answered")


def find(survey: Survey, target: Target, attempt: int | None) -> Origin:
    """With no `attempt`, the latest that began. A sweep's is that of its first trial that did."""
    work, jobs = target.work, target.jobs()
    if not jobs or target.counts()["unknown"]:
        raise _out_of_reach(survey, f"{'a part of ' * bool(jobs)}{target.id}")
    if target.is_sweep and attempt:
        raise UsageError(f"--attempt is for one job, and {target.id} is a sweep. Name a trial, such as {jobs[0].id}")
    if len(by_code := {job.code: job.id for job in reversed(jobs)}) > 1:
        raise UsageError(
            f"the trials of {target.id} do not all have the same code, since `ct retry --new-code`. "
            f"Name one, such as {' or '.join(sorted(by_code.values()))}"
        )
    job = next((job for job in jobs if job.started_at), jobs[0])
    if attempt and attempt > job.attempt:
        raise UsageError(f"{job.id} has no attempt {attempt}. Its latest is {job.attempt}")
    folder, row = work.locate(job.number)
    begun = job.attempt - ("host" not in row)
    attempt = attempt or (job.attempt if target.is_sweep else begun) or 1
    answering = session_per_folder(work, survey.answered())
    sessions = sorted(answering.values(), key=lambda session: session.folder != folder)
    if not sessions:
        raise _out_of_reach(survey, job.id)
    if attempt > begun:
        return Origin(target, job, attempt, row.get("changes", {}), None, sessions)
    replies = ((session.call(calls.origin.attempt, work.id, job.number, attempt), session) for session in sessions)
    found = [(ran, session) for ran, session in replies if ran]
    if not found:
        raise _out_of_reach(survey, f"attempt {attempt} of {job.id}")
    # One that never started there may have moved, and kept its number.
    ran, first = max(found, key=lambda pair: pair[0]["turn"])
    sessions.sort(key=lambda session: session is not first)
    return Origin(target, job, attempt, ran["claim"].get("changes", {}), ran, sessions)


def check_out(survey: Survey, target: Target, attempt: int | None, folder: str, dry_run: bool) -> CheckedOut:
    if not folder or (os.path.lexists(folder) and not os.path.isdir(folder)):
        raise UsageError(f'"{folder}" is no folder. Name a new or an empty one')
    if os.path.isdir(folder) and os.listdir(folder):
        raise UsageError(f"{folder} is not empty, and nothing in it was touched. Name a new or an empty folder")
    origin, notify = find(survey, target, attempt), survey.fleet.notify
    record, session = origin.snapshot()
    if not dry_run:
        thaw.unpack(session, record, folder)
    if origin.job.code != origin.request["snapshot"]:
        notify(f"this is the code of attempt {origin.attempt}. Attempt {origin.job.attempt} has other code")
    if origin.ran and origin.ran["added"]:
        notify(
            f"{origin.ran['member']['name']} added {some(sorted(origin.ran['added']))}, which is not part of the code"
        )
    sizes = [file[2] for file in record["files"]]
    return CheckedOut(id=target.id, attempt=origin.attempt, dir=folder, files=len(sizes), bytes=sum(sizes))


def _out_of_reach(survey: Survey, what: str) -> Error:
    causes = "; ".join([*map(str, survey.errors.values()), *survey.problems])
    return Error(f"{what} is out of reach. {causes or 'Its host was not asked, or no longer has its records'}")
