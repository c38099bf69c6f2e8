"""Run ct's host code on a job's nodes, through srun. They may refuse SSH."""

import os
import subprocess
from typing import List, NoReturn

from .. import VERSION
from ..job import daemons
from ..state.batch import Batch
from ..state.schema import Member, Row
from ..system import shell
from . import clients, script

# A step is sized for ct's own task. Its ranks should see the job's figures.
OF_THE_JOB = [
    f"SLURM_{name}" for name in ("NTASKS", "NPROCS", "NNODES", "CPUS_PER_TASK", "NTASKS_PER_NODE", "TASKS_PER_NODE")
]
# Whatever the site's defaults: no pinning, no MPI, and one task's end leaves the others alone.
_PLAIN = ["--ntasks-per-node=1", "--cpu-bind=none", "--mpi=none", "--export=ALL", "--kill-on-bad-exit=0", "--wait=0"]


def _words(batch: Batch, row: Row, nodes: List[str], role: List[str], needs_gpus: bool = False) -> List[str]:
    """For a login node."""
    place = row["parts"][0]["slurm"]
    step = [f"--jobid={place['job']}", "--overlap", "--cpus-per-task=1", "--chdir=/", "--unbuffered"]
    step += [] if needs_gpus else ["--gres=none"]  # Without it, 20.11 would wait for the job's own GPUs.
    where = [f"--nodes={len(nodes)}", f"--ntasks={len(nodes)}", f"--nodelist={','.join(nodes)}"]
    command = daemons.command_line(batch.folder.root, VERSION, *role)
    return ["srun", *step, *where, *_PLAIN, "/usr/bin/env", "LC_ALL=C.UTF-8", place["python"], *command[1:]]


def run(batch: Batch, row: Row, role: List[str]) -> str:
    return clients.call(batch.members()[0]["settings"], _words(batch, row, row["hosts"], role), seconds=60)


def become(batch: Batch, row: Row, node: str, role: List[str], needs_gpus: bool) -> NoReturn:
    settings = batch.members()[0]["settings"]
    lines = clients.lines(settings, _words(batch, row, [node], role, needs_gpus))
    environment = shell.bash_environment(lines, settings, clients.clean(shell.login_environment()))
    os.execvpe(shell.BASH[0], shell.BASH, environment)


def start_step(batch: Batch, job: int, turn: int, member: Member, nodes: int) -> "subprocess.Popen[bytes]":
    """For the worker. The step gets all that the job has on each node. Slingshot connects only one step's tasks."""
    own = dict(member["environment"])
    own.update({f"CT_{name}": own[name] for name in OF_THE_JOB if name in own})
    cpus = int(own.pop("SLURM_CPUS_PER_TASK", 0)) * int(own.pop("SLURM_NTASKS_PER_NODE", 1))
    own.pop("SLURM_TRES_PER_TASK", None)
    step = [f"--nodes={nodes}", f"--ntasks={nodes}", *_PLAIN, *[f"--cpus-per-task={cpus}"] * bool(cpus)]
    step += ["--overlap"] * (script.at_once(batch.request) > 1) + script.options(batch.request)["srun"]
    text = script.starter(batch.folder.root, batch.request["code"], "guest", batch.id, job, turn)
    words = ["srun", *step, "bash", "--norc", "-c", text]
    environment = shell.bash_environment(clients.lines(member["settings"], words), member["settings"], own)
    return subprocess.Popen(shell.BASH, env=environment, stdin=subprocess.DEVNULL)
