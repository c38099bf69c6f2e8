"""The state of a batch's jobs in one state folder, derived from which records exist.

A job's life is a series of numbered turns. A turn opens with a ticket, and whoever creates its one claim decides what
becomes of it: it runs, it moves to another folder, or it is cancelled. Turn 1 needs no ticket, since the deal gives it,
and neither does the turn after an outcome that says `again`. The highest turn tells the job's state.

    JOB.TURN.ticket   JOB.TURN.claim   JOB.TURN.start.PART   JOB.TURN.end.PART   JOB.TURN.stop   JOB.TURN.delivered
    JOB.TURN.warn   JOB.TURN.warned   JOB.TURN.ending   JOB.TURN.ranks   JOB.TURN.step
    slot.NUMBER.GENERATION   slot.NUMBER.GENERATION.delivered   release.NUMBER
"""

import os
import time
from typing import Dict, Iterator, List, Optional, Set

from .. import VERSION
from ..system import heartbeat
from . import records
from .records import Record

ENDED = ("succeeded", "failed", "stopped", "lost")
EARLY = "stopped early"  # How the reason begins when the sweep itself had no more use for a trial.

_WORTH_CACHING = 50
_REST_PER_RECORD = 1e-4
_ENDS_KEPT = 10


def outcome(state: Optional[str], reason: Optional[str]) -> Optional[str]:
    """The state as `wait` and `--after` take it."""
    return "succeeded" if state == "stopped" and (reason or "").startswith(EARLY) else state


class Ledger:
    """`rows` has a row for each job that has records here. `fresh` are the jobs dealt to this folder that have none."""

    def __init__(self, batch_path: str, share: range, retries: int, only: Optional[Set[int]] = None) -> None:
        """With `only`, it reads no other job's records."""
        self._only = {str(job) for job in only or []}
        self.folder = os.path.join(batch_path, "records")
        self._cache_path = os.path.join(batch_path, "ended.json")
        self._retries = retries
        self.names: Set[str] = set()
        self.fresh = {job for job in only if job in share} if only else set(share)
        self.rows: Dict[int, Record] = {}
        self.open_jobs: Set[int] = set()
        self.slot_generations: Dict[int, int] = {}
        self.releases = 0
        self.latest_ends: Dict[str, List[Record]] = {}  # By host, the newest first. Stopped jobs are not among them.
        self.hosts_with_a_success: Set[str] = set()
        self._top: Dict[int, int] = {}
        self._next_listing = 0.0

    def path(self, name: str) -> str:
        return os.path.join(self.folder, name)

    def read(self, name: str) -> Optional[Record]:
        return records.read(self.path(name))

    def publish(self, name: str, record: Record) -> bool:
        """Win or lose, the ledger then knows the record of that name."""
        won = records.publish(self.path(name), record)
        self.notice([name])
        return won

    def refresh(self, in_haste: bool = False) -> None:
        """Listing a large sweep's records takes long. In haste, mostly look just for the ends of the running jobs."""
        began = time.monotonic()
        if in_haste and began < self._next_listing:
            running = self.open_rows("running")
            ends = [f"{row['job']}.{row['turn']}.end.{part['number']}" for row in running for part in row["parts"]]
            self.notice([name for name in ends if os.path.exists(self.path(name))])
            return
        first = not self.names and not self._only
        names = set(os.listdir(self.folder)) - self.names
        if self._only:
            names = {name for name in names if name.partition(".")[0] in self._only}
        self._next_listing = began + _REST_PER_RECORD * len(self.names)
        cached = records.read_cache(self._cache_path).get(VERSION, []) if first and names else []
        self.notice(list(names), {row["job"]: row for row in cached})
        if first and len(self.rows) - len(self.open_jobs) - len(cached) >= _WORTH_CACHING:
            ended = [row for row in self.rows.values() if row["state"] in ENDED]
            records.write_cache(self._cache_path, {VERSION: ended})

    def notice(self, names: List[str], cached: Optional[Dict[int, Record]] = None) -> None:
        names = [name for name in names if not name.startswith(".")]
        touched = set()
        for name in names:
            words = name.split(".")
            if len(words) < 2 or not words[1].isdecimal():
                continue
            number = int(words[1])
            if words[0].isdecimal():
                job = int(words[0])
                self._top[job] = max(number, self._top.get(job, 0))
                touched.add(job)
            elif words[0] == "slot":
                self.slot_generations[number] = max(int(words[2]), self.slot_generations.get(number, 0))
            elif words[0] == "release":
                self.releases = max(number, self.releases)
        for job in touched:
            row = cached.get(job) if cached else None
            if row is None or row["turn"] != self._top[job]:
                heartbeat.beat()
                row = self._derive(job, self._top[job])
            if "blame" in row and row["state"] != "stopped" and row != self.rows.get(job):
                self._note_end(row)
            self.rows[job] = row
            self.fresh.discard(job)
            if row["state"] in ENDED or row["state"] == "moved":
                self.open_jobs.discard(job)
            else:
                self.open_jobs.add(job)
        self.names.update(names)

    def row(self, job: int) -> Optional[Record]:
        return self._queued(job, 1, {}) if job in self.fresh else self.rows.get(job)

    def open_rows(self, state: str) -> List[Record]:
        """The rows that are `queued`, `running` or `moving`. Fresh jobs are not among them."""
        return [self.rows[job] for job in sorted(self.open_jobs) if self.rows[job]["state"] == state]

    def waiting(self) -> int:
        return len(self.fresh) + len(self.open_rows("queued"))

    def queue(self) -> Iterator[Record]:
        """Waiting jobs in the order in which they start. Jobs that `retry` put back go last, lest they bar the rest."""
        queued = self.open_rows("queued")
        yield from (row for row in queued if row["automatic"])
        yield from (self._queued(job, 1, {}) for job in sorted(self.fresh))
        yield from (row for row in queued if not row["automatic"])

    def all_told_to_stop(self) -> bool:
        return all("{job}.{turn}.stop".format(**row) in self.names for row in self.open_rows("running"))

    def is_over(self) -> bool:
        return not self.fresh and not self.open_jobs

    def _note_end(self, row: Record) -> None:
        ends = self.latest_ends.setdefault(row["host"], [])
        if len(ends) < _ENDS_KEPT or row["ended_at"] > ends[-1]["ended_at"]:
            ends[:] = sorted([*ends, row], key=lambda one: one["ended_at"], reverse=True)[:_ENDS_KEPT]
        if row["state"] == "succeeded":
            self.hosts_with_a_success.add(row["host"])

    def _queued(self, job: int, turn: int, ticket: Record, automatic: bool = False) -> Record:
        attempt, retries = ticket.get("attempt", 1), ticket.get("retries", self._retries)
        row = {"job": job, "turn": turn, "state": "queued", "attempt": attempt, "retries": retries}
        return dict(row, automatic=automatic, past=ticket.get("past", {}))

    def _unclaimed(self, job: int, turn: int) -> Record:
        if turn == 1:
            return self._queued(job, turn, {})
        ticket = self.read(f"{job}.{turn}.ticket") or (self.read(f"{job}.{turn - 1}.end.0") or {}).get("again")
        return self._queued(job, turn, ticket or {})

    def _derive(self, job: int, turn: int) -> Record:
        stem = f"{job}.{turn}"
        claim = self.read(stem + ".claim")
        if claim is None:
            return self._unclaimed(job, turn)
        if claim["kind"] == "cancel":
            # Many claims may be links to one record, so it names neither a time nor an attempt.
            ended_at = os.stat(self.path(stem + ".claim")).st_ctime
            return dict(self._unclaimed(job, turn), state=claim["state"], reason=claim["reason"], ended_at=ended_at)
        row = {"job": job, "turn": turn, "attempt": claim["attempt"], "retries": claim["retries"]}
        if claim["kind"] == "move":
            return dict(
                row, state="moved" if os.path.exists(self.path(stem + ".delivered")) else "moving", to=claim["to"]
            )
        if claim["kind"] != "run":
            raise records.Unreadable(f"{self.path(stem)}.claim comes from a later release of ct. Upgrade ct to read it")
        parts = claim["parts"]  # Those in this folder.
        # Ends are read first: a start that is missing after its end was seen is missing for good.
        ends = [self.read(f"{stem}.end.{part['number']}") for part in parts]
        start = self.read(f"{stem}.start.{parts[0]['number']}")
        row.update(host=parts[0]["host"], gpus=parts[0]["gpus"], params=claim["params"], releases=claim["releases"])
        row["past"] = claim["past"]
        row["hosts"] = (
            claim["gang"]["hosts"] if claim.get("gang") else [parts[0].get("slurm", {}).get("node", row["host"])]
        )
        if "slurm" in parts[0]:
            row.update(node=parts[0]["slurm"]["node"], slurm_id=parts[0]["slurm"]["id"])
        row["started_at"] = start["at"] if start else None
        if start and start.get("borrowed"):
            written = sorted({path for end in ends if end for path in end.get("written", [])})
            row["from_host"] = {"added": start["borrowed"]["added"], "changed": written}
        outcomes = [end for end in ends if end]
        if len(outcomes) < len(parts):
            return dict(row, state="running", parts=parts)
        end = min(outcomes, key=lambda end: (end["state"] == "succeeded", end["at"]))
        if end["again"]:
            return self._queued(job, turn + 1, end["again"], automatic=True)
        row.update({key: end[key] for key in ("state", "exit_code", "reason", "metrics", "blame")})
        row.update(params=end.get("params") or row["params"], cause=end.get("cause"), culprit=end.get("culprit"))
        row.update({"warnings": end["warnings"]} if end.get("warnings") else {})
        return dict(row, ended_at=end["at"], is_probe=claim["is_probe"])
