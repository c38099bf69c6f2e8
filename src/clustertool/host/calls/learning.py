"""Let sweeps learn: check for a sampler, and pass results between state folders."""

import re
from typing import List

from ..job import one_off
from ..search import history
from ..state.records import Record
from ..system import shell
from .context import Context

_LOOK = """import sys, importlib.util
found = [name for name in ("numpy", "optuna", "scipy", "torch") if importlib.util.find_spec(name)]
print("ct-python", sys.executable, "%d.%d" % sys.version_info[:2], ",".join(found) or "-")"""


def describe_python(context: Context, project: str, settings: Record) -> Record:
    """Empty if the job's Python did not answer. Then the first trial will tell why."""
    command = {"template": ["${interpreter}", "-c", _LOOK], "program": None}
    match = re.search(
        r"ct-python (.*) (\d+)\.(\d+) (\S+)", one_off.run(settings, shell.locate(project), command, {}, 60)[1]
    )
    if not match:
        return {}
    return {"path": match.group(1), "version": list(map(int, match.group(2, 3))), "has": match.group(4).split(",")}


def export(context: Context, batch_id: str) -> Record:
    return history.own(context.batch(batch_id))


def absorb(context: Context, batch_id: str, lessons: List[Record]) -> None:
    batch = context.batch(batch_id)
    history.absorb(batch, lessons)
    if history.drop_needless(batch):
        batch.retire()
