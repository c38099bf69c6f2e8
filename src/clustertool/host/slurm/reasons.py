"""Why Slurm keeps a job waiting, in plain words."""

import re
from typing import Optional

from ..state.batch import Batch
from . import drains, formats
from .formats import Task

_AGAIN = "`ct stop` it, and submit it"
_FOR_EVER = "It would wait for ever:"
_WORDS = [
    ("Resources", "waiting for free nodes or GPUs; it is next in line"),
    ("Priority", "waiting behind jobs of higher priority"),
    ("None|", "waiting for Slurm's scheduler"),
    ("BeginTime|Cleaning", "waiting for the pause that follows a requeue, or for its start time"),
    ("JobArrayTaskLimit", "waiting for one of its own jobs to end (-r)"),
    ("Dependency", "waiting for an earlier job to end"),
    ("DependencyNeverSatisfied", f"a job that it depends on has failed. {_FOR_EVER} {_AGAIN} again"),
    ("JobHeldUser", f"it is held. {_FOR_EVER} run `scontrol release {{id}}`"),
    (
        "JobHeldAdmin|JobHoldMaxRequeue|.*requeued (in )?held.*",
        f"Slurm holds it. {_FOR_EVER} try `scontrol release {{id}}`, or ask the site",
    ),
    (r"PartitionTimeLimit|\w*MaxWall\w*", f"its time is above the limit. {_FOR_EVER} {_AGAIN} with a shorter -t"),
    (
        r"Partition(NodeLimit|Config)|BadConstraints|\w*Max\w*Per(Job|Node)\w*|MaxMemPerLimit|QOSMin\w*",
        f"its size is not allowed there. {_FOR_EVER} {_AGAIN} with other -g, -ncpu, -mem or -sp",
    ),
    (
        r"Invalid(Account|QOS)|\w+NotAllowed",
        f'its account or QOS may not run there. {_FOR_EVER} check "account", {_AGAIN} again',
    ),
    ("Partition(Down|Inactive)", "its partition is closed. Wait for the site to open it, or choose another with -sp"),
    # RunMinutes counts only what running jobs have left, and so is no budget.
    (r"\w*Grp\w*((?<!Run)Minutes|Wall)\w*", "the account's budget is used up. It waits until the site grants more"),
    (r"(QOS|Assoc|Max)\w+", "you or your account are at a limit; it starts when other jobs end"),
    (
        "Reservation(Deleted|Invalid)",
        f'its reservation is gone or not valid. {_FOR_EVER} check "slurm_flags", {_AGAIN} again',
    ),
    ("Nodes required.*", "the nodes that it needs are down, drained, or kept for a partition of higher priority"),
    ("(?i:.*reserv.*)", "the nodes are reserved, as for maintenance. A shorter -t may fit in before that"),
    ("ReqNodeNotAvail.*|NodeDown", "the nodes that it needs are down or drained. Wait, or allow others"),
]


def explain(task: Task, slurm_id: str) -> str:
    words = next((text for pattern, text in _WORDS if re.fullmatch(pattern, task.reason)), "waiting")
    return f"{words.format(id=slurm_id)} (Slurm job {slurm_id}: {task.reason or task.state})"


def explain_drain(task: Task, batch: Batch) -> Optional[str]:
    """If that is why it waits."""
    is_held, has_no_node = formats.HELD.search(task.reason), task.reason == "BadConstraints"
    drain = drains.of(batch) if is_held or has_no_node else None
    if drain and is_held and drain["is_whole"]:
        return f"the target is drained. `ct drain {batch.members()[0]['name']} --undo` opens it again"
    if drain and has_no_node and drain["nodes"]:
        return (
            f"no node that fits it is open. `ct drain {','.join(drain['nodes'])} --undo` opens those that are drained"
        )
    return None
