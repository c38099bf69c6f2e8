"""Further attempts of the same jobs, perhaps with other code, time, hosts or arguments."""

from collections.abc import Sequence
from typing import NamedTuple

from ..errors import Error, UsageError
from ..host.files import store
from ..host.state.codes import is_retried
from ..host.state.schema import Changes, Code
from ..queue import control, definition, drift, lookup, provisions
from ..queue.control import Retried
from ..queue.gangs import Starter, is_gang
from ..queue.job import Job
from ..queue.parcel import Parcel
from ..queue.work import Target
from ..remote import calls, fanout
from ..remote.session import Session
from ..sync import thaw, tree
from ..sync.mirror import some
from .earlier import Earlier
from .joining import join, supply
from .setting import cannot_extend
from .steer import allowed_time, stamp


class Wishes(NamedTuple):
    """Other hosts are the fleet's choice."""

    new_code: bool = False
    stopped: bool = False
    time_limit: float | None = None
    arguments: Sequence[str] = ()


def retry(earlier: Earlier, wishes: Wishes, dry_run: bool) -> tuple[Retried, Target]:
    """Also releases the hosts that were held back. Returns the target as it then stands."""
    if earlier.fleet.is_narrowed and not _chooses_hosts(earlier):
        _narrow(earlier)
    survey, target, work = earlier.survey, earlier.target, earlier.work
    jobs, notify = target.jobs(), survey.fleet.notify
    ended = [job for job in jobs if is_retried(job.state, work.ending(job.number), wishes.stopped)]
    is_changed = wishes._replace(stopped=False) != Wishes() or _chooses_hosts(earlier)
    chosen = ended + [job for job in jobs if job.state == "queued" and is_changed]
    if ended and not (target.is_in_place or wishes.new_code):
        for text in filter(None, [drift.describe(survey, work, earlier.here, [job.number for job in ended])]):
            notify(text)
    if chosen:
        earlier.note_old_best()
        earlier.note_pause()
    changes, leaving = _changes(earlier, wishes, chosen, dry_run) if chosen else ({}, {})
    if dry_run:
        return Retried([job.id for job in chosen], list(work.holds()), []), target
    retried = control.retry(survey, Target(earlier.work, target.numbers), wishes.stopped, changes, leaving)
    # This also wakes the other hosts that share a state folder.
    [target] = lookup.look_again(survey, [target])
    if Starter().advance([target.work], survey.answered()):
        [target] = lookup.look_again(survey, [target])
    missed = {job.id for job in jobs if not job.has_ended or job in ended} - set(retried.jobs) if is_changed else set()
    away = {job.id for job in jobs if work.locate(job.number)[0] not in earlier.sessions}
    if as_before := [job.id for job in target.jobs() if job.id in missed and job.started_at]:
        advice = "To change them too, `ct stop` them, and retry with --stopped"
        notify(f"already running, and so not changed: {some(as_before)}. {advice}")
    if passed_over := [job.id for job in target.jobs() if job.id in missed and not job.started_at and job.id in away]:
        notify(f"not changed, since their host did not answer: {some(passed_over)}. Run this again when it does")
    return retried, target


def _changes(earlier: Earlier, wishes: Wishes, jobs: list[Job], dry_run: bool) -> tuple[Changes, dict[str, list[str]]]:
    """And for each state folder that the jobs are to leave, those that take them."""
    changes = Changes()
    if wishes.time_limit is not None:
        changes.update({"time_limit": allowed_time(earlier, wishes.time_limit), "timed_at": stamp(earlier.work)["at"]})
    if wishes.arguments:
        _check_arguments(earlier, jobs)
        changes["arguments"] = list(wishes.arguments)
    parcel = _todays_code(earlier, jobs) if wishes.new_code else None
    hosts = _hosts(earlier, jobs, dry_run) if _chooses_hosts(earlier) else None
    if dry_run:
        return changes, {}
    work = earlier.work
    if parcel:
        changes["code"], changes["deleted"], reached = _send(earlier, parcel)
        hosts = [name for name in hosts or work.members if work.members[name]["folder"] in reached]
        if not hosts or (is_gang(work) and len(hosts) < len(work.members)):
            absent = ", ".join(name for name in work.members if work.members[name]["folder"] not in reached)
            raise Error(f"the new code did not reach {absent}. Nothing was changed")
        if len(hosts) == len(work.members) and not _chooses_hosts(earlier):
            hosts = None
    if hosts is None:
        return changes, {}
    if not parcel:
        supply(earlier, [one for one in earlier.survey.answered() if one.host.name in hosts], jobs)
    changes["hosts"] = hosts if len(hosts) < len(work.members) else []
    folders = list(dict.fromkeys(work.members[name]["folder"] for name in hosts))
    return changes, {folder: folders for folder in work.views if folder not in folders}


def _check_arguments(earlier: Earlier, jobs: list[Job]) -> None:
    if earlier.described(next(iter(earlier.sessions)))["request"]["wandb"]:
        raise UsageError("a W&B agent's trials get their command from the server, so no argument can be added")
    for job in jobs:
        if problem := cannot_extend(earlier.work.request_of(job.number)["command"]):
            raise UsageError(f"{job.id} runs {job.command}, and {problem}. Submit it afresh")


def _todays_code(earlier: Earlier, jobs: list[Job]) -> Parcel | None:
    work, fleet, project = earlier.work, earlier.fleet, drift.project_of(earlier.work.request, earlier.here)
    if not jobs[0].code:
        fleet.notify(f"--new-code has no effect: {work.id} runs in place. `ct copy` brings the hosts up to date")
        return None
    source = earlier.session(work.locate(jobs[0].number)[0])
    before = store.contents(thaw.record(source, jobs[0].code))
    tree.check_not_home(project)
    files = tree.scan(project, fleet.config.sync, has_limits=True, named=before)
    if before and before.keys().isdisjoint([*files.files, *files.links]):
        raise UsageError(f"{project} has none of the files of {work.id}. Run this in its project")
    parcel = Parcel(fleet, project, files)
    parcel.pack(fleet.config.sync, False, all(member["is_local"] for member in work.members.values()))
    assert parcel.snapshot
    if store.contents(parcel.snapshot.record) == before:
        fleet.notify(f"no file of {project} has changed since {jobs[0].id} got its code")
    return parcel


def _send(earlier: Earlier, parcel: Parcel) -> tuple[Code, list[str], set[str]]:
    """To every host of the work. Also returns the deleted files that some still have, and the folders reached."""
    snapshot = parcel.snapshot
    assert snapshot and parcel.tree
    before = earlier.work.request["environment"]
    environment = definition.read(before["file"], parcel.tree) if before else None
    sizes = [file[2] for file in snapshot.record["files"]]
    code = Code(snapshot=snapshot.name, git=parcel.git, project_files=len(sizes), project_bytes=sum(sizes))
    code.update({"environment": environment} if environment else {})

    def send(session: Session) -> list[str]:
        deleted = parcel.send(session, session.host.place_of(parcel.project))
        if environment:
            provisions.provide(earlier.fleet, session, environment, earlier.settings(session), parcel)
        return session.call(calls.amending.keep, earlier.work.id, code, deleted)

    answered = earlier.survey.answered()
    done, errors = fanout.each([one for one in earlier.survey.members(earlier.work) if one in answered], send)
    for error in errors.values():
        earlier.fleet.notify(f"{error}. Going on without that host")
    return code, sorted({path for paths in done.values() for path in paths}), {one.folder for one in done}


def _chooses_hosts(earlier: Earlier) -> bool:
    """Not on Slurm, nor for a job on several hosts, nor for one that is tied to its host, as a screen is."""
    is_placed = earlier.is_on_slurm or is_gang(earlier.work) or "homes" in (earlier.work.deal or {})
    return earlier.fleet.is_narrowed and not is_placed


def _narrow(earlier: Earlier) -> None:
    """Here -m can only leave hosts out, with their jobs."""
    work, fleet = earlier.work, earlier.fleet
    if work.members.keys().isdisjoint([*fleet.selection, *fleet.targets]):
        raise UsageError(f"{work.id} cannot leave {', '.join(work.members)}. `ct rerun` with -m starts a job elsewhere")
    if any(fleet.targets.values()):
        fleet.notify(f"{work.id} keeps the choice of nodes that it was submitted with. `ct rerun` takes another")
    earlier.look(fleet)


def _hosts(earlier: Earlier, jobs: list[Job], dry_run: bool) -> list[str]:
    """A job stays with its checkpoints if it can. Only if one cannot do new hosts join."""
    work, fleet = earlier.work, earlier.fleet
    if fleet.uses_slurm:
        raise UsageError(f"{work.id} is on SSH hosts, and cannot move to Slurm. `ct rerun -s` starts a job there")
    sessions = fleet.chosen()
    known = [one.host.name for one in sessions if one.host.name in work.members]
    for name in (name for name in known if name not in work.hosts()):
        raise UsageError(f"{name} takes no part in {work.id}. Leave it out of -m, or use `ct rerun` with it")
    for name in (name for name in known if fleet.selection[name] is not None):
        fleet.notify(f"{name} keeps the choice of GPUs that {work.id} was submitted with")
    known = [name for name in known if work.members[name]["folder"] in earlier.sessions]
    new = [one for one in sessions if one.host.name not in work.members]
    homes = {job.number: work.locate(job.number)[0] for job in jobs}
    if new and not set(homes.values()) <= {work.members[name]["folder"] for name in known}:
        known += [one.host.name for one in join(earlier, fleet, new, dry_run)]
    elif not known:
        earlier.session(work.members[sessions[0].host.name]["folder"])  # It says why not.
    folders = {one.folder for one in sessions if one.host.name in known}
    if parted := [job.id for job in jobs if homes[job.number] not in folders and (job.started_at or job.attempt > 1)]:
        fleet.notify(f"what {some(parted)} wrote so far stays on the earlier host, so no checkpoint is resumed")
    return known
