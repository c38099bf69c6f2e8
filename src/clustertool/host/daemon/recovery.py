"""Put right what a crash or a reboot of this machine left behind."""

import contextlib

from ..gpu import leases
from ..job import daemons
from ..job.attempt import STOPPED, Attempt, Outcome, beacon_name
from ..job.family import survivors
from ..state.batch import Batch
from ..system import beacons, machine
from ..system.machine import Machine


def recover(batch: Batch, me: Machine) -> None:
    """Take over each job that this machine claimed and nobody answers for. Other machines' jobs are not judged."""
    for row in [] if batch.scheduler else batch.ledger.open_rows("running"):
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
        attempt.record_end(STOPPED)
    elif rebooted:
        attempt.record_end(Outcome("lost", "the host restarted while it ran", "node-failure"))
    else:
        attempt.record_end(Outcome("lost", "its processes and its supervisor were killed while it ran", "killed"))
