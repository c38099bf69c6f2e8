"""Bring Slurm's queue into line with `ct set`, `pause`, `resume`, `drain` and `--priority`."""

import contextlib
import itertools
import math
import re
from typing import List, Optional

from ..state.batch import Batch
from ..state.folder import StateFolder
from ..state.records import Refusal
from ..state.schema import Steer
from ..system.settings import Settings
from . import clients, drains, orders, script
from .drains import Drain
from .editing import Editor, editing, named
from .formats import Entry
from .orders import Order

_LEAD = 100  # In Slurm's priority, which drifts as jobs age.


def steer(batch: Batch, steers: List[Steer]) -> None:
    after, settings = batch.with_steers(steers), batch.members()[0]["settings"]
    known, fields = orders.every(after), {field for one in steers for field in one}
    with editing(settings) as editor:
        for order in known if "time_limit" in fields else []:
            _set_time(editor, Order(batch, order.number, order.record), order)
        if "limit" in fields and batch.request["is_sweep"]:
            _throttle(editor, batch, known)
        if "is_paused" in fields:
            _hold_or_release(editor, after, drains.of(batch))
        if fields & {"priority", "is_paused"}:
            _rank(editor, [after if one.id == batch.id else one for one in _beside(batch)])
        batch.add_steers(steers)
    with contextlib.suppress(Refusal):
        if "limit" in fields:
            editor.look()
            _recall_surplus(editor, after, known)
        if "is_paused" in fields and not drains.is_held(after):
            editor.look()  # For a task that has put itself on hold meanwhile.
            _hold_or_release(editor, after, drains.of(batch))


def drain(folder: StateFolder, cluster: Optional[str], settings: Settings, new: Drain) -> None:
    old, batches = drains.read(folder, cluster), active(folder, cluster)
    with editing(settings) as editor:
        for batch in batches:
            for order in orders.every(batch):
                tasks = named(editor.waiting(order))
                if tasks and new["nodes"] != old["nodes"]:
                    editor.update(tasks, "ExcNodeList", *(drains.excluded(batch.request, one) for one in (new, old)))
            if new["is_whole"] != old["is_whole"]:
                _hold_or_release(editor, batch, new)
        if old["is_whole"]:
            _rank(editor, batches)
        drains.store(folder, cluster, new)
    if old["is_whole"] and not new["is_whole"]:
        with contextlib.suppress(Refusal):
            editor.look()  # As in `steer`.
            for batch in batches:
                _hold_or_release(editor, batch, new)


def rank(batch: Batch) -> Optional[str]:
    """Call this after an order is placed. Returns why it failed, if it did. Without priorities, Slurm is not asked."""
    batches = _beside(batch)
    try:
        if _have_priorities(batches):
            with editing(batch.members()[0]["settings"]) as editor:
                _rank(editor, batches)
    except Refusal as error:
        return str(error)
    return None


def active(folder: StateFolder, cluster: Optional[str]) -> List[Batch]:
    found = []
    for batch_id in folder.active_ids():
        with contextlib.suppress(OSError, Refusal):  # `ct ps` tells of it.
            found.append(Batch(folder, batch_id))
    return [one for one in found if one.scheduler and script.options(one.request)["cluster"] == cluster]


def _beside(batch: Batch) -> List[Batch]:
    return active(batch.folder, script.options(batch.request)["cluster"])


def _set_time(editor: Editor, before: Order, order: Order) -> None:
    """A running task's allocation is never cut, which could not be undone. Its supervisors keep a shorter limit."""
    request, slurm = order.request, script.options(order.request)
    for entry in editor.running(order) if slurm["seconds"] > script.options(before.request)["seconds"] else []:
        needed = math.ceil((_used_before(order.batch, entry) + slurm["seconds"]) / 60)
        if entry.minutes is not None and needed > entry.minutes:
            try:
                editor.update(entry.id, "TimeLimit", needed, entry.minutes)
            except clients.Declined as error:
                advice = f"`ct retry {order.batch.id} -t` gives more time to jobs that wait or have failed"
                raise Refusal(f"{error}: only an administrator can extend a running job. {advice}") from None
    waiting = editor.waiting(order)
    minutes = math.ceil(script.allocation_seconds(request, len(order.turns), order.record["tasks"]) / 60)
    editor.update_each(waiting, "TimeLimit", minutes, [one.minutes or "UNLIMITED" for one in waiting])


def _used_before(batch: Batch, entry: Entry) -> float:
    """How much of a shared allocation had passed when its latest job began. A squeezed one gets a new allocation."""
    places = ((row, row["parts"][0]["slurm"]) for row in batch.ledger.open_rows("running"))
    rows = (row for row, one in places if one["id"] == entry.id and not one["keeps_time"] and not one["is_squeezed"])
    return max([0, *((row["started_at"] or 0) - entry.started_at for row in rows)])


def _throttle(editor: Editor, before: Batch, known: List[Order]) -> None:
    live = [order for order in known if editor.live(order)]
    ids = [editor.live(order)[0].id.partition("_")[0] for order in live]
    for place, order in enumerate(live):
        editor.update(ids[place], "ArrayTaskThrottle", script.throttle(order.request), script.throttle(before.request))
        if place and not before.request["max_running"]:  # As in `orders.awaited`.
            editor.update(ids[place], "Dependency", "afterany:" + ":".join(ids[:place]), "")


def _recall_surplus(editor: Editor, batch: Batch, known: List[Order]) -> None:
    """The throttle only keeps tasks from starting. If too many run, each goes back to the queue after its jobs."""
    running = [(order, entry.id.partition("_")[2]) for order in known for entry in editor.running(order)]
    for order, index in running:
        (order.note if len(running) > script.throttle(batch.request) else order.forget)(f"surplus.{index}")


def _hold_or_release(editor: Editor, batch: Batch, drain: Drain) -> None:
    for order in orders.every(batch):
        (editor.hold if drains.is_held(batch, drain) else editor.release)(order)


def _have_priorities(batches: List[Batch]) -> bool:
    return any(one.request["priority"] or one.steering.priority is not None for one in batches)


def _rank(editor: Editor, batches: List[Batch]) -> None:
    """A user cannot raise a job. So each order gets the least Nice that puts it behind all of a higher priority."""
    if not _have_priorities(batches):
        return
    editor.look()
    lowest = math.inf
    ranked = sorted(batches, key=lambda one: -one.request["priority"])
    for _, level in itertools.groupby(ranked, lambda one: one.request["priority"]):
        ceiling = lowest - _LEAD
        for order in (order for batch in level for order in orders.every(batch)):
            # Under priority/basic, a change of Nice would release a held task.
            entries = [one for one in editor.waiting(order) if one.priority]
            if entries:
                unniced = [one.priority + one.nice for one in entries]
                nice = int(max(_own_nice(order), max(unniced) - ceiling))
                editor.update_each(entries, "Nice", nice, [one.nice for one in entries])
                lowest = min(lowest, min(unniced) - nice)


def _own_nice(order: Order) -> int:
    """From "slurm_flags". A bare --nice is 100."""
    found = re.findall(r"(?:^| )--nice(?:=(-?\d+))?(?= |$)", " ".join(script.options(order.request)["flags"]))
    return int(found[-1] or 100) if found else 0
