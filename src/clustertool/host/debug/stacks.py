"""The Python stacks of a job's processes on this machine.

The probe has each of them dump its threads into the part's stacks file on a signal, and note its rank there.
"""

import collections
import contextlib
import fcntl
import glob
import itertools
import json
import os
import re
import time
from typing import Any, Dict, List, Optional

from ..probe.ct_probe import STACK_SIGNAL
from ..state.records import Record
from ..system import heartbeat, processes

_PATIENCE = 2.0


def take(path: str, host: str) -> List[Record]:
    """One entry for each rank. Launchers and DataLoader workers are left out."""
    with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
        with contextlib.suppress(OSError):
            fcntl.flock(file, fcntl.LOCK_EX)
        found = []
        for pid, rank in ranked(path).items():
            heartbeat.beat()
            file.seek(0, os.SEEK_END)
            processes.send([pid], STACK_SIGNAL)
            text, deadline = b"", time.monotonic() + _PATIENCE
            while time.monotonic() < deadline:
                time.sleep(0.02)
                more = file.read()
                text += more
                if not more and b"most recent call first" in text:
                    break
            frames = [dict(one, code=_code(pid, one)) for one in main_thread(text.decode(errors="replace"))]
            found.append({"rank": rank, "host": host, "pid": pid, "frames": frames})
        return found
    return []


def ranked(path: str) -> Dict[int, Optional[int]]:
    """By pid. Only processes that handle the signal count, since it would kill any other."""
    holders = {int(link.split("/")[2]) for link in glob.glob("/proc/[0-9]*/fd/*") if _is_same(link, path)}
    table = {
        one.pid: one for one in processes.everyone() if one.pid in holders and processes.handles(one.pid, STACK_SIGNAL)
    }
    ranks: Dict[int, Optional[int]] = {pid: rank for pid, (rank, _) in told(path)["rank"].items() if pid in table}
    for one in sorted(table.values(), key=lambda one: one.born):
        rank = processes.variable(one.pid, "RANK") or ""
        if rank.isdecimal() and int(rank) not in ranks.values():
            ranks[one.pid] = int(rank)
    if ranks:
        return ranks
    own = [one.pid for one in table.values() if not (one.is_fork and one.parent in table) and not _is_helper(one.pid)]
    return dict.fromkeys(own, 0 if len(own) == 1 else None)


def told(path: str) -> Dict[str, Dict[int, Any]]:
    """What the probe has noted, by its kind and pid."""
    found: Dict[str, Dict[int, Any]] = collections.defaultdict(dict)
    with open(path, errors="replace") as file:
        for kind, pid, text in re.findall(r"(?m)^ct-(\w+) (\d+) (.*)\n", file.read()):
            with contextlib.suppress(ValueError):
                found[kind][int(pid)] = json.loads(text)
    return found


def main_thread(dump: str) -> List[Record]:
    """The innermost frame comes first. Python lists its oldest thread last."""
    frames = re.findall(r'(?m)^  File "(.*)", line (\d+|\?+) in (.*)$', dump.rpartition("most recent call first")[2])
    return [
        {"file": file, "line": int(line) if line.isdecimal() else None, "function": name} for file, line, name in frames
    ]


def _code(pid: int, frame: Record) -> Optional[str]:
    path = os.path.join(f"/proc/{pid}/cwd", frame["file"])
    if frame["line"] and os.path.isfile(path):
        with contextlib.suppress(OSError, StopIteration), open(path, "rb") as file:
            return next(itertools.islice(file, frame["line"] - 1, None)).decode(errors="replace").strip()[:200]
    return None


def _is_same(link: str, path: str) -> bool:
    with contextlib.suppress(OSError):
        return os.path.basename(os.readlink(link)) == os.path.basename(path)
    return False


def _is_helper(pid: int) -> bool:
    with contextlib.suppress(OSError), open(f"/proc/{pid}/cmdline", "rb") as file:
        return bool(re.search(rb"multiprocessing\.(resource|semaphore)_tracker|compile_worker", file.read()))
    return True
