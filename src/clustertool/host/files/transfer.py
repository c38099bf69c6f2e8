"""Move files between the laptop and a host, either way, so that each arrives as one whole version or not at all.

A message is a list of pieces and their bytes. Of a large file, the blocks that the receiver has are left out.
"""

import contextlib
import errno
import glob
import os
import re
import stat
import time
import zlib
from typing import BinaryIO, Dict, Iterator, List, Optional, Sequence, Set, Tuple

from ..state import records
from ..system import heartbeat
from ..system.shapes import TypedDict
from ..system.wire import CHUNK
from .basis import Signature, differing

UNSTEADY = "it was being written all the while"
FULL = (errno.ENOSPC, errno.EDQUOT)

_BLOCK = 1 << 20
_MOST_PIECES = 2000
_MOST_COVERED = 32 << 20
_SECONDS_A_MESSAGE = 1.5
_PAUSES = (0.0, 0.2, 0.8, 1.5)  # Before each round of tries.
_TICK_SECONDS, _TO_OPEN = 0.02, 0.3
_LOG = r"(?i).*(\.(log|out|err|jsonl|wandb)|tfevents[^/]*)"
_USELESS_IN_PART = (
    r"(?i).*\.(pt|pth|ckpt|safetensors|keras|bin|pkl|pickle|np[yz]|onnx|msgpack|tar|gz|zip|json|ya?ml|py)"
    r"|.*(ckpt|checkpoint|weights)[^/.]*"
)
# Such files are open all day, and whole once they have rested.
_HELD_OPEN = r"(?i).*(/\.[^/]*|[./](m?db|sqlite3?|lock|pid)(-\w+)?)"


class Destination(TypedDict, total=False):
    """On a host: a `key` in the store, with the file's `name`, or else a `path`."""

    key: str
    name: str
    path: str


class Piece(Destination, total=False):
    """A file's last piece has its `facts`, or a `problem`."""

    file: int  # Its place among the paths.
    length: int
    first: bool  # That may come again.
    kept: List[Tuple[int, int]]  # The offsets and lengths in the file that come from the receiver's basis.
    checksum: int  # Of the whole file, if it has a basis.
    growing: bool
    facts: Tuple[int, int, int, Optional[int]]  # Size, mode, mtime in ns, and `settled_ctime`.
    problem: str
    is_gone: bool  # That is the problem.


_Pieces = Iterator[Tuple[Piece, bytes]]


class Pace:
    """How large a message may be. One that took long would hold up every other ct on the same connection."""

    def __init__(self) -> None:
        self.most = 1 << 18

    def adapt(self, size: int, seconds: float) -> None:
        if size >= self.most or seconds > 2:
            self.most = int(min(CHUNK, 4 * self.most, max(1 << 15, size / max(seconds, 1e-3) * _SECONDS_A_MESSAGE)))


class _Changed(Exception):
    """What was read is no whole version of the file."""


def messages(
    paths: Sequence[str], sizes: Optional[Sequence[int]], pace: Pace, known: Dict[str, Signature]
) -> Iterator[Tuple[List[Piece], bytes]]:
    """With `sizes`, just that much is read, unchecked: the receiver knows the hashes. `known` is by place in paths."""
    pieces: List[Piece] = []
    data, covered = bytearray(), 0
    for piece, block in _pieces(paths, sizes, pace, known):
        piece["length"] = len(block)
        pieces.append(piece)
        data += block
        covered += extent(piece)
        if len(data) >= pace.most or len(pieces) >= _MOST_PIECES or covered >= _MOST_COVERED:
            yield pieces, bytes(data)
            pieces, data, covered = [], bytearray(), 0
    if pieces:
        yield pieces, bytes(data)


def extent(piece: Piece) -> int:
    """How much of its file the piece stands for."""
    return piece["length"] + sum(length for _, length in piece.get("kept", []))


def settled_ctime(status: os.stat_result) -> Optional[int]:
    """While this stays the same, so does the content. None for a file that changed too lately to tell."""
    return status.st_ctime_ns if time.time() - status.st_ctime > records.SETTLED_SECONDS else None


def _pieces(paths: Sequence[str], sizes: Optional[Sequence[int]], pace: Pace, known: Dict[str, Signature]) -> _Pieces:
    pending = list(range(len(paths)))
    for pause in _PAUSES:
        time.sleep(pause if pending else 0)
        trying, pending, writers = pending, [], _Writers()
        for number in trying:
            try:
                with open(
                    paths[number], "rb", 0, opener=lambda path, flags: os.open(path, flags | os.O_NONBLOCK)
                ) as file:
                    size, has = sizes[number] if sizes else None, known.get(str(number))
                    for piece, block in _version(file, paths[number], size, writers, pace, has):
                        piece["file"] = number
                        yield piece, block
            except _Changed:
                pending.append(number)
            except OSError as error:
                if error.errno == errno.ESTALE:  # Another NFS client has replaced it.
                    pending.append(number)
                elif error.errno == errno.ENOENT:
                    yield Piece(file=number, problem="it is gone", is_gone=True), b""
                else:
                    yield Piece(file=number, problem=error.strerror or str(error)), b""
    yield from ((Piece(file=number, problem=UNSTEADY), b"") for number in pending)


def _version(
    file: BinaryIO, path: str, size: Optional[int], writers: "_Writers", pace: Pace, has: Optional[Signature]
) -> _Pieces:
    """The file stays open, so one that is replaced meanwhile is read to its end. Of a log, the start will do."""
    before = os.fstat(file.fileno())
    ctime = settled_ctime(before)
    wanted = before.st_size if size is None else size
    done, checksum, is_log = 0, 0, False
    while True:
        heartbeat.beat()
        unit = has["block"] if has else 1
        block = file.read(min(max(1, min(_BLOCK, pace.most) // unit) * unit, wanted - done))
        piece = Piece(first=not done)
        is_log = is_log if done else _is_log(path, block)
        done += len(block)
        is_last = done == wanted or not block
        if size is None:
            checksum = zlib.crc32(block, checksum)
            if not done and not is_log:
                _outwait_truncation(file)
            is_open = is_last and not (ctime and (is_log or re.fullmatch(_HELD_OPEN, path))) and writers.has(file)
            has_changed = _has_changed(before, os.fstat(file.fileno()))
            if (is_last and done < wanted) or ((has_changed or is_open) and not is_log):
                raise _Changed
            if is_last and (has_changed or not ctime) and _checksum(file, done) != checksum:
                raise _Changed
            piece["growing"] = has_changed or is_open
        if has:
            piece["checksum"] = checksum
            piece["kept"], block = differing(has, done - len(block), block)
        if is_last:
            piece["facts"] = done, before.st_mode & 0o777, before.st_mtime_ns, ctime
            yield piece, block
            return
        yield piece, block


def _is_log(path: str, start: bytes) -> bool:
    is_text = b"\0" not in start and (b"\n" in start or b"\r" in start or len(start) < 1000)
    return bool(re.fullmatch(_LOG, path) or (is_text and not re.fullmatch(_USELESS_IN_PART, path)))


def _outwait_truncation(file: BinaryIO) -> None:
    """A writer's `open` empties the file first. Only later does it date the file, and later still it shows in /proc."""
    with contextlib.suppress(OSError):
        os.lseek(file.fileno(), 0, getattr(os, "SEEK_DATA", 3))  # It waits for the lock that a truncation holds.
    age = time.time() - os.fstat(file.fileno()).st_ctime
    if abs(age) < _TO_OPEN:
        time.sleep(_TO_OPEN - age)


def _has_changed(before: os.stat_result, now: os.stat_result) -> bool:
    """Being replaced changes a file's ctime and its count of links, and not its content."""
    is_touched = before.st_ctime_ns != now.st_ctime_ns and before.st_nlink == now.st_nlink
    return is_touched or (before.st_size, before.st_mtime_ns) != (now.st_size, now.st_mtime_ns)


def _checksum(file: BinaryIO, size: int) -> int:
    checksum = 0
    for offset in range(0, size, _BLOCK):
        heartbeat.beat()
        checksum = zlib.crc32(os.pread(file.fileno(), min(_BLOCK, size - offset), offset), checksum)
    return checksum


class _Writers:
    """The files that the user's processes on this machine have open for writing. A writer may pause half way."""

    def __init__(self) -> None:
        self._paths: Set[str] = set()
        self._seen_at = 0.0

    def has(self, file: BinaryIO) -> bool:
        changed_at = os.fstat(file.fileno()).st_ctime
        if not self._seen_at or self._seen_at - _TICK_SECONDS < changed_at < time.time() + _TICK_SECONDS:
            self._seen_at, self._paths = time.time(), set()
            for link in glob.iglob("/proc/[0-9]*/fd/*"):
                with contextlib.suppress(OSError):
                    if os.lstat(link).st_mode & stat.S_IWUSR:
                        self._paths.add(os.readlink(link))
        return bool(self._paths) and os.readlink(f"/proc/self/fd/{file.fileno()}") in self._paths
