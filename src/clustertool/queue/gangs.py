"""Start jobs that span SSH hosts. Hosts hold no keys to each other, so only the laptop can."""

import contextlib
import time
from typing import TYPE_CHECKING, Literal

from ..errors import HostError
from ..host.job.ranks.layout import fit
from ..host.state import plan, records
from ..remote import calls, fanout
from ..remote.session import Session
from .repair import deliver, session_per_folder
from .work import Work

if TYPE_CHECKING:
    from ..host.calls.gangs import HostOffer, Reserved
    from ..host.state.schema import Gang

_EVERY = 1.0


def is_gang(work: Work) -> bool:
    return bool(work.deal and work.deal["is_gang"])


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


def _choose(
    work: Work, offers: "dict[Session, HostOffer]", measure: Literal["free", "in_time"]
) -> dict[Session, int] | None:
    """The leader must have a waiting job in its folder, or get one. A job that has run stays with its checkpoints."""
    ranks = work.request["ranks"]
    assert ranks
    by_name = {session.host.name: session for session in offers}
    room = {name: offers[session][measure] for name, session in by_name.items()}
    culprits = {name for offer in offers.values() for name in offer["culprits"]}
    if len(room.keys() - culprits) >= ranks["nodes"]:
        room = {name: count * (name not in culprits) for name, count in room.items()}
    can_move = any(offer["can_give"] for offer in offers.values())
    for leader in [*(name for name, one in by_name.items() if offers[one]["has_job"]), *[None] * can_move]:
        if shares := fit(ranks, work.request["need"]["gpus"] or 1, room, leader):
            return {by_name[name]: count for name, count in shares.items()}
    return None


def _bring_job(work: Work, leader: Session, offers: "dict[Session, HostOffer]") -> None:
    def fetch(source: Session, jobs: int, slots: int) -> None:
        sent = source.call(calls.moves.send, batch_id=work.id, to=leader.folder, jobs=jobs, slot_count=slots)
        deliver(work, source, sent["undelivered"], session_per_folder(work, list(offers)), start=False)

    if not offers[leader]["has_job"]:
        fetch(next(session for session, offer in offers.items() if offer["can_give"]), jobs=1, slots=0)
    if not offers[leader]["has_slot"]:
        fetch(next(session for session, offer in offers.items() if offer["has_slot"]), jobs=0, slots=1)


def _launch(work: Work, shares: dict[Session, int], since: float) -> bool:
    """No host is held while another is waited for, so two such jobs cannot deadlock. In order, one of them wins."""
    sessions, ranks = list(shares), work.request["ranks"]
    replies: dict[Session, Reserved | None] = {}
    leader = sessions[0]
    number = leader.call(calls.gangs.next_job, batch_id=work.id)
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
            if not replies[one]:
                return False
        reserved = replies[leader]
        assert ranks and reserved and reserved["row"]
        row = reserved["row"]
        gang: Gang = {
            "hosts": [one.host.name for one in sessions],
            "folders": [one.folder for one in sessions],
            "shares": [count if ranks["count"] else 1 for count in shares.values()],
            "token": records.token() + records.token(),
            "addresses": reserved["addresses"],
            "port": reserved["port"],
        }
        params = plan.values(work.request, row["job"])

        def start(one: Session) -> bool:
            return one.call(calls.gangs.start, work.id, row=row, gang=gang, number=sessions.index(one), params=params)

        # Until the leader has claimed it, the job only waits. Guests that find no leader just leave.
        started, errors = fanout.each(sessions[1:], start)
        return not errors and all(started.values()) and start(leader)
    finally:
        fanout.each(replies, lambda one: one.call(calls.gangs.release))
