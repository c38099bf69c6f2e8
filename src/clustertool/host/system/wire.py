"""Frames between the laptop and a host: a line, then JSON, then raw bytes.

The line has the session's mark, the length of all that follows, that of the JSON, and whether zlib has packed the two.
The mark lets the laptop skip whatever the host's start-up files print.
"""

import json
import zlib
from typing import TYPE_CHECKING, Any, BinaryIO, Dict, List, Mapping, Optional, Tuple

CHUNK = 4 << 20

if TYPE_CHECKING:
    from typing import TypedDict

    from .machine import Machine

    # `session.call` has checked the arguments against the function.
    Call = TypedDict("Call", {"call": str, "on": List[object], "with": Dict[str, object], "is_far": bool})

    class Answer(TypedDict, total=False):
        """It has one of these. The last two come from bootstrap.py, before the agent runs."""

        result: Any
        error: str
        beat: bool
        vacant: bool
        want_code: bool

    class Hello(TypedDict):
        """A session's first result."""

        folder: str
        machine: Machine
        root: str


def pack(mark: bytes, message: Mapping[str, object], payload: bytes = b"", may_compress: bool = False) -> bytes:
    body = json.dumps(message, separators=(",", ":")).encode("ascii")
    data = body + payload
    sample = b"".join(data[at : at + 2048] for at in range(0, len(data), max(2048, len(data) // 16)))
    is_compressed = may_compress and len(data) > 1024 and len(zlib.compress(sample, 1)) < 0.85 * len(sample)
    data = zlib.compress(data, 4) if is_compressed else data
    return b"%s %d %d %d\n%s" % (mark, len(data), len(body), is_compressed, data)


def unpack(mark: bytes, buffer: bytearray) -> Optional[Tuple["Answer", bytes]]:
    """Take the first whole frame out of the buffer, along with any noise before it."""
    start = buffer.find(mark + b" ")
    body = buffer.find(b"\n", start) + 1
    if start < 0 or not body:
        return None
    length, body_length, is_compressed = map(int, buffer[start + len(mark) : body].split())
    if len(buffer) < body + length:
        return None
    data = bytes(buffer[body : body + length])
    del buffer[: body + length]
    return _parts(data, body_length, is_compressed)


def receive(stream: BinaryIO) -> Optional[Tuple["Call", bytes]]:
    """Read one frame from a stream that carries nothing else. None once the other side has gone."""
    words = stream.readline().split()
    if len(words) != 4:
        return None
    length, body_length, is_compressed = map(int, words[1:])
    data = stream.read(length)
    return _parts(data, body_length, is_compressed) if len(data) == length else None


def _parts(data: bytes, body_length: int, is_compressed: int) -> Tuple[Any, bytes]:
    data = zlib.decompress(data) if is_compressed else data
    return json.loads(data[:body_length].decode("ascii")), data[body_length:]
