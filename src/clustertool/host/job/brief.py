"""What `ct ps -a` shows of a single job that has ended. Thousands of whole views would take a second to read."""

from typing import List, NamedTuple, Optional

from ..state import plan
from ..state.codes import State
from ..state.schema import View
from . import command


class Brief(NamedTuple):
    """The fields are as in the laptop's `Job`."""

    id: str
    name: str
    state: State
    attempt: int
    host: Optional[str]
    node: Optional[str]
    hosts: List[str]
    gpus: List[int]
    submitted_at: float
    seconds: Optional[float]
    command: str
    reason: Optional[str]
    diverged: bool
    project: Optional[str]
    description: Optional[str]
    env_names: List[str]


def of(view: View) -> Optional[Brief]:
    """None unless the view tells all, and the job's story is a plain one."""
    request, deal = view["request"], view["deal"]
    if request["is_sweep"] or not deal or len({member["folder"] for member in deal["members"].values()}) > 1:
        return None
    [row] = view["rows"]
    if row["state"] not in ("succeeded", "failed") or row["past"].get("why"):
        return None
    began = row.get("started_at")
    return Brief(
        id=request["id"],
        name=request["name"],
        state=row["state"],
        attempt=row["attempt"],
        host=row.get("host"),
        node=row.get("node"),
        hosts=row.get("hosts", []),
        gpus=row.get("gpus", []),
        submitted_at=request["submitted_at"],
        seconds=row["ended_at"] - began if began else None,
        command=command.text(plan.command(request, 1, row.get("changes")), row.get("params", {})),
        reason=row.get("reason"),
        diverged=bool(view["diverged"]),
        project=request["project"],
        description=request["description"],
        env_names=request["env_names"],
    )
