"""What the keys do on the hosts. Each returns what to tell, and lets no host that is down delay the others."""

import time

from ..errors import Error
from ..host.job.attempt import DEFAULT_GRACE
from ..host.why.facts import Why
from ..queue import control, insight
from ..queue.repair import session_per_folder
from ..queue.survey import Survey
from ..queue.work import Target
from .feed import Feed

_PATIENCE = 5.0


def stop(feed: Feed, target: Target) -> str:
    """First where the hosts answer, and then on the others, which may only be slow."""
    survey, target = _look(feed, target)
    _stop(feed, survey, target)
    if unheard := _unheard(survey, target):
        feed.say(f"{target.id}: waiting for {', '.join(unheard)}")
        survey.ask(survey.members(target.work), {"ids": [target.work.id]}, follow_up=False, rows=True, revive=False)
        target = Target(survey.works().get(target.work.id, target.work), target.numbers)
        _stop(feed, survey, target)
    if unheard := _unheard(survey, target):
        when = "they answer" if len(unheard) > 1 else "it answers"
        return f"{target.id}: jobs on {', '.join(unheard)} may still run. Stop them again when {when}"
    return f"{target.id} is stopped" + " on the chosen hosts" * survey.fleet.is_narrowed


def retry(feed: Feed, target: Target) -> str:
    survey, target = _look(feed, target)
    with feed.balancer.steering:
        jobs, released, errors = control.retry(survey, target)
    parts = [f"queued {len(jobs):,} again" if jobs else "there is no failed or lost job to retry", *map(str, errors)]
    parts += [f"released {', '.join(released)}"] if released else []
    parts += [f"{', '.join(unheard)} did not answer"] if (unheard := _unheard(survey, target)) else []
    return f"{target.id}: {'; '.join(parts)}"


def why(feed: Feed, target: Target) -> Why:
    survey, target = _look(feed, target)
    by_folder = session_per_folder(target.work, survey.answered())
    jobs = [job for job in target.jobs() if job.state in ("failed", "lost") or not target.is_sweep]
    if {target.work.locate(job.number)[0] for job in jobs} - set(by_folder):
        unheard = _unheard(survey, target) or ["its host"]
        verb = "are" if len(unheard) > 1 else "is"
        raise Error(f"the logs of {target.id} are out of reach: {', '.join(unheard)} {verb} silent")
    return insight.why(survey, target)


def _stop(feed: Feed, survey: Survey, target: Target) -> None:
    if survey.fleet.is_narrowed:
        target = Target(target.work, [job.number for job in target.jobs() if feed.cluster.work.is_ours_to_stop(job)])
    control.stop(survey, [target], DEFAULT_GRACE)


def _look(feed: Feed, target: Target) -> tuple[Survey, Target]:
    survey, work = feed.survey(), target.work
    sessions = [one for one in survey.members(work) if one not in survey.errors]
    deadline = time.monotonic() + _PATIENCE
    survey.ask(sessions, {"ids": [work.id]}, follow_up=False, deadline=deadline, rows=True, revive=False)
    if work.id not in (works := survey.works()):
        raise Error(f"{work.id} has been cleaned")
    return survey, Target(works[work.id], target.numbers)


def _unheard(survey: Survey, target: Target) -> list[str]:
    work = target.work
    folders = {work.locate(number)[0] for number in target.numbers} if target.numbers else work.folders()
    hosts = {name for folder in folders for name in work.hosts_of(folder)}
    return sorted(hosts & {*survey.unreachable(), *work.unheard()})
