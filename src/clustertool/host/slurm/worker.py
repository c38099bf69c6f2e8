"""The batch script of one allocation: start the task's share of the jobs, each under the usual guard and supervisor."""

import contextlib
import os
import select
import signal
import socket
import subprocess
import sys
import time
from typing import Dict, List, Optional, Tuple

from ..daemon import following, supervisor, telling
from ..files import prepared
from ..gpu import leases
from ..job import parents
from ..job.attempt import Attempt, Outcome, beacon_name
from ..job.ranks import layout, network
from ..search import history
from ..state import plan, records
from ..state.batch import Batch, shunned
from ..state.codes import as_awaited
from ..state.folder import look_afresh
from ..state.records import Refusal
from ..state.schema import Allocation, Gang, Part, Ranks, Row
from ..system import beacons, machine, processes, shell
from . import clients, drains, editing, endings, entering, formats, orders, reconcile, script
from .formats import Task
from .prepare_lock import PrepareLock

_LOOK_EVERY = 1.0
_SLACK = 30.0


def main(batch: Batch, number: int) -> int:
    """The exit code shows in sacct."""
    processes.set_name(processes.WORKER)
    order = orders.load(batch, number)
    code = Worker(batch, order).run() if order else 1
    telling.from_node(batch, is_leaving=True)
    return code


class Worker:
    def __init__(self, batch: Batch, order: orders.Order) -> None:
        self._batch, self._order = batch, order
        self._index = int(os.environ.get("SLURM_ARRAY_TASK_ID", 0)) if batch.request["is_sweep"] else 0
        self._slurm_id = os.environ.get("SLURM_ARRAY_JOB_ID") or os.environ["SLURM_JOB_ID"]
        # The last task of an array has the array's own number, which would mean all tasks.
        self._id = order.task_id(self._slurm_id, self._index)
        self._share = order.shares()[self._index]
        self._log = order.log_path(self._id)
        self._offset = self._log_size()
        self._since, self._allocated = time.monotonic(), float(order.record["seconds"])
        self._timed_at = 0.0  # Of the last `set -t` that `_allocated` knows of.
        self._nodes: List[str] = []
        self._shunned: List[str] = []
        self._guards: Dict[int, Attempt] = {}
        self._began: Dict[int, float] = {}
        self._longest: Optional[float] = None
        self._signals: List[int] = []
        self._prepare_lock = PrepareLock(batch)
        self._steps: Dict[int, Tuple[subprocess.Popen[bytes], Optional[socket.socket]]] = {}  # With the leader's port.
        self._is_closing = self._has_requeued = self._has_yielded = False
        self._is_slurms_turn = False  # To say whether a preempted job comes back.
        batch.only = set(self._share)
        batch.refresh()
        member = self._member = batch.members()[0].copy()
        member["environment"] = {**clients.clean(member["environment"]), **shell.login_environment()}

    def run(self) -> int:
        waker = self._listen()
        self._order.note_id(self._slurm_id)
        self._order.forget(f"requeued.{self._index}")
        self._order.forget(f"surplus.{self._index}")
        for row in self._batch.ledger.open_rows("running"):
            if row["parts"][0]["slurm"]["id"] == self._id:  # From before a requeue.
                reconcile.record_orphan(self._batch, row, Task("REQUEUED"))
        following.follow_parents(self._batch)
        if parents.is_awaiting(self._batch) and not self._await_parents():
            return 0
        while True:
            self._obey()
            self._reap()
            has_more = self._fill()
            if not self._guards and not has_more:
                return self._leave()
            select.select([waker], [], [], _LOOK_EVERY)
            with contextlib.suppress(BlockingIOError):
                os.read(waker, 4096)
            self._pass_on_news()
            self._prepare_lock.show_life()

    def _await_parents(self) -> bool:
        """The tasks that it waited for have ended, but not its parents' jobs. True if it need wait no longer."""
        batch, settings = self._batch, self._member["settings"]
        self._yield()
        try:
            theirs = [Batch(batch.folder, one["batch"]) for one in parents.unmet(batch.request)]
            for parent in theirs:
                parent.refresh()
            # One may have been cancelled, or lost with its node.
            reconcile.Reconciler(self._member["machine"]).reconcile(theirs, start=False)
            following.follow_parents(batch)
            if not parents.is_awaiting(batch) or not self._next():
                return True
            # One may have been retried, in an order of which this task knew nothing.
            editor, ids = editing.Editor(settings), orders.awaited(batch, orders.every(batch)[: self._order.number - 1])
            live = {one.id for parent in theirs for order in orders.every(parent) for one in editor.live(order)}
            if ids and live.union(one.partition("_")[0] for one in live).intersection(ids):
                self._requeue()
                editor.update(self._slurm_id, "Dependency", "afterany:" + ":".join(ids), "")
        except (OSError, Refusal) as error:
            print(f"ct: cannot wait for its parents: {error}", flush=True)
        return False

    def _listen(self) -> int:
        reader, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(writer)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for name in ("TERM", script.warning_signal(self._batch.request)):
            signal.signal(getattr(signal, "SIG" + name), lambda number, _: self._signals.append(number))
        return reader

    def _fill(self) -> bool:
        """Start jobs while there is room. True if one waits for another task's `prepare`."""
        while len(self._guards) < script.at_once(self._batch.request):
            history.drop_needless(self._batch)
            self._follow_steers()
            row = self._next()
            if row is None or self._is_closing or not self._has_time() or self._event():
                return False
            if self._must_yield():
                self._yield()
                return False
            pasts = [row["past"], *(attempt.claim["past"] for attempt in self._guards.values())]
            if self._guards and any(past.get("is_alone") for past in pasts):
                return False
            is_due = prepared.is_due(self._batch.with_changes(row.get("changes")), self._member)
            if is_due and not self._prepare_lock.take(row):
                self._batch.ledger.notice([f"{row['job']}.{row['turn']}.claim"])  # It may have been stopped.
                return True
            self._start(row)
        return False

    def _next(self) -> Optional[Row]:
        return next(filter(self._order.fits, self._batch.ledger.queue()), None)

    @property
    def _seconds(self) -> float:
        """Each job's."""
        return script.options(self._order.request)["seconds"]

    def _follow_steers(self) -> None:
        """Only Slurm knows whether a `set -t` came in time to change this allocation."""
        if is_steered_anew(self._batch):
            for attempt in self._guards.values():
                beacons.ring(beacon_name(attempt.part))
        if self._timed_at != self._batch.steering.timed_at:
            self._timed_at = self._batch.steering.timed_at
            with contextlib.suppress(Refusal):
                said = clients.call(self._member["settings"], ["squeue", "-h", "-j", self._id, "-o", "%l"])
                self._allocated = formats.seconds(said.strip()) or self._allocated

    def _must_yield(self) -> bool:
        """To a pause, a drain or a lower -r."""
        look_afresh(self._batch.folder.root, self._batch.path("slurm"))
        drain = drains.of(self._batch)
        is_drained = drain["nodes"] and set(drain["nodes"]).intersection(self._node_names())
        return bool(drains.is_held(self._batch, drain) or is_drained or self._order.read(f"surplus.{self._index}"))

    def _yield(self) -> None:
        self._has_yielded = True
        self._order.note(f"began.{self._index}")  # If it cannot requeue, a later ct command orders it again.

    def _node_names(self) -> List[str]:
        if not self._nodes:
            words = ["scontrol", "show", "hostnames", os.environ["SLURM_JOB_NODELIST"]]
            self._nodes = clients.call(self._member["settings"], words).split()
        return self._nodes

    def _has_time(self) -> bool:
        """A job that then turns out longer than those before it starts again in a new allocation."""
        if self._longest is None:
            return True
        return self._left() >= min(self._seconds, 2 * self._longest + _SLACK)

    def _start(self, row: Row) -> None:
        batch, request = self._batch, self._batch.request
        place = Allocation(
            id=self._id,
            job=os.environ["SLURM_JOB_ID"],
            node=node_name(),
            log=self._log,
            offset=self._log_size(),
            memory_mb=_memory_mb(),
            python=sys.executable,
            is_squeezed=self._longest is not None and self._left() < self._seconds,
            # Where the allocation's limit is the job's, leave it to Slurm: an administrator may extend it.
            keeps_time=self._allocated == self._seconds,
        )
        part, ranks = own_part(batch, 0, place), request["ranks"]
        holder = network.reserve_port() if ranks and ranks["nodes"] > 1 else None
        gang = self._gang(ranks, holder.getsockname()[1]) if ranks and holder else None
        is_stepped = bool(gang or script.options(request)["srun"])
        bell = None if is_stepped else beacons.hold(beacon_name(part))
        try:
            if not batch.claim(row, part, plan.values(request, row["job"]), gang):
                return
            attempt = Attempt(batch, row["job"], row["turn"], 0, bell, [])
            self._order.note(f"began.{self._index}")
            print(f"ct: {batch.job_id(row['job'])} logs to {attempt.log}", flush=True)
            if is_stepped:  # Not as a supervisor's child: TERM would make srun kill its tasks at once.
                step = entering.start_step(batch, row["job"], row["turn"], self._member, len(attempt.hosts))
                pid, self._steps[step.pid] = step.pid, (step, holder)
            else:
                pid = os.fork()
                if not pid:
                    supervisor.run(attempt, self._member)
        finally:
            leases.release([bell] if bell else [])
        self._guards[pid], self._began[pid] = attempt, time.monotonic()

    def _gang(self, ranks: Ranks, port: int) -> Gang:
        nodes = self._node_names()
        return {
            "hosts": sorted(nodes, key=lambda node: node != node_name()),
            "folders": [self._batch.folder.id] * len(nodes),
            "shares": layout.even(ranks["count"] or len(nodes), len(nodes)),
            "token": records.token() + records.token(),
            "addresses": list(network.interfaces()),
            "port": port,
        }

    def _reap(self) -> None:
        for pid in [pid for pid in self._guards if os.waitpid(pid, os.WNOHANG)[0]]:
            attempt = self._guards.pop(pid)
            if self._steps.pop(pid, None) and not attempt.has_ended() and not attempt.start():
                reason = f"could not start: srun failed: {endings.sruns_complaint(self._log)}"
                endings.record(attempt, Outcome("failed", reason, blame="host"))
            self._longest = max(self._longest or 0.0, time.monotonic() - self._began.pop(pid))
            self._batch.ledger.notice([f"{attempt.job}.{attempt.turn}.claim"])
            # With its guard killed, the job may run on unwatched. Only the allocation's end surely ends it.
            self._is_closing = self._is_closing or not attempt.has_ended()
            row = self._batch.ledger.rows[attempt.job]
            if row["state"] == "queued" and row["past"]["ending"] in ("preempted", "killed"):
                self._is_closing, self._is_slurms_turn = True, bool(row["past"].get("or_else"))
            if row["state"] == "queued" and not self._event():
                self._shun(shunned(row))
            if row["state"] in ("failed", "lost", "queued"):
                telling.from_node(self._batch)
            if row.get("blame") == "host" and prepared.is_due(attempt.batch, self._member):
                whole, code = self._whole(), attempt.changes.get("code")
                rows = [one for one in whole.ledger.queue() if one.get("changes", {}).get("code") == code]
                whole.end_waiting(rows, "failed", row["reason"], row["ending"])
                self._withdraw(whole, [one["job"] for one in rows])

    def _shun(self, node: Optional[str]) -> None:
        """The next attempt gets another allocation, if there is a node for it."""
        with contextlib.suppress(Refusal):
            if node and drains.can_avoid(self._batch, node):
                self._is_closing, self._shunned = True, [node]

    def _obey(self) -> None:
        while self._signals:
            number, self._is_closing = self._signals.pop(0), True
            event = self._event()
            # As a rule, Slurm sends even TERM to the batch script alone.
            for attempt in self._guards.values():
                with contextlib.suppress(OSError):
                    attempt.note("ending" if number == signal.SIGTERM else "warn")
                beacons.ring(beacon_name(attempt.part))
            if number != signal.SIGTERM:
                continue
            if event == "cancelled":
                self._order.note(f"cancelled.{self._index}")
            elif event == "time" and (self._next() or any(map(_goes_on, self._guards.values()))):
                self._requeue()  # At once, since KILL may come before the jobs have ended.

    def _pass_on_news(self) -> None:
        """The login node cannot ring a bell here."""
        look_afresh(self._batch.ledger.folder)
        self._follow_steers()
        for attempt in self._guards.values():
            if attempt.has("stop"):
                beacons.ring(beacon_name(attempt.part))

    def _leave(self) -> int:
        ledger = self._batch.ledger
        if history.why_over(self._batch):
            whole = self._whole()
            self._withdraw(whole, history.drop_needless(whole))
        self._batch.refresh()
        if self._next() and self._event() in (None, "time") and not self._is_slurms_turn:
            self._requeue()
        bad = (row for row in ledger.rows.values() if as_awaited(row["state"], row.get("ending")) != "succeeded")
        return next((row.get("exit_code") or 1 for row in bad), 0)

    def _whole(self) -> Batch:
        whole = Batch(self._batch.folder, self._batch.id)
        whole.refresh()
        return whole

    def _withdraw(self, whole: Batch, jobs: List[int]) -> None:
        """Not for its own jobs, or it would cancel itself."""
        orders.withdraw(whole, sorted(set(jobs).difference(self._share)))
        self._batch.refresh()

    def _requeue(self) -> None:
        """If the site forbids it, the next ct command on the login node orders the rest."""
        # An allocation that started nothing might do so for ever.
        if not self._has_requeued and (self._guards or self._longest is not None or self._has_yielded):
            self._has_requeued = True
            batch, settings = self._batch, self._member["settings"]
            try:
                drain = drains.of(batch)
                is_held = drains.is_held(batch, drain)
                clients.call(settings, ["scontrol", "requeuehold" if is_held else "requeue", self._id])
                self._order.note(f"requeued.{self._index}")
                if drains.is_known(batch) or self._shunned:  # Slurm takes this only from a task that waits.
                    nodes = drains.excluded(batch.request, {**drain, "nodes": [*drain["nodes"], *self._shunned]})
                    editing.scontrol(settings, ["update", f"JobId={self._id}", f"ExcNodeList={nodes}"])
                is_steered_anew(batch)
                if is_held and not drains.is_held(batch):  # The `resume` found it running.
                    editing.scontrol(settings, ["release", self._id])
            except (OSError, Refusal) as error:
                print(f"ct: cannot requeue: {error}", flush=True)

    def _event(self) -> Optional[endings.Event]:
        event = endings.in_log(self._log, self._offset)
        return None if event == "oom" else event

    def _left(self) -> float:
        return self._since + self._allocated - time.monotonic()

    def _log_size(self) -> int:
        return os.path.getsize(self._log) if os.path.exists(self._log) else 0


def is_steered_anew(batch: Batch) -> bool:
    count = len(batch.request["steers"])
    look_afresh(batch.path())
    with contextlib.suppress(OSError, Refusal):
        batch.read_steers()
    return len(batch.request["steers"]) > count


def node_name() -> str:
    return os.environ.get("SLURMD_NODENAME") or os.uname().nodename


def own_part(batch: Batch, number: int, place: Allocation) -> Part:
    gpus = formats.numbers(os.environ.get("SLURM_STEP_GPUS" if number else "SLURM_JOB_GPUS", ""))
    me = machine.identify(node_name(), batch.folder.root)
    return Part(
        number=number, host=batch.members()[0]["name"], machine=me, token=records.token(), gpus=gpus, slurm=place
    )


def _goes_on(attempt: Attempt) -> bool:
    """Whether the job comes back after a time limit."""
    has_budget = attempt.claim["past"].get("timeouts", 0) < script.options(attempt.batch.request)["requeues"]
    is_retried = attempt.may_retry(Outcome("failed", None, "time-limit"))
    return bool(has_budget or is_retried or attempt.part["slurm"]["is_squeezed"])


def _memory_mb() -> int:
    def number(name: str) -> int:
        return int(os.environ[name]) if os.environ.get(name, "").isdecimal() else 0

    return number("SLURM_MEM_PER_NODE") or number("SLURM_MEM_PER_CPU") * number("SLURM_CPUS_ON_NODE")
