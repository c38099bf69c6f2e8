"""Look into a job: why it died, where its ranks are now, and what it has used."""

from ..debug.stacks import Stack
from ..job import alerts, postmortem, scheduler, usage
from ..job.attempt import guests, stacks_of
from ..state.batch import Batch
from ..state.schema import End
from ..system import machine
from ..system.shapes import List, TypedDict
from ..why.facts import Facts, Why
from .context import Context


class Stacks(TypedDict):
    ranks: List[Stack]


class Usage(TypedDict):
    held: List[usage.Held]
    used: List[usage.Used]


def explain(context: Context, batch_id: str, job: int, turn: int, attempt: int) -> Why:
    """If the job has neither failed nor stalled in that turn, then of the attempt before."""
    batch = Batch(context.folder, batch_id)
    row = batch.ledger.row_at(job, turn)
    if row["state"] in ("failed", "lost"):
        return postmortem.explain_end(batch, row)
    batch.only = {job}
    batch.refresh()
    if any(one["is_stalled"] for one in alerts.current(batch).values()):
        return postmortem.explain_stall(batch, job, attempt)
    end = batch.ledger.read(f"{job}.{turn - 1}.end.0", End)
    if end and end["ending"] in ("stalled", "nan-loss"):
        return postmortem.explain_end(
            batch, {**row, "attempt": attempt - 1, "ending": end["ending"], "reason": end["reason"]}
        )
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


def saved_stacks(context: Context, batch_id: str, job: int, attempt: int) -> Stacks:
    stall = alerts.stall_of(Batch(context.folder, batch_id), job, attempt)
    return {"ranks": stall["stacks"] if stall else []}


def measure(context: Context, batch_id: str) -> Usage:
    batch = context.batch(batch_id)
    used = usage.used(batch)
    return Usage(held=usage.held(batch, used), used=used)
