"""A job's log, which may be huge, and may have lines of any length."""

import contextlib
import itertools
import mmap
import os
import re
from operator import itemgetter
from typing import Any, BinaryIO, Dict, Iterator, List, Optional, Set, Tuple

from ..system import heartbeat
from . import printed
from .reports import BLOCK, Report, Source

_CONTEXT = 2048  # Enough to see that a block begins within a traceback.
# How much `latest` looks at, and how much of that it parses. Either takes about a second.
_MOST_SCANNED, _MOST_PARSED = 160 << 20, 3 << 20
_MOST_FORMS = 6
_LINE_END = re.compile(rb"\n|\r(?=[^\n])")
_BETWEEN_PAIRS = re.compile(rb"(?<![=:\s])[ \t](?![ \t]{0,40}[=:])|[;|\x08]|,(?=[A-Za-z])")
_MASK = bytes.maketrans(b"123456789", b"000000000")
_LETTER, _IN_A_NAME = rb"[^\0-@\[-^`{-\x7f]", rb"[^\0-,:-?\[-^`{-\x7f]"  # In UTF-8. Said so, they compile sooner.
_MASKED_NAME = re.compile(
    rb"(?:(?<![\w.])" + _LETTER + rb"|(?<=0m)\w)" + _IN_A_NAME + rb"""{0,99}(?=(?:\x1b\[[0;]*m)*['"]?[ \t]*[=:])"""
    rb"""|[Tt][Oo][Pp]-?0+|(?<=['"])[^'"]{1,100}(?=['"][ \t]*[=:])"""
)


class Log(Source):
    def __init__(self, path: str, wanted: Optional[str], is_named_only: bool) -> None:
        """`wanted` is the sweep's metric. With `is_named_only`, `new` may leave out all else."""
        super().__init__(path)
        self._wanted, self._is_named_only = wanted, is_named_only
        self.forms: Set[str] = set()  # As in a `Report`.

    def new(self) -> Iterator[Report]:
        with self._open() as file:
            while True:
                block = _block(file, self._offset, BLOCK)
                end = max(block.rfind(b"\n"), block.rfind(b"\r", 0, -1)) + 1
                if not end and len(block) == BLOCK:
                    end = _cut(block, BLOCK - 1024)
                if not end:
                    return
                self._offset += end
                yield from self._reports(block[:end])

    def unfinished(self) -> Iterator[Report]:
        with self._open() as file:
            yield from self._reports(_block(file, self._offset, BLOCK))

    def latest(self, limit: Optional[int]) -> Iterator[Report]:
        """The newest first, unlike any other source. The sweep's metric is looked for in all of the log."""
        self._skip_to_tail(limit)
        sieve, scanned, wanted = _Sieve(), 0, self._wanted
        for block in self._backwards():
            for line in reversed(block.splitlines()) if wanted and printed.cue(wanted) in block else ():
                report = printed.read_named(line, wanted)
                if report:
                    wanted = None
                    yield report
                    break
            scanned += len(block)
            if scanned <= _MOST_SCANNED and sieve.passed <= _MOST_PARSED:
                yield from self._read(sieve.unlike_later_ones(block))
                continue
            self.is_whole = False
            if not wanted:
                return

    def _backwards(self) -> Iterator[bytes]:
        with self._open() as file:
            end = os.fstat(file.fileno()).st_size
            while end > self._offset:
                start = max(self._offset, end - BLOCK)
                block = _block(file, start, end - start)
                line_end = _LINE_END.search(block, 0, len(block) - 1)
                cut = 0 if not start else line_end.end() if line_end else _cut(block, 0)
                yield block[cut:]
                end = start + cut if start > self._offset and cut < len(block) else start

    def _reports(self, block: bytes) -> Iterator[Report]:
        return self._read(block.splitlines(keepends=True))

    def _read(self, lines: List[bytes]) -> Iterator[Report]:
        read = printed.read_named if self._is_named_only else printed.read
        for report in filter(None, (read(line, self._wanted) for line in lines)):
            if report.forms and len(self.forms) < _MOST_FORMS:
                self.forms.update(report.forms)
            yield report


class _Sieve:
    """Most lines differ from a later one in their numbers alone, and so hold no last value. It is quick to tell so.

    A line's shape is the line with each digit masked, together with the digits that are in its names.
    """

    def __init__(self) -> None:
        self.passed = 0  # In bytes.
        self._picks: Dict[bytes, Any] = {}  # By masked line, what picks those digits.
        self._plain: Set[bytes] = set()  # The masked lines that have none.
        self._seen: Set[Tuple[bytes, object]] = set()

    def unlike_later_ones(self, block: bytes) -> List[bytes]:
        """Give it the blocks from the last to the first. The lines come in that order too."""
        masks = block.translate(_MASK).splitlines()
        if self._plain.issuperset(masks):
            return []
        for mask in set(masks).difference(self._picks):
            spans = (range(*name.span()) for name in _MASKED_NAME.finditer(mask) if b"0" in name.group())
            digits = [at for span in spans for at in span if mask[at] == _MASK[ord("1")]]
            self._picks[mask] = itemgetter(*digits) if digits else itemgetter(slice(0))
            self._plain.update([] if digits else [mask])
        lines = block.splitlines()
        shapes = zip(masks, map(itemgetter.__call__, map(self._picks.__getitem__, masks), lines))
        places = dict(zip(shapes, itertools.count()))
        found = [lines[at] for at in sorted((places[one] for one in places.keys() - self._seen), reverse=True)]
        self._seen.update(places)
        self.passed += sum(map(len, found)) + 40 * len(found)
        return found


def mentions(path: str, name: str) -> bool:
    heartbeat.beat()
    with contextlib.suppress(OSError, ValueError), open(path, "rb") as file:  # An empty file cannot be mapped.
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ).find(printed.cue(name)) >= 0
    return False


def _block(file: BinaryIO, start: int, size: int) -> bytes:
    heartbeat.beat()
    before = start - file.seek(max(0, start - _CONTEXT))
    return printed.without_complaints(file.read(before + size))[before:]


def _cut(block: bytes, start: int) -> int:
    """Where to cut a line that is longer than a block, so that no report is torn."""
    found = _BETWEEN_PAIRS.search(block, start, start + 900)
    return found.end() if found else start
