"""Act on how a batch's parents have ended."""

import os

from ..job import parents
from ..state import records, slots
from ..state.batch import Batch
from ..state.schema import Verdict
from . import moves


def follow_parents(batch: Batch) -> None:
    """As far as this folder knows by itself."""
    if parents.is_awaiting(batch):
        tallies = parents.tallies(batch)
        verdict = parents.judge(batch.request, {batch.folder.id: tallies})
        for after in parents.unmet(batch.request):
            if after["is_here"] and not os.path.isdir(batch.folder.path("batches", after["batch"])):
                verdict = Verdict(at=0, failed=after["id"], best=None, folder=None)
        if verdict:
            settle(batch, verdict)
    else:
        _go_to_parent(batch)


def settle(batch: Batch, verdict: Verdict) -> None:
    if verdict["failed"]:
        reason = f"{verdict['failed']}, which it waited for, did not succeed. Retry that first, then this"
        batch.end_waiting(list(batch.ledger.queue()), "failed", reason)
    else:
        records.publish(batch.path("after.json"), verdict)
        _go_to_parent(batch)


def _go_to_parent(batch: Batch) -> None:
    verdict = parents.verdict_of(batch)
    folder = verdict["folder"] if verdict else None
    # The parent may have gained a host that this batch does not have.
    known = {member["folder"] for member in batch.deal["members"].values()} if batch.deal else set()
    if folder and folder in known - {batch.folder.id}:
        for row in list(batch.ledger.queue()):
            moves.claim(batch, row, folder)
        slots.send(batch, len(slots.free(batch)), folder)
