"""Hosts and their GPUs, as lines."""

from typing import TYPE_CHECKING

from rich.cells import cell_len, set_cell_size

from .feed import ShownHost
from .lines import GREY, STATE_STYLES, Line, greyed, spelled

if TYPE_CHECKING:
    from ..host.gpu.gpus import GpuRow

_COLUMN = 76
_BAR = 6


def lines(hosts: list[ShownHost], width: int) -> list[Line]:
    """A wide screen gets several GPUs to a line."""
    indent = min(20, max((cell_len(spelled(host["host"])) for host in hosts), default=0)) + 1
    columns = max(1, (width - indent) // _COLUMN)
    found: list[Line] = []
    for host in hosts:
        cells = [_gpu(gpu, gpu["index"] in host["drained"], (width - indent) // columns) for gpu in host["gpus"]]
        own = [[piece for cell in cells[at : at + columns] for piece in cell] for at in range(0, len(cells), columns)]
        if host["error"] or not own:
            own.insert(0, [(host["error"], STATE_STYLES["failed"]) if host["error"] else ("no GPU", GREY)])
        for place, line in enumerate(own):
            line = [(set_cell_size("" if place else spelled(host["host"]), indent - 1) + " ", "bold"), *line]
            found.append(greyed(line) if host["is_stale"] else line)
    return found


def title(hosts: list[ShownHost]) -> str:
    states = [gpu["state"] for host in hosts if not host["is_stale"] for gpu in host["gpus"]]
    drained = sum(len(host["drained"]) for host in hosts if not host["is_stale"])
    return f"GPUs: {states.count('free')} of {len(states)} free" + f", {drained} drained" * bool(drained)


def _gpu(gpu: "GpuRow", is_drained: bool, width: int) -> Line:
    used, total, load = gpu["memory_used_mib"], gpu["memory_total_mib"], gpu["utilization"]
    name = gpu["name"].removeprefix("NVIDIA ").removeprefix("GeForce ")
    memory = f"{'?' if used is None else f'{used / 1024:.1f}'}/{f'{total / 1024:.0f}' if total else '?'} GiB"
    filled = min(_BAR, round(_BAR * (load or 0) / 100))
    line = [
        (f"{gpu['index']:>2} {name:<14.14} {memory:>13} ", ""),
        ("━" * filled, STATE_STYLES["running"]),
        ("─" * (_BAR - filled), GREY),
        (f" {'?' if load is None else load:>3}% ", ""),
        (f"{gpu['state']:<6} ", STATE_STYLES.get(gpu["state"], GREY)),
        ("drained " * is_drained, STATE_STYLES["paused"]),
    ]
    users = ", ".join(gpu["users"]) + (f" ({', '.join(gpu['jobs'])})" if gpu["jobs"] else "")
    return [*line, (set_cell_size(spelled(users), max(0, width - sum(len(text) for text, _ in line) - 1)) + " ", "")]
