"""What the keys do on the hosts. Each returns what to tell, and lets no host that is down delay the others."""

import time

from ..again import steer as steering
from ..again.earlier import Earlier
from ..again.steer import Wishes
from ..config import durations
from ..errors import Error, UsageError
from ..host.job.attempt import DEFAULT_GRACE
from ..host.why.facts import Why
from ..queue import control, insight
from ..queue.fleet import Fleet
from ..queue.repair import session_per_folder
from ..queue.survey import Survey
from ..queue.work import Target
from .feed import Feed

_PATIENCE = 5.0


class _Shown(Earlier):
    """Work that is on the screen, so that the feed knows its hosts and which of them answer."""

    def __init__(self, feed: Feed, target: Target) -> None:
        self._feed, self._shown = feed, Target(target.work)
        super().__init__(feed.cluster.fleet, feed.cluster.folder, target.work.id, dry_run=False)

    def look(self, fleet: Fleet) -> None:
        if self._feed.cluster.fleet.is_narrowed:  # The hosts that -m hides must hear too.
            return super().look(fleet)
        self.survey, self.target = _look(self._feed, self._shown)
        self.work = self.target.work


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


def pause(feed: Feed, target: Target) -> str:
    """Or resume, if it was shown as paused."""
    is_paused = not target.work.steering.is_paused
    done = "is paused: its running jobs go on, and no further one starts" if is_paused else "is resumed"
    with feed.balancer.steering:
        return _steer(_Shown(feed, target), Wishes(is_paused=is_paused), done)


def shift_priority(feed: Feed, target: Target, step: int) -> str:
    """From what the hosts have, since the screen may not show the last key's change yet."""
    with feed.balancer.steering:
        earlier = _Shown(feed, target)
        priority = earlier.work.priority + step
        return _steer(earlier, Wishes(priority=priority), f"has priority {priority}")


def change(feed: Feed, target: Target, most: str, limit: str, add: str, drop: str) -> str:
    """From the texts for -r, -t, --add-hosts and --drop-hosts. An empty one changes nothing."""
    if most and not (most.isdecimal() and len(most) < 10):
        raise UsageError(f'-r: "{most[:30]}" is not a whole number below a billion. Nothing was changed')
    seconds = durations.read(limit) if limit else None
    wishes = Wishes(None, int(most) if most else None, seconds, add or None, drop or None)
    parts = [
        ("at most {} at once", most),
        ("a time limit of {}", limit),
        ("also on {}", add),
        ("no longer on {}", drop),
    ]
    done = "is set: " + ", ".join(words.format(text) for words, text in parts if text)
    with feed.balancer.steering:
        return _steer(_Shown(feed, target), wishes, done)


def drain(feed: Feed, hosts: str, undo: bool) -> str:
    parts = []
    for host in feed.cluster.drain(hosts, undo=undo):
        gpus = ", ".join(map(str, host["gpus"]))
        state = "drained" if host["is_whole"] else f"drained on GPU {gpus}" if gpus else "open"
        parts.append(f"{host['host']}: {host['error']}" if host["error"] else f"{host['host']} is {state}")
    return "; ".join(parts)


def why(feed: Feed, target: Target) -> Why:
    survey, target = _look(feed, target)
    by_folder = session_per_folder(target.work, survey.answered())
    jobs = [job for job in target.jobs() if job.state in ("failed", "lost") or not target.is_sweep]
    if {target.work.locate(job.number)[0] for job in jobs} - set(by_folder):
        unheard = _unheard(survey, target) or ["its host"]
        verb = "are" if len(unheard) > 1 else "is"
        raise Error(f"the logs of {target.id} are out of reach: {', '.join(unheard)} {verb} silent")
    return insight.why(survey, target)


def _steer(earlier: Earlier, wishes: Wishes, done: str) -> str:
    target = steering.steer(earlier, wishes, dry_run=False)
    unheard = _unheard(earlier.survey, target)
    return f"{target.id} {done}" + f". Not heard, and told later: {', '.join(unheard)}" * bool(unheard)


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
