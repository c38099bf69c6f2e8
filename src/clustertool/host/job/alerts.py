"""What a supervisor has to say of its running job, in `alerts/JOB.TURN`, and the stacks that it saved at a stall."""

import contextlib
import os
import time
from typing import Dict, Optional

from ..debug.stacks import Stack
from ..state import records
from ..state.batch import Batch
from ..state.schema import Alerts
from ..system.shapes import List, TypedDict


class Stall(TypedDict):
    seconds: float
    stacks: List[Stack]
    stragglers: List[int]


def store(batch: Batch, job: int, turn: int, alerts: Optional[Alerts]) -> None:
    with contextlib.suppress(OSError):
        if alerts is None:
            records.discard(batch.path("alerts", f"{job}.{turn}"))
            return
        with contextlib.suppress(FileExistsError):
            os.mkdir(batch.path("alerts"))
        records.replace(batch.path("alerts", f"{job}.{turn}"), alerts)


def current(batch: Batch) -> Dict[str, Alerts]:
    """By running job, as a `View` has them."""
    found, now = {}, time.time()
    with contextlib.suppress(OSError):
        names = set(os.listdir(batch.path("alerts")))
        for row in batch.ledger.open_rows("running"):
            name = "{job}.{turn}".format(**row)
            one = records.read_cache(batch.path("alerts", name), Alerts) if name in names else None
            if one:
                one["silent"], one["idle"] = (since and now - since for since in (one["silent"], one["idle"]))
                found[str(row["job"])] = one
    return found


def keep_stall(batch: Batch, job: int, attempt: int, stall: Stall) -> None:
    records.write_cache(_stall_path(batch, job, attempt), stall)


def stall_of(batch: Batch, job: int, attempt: int) -> Optional[Stall]:
    """The attempt's latest."""
    return records.read_cache(_stall_path(batch, job, attempt), Stall)


def in_words(stall: Stall) -> str:
    ranks = ", ".join(map(str, stall["stragglers"]))
    return f"made no progress for {stall['seconds']:g} s" + f", waiting for rank {ranks}" * bool(ranks)


def _stall_path(batch: Batch, job: int, attempt: int) -> str:
    return batch.path("facts", f"{job}.{attempt}.stall")
