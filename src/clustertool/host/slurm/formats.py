"""The queries that work on every Slurm from 20.11 on, and readers for their answers."""

import re
from typing import Dict, Iterator, List, NamedTuple, Optional

from ..system.shapes import TypedDict

SQUEUE = ["squeue", "--me", "-a", "-h", "-r", "-t", "all", "-O", "JobArrayID:|,State:|,Reason:|,Name:"]
_ENTRY_FIELDS = ("JobArrayID", "State", "PriorityLong", "Nice", "TimeLimit", "StartTime", "Reason", "Name")
ENTRIES = [*SQUEUE[:-1], ":|,".join(_ENTRY_FIELDS) + ":"]
SACCT = ["sacct", "-nPD", "-o", "JobID,State", "-j"]
_NODE_FIELDS = ("NodeHost", "Partition", "StateLong", "Gres", "GresUsed", "CPUsState", "Memory", "Time", "Features")
SINFO = ["sinfo", "-a", "-h", "-N", "-O", ":|,".join(_NODE_FIELDS) + ":"]

FINAL = (
    "COMPLETED",
    "FAILED",
    "CANCELLED",
    "TIMEOUT",
    "OUT_OF_MEMORY",
    "NODE_FAIL",
    "PREEMPTED",
    "BOOT_FAIL",
    "DEADLINE",
)
WAITING = ("PENDING", "REQUEUED", "REQUEUE_HOLD", "REQUEUE_FED", "RESV_DEL_HOLD", "SPECIAL_EXIT")
HELD = re.compile("JobHeldUser|requeued.in.held")  # The reasons of a task that its user can release.

_GRES = re.compile(r"(?:^|,)(?:gres[:/])?gpu(?::([^:,()]+|\(null\)))??:(\d{1,4})(?:\(([^)]*)\))?(?=,|$)")


class Task(NamedTuple):
    """One job of Slurm's, or one task of an array."""

    state: str
    reason: str = ""
    name: str = ""


class Entry(NamedTuple):
    """A task, with what scontrol can change of it."""

    id: str
    state: str
    priority: int  # 0 on hold.
    nice: int
    minutes: Optional[int]
    started_at: int
    reason: str
    name: str


class Node(TypedDict):
    """One node in one partition."""

    node: str
    partition: str
    is_default: bool
    is_up: bool
    state: str
    gpus: List[str]  # Each GPU's type.
    used: List[int]  # The indices of those in use.
    cpus: int
    memory_mb: int
    seconds: Optional[int]
    features: List[str]


def from_squeue(text: str) -> Dict[str, Task]:
    """By id, such as 13 or 13_5."""
    tasks = {}
    for line in text.splitlines():
        fields = [field.strip() for field in line.split("|", 3)]
        if len(fields) == 4:
            tasks.update(dict.fromkeys(_ids(fields[0]), Task(*fields[1:])))
    return tasks


def entries(text: str) -> List[Entry]:
    found = []
    for line in text.splitlines():
        fields = [field.strip() for field in line.split("|", len(_ENTRY_FIELDS) - 1)]
        if len(fields) == len(_ENTRY_FIELDS):
            ids, state, priority, nice, limit, start, reason, name = fields
            signed, length = -_number(nice[1:]) if nice.startswith("-") else _number(nice), seconds(limit)
            rest = (state, _number(priority), signed, length and length // 60, _number(start), reason, name)
            found += [Entry(one, *rest) for one in _ids(ids)]
    return found


def from_sacct(text: str) -> Dict[str, Task]:
    """Each job's last run. An OOM kill under srun shows only in the step's row."""
    tasks: Dict[str, Task] = {}
    for line in text.splitlines():
        job, _, state = line.partition("|")
        job, dot, _ = job.partition(".")
        state = (state.split("|")[0].split() or [""])[0].rstrip("+")
        if not dot:
            # A range that was pending may be listed beside a task of it that has run since.
            tasks.update({one: Task(state) for one in _ids(job) if "[" not in job or one not in tasks})
        elif state == "OUT_OF_MEMORY" and job in tasks and tasks[job].state in ("FAILED", "COMPLETED"):
            tasks[job] = Task(state)
    return tasks


def from_sinfo(text: str) -> List[Node]:
    rows: List[Node] = []
    for line in text.splitlines():
        fields = [field.strip() for field in line.split("|", len(_NODE_FIELDS) - 1)]
        if len(fields) < len(_NODE_FIELDS):
            continue
        node, partition, state, gres, used, cpus, memory, limit, features = fields
        gpus = [kind for kind, count, _ in _GRES.findall(gres) for _ in range(int(count))]
        rows.append(
            {
                "node": node,
                "partition": partition.rstrip("*"),
                "is_default": partition.endswith("*"),
                "is_up": bool(re.fullmatch(r"(idle|mixed|allocated|completing|planned)[-+~#]?", state)),
                "state": state,
                "gpus": gpus,
                "used": _used(gpus, used),
                "cpus": _number(cpus.rpartition("/")[2]),
                "memory_mb": _number(memory),
                "seconds": seconds(limit),
                "features": [] if features == "(null)" else features.split(","),
            }
        )
    return rows


def seconds(text: str) -> Optional[int]:
    """From M:SS, H:MM:SS or D-HH:MM:SS. None for no limit."""
    match = re.fullmatch(r"(?:(?:(\d+)-)?(\d+):)?(\d+):(\d+)", text)
    return sum(int(part or 0) * unit for part, unit in zip(match.groups(), (86400, 3600, 60, 1))) if match else None


def numbers(text: str) -> List[int]:
    """From 7,10,50-60. What sacct has cut off is left out."""
    found: List[int] = []
    for piece in text.split(","):
        # No array index is above 4,000,000, and a garbled one must not fill the memory.
        match = re.fullmatch(r"(\d{1,7})(?:-(\d{1,7})(?::([1-9]\d{0,6}))?)?", piece)
        if match:
            found += range(int(match.group(1)), int(match.group(2) or match.group(1)) + 1, int(match.group(3) or 1))
    return found


def ranges(indices: List[int]) -> str:
    present = set(indices)
    starts, ends = ([index for index in sorted(present) if index + step not in present] for step in (-1, 1))
    return ",".join(f"{start}-{end}" for start, end in zip(starts, ends))


def _ids(text: str) -> Iterator[str]:
    array, bracket, rest = text.partition("_[")
    if re.fullmatch(r"\d+([_+]\d+)?", text):
        yield text
    elif bracket and array.isdecimal():
        whole = re.split(r"[%\]]", rest)[0] if re.search(r"[%\]]", rest) else rest.rpartition(",")[0]
        yield from (f"{array}_{index}" for index in numbers(whole))


def _used(gpus: List[str], text: str) -> List[int]:
    used: List[int] = []
    for kind, count, detail in _GRES.findall(text):
        fitting = [index for index, one in enumerate(gpus) if kind in ("", "(null)", one)]
        used += numbers(detail[4:]) if detail.startswith("IDX:") else fitting[: int(count)]
    return sorted(set(used))


def _number(text: str) -> int:
    match = re.match(r"\d+", text)
    return int(match.group()) if match else 0
