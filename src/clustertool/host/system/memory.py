"""What the kernel tells of memory: OOM kills and limits in this process's cgroup, and what processes use."""

import contextlib
import os
import re
from typing import Iterable

from .shapes import Optional, TypedDict

_NO_LIMIT = 1 << 60


class Counters(TypedDict):
    """The machine's counter is only a hint, since it includes other people's jobs."""

    oom_kills: Optional[int]
    machine_oom_kills: Optional[int]


class Figures(Counters):
    """With the tightest limit on the way up, and the peak below it."""

    memory_limit: Optional[int]
    memory_peak: Optional[int]


def oom_kills() -> Optional[int]:
    return _count(_own_counter())


def counters() -> Counters:
    return {"oom_kills": oom_kills(), "machine_oom_kills": _count("/proc/vmstat")}


def figures() -> Figures:
    folder, found = os.path.dirname(_own_counter() or ""), []
    while os.path.exists(folder + "/cgroup.procs"):
        for limit, peak in [("limit_in_bytes", "max_usage_in_bytes"), ("max", "peak")]:
            found.append((_number(f"{folder}/memory.{limit}") or _NO_LIMIT, _number(f"{folder}/memory.{peak}")))
        folder = os.path.dirname(folder)
    tightest = min((pair for pair in found if pair[0] < _NO_LIMIT), key=lambda pair: pair[0], default=(None, None))
    return Figures(**counters(), memory_limit=tightest[0], memory_peak=tightest[1])


def used_mib(pids: Iterable[int]) -> int:
    """Pages that they share count once. It is at least the peak of any one of them."""
    together = peak = 0
    for pid in pids:
        together += sum(map(int, re.findall(r"(?m)^Pss: +(\d+)", _read(f"/proc/{pid}/smaps_rollup"))))
        peak = max([peak, *map(int, re.findall(r"VmHWM:\s+(\d+)", _read(f"/proc/{pid}/status")))])
    return max(together, peak) >> 10


def is_a_steps() -> bool:
    """Whether the counter belongs to one step of a Slurm job."""
    return "/step_" in (_own_counter() or "")


def counter_path(cgroups: str, mounts: str) -> Optional[str]:
    """Version 1 comes first: where both are mounted, it has the memory controller."""
    for member, kind, name in [
        (r"\d+:(?:[^:]*,)?memory(?:,[^:]*)?:", r"cgroup \S+ \S*\bmemory\b", "memory.oom_control"),
        ("0::", "cgroup2 ", "memory.events"),
    ]:
        for own in re.findall(f"(?m)^{member}(.*)$", cgroups):
            # A mount may show only a part of the tree. The last one lies on top.
            for root, point in reversed(re.findall(rf"(?m)^\S+ \S+ \S+ (\S+) (\S+) .* - {kind}", mounts)):
                if (own + "/").startswith(root.rstrip("/") + "/"):
                    return f"{point}{own[len(root.rstrip('/')) :].rstrip('/')}/{name}"
    return None


def _own_counter() -> Optional[str]:
    return counter_path(_read("/proc/self/cgroup"), _read("/proc/self/mountinfo"))


def _count(path: Optional[str]) -> Optional[int]:
    match = re.search(r"(?m)^oom_kill (\d+)$", _read(path)) if path else None
    return int(match.group(1)) if match else None


def _number(path: str) -> Optional[int]:
    text = _read(path).strip()
    return int(text) if text.isdecimal() else None


def _read(path: str) -> str:
    with contextlib.suppress(OSError), open(path, errors="replace") as file:
        return file.read()
    return ""
