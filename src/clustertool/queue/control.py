"""Wait for work, stop it, and run it again."""

import math
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

from ..errors import Error, HostError, UsageError
from ..host.state.schema import Changes
from ..remote import calls, fanout
from ..remote.session import Session
from . import lookup
from .repair import introduce, session_per_folder
from .survey import Survey
from .watch import Watch
from .work import Target

_SLOW_TO_DIE = 15.0
_ROUNDS_TO_BALANCE = 4


class Retried(NamedTuple):
    jobs: list[str]
    released: list[str]
    errors: list[HostError]


def wait(watch: Watch, deadline: float, progress: Callable[[list[Target]], None]) -> bool:
    """False if the deadline, on the monotonic clock, came first."""
    while True:
        targets = watch.poll()
        report_trouble(watch)
        progress(targets)
        if all((target.has_ended() and not target.has_guests()) or watch.is_stuck(target) for target in targets):
            return True
        if time.monotonic() >= deadline:
            return False
        watch.pause(min(1.0, deadline - time.monotonic()))


def report_trouble(watch: Watch) -> None:
    notify = watch.survey.fleet.notify
    for error in watch.survey.errors.values():
        notify(f"{error}. Its jobs' state is unknown; still trying")
    for problem in watch.survey.problems:
        notify(problem)
    for target in watch.targets:
        work = target.work
        if watch.is_vanished(target):
            raise Error("; ".join(watch.survey.problems) or f"{work.id} was cleaned while ct waited for it")
        beyond_reach = set(work.unheard()) - {session.host.name for session in watch.survey.members(work)}
        if beyond_reach and target.counts()["unknown"]:
            hosts = ", ".join(sorted(beyond_reach))
            raise Error(f"part of {work.id} is on {hosts}, which ct cannot ask from here or with this -m")
        for host, reason in work.holds().items() if target.counts()["queued"] else []:
            if host not in work.hosts():
                continue
            notify(f"{host}: {reason}", topic=f"{work.id} held on {host}")


def stop(survey: Survey, targets: list[Target], grace: float) -> None:
    """Return once every process is gone on the hosts that answer."""
    watch = Watch(survey, targets, steer=False)
    began, asked_at = time.monotonic(), -math.inf
    while True:
        reachable = survey.answered()
        pending = [target for target in targets if _can_still_stop(target, reachable)]
        if not pending:
            return
        # Ask again and again: meanwhile a job may have moved here, or have been queued for another attempt.
        if time.monotonic() - asked_at > 0.5:
            _ask_to_stop(survey, pending, grace)
            asked_at = time.monotonic()
        if time.monotonic() - began > 2:
            survey.fleet.notify(f"waiting up to {grace:,.10g} s for the processes to end after TERM")
        if time.monotonic() - began > grace + _SLOW_TO_DIE:
            survey.fleet.notify("some processes outlast KILL, as with a hung driver or disk. Ctrl-C leaves them to ct")
        watch.pause(0.25)
        targets = watch.poll()


def retry(
    survey: Survey,
    target: Target,
    stopped: bool = False,
    changes: Changes | None = None,
    leaving: Mapping[str, list[str]] = {},
) -> Retried:
    """`leaving` has the state folders whose jobs are to move, each with those that take them."""
    work = target.work
    is_awaiting = any(view.get("is_awaiting") for view in work.views.values())
    for after in (one for one in work.request["parents"] if is_awaiting and not one["is_met"]):
        survey.ask([*survey.answered(), *survey.fleet.likely([after["batch"]])], {"ids": [after["batch"]]})
        if after["batch"] not in survey.works() and not survey.errors:
            raise UsageError(f"{work.id} waits for {after['id']}, which has been cleaned. Submit it again")
    done, errors = fanout.each(
        session_per_folder(work, survey.answered()).values(),
        lambda one: one.call(
            calls.retrying.retry, work.id, target.numbers, stopped, changes or {}, leaving.get(one.folder, [])
        ),
    )
    if leaving or (len(work.views) > 1 and work.is_limited):
        # The jobs may be on their way, or where no -r slot is any more, and only the laptop can mend that.
        watch = Watch(survey, [target])
        for _ in range(_ROUNDS_TO_BALANCE):
            watch.poll()
    if work.peerings and any(reply["jobs"] or reply["released"] for reply in done.values()):
        introduce(lookup.look_again(survey, [target])[0].work, survey.answered(), afresh=True)
    numbers = sorted(number for reply in done.values() for number in reply["jobs"])
    released = [host for reply in done.values() for host in reply["released"]]
    return Retried([work.job_id(number) for number in numbers], released, list(errors.values()))


def _ask_to_stop(survey: Survey, targets: list[Target], grace: float) -> None:
    orders: dict[Session, dict[str, list[int] | None]] = {}
    for target in targets:
        for session in (
            one for sessions in target.work.sessions.values() for one in sessions if one not in survey.errors
        ):
            earlier = orders.setdefault(session, {}).get(target.work.id, [])
            orders[session][target.work.id] = (
                None if earlier is None or target.numbers is None else earlier + target.numbers
            )
    _, errors = fanout.each(
        orders, lambda session: session.call(calls.control.stop, targets=orders[session], grace=grace)
    )
    for error in errors.values():
        if type(error) is HostError:
            raise error
    survey.errors.update(errors)


def _can_still_stop(target: Target, reachable: list[Session]) -> bool:
    work = target.work
    by_folder = session_per_folder(work, reachable)
    if target.has_guests():
        return True
    if target.is_sweep and work.counts()["queued"] and work.folders() <= by_folder.keys():
        return True  # A job that is on its way between hosts may be in neither's answer.
    if not target.is_sweep:
        places = ((work.locate(job.number)[0], job) for job in target.jobs() if not job.has_ended)
        return any(
            folder in by_folder and (job.state == "queued" or job.host not in work.silent) for folder, job in places
        )
    for folder in by_folder.keys() & work.folders():
        view = work.views[folder]
        if (
            not view["deal"]
            or view["counts"].get("queued")
            or any(one["to"] in by_folder for one in view["undelivered"])
        ):
            return True
        if set(view["running_on"]) - work.silent:
            return True
    return False
