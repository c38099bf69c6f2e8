"""What the calls of one session share. The queue's modules are imported late, since `ct copy` has no use for them."""

import contextlib
from typing import TYPE_CHECKING, BinaryIO, Callable, Dict, Iterator, List, Optional, Tuple

from ..files import store, transfer
from ..state.batch import Batch, Gone
from ..state.folder import StateFolder
from ..state.records import Refusal
from ..system import machine

if TYPE_CHECKING:
    import socket

    from ..files.transfer import Piece
    from ..job.scheduler import Queue, Watcher


class Context:
    def __init__(self, root: str, host: str, mark: str = "") -> None:
        self.mark = mark
        self.afterwards: Optional[Callable[[], object]] = None  # It takes the session's pipes after the current call.
        self.folder = StateFolder(root)
        self.me = machine.identify(host, root)
        self.receiver = store.Receiver(self.folder)
        self.sending: Iterator[Tuple[List["Piece"], bytes]] = iter([])
        self.pace = transfer.Pace()
        self.store_lock: Optional[BinaryIO] = None
        self.submitting: "Optional[socket.socket]" = None  # The beacon of the batch that was last staged.
        self.saved_late: List[str] = []
        self.places: Tuple[float, Dict[str, Dict[str, int]]] = (0.0, {})  # In the queue, and until when they serve.
        self._batches: Dict[str, Batch] = {}
        self._watchers: "Dict[str, Watcher]" = {}  # By scheduler.

    def batch(self, batch_id: str) -> Batch:
        """The batch as it is now."""
        batch = self._batches.get(batch_id) or Batch(self.folder, batch_id)
        watcher = None if batch_id in self._batches else self._watcher(batch)
        if watcher and not watcher.owns(batch):
            raise Gone(f"{batch_id} belongs to another cluster")
        batch.refresh()
        self._batches[batch_id] = batch
        return batch

    def active(self) -> List[Batch]:
        found = []
        for batch_id in self.folder.active_ids():
            with contextlib.suppress(OSError, Refusal):  # `status` tells of it.
                batch = self.batch(batch_id)
                batch.members()
                found.append(batch)
        return found

    def revive(self, batch: Batch) -> None:
        """Settle the jobs that died with nobody watching, and see that waiting ones have a dispatcher."""
        from ..daemon import admission, recovery, telling
        from ..job import daemons
        from ..system import beacons

        with contextlib.suppress(OSError, Refusal):  # Neither a full disk nor one damaged batch may stop a look.
            daemons.keep_courier(batch, self.me["name"])
            member = batch.member(self.me) if batch.deal and not batch.ledger.is_over() else None
            if member:
                recovery.recover(batch, self.me)
            telling.look(batch, self.me["name"])
            if member and batch.ledger.waiting():
                daemons.keep_builder(batch, member)
            if member is None or batch.scheduler:
                return
            is_served = beacons.is_held(daemons.dispatcher_beacon(self.folder, batch.request["code"]))
            if not is_served and batch.has_work_for(member) and not admission.hold(batch, member["name"]):
                self.wake(batch)
            batch.retire()

    def wake(self, batch: Batch) -> None:
        from ..job import daemons, scheduler

        batch.activate()
        backend = scheduler.of(batch)
        if batch.request["environment"]:  # Also with no share, so that it can take jobs from the others.
            batch.refresh()
            for member in filter(None, [batch.member(self.me)]):
                daemons.keep_builder(batch, member)
        if backend:
            batch.refresh()
            backend.submit()
        else:
            daemons.wake_dispatcher(batch, self.me["name"])

    def ask_scheduler(self, batch: Batch, start: bool) -> "Optional[Queue]":
        """Ask about all its batches, unless that was done a short while ago. None if there is nothing to ask."""
        watcher = self._watcher(batch) if batch.deal and not batch.ledger.is_over() else None
        if watcher is None:
            return None
        if watcher.is_due():
            from ..daemon import telling

            batches = [one for one in self.active() if one.scheduler == batch.scheduler]
            watcher.reconcile(batches, start)
            for one in batches:
                telling.look(one, self.me["name"])
        return watcher.queue(batch)

    def _watcher(self, batch: Batch) -> "Optional[Watcher]":
        if batch.scheduler and batch.scheduler not in self._watchers:
            from ..job import scheduler

            backend = scheduler.of(batch)
            assert backend
            self._watchers[batch.scheduler] = backend.watcher(self.me)
        return self._watchers[batch.scheduler] if batch.scheduler else None

    def unlock_store(self) -> None:
        if self.store_lock:
            self.store_lock.close()
            self.store_lock = None
