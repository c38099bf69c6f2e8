"""Start jobs that span SSH hosts. Hosts hold no keys to each other, so only the laptop can."""

import contextlib
import time
from typing import Any

from ..errors import HostError
from ..host.job.ranks.layout import fit
from ..host.state import records, space
from ..remote import calls, fanout
from ..remote.session import Reply, Session
from .repair import deliver, session_per_folder
from .work import Work

_EVERY = 1.0


def is_gang(work: Work) -> bool:
    return bool(work.deal and work.deal.get("is_gang"))


class Starter:
    def __init__(self) -> None:
        self._due: dict[str, tuple[float, object]] = {}
        self._served: dict[str, float] = {}
        self._wanting: dict[str, set[Session]] = {}

    def advance(self, works: list[Work], ready: list[Session]) -> bool:
        """Start what can start, the longest waiting first. True if anything did."""
        has_started = False
        progress = [view["progress"] for work in works for view in work.views.values()]
        for work in sorted(filter(is_gang, works), key=self._since):
            sessions = [one for group in work.sessions.values() for one in group if one in ready]
            sessions.sort(key=lambda one: [*work.members, one.host.name].index(one.host.name))
            due, seen = self._due.get(work.id, (0.0, None))
            if not work.counts()["queued"]:
                self._want(work, {}, sessions)
            elif time.monotonic() >= due or seen != progress:
                with contextlib.suppress(HostError):  # The next look shows what became of it.
                    for _ in range(work.counts()["queued"]):
                        if not self._start_one(work, sessions):
                            break
                        has_started, self._served[work.id] = True, time.time()
                self._due[work.id] = time.monotonic() + _EVERY, progress
        return has_started

    def _since(self, work: Work) -> float:
        return max(work.ended_at(), self._served.get(work.id, 0))

    def _start_one(self, work: Work, sessions: list[Session]) -> bool:
        since = self._since(work)
        offers, _ = fanout.each(sessions, lambda one: one.call(calls.gangs.offer, batch_id=work.id, since=since))
        if not any(offer["has_job"] for offer in offers.values()) or not any(
            one["has_slot"] for one in offers.values()
        ):
            self._want(work, {}, sessions)
            return False
        shares = _choose(work, offers, "free")
        if not shares:
            self._want(work, _choose(work, offers, "in_time") or {}, sessions)
            return False
        _bring_job(work, next(iter(shares)), offers)
        return _launch(work, shares, since)

    def _want(self, work: Work, shares: dict[Session, int], sessions: list[Session]) -> None:
        asked = [one for one in sessions if one in shares or one in self._wanting.get(work.id, ())]
        since = self._since(work)
        fanout.each(
            asked, lambda one: one.call(calls.gangs.want, batch_id=work.id, since=since, count=shares.get(one, 0))
        )
        self._wanting[work.id] = set(shares)


def _choose(work: Work, offers: dict[Session, Reply], measure: str) -> dict[Session, int] | None:
    """The leader must have a waiting job in its folder, or get one. A job that has run stays with its checkpoints."""
    by_name = {session.host.name: session for session in offers}
    room = {name: offers[session][measure] for name, session in by_name.items()}
    culprits = {name for offer in offers.values() for name in offer["culprits"]}
    if len(room.keys() - culprits) >= work.request["ranks"]["nodes"]:
        room = {name: count * (name not in culprits) for name, count in room.items()}
    can_move = any(offer["can_give"] for offer in offers.values())
    for leader in [*(name for name, one in by_name.items() if offers[one]["has_job"]), *[None] * can_move]:
        if shares := fit(work.request["ranks"], work.request["need"]["gpus"] or 1, room, leader):
            return {by_name[name]: count for name, count in shares.items()}
    return None


def _bring_job(work: Work, leader: Session, offers: dict[Session, Reply]) -> None:
    for lack, supply, amounts in [("has_job", "can_give", (1, 0)), ("has_slot", "has_slot", (0, 1))]:
        if not offers[leader][lack]:
            source = next(session for session, offer in offers.items() if offer[supply])
            sent = source.call(
                calls.moves.send, batch_id=work.id, to=leader.folder, jobs=amounts[0], slot_count=amounts[1]
            )
            deliver(work, source, sent["undelivered"], session_per_folder(work, list(offers)), start=False)


def _launch(work: Work, shares: dict[Session, int], since: float) -> bool:
    """No host is held while another is waited for, so two such jobs cannot deadlock. In order, one of them wins."""
    sessions, replies = list(shares), {}
    leader = sessions[0]
    number = leader.call(calls.gangs.next_job, batch_id=work.id)["job"]
    if number is None:
        return False
    try:
        for one in sorted(sessions, key=lambda one: one.hello["machine"]["hostname"] + one.hello["machine"]["boot"]):
            replies[one] = one.call(
                calls.gangs.reserve,
                batch_id=work.id,
                since=since,
                count=shares[one],
                job=number,
                is_leader=one is leader,
            )
            if "row" not in replies[one]:
                return False
        row = replies[leader]["row"]
        gang: dict[str, Any] = {key: replies[leader][key] for key in ("addresses", "port")} | {
            "hosts": [one.host.name for one in sessions],
            "folders": [one.folder for one in sessions],
            "shares": [count if work.request["ranks"]["count"] else 1 for count in shares.values()],
            "token": records.token() + records.token(),
        }
        params = space.values(work.request["space"], row["job"]) if work.request["space"] else {}

        def start(one: Session) -> bool:
            job = {"row": row, "gang": gang, "number": sessions.index(one), "params": params}
            return bool(one.call(calls.gangs.start, batch_id=work.id, **job)["started"])

        # Until the leader has claimed it, the job only waits. Guests that find no leader just leave.
        started, errors = fanout.each(sessions[1:], start)
        return not errors and all(started.values()) and start(leader)
    finally:
        fanout.each(replies, lambda one: one.call(calls.gangs.release))
