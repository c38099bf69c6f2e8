"""The blocks of a large file that its receiver has already, and that so need not travel."""

import contextlib
import os
from typing import Iterator

from ..system import heartbeat
from ..system.shapes import List, Optional, Tuple, TypedDict

LARGE = 1 << 20

_DIGITS = 16
_Spans = List[Tuple[int, int]]  # Offsets and lengths.


class Signature(TypedDict):
    block: int
    digests: str  # One after the other.


class Basis:
    def __init__(self, paths: List[str], size: int) -> None:
        """Each block is that of the first file that reaches so far. `size` is the new file's."""
        self._block = 1 << max(12, size.bit_length() // 2 - 1)
        self._parts: List[Tuple[str, int, int]] = []  # Each file, from and to where it serves.
        start = 0
        for path in filter(os.path.isfile, paths):
            end = min(size, os.path.getsize(path)) // self._block * self._block
            self._parts += [(path, start, end)] if end > start else []
            start = max(start, end)

    def signature(self) -> Optional[Signature]:
        digests = []
        for path, start, end in self._parts:
            with open(path, "rb", LARGE) as file:
                file.seek(start)
                for _ in range(start, end, self._block):
                    heartbeat.beat()
                    digests.append(_digest(file.read(self._block)))
        return Signature(block=self._block, digests="".join(digests)) if digests else None

    def fill_in(self, offset: int, kept: _Spans, data: memoryview) -> bytes:
        """The file's bytes from `offset`. If the basis has changed, they are wrong, and the checksum tells."""
        parts: List[bytes] = []
        for start, length in kept:
            parts += [bytes(data[: start - offset]), *self._read(start, start + length)]
            data, offset = data[start - offset :], start + length
        return b"".join([*parts, data])

    def _read(self, start: int, end: int) -> Iterator[bytes]:
        for path, low, high in self._parts:
            length, found = min(end, high) - max(start, low), b""
            if length > 0:
                with contextlib.suppress(OSError), open(path, "rb", 0) as file:
                    found = os.pread(file.fileno(), length, max(start, low))
                yield found.ljust(length)


def differing(has: Signature, offset: int, data: bytes) -> Tuple[_Spans, bytes]:
    """The spans of this part of a file that the receiver has, and all the other bytes."""
    kept: _Spans = []
    others, size, view = [], has["block"], memoryview(data)
    for at in range(0, len(data), size):
        block, place = view[at : at + size], (offset + at) // size * _DIGITS
        if (offset + at) % size or has["digests"][place : place + _DIGITS] != _digest(block):
            others.append(block)
        elif kept and sum(kept[-1]) == offset + at:
            kept[-1] = kept[-1][0], kept[-1][1] + size
        else:
            kept.append((offset + at, size))
    return kept, b"".join(others)


def _digest(block: "bytes | memoryview") -> str:
    import hashlib  # It loads OpenSSL, which a supervisor should not have to carry.

    return hashlib.sha256(block).hexdigest()[:_DIGITS]
