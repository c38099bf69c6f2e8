"""Stop jobs."""

import contextlib
import os
import time
from typing import Dict, List, Optional

from ..daemon import recovery, telling
from ..files import frozen
from ..job import scheduler
from ..job.attempt import beacon_name, guests
from ..state import records
from ..state.batch import Gone
from ..state.schema import Stop
from ..system import beacons, machine
from .context import Context


def stop(context: Context, targets: Dict[str, Optional[List[int]]], grace: float) -> None:
    """`targets` has job numbers by batch, or None for all. Returns at once; the supervisors see the stop through."""
    chosen = []
    for batch_id, numbers in targets.items():
        with contextlib.suppress(Gone):
            chosen.append((context.batch(batch_id), None if numbers is None else set(numbers)))
    # Waiting jobs first, or they would take the GPUs that the running ones free.
    for batch, jobs in chosen:
        rows = [row for row in batch.ledger.queue() if jobs is None or row["job"] in jobs]
        batch.cancel(rows, batch.path("stop.json"))
        backend = scheduler.of(batch)
        if backend and rows:
            backend.withdraw([row["job"] for row in rows])
    for batch, jobs in chosen:
        running = [("records", row["job"], row["turn"], row["parts"]) for row in batch.ledger.open_rows("running")]
        running += [("guests", claim["job"], claim["serial"], claim["parts"]) for claim in guests(batch)]
        for folder, job, turn, parts in running:
            if jobs is None or job in jobs:
                _request_stop(batch.path(folder, f"{job}.{turn}.stop"), grace)
                for part in parts:
                    if machine.same(part["machine"], context.me):
                        beacons.ring(beacon_name(part))
        recovery.recover(batch, context.me)
        member = batch.member(context.me)
        if member and not batch.ledger.waiting():
            frozen.drop_spares(batch, member)
        telling.look(batch, context.me["name"])
        batch.retire()


def _request_stop(path: str, grace: float) -> None:
    earlier = records.read_cache(path, Stop) or Stop()
    if grace < earlier.get("grace", float("inf")):
        try:
            records.replace(path, Stop(at=time.time(), grace=grace))
        except OSError:
            # A full disk: stop with the default grace. An empty file says as much.
            os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600))
