"""Let further SSH hosts take part in work that is there already."""

from collections.abc import Collection

from ..errors import UsageError
from ..host.state.schema import Request
from ..queue import lookup, provisions, requests
from ..queue.fleet import Fleet
from ..queue.gangs import is_gang
from ..queue.job import Job
from ..queue.placement import Placement
from ..queue.repair import catch_up
from ..queue.submission import stage
from ..remote import bootstrap, calls
from ..remote.session import Session
from ..sync import tools
from .earlier import Earlier


def join(earlier: Earlier, fleet: Fleet, sessions: list[Session], dry_run: bool) -> list[Session]:
    """Returns those that can run it. They get the code of all its jobs, since any that waits may move to them."""
    work = earlier.work
    home = next((one for one in earlier.sessions if set(work.hosts_of(one)) & set(work.hosts())), min(work.folders()))
    assert work.deal
    _refuse_the_unfit(earlier, sessions[0].host.name)
    stored = earlier.described(home)["request"]
    spec, code = requests.spec_of(stored), earlier.code_of(None, home)
    spec = spec._replace(total=2, tools=[tools.installed(name) for name in stored["tools"]])  # No host is passed over.
    places = {one: one.host.place_of(earlier.project) for one in sessions}
    placement = Placement(fleet, spec, code.tree, None, places)
    fit = [candidate.session for candidate in placement.candidates()]
    if apart := [one.host.name for one in fit if one.folder not in work.folders()]:
        _refuse_to_split_a_pipeline(earlier, apart[0])
    if placement.is_gang:
        raise UsageError(f"{fit[0].host.name} has too few GPUs for a job of {work.id}. Choose another host")
    if dry_run:
        return fit
    code.pack(fleet.config.sync, False, all(one.host.is_local for one in fit))
    request: Request = {**stored, "code": bootstrap.version(), "tools": requests.tools_of(spec)}
    request["parents"] = [{**one, "is_here": False} for one in stored["parents"]]
    if any(one["is_here"] for one in stored["parents"]):
        fleet.notify(f"the parents' folders are not on {fit[0].host.name}, so CT_PARENT_DIRS is not set there")
    for session in fit:
        stage(fleet, session, request, code, placement.settings(session), spec.tools)
    supply(earlier, fit, work.jobs())
    fleet.remember(work.id, work.request["name"], [*earlier.survey.members(work), *fit])
    # Once one folder knows of them, any later ct call finishes this.
    work.members.update(requests.deal({}, None, fit)["members"])
    for session in earlier.sessions.values():
        catch_up(work, session, start=False)
    for session in fit:
        session.call(calls.intake.commit, work.id, {**work.deal, "members": work.members}, start=False)
        catch_up(work, session, start=False)
    earlier.refresh(fit)
    return fit


def supply(earlier: Earlier, sessions: Collection[Session], jobs: list[Job]) -> None:
    """With the code that `retry --new-code` gave these jobs. A host may have been away then."""
    work = earlier.work
    for number in {job.code: job.number for job in jobs if job.code != work.request["snapshot"]}.values():
        folder, row = work.locate(number)
        for session in (one for one in sessions if one.folder != folder):
            code, environment = earlier.code_of(number, folder), work.request_of(number)["environment"]
            code.send(session, session.host.place_of(earlier.project))
            if environment:
                settings = earlier.fleet.config.job_settings(session.host)
                provisions.provide(earlier.fleet, session, environment, settings, code)
            session.call(calls.amending.keep, work.id, row["changes"]["code"], [])


def _refuse_the_unfit(earlier: Earlier, host: str) -> None:
    work = earlier.work
    stored = earlier.described(next(iter(earlier.sessions)))["request"]
    for is_so, what in [
        (earlier.target.is_in_place, "runs in place"),
        (stored["debug"] or stored["console"], "runs under a debugger"),
        (is_gang(work), "spans several hosts"),
        (any(one["is_followed"] for one in stored["parents"]), "runs where its parent's files are"),
    ]:
        if is_so:
            hosts = ", ".join(work.members)
            raise UsageError(f"{work.id} {what}, so {host} cannot join it. Choose among {hosts}, or submit it afresh")


def _refuse_to_split_a_pipeline(earlier: Earlier, host: str) -> None:
    work = earlier.work
    if any(one["promised"] for one in work.request["parents"]):
        raise UsageError(f"{work.id} reads its parents' folders, which {host} lacks. Choose a host that shares them")
    for child in lookup.look(earlier.survey.fleet, {"scope": "active"}, mend=False).works().values():
        if work.id in child.awaited():
            problem = f"{child.id} waits for {work.id}, and would not hear of its jobs on {host}"
            raise UsageError(f"{problem}. `ct stop {child.id}`, add the host, and then submit that again")
