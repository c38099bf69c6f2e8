"""What srun starts on each further node of a job: it stands in for the worker there."""

import contextlib
import json
import os
import signal
import time

from ..daemon import supervisor
from ..job.attempt import Attempt, beacon_name, guests, stacks_of
from ..state.batch import Batch
from ..state.folder import StateFolder
from ..system import beacons, processes, shell
from . import clients, worker


def main(folder: StateFolder, batch_id: str, job: str, turn: str) -> None:
    processes.set_name(processes.WORKER)
    batch = Batch(folder, batch_id)
    claim = batch.ledger.read(f"{job}.{turn}.claim") or {}
    gang, place, member = claim["gang"], claim["parts"][0]["slurm"], batch.members()[0]
    part = worker.own_part(batch, gang["hosts"].index(worker.node_name()), place)
    own = {name: value for name, value in shell.login_environment().items() if name not in worker.OF_THE_JOB}
    member = dict(member, environment={**clients.clean(member["environment"]), **own, **gang["variables"]})
    member["environment"].update(SLURM_NODEID=str(part["number"]), SLURM_PROCID=str(part["number"]))
    bell = beacons.hold(beacon_name(part))
    serial = batch.admit_guest(dict(claim, job=int(job), turn=int(turn)), part, claim["params"], gang)
    attempt = Attempt(batch, int(job), serial, part["number"], bell, [])
    guard = os.fork()
    if not guard:
        supervisor.run(attempt, member)
    attempt.bell.close()
    signal.signal(signal.SIGTERM, lambda *_: attempt.note("ending"))
    while not os.waitpid(guard, os.WNOHANG)[0]:
        time.sleep(0.25)
        with contextlib.suppress(OSError):  # So that NFS looks afresh.
            os.close(os.open(batch.ledger.folder, os.O_RDONLY))
        if any(map(attempt.has, ("stop", "warn", "ending"))):
            beacons.ring(beacon_name(part))


def print_stacks(folder: StateFolder, batch_id: str, job: str) -> None:
    batch = Batch(folder, batch_id)
    batch.only = {int(job)}
    batch.refresh()
    parts = [
        *(batch.ledger.row(int(job)) or {}).get("parts", []),
        *(one["parts"][0] for one in guests(batch) if one["job"] == int(job)),
    ]
    print(json.dumps(stacks_of(batch, int(job), [part for part in parts if beacons.is_held(beacon_name(part))])))
