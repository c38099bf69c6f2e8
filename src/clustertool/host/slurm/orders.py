"""An order is one sbatch call: an array whose tasks share out some of a batch's jobs. Its records lie in `slurm/`.

N.order    which jobs, at which turns. Whoever creates it calls sbatch, once
N.id       Slurm's id, from sbatch, from the order's first task, or found by its name
N.doubt    sbatch gave no answer           N.unseen   and then squeue did not know the name
N.began.I  task I has started a job      N.cancelled.I, N.requeued.I   it was cancelled, or has requeued itself
N.unheard  when sacct first gave no answer about it
N.surplus.I  task I runs beyond a lowered -r
"""

import contextlib
import os
import re
import time
from typing import Dict, List, NamedTuple, Optional, Tuple, Union

from ..daemon import following
from ..job import daemons, parents
from ..software import environments
from ..state import plan, records
from ..state.batch import Batch
from ..state.codes import ENDED
from ..state.schema import Changes, Request, Row, Span
from ..system import shapes
from ..system.shapes import NotRequired, TypedDict
from . import clients, drains, formats, script

SBATCH_SECONDS = 60
_TOO_MANY = re.compile(r"MaxSubmit|GrpSubmit|job submit limit|Invalid job array", re.IGNORECASE)


class Ordered(TypedDict):
    jobs: shapes.Optional[shapes.List[shapes.Tuple[int, int]]]  # Each with its turn. None is all, at their first.
    tasks: int
    seconds: int  # Of each task's allocation.
    at: float
    time_limit: NotRequired[float]  # Each job's, if `retry` has changed it.
    timed_at: NotRequired[float]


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
        self.turns: Dict[int, int] = dict(pairs)

    @property
    def request(self) -> Request:
        return plan.changed(self.batch.request, _timing(self.record))

    def fits(self, row: Row) -> bool:
        """A job whose time limit `retry` has changed needs another order."""
        request = self.batch.request
        return plan.own_time(request, row.get("changes", {})) == plan.own_time(request, _timing(self.record))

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
    limits = [plan.own_time(batch.request, row.get("changes", {})) for row in rows]
    for count, limit in enumerate(dict.fromkeys(limits)):
        alike = [row for row, own in zip(rows, limits) if own == limit]
        timing = _timing(alike[0]["changes"]) if limit else Changes()
        objections.append(_place(batch, every(batch) if count else known, alike, timing))
    return next(filter(None, objections), None)


def _timing(record: Union[Ordered, Changes]) -> Changes:
    found = Changes(time_limit=record["time_limit"]) if "time_limit" in record else Changes()
    return {**found, "timed_at": record["timed_at"]} if "timed_at" in record else found


def _place(batch: Batch, known: List[Order], rows: List[Row], timing: Changes) -> Optional[Objection]:
    request, member = plan.changed(batch.request, timing), batch.members()[0]
    ids = awaited(batch, known)
    daemons.keep_builder(batch, member)
    if ids is None or environments.lacking(batch, member):
        return None
    pairs = sorted((row["job"], row["turn"]) for row in rows)
    is_all = pairs == [(job, 1) for job in range(1, plan.first_count(request) + 1)]
    tasks = script.task_count(request, len(rows))
    number = len(known) + 1
    while True:
        seconds = script.allocation_seconds(request, len(rows), tasks)
        record = Ordered(jobs=None if is_all else pairs, tasks=tasks, seconds=seconds, at=time.time())
        if timing:
            record.update({"time_limit": timing["time_limit"], "timed_at": timing.get("timed_at", record["at"])})
        os.makedirs(_path(batch), exist_ok=True)
        if not records.publish(_path(batch, f"{number}.order"), record):
            return None
        records.sync(_path(batch))
        order = Order(batch, number, record)
        try:
            os.makedirs(os.path.dirname(script.log_stem(request)), exist_ok=True)  # Slurm does so only from 23.02.
            words = script.arguments(request, batch.folder.root, number, len(rows), tasks)
            words += drains.flags(batch.folder, request, batch.steering.is_paused)
            words += ["--dependency=afterany:" + ":".join(ids)] if ids else []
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
            drained = ",".join(drains.of(batch)["nodes"])
            if drained and re.search(r"\bnode", said, re.IGNORECASE):
                said += f". It must keep off {drained}, until `ct drain {drained} --undo`"
            batch.end_waiting(rows, "failed", f"Slurm refused it ({said})")
            return Objection(said, is_about_out_dir=isinstance(error, OSError))
        printed = re.findall(r"(?m)^(\d+)(?:;\S+)?$", answer)
        order.note_id(printed[-1]) if printed else order.note_doubt("sbatch printed no id")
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
            ids += [slurm_id] if len(idle) == len(shares) else [order.task_id(slurm_id, f"[{formats.ranges(idle)}]")]
    with contextlib.suppress(records.Refusal):
        if ids:
            clients.call(batch.members()[0]["settings"], ["scancel", "--quiet", *ids])


def _is_needed(order: Order, share: List[int]) -> bool:
    rows = (row for row in map(order.batch.ledger.row, share) if row and row["state"] not in ENDED)
    return any(map(order.fits, rows))


def awaited(batch: Batch, earlier: List[Order]) -> Optional[List[str]]:
    """The ids whose ends an order must wait for. None if it is too early to place one."""
    # Two arrays side by side would each run as many as -r allows.
    ids = [one for one in (order.slurm_id() for order in earlier if batch.request["max_running"]) if one]
    for after in parents.unmet(batch.request) if parents.is_awaiting(batch) else []:
        # The task checks how the parent has ended. Slurm's exit codes would not know of `ct retry`.
        theirs = _tasks_with(Batch(batch.folder, after["batch"]), after["jobs"]) if after["is_here"] else None
        if theirs is None:
            return None
        ids += theirs
    return ids


def _tasks_with(batch: Batch, jobs: Span) -> Optional[List[str]]:
    """The ids of the tasks or arrays that have these jobs. None if one that waits has none yet."""
    batch.refresh()
    known, wanted, found = every(batch), range(*jobs), []
    for place, rows in waiting(batch, known).items():
        if not (place and known[place[0] - 1].slurm_id()) and any(row["job"] in wanted for row in rows):
            return None
    for order in known:
        slurm_id = order.slurm_id()
        own = [index for index, share in enumerate(order.shares()) if any(job in wanted for job in share)]
        if slurm_id and own:
            found.append(order.task_id(slurm_id, own[0]) if len(own) == 1 else slurm_id)
    return found


def _path(batch: Batch, *names: str) -> str:
    return batch.path("slurm", *names)
