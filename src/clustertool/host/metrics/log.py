"""A job's log, which may be huge, and may have lines of any length."""

import os
import re
from operator import itemgetter
from typing import BinaryIO, Callable, Dict, Iterator, Optional, Set, Tuple

from ..system import heartbeat
from . import printed
from .reports import BLOCK, Report, Source

_CONTEXT = 2048  # Enough to see that a block begins within a traceback.
# How much `latest` looks at, and how much of that it parses. Either takes about a second.
_MOST_SCANNED, _MOST_PARSED = 160 << 20, 3 << 20
_LINE_END = re.compile(rb"\n|\r(?=[^\n])")
_BETWEEN_PAIRS = re.compile(rb"(?<![=:\s])[ \t](?![ \t]{0,40}[=:])|[;|\x08]|,(?=[A-Za-z])")
_MASK = bytes.maketrans(b"123456789", b"000000000")
_MASKED_NAME = re.compile(
    rb"""(?<![\w.])(?:[A-Za-z_\x80-\xff][\w./@\x80-\xff-]{0,99}(?=(?:\x1b\[[0;]*m)*['"]?[ \t]*[=:])|[Tt][Oo][Pp]-?0+)"""
    rb"""|(?<=['"])[^'"]{1,100}(?=['"][ \t]*[=:])|(?<=0m)[\w./@-]{1,99}(?=(?:\x1b\[[0;]*m)*[ \t]*[=:])"""
)


class Log(Source):
    def __init__(self, path: str, wanted: Optional[str], is_named_only: bool) -> None:
        """`wanted` is the sweep's metric. With `is_named_only`, `new` may leave out all else."""
        super().__init__(path)
        self._wanted, self._is_named_only = wanted, is_named_only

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
                yield from filter(None, (printed.read(line, self._wanted) for line in sieve.unlike_later_ones(block)))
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
        read = printed.read_named if self._is_named_only else printed.read
        return filter(None, (read(line, self._wanted) for line in block.splitlines(keepends=True)))


class _Sieve:
    """Most lines differ from a later one in their numbers alone, and so hold no last value. It is quick to tell so."""

    def __init__(self) -> None:
        self.passed = 0  # In bytes.
        self._plain: Set[bytes] = set()  # Masked lines whose names have no digits.
        self._digits: Dict[bytes, Callable[[bytes], object]] = {}  # For the others, what picks those digits.
        self._seen: Set[Tuple[bytes, object]] = set()

    def unlike_later_ones(self, block: bytes) -> Iterator[bytes]:
        """Give it the blocks from the last to the first. The lines come in that order too."""
        plain, digits, seen = self._plain, self._digits, self._seen
        masks = block.translate(_MASK).splitlines()
        if plain.issuperset(masks):
            return
        for mask, line in zip(reversed(masks), reversed(block.splitlines())):
            if mask in plain:
                continue
            pick = digits.get(mask) or self._learn(mask)
            if pick:
                shape = mask, pick(line)
                if shape in seen:
                    continue
                seen.add(shape)
            self.passed += len(line) + 40
            yield line

    def _learn(self, mask: bytes) -> Optional[Callable[[bytes], object]]:
        names = [slice(*name.span()) for name in _MASKED_NAME.finditer(mask) if b"0" in name.group()]
        if names:
            return self._digits.setdefault(mask, itemgetter(*names))
        self._plain.add(mask)
        return None


def _block(file: BinaryIO, start: int, size: int) -> bytes:
    heartbeat.beat()
    before = start - file.seek(max(0, start - _CONTEXT))
    return printed.without_complaints(file.read(before + size))[before:]


def _cut(block: bytes, start: int) -> int:
    """Where to cut a line that is longer than a block, so that no report is torn."""
    found = _BETWEEN_PAIRS.search(block, start, start + 900)
    return found.end() if found else start
