"""Finish what spans state folders. Every step may be repeated, by any laptop, at any time."""

import contextlib
import json
from typing import TYPE_CHECKING

from ..errors import HostError
from ..host.state.codes import ENDED
from ..remote import calls, fanout
from ..remote.session import Session
from .work import EARLY, Target, Work

if TYPE_CHECKING:
    from ..host.state.schema import Contact, Handover, Verdict, View


def repair(works: dict[str, Work], reachable: list[Session], start: bool = True) -> bool:
    """True if anything was changed. With `start` false, no job is set going."""
    changed = False
    for work in works.values():
        by_folder = session_per_folder(work, reachable)
        verdict = _verdict(work, works, reachable) if start else None
        for folder, session in by_folder.items():
            view = work.views[folder]
            with contextlib.suppress(HostError):  # The next call tries again.
                if work.deal and not view["deal"] and folder in work.folders():
                    session.call(calls.intake.commit, batch_id=work.id, deal=work.deal, start=start)
                    changed = True
                elif _is_behind(work, view):
                    catch_up(work, session, start)
                    changed = True
                changed |= deliver(work, session, view["undelivered"], by_folder, start)
                if verdict and view.get("is_awaiting") and (view["counts"].get("queued") or not verdict["failed"]):
                    session.call(calls.steering.settle, work.id, verdict)
                    changed = True
        if start and work.peerings and (work.counts()["queued"] or (work.count > 1 and work.counts()["running"])):
            introduce(work, reachable)
    return changed


def catch_up(work: Work, session: Session, start: bool) -> None:
    """Tell a folder of the work's steers and extensions, and of the hosts that have joined it."""
    extensions, members = work.request["extensions"], list(work.members.values())
    session.call(calls.amending.catch_up, work.id, work.steers, extensions, members, start)


def introduce(work: Work, reachable: list[Session], afresh: bool = False) -> None:
    """Tell the couriers where the others listen. `afresh` is for when jobs have been added or queued again."""
    places = {one["host"]: one["contact"] for one in work.peerings.values()}
    every = [work.locate(job.number)[1].get("changes") for job in work.jobs() if not job.has_ended] if afresh else []
    changes = list({json.dumps(one, sort_keys=True): one for one in every if one}.values())
    sessions = [
        session
        for session, one in work.peerings.items()
        if session in reachable and (afresh or not one["is_on"] or not _is_among(places, one["known"]))
    ]
    fanout.each(sessions, lambda one: one.call(calls.steering.introduce, work.id, places, changes, afresh))
    for session in sessions:
        work.peerings[session].update({"is_on": True, "known": places})


def _is_among(places: "dict[str, Contact]", known: "dict[str, Contact]") -> bool:
    return all(known.get(name) == place for name, place in places.items())


def _is_behind(work: Work, view: "View") -> bool:
    request, deal = view["request"], view["deal"]
    return bool(deal) and (
        request["count"] < work.count
        or len(request["steers"]) < len(work.steers)
        or bool(deal and deal["members"] != work.members)
    )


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


def _verdict(work: Work, works: dict[str, Work], reachable: list[Session]) -> "Verdict | None":
    """How its parents have ended, if some folder has yet to hear of it."""
    if not work.request["parents"] or not work.awaited():
        return None
    if known := next(filter(None, (view.get("verdict") for view in work.views.values())), None):
        return known
    from ..host.job import parents

    unmet = parents.unmet(work.request)
    # The parents' counts say whether it is worth asking.
    ends = [(one, Target(works[one["batch"]]).details()) for one in unmet if one["batch"] in works]
    has_failed = any(not one["is_any"] and counts.keys() & {"failed", "stopped", "lost"} for one, counts in ends)
    are_over = [sum(counts[state] for state in (*ENDED, EARLY)) >= len(range(*one["jobs"])) for one, counts in ends]
    if not has_failed and sum(are_over) < len(unmet):
        return None
    asked = {key: one for after, _ in ends for key, one in session_per_folder(works[after["batch"]], reachable).items()}
    replies, _ = fanout.each(asked, lambda folder: asked[folder].call(calls.steering.tallies, unmet))
    return parents.judge(work.request, replies)
