"""Find processes that hold a GPU open after their job has gone.

All of them are orphans, but so is a healthy job whose starter has logged out. What /proc shows to every user tells the
two apart. Only the owner, or root, can see whether an orphan holds a GPU.
"""

import contextlib
import os
import re
import signal
import time
from typing import Callable, Dict, List, NamedTuple, Optional, Set

from ..system import processes
from ..system.processes import Process
from .vendor import VENDORS

WORKER, RANK_OR_JOB, IDLE_OR_JOB = "worker", "rank or job", "idle or job"
DEVICE_FILES = tuple(one.DEVICE_FILES for one in VENDORS)
RANK_VARIABLE = "TORCHELASTIC_RUN_ID="

_SERVICES = re.compile("|".join([r"Xorg|Xwayland|systemd|\(sd-|ct-", *(one.SERVICES for one in VENDORS)]))
_WATCH_SECONDS = 1.0


class Inside(NamedTuple):
    holds_gpu: bool
    is_rank: bool


class Findings(NamedTuple):
    """`unseen` are other users' orphans that look like phantoms, and may or may not hold a GPU."""

    phantoms: List[Process]
    unseen: List[Process]


def suspicion(process: Process, table: Dict[int, Process], command: bytes, ignores_hangup: bool) -> Optional[str]:
    """None for a process that is surely no leftover."""
    parent = table.get(process.parent)
    if parent is None or parent.group == process.group or _SERVICES.match(process.name):
        return None
    is_adopted = process.session not in (process.pid, parent.session)
    if parent.pid != 1 and parent.name != "systemd" and not is_adopted:
        return None
    # Someone started a group's leader as a job, unless that was torchrun.
    if process.group == process.pid:
        return RANK_OR_JOB
    if process.is_fork or b"--multiprocessing-fork" in command:
        return WORKER
    return RANK_OR_JOB if ignores_hangup or process.group in table else IDLE_OR_JOB


def find(look_as_root: Callable[[List[int], bool], Dict[int, Inside]]) -> Findings:
    """`look_as_root` gets the pids that are closed to us, and whether any looks like a phantom. It may see none."""
    everyone = processes.everyone()
    table = {process.pid: process for process in everyone}
    kinds = {}
    for process in everyone:
        if suspicion(process, table, b"", False) and not processes.is_supervised(process.pid):
            command, status = _read(process.pid, "cmdline"), _read(process.pid, "status")
            # A program that handles SIGHUP itself has overwritten the trace of nohup.
            masks = re.findall(rb"Sig(?:Ign|Cgt):\s*(\w+)", status)
            ignores_hangup = any(int(mask, 16) >> (signal.SIGHUP - 1) & 1 for mask in masks)
            kinds[process.pid] = suspicion(process, table, command, ignores_hangup)
    seen = {pid: inside for pid, inside in ((pid, _look_inside(pid)) for pid in kinds) if inside}
    closed = [pid for pid in kinds if pid not in seen]
    in_doubt = [pid for pid in kinds if (seen[pid].holds_gpu if pid in seen else _is_a_persons(pid))]
    idle = _idle([pid for pid in in_doubt if kinds[pid] == IDLE_OR_JOB], everyone)
    leftovers = {pid for pid in kinds if kinds[pid] == WORKER} | idle
    suspects = [pid for pid in closed if pid in leftovers and _is_a_persons(pid)]
    seen.update(look_as_root(closed, bool(suspects)) if closed else {})
    roots = {pid for pid, inside in seen.items() if inside.holds_gpu and (pid in leftovers or inside.is_rank)}
    found = sorted(roots | processes.descendants(roots, everyone))
    return Findings([table[pid] for pid in found], [table[pid] for pid in suspects if pid not in seen])


def _is_a_persons(pid: int) -> bool:
    uid = processes.owner(pid) or 0
    return uid >= 1000 and uid != 65534


def _look_inside(pid: int) -> Optional[Inside]:
    try:
        names = os.listdir(f"/proc/{pid}/fd")
    except PermissionError:
        return None
    except OSError:
        names = []
    maps = _read(pid, "maps")
    holds_gpu = any(start.encode() in maps for start in DEVICE_FILES)
    for name in names:
        with contextlib.suppress(OSError):
            holds_gpu = holds_gpu or os.readlink(f"/proc/{pid}/fd/{name}").startswith(DEVICE_FILES)
    return Inside(holds_gpu, b"\0" + RANK_VARIABLE.encode() in b"\0" + _read(pid, "environ"))


def _idle(pids: List[int], before: List[Process]) -> Set[int]:
    """Those that, with all their children, use no CPU time for a while."""
    if not pids:
        return set()
    time.sleep(_WATCH_SECONDS)
    after = processes.everyone()

    def work(pid: int, table: List[Process]) -> Dict[int, int]:
        family = {pid} | processes.descendants([pid], table)
        return {process.pid: process.ticks for process in table if process.pid in family}

    at_work = {process.pid for process in after if process.state in "RD"}
    return {pid for pid in pids if work(pid, before) == work(pid, after) and not at_work & set(work(pid, after))}


def _read(pid: int, name: str) -> bytes:
    try:
        with open(f"/proc/{pid}/{name}", "rb") as file:
            return file.read()
    except OSError:
        return b""
