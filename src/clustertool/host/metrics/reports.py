"""What all sources of metrics have in common, and what is made of them."""

import contextlib
import errno
import functools
import os
import re
from abc import ABC, abstractmethod
from typing import Any, BinaryIO, Iterator, NamedTuple, Sequence

from ..state.schema import Values
from ..system.shapes import Dict, List, Optional, Tuple, TypedDict

BLOCK = 1 << 18

Key = Tuple[str, str]  # What sets a name apart from its namesakes, such as "val ", and the name.
Pairs = List[Tuple[Key, Any]]
Points = List[List[float]]  # Pairs of x and a value.

_COUNTER = re.compile(r"(?i)(?:(?:train|trainer)/)?(?:((?:global_?)?step|iter|iteration)|epoch)")


class Report(NamedTuple):
    pairs: Pairs
    step: Optional[float] = None
    epoch: Optional[float] = None
    is_summary: bool = False  # It may be the last value, but says nothing of progress.
    is_redrawn: bool = False  # A progress bar's line, which the next one replaces.
    forms: Sequence[str] = ()  # The whole names under which a printed line has the sweep's metric.


class Last(NamedTuple):
    """As in an `End`."""

    values: Values
    summaries: Dict[str, str]
    warnings: List[str]
    has_all: bool


class Summarised(TypedDict):
    """`min` and `max` are over the finite values."""

    last: Values
    min: Values
    max: Values
    summaries: Dict[str, str]
    warnings: List[str]


class Progress(Summarised):
    series: Dict[str, Points]


class Source(ABC):
    """One file. It serves either `latest`, or else `new` and `unfinished` in turns."""

    def __init__(self, path: str) -> None:
        self.path, self._offset = path, 0
        self.is_whole = True  # False if `latest` has left a part unread.
        self.remark: Optional[str] = None  # A warning for the user.

    @abstractmethod
    def new(self) -> Iterator[Report]:
        """The reports since the last call, up to the last whole line."""

    def unfinished(self) -> Iterator[Report]:
        """After `new`, those of a last line that has no end. They may yet change."""
        return iter(())

    def latest(self, limit: Optional[int]) -> Iterator[Report]:
        """Enough reports, in order, to tell the last values. `limit` is how many bytes to look at, from the end."""
        self._skip_to_tail(limit)
        yield from self.new()
        yield from self.unfinished()

    def skip_to_last(self, count: int) -> bool:
        """Have `new` leave out all but so many bytes of a file of lines. True if it thus leaves out any."""
        before = self._offset
        with contextlib.suppress(OSError):
            self._offset = max(before, os.path.getsize(self.path) - count)
        return self._offset > before

    def is_rewritten(self) -> bool:
        """Whether what `new` has given no longer holds."""
        return False

    def _open(self) -> BinaryIO:
        if not os.path.isfile(self.path):  # To open a pipe would block for ever.
            raise FileNotFoundError(errno.ENOENT, "no such file", self.path)
        return open(self.path, "rb")

    def _skip_to_tail(self, limit: Optional[int]) -> None:
        self._offset = max(0, os.path.getsize(self.path) - limit) if limit else 0
        self.is_whole = not self._offset


@functools.lru_cache(4096)
def counter(name: str) -> Optional[str]:
    """Whether the name is that of a "step", or of an "epoch"."""
    match = _COUNTER.fullmatch(name)
    return ("step" if match.group(1) else "epoch") if match else None


def number(value: Any) -> Optional[float]:
    """What a reported value stands for. "0.5" is a number, true is 1, and NaN counts too."""
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return None


def of_row(row: Values, prefix: str = "", step: Any = None, is_summary: bool = False) -> Report:
    counts = {counter(name): value for name, value in row.items()}
    step, epoch = counts.get("step") if step is None else step, counts.get("epoch")
    pairs = [(("" if prefix and counter(name) else prefix, name), value) for name, value in row.items()]
    return Report(pairs, None if step is None else number(step), None if epoch is None else number(epoch), is_summary)


def flat(row: Values, above: str = "") -> Values:
    """Nested names are joined by dots. Lists and long texts are no metrics."""
    found: Values = {}
    for name, value in row.items():
        if type(value) in (float, int):  # Nearly all are, and a file may have millions.
            found[above + name] = value
        elif isinstance(value, dict):
            found.update(flat(value, f"{above}{name}."))
        elif len(value) <= 200 if isinstance(value, str) else not isinstance(value, list):
            found[above + name] = value
    return found
