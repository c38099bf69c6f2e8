"""What srun starts on each node of a job: it stands in for the worker there."""

import json
import os
import signal
import time

from ..daemon import supervisor
from ..job.attempt import Attempt, beacon_name, guests, stacks_of
from ..job.ranks import network
from ..state import records
from ..state.batch import Batch
from ..state.folder import look_afresh
from ..state.schema import Row, RunClaim
from ..system import beacons, processes, shell
from . import clients, entering, worker


def main(batch: Batch, job: int, turn: int) -> None:
    processes.set_name(processes.WORKER)
    look_afresh(batch.ledger.folder)
    claim = records.require(batch.ledger.path(f"{job}.{turn}.claim"), RunClaim)
    gang, place, member = claim["gang"], claim["parts"][0]["slurm"], batch.members()[0].copy()
    number = gang["hosts"].index(worker.node_name()) if gang else 0
    part = worker.own_part(batch, number, place) if number else claim["parts"][0]
    own = {name: value for name, value in shell.login_environment().items() if name not in entering.OF_THE_JOB}
    own.update({name: os.environ[f"CT_{name}"] for name in entering.OF_THE_JOB if f"CT_{name}" in os.environ})
    own.update(SLURM_NODEID=str(number), SLURM_PROCID=str(number))
    member["environment"] = {**clients.clean(member["environment"]), **own}
    bell, listener = beacons.hold(beacon_name(part)), network.listen(gang["port"]) if gang and not number else None
    batch.only = {job}
    batch.refresh()
    if gang and number:
        row = Row(job=job, turn=turn, state="running", attempt=claim["attempt"], retries=0, past=claim["past"])
        row["changes"] = claim.get("changes", {})
        turn = batch.admit_guest(row, part, claim["params"], gang)
    attempt = Attempt(batch, job, turn, number, bell, [])
    guard = os.fork()
    if not guard:
        supervisor.run(attempt, member, listener)
    if listener:
        listener.close()
    attempt.bell.close()
    signal.signal(signal.SIGTERM, lambda *_: attempt.note("ending"))
    while not os.waitpid(guard, os.WNOHANG)[0]:
        time.sleep(0.25)
        look_afresh(batch.ledger.folder)
        if worker.is_steered_anew(batch) or attempt.has("stop") or attempt.has("warn") or attempt.has("ending"):
            beacons.ring(beacon_name(part))


def print_stacks(batch: Batch, job: int) -> None:
    batch.only = {job}
    batch.refresh()
    row = batch.ledger.row(job)
    parts = [*(row.get("parts", []) if row else []), *(one["parts"][0] for one in guests(batch) if one["job"] == job)]
    print(json.dumps(stacks_of(batch, job, [part for part in parts if beacons.is_held(beacon_name(part))])))
