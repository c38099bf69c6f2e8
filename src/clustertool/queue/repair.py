"""Finish what spans state folders. Every step may be repeated, by any laptop, at any time."""

import contextlib
from typing import TYPE_CHECKING

from ..errors import HostError
from ..remote import calls
from ..remote.session import Session
from .work import Target, Work

if TYPE_CHECKING:
    from ..host.state.schema import Handover


def repair(works: dict[str, Work], reachable: list[Session], start: bool = True) -> bool:
    """True if anything was changed. With `start` false, no job is set going."""
    changed = False
    for work in works.values():
        by_folder = session_per_folder(work, reachable)
        for folder, session in by_folder.items():
            view = work.views[folder]
            with contextlib.suppress(HostError):  # The next call tries again.
                if work.deal and not view["deal"] and folder in work.folders():
                    session.call(calls.intake.commit, batch_id=work.id, deal=work.deal, start=start)
                    changed = True
                elif view["deal"] and (
                    view["request"]["count"] < work.count or view["deal"]["members"] != work.members
                ):
                    catch_up(work, session, start)
                    changed = True
                changed |= deliver(work, session, view["undelivered"], by_folder, start)
                if start and view.get("parent_succeeded") is False and view["counts"].get("queued"):
                    changed |= _pass_on_verdict(work, session, works)
    return changed


def catch_up(work: Work, session: Session, start: bool) -> None:
    """Tell a folder of the work's extensions, and of the hosts that have joined it."""
    extensions, members = work.request["extensions"], list(work.members.values())
    session.call(calls.amending.catch_up, batch_id=work.id, extensions=extensions, members=members, start=start)


def session_per_folder(work: Work, reachable: list[Session]) -> dict[str, Session]:
    """One answering host for each state folder."""
    return {folder: one for folder, sessions in work.sessions.items() for one in reversed(sessions) if one in reachable}


def deliver(
    work: Work, source: Session, handovers: "list[Handover]", by_folder: dict[str, Session], start: bool
) -> bool:
    destinations = {handover["to"] for handover in handovers} & set(by_folder)
    for folder in destinations:
        addressed = [handover for handover in handovers if handover["to"] == folder]
        by_folder[folder].call(calls.moves.deliver, batch_id=work.id, handovers=addressed, start=start)
        source.call(calls.moves.confirm, batch_id=work.id, receipts=[handover["receipt"] for handover in addressed])
    return bool(destinations)


def _pass_on_verdict(work: Work, session: Session, works: dict[str, Work]) -> bool:
    after = work.request["after"]
    parent = works.get(after["batch"]) if after else None
    if after is None or parent is None or after["is_here"]:
        return False
    numbers = list(range(*after["jobs"]))
    is_whole = len(numbers) == parent.count
    if not is_whole and not all("rows" in view for view in parent.views.values()):
        return False
    states = Target(parent, None if is_whole else numbers).outcomes()
    if states != {"succeeded"} and not states & {"failed", "stopped", "lost"}:
        return False
    session.call(calls.control.settle_parent, batch_id=work.id, succeeded=states == {"succeeded"})
    return True
