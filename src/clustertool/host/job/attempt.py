"""One host's part in one run of a job: its records, and the beacons held for it."""

import contextlib
import os
import socket
import time
from typing import TYPE_CHECKING, List, NamedTuple, Optional, Sequence

from .. import VERSION
from ..files import borrowed
from ..gpu.cards import Card
from ..gpu.leases import Lease
from ..metrics import names, places
from ..metrics.reports import Last
from ..search import history
from ..state import plan, records, trial
from ..state.batch import Batch
from ..state.codes import OF_THE_HOST, PASSING, Blame, Cause, Ending, EndState, Kind, cause_of
from ..state.folder import StateFolder
from ..state.records import Stored
from ..state.schema import Borrowed, End, GuestClaim, Moment, Part, Past, Run, RunClaim, Start, Stop, Ticket, Values
from ..system import beacons, memory
from ..system.machine import Machine
from ..system.shapes import Shaped
from . import daemons
from .ranks import layout

if TYPE_CHECKING:
    from typing_extensions import TypeForm

    from ..debug.stacks import Stack

DEFAULT_GRACE = 30.0

_SHUNNED_FOR = 600.0
_NO_TRIAL = "W&B has no more trials for this sweep"
_NO_METRICS = Last({}, {}, [], True)


class Outcome(NamedTuple):
    state: EndState
    reason: Optional[str]
    ending: Optional[Ending] = None
    exit_code: Optional[int] = None
    blame: Optional[Blame] = None


STOPPED = Outcome("stopped", "stopped on request", "requested")


def beacon_name(part: Part) -> str:
    """Held from before the claim until after the outcome. Whoever holds it answers for the job."""
    return f"job/{part['token']}"


def new_part(number: int, host: str, me: Machine, cards: Sequence[Card]) -> Part:
    return {
        "number": number,
        "host": host,
        "machine": me,
        "token": records.token(),
        "gpus": [card.number for card in cards],
        "uuids": [card.uuid for card in cards],
        "devices": [card.device for card in cards],
        "vendor": cards[0].vendor if cards else "",
    }


def stacks_path(batch: Batch, job: int, part: Part) -> str:
    return batch.path("facts", f"{job}.{part['token']}.stacks")


def packages_path(batch: Batch, job: int, attempt: int) -> str:
    return batch.path("facts", f"{job}.attempt-{attempt}.packages")


def stacks_of(batch: Batch, job: int, parts: List[Part]) -> "List[Stack]":
    from ..debug import stacks

    return [rank for part in parts for rank in stacks.take(stacks_path(batch, job, part), part["machine"]["name"])]


def guests(batch: Batch) -> List[GuestClaim]:
    """The claims of the batch's guests that are alive on this machine."""
    try:
        names = set(os.listdir(batch.path("guests")))
    except FileNotFoundError:
        return []
    ended = {tuple(name.split(".")[:2]) for name in names if ".end." in name}
    stems = (name for name in names if name.endswith(".claim") and tuple(name.split(".")[:2]) not in ended)
    claims = (records.read_cache(batch.path("guests", name), GuestClaim) for name in stems)
    return [claim for claim in claims if claim and beacons.is_held(beacon_name(claim["parts"][0]))]


class Attempt:
    def __init__(
        self, batch: Batch, job: int, turn: int, part: int, bell: Optional[socket.socket], lease: Lease
    ) -> None:
        """There is no bell for a job on another machine. A guest's `turn` is the serial number of its records."""
        self.batch, self.job, self.turn, self.part_number, self._bell, self.lease = batch, job, turn, part, bell, lease
        self.is_guest = part > 0
        guest = records.require(self._path("claim"), GuestClaim) if self.is_guest else None
        self.claim: Run = guest or records.require(self._path("claim"), RunClaim)
        self.changes = self.claim.get("changes", {})
        self._whole, self.batch = batch, batch.for_job(job, self.changes)
        self._leaders_turn = guest["turn"] if guest else turn
        self.part = self.claim["parts"][0]
        self.number: int = self.claim["attempt"]
        self.gang = self.claim["gang"]
        self.hosts: List[str] = self.gang["hosts"] if self.gang else [self.part["machine"]["name"]]
        self.shares = layout.shares_of(batch.request, self.claim)
        self.ranks = layout.own_ranks(self.shares, part)
        self.is_ranked = bool(batch.request["ranks"])  # A ranker starts its processes.
        self.has_ranks = bool(batch.request["ranks"] and batch.request["ranks"]["count"])  # And they are the ranks.
        # Parts that share a state folder share the working folder too.
        self.builds_folder = not self.gang or self.gang["folders"].index(self.gang["folders"][part]) == part
        self.cause: Optional[Cause] = None  # Of a failure, as its logs tell.
        self.failed_host: Optional[str] = None
        self.culprit: Optional[str] = None  # Another host, which kept the job from starting.
        self.borrowed: Optional[Borrowed] = None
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

    def time_limit(self) -> Optional[float]:
        """`ct set` may change it while the job runs."""
        with contextlib.suppress(OSError, records.Refusal):
            self._whole.read_steers()
        return plan.changed(self._whole.request, self.changes)["time_limit"]

    def is_retimed(self) -> bool:
        """Whether `ct set` has given the batch another time limit."""
        self.time_limit()
        return self._whole.steering.time_limit is not None

    def has(self, kind: Kind) -> bool:
        """A guest that sees the leader's records heeds them too."""
        is_leaders = self.is_guest and kind != "warned" and os.path.exists(self._leaders(kind))
        return is_leaders or os.path.exists(self._path(kind))

    def note(self, kind: Kind, record: Optional[Stored] = None) -> bool:
        """False if it was noted before."""
        return records.publish(self._path(kind), record or Moment(at=time.time()))

    def read(self, kind: Kind, shape: "TypeForm[Shaped]") -> Optional[Shaped]:
        return records.read_cache(self._path(kind), shape)

    def descriptors(self) -> List[int]:
        return [beacon.fileno() for beacon in [self.bell, *self.lease]]

    def command_line(self, role: str, child: int = 0) -> List[str]:
        batch = self.batch
        place = [batch.id, self.job, self.turn, self.part_number]
        return daemons.command_line(batch.folder.root, VERSION, role, child, *place, *self.descriptors())

    def start(self) -> Optional[Start]:
        return records.read(self._path("start"), Start)

    def stop_request(self) -> Optional[Stop]:
        for path in [self._path("stop"), *([self._leaders("stop")] if self.is_guest else [])]:
            if os.path.exists(path):  # That says enough, even if a power cut has emptied it.
                stop = records.read_cache(path, Stop) or {}
                return Stop(grace=stop.get("grace", DEFAULT_GRACE))
        return None

    def has_ended(self) -> bool:
        return os.path.exists(self._path("end"))

    def has_succeeded(self) -> bool:
        end = records.read(self._path("end"), End)
        return end is not None and end["state"] == "succeeded"

    def record_start(self, pid: int, born: int, port: int, interface: Optional[str]) -> None:
        records.reserve(self._reserved)
        start = Start(
            **memory.counters(),
            at=time.time(),
            uptime=time.monotonic(),
            pid=pid,
            born=born,
            port=port,
            interface=interface,
            borrowed=self.borrowed,
        )
        records.publish(self._path("start"), start)
        records.sync(os.path.dirname(self._path("start")))

    def record_end(self, outcome: Outcome, again: Optional[Ticket] = None) -> None:
        """`again` is a ticket that a scheduler's end gives. A job `lost` before it started waits again."""
        start, retries, past = self.start(), self.claim["retries"], self.claim["past"]
        if self.stop_request():
            again = None
            if not start:
                outcome = outcome._replace(state="stopped", reason="stopped before it started", ending="requested")
        elif outcome.state == "lost" and not start:
            again = again or Ticket(attempt=self.number, retries=retries, past=past)
        elif outcome.state in ("failed", "lost") and self.may_retry(outcome) and outcome.blame != "host":
            again = again or Ticket(attempt=self.number + 1, retries=retries - 1, past=self._next_past(outcome))
        if again and (past.get("is_alone") or self._cause(outcome) == "gpu-oom"):
            again["past"]["is_alone"] = True
        if again and self.changes:
            again["changes"] = self.changes
        for kind in ("", ".moved", ".stacks") if self.gang else ("",):
            records.discard(stacks_path(self.batch, self.job, self.part) + kind)
        taken = trial.read(self.home)
        reported = self._metrics(taken.get("params")) if start and not self.is_guest else _NO_METRICS
        if outcome.state == "succeeded" and taken.get("is_over"):
            history.declare_over(self.batch, _NO_TRIAL)
            outcome = outcome._replace(state="stopped", reason=f"stopped early: {_NO_TRIAL}", ending="needless")
        elif outcome.state == "succeeded" and taken.get("is_stopped"):
            outcome = outcome._replace(state="stopped", reason="stopped early by the W&B server", ending="behind")
        elif outcome.state == "succeeded":
            history.conclude(self.batch, self.job, reported.values)
        end = End(
            at=time.time(),
            state=outcome.state,
            exit_code=outcome.exit_code,
            reason=outcome.reason,
            ending=outcome.ending,
            again=again,
            blame=outcome.blame,
            metrics=reported.values,
            params=taken.get("params"),
            cause=self.cause,
            culprit=self.culprit,
            warnings=self.warnings,
            written=borrowed.changed(start["borrowed"]) if start and start["borrowed"] else [],
            has_all_metrics=reported.has_all,
            summaries=reported.summaries,
        )
        records.publish(self._path("end"), end, self._reserved if os.path.exists(self._reserved) else None)

    def may_retry(self, outcome: Outcome) -> bool:
        causes = self.batch.request["guard"]["retry_on"]
        return bool(self.claim["retries"]) and (not causes or self._cause(outcome) in causes)

    def _cause(self, outcome: Outcome) -> Cause:
        """A job is lost with its host, as far as the user is concerned."""
        return "node-failure" if outcome.state == "lost" else cause_of(outcome.ending) or self.cause or "unknown"

    def _next_past(self, outcome: Outcome) -> Past:
        past, cause = Past(ending=None, timeouts=self.claim["past"].get("timeouts", 0)), self._cause(outcome)
        # A host that has only lost the job, as at a restart, is fit again, and has its checkpoints.
        if cause in OF_THE_HOST and cause not in PASSING and outcome.state != "lost":
            own = self.hosts[0] if self.batch.scheduler else self.part["host"]
            past["shuns"] = (self.gang and (self.culprit or self.failed_host)) or own, time.time() + _SHUNNED_FOR
        return past

    def _metrics(self, params: Optional[Values]) -> Last:
        """An attempt that finds nothing left to train reports nothing, or just a test score. The rest still stands."""
        from . import metrics  # A supervisor has it already, and an agent seldom needs it.

        name, attempts = self.batch.metric_name, places.attempts(self.batch, self.job, self.turn)
        found = metrics.last(attempts[0][0], name) if attempts else _NO_METRICS
        self.warnings += [text for text in found.warnings if text not in self.warnings]
        for _, earlier in attempts[1:]:
            # A W&B agent's next attempt may be another trial.
            if earlier and earlier["metrics"] and earlier["params"] == params:
                kept = [key for key in names.limited(earlier["metrics"], name) if key not in found.values]
                text = f"its last attempt did not report {', '.join(kept[:3])}, so an earlier one's stands"
                self.warnings += [text] if kept and text not in self.warnings else []
                values = names.limited({**earlier["metrics"], **found.values}, name)
                has_all = found.has_all and earlier["has_all_metrics"]
                return Last(values, {**earlier["summaries"], **found.summaries}, [], has_all)
        return found

    def _path(self, kind: Kind) -> str:
        part = f".{self.part_number}" if kind in ("start", "end") else ""
        return self.batch.path("guests" if self.is_guest else "records", f"{self.job}.{self.turn}.{kind}{part}")

    def _leaders(self, kind: Kind) -> str:
        return self.batch.ledger.path(f"{self.job}.{self._leaders_turn}.{kind}")
