"""Start a command in GNU screen on each host, as a job that holds no GPU and waits for nothing."""

import os
import re
from typing import TYPE_CHECKING, NamedTuple

from ..errors import HostError
from ..remote import calls, fanout
from ..remote.session import Session
from ..sync.git import state_of
from . import requests
from .fleet import Fleet
from .job import Spec

if TYPE_CHECKING:
    from ..host.calls.intake import NewMember


class Screens(NamedTuple):
    """`jobs` has each host's job id. With no id, nothing was started."""

    id: str | None
    screen: str
    jobs: dict[str, str]
    errors: dict[str, str]


def screen_name(name: str | None, text: str) -> str:
    stem = re.sub(r"[^A-Za-z0-9_.=+-]+", "_", name or text).strip("_-.")[:40] or "job"
    return stem + "_" + "".join(requests.SYMBOLS[byte % len(requests.SYMBOLS)] for byte in os.urandom(10))


def start(fleet: Fleet, sessions: list[Session], project: str, text: str, name: str | None, dry_run: bool) -> Screens:
    screen = screen_name(name, text)

    def member(session: Session) -> "NewMember":
        host = session.host
        settings = fleet.config.job_settings(host, fleet.selection[host.name])
        settings.update({"prepare": None, "python": None})
        place = host.place_of(project)
        return {"name": host.name, "project": place, "is_laptop": host.is_local, "settings": settings, "deleted": []}

    def check(session: Session) -> None:
        settings = fleet.config.job_settings(session.host)
        settings.update({"prepare": None, "python": None, "prefix_command": None})
        reply = session.call(
            calls.intake.check,
            project="~",
            settings=settings,
            paths=[],
            program="screen",
            files={},
            brings_software=False,
        )
        if reply["unknown_program"]:
            raise HostError(session.host.name, "GNU screen is not installed there. Install it, or use `ct submit`")
        fleet.warn_of_logout(session, reply)

    fit, errors = fanout.each(sessions, check)
    if dry_run or not fit:
        return Screens(None, screen, {one.host.name: "" for one in fit}, _by_name(errors))
    # A state folder's jobs must have consecutive numbers.
    folders = list(dict.fromkeys(session.folder for session in fit))
    ready = sorted(fit, key=lambda session: folders.index(session.folder))
    spec = Spec({"shell": text}, name=name, total=len(ready), gpus=0)
    request = requests.new(spec, requests.need_of(spec), project, None, state_of(project))
    request["screen"] = screen
    _, failures = fanout.each(ready, lambda one: one.call(calls.intake.stage, request=request, member=member(one)))
    if failures:
        fanout.each(ready, lambda one: one.call(calls.intake.abandon, batch_id=request["id"]))
        rest = start(fleet, [one for one in ready if one not in failures], project, text, name, dry_run)
        return rest._replace(errors=_by_name(errors | failures) | rest.errors)
    numbers = {session: number for number, session in enumerate(ready, 1)}
    shares = {folder: [numbers[one] for one in ready if one.folder == folder] for folder in folders}
    deal = requests.deal({folder: (own[0], own[-1] + 1) for folder, own in shares.items()}, None, ready)
    deal["homes"] = [[session.host.name] for session in ready]
    fleet.remember(request["id"], request["name"], ready)

    def commit(session: Session) -> None:
        try:
            session.call(calls.intake.commit, batch_id=request["id"], deal=deal, start=True)
        except HostError as error:
            job = f"{request['id']}.{numbers[session]}"
            advice = f"It may have started, or may at your next ct command. Run `ct stop {job}` before you try again"
            raise HostError(session.host.name, f"{error.problem.removesuffix('. Try again')}. {advice}") from None
        if problem := session.call(calls.intake.await_screen, batch_id=request["id"], job=numbers[session])["problem"]:
            raise HostError(session.host.name, problem)

    errors |= fanout.each(ready, commit)[1]
    jobs = {one.host.name: f"{request['id']}.{numbers[one]}" if len(ready) > 1 else request["id"] for one in ready}
    return Screens(request["id"], screen, jobs, _by_name(errors))


def _by_name(errors: dict[Session, HostError]) -> dict[str, str]:
    return {session.host.name: error.problem for session, error in errors.items()}
