"""Queue jobs again, as they were or with changes."""

import itertools
import time
from typing import List, Optional

from ..daemon import admission, moves
from ..job import daemons, faults, scheduler
from ..state import slots
from ..state.batch import Batch
from ..state.codes import is_retried
from ..state.records import Refusal
from ..state.schema import Changes, Moment, Row
from ..system import heartbeat
from ..system.shapes import TypedDict
from . import amending
from .context import Context


class Retried(TypedDict):
    jobs: List[int]
    released: List[str]  # The hosts that were held back.


def retry(
    context: Context, batch_id: str, jobs: Optional[List[int]], stopped: bool, changes: Changes, leave_to: List[str]
) -> Retried:
    """Waiting jobs get the changes too. With `leave_to`, the jobs move to those folders, to each in turn."""
    batch = context.batch(batch_id)
    ledger, wanted = batch.ledger, set(jobs or [])
    released = [member["name"] for member in batch.members() if admission.held_back(batch, member["name"])]
    ended = [row for _, row in sorted(ledger.rows.items()) if is_retried(row["state"], row.get("ending"), stopped)]
    # Waiting jobs first, or they might start as they were.
    waiting = [row for row in ledger.queue() if leave_to or _with(row, changes) != row] if changes else []
    rows = [row for row in waiting + ended if jobs is None or row["job"] in wanted]
    if rows and leave_to and batch.is_pinned():
        raise Refusal(f"other work follows {batch_id} here with --after, so it cannot move. `ct rerun` takes -m too")
    released += [name for name in faults.release(batch) if name not in released]
    member = batch.member(context.me) if batch.deal and batch.deal["is_gang"] and not rows else None
    if member:
        daemons.keep_builder(batch, member)  # It may be the guest of another folder's job.
    if not rows and not released:
        return {"jobs": [], "released": []}
    if changes:
        amending.take_over(batch)
    batch.share()  # Or a job that ends before the laptop has linked the hosts again would be told of twice.
    batch.activate()
    done = []
    for row, folder in zip(rows, itertools.cycle(leave_to or [batch.folder.id])):
        heartbeat.beat()
        done += [row["job"]] if _requeue(batch, _with(row, changes), folder) else []
    ledger.publish(f"release.{ledger.releases + 1}", Moment(at=time.time()))
    own = [one for one in moves.undelivered(batch) if one["to"] == batch.folder.id]
    moves.deliver(batch, own)
    moves.confirm(batch, [one["receipt"] for one in own])
    if leave_to and not ledger.waiting():
        for _, folder in zip(slots.free(batch), itertools.cycle(leave_to)):
            slots.send(batch, 1, folder)
    backend = scheduler.of(batch)
    if backend and "time_limit" in changes:
        backend.withdraw(done)
    context.wake(batch)
    return {"jobs": done, "released": released}


def _with(row: Row, changes: Changes) -> Row:
    earlier = row.get("changes", {})
    merged: Changes = {**earlier, **changes}
    before, added = earlier.get("arguments", []), changes.get("arguments")
    if added:  # The same retry twice adds them once.
        merged["arguments"] = before if before[-len(added) :] == added else before + added
    if merged.get("hosts") == []:
        del merged["hosts"]
    return {**row, "changes": merged} if merged or earlier else row


def _requeue(batch: Batch, row: Row, folder: str) -> bool:
    """False if something else has happened to the job meanwhile."""
    if row["state"] == "queued":
        return moves.claim(batch, row, folder)
    attempt = row["attempt"] + ("host" in row)
    row = {**row, "turn": row["turn"] + 1, "attempt": attempt, "retries": batch.request["retries"]}
    if folder != batch.folder.id:
        return moves.claim(batch, row, folder)
    return batch.ledger.publish(f"{row['job']}.{row['turn']}.ticket", moves.ticket(row))
