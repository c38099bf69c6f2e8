"""An order is one sbatch call: an array whose tasks share out some of a batch's jobs. Its records lie in `slurm/`.

N.order    which jobs, at which turns. Whoever creates it calls sbatch, once
N.id       Slurm's id, from sbatch, from the order's first task, or found by its name
N.doubt    sbatch gave no answer           N.unseen   and then squeue did not know the name
N.began.I  task I has started a job      N.cancelled.I, N.requeued.I   it was cancelled, or has requeued itself
N.unheard  when sacct first gave no answer about it
"""

import contextlib
import os
import re
import time
from typing import Dict, List, NamedTuple, Optional, Tuple

from ..daemon import following
from ..job import parents
from ..state import plan, records
from ..state.batch import Batch
from ..state.codes import ENDED
from ..state.schema import Request, Row
from ..system import shapes
from ..system.shapes import NotRequired, TypedDict
from . import clients, script

SBATCH_SECONDS = 60
_TOO_MANY = re.compile(r"MaxSubmit|GrpSubmit|job submit limit|Invalid job array", re.IGNORECASE)


class Ordered(TypedDict):
    jobs: shapes.Optional[shapes.List[shapes.Tuple[int, int]]]  # Each with its turn. None is all, at their first.
    tasks: int
    seconds: int  # Of each task's allocation.
    at: float
    time_limit: NotRequired[float]  # Each job's, if `retry` has changed it.


class Note(TypedDict):
    at: float
    id: NotRequired[str]  # In N.id.
    said: NotRequired[str]  # In N.doubt.


class Objection(NamedTuple):
    """Why nothing was queued: sbatch's own words, or why its logs' folder cannot be made."""

    text: str
    is_about_out_dir: bool


class Order:
    def __init__(self, batch: Batch, number: int, record: Ordered) -> None:
        self.batch, self.number, self.record = batch, number, record
        self.name = script.job_name(batch.request, number)
        pairs = record["jobs"] or [(job, 1) for job in range(1, plan.first_count(batch.request) + 1)]
        self.request = _timed(batch, record.get("time_limit"))
        self.turns: Dict[int, int] = dict(pairs)

    def read(self, kind: str) -> Optional[Note]:
        return records.read(_path(self.batch, f"{self.number}.{kind}"), Note)

    def note(self, kind: str, note: Optional[Note] = None) -> None:
        records.publish(_path(self.batch, f"{self.number}.{kind}"), note or Note(at=time.time()))

    def note_id(self, slurm_id: str) -> None:
        self.note("id", Note(at=time.time(), id=slurm_id))

    def note_doubt(self, said: str) -> None:
        self.note("doubt", Note(at=time.time(), said=said))

    def seconds_since_first(self, kind: str) -> float:
        """Notes it, unless it was noted before."""
        self.note(kind)
        first = self.read(kind)
        return time.time() - first["at"] if first else 0.0

    def forget(self, kind: str) -> None:
        records.discard(_path(self.batch, f"{self.number}.{kind}"))

    def slurm_id(self) -> Optional[str]:
        note = self.read("id")
        return note.get("id") if note else None

    def task_id(self, slurm_id: str, index: object) -> str:
        return f"{slurm_id}_{index}" if self.batch.request["is_sweep"] else slurm_id

    def shares(self) -> List[List[int]]:
        """Each task's jobs. Neighbours in a grid take about as long, so they go to different tasks."""
        jobs = list(self.turns)
        return [jobs[index :: self.record["tasks"]] for index in range(self.record["tasks"])]

    def log_path(self, task_id: str) -> str:
        return script.log_stem(self.batch.request) + task_id + ".log"


def load(batch: Batch, number: int) -> Optional[Order]:
    record = records.read(_path(batch, f"{number}.order"), Ordered)
    return Order(batch, number, record) if record else None


def every(batch: Batch) -> List[Order]:
    found: List[Order] = []
    for order in iter(lambda: load(batch, len(found) + 1), None):
        found.append(order)
    return found


def waiting(batch: Batch, known: List[Order]) -> Dict[Optional[Tuple[int, int]], List[Row]]:
    """Waiting jobs by the order's number and the task that is to run them. Under None are those that have none."""
    newest = {job: (order, index) for order in known for index, share in enumerate(order.shares()) for job in share}
    found: Dict[Optional[Tuple[int, int]], List[Row]] = {}
    for row in batch.ledger.queue():
        order, index = newest.get(row["job"], (None, 0))
        # A task sees its own jobs' further attempts through, but knows nothing of `ct retry`.
        is_covered = order and (row["automatic"] or row["turn"] <= order.turns[row["job"]])
        found.setdefault((order.number, index) if order and is_covered else None, []).append(row)
    return found


def place_new(batch: Batch) -> Optional[Objection]:
    """Order the jobs that no task is to run."""
    known = every(batch)
    following.follow_parents(batch)
    rows = waiting(batch, known).get(None)
    return place(batch, known, rows) if rows else None


def place(batch: Batch, known: List[Order], rows: List[Row]) -> Optional[Objection]:
    """If Slurm declines, the jobs fail. If it is silent, `reconcile` finds out later."""
    objections = []
    for count, limit in enumerate(dict.fromkeys(map(changed_time, rows))):
        alike = [row for row in rows if changed_time(row) == limit]
        objections.append(_place(batch, every(batch) if count else known, alike, limit))
    return next(filter(None, objections), None)


def changed_time(row: Row) -> Optional[float]:
    return row.get("changes", {}).get("time_limit")


def _timed(batch: Batch, limit: Optional[float]) -> Request:
    return plan.changed(batch.request, {"time_limit": limit} if limit else None)


def _place(batch: Batch, known: List[Order], rows: List[Row], limit: Optional[float]) -> Optional[Objection]:
    request, member = _timed(batch, limit), batch.members()[0]
    dependency = _dependency(batch, known)
    if dependency is None:
        return None
    pairs = sorted((row["job"], row["turn"]) for row in rows)
    is_all = pairs == [(job, 1) for job in range(1, plan.first_count(request) + 1)]
    tasks = script.task_count(request, len(rows))
    number = len(known) + 1
    while True:
        seconds = script.allocation_seconds(request, len(rows), tasks)
        record = Ordered(jobs=None if is_all else pairs, tasks=tasks, seconds=seconds, at=time.time())
        if limit:
            record["time_limit"] = limit
        os.makedirs(_path(batch), exist_ok=True)
        if not records.publish(_path(batch, f"{number}.order"), record):
            return None
        records.sync(_path(batch))
        order = Order(batch, number, record)
        try:
            os.makedirs(os.path.dirname(script.log_stem(request)), exist_ok=True)  # Slurm does so only from 23.02.
            words = script.arguments(request, batch.folder.root, number, len(rows), tasks) + dependency
            text = script.text(request, batch.folder.root, number)
            answer = clients.call(member["settings"], words, text, member["environment"], SBATCH_SECONDS)
        except clients.Silent as error:
            order.note_doubt(str(error))
            return None
        except (clients.Declined, OSError) as error:
            said = f'"out_dir": {records.explain(error)}' if isinstance(error, OSError) else str(error)
            if tasks > 1 and isinstance(error, clients.Declined) and _TOO_MANY.search(said):
                tasks, number = tasks // 2, number + 1
                continue
            batch.end_waiting(rows, "failed", f"Slurm refused it ({said})")
            return Objection(said, is_about_out_dir=isinstance(error, OSError))
        ids = re.findall(r"(?m)^(\d+)(?:;\S+)?$", answer)
        order.note_id(ids[-1]) if ids else order.note_doubt("sbatch printed no id")
        return None


def withdraw(batch: Batch, stopped: List[int]) -> None:
    """Cancel the tasks that these jobs leave with nothing to do. Any that stays behind would start, and end at once."""
    ids, gone = [], set(stopped)
    for order in every(batch):
        slurm_id, shares = order.slurm_id(), order.shares()
        idle = [
            index for index, share in enumerate(shares) if gone.intersection(share) and not _is_needed(order, share)
        ]
        if slurm_id and idle:
            ids += [slurm_id] if len(idle) == len(shares) else [order.task_id(slurm_id, f"[{_ranges(idle)}]")]
    with contextlib.suppress(records.Refusal):
        if ids:
            clients.call(batch.members()[0]["settings"], ["scancel", "--quiet", *ids])


def _is_needed(order: Order, share: List[int]) -> bool:
    rows = (row for row in map(order.batch.ledger.row, share) if row and row["state"] not in ENDED)
    return any(changed_time(row) == order.record.get("time_limit") for row in rows)


def _ranges(indices: List[int]) -> str:
    present = set(indices)
    starts, ends = ([index for index in indices if index + step not in present] for step in (-1, 1))
    return ",".join(f"{start}-{end}" for start, end in zip(starts, ends))


def _dependency(batch: Batch, known: List[Order]) -> Optional[List[str]]:
    """The flag for what a new order must wait for. None if it is too early to place one."""
    # Two arrays side by side would each run as many as -r allows.
    awaited = list(known) if batch.request["max_running"] else []
    ids = [one for one in (order.slurm_id() for order in awaited) if one]
    for after in parents.unmet(batch.request) if parents.is_awaiting(batch) else []:
        # The task checks that the parent has succeeded. Slurm's exit codes would not know of `ct retry`.
        parent = Batch(batch.folder, after["batch"]) if after["is_here"] and not known else None
        theirs = [order.slurm_id() for order in every(parent)] if parent else []
        if not theirs or not theirs[-1]:
            return None
        ids += filter(None, theirs)
    return ["--dependency=afterany:" + ":".join(ids)] if ids else []


def _path(batch: Batch, *names: str) -> str:
    return batch.path("slurm", *names)
