"""What srun starts on each further node of a job: it stands in for the worker there."""

import contextlib
import json
import os
import signal
import time

from ..daemon import supervisor
from ..job.attempt import Attempt, beacon_name, guests, stacks_of
from ..state import records
from ..state.batch import Batch
from ..state.schema import Row, RunClaim
from ..system import beacons, processes, shell
from . import clients, worker


def main(batch: Batch, job: int, turn: int) -> None:
    processes.set_name(processes.WORKER)
    claim = records.require(batch.ledger.path(f"{job}.{turn}.claim"), RunClaim)
    gang, place, member = claim["gang"], claim["parts"][0]["slurm"], batch.members()[0].copy()
    assert gang
    part = worker.own_part(batch, gang["hosts"].index(worker.node_name()), place)
    own = {name: value for name, value in shell.login_environment().items() if name not in worker.OF_THE_JOB}
    member["environment"] = {**clients.clean(member["environment"]), **own, **gang["variables"]}
    member["environment"].update(SLURM_NODEID=str(part["number"]), SLURM_PROCID=str(part["number"]))
    bell = beacons.hold(beacon_name(part))
    row = Row(job=job, turn=turn, state="running", attempt=claim["attempt"], retries=0, past=claim["past"])
    row["changes"] = claim.get("changes", {})
    serial = batch.admit_guest(row, part, claim["params"], gang)
    attempt = Attempt(batch, job, serial, part["number"], bell, [])
    guard = os.fork()
    if not guard:
        supervisor.run(attempt, member)
    attempt.bell.close()
    signal.signal(signal.SIGTERM, lambda *_: attempt.note("ending"))
    while not os.waitpid(guard, os.WNOHANG)[0]:
        time.sleep(0.25)
        with contextlib.suppress(OSError):  # So that NFS looks afresh.
            os.close(os.open(batch.ledger.folder, os.O_RDONLY))
        if worker.is_steered_anew(batch) or attempt.has("stop") or attempt.has("warn") or attempt.has("ending"):
            beacons.ring(beacon_name(part))


def print_stacks(batch: Batch, job: int) -> None:
    batch.only = {job}
    batch.refresh()
    row = batch.ledger.row(job)
    parts = [*(row.get("parts", []) if row else []), *(one["parts"][0] for one in guests(batch) if one["job"] == job)]
    print(json.dumps(stacks_of(batch, job, [part for part in parts if beacons.is_held(beacon_name(part))])))
