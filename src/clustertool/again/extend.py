"""More trials in the same sweep."""

from typing import cast

from ..errors import UsageError
from ..host.job import command
from ..host.state import plan, records
from ..host.state.schema import Changes, Extension, Steer, Summary
from ..queue.deal import Ranges, apportion, as_ranges
from ..queue.gangs import Starter
from ..queue.job import MOST_JOBS, Receipt
from ..queue.repair import catch_up, introduce
from ..remote import calls, fanout
from . import trials
from .earlier import Earlier
from .joining import supply
from .steer import limited, paces

_COMMANDS_SHOWN = 50
_GOES_WITH = {"code": "deleted", "time_limit": "timed_at"}
_INHERITED = {"code": "code", "time_limit": "time limit", "arguments": "further arguments"}


def extend(earlier: Earlier, wanted: trials.Wanted, count: int | None, dry_run: bool) -> tuple[Receipt, list[str]]:
    """The receipt counts the new trials, and with it come the first of their commands."""
    assert earlier.work.deal
    arbiter = min(earlier.work.deal["jobs"])
    _refuse_the_unfit(earlier, arbiter, bool(wanted.parameters), count)
    stored = earlier.described(arbiter)["request"]
    while True:
        work = earlier.work
        extension, steers = _plan(earlier, wanted, count)
        total, number = plan.size(extension["picks"]), len(work.request["extensions"]) + 1
        if not dry_run and "code" in extension["changes"]:
            code = extension["changes"]["code"]["snapshot"]
            supply(earlier, earlier.sessions.values(), [job for job in work.jobs() if job.code == code])
        if (
            dry_run
            or not total
            or earlier.session(arbiter).call(calls.amending.extend, work.id, number, extension, steers)
        ):
            break
        # Another command has extended it meanwhile, perhaps by the same trials.
        earlier.refresh()
    if total:
        earlier.note_old_best()
        earlier.note_pause()
    if count and 0 < total < count:
        earlier.fleet.notify(f"only {total:,} combinations are left that {work.id} does not have")
    numbers = range(work.count + 1, work.count + 1 + total)
    longer: Summary = {**work.request, "count": work.count + total}
    longer["extensions"] = [*longer["extensions"], extension]
    commands = [
        command.text(plan.command(longer, job, extension["changes"]), plan.values(longer, job))
        for job in numbers[:_COMMANDS_SHOWN]
    ]
    if total and not dry_run:
        work.request, work.steers = longer, work.steers + steers
        _set_going(earlier)
    shares = {"+".join(work.hosts_of(folder)): end - start for folder, (start, end) in extension["jobs"].items()}
    sizes = stored["project_files"], stored["project_bytes"]
    receipt = Receipt(None if dry_run else work.id, longer["name"], total, stored["need"]["gpus"], shares, *sizes)
    ranks = longer["ranks"]
    return receipt._replace(ranks=ranks["count"], nodes=ranks["nodes"]) if ranks else receipt, commands


def _refuse_the_unfit(earlier: Earlier, arbiter: str, has_grid: bool, count: int | None) -> None:
    work, request, described = earlier.work, earlier.work.request, earlier.described(arbiter)
    for is_wrong, problem in [
        (not request["is_sweep"], f"{work.id} is one job, and no sweep. Use `ct rerun {work.id} --set NAME=V`"),
        (earlier.target.numbers, f"{earlier.target.id} is one trial. Extend its sweep, {work.id}, or `ct rerun` it"),
        ("lines" in request["command"], f"{work.id} is a list of commands. Use `ct sweep --commands` for more of them"),
        (described["request"]["wandb"], f"the trials of {work.id} come from W&B. `ct wandb agent` starts more"),
        (described["over"], f"{work.id} is over, since {described['over']}. `ct rerun` repeats one of its trials"),
        (
            not has_grid and not count,
            "say what to add: --grid NAME=V1,V2 for further values, or -c N for N more trials",
        ),
    ]:
        if is_wrong:
            raise UsageError(problem)
    if request["space"] and request["space"]["method"] == "bayes" and has_grid:
        for folder in work.folders():  # Only there are the values that it drew.
            earlier.session(folder)


def _plan(earlier: Earlier, wanted: trials.Wanted, count: int | None) -> tuple[Extension, list[Steer]]:
    work, request = earlier.work, earlier.work.request
    is_bayes = request["space"] and request["space"]["method"] == "bayes"
    known = trials.values_of(request, {job.number: job.params for job in work.jobs()} if is_bayes else {})
    if wanted.parameters and is_bayes and (unstarted := known.count({})):
        earlier.fleet.notify(
            f"{unstarted:,} trials have not drawn their values yet, so --grid leaves their settings out"
        )
    new = (
        trials.by_grid(request, known, wanted, count)
        if wanted.parameters
        else trials.by_count(request, known, count or 0)
    )
    total = plan.size(new.picks)
    if work.count + total > MOST_JOBS:
        raise UsageError(f"that would take {work.id} past the limit of {MOST_JOBS:,} trials. Ask for fewer")
    jobs, steers = _deal(earlier, total)
    extension = Extension(
        token=records.token(),
        first=work.count + 1,
        space=new.space,
        picks=new.picks,
        command=new.command,
        jobs=jobs,
        changes=_shared_changes(earlier) if total else {},
    )
    return extension, steers


def _deal(earlier: Earlier, total: int) -> tuple[Ranges, list[Steer]]:
    """And the slots, if -r becomes a limit only now."""
    work, fleet, most = earlier.work, earlier.fleet, None if earlier.is_on_slurm else earlier.work.max_running
    hosts = [name for name in work.hosts() if name in fleet.selection or not fleet.is_narrowed or earlier.is_on_slurm]
    folders = [one for one in earlier.sessions if set(work.hosts_of(one)) & set(hosts)]
    if not folders:
        raise UsageError(f"-m chooses none of the hosts of {work.id} that answer: {', '.join(work.hosts())}")
    weights, steers = paces(earlier, folders), []
    if work.is_limited:
        views = work.views
        weights = {one: views[one]["counts"].get("running", 0) + views[one].get("unused_slots", 0) for one in folders}
    elif most and most < work.count + total:
        # So far all its jobs were within the limit. Each that has not ended keeps a slot where it is.
        shares = dict.fromkeys(work.folders(), 0)
        for number in range(1, work.count + 1):
            job = work.job(number)
            shares[work.locate(number)[0]] += not (job and job.has_ended)
        for folder, share in apportion(most - sum(shares.values()), weights).items():
            shares[folder] += share
        steers, weights = [limited(work, most, shares)], {folder: shares[folder] for folder in folders}
    return as_ranges(apportion(total, weights), work.count + 1), steers


def _shared_changes(earlier: Earlier) -> Changes:
    """What `retry` has changed for all the trials that count. A change to some of them says nothing of new ones."""
    work, jobs = earlier.work, earlier.work.jobs()
    counted = [job for job in jobs if job.state in ("queued", "running", "succeeded")] or jobs
    each = [work.locate(job.number)[1].get("changes", {}) for job in counted]
    shared: dict[str, object] = {}
    for key, what in _INHERITED.items():
        values = [one.get(key) for one in each]
        if any(values) and values.count(values[0]) == len(values):
            shared |= {name: one for name, one in each[0].items() if name in (key, _GOES_WITH.get(key))}
            earlier.fleet.notify(f"the new trials get the {what} that `ct retry` gave all the others")
        elif any(values):
            problem = (
                f"`ct retry` changed the {what} of some trials only, so the new ones run as {work.id} was submitted"
            )
            earlier.fleet.notify(problem)
    return cast(Changes, shared)


def _set_going(earlier: Earlier) -> None:
    work, survey = earlier.work, earlier.survey
    _, errors = fanout.each(earlier.sessions.values(), lambda session: catch_up(work, session, start=True))
    for error in errors.values():
        if earlier.is_on_slurm:
            raise error
        earlier.fleet.notify(f"{error}. Its share starts once `ct ps` or `ct wait` reaches it")
    # This also wakes the other hosts that share a state folder.
    introduce(earlier.refresh(), survey.answered(), afresh=True)
    Starter().advance([earlier.work], survey.answered())
