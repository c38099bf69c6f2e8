"""The state of a batch's jobs in one state folder, derived from which records exist.

A job's life is a series of numbered turns. A turn opens with a ticket, and whoever creates its one claim decides what
becomes of it: it runs, it moves to another folder, or it is cancelled. Turn 1 needs no ticket, since the deal gives it,
and neither does the turn after an outcome that says `again`. The highest turn tells the job's state.

    JOB.TURN.ticket   JOB.TURN.claim   JOB.TURN.start.PART   JOB.TURN.end.PART   JOB.TURN.stop   JOB.TURN.delivered
    JOB.TURN.warn   JOB.TURN.warned   JOB.TURN.ending   JOB.TURN.ranks   JOB.TURN.step
    slot.NUMBER.GENERATION   slot.NUMBER.GENERATION.delivered   release.NUMBER   extension.NUMBER   joined.0.HOST
"""

import contextlib
import json
import os
import time
from typing import TYPE_CHECKING, Dict, Iterator, List, Optional, Set, Tuple

from .. import VERSION
from ..system import heartbeat
from ..system.shapes import Shaped
from . import records
from .codes import ENDED, State
from .records import Stored
from .schema import Changes, Claim, End, Past, Row, RunClaim, Start, Ticket

if TYPE_CHECKING:
    from typing_extensions import TypeForm

_WORTH_CACHING = 50
_REST_PER_RECORD = 1e-4
_ENDS_KEPT = 10


class Ledger:
    """`rows` has a row for each job that has records here. `fresh` are the jobs dealt to this folder that have none."""

    def __init__(self, batch_path: str, retries: int, first_count: int, only: Optional[Set[int]] = None) -> None:
        """With `only`, it reads no other job's records."""
        self._only = {str(job) for job in only or []}
        self.folder = os.path.join(batch_path, "records")
        self._cache_path = os.path.join(batch_path, "ended.json")
        self._retries, self._first_count = retries, first_count
        self.names: Set[str] = set()
        self.fresh: Set[int] = set()
        self.joined: List[str] = []  # The names of the records of hosts that were added later.
        self.rows: Dict[int, Row] = {}
        self.open_jobs: Set[int] = set()
        self.slot_generations: Dict[int, int] = {}
        self.releases = 0
        self.latest_ends: Dict[str, List[Row]] = {}  # By host, the newest first. Stopped jobs are not among them.
        self.hosts_with_a_success: Set[str] = set()
        self._top: Dict[int, int] = {}
        self._changed: List[Tuple[range, Changes]] = []
        self._next_listing = 0.0

    def add(self, share: range, changes: Optional[Changes] = None) -> None:
        """Jobs that are dealt to this folder, and the changes that they begin with."""
        self._changed += [(share, changes)] if changes else []
        own = (job for job in map(int, self._only) if job in share) if self._only else share
        self.fresh.update(set(own) - self.rows.keys())

    def path(self, name: str) -> str:
        return os.path.join(self.folder, name)

    def read(self, name: str, shape: "TypeForm[Shaped]") -> Optional[Shaped]:
        return records.read(self.path(name), shape)

    def publish(self, name: str, record: Stored) -> bool:
        """Win or lose, the ledger then knows the record of that name."""
        head = name.partition(".")[0]
        is_later = int(head) > self._first_count if head.isdecimal() else head in ("extension", "joined")
        format = records.LATEST_FORMAT if is_later or "changes" in record else records.FORMAT
        won = records.publish(self.path(name), record, format=format)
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
        names = set(self._listing()) - self.names
        if self._only:
            names = {name for name in names if name.partition(".")[0] in self._only}
        self._next_listing = began + _REST_PER_RECORD * len(self.names)
        is_large = first and len(names) >= _WORTH_CACHING
        cached: List[Row] = json.loads(records.read_sealed(self._cache_path, VERSION) or "[]") if is_large else []
        self.notice(list(names), {row["job"]: row for row in cached})
        if first and self.fresh:
            self._check_fresh()
        if first and len(self.rows) - len(self.open_jobs) - len(cached) >= _WORTH_CACHING:
            ended = [row for row in self.rows.values() if row["state"] in ENDED]
            records.write_sealed(self._cache_path, VERSION, json.dumps(ended, separators=(",", ":")))

    def _listing(self) -> List[str]:
        try:
            return os.listdir(self.folder)
        except FileNotFoundError:  # A scratch purge takes empty folders.
            with contextlib.suppress(FileExistsError):
                os.mkdir(self.folder)
            return []

    def _check_fresh(self) -> None:
        """A job whose records a scratch purge has taken must not pass for one that has yet to run."""
        begun, has_ended = set(), os.path.exists(self._cache_path)
        with contextlib.suppress(FileNotFoundError):
            jobs = self.fresh.intersection(
                int(name) for name in os.listdir(self.folder + "/../jobs") if name.isdecimal()
            )
            begun = {job for job in jobs if os.path.isdir(f"{self.folder}/../jobs/{job}/logs")}
        if begun:  # They may have begun since we looked.
            doubted = set(map(str, begun))
            self.notice([name for name in self._listing() if name.partition(".")[0] in doubted])
        if begun & self.fresh or (has_ended and not self._only and not self.rows):
            raise self._purged()

    def _purged(self) -> records.Unreadable:
        problem = f"{self.folder} has lost records, as after a scratch purge, so it is unknown how its jobs ended"
        return records.Unreadable(f"{problem}. What is left of their files is in jobs/ beside it")

    def notice(self, names: List[str], cached: Optional[Dict[int, Row]] = None) -> None:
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
            elif words[0] == "joined" and name not in self.joined:
                self.joined.append(name)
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

    def row(self, job: int) -> Optional[Row]:
        return self._queued(job, 1, None) if job in self.fresh else self.rows.get(job)

    def row_at(self, job: int, turn: int) -> Row:
        """As it was in that turn, whatever has come since."""
        return self._derive(job, turn)

    def open_rows(self, state: State) -> List[Row]:
        """The rows that are `queued`, `running` or `moving`. Fresh jobs are not among them."""
        return [self.rows[job] for job in sorted(self.open_jobs) if self.rows[job]["state"] == state]

    def waiting(self) -> int:
        return len(self.fresh) + len(self.open_rows("queued"))

    def queue(self) -> Iterator[Row]:
        """Waiting jobs in the order in which they start. Jobs that `retry` put back go last, lest they bar the rest."""
        queued = self.open_rows("queued")
        yield from (row for row in queued if row["automatic"])
        yield from (self._queued(job, 1, None) for job in sorted(self.fresh))
        yield from (row for row in queued if not row["automatic"])

    def all_told_to_stop(self) -> bool:
        return all("{job}.{turn}.stop".format(**row) in self.names for row in self.open_rows("running"))

    def is_over(self) -> bool:
        return not self.fresh and not self.open_jobs

    def _note_end(self, row: Row) -> None:
        ends = self.latest_ends.setdefault(row["host"], [])
        if len(ends) < _ENDS_KEPT or row["ended_at"] > ends[-1]["ended_at"]:
            ends[:] = sorted([*ends, row], key=lambda one: one["ended_at"], reverse=True)[:_ENDS_KEPT]
        if row["state"] == "succeeded":
            self.hosts_with_a_success.add(row["host"])

    def _queued(self, job: int, turn: int, ticket: Optional[Ticket], automatic: bool = False) -> Row:
        if ticket is None:
            ticket = {"attempt": 1, "retries": self._retries}
            for changes in (changes for share, changes in self._changed if job in share):
                ticket["changes"] = changes
        row = Row(job=job, turn=turn, state="queued", attempt=ticket["attempt"], retries=ticket["retries"])
        row.update({"automatic": automatic, "past": ticket.get("past") or Past(ending=None)})
        if "changes" in ticket:
            row["changes"] = ticket["changes"]
        return row

    def _unclaimed(self, job: int, turn: int) -> Row:
        ticket = self.read(f"{job}.{turn}.ticket", Ticket) if turn > 1 else None
        end = self.read(f"{job}.{turn - 1}.end.0", End) if turn > 1 and not ticket else None
        return self._queued(job, turn, end["again"] if end else ticket)

    def _derive(self, job: int, turn: int) -> Row:
        stem = f"{job}.{turn}"
        claim = self.read(stem + ".claim", Claim)
        if claim is None:
            has_run = any(os.path.exists(self.path(f"{stem}.{kind}.0")) for kind in ("start", "end"))
            if has_run and not os.path.exists(self.path(stem + ".claim")):
                raise self._purged()
            return self._unclaimed(job, turn)
        if claim["kind"] == "cancel":
            row = self._unclaimed(job, turn)
            row.update({"state": claim["state"], "reason": claim["reason"], "ending": claim["ending"]})
            row["ended_at"] = os.stat(self.path(stem + ".claim")).st_ctime
            return row
        row = Row(job=job, turn=turn, state="running", attempt=claim["attempt"], retries=claim["retries"])
        if "changes" in claim:
            row["changes"] = claim["changes"]
        if claim["kind"] == "run":
            return self._derive_run(row, claim)
        row["past"] = claim.get("past") or Past(ending=None)
        row.update(
            {"state": "moved" if os.path.exists(self.path(stem + ".delivered")) else "moving", "to": claim["to"]}
        )
        return row

    def _derive_run(self, row: Row, claim: RunClaim) -> Row:
        stem, parts = f"{row['job']}.{row['turn']}", claim["parts"]
        if not parts:
            raise records.damaged(self.path(stem + ".claim"), "it has no part")
        # Ends are read first: a start that is missing after its end was seen is missing for good.
        ends = [end for part in parts for end in [self.read(f"{stem}.end.{part['number']}", End)] if end]
        start, allocation = self.read(f"{stem}.start.{parts[0]['number']}", Start), parts[0].get("slurm")
        row.update(
            {"host": parts[0]["host"], "gpus": parts[0]["gpus"], "params": claim["params"], "past": claim["past"]}
        )
        row.update({"releases": claim["releases"], "started_at": start["at"] if start else None})
        row["hosts"] = claim["gang"]["hosts"] if claim["gang"] else [allocation["node"] if allocation else row["host"]]
        if allocation:
            row.update({"node": allocation["node"], "slurm_id": allocation["id"]})
        if start and start["borrowed"]:
            written = sorted({path for end in ends for path in end["written"]})
            row["from_host"] = {"added": start["borrowed"]["added"], "changed": written}
        if len(ends) < len(parts):
            row["parts"] = parts
            return row
        end = min(ends, key=lambda end: (end["state"] == "succeeded", end["at"]))
        if end["again"]:
            return self._queued(row["job"], row["turn"] + 1, end["again"], automatic=True)
        row.update(
            {"state": end["state"], "exit_code": end["exit_code"], "reason": end["reason"], "ending": end["ending"]}
        )
        row.update({"metrics": end["metrics"], "params": end["params"] or row["params"], "warnings": end["warnings"]})
        row.update({"blame": end["blame"], "cause": end["cause"], "culprit": end["culprit"]})
        row.update({"ended_at": end["at"], "is_probe": claim["is_probe"]})
        row.update({"has_all_metrics": end["has_all_metrics"], "summaries": end["summaries"]})
        return row
