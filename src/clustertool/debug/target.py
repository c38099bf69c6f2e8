"""A running job, as a debugger or a terminal reaches it."""

import contextlib
import math
import re
import time
from collections.abc import Iterator
from typing import NamedTuple

from ..errors import Error, UsageError
from ..queue import lookup
from ..queue.control import report_trouble
from ..queue.fleet import Fleet
from ..queue.insight import one_running
from ..queue.job import Job
from ..queue.watch import Watch
from ..queue.work import Target
from ..remote import calls
from ..remote.session import Session

_TO_ENTER_A_NODE = 60.0
_FOR_A_PYTHON, _FOR_A_SCRIPTS_PYTHON = 5.0, 120.0
_BEFORE_A_NOTE = 15.0
_RANK_ADVICE = "Check --rank. If the script starts no ranks after all, submit it and attach with `ct debug ID`"
_IS_PYTHON = re.compile(r"python|\.py\b|torchrun|accelerate|deepspeed|wandb|pytest")


class Rank(NamedTuple):
    """`work` is the job's folder on its `host`. The other ranks wait `others_timeout` seconds for it, if known."""

    number: int
    host: str
    pid: int
    work: str
    others_timeout: float | None


class Running:
    def __init__(self, fleet: Fleet, reference: str, is_new: bool) -> None:
        """For a job that `is_new`, it waits until that runs."""
        self._fleet = fleet
        survey, [target] = (
            lookup.find_patiently(self._fleet, [reference], math.inf)
            if is_new
            else lookup.find(self._fleet, [reference])
        )
        self._watch = Watch(survey, [Target(target.work, [1 if is_new else one_running(target).number])])
        self.work, self.job = target.work, self.poll()
        while self.job.state == "queued" or (self.job.state == "running" and not self.job.started_at):
            work = self._watch.targets[0].work
            if self.job.state == "queued" and self.job.reason and not work.is_about_to_start(self.job.number):
                self._fleet.notify(f"{self.job.id} is queued. {self.job.reason}")
            self._watch.pause(0.1)
            self.poll()

    def poll(self) -> Job:
        """While its host is not heard, the job stands as it last was."""
        [target] = self._watch.poll()
        report_trouble(self._watch)
        self.job = next(iter(target.jobs()), None) or self.job
        return self.job

    def sessions(self) -> list[Session]:
        """The job's hosts, or its login node."""
        sessions = [one for group in self._watch.targets[0].work.sessions.values() for one in group]
        return sessions[:1] if self.job.node else [one for one in sessions if one.host.name in self.job.hosts]

    @contextlib.contextmanager
    def session(self, host: str, needs_gpus: bool = False) -> Iterator[Session]:
        """A new one, on that host or Slurm node."""
        entry = next(one for one in self.sessions() if self.job.node or one.host.name == host).host
        session = Session(entry._replace(timeout=max(entry.timeout, _TO_ENTER_A_NODE)), self._fleet.trace)
        with contextlib.closing(session):
            if self.job.node:
                session.call(calls.attaching.enter_node, *self.place, node=host, needs_gpus=needs_gpus)
            yield session

    @property
    def place(self) -> tuple[str, int]:
        """How a call names the job."""
        return self.work.id, self.job.number

    def successor(self, rank: Rank) -> Rank | None:
        """Waits until the rank's next Python program wants a debugger, or the job has ended."""
        with contextlib.suppress(Error), self.session(rank.host) as session:
            while (look := session.call(calls.attaching.look, *self.place))["work"]:
                pids = [row["pid"] for row in look["ranks"] if row["waits"] and (row["rank"] or 0) == rank.number]
                if pids and pids[-1] != rank.pid:
                    return rank._replace(pid=pids[-1])
                time.sleep(0.5)
        return None

    def ranks(self, wanted: list[int], must_wait: float = 0, patience: float = _FOR_A_PYTHON) -> list[Rank]:
        """With `must_wait`, they have been told to wait for a debugger, and have so many seconds to get there."""
        began, job = time.monotonic(), self.job
        patience = _FOR_A_SCRIPTS_PYTHON if must_wait and re.search(r"\.sh\b|[;&]", job.command) else patience
        with contextlib.ExitStack() as stack:
            sessions = (
                {host: stack.enter_context(self.session(host)) for host in job.hosts} if not job.has_ended else {}
            )
            while not self.job.has_ended:
                looks = {host: session.call(calls.attaching.look, *self.place) for host, session in sessions.items()}
                rows = [(host, row) for host, look in looks.items() for row in look["ranks"]]
                # The newest process of a rank wins, and one with no rank counts as rank 0.
                found = {
                    row["rank"] or 0: Rank(row["rank"] or 0, host, row["pid"], looks[host]["work"] or "", row["bears"])
                    for host, row in rows
                    if row["waits"] or not must_wait
                }
                if set(wanted) <= set(found):
                    return [found[number] for number in wanted]
                is_late = time.monotonic() > began + patience
                size = max(look["size"] for look in looks.values()) or (
                    max(found) + 1 if found and is_late and not must_wait else 0
                )
                if refusal := next(filter(None, (look["refusal"] for look in looks.values())), None):
                    raise Error(f"{job.id}: {refusal}")
                if size and (max(wanted) >= size or not must_wait):
                    raise no_such_rank(max(set(wanted) - set(found)), size)
                if is_late and not rows and not (must_wait and _IS_PYTHON.search(job.command)):
                    raise _not_python(job)
                missing = f"no Python program of {job.id} has started as rank {max(set(wanted) - set(found))}"
                if is_late and must_wait and time.monotonic() > began + must_wait:
                    raise UsageError(f"{missing}. {_RANK_ADVICE}")
                if must_wait and time.monotonic() > began + _BEFORE_A_NOTE:
                    self._fleet.notify(f"{missing} yet. {_RANK_ADVICE}. Ctrl-C stops the job")
                self._watch.pause(0.05 if time.monotonic() < began + 10 else 0.5)
                self.poll()
        if self.job.state == "succeeded" and not _IS_PYTHON.search(job.command):
            raise _not_python(job)
        how = f"{self.job.state}" + f" ({self.job.reason})" * bool(self.job.reason)
        raise Error(f"{job.id} {how} before rank {wanted[-1]} had started. Check --rank, and `ct logs {job.id}`")


def no_such_rank(rank: int, size: int) -> UsageError:
    has = f"ranks 0 to {size - 1}" if size > 1 else "only rank 0"
    return UsageError(f"there is no rank {rank}: the job has {has}. Choose another with --rank")


def _not_python(job: Job) -> UsageError:
    advice = "For a native program, add --with cuda-gdb. ct sees no Python that runs with -I, -E, -S or CT_PROBE=0"
    return UsageError(f"{job.id} runs no Python program. {advice}")
