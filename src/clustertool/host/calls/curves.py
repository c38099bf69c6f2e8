"""How a metric went, report by report."""

from ..job.metrics import Curve, Files, files_of, thin
from ..state.batch import Batch
from ..system import heartbeat
from ..system.shapes import Dict, List, Tuple, TypedDict
from .context import Context

# An agent serves one session, so polling reads only what is new.
_kept: Dict[Tuple[Files, str], Curve] = {}


class Curves(TypedDict):
    curves: List[Tuple[int, List[List[float]]]]  # A job, and its points as `thin` gives them.


def read(context: Context, batch_id: str, attempts: List[Tuple[int, int]], name: str, most_points: int) -> Curves:
    """`attempts` are pairs of a job and an attempt. If that reported nothing, an earlier one counts."""
    batch = Batch(context.folder, batch_id)
    curves = []
    for job, latest in attempts:
        for attempt in range(latest, 0, -1):
            heartbeat.beat()
            files = files_of(batch, job, attempt)
            if (files, name) not in _kept:
                _kept[files, name] = Curve(files, name)
            values = _kept[files, name].values()
            if values:
                curves.append((job, thin(values, most_points)))
                break
    return {"curves": curves}
