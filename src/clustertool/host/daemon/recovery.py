"""Put right what a crash or a reboot of this machine left behind."""

import contextlib

from ..gpu import leases
from ..job import daemons
from ..job.attempt import Attempt, beacon_name
from ..job.family import survivors
from ..state.batch import Batch
from ..state.records import Record
from ..system import beacons, machine


def recover(batch: Batch, me: Record) -> None:
    """Take over each job that this machine claimed and nobody answers for. Other machines' jobs are not judged."""
    for row in [] if batch.is_slurms else batch.ledger.open_rows("running"):
        for part in row["parts"]:
            bell = beacons.hold(beacon_name(part)) if machine.same(part["machine"], me) else None
            if bell is None:
                continue
            attempt = Attempt(batch, row["job"], row["turn"], part["number"], bell, [])
            try:
                with contextlib.suppress(OSError):  # A full disk. The next call tries again.
                    _take_over(attempt, rebooted=part["machine"]["boot"] != me["boot"])
            finally:
                leases.release([bell, *attempt.lease])
            batch.ledger.notice([f"{row['job']}.{row['turn']}.claim"])


def _take_over(attempt: Attempt, rebooted: bool) -> None:
    if attempt.has_ended():
        return
    if not rebooted and survivors(attempt.part["token"], attempt.start()):
        # The job's processes normally hold the lease still. If they closed it, take it again.
        job = attempt.batch.job_id(attempt.job)
        for uuid in attempt.part["uuids"]:
            if all(holder.job != job for holder in leases.holders(uuid)):
                attempt.lease += leases.take_gpu(uuid, attempt.batch.request["need"]["per_gpu"], job) or []
        daemons.spawn(attempt.batch.folder, attempt.command_line("adopter"), attempt.descriptors())
    elif attempt.stop_request():
        attempt.record_end("stopped", "stopped on request")
    else:
        cause = "the host restarted" if rebooted else "its processes and its supervisor were killed"
        attempt.record_end("lost", f"{cause} while it ran")
