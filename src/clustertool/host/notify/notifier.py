"""The process that sends a batch's notices. It holds nothing that a job or a dispatcher could wait for."""

import select
import socket
import time
from typing import List

from ..job import daemons
from ..state.batch import Batch
from ..system import beacons, processes
from . import channels, events, noticing, outbox
from .outbox import Unsent


def run(batch: Batch, host: str, beacon: socket.socket, awaited_tries: int) -> None:
    """It waits for each notice's first `awaited_tries`. With more than one, it also makes any that is due."""
    processes.set_name(processes.NOTIFIER)

    def waiting() -> List[Unsent]:
        return [
            one
            for one in outbox.unsent(batch)
            if one.tries < awaited_tries or (awaited_tries > 1 and one.due_at() <= time.time())
        ]

    while True:
        for pending in iter(waiting, []):
            due = [one for one in pending if one.due_at() <= time.time()]
            if due:
                _try(batch, host, min(due, key=lambda one: one.tries))
            else:
                select.select([beacon], [], [], max(0, min(one.due_at() for one in pending) - time.time()))
                beacons.drain(beacon)
        # Let go first and look again second: a notice that comes in between then finds us or starts another.
        beacon.close()
        again = beacons.hold(daemons.notifier_beacon(batch)) if waiting() else None
        if again is None:
            return
        beacon = again


def _try(batch: Batch, host: str, one: Unsent) -> None:
    batch.refresh()
    notify, members = batch.request["notify"], batch.members()
    member = next((member for member in members if member["name"] == host), members[0])
    assert notify
    is_new = not any(name.startswith(one.name + "+") for name in outbox.names(batch))
    if is_new and one.name.startswith("share.") and noticing.ended_share(batch) != one.name:
        outbox.withdraw(batch, one.name)
    elif outbox.begin(batch, one):
        outbox.finish(
            batch, one, channels.send(notify, one.channel, events.of(batch, one.notice, member["name"]), member)
        )
