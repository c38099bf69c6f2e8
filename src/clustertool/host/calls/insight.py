"""Look into a job: why it died, and where its ranks are now."""

from ..debug.stacks import Stack
from ..job import postmortem, scheduler
from ..job.attempt import guests, stacks_of
from ..state.batch import Batch
from ..system import machine
from ..system.shapes import List, TypedDict
from ..why.facts import Facts, Why
from .context import Context


class Stacks(TypedDict):
    ranks: List[Stack]


def explain(context: Context, batch_id: str, job: int, turn: int, attempt: int) -> Why:
    """If the job has not failed in that turn, then of the attempt before."""
    batch = Batch(context.folder, batch_id)
    row = batch.ledger.row_at(job, turn)
    if row["state"] in ("failed", "lost"):
        return postmortem.explain_end(batch, row)
    found = postmortem.explain(batch, job, attempt - 1, Facts(failed=True))
    return {**found, "host": found["host"] or row.get("node") or row.get("host")}


def take_stacks(context: Context, batch_id: str, job: int) -> Stacks:
    """Of the job's parts on this machine or, from a scheduler's login node, of all."""
    batch = context.batch(batch_id)
    row, backend = batch.ledger.row(job), scheduler.of(batch)
    if backend and row and row["state"] == "running":
        return {"ranks": backend.take_stacks(row)}
    parts = [*(row.get("parts", []) if row else []), *(one["parts"][0] for one in guests(batch) if one["job"] == job)]
    return {"ranks": stacks_of(batch, job, [part for part in parts if machine.same(part["machine"], context.me)])}
