"""Look into a job: why it died, and where its ranks are now."""

import json

from ..job import postmortem
from ..job.attempt import guests, stacks_of
from ..slurm import entering
from ..state.batch import Batch
from ..state.records import Record
from ..system import machine
from .context import Context


def explain(context: Context, batch_id: str, job: int, attempt: int, known: Record) -> Record:
    return postmortem.explain(Batch(context.folder, batch_id), job, attempt, known)


def take_stacks(context: Context, batch_id: str, job: int) -> Record:
    """Of the job's parts on this machine or, from a Slurm login node, of all."""
    batch = context.batch(batch_id)
    row = batch.ledger.row(job) or {}
    if batch.is_slurms and row.get("state") == "running":
        said = entering.run(batch, row, ["stacks", batch_id, str(job)])
        return {"ranks": [rank for line in said.splitlines() if line.startswith("[") for rank in json.loads(line)]}
    parts = [*row.get("parts", []), *(claim["parts"][0] for claim in guests(batch) if claim["job"] == job)]
    return {"ranks": stacks_of(batch, job, [part for part in parts if machine.same(part["machine"], context.me)])}
