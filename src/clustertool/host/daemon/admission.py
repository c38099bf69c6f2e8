"""What, apart from GPUs, keeps a host from starting a batch's jobs."""

import itertools
import os
import time
from typing import List, Optional

from ..files import prepared
from ..state import records
from ..state.batch import Batch, Gone
from ..state.codes import as_awaited
from ..state.schema import Member, Moment, Request, Row

# Before a host has had a success, few failures suffice. After one, the trials' own values are the likelier cause.
_FAILURES_AT_FIRST, _FAILURES_LATER = 3, 10
AT_ONCE = 30.0
_SPARE_BYTES = 1 << 20


def failures_in_a_row(batch: Batch, host: str) -> List[Row]:
    """The host's latest jobs, as long as they failed at once and since the last `retry`. The newest comes first."""
    ledger = batch.ledger
    ends = ledger.latest_ends.get(host, [])
    return list(itertools.takewhile(lambda row: row["blame"] and row["releases"] == ledger.releases, ends))


def hold(batch: Batch, host: str) -> Optional[str]:
    """Why this host is held back from the batch. A success lifts a hold, and so does `retry`."""
    streak = failures_in_a_row(batch, host)
    if not streak or batch.scheduler:
        return None
    last = streak[0]
    starts = [row["started_at"] for row in batch.ledger.open_rows("running") if row["host"] == host]
    has_worked = host in batch.ledger.hosts_with_a_success or any(at and time.time() - at > AT_ONCE for at in starts)
    # Neighbours in a grid fail together, so two of the failures must come from elsewhere in the sweep.
    has_tried_others = sum(row["is_probe"] for row in streak) >= 2
    if last["blame"] == "host":
        cause = last["reason"]
    elif len(streak) >= (_FAILURES_AT_FIRST if has_tried_others and not has_worked else _FAILURES_LATER):
        cause = f"trials keep failing at once ({last['reason']})"
    else:
        return None
    return f"held back: {cause}. See `ct logs {batch.job_id(last['job'])}`. `ct retry {batch.id}` releases the host"


def bytes_needed(request: Request) -> int:
    return request["project_bytes"] + _SPARE_BYTES


def obstacle(batch: Batch, member: Member) -> Optional[str]:
    """A reason to wait that will pass by itself."""
    after = batch.request["after"]
    if after and not os.path.exists(batch.path("after.json")):
        if not after["is_here"]:
            return f"waiting for {after['id']}, which only the laptop can follow. Run `ct wait {batch.id}`"
        return f"waiting for {after['id']} to succeed"
    if batch.folder.free_bytes() < bytes_needed(batch.request):
        return f"the disk that holds {batch.folder.root} is full. Free space, for example with `ct clean`"
    preparing = prepared.is_due_next(batch, member)
    if preparing and any(row["host"] == member["name"] for row in batch.ledger.open_rows("running")):
        return "waiting for the `prepare` command"
    return None


def follow_parent(batch: Batch) -> None:
    """Act on `--after` if this folder knows how the parent ended."""
    after = batch.request["after"]
    if not after or os.path.exists(batch.path("after.json")):
        return
    try:
        parent = Batch(batch.folder, after["batch"])
        parent.refresh()
    except Gone:
        if after["is_here"]:
            settle_parent(batch, succeeded=False)
        return
    rows = map(parent.ledger.row, range(*after["jobs"]))
    states = {as_awaited(row["state"], row.get("ending")) if row else None for row in rows}
    if states == {"succeeded"} or states & {"failed", "stopped", "lost"}:
        settle_parent(batch, succeeded=states == {"succeeded"})


def settle_parent(batch: Batch, succeeded: bool) -> None:
    after = batch.request["after"]
    if succeeded:
        records.publish(batch.path("after.json"), Moment(at=time.time()))
    elif after:
        reason = f"{after['id']}, which it waited for, did not succeed. Retry that first, then this"
        batch.end_waiting(list(batch.ledger.queue()), "failed", reason)
