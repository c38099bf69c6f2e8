"""What the calls of one session share. The queue's modules are imported late, since `ct copy` has no use for them."""

import contextlib
from typing import TYPE_CHECKING, BinaryIO, Callable, Dict, Iterator, List, Optional, Tuple

from ..files import store
from ..state.batch import Batch, Gone
from ..state.folder import StateFolder
from ..state.records import Record, Refusal
from ..system import machine

if TYPE_CHECKING:
    import socket

    from ..slurm.reconcile import Reconciler


class Context:
    def __init__(self, root: str, host: str, mark: str = "") -> None:
        self.mark = mark
        self.afterwards: Optional[Callable[[], object]] = None  # It takes the session's pipes after the current call.
        self.folder = StateFolder(root)
        self.me = machine.identify(host, root)
        self.receiver = store.Receiver(self.folder)
        self.sending: Iterator[Tuple[List[Record], bytes]] = iter([])
        self.store_lock: Optional[BinaryIO] = None
        self.submitting: "Optional[socket.socket]" = None  # The beacon of the batch that was last staged.
        self.saved_late: List[str] = []
        self._batches: Dict[str, Batch] = {}
        self._cluster: Optional[str] = None
        self._reconciler: Optional[Reconciler] = None

    def batch(self, batch_id: str) -> Batch:
        """The batch as it is now."""
        batch = self._batches.get(batch_id) or Batch(self.folder, batch_id)
        if batch.is_slurms and batch_id not in self._batches and not self._is_this_clusters(batch):
            raise Gone(f"{batch_id} belongs to another cluster")
        batch.refresh()
        self._batches[batch_id] = batch
        return batch

    def active(self) -> List[Batch]:
        found = []
        for batch_id in self.folder.active_ids():
            with contextlib.suppress(Refusal):
                batch = self.batch(batch_id)
                batch.members()
                found.append(batch)
        return found

    def revive(self, batch: Batch) -> None:
        """Settle the jobs that died with nobody watching, and see that waiting ones have a dispatcher."""
        from ..daemon import admission, recovery
        from ..job import daemons
        from ..system import beacons

        with contextlib.suppress(OSError, Refusal):  # Neither a full disk nor one damaged batch may stop a look.
            member = batch.member(self.me) if batch.deal and not batch.ledger.is_over() else None
            if member is None or batch.is_slurms:
                return
            recovery.recover(batch, self.me)
            is_served = beacons.is_held(daemons.dispatcher_beacon(self.folder, batch.request["code"]))
            if not is_served and batch.has_work_for(member) and not admission.hold(batch, member["name"]):
                self.wake(batch)
            batch.retire()

    def wake(self, batch: Batch) -> None:
        from ..job import daemons

        batch.activate()
        if batch.is_slurms:
            from ..slurm import orders

            batch.refresh()
            if orders.place_new(batch):
                raise Refusal(f"Slurm refused it. `ct ps {batch.id}` says why")
        daemons.wake_dispatcher(batch, self.me["name"])

    def reconcile(self, start: bool) -> "Reconciler":
        """Ask Slurm about all its batches, unless that was done a short while ago."""
        from ..slurm.reconcile import Reconciler

        self._reconciler = self._reconciler or Reconciler()
        if self._reconciler.is_due():
            self._reconciler.run([batch for batch in self.active() if batch.is_slurms], start)
        return self._reconciler

    def _is_this_clusters(self, batch: Batch) -> bool:
        """Clusters may share a file system. Each would take the other's jobs for gone."""
        member = batch.members()[0]
        if member["name"] == self.me["name"] or machine.same(member["machine"], self.me):
            return True
        from ..slurm import site

        self._cluster = self._cluster or site.configuration(member["settings"]).get("ClusterName")
        return bool(batch.request["slurm"]["cluster"] == self._cluster)

    def unlock_store(self) -> None:
        if self.store_lock:
            self.store_lock.close()
            self.store_lock = None
