"""How a metric went, report by report."""

from typing import Dict, Iterator, List, Tuple

from ..job.metrics import Reports, thin
from ..state.batch import Batch
from ..state.records import Record
from ..system import heartbeat
from .context import Context


class _BeatingReports(Reports):
    """One log can be long enough for the laptop to take the host for stuck."""

    def _new_lines(self, path: str, other_end: bytes) -> Iterator[bytes]:
        for block in super()._new_lines(path, other_end):
            heartbeat.beat()
            yield block


# An agent serves one session, so polling reads only what is new.
_kept: Dict[Tuple[str, str], Reports] = {}


def read(context: Context, batch_id: str, attempts: List[List[int]], name: str, most_points: int) -> Record:
    """`attempts` are pairs of a job and an attempt. If that reported nothing, an earlier one counts."""
    batch = Batch(context.folder, batch_id)
    curves = []
    for job, latest in attempts:
        for attempt in range(latest, 0, -1):
            heartbeat.beat()
            path = batch.metrics_path(job, attempt)
            if (path, name) not in _kept:
                _kept[path, name] = _BeatingReports(path, batch.log_path(job, attempt), name)
            values = _kept[path, name].values()
            if values:
                curves.append([job, thin(values, most_points)])
                break
    return {"curves": curves}
