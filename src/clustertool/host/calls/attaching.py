"""Join the laptop to a debugger or a terminal in a running job. The session then carries only its bytes."""

import contextlib
import functools
import json
import os
import select
import socket
import time
from typing import Callable

from ..debug import console, cuda_gdb, orders, stacks
from ..job import progress, scheduler
from ..job.attempt import beacon_name, guests, stacks_path
from ..job.family import survivors
from ..probe.ct_probe import ORDER_SIGNAL, sockets
from ..state import records
from ..state.batch import Batch
from ..state.records import Refusal
from ..state.schema import Debug, Part
from ..system import beacons, heartbeat, processes
from ..system.shapes import Dict, List, Optional, TypedDict
from .context import Context

_PATIENCE = 20.0
_NO_EDITING = ["-iex", "set editing off"]  # Else cuda-gdb 13.2 aborts at the first key after it has attached.


class Process(TypedDict):
    pid: int


class Rank(Process):
    rank: Optional[int]
    waits: bool  # For a debugger.
    bears: Optional[float]  # The seconds after which its peers give up.


class Look(TypedDict):
    ranks: List[Rank]
    size: int
    work: Optional[str]  # None unless the job runs here.
    refusal: Optional[str]


class Opened(TypedDict):
    remarks: List[str]
    work: str


class Terminal(Opened):
    is_open: bool


class Notebook(TypedDict):
    port: int
    token: str
    attempt: int


def enter_node(context: Context, batch_id: str, job: int, node: str, needs_gpus: bool) -> None:
    """Become a session on a node that a scheduler gave the job. The reply is that session's greeting."""
    batch = context.batch(batch_id)
    row, backend = batch.ledger.row(job), scheduler.of(batch)
    if not (backend and row and row["state"] == "running"):
        raise Refusal(f"{batch.job_id(job)} is no longer running")
    backend.enter_node(row, node, ["agent", context.me["name"], context.mark], needs_gpus)


def look(context: Context, batch_id: str, job: int) -> Look:
    """The job's Python processes on this machine, by rank."""
    batch = context.batch(batch_id)
    part = _part(batch, job)
    path = stacks_path(batch, job, part) if part else None
    if not path or not os.path.exists(path):
        return Look(ranks=[], size=0, work=None, refusal=None)
    notes = stacks.notes(path)
    waiting = {pid: rank for pid, rank in notes["waits"].items() if processes.inspect(pid)}
    ranks = [
        Rank(pid=pid, rank=rank, waits=pid in waiting, bears=notes["rank"].get(pid, (0, None))[1])
        for pid, rank in sorted({**stacks.ranked(path), **waiting}.items(), key=lambda pair: _born(pair[0]))
    ]
    refusal = next((text for pid, text in notes["refuses"].items() if not processes.inspect(pid)), None)
    return Look(ranks=ranks, size=max(notes["size"].values(), default=0), work=_work(batch, job), refusal=refusal)


def attach(context: Context, batch_id: str, job: int, pid: int, order: Debug) -> None:
    batch = context.batch(batch_id)
    part = _live_part(batch, job)
    address = sockets.name(part["token"], f"{pid}/{order['kind']}")
    connection = None

    def connect() -> bool:
        nonlocal connection
        connection = sockets.connect(address)
        return connection is not None

    if not connect():
        order = orders.complete(order, context.folder, _work(batch, job))
        _send_order(stacks_path(batch, job, part), pid, order, connect)
    _splice_afterwards(context, connection, beacons.hold(f"{progress.debugger_beacons(part)}{os.getpid()}"))


def connect(context: Context, batch_id: str, job: int, port: int) -> None:
    batch = context.batch(batch_id)
    if _part(batch, job) is None:
        raise Refusal(f"{batch.job_id(job)} no longer runs there")
    for address in ("127.0.0.1", "::1", os.uname().nodename):
        with contextlib.suppress(OSError):
            connection = socket.create_connection((address, port), 5)
            connection.settimeout(None)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return _splice_afterwards(context, connection)
    raise Refusal(f"nothing listens on port {port} there yet")


def notebook(context: Context, batch_id: str, job: int) -> Optional[Notebook]:
    """None until the server of `ct jupyter` listens."""
    return records.read_cache(context.batch(batch_id).job_path(job, "output", "notebook.json"), Notebook)


def interrupt(context: Context, batch_id: str, job: int, pid: int) -> None:
    batch = context.batch(batch_id)
    _send_order(stacks_path(batch, job, _live_part(batch, job)), pid, {"kind": "pdb"}, lambda: True)


def open_console(context: Context, batch_id: str, job: int) -> Terminal:
    part = _part(context.batch(batch_id), job)
    connection = sockets.connect(sockets.name(part["token"], "console")) if part else None
    if not connection:
        return {"is_open": False, "remarks": [], "work": ""}
    with connection.makefile("rb", 0) as greeting:
        remarks = json.loads(greeting.readline().decode() or "[]")
    _splice_afterwards(context, connection)
    return {"is_open": True, "remarks": remarks, "work": _work(context.batch(batch_id), job)}


def attach_gdb(
    context: Context, batch_id: str, job: int, pid: Optional[int], has_terminal: bool, words: List[str], laptop: str
) -> Opened:
    """With no pid, it takes the job's newest process that is no shell. An IDE's `words` attach by themselves."""
    batch = context.batch(batch_id)
    part = _part(batch, job)
    if pid and part:  # Where ptrace is restricted, the process must name who may trace it.
        path = stacks_path(batch, job, part)
        with contextlib.suppress(Refusal):  # It is stuck in native code, which is just what gdb is for.
            _send_order(
                path,
                pid,
                {"kind": "cuda-gdb", "tracer": os.getpid()},
                lambda: pid in stacks.notes(path)["traceable"],
                2,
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


def main_process(context: Context, batch_id: str, job: int) -> Process:
    part = _part(context.batch(batch_id), job)
    found = filter(None, map(processes.inspect, survivors(part["token"], None) if part else ()))
    programs = [one for one in found if one.name not in ("sh", "bash", "cat", "ct-log") and not one.is_fork]
    if not programs:
        raise Refusal("the job runs no program now. Try again")
    return {"pid": min(programs, key=lambda one: one.born).pid}


def _part(batch: Batch, job: int) -> Optional[Part]:
    row = batch.ledger.row(job)
    parts = [*(row.get("parts", []) if row else []), *(one["parts"][0] for one in guests(batch) if one["job"] == job)]
    return next((part for part in parts if beacons.is_held(beacon_name(part))), None)


def _live_part(batch: Batch, job: int) -> Part:
    part = _part(batch, job)
    if part is None:
        raise Refusal("that rank has ended")
    return part


def _work(batch: Batch, job: int) -> str:
    own = next(
        (one for one in batch.members() if one["machine"]["hostname"] == os.uname().nodename), batch.members()[0]
    )
    return os.path.realpath(batch.job_path(job, "work") if batch.request["snapshot"] else own["project"])


def _born(pid: int) -> int:
    process = processes.inspect(pid)
    return process.born if process else 0


def _send_order(path: str, pid: int, order: Debug, is_done: Callable[[], bool], seconds: float = _PATIENCE) -> None:
    if not os.path.exists(path) or not processes.handles(pid, ORDER_SIGNAL):
        raise Refusal("that rank has ended")
    refusals = stacks.notes(path)["refuses"].get(pid)
    with open(path, "a") as file:
        file.write(f"\nct-refuses {pid} null\n" * bool(refusals) + f"\nct-order {pid} {json.dumps(order)}\n")
    processes.send([pid], ORDER_SIGNAL)
    deadline = time.monotonic() + seconds
    while not is_done():
        heartbeat.beat()
        refusal = stacks.notes(path)["refuses"].get(pid)
        if refusal or time.monotonic() > deadline:
            raise Refusal(refusal or "that rank is inside one long native call, such as a collective. See `ct stacks`")
        time.sleep(0.02)


def _splice_afterwards(
    context: Context, connection: Optional[socket.socket], beacon: Optional[socket.socket] = None
) -> None:
    """The beacon is held meanwhile."""
    if connection is None:
        raise Refusal("that rank has ended")
    other = {0: connection.fileno(), connection.fileno(): 1}

    def splice() -> None:
        with contextlib.suppress(OSError), connection, beacon or connection:
            while True:
                for source in select.select(list(other), [], [])[0]:
                    data = os.read(source, 1 << 16)
                    if not data:
                        return
                    console.write_all(other[source], data)

    context.afterwards = splice
