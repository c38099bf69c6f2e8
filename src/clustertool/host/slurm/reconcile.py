"""On the login node: compare the records with Slurm's queue, and settle what no supervisor lived to record."""

import contextlib
import os
import time
from typing import Dict, Iterator, List, Optional, Set

from ..daemon import following
from ..job.attempt import Attempt, Outcome
from ..job.scheduler import Queue, Soon, Watcher
from ..state import records, verdict
from ..state.batch import Batch, Gone
from ..state.records import Unreadable
from ..state.schema import Row, Stop
from ..system import machine
from ..system.machine import Machine
from ..system.settings import Settings
from . import adjusting, clients, endings, formats, orders, reasons, script, site
from .formats import Task
from .orders import Order

_FIRST_PAUSE, _LONGEST_PAUSE = 2.0, 32.0
# A controller that wakes up may answer squeue before it gets to an sbatch that it has had all along.
_SECOND_LOOK = 5.0
_PATIENCE_WITH_SACCT = 1800.0
_SLOW_TO_STOP = 30.0


class Reconciler(Watcher):
    """A round makes one squeue call and at most one sacct call, for all batches. Rounds come ever more seldom."""

    def __init__(self, me: Machine) -> None:
        self._me = me
        self._due, self._pause = 0.0, _FIRST_PAUSE
        self._tasks: Dict[str, Task] = {}
        self._cluster: Optional[str] = None
        self._problem: Optional[str] = None
        self._damage: Dict[str, str] = {}  # By batch.

    def owns(self, batch: Batch) -> bool:
        """Clusters may share a file system. Each would take the other's jobs for gone."""
        member = batch.members()[0]
        if member["name"] == self._me["name"] or machine.same(member["machine"], self._me):
            return True
        self._cluster = self._cluster or site.configuration(member["settings"]).get("ClusterName")
        return script.options(batch.request)["cluster"] == self._cluster

    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def reconcile(self, batches: List[Batch], start: bool) -> None:
        # Records first and squeue second: a task that was recorded, and is then not in the queue, has left it.
        cases, self._damage = [], {}
        for batch in batches:
            with self._alone(batch):
                if batch.deal and not batch.ledger.is_over():
                    cases.append(_Case(batch))
        if not cases:
            return
        settings = cases[0].batch.members()[0]["settings"]
        try:
            self._tasks = formats.from_squeue(clients.call(settings, formats.SQUEUE))
            self._problem = None
            self._ask_accounting(settings, {one for case in cases for one in case.task_ids()} - set(self._tasks))
            for case in cases:
                with self._alone(case.batch):
                    if not case.awaits_accounting(self._tasks, bool(self._problem)):
                        case.settle(self._tasks, start)
        except (clients.Silent, clients.Declined) as error:
            self._problem = f"{error}, so what its jobs last recorded may be outdated"
        self._due, self._pause = time.monotonic() + self._pause, min(2 * self._pause, _LONGEST_PAUSE)

    def queue(self, batch: Batch) -> Queue:
        known = orders.every(batch)
        by_job: Dict[int, Optional[str]] = {}
        for place, rows in orders.waiting(batch, known).items():
            reason = self._reason(known[place[0] - 1], place[1]) if place else Soon("about to be sent to Slurm")
            by_job.update({row["job"]: reason for row in rows})
        return Queue(self._damage.get(batch.id, self._problem), by_job[min(by_job)] if by_job else None, by_job)

    @contextlib.contextmanager
    def _alone(self, batch: Batch) -> Iterator[None]:
        """What is wrong with one batch must not hold up the others."""
        try:
            yield
        except Unreadable as error:
            self._damage[batch.id] = str(error)
        except (Gone, OSError):  # As on a full disk. The next round tries again.
            pass

    def _reason(self, order: Order, index: int) -> str:
        slurm_id = order.slurm_id()
        if not slurm_id:
            return "sbatch gave no answer. ct looks for the job in the queue before it sends it again"
        if self._problem:
            return "unknown, since Slurm does not answer"
        task = self._tasks.get(order.task_id(slurm_id, index))
        if task and task.state in formats.WAITING:
            return reasons.explain_drain(task, order.batch) or reasons.explain(task, slurm_id)
        return Soon(f"about to start, or waiting for its turn in an allocation of Slurm job {slurm_id}")

    def _ask_accounting(self, settings: Settings, missing: Set[str]) -> None:
        arrays = ",".join(sorted({one.partition("_")[0] for one in missing}))
        try:
            history = formats.from_sacct(clients.call(settings, [*formats.SACCT, arrays])) if missing else {}
        except clients.Silent:
            self._problem = "Slurm's accounting does not answer, so it is unknown how some jobs ended"
        except clients.Declined:  # Many sites have none.
            pass
        else:
            # It lags, so only an end is news.
            self._tasks.update(
                {one: history[one] for one in missing & set(history) if history[one].state in formats.FINAL}
            )


class _Case:
    """One batch, as its records stood before Slurm was asked."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        following.follow_parents(batch)
        self._orders = orders.every(batch)
        self._ids = {order.number: order.slurm_id() for order in self._orders}
        self._running = batch.ledger.open_rows("running")
        self._waiting = orders.waiting(batch, self._orders)

    def task_ids(self) -> List[str]:
        awaited = (self._task_id(*place) for place in self._waiting if place)
        return [*(row["parts"][0]["slurm"]["id"] for row in self._running), *filter(None, awaited)]

    def awaits_accounting(self, tasks: Dict[str, Task], is_silent: bool) -> bool:
        """On some login nodes sacct never answers, so the wait has an end."""
        for order in self._orders[-1:]:
            if is_silent and set(self.task_ids()) - set(tasks):
                return order.seconds_since_first("unheard") < _PATIENCE_WITH_SACCT
            order.forget("unheard")
        return False

    def settle(self, tasks: Dict[str, Task], start: bool) -> None:
        batch = self.batch
        for row in self._running:
            task = tasks.get(row["parts"][0]["slurm"]["id"])
            if task is None or task.state in formats.FINAL + formats.WAITING:
                record_orphan(batch, row, task)
        self._cancel_unresponsive(tasks)
        # A job that now waits again is judged with this same answer, since its task is the one just seen.
        batch.refresh()
        asked = set(self.task_ids())
        unordered: List[Row] = []
        lost = {order.number for order in self._orders if self._is_lost(order, tasks)}
        for place, rows in orders.waiting(batch, self._orders).items():
            task_id = self._task_id(*place) if place else None
            if place is None or place[0] in lost:
                unordered += rows
            elif task_id and task_id in asked and (task_id not in tasks or tasks[task_id].state in formats.FINAL):
                unordered += self._after_task(self._orders[place[0] - 1], place[1], task_id, tasks.get(task_id), rows)
        if unordered and start:
            orders.place(batch, self._orders, unordered)
            if len(orders.every(batch)) > len(self._orders):
                adjusting.rank(batch)
        batch.retire()

    def _cancel_unresponsive(self, tasks: Dict[str, Task]) -> None:
        """A suspended or hung allocation never sees that all its jobs are to stop."""
        heeded: Dict[str, bool] = {}
        for row in self._running:
            task_id = row["parts"][0]["slurm"]["id"]
            stop = records.read_cache(self.batch.ledger.path(f"{row['job']}.{row['turn']}.stop"), Stop)
            is_late = stop is not None and time.time() > stop.get("at", 0) + stop.get("grace", 0) + _SLOW_TO_STOP
            is_frozen = stop is not None and task_id in tasks and tasks[task_id].state in ("SUSPENDED", "STOPPED")
            heeded[task_id] = heeded.get(task_id, False) or not (is_late or is_frozen)
        needed = {self._task_id(*place) for place in self._waiting if place}
        unresponsive = [one for one in heeded if not heeded[one] and one in tasks and one not in needed]
        if unresponsive:
            clients.call(self.batch.members()[0]["settings"], ["scancel", "--quiet", *unresponsive])

    def _task_id(self, number: int, index: int) -> Optional[str]:
        slurm_id = self._ids[number]
        return slurm_id and self._orders[number - 1].task_id(slurm_id, index)

    def _is_lost(self, order: Order, tasks: Dict[str, Task]) -> bool:
        """Whether an sbatch that gave no answer has surely queued nothing."""
        if order.slurm_id() or not any(place and place[0] == order.number for place in self._waiting):
            return False
        found = [task_id.partition("_")[0] for task_id, task in tasks.items() if task.name == order.name]
        if found:
            order.note_id(found[0])
            return False
        if not order.read("doubt") and time.time() < order.record["at"] + 1.5 * orders.SBATCH_SECONDS:
            return False  # Another ct is still waiting for sbatch.
        return order.seconds_since_first("unseen") > _SECOND_LOOK

    def _after_task(self, order: Order, index: int, task_id: str, task: Optional[Task], rows: List[Row]) -> List[Row]:
        """End the jobs that a finished task has left waiting, or return them to be ordered again."""
        log = order.log_path(task_id)
        has_vanished = task is None and order.read(f"requeued.{index}")
        if (task and task.state == "CANCELLED") or order.read(f"cancelled.{index}") or has_vanished:
            self.batch.end_waiting(rows, "stopped", endings.CANCEL_REASON)
        elif order.read(f"began.{index}"):
            for row in rows:
                past = row["past"]
                state = past.get("or_else")
                if state:
                    self.batch.end_waiting([row], state, past.get("why"), past["ending"])
            return [row for row in rows if not row["past"].get("or_else")]
        elif task is None and not os.path.exists(log):
            self.batch.end_waiting(rows, "lost", "it left Slurm's queue without a trace, as after a scancel")
        else:
            said = verdict.last_line(log) or f'it wrote no log. Nodes must see {log}. Check "target_dir" and "out_dir"'
            how = f" as {task.state}" if task else ""
            self.batch.end_waiting(rows, "failed", f"Slurm job {task_id} ended{how} before it started: {said}")
        return []


def record_orphan(batch: Batch, row: Row, task: Optional[Task]) -> None:
    """Record the end of a job whose allocation is over, unless its supervisor has. With no `task`, Slurm forgot it."""
    attempt = Attempt(batch, row["job"], row["turn"], 0, None, [])
    if not attempt.has_ended():
        reason = "its supervisor left no outcome, and its Slurm job"
        if task is None:
            endings.record(attempt, Outcome("lost", f"{reason} is gone, as after a node failure", "node-failure"))
        else:
            # All other ways back into the queue leave a line in the log.
            said = "node" if task.state in formats.WAITING else endings.BY_STATE.get(task.state)
            endings.record(attempt, Outcome("lost", f"{reason} ended as {task.state}"), said)
    batch.ledger.notice([f"{row['job']}.{row['turn']}.claim"])
