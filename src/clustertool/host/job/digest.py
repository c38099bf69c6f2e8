"""An ended job's extremes and short curves, kept in `facts/`, since parsing a thousand logs takes far longer."""

import base64
import contextlib
import itertools
import json
import signal
from array import array
from typing import List, Optional, cast

from .. import VERSION
from ..metrics import places
from ..metrics.places import Files
from ..metrics.reports import Points, Progress
from ..metrics.tracks import thin
from ..state import records
from ..state.batch import Batch
from ..state.schema import End
from .metrics import Reader, progress

POINTS = 128
_CPU_AHEAD = 1.0


class _Overdue(BaseException):
    """The readers catch every `Exception`."""


def run(batch: Batch, job: int, turn: int) -> List[Files]:
    """The attempts that count, the newest first. A W&B agent's next attempt may be another trial."""
    attempts = places.attempts(batch, job, turn)
    trials = [end["params"] for _, end in attempts if end]
    return [files for files, end in attempts if not end or end["params"] == trials[0]]


def read(batch: Batch, job: int, turn: int, names: Optional[List[str]], most_points: int) -> Optional[Progress]:
    """None if the job has not ended, or if more points are wanted than a digest has."""
    end = records.read_cache(batch.ledger.path(f"{job}.{turn}.end.0"), End) if most_points <= POINTS else None
    if not end:
        return None
    digest = json.loads(_text(batch, job, turn, end))
    packed = digest["series"].items()
    series = {name: _unpack(one, most_points) for name, one in packed if names is None or name in names}
    return cast(Progress, {**digest, "series": series})


def make_ahead(batch: Batch, job: int, turn: int) -> None:
    """A log that takes long is left to whoever asks."""

    def give_up(*_: object) -> None:
        raise _Overdue

    signal.signal(signal.SIGPROF, give_up)
    with contextlib.suppress(_Overdue):
        try:
            signal.setitimer(signal.ITIMER_PROF, _CPU_AHEAD)
            read(batch, job, turn, [], 1)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)


def _text(batch: Batch, job: int, turn: int, end: End) -> str:
    path, version = batch.path("facts", f"{job}.{turn}.digest"), f"{VERSION} {batch.metric_name!a}"
    text = records.read_sealed(path, version)
    if not text:
        readers = [Reader(files, batch.metric_name, POINTS) for files in run(batch, job, turn)]
        found = progress(readers, None, POINTS)
        text = json.dumps({**found, "series": {name: _pack(one) for name, one in found["series"].items()}})
        # A file that failed, or that NFS does not show here yet, may be read the next time.
        if found["last"].keys() >= end["metrics"].keys() and all(reader.is_whole() for reader in readers):
            records.write_sealed(path, version, text)
    return text


def _pack(points: Points) -> str:
    return base64.b64encode(array("d", itertools.chain.from_iterable(points)).tobytes()).decode()


def _unpack(text: str, most_points: int) -> Points:
    numbers = array("d", base64.b64decode(text))
    return [[x if x % 1 else int(x), y] for x, y in thin(list(zip(numbers[::2], numbers[1::2])), most_points)]
