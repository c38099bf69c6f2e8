"""Move waiting jobs, and `-r` slots, between state folders.

The source claims the job, naming the destination. Then the destination gets a ticket, and the source a receipt. The
laptop or a courier can repeat the last two steps, so a move that is cut short neither loses the job nor doubles it.
"""

import os
import time
from typing import Callable, List, Optional, Tuple

from ..state import records, slots
from ..state.batch import Batch, shunned
from ..state.records import Refusal
from ..state.schema import Handover, Moment, MoveClaim, Past, Row, Ticket
from ..system import heartbeat
from . import admission


def send(batch: Batch, to: str, jobs: int, slot_count: int, suits: Callable[[Row], bool] = bool) -> None:
    fresh, rows = movable(batch)
    last = sorted(batch.ledger.fresh, reverse=True)[: min(fresh, jobs)]
    for row in list(filter(suits, [*rows, *filter(None, map(batch.ledger.row, last))]))[:jobs]:
        heartbeat.beat()
        claim(batch, row, to)
    slots.send(batch, slot_count, to)
    records.sync(batch.ledger.folder)


def claim(batch: Batch, row: Row, to: str) -> bool:
    """False if the job has started meanwhile, or gone elsewhere."""
    move = MoveClaim(**ticket(row), kind="move", to=to, at=time.time())
    return batch.ledger.publish(f"{row['job']}.{row['turn']}.claim", move)


def ticket(row: Row) -> Ticket:
    found, past = Ticket(attempt=row["attempt"], retries=row["retries"]), row.get("past") or Past(ending=None)
    if "changes" in row:
        found["changes"] = row["changes"]
    is_alone = row.get("cause") == "gpu-oom" or past.get("is_alone", False)
    return with_lessons(found, is_alone, past.get("shuns") if row["state"] != "failed" else None)


def with_lessons(found: Ticket, is_alone: bool, shuns: Optional[Tuple[str, float]]) -> Ticket:
    """As much of its past as follows a job to another folder."""
    if is_alone or shuns:
        found["past"] = Past(ending=None, is_alone=is_alone)
        found["past"].update({"shuns": shuns} if shuns else {})
    return found


def deliver(batch: Batch, handovers: List[Handover]) -> None:
    jobs = [int(one["name"].partition(".")[0]) for one in handovers if one["is_job"]]
    if max(jobs, default=0) > batch.request["count"]:
        raise Refusal(f"{batch.id} has been extended, and this host does not know yet")
    batch.activate()
    for handover in handovers:
        heartbeat.beat()
        batch.ledger.publish(handover["name"], handover["record"])
    records.sync(batch.ledger.folder)


def confirm(batch: Batch, receipts: List[str]) -> None:
    for name in receipts:
        heartbeat.beat()
        batch.ledger.publish(name, Moment(at=time.time()))
    batch.retire()


def undelivered(batch: Batch) -> List[Handover]:
    handovers = [
        Handover(
            to=row["to"],
            name=f"{row['job']}.{row['turn'] + 1}.ticket",
            record=ticket(row),
            receipt=f"{row['job']}.{row['turn']}.delivered",
            is_job=True,
        )
        for row in batch.ledger.open_rows("moving")
    ]
    return handovers + slots.undelivered(batch)


def movable(batch: Batch) -> Tuple[int, List[Row]]:
    """How many fresh jobs may move, and which other waiting ones."""
    if batch.is_tied():
        return 0, []
    rows = [row for row in batch.ledger.open_rows("queued") if "hosts" not in row.get("changes", {})]
    # A job that has run here stays with its checkpoints, and one that has just failed elsewhere does not go back.
    if rows and not all(admission.hold(batch, member["name"]) for member in batch.members()):
        new = [row for row in rows if not shunned(row) and not os.path.isdir(batch.job_path(row["job"]))]
        rows = [row for row in rows if is_unwanted(batch, row)] + new
    return len(batch.ledger.fresh), rows


def is_unwanted(batch: Batch, row: Row) -> bool:
    """Whether it has failed through this folder's one host."""
    return all(shunned(row) == member["name"] for member in batch.members())
