"""Frames between the laptop and a host: a line with the session's mark and two lengths, then JSON, then raw bytes.

The mark lets the laptop skip whatever the host's start-up files print.
"""

import json
from typing import TYPE_CHECKING, Any, BinaryIO, Dict, List, Mapping, Optional, Tuple

CHUNK = 4 << 20

if TYPE_CHECKING:
    from typing import TypedDict

    from .machine import Machine

    # `session.call` has checked the arguments against the function.
    Call = TypedDict("Call", {"call": str, "on": List[object], "with": Dict[str, object]})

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


def pack(mark: bytes, message: Mapping[str, object], payload: bytes = b"") -> bytes:
    body = json.dumps(message, separators=(",", ":")).encode("ascii")
    return b"%s %d %d\n%s%s" % (mark, len(body), len(payload), body, payload)


def unpack(mark: bytes, buffer: bytearray) -> Optional[Tuple["Answer", bytes]]:
    """Take the first whole frame out of the buffer, along with any noise before it."""
    start = buffer.find(mark + b" ")
    body = buffer.find(b"\n", start) + 1
    if start < 0 or not body:
        return None
    body_length, payload_length = map(int, buffer[start + len(mark) : body].split())
    payload = body + body_length
    end = payload + payload_length
    if len(buffer) < end:
        return None
    frame = json.loads(buffer[body:payload].decode("ascii")), bytes(buffer[payload:end])
    del buffer[:end]
    return frame


def receive(stream: BinaryIO) -> Optional[Tuple["Call", bytes]]:
    """Read one frame from a stream that carries nothing else. None once the other side has gone."""
    words = stream.readline().split()
    if len(words) != 3:
        return None
    body_length, payload_length = int(words[1]), int(words[2])
    body, payload = stream.read(body_length), stream.read(payload_length)
    if len(body) < body_length or len(payload) < payload_length:
        return None
    return json.loads(body.decode("ascii")), payload
