"""The one reader of the metrics that a job reports. Last values and curves both follow from its reports.

There are three sources: the metrics file, W&B's run file, and the log. A later one is asked only if those before it
lack the metric that is wanted. The last value is kept as it came, even if it is NaN or text. A curve has the values
that stand for a finite number, and leaves out summaries, which say nothing of progress.
"""

import contextlib
import itertools
import json
import os
import re
from abc import ABC, abstractmethod
from typing import BinaryIO, Dict, Iterable, Iterator, List, NamedTuple, Optional, Set, Tuple

from ..search.history import finite
from ..state.batch import Batch
from ..state.schema import Values
from ..system import heartbeat

_BLOCK = 1 << 20
_OVERLAP = 1024
_RUN_FILE_BYTES = 4 << 20  # It is slow to read, and holds the job's output too.
_MOST_NAMES = 200
_SUMMARY = "_is_summary"  # The probe's mark on a row.
_parse = json.JSONDecoder().decode
_HALF_A_COLOUR = re.compile(rb"\x1b\[?[0-9;]*\Z")
_COLOUR = re.compile(rb"\x1b\[[0-9;]*m")
_GROUPED = rb"[1-9]\d{0,2}(?:[,_']\d{3})+(?!\d|,\d)"  # As in 1,234.5. But "5,loss=1" and "1,2,3" are no thousands.
_WHOLE = rb"(?:" + _GROUPED + rb"|\d+)"
_FRACTION = _WHOLE + rb"/(?!0)" + _WHOLE + rb"(?![\d.])"
_WITH_A_COMMA = rb"(?:0,\d+|\d+,(?:\d\d?|\d{4,}))(?![\d=:]|[.,]\d)"  # As in 0,25.
_DECIMAL = rb"(?:" + _WITH_A_COMMA + rb"|" + _WHOLE + rb"(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+|[kKMGB]\b)?"
_POWERS = {b"k": b"e3", b"K": b"e3", b"M": b"e6", b"G": b"e9", b"B": b"e9"}
_NUMBER = rb"(" + _FRACTION + rb"|[-+]?(?:" + _DECIMAL + rb"|(?i:nan|inf(?:inity)?)\b))"


Report = Tuple[Values, bool]  # With whether it is a summary.


class Files(NamedTuple):
    """Where one attempt reports. The log is rank 0's, and the metrics file is every rank's."""

    metrics: str
    log: str
    wandb: Optional[str] = None  # The client's folder.
    newer_than: Optional[str] = None  # A run that is older than this file came with the project.


def files_of(batch: Batch, job: int, attempt: int) -> Files:
    wandb = batch.job_path(job, "work", "wandb")
    return Files(batch.metrics_path(job, attempt), batch.log_path(job, attempt), wandb, batch.path("request.json"))


def last(batch: Batch, job: int, attempt: int, limit: Optional[int] = None) -> Values:
    """`limit` is how many bytes to look at, from the end of each file."""
    return last_in(files_of(batch, job, attempt), batch.metric_name, limit)


def last_in(files: Files, name: Optional[str], limit: Optional[int] = None) -> Values:
    """`name` is the sweep's metric. Without one, any metric will do."""
    found: Values = {}
    names = _Names(name)
    for source in _sources(files, name):
        own: Values = {}
        for values, _ in source.latest(limit):
            own.update(names.admit(values))
        first = sorted(own, key=lambda key: key != name)
        found.update({key: own[key] for key in first if key not in found})
        if name in found if name else found:
            break
    return found


def every_curve(files: Files, name: Optional[str]) -> Dict[str, List[float]]:
    found: Dict[str, List[float]] = {}
    names = _Names(name)
    for source in _sources(files, name):
        reports = itertools.chain(source.new(), source.unfinished())
        own = _extend({}, ((names.admit(values), is_summary) for values, is_summary in reports))
        found = {**own, **found}
        if name in found if name else found:
            break
    return {key: curve for key, curve in found.items() if curve}


class Curve:
    """One metric's, from files that grow. It reads only what is new."""

    def __init__(self, files: Files, name: str) -> None:
        self._name = name
        self._known: List[Tuple[_Source, Dict[str, List[float]]]] = [(one, {}) for one in _sources(files, name)]

    def values(self, only_whole_lines: bool = False) -> List[float]:
        name = self._name
        for source, known in self._known:
            _extend(known, self._own(source.new()))
            rest = {} if only_whole_lines else _extend({}, self._own(source.unfinished()))
            if name in rest:
                return known.get(name, []) + rest[name]
            if name in known:
                return known[name]
        return []

    def _own(self, reports: Iterable[Report]) -> Iterator[Report]:
        name = self._name
        return (({name: values[name]}, is_summary) for values, is_summary in reports if name in values)


def thin(values: List[float], most_points: int) -> List[List[float]]:
    """Evenly spread pairs of a report's number, from 1, and its value. The last is always among them."""
    last, count = len(values) - 1, min(len(values), most_points)
    places = [step * last // (count - 1) if count > 1 else last for step in range(count)]
    return [[place + 1, float(values[place])] for place in places]


def _extend(curves: Dict[str, List[float]], reports: Iterable[Report]) -> Dict[str, List[float]]:
    """A metric that is reported gets a curve, even if that has no point."""
    for values, is_summary in reports:
        for name, value in () if is_summary else values.items():
            curve, number = curves.setdefault(name, []), finite(value)
            if number is not None:
                curve.append(number)
    return curves


class _Names:
    """Those that ct keeps. The sweep's metric has its place, however many others come first."""

    def __init__(self, name: Optional[str]) -> None:
        self._kept: Set[str] = {name} if name else set()

    def admit(self, values: Values) -> Values:
        if self._kept.issuperset(values):
            return values
        self._kept.update([key for key in values if key not in self._kept][: _MOST_NAMES - len(self._kept)])
        return {key: value for key, value in values.items() if key in self._kept}


class _Source(ABC):
    """A file that is missing or cannot be read has no reports."""

    def __init__(self, path: str) -> None:
        self._path, self._offset = path, 0

    @abstractmethod
    def new(self) -> Iterator[Report]:
        """The reports since the last call, up to the last whole line."""

    @abstractmethod
    def unfinished(self) -> Iterator[Report]:
        """After `new`, those of a last line that has no end. They may yet change."""

    @abstractmethod
    def latest(self, limit: Optional[int]) -> Iterator[Report]:
        """In place of the other two: enough reports, in order, to tell the last values."""


class _MetricsFile(_Source):
    def new(self) -> Iterator[Report]:
        return self._read(is_whole=True)

    def unfinished(self) -> Iterator[Report]:
        return self._read(is_whole=False)

    def latest(self, limit: Optional[int]) -> Iterator[Report]:
        self._offset = _start_of_tail(self._path, limit)
        return self.unfinished()

    def _read(self, is_whole: bool) -> Iterator[Report]:
        with contextlib.suppress(OSError), open(self._path, "rb") as file:
            file.seek(self._offset)
            for lines in iter(lambda: file.readlines(_BLOCK), []):
                heartbeat.beat()
                for line in lines:
                    if is_whole:
                        if not line.endswith(b"\n"):
                            return
                        self._offset += len(line)
                    try:
                        row = _parse(line.decode(errors="replace"))
                        if isinstance(row, dict):
                            is_summary = bool(row.pop(_SUMMARY, False))
                            yield _flat(row), is_summary
                    except (ValueError, RecursionError):
                        continue  # Cut short by a kill, or still being written.


class _RunFile(_Source):
    """The probe sees no run of `python -I`, and nothing that comes by way of TensorBoard."""

    def __init__(self, folder: str, newer_than: Optional[str]) -> None:
        super().__init__(folder)
        self._newer_than = newer_than
        self._run: Optional[str] = None

    def new(self) -> Iterator[Report]:
        return self._read(None)

    def unfinished(self) -> Iterator[Report]:
        return iter(())

    def latest(self, limit: Optional[int]) -> Iterator[Report]:
        return self._read(min(limit or _RUN_FILE_BYTES, _RUN_FILE_BYTES))

    def _read(self, limit: Optional[int]) -> Iterator[Report]:
        if not os.path.isdir(self._path):
            return
        from ..wandb import runfile

        run = runfile.latest(self._path)
        if run is None:
            return
        if run != self._run:
            self._run, self._offset = run, _start_of_tail(run, limit)
        with contextlib.suppress(OSError), open(run, "rb") as file:
            status = os.fstat(file.fileno())
            if status.st_size <= self._offset or (
                self._newer_than and status.st_mtime < os.path.getmtime(self._newer_than)
            ):
                return
            for end, row, is_summary in runfile.rows(file, self._offset):
                self._offset = end
                yield _flat(row), is_summary


class _Log(_Source):
    """Only the metric that is wanted is looked for."""

    def __init__(self, path: str, name: str) -> None:
        super().__init__(path)
        self._name = name

    def new(self) -> Iterator[Report]:
        with contextlib.suppress(OSError), open(self._path, "rb") as file:
            while True:
                before, block = _block(file, self._offset, _BLOCK)
                end = max(block.rfind(b"\n"), block.rfind(b"\r")) + 1 or self._cut(block)
                if not end:
                    return
                self._offset += end
                yield from self._reports(_printed(self._name, before, block[:end]))

    def unfinished(self) -> Iterator[Report]:
        with contextlib.suppress(OSError), open(self._path, "rb") as file:
            yield from self._reports(_printed(self._name, *_block(file, self._offset, _BLOCK)))

    def latest(self, limit: Optional[int]) -> Iterator[Report]:
        """Backwards. Each block runs on into the next, so that a cut cannot change a match."""
        with contextlib.suppress(OSError), open(self._path, "rb") as file:
            end, floor = os.fstat(file.fileno()).st_size, _start_of_tail(self._path, limit)
            while end > floor:
                start = max(floor, end - _BLOCK)
                values = _printed(self._name, *_block(file, start, end - start + _OVERLAP))
                if values:
                    return self._reports(values[-1:])
                end = start
        return iter(())

    def _cut(self, block: bytes) -> int:
        """Where to cut a line that is longer than a block, so that no report is torn."""
        if len(block) < _BLOCK:
            return 0
        name = os.fsencode(self._name)
        at = block.rfind(name, _BLOCK - _OVERLAP)
        return at if at > 0 else max(1, _BLOCK - len(name))

    def _reports(self, values: List[float]) -> Iterator[Report]:
        return (({self._name: value}, False) for value in values)


def _sources(files: Files, name: Optional[str]) -> List[_Source]:
    found: List[_Source] = [_MetricsFile(files.metrics)]
    found += [_RunFile(files.wandb, files.newer_than)] if files.wandb else []
    return [*found, _Log(files.log, name)] if name else found


def _start_of_tail(path: str, limit: Optional[int]) -> int:
    with contextlib.suppress(OSError):
        return max(0, os.path.getsize(path) - limit) if limit else 0
    return 0


def _block(file: BinaryIO, start: int, size: int) -> Tuple[bytes, bytes]:
    """With the text before it, which tells whether a name at its start is a whole one."""
    heartbeat.beat()
    before = start - file.seek(max(0, start - _OVERLAP))
    return file.read(before), file.read(size)


def _printed(name: str, before: bytes, block: bytes) -> List[float]:
    wanted = os.fsencode(name)
    if wanted not in block:
        return []
    # "loss" is neither "val_loss" nor "train/loss". Quotes and a tensor's repr may surround the two halves.
    pattern = re.compile(
        rb"(?<![\w/])(?<!\w[.-])" + re.escape(wanted) + rb"""['"]?[ \t]*[=:][ \t]*(?:[\w.]+\()?['"]?""" + _NUMBER
    )
    torn = _HALF_A_COLOUR.search(before)
    if torn:
        before, block = before[: torn.start()], torn.group() + block
    before = _COLOUR.sub(b"", before)
    found = pattern.findall(before + _COLOUR.sub(b"", block), len(before))
    fractions = (text.partition(b"/") for text in found)  # As in "accuracy: 9123/10000".
    return [_number(above) / _number(below or b"1") for above, _, below in fractions]


def _number(text: bytes) -> float:
    text = text.replace(b",", b".") if re.match(rb"[-+]?" + _WITH_A_COMMA, text) else text.translate(None, b",_'")
    return float(text[:-1] + _POWERS.get(text[-1:], text[-1:]))


def _flat(row: Values, prefix: str = "") -> Values:
    """Nested names are joined by dots. Lists and long texts are no metrics."""
    found: Values = {}
    for name, value in row.items():
        if type(value) in (float, int):  # Nearly all are, and a file may have millions.
            found[prefix + name] = value
        elif isinstance(value, dict):
            found.update(_flat(value, f"{prefix}{name}."))
        elif len(value) <= 200 if isinstance(value, str) else not isinstance(value, list):
            found[prefix + name] = value
    return found
