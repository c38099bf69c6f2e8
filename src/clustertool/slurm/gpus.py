"""A Slurm cluster's GPUs, in the form that `ct gpus` has for SSH hosts. Slurm knows no memory or load of them."""

from collections.abc import Container, Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..host.calls.hardware import GpuRow, HostGpus
    from ..host.calls.slurm import NodeGpus


def describe(reply: "NodeGpus", target: str, excluded: Container[str]) -> Iterator["HostGpus"]:
    jobs: dict[tuple[str, int], list[str]] = {}
    for node, index, job_id in reply["jobs"]:
        jobs.setdefault((node, index), []).append(job_id)
    nodes = {row["node"]: row for row in reply["nodes"] if row["gpus"] and row["node"] not in excluded}
    for node, row in nodes.items():
        gpus: list[GpuRow] = []
        for index, kind in enumerate(row["gpus"]):
            is_used = index in row["used"]
            ours = jobs.get((node, index), []) if is_used else []
            gpu: GpuRow = {
                "index": index,
                "name": kind or "gpu",
                "uuid": None,
                "memory_total_mib": None,
                "memory_used_mib": None,
                "utilization": None,
                "state": "leased" if ours else "busy" if is_used else "free" if row["is_up"] else "unknown",
                "users": [reply["user"]] if ours else [],
                "job": ours[0] if ours else None,
                "jobs": ours,
            }
            gpus.append(gpu)
        yield {"host": node, "error": None, "gpus": gpus, "slurm": target}
    if not nodes:
        yield {"host": target, "error": None, "gpus": [], "slurm": target}
