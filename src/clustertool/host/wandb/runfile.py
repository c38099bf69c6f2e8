"""Read a run's `.wandb` file, which may be growing, or cut off anywhere.

It is made of blocks, each filled with chunks. A record is one chunk or several, and holds a protobuf message.
"""

import contextlib
import glob
import json
import os
import struct
import zlib
from typing import BinaryIO, Iterator

from ..state.schema import Values
from ..system import heartbeat
from ..system.protobuf import messages
from ..system.shapes import List, Optional, Tuple, TypedDict

_BLOCK, _HEADER = 32768, 7
_WHOLE, _FIRST, _LAST = 1, 2, 4
_HISTORY, _SUMMARY, _RUN, _EXIT = 2, 3, 17, 18


class Progress(TypedDict):
    entity: Optional[str]
    project: Optional[str]
    is_empty: bool
    has_ended: bool
    last_step: int  # -1 with no history.


def describe(path: str) -> Progress:
    """It reads from the end, and only as far back as the last row."""
    found = Progress(entity=None, project=None, is_empty=True, has_ended=False, last_step=-1)
    with open(path, "rb") as file:
        for _, kind, body in _records(file, 0):
            if kind == _RUN:
                names = {number: text.decode(errors="replace") for number, text in messages(body)}
                found.update({"entity": names.get(2), "project": names.get(3), "is_empty": False})
                break
        size, span = os.fstat(file.fileno()).st_size, _BLOCK
        while found["last_step"] < 0 and span < 8 * max(size, _BLOCK):
            for _, kind, body in _records(file, max(0, size - span)):
                found["has_ended"] |= kind == _EXIT
                step = _items(body).get("_step") if kind == _HISTORY else None
                found["last_step"] = step if isinstance(step, int) else found["last_step"]
            span *= 4
    return found


def latest(folder: str) -> Optional[str]:
    """The file of the folder's newest run."""
    return next(glob.iglob(os.path.join(glob.escape(folder), "latest-run", "run-*.wandb")), None)


def rows(file: BinaryIO, offset: int) -> Iterator[Tuple[int, Values, bool]]:
    """What was logged past the offset: where each row ends, its values, and whether they went to the summary."""
    for end, kind, body in _records(file, offset):
        if end > offset:
            items = _items(body) if kind in (_HISTORY, _SUMMARY) else {}
            yield end, {name: value for name, value in items.items() if not name.startswith("_")}, kind == _SUMMARY


def _records(file: BinaryIO, offset: int) -> Iterator[Tuple[int, int, bytes]]:
    """Where each ends, its kind and its body, from the start of the offset's block."""
    start = file.seek(offset - offset % _BLOCK)
    pieces: List[bytes] = []
    for block in iter(lambda: file.read(_BLOCK), b""):
        heartbeat.beat()
        at = 0 if start else _HEADER
        while at + _HEADER <= len(block):
            check, length, kind = struct.unpack_from("<IHB", block, at)
            data = block[at + _HEADER : at + _HEADER + length]
            if zlib.crc32(bytes([kind]) + data) != check:
                pieces = []
                break
            at += _HEADER + length
            pieces = [data] if kind in (_WHOLE, _FIRST) else pieces and [*pieces, data]
            if kind in (_WHOLE, _LAST):
                yield from ((start + at, *field) for field in messages(b"".join(pieces)))
                pieces = []
        if len(block) < _BLOCK:  # What is written from now on would not be read from a block's start.
            return
        start += _BLOCK


def _items(body: bytes) -> Values:
    row = {}
    for item in (messages(item) for number, item in messages(body) if number == 1):
        name = ".".join(text.decode(errors="replace") for number, text in item if number in (1, 2))
        with contextlib.suppress(ValueError, KeyError, RecursionError):
            row[name] = json.loads(dict(item)[16].decode())
    return row
