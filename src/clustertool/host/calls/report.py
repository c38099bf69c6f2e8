"""What this state folder knows about its batches."""

import contextlib
import os
import time
from collections import Counter
from typing import Dict, List, Optional

from ..daemon import admission
from ..gpu import gpus, leases, nvidia
from ..job import metrics
from ..job.attempt import guests
from ..state import records, slots, trial
from ..state.batch import Batch, Gone, submitter_beacon
from ..state.ledger import ENDED, outcome
from ..state.records import Record, Refusal
from ..system import beacons, heartbeat
from . import moves
from .context import Context

_PUBLIC = (
    "id",
    "name",
    "is_sweep",
    "count",
    "submitted_at",
    "command",
    "space",
    "metric",
    "after",
    "git",
    "snapshot",
    "ranks",
    "need",
)
_RECENT_SECONDS = 24 * 3600
_MOST_RECENT = 100
_LIVE_METRIC_BYTES = 1 << 18


def status(
    context: Context, select: Record, rows: object = False, room: Optional[List[str]] = None, revive: bool = True
) -> Record:
    """`select` has `ids`, `references` or a `scope`. `rows` asks for all of a sweep's rows, or for some by batch."""
    problems: List[str] = []
    if revive and "ids" not in select:
        for batch in context.active():
            context.revive(batch)
    views = []
    patience = time.monotonic() + 0.5
    for batch_id in _choose(context, select, problems):
        heartbeat.beat()
        try:
            batch = context.batch(batch_id)
            if revive:
                context.revive(batch)
            slurm = (
                context.reconcile(start=revive)
                if batch.is_slurms and batch.deal and not batch.ledger.is_over()
                else None
            )
            view = _view(context, batch, patience if revive and not isinstance(rows, dict) else 0.0)
            if isinstance(rows, dict):
                view["asked"] = rows.get(batch_id, [])
                view["rows"] = _rows(batch, view["asked"])
            elif rows is True or not batch.request["is_sweep"]:
                view["rows"] = _rows(batch, None)
            if slurm:
                problems += [slurm.problem] if slurm.problem and slurm.problem not in problems else []
                _add_slurms_reasons(batch, view, *slurm.reasons(batch))
            if room and batch_id in room:
                view["room"] = _room(context, batch)
            views.append(view)
        except Gone:
            pass
        except Refusal as error:
            problems.append(str(error))
            views.append({"unreadable": batch_id})
    return {"batches": views, "problems": problems}


def _choose(context: Context, select: Record, problems: List[str]) -> List[str]:
    if "ids" in select:
        return list(select["ids"])
    if select.get("scope") == "active":
        return context.folder.active_ids()
    every = context.folder.batch_ids()
    if "references" in select:
        return _matching(context, every, select["references"], problems)
    if select["scope"] == "all":
        return every
    changed = []
    root = context.folder.path("batches")
    for batch_id in every:
        with contextlib.suppress(OSError):
            changed.append((os.stat(f"{root}/{batch_id}/records").st_mtime, batch_id))
    recent = {batch_id for when, batch_id in sorted(changed)[-_MOST_RECENT:] if when > time.time() - _RECENT_SECONDS}
    return sorted(recent.union(context.folder.active_ids()))


def _matching(context: Context, every: List[str], references: List[str], problems: List[str]) -> List[str]:
    """The batches that an id's prefix fits, and the newest and live ones of each name. A number may follow either."""
    heads = {reference.partition(".")[0] for reference in references}
    found = {batch_id for batch_id in every for head in heads if head and batch_id.startswith(head)}
    if heads <= found:
        return sorted(found)
    names = {name for reference in references for name in (reference, reference.rpartition(".")[0])}
    newest: Dict[str, Record] = {}
    active = context.folder.active_ids()
    for batch_id in every:
        heartbeat.beat()
        try:
            request = records.read(context.folder.path("batches", batch_id, "request.json"))
        except Refusal as error:
            problems.append(str(error))
            continue
        if (
            request
            and request["name"] in names
            and os.path.exists(context.folder.path("batches", batch_id, "deal.json"))
        ):
            rival = newest.get(request["name"], request)
            newest[request["name"]] = max(request, rival, key=lambda one: one["submitted_at"])
            found.update([batch_id] if batch_id in active else [])
    return sorted(found.union(request["id"] for request in newest.values()))


def _view(context: Context, batch: Batch, patience: float) -> Record:
    ledger = batch.ledger
    member = None if ledger.is_over() else batch.member(context.me)
    counts = Counter(row["state"] for row in ledger.rows.values())
    counts["queued"] += len(ledger.fresh)
    view = {
        "request": dict({key: batch.request[key] for key in _PUBLIC}, hosts=batch.request.get("hosts")),
        "deal": batch.deal,
        "member": member and member["name"],
        "progress": len(ledger.names),
        "counts": counts,
        "early": sum(row["state"] != outcome(row["state"], row.get("reason")) for row in ledger.rows.values())
        if counts["stopped"]
        else 0,
        "ended_at": max((row["ended_at"] for row in ledger.rows.values() if row["state"] in ENDED), default=None),
        "running_on": sorted({row["host"] for row in ledger.open_rows("running")}),
        "all_told_to_stop": ledger.all_told_to_stop(),
        "undelivered": moves.undelivered(batch),
    }
    if not batch.deal:
        view["is_being_submitted"] = beacons.is_held(submitter_beacon(batch.id))
    if batch.deal and batch.deal.get("is_gang"):
        view["guests"] = [claim["job"] for claim in guests(batch)]
    if slots.is_limited(batch):
        view["unused_slots"] = slots.unused(batch)
    if batch.request["after"]:
        view["parent_succeeded"] = os.path.exists(batch.path("after.json"))
    members = batch.members() if counts["failed"] else []
    held = {one["name"]: admission.hold(batch, one["name"]) for one in members}
    view["held"] = {name: reason for name, reason in held.items() if reason}
    if counts["queued"]:
        fresh, others = moves.movable(batch)
        view["movable"] = fresh + len(others)
        if member and not batch.is_slurms:
            view["reasons"] = {member["name"]: held.get(member["name"]) or _reason(batch, member, patience)}
    return view


def _add_slurms_reasons(batch: Batch, view: Record, first: str, by_job: Dict[int, str]) -> None:
    """`own_reasons` are for the jobs that wait for another reason than the first."""
    member = batch.members()[0]
    parent = admission.obstacle(batch, member) if view.get("parent_succeeded") is False else None
    view["reasons"] = {member["name"]: parent or first}
    if "rows" in view and not parent:
        asked = view.get("asked", by_job)
        view["own_reasons"] = {job: by_job[job] for job in asked if by_job.get(job, first) != first}


def _reason(batch: Batch, member: Record, patience: float) -> str:
    reason = admission.obstacle(batch, member)
    if not reason and batch.deal and batch.deal.get("is_gang"):
        wanted = (
            f"waiting for room on {batch.request['ranks']['nodes']} hosts"
            + " or its own jobs' ends (-r)" * slots.is_limited(batch)
        )
        return f"{wanted}. Only the laptop can start it: keep `ct wait {batch.id}` running"
    while not reason:
        reason = records.read_cache(batch.note_path(member)).get("reason")
        if not reason and time.monotonic() > patience:
            return "about to start, if there is room"
        time.sleep(0 if reason else 0.02)
    return reason


def _rows(batch: Batch, jobs: Optional[List[int]]) -> List[Record]:
    """Jobs that have no records yet have no row. The deal tells where they are."""
    rows = batch.ledger.rows
    found = list(rows.values()) if jobs is None else [rows[job] for job in jobs if job in rows]
    name = (batch.request["metric"] or {}).get("name")
    for place, row in enumerate(found):
        if row["state"] == "running":
            files = batch.metrics_path(row["job"], row["attempt"]), batch.log_path(row["job"], row["attempt"])
            is_stopping = "{job}.{turn}.stop".format(**row) in batch.ledger.names
            reason = "being stopped" if is_stopping else None
            live = {"metrics": metrics.collect(*files, name, _LIVE_METRIC_BYTES)}
            live["params"] = row["params"] or trial.read(batch.job_path(row["job"])).get("params", {})
            found[place] = dict(row, parts=None, reason=reason, **live)
    return found


def _room(context: Context, batch: Batch) -> int:
    """How many of the batch's jobs this host could start now."""
    member = batch.member(context.me)
    if member is None or admission.hold(batch, member["name"]) or admission.obstacle(batch, member):
        return 0
    need, settings = batch.request["need"], member["settings"]
    if not need["gpus"]:
        return leases.free_cores(context.folder.id)
    return gpus.room(nvidia.discover(settings, member["environment"]), need, settings)
