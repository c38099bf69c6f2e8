"""The laptop starts a job on several hosts: it reserves each, starts the guests, and last the leader."""

import signal
import time
from typing import Dict, Optional, Tuple

from ..daemon import admission
from ..files import prepared
from ..gpu import gpus, leases, nvidia, wants
from ..gpu.leases import Lease
from ..job import daemons
from ..job.attempt import Attempt, beacon_name, guests, new_part
from ..job.ranks import network
from ..state import slots
from ..state.batch import Batch
from ..state.records import Record, Refusal
from ..system.beacons import hold
from . import moves
from .context import Context

# A laptop that goes to sleep leaves its session open, and must not keep GPUs with it.
_KEPT_SECONDS = 30
_FRESH_SECONDS = 0.25  # As in a dispatcher's round.
_ANY_NUMBER = 10**6  # Of ranks on CPU, which share one core's seat.

_reserved: Record = {}
_wanted: Dict[str, Lease] = {}
_offered: Dict[str, Tuple[float, nvidia.Inventory]] = {}


def offer(context: Context, batch_id: str, since: float) -> Record:
    """How many GPUs the job could have now, how many once its user's other jobs have ended, and what waits here."""
    batch = context.batch(batch_id)
    member = _member(context, batch)
    admission.follow_parent(batch)
    row, (fresh, others) = next(batch.queue(member), None), moves.movable(batch)
    found: Record = {"free": 0, "in_time": 0, "has_job": bool(row), "can_give": bool(fresh or others)}
    rows = batch.ledger.rows.values()
    found["culprits"] = sorted(
        {row["culprit"] for row in rows if row.get("culprit") and row["releases"] == batch.ledger.releases}
    )
    found["has_slot"] = not slots.is_limited(batch) or slots.unused(batch) > 0
    reason = admission.hold(batch, member["name"]) or admission.obstacle(batch, member)
    if reason or (prepared.is_due(batch, member) and guests(batch)):
        return found
    need, settings = dict(batch.request["need"], gpus=1, since=since), member["settings"]
    if not batch.request["need"]["gpus"]:
        return dict(found, free=_ANY_NUMBER * bool(leases.free_cores(context.folder.id)))
    inventory = nvidia.discover(settings, member["environment"])
    _offered[batch_id] = time.monotonic(), inventory
    return dict(
        found,
        free=len(gpus.vacancies(inventory, need, settings)),
        in_time=len(gpus.attainable(inventory, need, settings)),
    )


def want(context: Context, batch_id: str, since: float, count: int) -> None:
    batch = context.batch(batch_id)
    member = _member(context, batch)
    need = dict(batch.request["need"], gpus=1, since=since)
    cards = (
        gpus.attainable(nvidia.discover(member["settings"], member["environment"]), need, member["settings"])
        if count
        else []
    )
    leases.release(_wanted.pop(batch_id, []))
    _wanted[batch_id] = wants.hold(cards[:count], since, batch_id)
    _expire_later()


def next_job(context: Context, batch_id: str) -> Record:
    batch = context.batch(batch_id)
    return {"job": (slots.next_job(batch, _member(context, batch)) or {}).get("job")}


def reserve(context: Context, batch_id: str, since: float, count: int, job: int, is_leader: bool) -> Record:
    """Empty if the job or the GPUs have been taken meanwhile. The leader's reply says where guests find it."""
    release(context)
    batch = context.batch(batch_id)
    member = _member(context, batch)
    row = slots.next_job(batch, member) if is_leader else {"job": job}
    if row is None or row["job"] != job:
        return {}
    need, settings = dict(batch.request["need"], gpus=count, since=since), member["settings"]
    if batch.request["need"]["gpus"]:
        seen_at, inventory = _offered.pop(batch_id, (0.0, None))
        if inventory is None or time.monotonic() > seen_at + _FRESH_SECONDS:
            inventory = nvidia.discover(settings, member["environment"])
        taken = gpus.take(inventory, need, settings, batch.job_id(job))
    else:
        core = leases.take_core(context.folder.id)
        taken = ([], core) if core else None
    if taken is None:
        return {}
    listener = network.listen() if is_leader else None
    _reserved.update(cards=taken[0], lease=taken[1], listener=listener)
    _expire_later()
    return {"row": row, "addresses": list(network.interfaces()), "port": listener and listener.getsockname()[1]}


def start(context: Context, batch_id: str, row: Record, gang: Record, number: int, params: Record) -> Record:
    batch = context.batch(batch_id)
    member = _member(context, batch)
    # What is left of its last attempt would write to the same folder.
    if not _reserved or any(one["job"] == row["job"] and one["turn"] < row["turn"] for one in guests(batch)):
        return {"started": False}
    _expire_later()
    part = new_part(number, member["name"], context.me, _reserved["cards"])
    bell = hold(beacon_name(part))
    assert bell
    try:
        turn = row["turn"]
        if number:
            turn = batch.admit_guest(row, part, params, gang)
        elif not (slots.take(batch, row) and batch.claim(row, part, params, gang)):
            return {"started": False}
        attempt = Attempt(batch, row["job"], turn, number, bell, _reserved["lease"])
        listener = [] if number else [_reserved["listener"].fileno()]
        daemons.spawn(context.folder, attempt.command_line("starter", *listener), attempt.descriptors() + listener)
        return {"started": True}
    finally:
        bell.close()
        leases.release(_wanted.pop(batch_id, []))
        release(context)


def release(context: Optional[Context]) -> None:
    leases.release([*_reserved.get("lease", []), *filter(None, [_reserved.get("listener")])])
    _reserved.clear()


def _expire_later() -> None:
    def expire(*_: object) -> None:
        release(None)
        while _wanted:
            leases.release(_wanted.popitem()[1])

    signal.signal(signal.SIGALRM, expire)
    signal.alarm(_KEPT_SECONDS)


def _member(context: Context, batch: Batch) -> Record:
    member = batch.member(context.me)
    if member is None:
        raise Refusal(f"{batch.id} was not submitted to this host")
    return member
