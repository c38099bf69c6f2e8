"""All that the rest of the host code asks of a site's own scheduler. A back end is `host/NAME/backend.py`."""

import importlib
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Dict, List, NamedTuple, NoReturn, Optional, Sequence, Tuple

from ..state.batch import Batch
from ..state.schema import Row, Steer
from ..system.machine import Machine

if TYPE_CHECKING:
    from ..debug.stacks import Stack
    from .attempt import Attempt, Outcome


class Soon(str):
    """A reason to wait that may well be over in a moment."""


class Queue(NamedTuple):
    """Why a batch's jobs wait. A reason of None means that the job is about to start."""

    problem: Optional[str]  # With the scheduler itself.
    first: Optional[str]  # Of the next job.
    by_job: Dict[int, Optional[str]]


class Watcher(ABC):
    """What one session on a login node has learnt from the scheduler, for all its batches."""

    @abstractmethod
    def owns(self, batch: Batch) -> bool:
        """Whether the batch was submitted to this cluster."""

    @abstractmethod
    def is_due(self) -> bool:
        """Whether it is time to ask again."""

    @abstractmethod
    def reconcile(self, batches: List[Batch], start: bool) -> None:
        """Settle what no supervisor lived to record. Without `start`, nothing is submitted."""

    @abstractmethod
    def queue(self, batch: Batch) -> Queue:
        """As of the last answer."""


class Scheduler(ABC):
    """For one batch."""

    name: str  # As users know it.

    def __init__(self, batch: Batch) -> None:
        self.batch = batch

    # On a login node.

    @abstractmethod
    def watcher(self, me: Machine) -> Watcher:
        """A new one, for a session on this machine."""

    @abstractmethod
    def submit(self) -> None:
        """Queue the waiting jobs that it does not have yet, or raise a Refusal."""

    @abstractmethod
    def withdraw(self, jobs: List[int]) -> None:
        """These jobs no longer wait."""

    @abstractmethod
    def steer(self, steers: List[Steer]) -> None:
        """Apply these to what it has queued, and store them. Or raise a Refusal, with nothing changed."""

    @abstractmethod
    def enter_node(self, row: Row, node: str, role: List[str], needs_gpus: bool) -> NoReturn:
        """Become the host code on a node of a running job, in a role of entry.py with its arguments."""

    @abstractmethod
    def take_stacks(self, row: Row) -> "List[Stack]":
        """Of a running job, from all its nodes."""

    @abstractmethod
    def release_faults(self) -> List[str]:
        """Undo the batch's `set_aside`s. Returns those nodes."""

    @abstractmethod
    def discard_logs(self) -> None:
        """The scheduler's own, which lie outside the state folder."""

    # On a job's node.

    @abstractmethod
    def main(self, role: str, arguments: Sequence[str]) -> int:
        """Run a process that the back end had the scheduler start. Returns its exit code."""

    @abstractmethod
    def variables(self, attempt: "Attempt", rank: int) -> Dict[str, str]:
        """What a rank gets beside torchrun's."""

    @property
    @abstractmethod
    def runs_a_script(self) -> bool:
        """Whether the job is a user's own batch script, which lays out its ranks and handles its signals itself."""

    @abstractmethod
    def opening(self, attempt: "Attempt", work: str) -> List[str]:
        """Bash that runs just before the job's command."""

    @abstractmethod
    def keeps_time(self, attempt: "Attempt") -> bool:
        """Whether the scheduler ends the job at its time limit, so that the supervisor must not."""

    @abstractmethod
    def warning(self) -> Optional[Tuple[str, int]]:
        """The signal that warns a job of its time limit, and how many seconds before."""

    @abstractmethod
    def has_signalled(self, attempt: "Attempt") -> bool:
        """Whether a TERM is the scheduler's, and so went to every process of the job."""

    @abstractmethod
    def set_aside(self, node: str, job: str) -> None:
        """Keep the user's jobs off a node, where this one found a GPU faulty."""

    @abstractmethod
    def record_end(self, attempt: "Attempt", outcome: "Outcome") -> None:
        """`outcome` is what the supervisor saw. The scheduler may know better, and may bring the job back."""


def of(batch: Batch) -> Optional[Scheduler]:
    """The import is late and by name, so that a supervisor on an SSH host never loads a back end."""
    if not batch.scheduler:
        return None
    backend: Scheduler = importlib.import_module(f"...{batch.scheduler}.backend", __name__).Backend(batch)
    return backend
