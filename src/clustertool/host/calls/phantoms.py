"""List and end phantoms. For other users' processes, sudo runs a few fixed lines of sh, and none of our Python."""

import os
import signal
import subprocess
import time

from ..gpu import phantoms, vendor
from ..gpu.phantoms import Inside
from ..state.records import Refusal
from ..system import heartbeat, processes, shell
from ..system.processes import Process
from ..system.settings import Settings
from ..system.shapes import Dict, List, Literal, Optional, Tuple, TypedDict
from .context import Context

Sudo = Literal["never", "always", "if needed"]

_GRACE = 3.0
_DEVICES = " ".join(f"-e ' {start}'" for start in phantoms.DEVICE_FILES)
_LOOK = f"""for p; do
if {{ ls -l /proc/$p/fd; cat /proc/$p/maps; }} | grep -qF {_DEVICES}; then echo gpu $p; fi
if grep -qz ^{phantoms.RANK_VARIABLE} /proc/$p/environ; then echo rank $p; fi
done 2>/dev/null"""


class PhantomRow(TypedDict):
    user: str
    group: int
    pid: int
    born: int
    name: str
    is_proven: bool


class Found(TypedDict):
    phantoms: List[PhantomRow]
    unseen: List[PhantomRow]
    sudo_problem: Optional[str]
    wants_password: bool


class _Barred(Refusal):
    def __init__(self, problem: str, wants_password: bool = False) -> None:
        super().__init__(problem)
        self.wants_password = wants_password


def find(context: Context, settings: Settings, sudo: Sudo, password: Optional[str]) -> Found:
    reply = Found(phantoms=[], unseen=[], sudo_problem=None, wants_password=False)

    def look_as_root(pids: List[int], has_suspects: bool) -> Dict[int, Inside]:
        if sudo == "never" or (sudo != "always" and not has_suspects):
            return {}
        try:
            lines = _as_root(_LOOK, pids, password).splitlines()
        except _Barred as error:
            reply["sudo_problem"], reply["wants_password"] = str(error), error.wants_password
            return {}
        return {pid: Inside(f"gpu {pid}" in lines, f"rank {pid}" in lines) for pid in pids}

    for batch in context.active():  # A job of ours that has lost its supervisor gets a new one, and so is no phantom.
        context.revive(batch)
    found = phantoms.find(look_as_root)
    # A crashed job's memory stays listed under its own pid, which its workers still have as their group.
    cards = vendor.discover(settings, shell.login_environment()).cards if found.unseen else []
    listed = {pid for card in cards for pid in card.pids}
    likely = [one for one in found.unseen if {one.pid, one.group} & listed]
    reply["phantoms"] = [_row(one, is_proven=one not in likely) for one in found.phantoms + likely]
    reply["unseen"] = [_row(one, is_proven=False) for one in found.unseen if one not in likely]
    return reply


def end(context: Context, targets: List[Tuple[int, int]], password: Optional[str]) -> List[int]:
    """A target is [pid, start time], so that a reused pid is spared. Returns the pids still there."""

    def alive() -> List[int]:
        heartbeat.beat()
        return [pid for pid, born in targets if processes.is_alive(pid, born)]

    for number in (signal.SIGTERM, signal.SIGKILL):
        others = [pid for pid in alive() if os.geteuid() not in (0, processes.owner(pid))]
        processes.send(set(alive()) - set(others), number)
        if others:
            _as_root(f'kill -{number.value} "$@" 2>/dev/null; :', others, password)
        deadline = time.monotonic() + _GRACE
        while alive() and time.monotonic() < deadline:
            time.sleep(0.05)
    return alive()


def _row(process: Process, is_proven: bool) -> PhantomRow:
    return {
        "user": processes.user_name(processes.owner(process.pid)),
        "group": process.group,
        "pid": process.pid,
        "born": process.born,
        "name": process.name,
        "is_proven": is_proven,
    }


def _as_root(script: str, pids: List[int], password: Optional[str]) -> str:
    """With the end of stdin right behind the password, sudo cannot ask a second time."""
    sudo = ["sudo", "-n"] if password is None else ["sudo", "-S", "-p", ""]
    heartbeat.beat()
    try:
        done = subprocess.run(
            [*sudo, "--", "sh", "-c", script, "sh", *map(str, pids)],
            input=os.fsencode(password or "") + b"\n",
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=dict(shell.login_environment(), LC_ALL="C"),
            cwd="/",
            start_new_session=True,
        )
    except FileNotFoundError:
        raise _Barred("sudo is not installed there") from None
    said = done.stderr.decode(errors="replace").strip()
    if done.returncode and "try again" in said:
        raise _Barred("sudo refused the password")
    if done.returncode and "password is required" in said:
        raise _Barred(
            "sudo needs a password. Type it at a terminal, send it on stdin, or add --no-sudo", wants_password=True
        )
    if done.returncode:
        raise _Barred("sudo failed: " + said.rpartition("\n")[2][:200])
    return done.stdout.decode()
