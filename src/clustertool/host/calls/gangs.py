"""The laptop starts a job on several hosts: it reserves each, starts the guests, and last the leader."""

import signal
import socket
import time
from typing import Dict, List, NamedTuple, Optional, Tuple

from ..daemon import admission, following, moves
from ..files import prepared
from ..gpu import gpus, leases, vendor, wants
from ..gpu.cards import Card, Inventory
from ..gpu.leases import Lease
from ..job import daemons
from ..job.attempt import Attempt, beacon_name, guests, new_part
from ..job.ranks import network
from ..state import slots
from ..state.batch import Batch, shunned
from ..state.records import Refusal
from ..state.schema import Gang, Member, Need, Row, Values
from ..system.beacons import hold
from ..system.shapes import TypedDict
from .context import Context

# A laptop that goes to sleep leaves its session open, and must not keep GPUs with it.
_KEPT_SECONDS = 30
_FRESH_SECONDS = 0.25  # As in a dispatcher's round.
_ANY_NUMBER = 10**6  # Of ranks on CPU, which share one core's seat.


class HostOffer(TypedDict):
    free: int  # How many GPUs the job could have now.
    in_time: int  # And how many once its user's other jobs have ended.
    has_job: bool
    has_slot: bool
    can_give: bool  # A waiting job could move from here.
    culprits: List[str]  # The hosts that have kept a job from starting.


class Reserved(TypedDict):
    """Only the leader's has a `row`, and a `port` at which guests find it."""

    row: Optional[Row]
    addresses: List[str]
    port: int


class _Held(NamedTuple):
    cards: List[Card]
    lease: Lease
    listeners: List[socket.socket]  # The leader has one.


_held: Optional[_Held] = None
_wanted: Dict[str, Lease] = {}
_offered: Dict[str, Tuple[float, Inventory]] = {}


def offer(context: Context, batch_id: str, since: float) -> HostOffer:
    batch = context.batch(batch_id)
    member = _member(context, batch)
    following.follow_parents(batch)
    row, (fresh, others) = next(batch.queue(member), None), moves.movable(batch)
    culprits = {
        one["culprit"]
        for one in batch.ledger.rows.values()
        if one.get("releases") == batch.ledger.releases and "culprit" in one
    }
    culprits.add(shunned(row) if row else None)
    found = HostOffer(
        free=0,
        in_time=0,
        has_job=bool(row),
        has_slot=not slots.is_limited(batch) or slots.unused(batch) > 0,
        can_give=bool(fresh or others),
        culprits=sorted(filter(None, culprits)),
    )
    reason = admission.hold(batch, member["name"]) or admission.obstacle(batch, member)
    if reason or (prepared.is_due_next(batch, member) and guests(batch)):
        return found
    need, settings = _need(batch, 1, since), admission.settings(batch, member)
    if not batch.request["need"]["gpus"]:
        return {**found, "free": _ANY_NUMBER * bool(leases.free_cores(context.folder.id))}
    inventory = vendor.discover(settings, member["environment"])
    _offered[batch_id] = time.monotonic(), inventory
    found["free"] = len(gpus.vacancies(inventory, need, settings))
    found["in_time"] = len(gpus.attainable(inventory, need, settings))
    return found


def want(context: Context, batch_id: str, since: float, count: int) -> None:
    batch = context.batch(batch_id)
    member = _member(context, batch)
    need = _need(batch, 1, since)
    cards = (
        gpus.attainable(
            vendor.discover(member["settings"], member["environment"]), need, admission.settings(batch, member)
        )
        if count
        else []
    )
    leases.release(_wanted.pop(batch_id, []))
    _wanted[batch_id] = wants.hold(cards[:count], need["since"], batch_id)
    _expire_later()


def next_job(context: Context, batch_id: str) -> Optional[int]:
    batch = context.batch(batch_id)
    row = slots.next_job(batch, _member(context, batch))
    return row["job"] if row else None


def reserve(context: Context, batch_id: str, since: float, count: int, job: int, is_leader: bool) -> Optional[Reserved]:
    """None if the job or the GPUs have been taken meanwhile."""
    global _held
    release(context)
    batch = context.batch(batch_id)
    member = _member(context, batch)
    row = slots.next_job(batch, member) if is_leader else None
    if is_leader and (row is None or row["job"] != job):
        return None
    need, settings = _need(batch, count, since), admission.settings(batch, member)
    if batch.request["need"]["gpus"]:
        seen_at, inventory = _offered.pop(batch_id, (0.0, None))
        if inventory is None or time.monotonic() > seen_at + _FRESH_SECONDS:
            inventory = vendor.discover(settings, member["environment"])
        taken = gpus.take(inventory, need, settings, batch.job_id(job))
    else:
        core = leases.take_core(context.folder.id)
        taken = ([], core) if core else None
    if taken is None:
        return None
    listeners = [network.listen()] if is_leader else []
    _held = _Held(*taken, listeners)
    _expire_later()
    return Reserved(
        row=row, addresses=list(network.interfaces()), port=listeners[0].getsockname()[1] if listeners else 0
    )


def start(context: Context, batch_id: str, row: Row, gang: Gang, number: int, params: Values) -> bool:
    batch = context.batch(batch_id)
    member, held = _member(context, batch), _held
    if row["job"] > batch.request["count"]:  # An extension that has not come here yet.
        return False
    # What is left of its last attempt would write to the same folder.
    if not held or any(one["job"] == row["job"] and one["turn"] < row["turn"] for one in guests(batch)):
        return False
    _expire_later()
    if held is not _held:  # It has expired this instant.
        return False
    part = new_part(number, member["name"], context.me, held.cards)
    bell = hold(beacon_name(part))
    assert bell
    try:
        turn = row["turn"]
        if number:
            turn = batch.admit_guest(row, part, params, gang)
        elif not (slots.take(batch, row) and batch.claim(row, part, params, gang)):
            return False
        attempt = Attempt(batch, row["job"], turn, number, bell, held.lease)
        listener = [one.fileno() for one in held.listeners]
        daemons.spawn(context.folder, attempt.command_line("starter", *listener), attempt.descriptors() + listener)
        return True
    finally:
        bell.close()
        leases.release(_wanted.pop(batch_id, []))
        release(context)


def release(context: Optional[Context]) -> None:
    global _held
    held, _held = _held, None
    if held:
        leases.release([*held.lease, *held.listeners])


def _need(batch: Batch, gpus: int, since: float) -> Need:
    return {**batch.request["need"], "gpus": gpus, "since": admission.since(batch, since)}


def _expire_later() -> None:
    def expire(*_: object) -> None:
        release(None)
        while _wanted:
            leases.release(_wanted.popitem()[1])

    signal.signal(signal.SIGALRM, expire)
    signal.alarm(_KEPT_SECONDS)


def _member(context: Context, batch: Batch) -> Member:
    member = batch.member(context.me)
    if member is None:
        raise Refusal(f"{batch.id} was not submitted to this host")
    return member
