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
from typing import Any, cast

from ..probe.ct_probe import STACK_SIGNAL
from ..system import heartbeat, processes
from ..system.shapes import Dict, List, Optional, Tuple, TypedDict

NO_ANSWER = "no answer: it is stopped, or stuck in the kernel"

_PATIENCE = 2.0
_NOTE = re.compile(r"(?m)^ct-(\w+) (\d+) (.*)\n")
_TORCHS_WAITING = re.compile(r"torch/(distributed/|autograd/|nn/parallel/|cuda/|_tensor|amp/)")
# NCCL's collectives return at once. The rank waits later, in whichever line next needs the GPU to catch up.
_NEEDS_THE_GPU = re.compile(r"\.(item|tolist|cpu|cuda|to|synchronize)\(")


class Frame(TypedDict):
    file: str
    line: Optional[int]
    function: str
    code: Optional[str]


class Stack(TypedDict):
    rank: Optional[int]
    host: str
    pid: int
    frames: List[Frame]  # The main thread's, the innermost first.


class Notes(TypedDict):
    """What the probe has noted with `tell`, by its kind and then by pid."""

    began: Dict[int, str]  # The script, after a & if it runs in the background.
    unended: Dict[int, str]  # How it ended, unless in order.
    devices: Dict[int, int]  # It chose GPUs that the job does not hold.
    rank: Dict[int, Tuple[int, Optional[float]]]  # With the seconds after which its peers give up.
    size: Dict[int, int]
    leaves: Dict[int, Optional[float]]  # When it left its process group.
    waits: Dict[int, int]  # The rank, which waits for a debugger.
    refuses: Dict[int, Optional[str]]  # Why it takes no debugger.
    traceable: Dict[int, bool]
    # A signal that it handled and its process group, by where the signal came from.
    outside: Dict[int, Tuple[int, int]]
    doubtful: Dict[int, Tuple[int, int]]
    own: Dict[int, Tuple[int, int]]
    # A signal that the job itself sent to this process, or process group.
    sent: Dict[int, int]
    sent_group: Dict[int, int]


def take(path: str, host: str) -> List[Stack]:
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
            frames = _main_thread(pid, text.decode(errors="replace"))
            found.append(Stack(rank=rank, host=host, pid=pid, frames=frames))
        return found
    return []


def ranked(path: str) -> Dict[int, Optional[int]]:
    """By pid. Only processes that handle the signal count, since it would kill any other."""
    holders = {int(link.split("/")[2]) for link in glob.glob("/proc/[0-9]*/fd/*") if _is_same(link, path)}
    table = {
        one.pid: one for one in processes.everyone() if one.pid in holders and processes.handles(one.pid, STACK_SIGNAL)
    }
    ranks: Dict[int, Optional[int]] = {pid: rank for pid, (rank, _) in notes(path)["rank"].items() if pid in table}
    for one in sorted(table.values(), key=lambda one: one.born):
        rank = processes.variable(one.pid, "RANK") or ""
        if rank.isdecimal() and int(rank) not in ranks.values():
            ranks[one.pid] = int(rank)
    if ranks:
        return ranks
    own = [one.pid for one in table.values() if not (one.is_fork and one.parent in table) and not _is_helper(one.pid)]
    return dict.fromkeys(own, 0 if len(own) == 1 else None)


def notes(path: str) -> Notes:
    """There are none once the file has gone."""
    found: Any = collections.defaultdict(dict)
    with contextlib.suppress(OSError), open(path, errors="replace") as file:
        for kind, pid, text in _NOTE.findall(file.read()):
            with contextlib.suppress(ValueError):
                found[kind][int(pid)] = json.loads(text)
    return cast(Notes, found)


def stragglers(ranks: List[Stack]) -> List[int]:
    """Those outside torch's waiting while others are inside, or else those that differ from a majority."""
    known = {rank["rank"]: rank["frames"] for rank in ranks if rank["rank"] is not None}
    for waits, most in [(_surely_waits, len(known) - 1), (_may_wait, len(known) / 2)]:
        outside = [rank for rank, frames in known.items() if not (frames and waits(frames[0]))]
        if 0 < len(outside) <= most:
            return outside
    places = {rank: place_of(frames) for rank, frames in known.items()}
    common, count = collections.Counter(places.values()).most_common(1)[0] if places else ((), 0)
    return [rank for rank, place in places.items() if place != common] if count > len(places) / 2 else []


def place_of(frames: List[Frame]) -> "tuple[object, ...]":
    """The same on every host, wherever its folders lie."""
    return tuple((frame["file"].rpartition("/")[2], frame["line"], frame["function"]) for frame in frames)


def _surely_waits(frame: Frame) -> bool:
    return "torch/distributed/" in frame["file"]


def _may_wait(frame: Frame) -> bool:
    return bool(_TORCHS_WAITING.search(frame["file"]) or _NEEDS_THE_GPU.search(frame.get("code") or ""))


def by_rank(found: List[Stack]) -> List[Stack]:
    """Processes with no rank come last."""
    return sorted(found, key=lambda stack: (stack["rank"] is None, stack["rank"] or 0))


def name_of(stack: Stack) -> str:
    return f"pid {stack['pid']}" if stack["rank"] is None else f"rank {stack['rank']}"


def text_of(frame: Frame) -> str:
    file = re.sub(r".*/(jobs/\d+/work|site-packages)/", "", frame["file"])
    return f"{file}:{frame['line']} in {frame['function']}"


def in_short(stack: Stack) -> str:
    """The innermost frame of the user's own code, and the innermost of all."""
    frames = stack["frames"]
    own = [one for one in frames if not re.search(r"-packages/|/lib/python|/ct_probe/|^<", one["file"])]
    return " > ".join(dict.fromkeys(map(text_of, own[:1] + frames[:1]))) or NO_ANSWER


def _main_thread(pid: int, dump: str) -> List[Frame]:
    """Python lists its oldest thread last."""
    found = re.findall(r'(?m)^  File "(.*)", line (\d+|\?+) in (.*)$', dump.rpartition("most recent call first")[2])
    places = [(file, int(line) if line.isdecimal() else None, name) for file, line, name in found]
    return [Frame(file=file, line=line, function=name, code=_code(pid, file, line)) for file, line, name in places]


def _code(pid: int, source: str, line: Optional[int]) -> Optional[str]:
    path = os.path.join(f"/proc/{pid}/cwd", source)
    if line and os.path.isfile(path):
        with contextlib.suppress(OSError, StopIteration), open(path, "rb") as file:
            return next(itertools.islice(file, line - 1, None)).decode(errors="replace").strip()[:200]
    return None


def _is_same(link: str, path: str) -> bool:
    with contextlib.suppress(OSError):
        return os.path.basename(os.readlink(link)) == os.path.basename(path)
    return False


def _is_helper(pid: int) -> bool:
    with contextlib.suppress(OSError), open(f"/proc/{pid}/cmdline", "rb") as file:
        return bool(re.search(rb"multiprocessing\.(resource|semaphore)_tracker|compile_worker", file.read()))
    return True
