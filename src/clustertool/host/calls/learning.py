"""Let sweeps learn: check for a sampler, and pass results between state folders."""

import re

from ..job import one_off
from ..search import history
from ..state.schema import Command
from ..system import shell
from ..system.settings import Settings
from ..system.shapes import List, Optional, TypedDict
from .context import Context

_LOOK = """import sys, importlib.util
found = [name for name in ("numpy", "optuna", "scipy", "torch") if importlib.util.find_spec(name)]
print("ct-python", sys.executable, "%d.%d" % sys.version_info[:2], ",".join(found) or "-")"""


class Python(TypedDict):
    path: str
    version: List[int]
    has: List[str]  # Of the modules that the sampler can use.


def describe_python(context: Context, project: str, settings: Settings) -> Optional[Python]:
    """None if the job's Python did not answer. Then the first trial will tell why."""
    command = Command(template=["${interpreter}", "-c", _LOOK], program=None)
    match = re.search(
        r"ct-python (.*) (\d+)\.(\d+) (\S+)", one_off.run(settings, shell.locate(project), command, {}, 60)[1]
    )
    if not match:
        return None
    return {"path": match.group(1), "version": list(map(int, match.group(2, 3))), "has": match.group(4).split(",")}


def export(context: Context, batch_id: str) -> history.Lessons:
    return history.own(context.batch(batch_id))


def absorb(context: Context, batch_id: str, lessons: List[history.Lessons]) -> None:
    batch = context.batch(batch_id)
    history.absorb(batch, lessons)
    if history.drop_needless(batch):
        batch.retire()
