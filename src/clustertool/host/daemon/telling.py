"""Where a batch's events are seen. For work without notifications, nothing is done or imported."""

import contextlib
import time

from ..job import daemons
from ..job.attempt import Attempt
from ..state.batch import Batch
from ..state.records import Refusal
from ..system import beacons
from . import admission

_LINGER = 10.0


def look(batch: Batch, host: str, is_passing: bool = False) -> None:
    """Call this with a fresh ledger, after anything that may have ended a job. It waits for no sending."""
    if batch.request["notify"] and batch.deal:
        from ..notify import noticing

        with contextlib.suppress(OSError, Refusal):  # As on a full disk. The next look tries again.
            held = {one["name"]: admission.held_back(batch, one["name"]) for one in batch.members()}
            noticing.look(batch, {name: reason for name, reason in held.items() if reason})
            noticing.send_off(batch, host, is_passing)


def of_stall(attempt: Attempt) -> None:
    """At most once an hour, since all of a sweep's trials may stall alike."""
    batch, now = attempt.batch, time.time()
    if batch.request["notify"]:
        from ..notify import noticing, outbox

        with contextlib.suppress(OSError, Refusal):
            notice = outbox.Notice(event="stalled", at=now, is_partial=False, job=attempt.job, turn=attempt.turn)
            outbox.post(batch, f"stalled.{int(now // 3600)}", notice)
            if not batch.request["guard"]["fails_on_stall"]:  # Or the job's end would take the notifier with it.
                noticing.send_off(batch, attempt.part["host"])


def from_node(batch: Batch, is_leaving: bool = False) -> None:
    """In a scheduler's allocation, whose end would end the notifier too."""
    if batch.request["notify"]:
        with contextlib.suppress(OSError, Refusal):
            whole = Batch(batch.folder, batch.id)
            whole.refresh()
            look(whole, whole.members()[0]["name"], is_passing=True)
        deadline = time.monotonic() + _LINGER * is_leaving
        while time.monotonic() < deadline and beacons.is_held(daemons.notifier_beacon(batch)):
            time.sleep(0.05)
