"""Let one job at a time, over all nodes, run the `prepare` command."""

import contextlib
import os
import time
from typing import Optional, Tuple

from ..state import records
from ..state.batch import Batch
from ..state.schema import Claim, Row
from ..system.shapes import TypedDict

# A holder whose node has died leaves no outcome. Ample, since NFS may show a file's old time for a minute.
_SILENCE = 180.0


class _Holder(TypedDict):
    job: int
    turn: int


class PrepareLock:
    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._held: Optional[str] = None
        self._seen: Tuple[str, float] = ("", 0.0)
        self._since = 0.0

    def take(self, row: Row) -> bool:
        generation = 0
        while True:
            name = self._batch.path("slurm", f"prepare.{generation}")
            if not os.path.exists(name):
                records.publish(name, _Holder(job=row["job"], turn=row["turn"]))
            holder = records.require(name, _Holder)
            is_passed_on = os.path.exists(self._batch.path("slurm", f"prepare.{generation + 1}"))
            if not is_passed_on and (holder["job"], holder["turn"]) == (row["job"], row["turn"]):
                self._held = name
                return True
            if not is_passed_on and self._is_at_work(name, f"{holder['job']}.{holder['turn']}"):
                return False
            generation += 1

    def show_life(self) -> None:
        with contextlib.suppress(OSError):
            if self._held:
                os.utime(self._held)

    def _is_at_work(self, name: str, stem: str) -> bool:
        sign = name, os.path.getmtime(name)
        if sign != self._seen:
            self._seen, self._since = sign, time.monotonic()
        ledger = self._batch.ledger
        claim = ledger.read(stem + ".claim", Claim)
        is_open = (claim is None or claim["kind"] == "run") and not os.path.exists(ledger.path(stem + ".end.0"))
        return is_open and time.monotonic() - self._since < _SILENCE
