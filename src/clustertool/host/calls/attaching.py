"""Join the laptop to a debugger or a terminal in a running job. The session then carries only its bytes."""

import contextlib
import functools
import json
import os
import select
import socket
import time
from typing import Callable, Dict, List, Optional

from ..debug import console, cuda_gdb, stacks
from ..job.attempt import beacon_name, guests, stacks_path
from ..job.family import survivors
from ..probe.ct_probe import ORDER_SIGNAL, sockets
from ..slurm import clients, entering
from ..state.batch import Batch
from ..state.records import Record, Refusal
from ..system import beacons, heartbeat, processes, shell
from .context import Context

_PATIENCE = 20.0
_NO_EDITING = ["-iex", "set editing off"]  # Else cuda-gdb 13.2 aborts at the first key after it has attached.


def enter_node(context: Context, batch_id: str, job: int, node: str, needs_gpus: bool) -> None:
    """Become a session on a Slurm job's node. The reply is that session's greeting."""
    batch = context.batch(batch_id)
    row, settings = batch.ledger.row(job) or {}, batch.members()[0]["settings"]
    if row.get("state") != "running":
        raise Refusal(f"{batch.job_id(job)} is no longer running")
    words = entering.words(batch, row, [node], ["agent", context.me["name"], context.mark], needs_gpus)
    environment = shell.bash_environment(
        clients.lines(settings, words), settings, clients.clean(shell.login_environment())
    )
    os.execvpe(shell.BASH[0], shell.BASH, environment)


def look(context: Context, batch_id: str, job: int) -> Record:
    """The job's Python processes on this machine, by rank. `bears` is the seconds after which its peers give up."""
    batch = context.batch(batch_id)
    part = _part(batch, job)
    path = part and stacks_path(batch, job, part)
    if not path or not os.path.exists(path):
        return {"ranks": [], "size": 0, "work": None, "refusal": None}
    told = stacks.told(path)
    waiting = {pid: rank for pid, rank in told["waits"].items() if processes.inspect(pid)}
    ranks = [
        {"pid": pid, "rank": rank, "waits": pid in waiting, "bears": told["rank"].get(pid, [0, None])[1]}
        for pid, rank in sorted({**stacks.ranked(path), **waiting}.items(), key=lambda pair: _born(pair[0]))
    ]
    refusal = next((text for pid, text in told["refuses"].items() if not processes.inspect(pid)), None)
    return {
        "ranks": ranks,
        "size": max(told["size"].values(), default=0),
        "work": _work(batch, job),
        "refusal": refusal,
    }


def attach(context: Context, batch_id: str, job: int, pid: int, order: Record) -> None:
    batch = context.batch(batch_id)
    part = _part(batch, job) or {"token": ""}
    address = sockets.name(part["token"], f"{pid}/{order['kind']}")
    connection = None

    def connect() -> bool:
        nonlocal connection
        connection = sockets.connect(address)
        return connection is not None

    if not connect():
        tool = order.get("tool") and context.folder.path("code", order["tool"])
        _send_order(stacks_path(batch, job, part), pid, dict(order, tool=tool, work=_work(batch, job)), connect)
    _splice_afterwards(context, connection)


def interrupt(context: Context, batch_id: str, job: int, pid: int) -> None:
    batch = context.batch(batch_id)
    _send_order(stacks_path(batch, job, _part(batch, job) or {"token": ""}), pid, {"kind": "pdb"}, lambda: True)


def open_console(context: Context, batch_id: str, job: int) -> Record:
    part = _part(context.batch(batch_id), job)
    connection = part and sockets.connect(sockets.name(part["token"], "console"))
    if not connection:
        return {"is_open": False}
    with connection.makefile("rb", 0) as greeting:
        remarks = json.loads(greeting.readline().decode() or "[]")
    _splice_afterwards(context, connection)
    return {"is_open": True, "remarks": remarks, "work": _work(context.batch(batch_id), job)}


def attach_gdb(
    context: Context, batch_id: str, job: int, pid: Optional[int], has_terminal: bool, words: List[str], laptop: str
) -> Record:
    """With no pid, it takes the job's newest process that is no shell. An IDE's `words` attach by themselves."""
    batch = context.batch(batch_id)
    part = _part(batch, job) or {"token": ""}
    if pid:  # Where ptrace is restricted, the process must name who may trace it.
        path = stacks_path(batch, job, part)
        with contextlib.suppress(Refusal):  # It is stuck in native code, which is just what gdb is for.
            _send_order(
                path, pid, {"kind": "cuda-gdb", "tracer": os.getpid()}, lambda: pid in stacks.told(path)["traceable"], 2
            )
    pid = pid or main_process(context, batch_id, job)["pid"]
    with open(f"/proc/{pid}/environ", "rb") as file:
        own: Dict[str, str] = dict(os.fsdecode(one).partition("=")[::2] for one in file.read().split(b"\0") if one)
    own = {name: value for name, value in own.items() if not name.startswith(("CT_", "PYTHON"))}
    work = _work(batch, job)
    gdb, environment, remarks = cuda_gdb.prepare(own, os.readlink(f"/proc/{pid}/exe"), [[laptop, work]])
    context.afterwards = functools.partial(
        console.run, has_terminal, gdb + (words or [*_NO_EDITING, "-p", str(pid)]), environment, work, 0, 1
    )
    return {"remarks": remarks, "work": work}


def main_process(context: Context, batch_id: str, job: int) -> Record:
    part = _part(context.batch(batch_id), job) or {"token": ""}
    found = filter(None, map(processes.inspect, survivors(part["token"], None)))
    programs = [one for one in found if one.name not in ("sh", "bash", "cat", "ct-log") and not one.is_fork]
    if not programs:
        raise Refusal("the job runs no program now. Try again")
    return {"pid": min(programs, key=lambda one: one.born).pid}


def _part(batch: Batch, job: int) -> Optional[Record]:
    parts = [
        *(batch.ledger.row(job) or {}).get("parts", []),
        *(one["parts"][0] for one in guests(batch) if one["job"] == job),
    ]
    return next((part for part in parts if beacons.is_held(beacon_name(part))), None)


def _work(batch: Batch, job: int) -> str:
    own = next(
        (one for one in batch.members() if one["machine"]["hostname"] == os.uname().nodename), batch.members()[0]
    )
    return str(os.path.realpath(batch.job_path(job, "work") if batch.request["snapshot"] else own["project"]))


def _born(pid: int) -> int:
    process = processes.inspect(pid)
    return process.born if process else 0


def _send_order(path: str, pid: int, order: Record, is_done: Callable[[], bool], seconds: float = _PATIENCE) -> None:
    if not os.path.exists(path) or not processes.handles(pid, ORDER_SIGNAL):
        raise Refusal("that rank has ended")
    refusals = stacks.told(path)["refuses"].get(pid)
    with open(path, "a") as file:
        file.write(f"\nct-refuses {pid} null\n" * bool(refusals) + f"\nct-order {pid} {json.dumps(order)}\n")
    processes.send([pid], ORDER_SIGNAL)
    deadline = time.monotonic() + seconds
    while not is_done():
        heartbeat.beat()
        refusal = stacks.told(path)["refuses"].get(pid)
        if refusal or time.monotonic() > deadline:
            raise Refusal(refusal or "that rank is inside one long native call, such as a collective. See `ct stacks`")
        time.sleep(0.02)


def _splice_afterwards(context: Context, connection: Optional[socket.socket]) -> None:
    if connection is None:
        raise Refusal("that rank has ended")
    other = {0: connection.fileno(), connection.fileno(): 1}

    def splice() -> None:
        with contextlib.suppress(OSError), connection:
            while True:
                for source in select.select(list(other), [], [])[0]:
                    data = os.read(source, 1 << 16)
                    if not data:
                        return
                    console.write_all(other[source], data)

    context.afterwards = splice
