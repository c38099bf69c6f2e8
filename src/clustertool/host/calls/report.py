"""What this state folder knows about its batches."""

import contextlib
import os
import time
from collections import Counter
from typing import Dict, List, Optional, Union

from ..daemon import admission, lineup, moves, pace
from ..gpu import limits, vendor
from ..gpu.limits import Drain
from ..job import alerts, brief, parents
from ..job.attempt import guests
from ..job.scheduler import Soon
from ..metrics import places
from ..peers import contacts
from ..software import environments
from ..state import bugs, plan, records, slots, trial
from ..state.batch import Batch, Gone, submitter_beacon
from ..state.codes import ENDED, is_early
from ..state.ended_views import EndedViews
from ..state.records import Refusal
from ..state.schema import Member, Peering, Row, Summary, View, Waiting
from ..system import beacons, heartbeat, shapes
from ..system.shapes import Literal, NotRequired, TypedDict
from .context import Context

_RECENT_SECONDS = 24 * 3600
_MOST_RECENT = 100
_LIVE_METRIC_BYTES = 1 << 18
_REST_AFTER_PLACES = 10  # Times as long as they took to find.


class Select(TypedDict, total=False):
    """One of the three. `references` are what a user typed for IDs."""

    ids: List[str]
    references: List[str]
    scope: Literal["active", "recent", "all"]


class Status(TypedDict):
    """`payload` is a JSON list of further views of batches that have ended, or if asked `briefly`, `Brief`s."""

    batches: List[View]
    problems: List[str]
    bug: NotRequired[Optional[str]]
    drain: NotRequired[Drain]
    payload: NotRequired[bytes]


class _Named(TypedDict):
    """As much of a request as it takes to find it by name."""

    id: str
    name: str
    submitted_at: float


def status(
    context: Context,
    select: Select,
    rows: Union[bool, Dict[str, List[int]]] = False,
    room: Optional[List[str]] = None,
    revive: bool = True,
    briefly: bool = False,
) -> Status:
    """`rows` asks for all of a sweep's rows, or for some by batch. `room` names the batches to measure the room for."""
    found = Status(batches=[], problems=[], bug=bugs.latest(context.folder, _RECENT_SECONDS))
    if revive and "ids" not in select:
        for batch in context.active():
            context.revive(batch)
    chosen = _choose(context, select, found["problems"])
    ended = EndedViews(context.folder, context.me["name"], chosen, briefly) if select.get("scope") == "all" else None
    patience = time.monotonic() + 0.5 if revive and not isinstance(rows, dict) else 0.0
    for batch_id in ended.others(needs_rows=bool(rows)) if ended else chosen:
        heartbeat.beat()
        try:
            batch = context.batch(batch_id)
            if revive:
                context.revive(batch)
            queue = context.ask_scheduler(batch, start=revive)
            view = _view(context, batch, patience)
            if isinstance(rows, dict):
                view["asked"] = rows.get(batch_id, [])
            if rows is not False or not batch.request["is_sweep"]:
                view["rows"] = _rows(batch, view.get("asked"))
            if queue:
                found["problems"] += [queue.problem] if queue.problem and queue.problem not in found["problems"] else []
                _add_schedulers_reasons(batch, view, queue.first, queue.by_job)
            if room and batch_id in room:
                view["room"] = _room(context, batch)
        except Gone:
            continue
        except Exception as error:  # Whatever it is, it must not hide the other batches.
            found["problems"].append(_problem(context, batch_id, error))
            view = View(unreadable=batch_id)
        else:
            if ended and batch.deal and batch.ledger.is_over() and "unsent" not in view:
                ended.keep(view, brief.of(view) if briefly else None)
        found["batches"].append(view)
    if revive:
        _add_places(context, found["batches"], is_polled=isinstance(rows, dict))
        with contextlib.suppress(OSError, Refusal):  # The work that it holds up tells of that.
            found["drain"] = limits.drain_of(context.folder, context.me)
    if ended:
        found["payload"] = ended.finish()
    return found


def _problem(context: Context, batch_id: str, error: Exception) -> str:
    if isinstance(error, records.Unreadable):
        return (
            f"{error}. To give up that work, with its logs and files, delete {context.folder.path('batches', batch_id)}"
        )
    if isinstance(error, (OSError, Refusal)):
        return records.explain(error)
    bugs.note(context.folder, "agent", error)
    return f"{batch_id} cannot be read, through a bug in ct"


def _choose(context: Context, select: Select, problems: List[str]) -> List[str]:
    if "ids" in select:
        return select["ids"]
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
    newest: Dict[str, _Named] = {}
    active = context.folder.active_ids()
    for batch_id in every:
        heartbeat.beat()
        folder = context.folder.path("batches", batch_id)
        try:
            request = records.read(f"{folder}/request.json", _Named)
        except (OSError, Refusal) as error:
            problems.append(_problem(context, batch_id, error))
            continue
        if request and request["name"] in names and os.path.exists(f"{folder}/deal.json"):
            rival = newest.get(request["name"], request)
            newest[request["name"]] = max(request, rival, key=lambda one: one["submitted_at"])
            found.update([batch_id] if batch_id in active else [])
    return sorted(found.union(request["id"] for request in newest.values()))


def _view(context: Context, batch: Batch, patience: float) -> View:
    ledger = batch.ledger
    member = None if ledger.is_over() else batch.member(context.me)
    counts = Counter(row["state"] for row in ledger.rows.values())
    counts["queued"] += len(ledger.fresh)
    may_be_held = counts["failed"] or (counts["queued"] and batch.steering.dropped)
    held = {one["name"]: admission.hold(batch, one["name"]) for one in batch.members() if may_be_held}
    view = View(
        request=shapes.only(Summary, batch.request),
        deal=batch.deal,
        member=member["name"] if member else None,
        progress=batch.progress(),
        counts=counts,
        early=sum(is_early(row.get("ending")) for row in ledger.rows.values()) if counts["stopped"] else 0,
        diverged=sum(plan.has_diverged(row.get("metrics", {}), batch.metric_name) for row in ledger.rows.values()),
        ended_at=max((row["ended_at"] for row in ledger.rows.values() if row["state"] in ENDED), default=None),
        running_on=sorted({row["host"] for row in ledger.open_rows("running")}),
        all_told_to_stop=ledger.all_told_to_stop(),
        undelivered=moves.undelivered(batch),
        held={name: reason for name, reason in held.items() if reason},
    )
    if not batch.deal:
        view["is_being_submitted"] = beacons.is_held(submitter_beacon(batch.id))
    elif batch.deal["is_gang"]:
        view["guests"] = [claim["job"] for claim in guests(batch)]
    if batch.request["is_sweep"] and not ledger.is_over():
        view["paces"] = pace.by_host(batch, is_closed=bool(batch.scheduler) and _is_on_hold(batch))
    if counts["running"]:
        view["alerts"] = alerts.current(batch)
    if slots.is_limited(batch):
        view["unused_slots"] = slots.unused(batch)
    if parents.unmet(batch.request):
        view["is_awaiting"], view["verdict"] = parents.is_awaiting(batch), parents.verdict_of(batch)
    if batch.request["notify"]:
        from ..notify import outbox

        unsent = outbox.unsent(batch)
        view.update({"unsent": outbox.troubles(batch, unsent)} if unsent else {})
    own = batch.member(context.me) if batch.has_peers() else None
    if own:
        view["peering"] = Peering(
            host=own["name"],
            contact=contacts.own(context.folder, batch.request["code"]),
            known=contacts.known(batch),
            is_on=batch.share_mark() is not None,
            hub=contacts.hub_of(batch, own["name"]),
        )
    if counts["queued"]:
        fresh, others = moves.movable(batch)
        view["is_tied"] = batch.is_tied()
        view["movable"], view["unwanted"] = fresh + len(others), sum(moves.is_unwanted(batch, row) for row in others)
        if member and not batch.scheduler:
            view["reasons"] = {member["name"]: held.get(member["name"]) or _reason(batch, member, patience)}
    return view


def _is_on_hold(batch: Batch) -> bool:
    from ..slurm import drains

    return drains.is_held(batch)


def _add_places(context: Context, views: List[View], is_polled: bool) -> None:
    """Finding them opens all live batches, so a watch is not told afresh each time."""
    waiting, began = [view for view in views if "reasons" in view], time.monotonic()
    if waiting and (not is_polled or began > context.places[0]):
        every = lineup.places(context.active(), context.me)
        context.places = time.monotonic() + _REST_AFTER_PLACES * (time.monotonic() - began), every
    for view in waiting:
        own = context.places[1].get(view["request"]["id"], {})
        jobs = [*own][:1] + [str(job) for job in view.get("asked", own if "rows" in view else [])]
        view["places"] = {view["member"] or "": {job: own[job] for job in jobs if job in own}}


def _add_schedulers_reasons(batch: Batch, view: View, first: Optional[str], by_job: Dict[int, Optional[str]]) -> None:
    member = batch.members()[0]
    parent = admission.obstacle(batch, member) if view.get("is_awaiting") or batch.steering.is_paused else None
    parent = parent or (environments.obstacle(batch, member) if batch.ledger.waiting() else None)
    view["reasons"] = {member["name"]: parent or first}
    if "rows" in view and not parent:
        asked = view.get("asked", list(by_job))
        view["soon"] = [job for job in asked if isinstance(by_job.get(job), Soon)]
        view["own_reasons"] = {str(job): by_job[job] for job in asked if by_job.get(job, first) != first}


def _reason(batch: Batch, member: Member, patience: float) -> Optional[str]:
    reason, ranks = admission.obstacle(batch, member), batch.request["ranks"]
    if not reason and ranks and batch.deal and batch.deal["is_gang"]:
        wanted = f"waiting for room on {ranks['nodes']} hosts" + " or its own jobs' ends (-r)" * slots.is_limited(batch)
        return f"{wanted}. Only the laptop can start it: keep `ct wait {batch.id}` running"
    while not reason:
        note = records.read_cache(batch.note_path(member), Waiting)
        if note or time.monotonic() > patience:
            return note["reason"] if note else None
        time.sleep(0.02)
    return reason


def _rows(batch: Batch, jobs: Optional[List[int]]) -> List[Row]:
    """Jobs that have no records yet have no row. The deal tells where they are."""
    rows = batch.ledger.rows
    found = list(rows.values()) if jobs is None else [rows[job] for job in jobs if job in rows]
    return [_live(batch, row) if row["state"] == "running" else row for row in found]


def _live(batch: Batch, row: Row) -> Row:
    from ..job import metrics

    live = row.copy()
    del live["parts"]  # They hold the job's token.
    live["reason"] = "being stopped" if "{job}.{turn}.stop".format(**row) in batch.ledger.names else None
    attempts = places.attempts(batch, row["job"], row["turn"])[:1] if row["started_at"] else []
    live["metrics"] = metrics.last(attempts[0][0], batch.metric_name, _LIVE_METRIC_BYTES).values if attempts else {}
    live["params"] = row["params"] or trial.read(batch.job_path(row["job"])).get("params", {})
    return live


def _room(context: Context, batch: Batch) -> int:
    member = batch.member(context.me)
    if member is None:
        return 0
    return admission.room(batch, member, lambda: vendor.discover(member["settings"], member["environment"]))
