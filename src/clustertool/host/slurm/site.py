"""What a cluster offers this user, and how much it lets them submit."""

import contextlib
import os
import re
from typing import Dict, List, Optional, Tuple

from ..state.records import Refusal
from ..system import processes
from ..system.settings import Settings
from ..system.shapes import TypedDict
from . import clients, formats


class Site(TypedDict):
    """The limits are a best guess, since partitions and flags may bring others."""

    nodes: List[formats.Node]  # Empty where the site hides them.
    cluster: Optional[str]
    accounts: List[str]  # Empty where Slurm keeps none.
    most_tasks: int  # How large an array may be now.
    most_seconds: Optional[int]


def configuration(settings: Settings) -> Dict[str, str]:
    return dict(re.findall(r"(?m)^(\w+) *= (.*)$", clients.call(settings, ["scontrol", "show", "config"])))


def describe(settings: Settings, wants_limits: bool) -> Site:
    config, nodes = configuration(settings), []
    try:
        nodes = formats.from_sinfo(clients.call(settings, formats.SINFO))
    except clients.Declined:
        if not re.search("node|partition", config.get("PrivateData", "")):
            raise
    array_limits = [
        config.get("MaxArraySize", "1001"),
        *re.findall(r"max_array_tasks=(\d+)", config.get("SchedulerParameters", "")),
    ]
    found = Site(nodes=nodes, cluster=config.get("ClusterName"), accounts=[], most_tasks=1, most_seconds=None)
    most_tasks = min(map(int, array_limits))
    if "slurmdbd" in config.get("AccountingStorageType", ""):
        with contextlib.suppress(Refusal):  # Some sites keep sacctmgr from users. Then sbatch will tell.
            user = processes.user_name(os.getuid())
            rows = _table(settings, "assoc", f"user={user}", "format=Account,MaxSubmit,DefaultQOS,QOS,MaxWall")
            found["accounts"] = sorted({row[0] for row in rows})
            limits = _limits(settings, rows) if wants_limits else []
            found["most_seconds"] = min(filter(None, (formats.seconds(wall) for _, wall in limits)), default=None)
            most_tasks = min([most_tasks, *_room(settings, [int(count) for count, _ in limits if count.isdecimal()])])
    found["most_tasks"] = max(1, most_tasks)
    return found


def _limits(settings: Settings, associations: List[List[str]]) -> List[Tuple[str, str]]:
    """The most jobs and the longest time, of the account and of its usual QOS."""
    own = [row for row in associations if row[0] == settings["account"]] or associations
    names = {row[2] or ("normal" if "normal" in row[3].split(",") else row[3]) for row in own}
    qualities = _table(settings, "qos", "format=Name,MaxSubmitPU,MaxWall")
    return [(row[1], row[4]) for row in own] + [(row[1], row[2]) for row in qualities if row[0] in names]


def _room(settings: Settings, limits: List[int]) -> List[int]:
    tasks = formats.from_squeue(clients.call(settings, formats.SQUEUE)) if limits else {}
    return [limit - sum(task.state not in formats.FINAL for task in tasks.values()) for limit in limits]


def _table(settings: Settings, *words: str) -> List[List[str]]:
    text = clients.call(settings, ["sacctmgr", "-nP", "show", *words])
    return [[*line.split("|"), "", "", ""] for line in text.splitlines() if "|" in line]
