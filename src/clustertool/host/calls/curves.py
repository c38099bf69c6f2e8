"""How jobs' metrics went, report by report."""

from ..job.metrics import Reader, progress
from ..metrics import log, places
from ..metrics.reports import Progress
from ..state.batch import Batch
from ..system import heartbeat
from ..system.shapes import Dict, List, Optional, Tuple, TypedDict
from .context import Context

# An agent serves one session, so polling a job that runs reads only what is new.
_kept: Dict[object, Reader] = {}
_MOST_KEPT = 16


class Curves(TypedDict):
    jobs: List[Tuple[int, Progress]]


def read(
    context: Context,
    batch_id: str,
    turns: List[Tuple[int, int]],
    names: Optional[List[str]],
    most_points: int,
    wanted: Optional[str],
) -> Curves:
    """`turns` are pairs of a job and its latest turn. Only `names` get a series, or with None all.

    `wanted` is read as freely as a sweep's metric, in its place, and only from jobs whose logs hold that text.
    """
    batch = Batch(context.folder, batch_id)
    found = []
    for job, turn in turns:
        heartbeat.beat()
        readers, attempts = [], places.attempts(batch, job, turn)
        if wanted and not any(log.mentions(files.log, wanted) for files, _ in attempts):
            continue
        trials = [end["params"] for _, end in attempts if end]
        for files, end in attempts:
            if end and end["params"] != trials[0]:
                continue  # A W&B agent's next attempt may be another trial.
            key = files, most_points, wanted
            readers.append(_kept.pop(key) if key in _kept else Reader(files, wanted or batch.metric_name, most_points))
            if len(turns) == 1:
                _kept[key] = readers[-1]
        found.append((job, progress(readers, names, most_points)))
    for old in list(_kept)[:-_MOST_KEPT]:
        del _kept[old]
    return {"jobs": found}
