"""The metrics that a job reported, in its metrics file or its log. The last value counts."""

import contextlib
import json
import math
import os
import re
from typing import Any, Dict, Iterable, Iterator, List, Optional, Tuple

from ..state.records import Record

_BLOCK = 1 << 20
_OVERLAP = 1024
_MOST_NAMES = 200
_ABSENT = object()
_SUMMARY = "_is_summary"  # The probe marks rows that are no report of progress.
_COLOUR = re.compile(rb"\x1b\[[0-9;]*m")
_GROUPED = rb"[1-9]\d{0,2}(?:[,_']\d{3})+(?!\d|,\d)"  # As in 1,234.5. But "5,loss=1" and "1,2,3" are no thousands.
_WHOLE = rb"(?:" + _GROUPED + rb"|\d+)"
_FRACTION = _WHOLE + rb"/(?!0)" + _WHOLE + rb"(?![\d.])"
_WITH_A_COMMA = rb"(?:0,\d+|\d+,(?:\d\d?|\d{4,}))(?![\d=:]|[.,]\d)"  # As in 0,25.
_DECIMAL = rb"(?:" + _WITH_A_COMMA + rb"|" + _WHOLE + rb"(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+|[kKMGB]\b)?"
_POWERS = {b"k": b"e3", b"K": b"e3", b"M": b"e6", b"G": b"e9", b"B": b"e9"}
_NUMBER = rb"(" + _FRACTION + rb"|[-+]?(?:" + _DECIMAL + rb"|(?i:nan|inf(?:inity)?)\b))"


def collect(metrics_file: str, log: str, name: Optional[str], limit: Optional[int] = None) -> Record:
    """`name` is the sweep's metric. `limit` is how many bytes to look at, from the end of each file."""
    return with_printed(from_file(metrics_file, name, limit), log, name, limit)


def with_printed(found: Record, log: str, name: Optional[str], limit: Optional[int] = None) -> Record:
    if name and name not in found:
        value = from_log(log, name, limit)
        if value is not None:
            found[name] = value
    return found


def from_file(path: str, name: Optional[str] = None, limit: Optional[int] = None) -> Record:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        if limit:
            file.seek(max(0, os.fstat(file.fileno()).st_size - limit))
        return last_values(_rows(file), name)
    return {}


def last_values(rows: Iterable[Record], name: Optional[str]) -> Record:
    """The sweep's metric has its place, however many other names come first."""
    found: Record = {name: _ABSENT} if name else {}
    for row in rows:
        _gather(found, row, "")
    return {key: value for key, value in found.items() if value is not _ABSENT and key != _SUMMARY}


def from_log(path: str, name: str, limit: Optional[int] = None) -> Optional[float]:
    for before, block in _blocks_backwards(path, limit):
        values = _printed(name, before, block)
        if values:
            return values[-1]
    return None


class Reports:
    """Every finite value of one metric, in order, from files that grow."""

    def __init__(self, metrics_file: str, log: str, name: str) -> None:
        self._paths, self._name = (metrics_file, log), name
        self._offsets = dict.fromkeys(self._paths, 0)
        self._written: List[float] = []
        self._printed: List[float] = []

    def values(self) -> List[float]:
        for block in self._new_lines(self._paths[0], b"\n"):
            self._written += [row[self._name] for row in _reports(block.splitlines(), self._name) if self._name in row]
        for block in () if self._written else self._new_lines(self._paths[1], b"\r"):
            self._printed += filter(math.isfinite, _printed(self._name, b"", block))
        return self._written or self._printed

    def _new_lines(self, path: str, other_end: bytes) -> Iterator[bytes]:
        with contextlib.suppress(OSError), open(path, "rb") as file:
            while True:
                file.seek(self._offsets[path])
                block = file.read(_BLOCK)
                end = max(block.rfind(b"\n"), block.rfind(other_end)) + 1 or _BLOCK * (len(block) == _BLOCK)
                if not end:
                    return
                self._offsets[path] += end
                yield block[:end]


def every_curve(metrics_file: str, log: str, name: Optional[str]) -> Dict[str, List[float]]:
    """As `Reports` gives them: those of the file, and the sweep's metric if that was only printed."""
    curves: Dict[str, List[float]] = {}
    with contextlib.suppress(OSError), open(metrics_file, "rb") as file:
        for row in _reports(file, name):
            for key in (key for key in row if key in curves or key == name or len(curves) < _MOST_NAMES):
                curves.setdefault(key, []).append(row[key])
    printed = Reports(os.devnull, log, name).values() if name and name not in curves else []
    return {name: printed, **curves} if name and printed else curves


def thin(values: List[float], most_points: int) -> List[List[float]]:
    """Evenly spread pairs of a report's number, from 1, and its value. The last is always among them."""
    last, count = len(values) - 1, min(len(values), most_points)
    places = [step * last // (count - 1) if count > 1 else last for step in range(count)]
    return [[place + 1, float(values[place])] for place in places]


def _reports(lines: Iterable[bytes], name: Optional[str]) -> Iterator[Record]:
    for row in (last_values([row], name) for row in _rows(lines) if not row.pop(_SUMMARY, False)):
        yield {key: value for key, value in row.items() if isinstance(value, (int, float)) and abs(value) < 1e308}


def _rows(lines: Iterable[bytes]) -> Iterator[Record]:
    for line in lines:
        try:
            row = json.loads(line.decode(errors="replace"))
        except (ValueError, RecursionError):
            continue  # Cut short by a kill, or still being written.
        if isinstance(row, dict):
            yield row


def _printed(name: str, before: bytes, block: bytes) -> List[float]:
    wanted = os.fsencode(name)
    if wanted not in block:
        return []
    # "loss" is neither "val_loss" nor "train/loss". Quotes and a tensor's repr may surround the two halves.
    pattern = re.compile(
        rb"(?<![\w/])(?<!\w[.-])" + re.escape(wanted) + rb"""['"]?[ \t]*[=:][ \t]*(?:[\w.]+\()?['"]?""" + _NUMBER
    )
    before = _COLOUR.sub(b"", before)
    found = pattern.findall(before + _COLOUR.sub(b"", block), len(before))
    fractions = (text.partition(b"/") for text in found)  # As in "accuracy: 9123/10000".
    return [_number(above) / _number(below or b"1") for above, _, below in fractions]


def _number(text: bytes) -> float:
    text = text.replace(b",", b".") if re.match(rb"[-+]?" + _WITH_A_COMMA, text) else text.translate(None, b",_'")
    return float(text[:-1] + _POWERS.get(text[-1:], text[-1:]))


def _gather(found: Record, row: Record, prefix: str) -> None:
    for name, value in row.items():
        if isinstance(value, dict):
            _gather(found, value, f"{prefix}{name}.")
        elif _is_small(value) and (len(found) < _MOST_NAMES or prefix + name in found):
            found[prefix + name] = value


def _is_small(value: Any) -> bool:
    return len(value) <= 200 if isinstance(value, str) else not isinstance(value, list)


def _blocks_backwards(path: str, limit: Optional[int]) -> Iterator[Tuple[bytes, bytes]]:
    """Each block with the text before it, and running on into the next, so that a cut cannot change a match."""
    with contextlib.suppress(OSError), open(path, "rb") as file:
        end = os.fstat(file.fileno()).st_size
        floor = max(0, end - limit) if limit else 0
        while end > floor:
            start = max(floor, end - _BLOCK)
            before = start - file.seek(max(0, start - _OVERLAP))
            yield file.read(before), file.read(end - start + _OVERLAP)
            end = start
