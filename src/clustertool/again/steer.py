"""`ct set`, `pause` and `resume`: change work while it waits and runs."""

import time
from collections.abc import Mapping
from typing import NamedTuple

from ..config.selection import select_as
from ..errors import Error, UsageError
from ..host.state import records
from ..host.state.schema import Limit, Steer
from ..host.state.steering import MOST_PRIORITY
from ..queue.deal import apportion, as_ranges
from ..queue.gangs import is_gang
from ..queue.repair import catch_up, deliver, introduce, repair
from ..queue.work import Target, Work
from ..remote import calls, fanout
from .earlier import Earlier
from .joining import join


class Wishes(NamedTuple):
    """None leaves a setting as it is. Hosts are written as for -m."""

    priority: int | None = None
    max_running: int | None = None
    time_limit: float | None = None
    add_hosts: str | None = None
    drop_hosts: str | None = None
    is_paused: bool | None = None


def steer(earlier: Earlier, wishes: Wishes, dry_run: bool) -> Target:
    """Returns the work as it then stands."""
    _refuse_the_unfit(earlier, wishes)
    if wishes.time_limit is not None:
        allowed_time(earlier, wishes.time_limit)
    dropped = _dropped(earlier, wishes)
    added = _added(earlier, wishes.add_hosts, dry_run) if wishes.add_hosts is not None else {}
    dropped |= added
    if dry_run:
        return earlier.target
    work, steers = earlier.work, list[Steer]()
    if wishes.priority is not None:
        steers.append({**stamp(work), "priority": wishes.priority})
    if wishes.is_paused is not None:
        steers.append({**stamp(work), "is_paused": wishes.is_paused})
    if wishes.time_limit is not None:
        steers.append({**stamp(work), "time_limit": wishes.time_limit})
    if wishes.max_running and earlier.is_on_slurm:
        steers.append({**stamp(work), "limit": Limit(most=wishes.max_running, slots=None)})
    if dropped:
        steers.append({**stamp(work), "dropped": dropped})
    _tell(earlier, steers)
    if dropped or (wishes.max_running and not earlier.is_on_slurm):
        _share_out(earlier, wishes.max_running or (work.max_running if work.is_limited else None))
    repair({work.id: earlier.refresh()}, earlier.survey.answered())
    if added:
        introduce(earlier.refresh(), earlier.survey.answered(), afresh=True)  # With what retries have changed.
    for host in earlier.work.unheard():
        earlier.fleet.notify(f"{host} was not heard. {_later(steers)}")
    return Target(earlier.refresh())


def stamp(work: Work) -> Steer:
    """Later than all that the work has had, whatever this laptop's clock says."""
    return Steer(token=records.token(), at=max([time.time(), *(one["at"] + 0.001 for one in work.steers)]))


def limited(work: Work, most: int, shares: Mapping[str, int] | None) -> Steer:
    steer = stamp(work)
    slots = None if shares is None else as_ranges(shares, int(steer["at"] * 1000) * 10**6)
    return {**steer, "limit": Limit(most=most, slots=slots)}


def allowed_time(earlier: Earlier, seconds: float) -> float:
    slurm = earlier.described(next(iter(earlier.sessions)))["request"]["slurm"] if earlier.is_on_slurm else None
    if seconds <= 0:
        raise UsageError("-t must be above 0")
    if slurm and slurm["most_seconds"] and seconds > slurm["most_seconds"]:
        problem = f"-t is above the {slurm['most_seconds'] / 60:,.0f} minutes that its partition allows"
        raise UsageError(f"{problem}. `ct rerun` takes another with -sp, and --requeue")
    if slurm and slurm["signal"] and seconds <= slurm["signal"][1]:
        raise UsageError(f"its --signal comes {slurm['signal'][1]} s before the limit, so -t must be longer than that")
    return seconds


def paces(earlier: Earlier, folders: list[str]) -> dict[str, int]:
    """How many of the work's jobs each folder runs, or could start now."""
    work, survey = earlier.work, earlier.survey
    found = {folder: work.views[folder]["counts"].get("running", 0) for folder in folders}
    if len(folders) > 1:
        survey.ask(survey.answered(), {"ids": [work.id]}, follow_up=False, rows=True, room=[work.id])
        for folder in folders:
            found[folder] += sum(survey.view(one, work.id).get("room", 0) for one in work.sessions[folder])
    return found


def _refuse_the_unfit(earlier: Earlier, wishes: Wishes) -> None:
    work, target = earlier.work, earlier.target
    moves = wishes.add_hosts is not None or wishes.drop_hosts is not None
    again = f"`ct stop {work.id}` ends it, and then you can submit it again"
    for is_wrong, problem in [
        (wishes == Wishes(), "say what to change: --priority, -r, -t, --add-hosts or --drop-hosts"),
        (abs(wishes.priority or 0) > MOST_PRIORITY, f"a priority is from -{MOST_PRIORITY} to {MOST_PRIORITY}"),
        (wishes.max_running is not None and wishes.max_running < 1, f"-r must be 1 or more. Use `ct pause {work.id}`"),
        (target.numbers and work.count > 1, f"{target.id} is one trial, and a sweep is steered as a whole: {work.id}"),
        (work.has_ended(), f"{work.id} has ended, so nothing was changed. `ct retry` and `ct extend` start more of it"),
        (
            not work.request["is_steerable"],
            f"an earlier release of ct submitted {work.id}, so it cannot be steered. {again}",
        ),
        (
            moves and earlier.is_on_slurm,
            f"Slurm chooses the nodes of {work.id}. `ct drain NODE` keeps your jobs off one",
        ),
        (moves and "homes" in (work.deal or {}), f"each job of {work.id} is tied to its host. {again}"),
    ]:
        if is_wrong:
            raise UsageError(problem)


def _dropped(earlier: Earlier, wishes: Wishes) -> dict[str, bool]:
    work, text = earlier.work, wishes.drop_hosts
    if text is None:
        return {}
    words = [word.strip() for word in text.split(",")]
    # A member need not be in today's config.
    chosen = dict.fromkeys(words) if set(words) <= work.members.keys() else _select(earlier, "--drop-hosts", text)
    left, ranks = [name for name in work.hosts() if name not in chosen], work.request["ranks"]
    for name, gpus in chosen.items():
        if name not in work.members:
            raise UsageError(f"--drop-hosts: {name} is no host of {work.id}. Those are: {', '.join(work.hosts())}")
        if gpus is not None:
            raise UsageError(f"--drop-hosts takes whole hosts. `ct drain '{name}{{0}}'` gives back one GPU")
    added = _select(earlier, "--add-hosts", wishes.add_hosts) if wishes.add_hosts is not None else {}
    if both := added.keys() & chosen.keys():
        raise UsageError(f"{', '.join(sorted(both))} cannot be both added and dropped. Choose one")
    if not added and len(left) < (ranks["nodes"] if ranks and is_gang(work) else 1):
        raise UsageError(f"that would leave {work.id} too few hosts. Add one with --add-hosts, or `ct pause` it")
    staying = {work.members[name]["folder"] for name in left}
    if any(view.get("is_tied") and folder not in staying for folder, view in work.views.items()):
        problem = f"--after ties the waiting jobs of {work.id} to their host, so they cannot move"
        raise UsageError(f"{problem}. `ct pause {work.id}` holds them")
    return dict.fromkeys(chosen, True)


def _added(earlier: Earlier, text: str, dry_run: bool) -> dict[str, bool]:
    work, fleet = earlier.work, earlier.fleet
    chosen = fleet.aimed(_select(earlier, "--add-hosts", text), {})
    for name in chosen.selection.keys() & set(work.hosts()):
        fleet.notify(f"{name} is a host of {work.id} already")
    new = [one for one in chosen.chosen() if one.host.name not in work.hosts()]
    return {one.host.name: False for one in join(earlier, chosen, new, dry_run)} if new else {}


def _select(earlier: Earlier, flag: str, text: str) -> dict[str, list[int] | None]:
    selection, targets = select_as(flag, earlier.fleet.config, text)
    if not selection:
        raise UsageError(f"{flag}: {', '.join(targets)} is Slurm's, and work cannot span both. Name an SSH host")
    return selection


def _tell(earlier: Earlier, steers: list[Steer]) -> None:
    work = earlier.work
    work.steers += steers
    # Each host of a shared home has supervisors of its own to wake.
    sessions = [one for group in work.sessions.values() for one in group if one in earlier.survey.answered()]
    done, errors = fanout.each(sessions if steers else [], lambda session: catch_up(work, session, start=True))
    if errors and not done:
        raise Error(f"{'; '.join(map(str, errors.values()))}. Nothing was changed")
    for error in errors.values():
        earlier.fleet.notify(f"{error}. {_later(steers)}")


def _later(steers: list[Steer]) -> str:
    if any("time_limit" in one for one in steers):  # It can end a job, so no courier carries it.
        return "It keeps the old time limit until a ct command reaches it, such as `ct ps`"
    return "It gets the change from the others, or from the next ct command"


def _share_out(earlier: Earlier, most: int | None) -> None:
    """Deal the slots and the waiting jobs afresh, so that all is well even if no host ever hears of another."""
    work = earlier.refresh()
    folders = [one for one in earlier.sessions if set(work.hosts_of(one)) & set(work.hosts())]
    if not folders:
        return
    weights = paces(earlier, folders)
    if most:
        shares = apportion(most, weights) if most < work.count else None
        _tell(earlier, [limited(work, most, shares)])
        weights = shares or weights
    movable = {folder: work.views[folder].get("movable", 0) for folder in earlier.sessions}
    lacking = apportion(sum(movable.values()), weights)
    lacking = {folder: lacking.get(folder, 0) - count for folder, count in movable.items()}
    for source, session in earlier.sessions.items():
        for destination in lacking:
            if (count := min(-lacking[source], lacking[destination])) > 0:
                lacking[source], lacking[destination] = lacking[source] + count, lacking[destination] - count
                sent = session.call(calls.moves.send, work.id, destination, count, 0)
                deliver(work, session, sent["undelivered"], earlier.sessions, start=True)
