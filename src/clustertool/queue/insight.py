"""Why jobs died, and where a running one's ranks are."""

import re
from typing import TYPE_CHECKING

from ..errors import Error, HostError, UsageError
from ..host.state.codes import Cause
from ..host.why.facts import Why
from ..remote import calls, fanout
from .job import Job
from .repair import session_per_folder
from .survey import Survey
from .work import Target, Work

if TYPE_CHECKING:
    from ..host.debug.stacks import Stack


_MOST_GROUPS = 10


def why(survey: Survey, target: Target) -> Why:
    """For a sweep, the verdict on its commonest failure."""
    jobs = target.jobs()
    if not target.is_sweep:
        if not jobs:
            raise Error(f"{target.id} is out of reach. {'; '.join(map(str, survey.errors.values()))}")
        return _explain(survey, target.work, jobs[0])
    groups: dict[object, list[Job]] = {}
    for job in (job for job in jobs if job.state in ("failed", "lost")):
        groups.setdefault((job.cause, re.sub(r"\d+(\.\d+)?|'.*'|\".*\"|/\S+", "", job.reason or "")), []).append(job)
    ordered = sorted(groups.values(), key=len, reverse=True)
    found = [_explain(survey, target.work, group[0]) for group in ordered[:_MOST_GROUPS]]
    found += [_bare(group[0].cause, group[0].reason) for group in ordered[_MOST_GROUPS:]]
    verdicts = [Why({**one, "jobs": [job.id for job in group]}) for one, group in zip(found, ordered, strict=True)]
    top = found[0] if found else _bare("none", f"no {target.noun} has failed")
    return {**top, "groups": verdicts}


def stacks(survey: Survey, target: Target) -> tuple[list["Stack"], list[HostError]]:
    from ..host.debug.stacks import by_rank

    jobs = [] if target.is_sweep else target.jobs()
    if jobs and jobs[0].stalled and jobs[0].has_ended:
        session = session_per_folder(target.work, survey.answered())[target.work.locate(jobs[0].number)[0]]
        survey.fleet.notify(f"{target.id} has ended. These are the stacks that were saved when it stalled")
        return session.call(calls.insight.saved_stacks, target.work.id, jobs[0].number, jobs[0].attempt)["ranks"], []
    job = one_running(target)
    hosts = [one for group in target.work.sessions.values() for one in group if job.node or one.host.name in job.hosts]
    replies, errors = fanout.each(
        hosts[:1] if job.node else hosts,
        lambda one: one.call(calls.insight.take_stacks, batch_id=target.work.id, job=job.number),
    )
    ranks = [rank for reply in replies.values() for rank in reply["ranks"]]
    if not ranks:
        advice = (
            "It may still be starting. ct sees no Python that runs with -I, -E, -S, its own PYTHONPATH or CT_PROBE=0"
        )
        raise Error("; ".join(map(str, errors.values())) or f"{job.id} has no Python process to ask. {advice}")
    seen = {rank["rank"] for rank in ranks} - {None}
    if seen and not errors and (gone := sorted(set(range(job.ranks)) - seen)):
        survey.fleet.notify(f"rank {', '.join(map(str, gone))} has exited, or has no Python yet")
    return by_rank(ranks), list(errors.values())


def one_running(target: Target) -> Job:
    jobs = target.jobs()
    running = [job for job in jobs if job.state == "running"]
    if len(running) > 1:
        raise UsageError(f"{target.id} has {len(running)} running trials. Name one, such as {running[0].id}")
    if not running:
        state = jobs[0].state if len(jobs) == 1 else "not running"
        advice = f"`ct why {target.id}` tells how it ended" if target.has_ended() else "Try again once it runs"
        raise UsageError(f"{target.id} is {state}. {advice}")
    return running[0]


def _explain(survey: Survey, work: Work, job: Job) -> Why:
    has_failed = job.state in ("failed", "lost")
    if not has_failed and not job.stalled and (job.has_ended or job.attempt == 1):
        hint = f". `ct stacks {job.id}` shows where" if job.state == "running" else f": {job.reason}" * bool(job.reason)
        hint += "".join(f", but {text}" for text in job.warnings[:1])
        return _bare("none", f"{job.id} {'is' if job.state != 'succeeded' else 'has'} {job.state}{hint}")
    folder, row = work.locate(job.number)
    session = session_per_folder(work, survey.answered()).get(folder)
    if session is None:
        return _bare(job.cause, job.reason)
    return session.call(calls.insight.explain, work.id, job.number, row["turn"], job.attempt)


def _bare(cause: "Cause | None", summary: str | None) -> Why:
    return Why(cause=cause or "unknown", rank=None, host=None, summary=summary or "", evidence=[], fix="")
