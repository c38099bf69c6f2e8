"""How jobs' metrics went, report by report."""

import contextlib
import glob
import os
from typing import cast

from ..job import digest
from ..job.metrics import Reader, progress
from ..metrics import log, places
from ..metrics.reports import Progress
from ..metrics.tracks import thin
from ..state import records
from ..state.batch import Batch
from ..system import heartbeat
from ..system.shapes import Dict, List, Optional, Tuple, TypedDict
from .context import Context

# An agent serves one session, so polling a job that runs reads only what is new.
_kept: Dict[object, Reader] = {}
_MOST_KEPT = 16
_POINTS_SAVED = 1000
_EVENTS_AT_ONCE = 2 << 20


class Curves(TypedDict):
    jobs: List[Tuple[int, Progress]]


class Events(TypedDict):
    files: List[Tuple[str, int]]  # Each path from the job's number on, and its share of the payload.
    is_all: bool
    payload: bytes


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
        saved = records.read(_saved_path(batch, job, turn), Progress)
        if saved:
            series = {
                name: thin(one, most_points) for name, one in saved["series"].items() if names is None or name in names
            }
            found.append((job, cast(Progress, {**saved, "series": series})))
            continue
        digested = None if wanted else digest.read(batch, job, turn, names, most_points)
        if digested:
            found.append((job, digested))
            continue
        readers, attempts = [], digest.run(batch, job, turn)
        if wanted and not any(log.mentions(files.log, wanted) for files in attempts):
            continue
        for files in attempts:
            key = files, most_points, wanted
            readers.append(_kept.pop(key) if key in _kept else Reader(files, wanted or batch.metric_name, most_points))
            if len(turns) == 1:
                _kept[key] = readers[-1]
        found.append((job, progress(readers, names, most_points)))
    for old in list(_kept)[:-_MOST_KEPT]:
        del _kept[old]
    return {"jobs": found}


def events(context: Context, batch_id: str, turns: List[Tuple[int, int]], known: Dict[str, int]) -> Events:
    """What these jobs' event files hold beyond the `known` sizes, as far as one message goes."""
    batch, found, data = Batch(context.folder, batch_id), [], bytearray()
    for job, turn in turns:
        heartbeat.beat()
        for files, _ in places.attempts(batch, job, turn):
            for path in (one.path for one in places.search(files).found if not one.path.endswith(places.TABLE)):
                name = os.path.relpath(path, batch.path("jobs"))
                with contextlib.suppress(OSError), open(path, "rb") as file:
                    file.seek(known.get(name, 0))
                    more = file.read(max(0, _EVENTS_AT_ONCE - len(data)))
                    found += [(name, len(more))] if more else []
                    data += more
    return Events(files=found, is_all=len(data) < _EVENTS_AT_ONCE, payload=bytes(data))


def save(context: Context, batch: Batch, job: int, turn: int) -> None:
    """Call this before a trial's files are deleted."""
    [(_, found)] = read(context, batch.id, [(job, turn)], None, _POINTS_SAVED, None)["jobs"]
    os.makedirs(batch.path("facts"), exist_ok=True)
    records.publish(_saved_path(batch, job, turn), found)


def saved(batch: Batch) -> List[int]:
    return [
        int(os.path.basename(path).partition(".")[0])
        for path in glob.glob(glob.escape(batch.path("facts")) + "/*.curves")
    ]


def _saved_path(batch: Batch, job: int, turn: int) -> str:
    return batch.path("facts", f"{job}.{turn}.curves")
