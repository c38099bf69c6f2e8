"""One host's part in one run of a job: its records, and the beacons held for it."""

import os
import socket
import time
from typing import List, Optional, Sequence

from .. import VERSION
from ..files import borrowed
from ..gpu.leases import Lease
from ..gpu.nvidia import Card
from ..search import history
from ..state import records, trial
from ..state.batch import Batch
from ..state.folder import StateFolder
from ..state.ledger import EARLY
from ..state.records import Record
from ..system import beacons, memory
from . import daemons, metrics
from .ranks import layout

DEFAULT_GRACE = 30.0

_NO_TRIAL = "W&B has no more trials for this sweep"


def beacon_name(part: Record) -> str:
    """Held from before the claim until after the outcome. Whoever holds it answers for the job."""
    return f"job/{part['token']}"


def new_part(number: int, host: str, me: Record, cards: Sequence[Card]) -> Record:
    return {
        "number": number,
        "host": host,
        "machine": me,
        "token": records.token(),
        "gpus": [card.number for card in cards],
        "uuids": [card.uuid for card in cards],
        "devices": [card.uuid if card.kind == "slice" else str(card.number) for card in cards],
    }


def stacks_path(batch: Batch, job: int, part: Record) -> str:
    return batch.path("facts", f"{job}.{part['token']}.stacks")


def stacks_of(batch: Batch, job: int, parts: List[Record]) -> List[Record]:
    from ..debug import stacks

    return [rank for part in parts for rank in stacks.take(stacks_path(batch, job, part), part["machine"]["name"])]


def guests(batch: Batch) -> List[Record]:
    """The claims of the batch's guests that are alive on this machine."""
    try:
        names = set(os.listdir(batch.path("guests")))
    except FileNotFoundError:
        return []
    ended = {tuple(name.split(".")[:2]) for name in names if ".end." in name}
    stems = (name for name in names if name.endswith(".claim") and tuple(name.split(".")[:2]) not in ended)
    claims = (records.read_cache(batch.path("guests", name)) for name in stems)
    return [claim for claim in claims if claim and beacons.is_held(beacon_name(claim["parts"][0]))]


class Attempt:
    def __init__(
        self, batch: Batch, job: int, turn: int, part: int, bell: Optional[socket.socket], lease: Lease
    ) -> None:
        """There is no bell for a job on another machine. A guest's `turn` is the serial number of its records."""
        self.batch, self.job, self.turn, self.part_number, self._bell, self.lease = batch, job, turn, part, bell, lease
        self.is_guest = part > 0
        self.claim = records.read(self._path("claim")) or {}
        self.part: Record = self.claim["parts"][0]
        self.number: int = self.claim["attempt"]
        self.gang: Optional[Record] = self.claim["gang"]
        self.hosts: List[str] = self.gang["hosts"] if self.gang else [self.part["machine"]["name"]]
        self.shares = layout.shares_of(batch.request, self.claim)
        self.ranks = layout.own_ranks(self.shares, part)
        self.is_ranked = bool(batch.request["ranks"])  # A ranker starts its processes.
        self.has_ranks = self.is_ranked and bool(batch.request["ranks"]["count"])  # And they are the ranks.
        # Parts that share a state folder share the working folder too.
        self.builds_folder = not self.gang or self.gang["folders"].index(self.gang["folders"][part]) == part
        self.cause: Optional[str] = None  # Of a failure, as its logs tell.
        self.culprit: Optional[str] = None  # Another host, which kept the job from starting.
        self.borrowed: Optional[Record] = None  # As borrowed.py describes it.
        self.warnings: List[str] = []
        self.home = batch.job_path(job)
        self.log = batch.log_path(job, self.number, self.ranks[0])
        self.metrics_file = batch.metrics_path(job, self.number)
        self._reserved = batch.ledger.path(f".reserved-{self.part['token']}")

    @classmethod
    def from_arguments(cls, folder: StateFolder, arguments: Sequence[str]) -> "Attempt":
        job, turn, part, *descriptors = map(int, arguments[1:])
        bell, *lease = map(beacons.inherit, descriptors)
        return cls(Batch(folder, arguments[0]), job, turn, part, bell, lease)

    @property
    def bell(self) -> socket.socket:
        assert self._bell
        return self._bell

    def has(self, kind: str) -> bool:
        """A guest that sees the leader's records heeds them too."""
        is_leaders = self.is_guest and kind != "warned" and os.path.exists(self._leaders(kind))
        return is_leaders or os.path.exists(self._path(kind))

    def note(self, kind: str, **facts: object) -> bool:
        """False if it was noted before."""
        return records.publish(self._path(kind), dict(facts, at=time.time()))

    def read(self, kind: str) -> Record:
        return records.read_cache(self._path(kind))

    def descriptors(self) -> List[int]:
        return [beacon.fileno() for beacon in [self.bell, *self.lease]]

    def command_line(self, role: str, child: int = 0) -> List[str]:
        batch = self.batch
        place = [batch.id, self.job, self.turn, self.part_number]
        return daemons.command_line(batch.folder.root, VERSION, role, child, *place, *self.descriptors())

    def start(self) -> Optional[Record]:
        return records.read(self._path(f"start.{self.part_number}"))

    def stop_request(self) -> Optional[Record]:
        try:
            return records.read(self._path("stop")) or (records.read(self._leaders("stop")) if self.is_guest else None)
        except records.Unreadable:  # A power cut emptied it. That it exists says enough.
            return {"grace": DEFAULT_GRACE}

    def has_ended(self) -> bool:
        return os.path.exists(self._path(f"end.{self.part_number}"))

    def has_succeeded(self) -> bool:
        return (records.read(self._path(f"end.{self.part_number}")) or {}).get("state") == "succeeded"

    def record_start(self, pid: int, born: int, place: Record) -> None:
        records.reserve(self._reserved)
        start: Record = {"at": time.time(), "uptime": time.monotonic(), "pid": pid, "born": born}
        start.update(memory.counters(), port=place["port"], interface=place.get("interface"), borrowed=self.borrowed)
        records.publish(self._path(f"start.{self.part_number}"), start)
        records.sync(os.path.dirname(self._path("start")))

    def record_end(
        self,
        state: str,
        reason: Optional[str],
        exit_code: Optional[int] = None,
        blame: Optional[str] = None,
        again: Optional[Record] = None,
    ) -> None:
        """`blame` is `host` for a fault in its set-up, or `early`. `again` is a ticket that Slurm's end gives.

        A job `lost` before it started waits again.
        """
        start, retries, past = self.start(), self.claim["retries"], self.claim["past"]
        if self.stop_request():
            again = None
            if not start:
                state, reason = "stopped", "stopped before it started"
        elif state == "lost" and not start:
            again = again or {"attempt": self.number, "retries": retries, "past": past}
        elif state in ("failed", "lost") and retries and blame != "host":
            again = again or {
                "attempt": self.number + 1,
                "retries": retries - 1,
                "past": {"timeouts": past.get("timeouts", 0)},
            }
        records.discard(stacks_path(self.batch, self.job, self.part))
        taken = trial.read(self.home)
        values = self._metrics(taken.get("params")) if start and not self.is_guest else {}
        if state == "succeeded" and taken.get("is_over"):
            history.declare_over(self.batch, _NO_TRIAL)
            state, reason = "stopped", f"{EARLY}: {_NO_TRIAL}"
        elif state == "succeeded" and taken.get("is_stopped"):
            state, reason = "stopped", f"{EARLY} by the W&B server"
        elif state == "succeeded":
            history.conclude(self.batch, self.job, values)
        end = {
            "at": time.time(),
            "state": state,
            "exit_code": exit_code,
            "reason": reason,
            "again": again,
            "blame": blame,
            "metrics": values,
            "params": taken.get("params"),
            "cause": self.cause,
            "culprit": self.culprit,
            "warnings": self.warnings,
            "written": borrowed.changed(start["borrowed"]) if start and start.get("borrowed") else [],
        }
        reserved = self._reserved if os.path.exists(self._reserved) else None
        records.publish(self._path(f"end.{self.part_number}"), end, reserved)

    def _metrics(self, params: Optional[Record]) -> Record:
        """An attempt that finds nothing left to train reports nothing, or just a test score. The rest still stands."""
        name = (self.batch.request["metric"] or {}).get("name")
        found = self._own_metrics(name)
        for turn in range(self.turn - 1, 0, -1):
            earlier = records.read_cache(self.batch.ledger.path(f"{self.job}.{turn}.end.0"))
            # A W&B agent's next attempt may be another trial.
            if earlier.get("metrics") and earlier["params"] == params:
                kept = sorted((key for key in earlier["metrics"] if key not in found), key=lambda key: key != name)
                text = f"its last attempt did not report {', '.join(kept[:3])}, so an earlier one's stands"
                self.warnings += [text] if kept and text not in self.warnings else []
                return {**earlier["metrics"], **found}
        return found

    def _own_metrics(self, name: Optional[str]) -> Record:
        found = metrics.from_file(self.metrics_file, name)
        runs = os.path.join(self.home, "work", "wandb")
        # The probe sees no run of `python -I`, and nothing that comes by way of TensorBoard.
        if (name not in found if name else not found) and os.path.isdir(runs):
            from ..wandb import runfile

            found = {**metrics.last_values(runfile.latest_rows(runs), name), **found}
        return metrics.with_printed(found, self.log, name)

    def _path(self, kind: str) -> str:
        return self.batch.path("guests" if self.is_guest else "records", f"{self.job}.{self.turn}.{kind}")

    def _leaders(self, kind: str) -> str:
        return self.batch.ledger.path(f"{self.job}.{self.claim['turn']}.{kind}")
