"""What /proc says about processes, and the two prctl calls that a supervisor needs."""

import contextlib
import os
import pwd
from typing import Dict, Iterable, List, NamedTuple, Optional, Set, Tuple

DISPATCHER, GUARD, SUPERVISOR, WORKER = "ct-dispatcher", "ct-guard", "ct-supervisor", "ct-worker"
RANKER, COURIER, NOTIFIER, METER = "ct-ranks", "ct-courier", "ct-notifier", "ct-meter"
TOKEN_VARIABLE = "CT_RUN_TOKEN"

_PR_SET_NAME, _PR_SET_CHILD_SUBREAPER = 15, 36
_PF_EXITING, _PF_FORKNOEXEC = 0x4, 0x40


class Process(NamedTuple):
    pid: int
    name: str
    parent: int
    session: int
    born: int
    group: int
    state: str
    is_fork: bool  # It has run no program of its own.
    ticks: int  # Of CPU time.
    is_exiting: bool


def inspect(pid: int) -> Optional[Process]:
    """None for a process that has ended."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            head, _, tail = file.read().rpartition(b")")
    except OSError:
        return None
    fields = tail.split()
    # A process whose first thread has left reads as a zombie while its other threads run on.
    if len(fields) < 20 or (fields[0] in (b"Z", b"X") and int(fields[17]) <= 1):
        return None
    parent, group, session, flags, user, system, born = (int(fields[place]) for place in (1, 2, 3, 6, 11, 12, 19))
    name, is_fork = os.fsdecode(head.partition(b"(")[2]), bool(flags & _PF_FORKNOEXEC)
    return Process(
        pid, name, parent, session, born, group, fields[0].decode(), is_fork, user + system, bool(flags & _PF_EXITING)
    )


def is_alive(pid: int, born: int) -> bool:
    process = inspect(pid)
    return process is not None and process.born == born


def everyone() -> List[Process]:
    found = (inspect(int(name)) for name in os.listdir("/proc") if name.isdecimal())
    return [process for process in found if process]


def descendants(roots: Iterable[int], table: List[Process]) -> Set[int]:
    children: Dict[int, List[int]] = {}
    for process in table:
        # A job may itself submit work to this host. That work is not part of it.
        if process.name not in (DISPATCHER, GUARD, SUPERVISOR, NOTIFIER, METER):
            children.setdefault(process.parent, []).append(process.pid)
    found: Set[int] = set()
    pending = list(roots)
    while pending:
        more = children.pop(pending.pop(), [])
        found.update(more)
        pending.extend(more)
    return found


def token_of(pid: int) -> Optional[str]:
    """The token of the job that started this process."""
    return variable(pid, TOKEN_VARIABLE)


def variable(pid: int, name: str) -> Optional[str]:
    """As it was when the process started. Only our own user's processes tell."""
    start = name.encode() + b"="
    with contextlib.suppress(OSError), open(f"/proc/{pid}/environ", "rb") as file:
        for entry in file.read().split(b"\0"):
            if entry.startswith(start):
                return os.fsdecode(entry[len(start) :])
    return None


def is_supervised(pid: int) -> bool:
    process = inspect(pid)
    while process and process.name not in (GUARD, SUPERVISOR):
        process = inspect(process.parent)
    return process is not None


def belongs_to_a_job(pid: int) -> bool:
    return is_supervised(pid) or token_of(pid) is not None


def owner(pid: int) -> Optional[int]:
    try:
        return os.stat(f"/proc/{pid}").st_uid
    except OSError:
        return None


def user_name(uid: Optional[int]) -> str:
    try:
        return "?" if uid is None else pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


def send(pids: Iterable[int], signal_number: int) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, signal_number)


def listeners(pids: Iterable[int], signal_number: int) -> List[int]:
    """Those that handle the signal, less the forked workers that only inherited their parent's handler."""
    found = {pid for pid in pids if handles(pid, signal_number, ("SigCgt:", "SigBlk:"))}
    table = (inspect(pid) for pid in sorted(found))
    return [one.pid for one in table if one and not (one.is_fork and one.parent in found)]


def handles(pid: int, signal_number: int, masks: Tuple[str, ...] = ("SigCgt:",)) -> bool:
    with contextlib.suppress(OSError), open(f"/proc/{pid}/status") as file:
        return any(int(line.split()[1], 16) >> (signal_number - 1) & 1 for line in file if line.startswith(masks))
    return False


def set_name(name: str) -> None:
    """Besides showing in `ps`, a name of our own keeps `killall python3` from hitting us."""
    _prctl(_PR_SET_NAME, name.encode())


def adopt_orphans() -> None:
    """Become the parent of every descendant whose own parent ends, so that none can slip away."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def _prctl(option: int, value: object) -> None:
    import ctypes  # Slow to import, and the agent has no use for it.

    ctypes.CDLL(None).prctl(option, value, 0, 0, 0)
