"""As much of protobuf's wire format as it takes to read W&B's and TensorBoard's files."""

import contextlib
from typing import List, Tuple, Union

Field = Union[int, bytes]


def fields(message: bytes) -> List[Tuple[int, Field]]:
    """By number. A varint is an int, and all else is bytes."""
    found: List[Tuple[int, Field]] = []
    at = 0
    with contextlib.suppress(IndexError):
        while at < len(message):
            key, at = varint(message, at)
            if key & 7 in (1, 5):
                value = 8 if key & 7 == 1 else 4
            else:
                value, at = varint(message, at)
            found.append((key >> 3, message[at : at + value] if key & 7 else value))
            at += value if key & 7 else 0
    return found


def messages(message: bytes) -> List[Tuple[int, bytes]]:
    return [(number, field) for number, field in fields(message) if isinstance(field, bytes)]


def varint(data: bytes, at: int) -> Tuple[int, int]:
    """With where it ends."""
    value = shift = 0
    while data[at] & 128 and shift < 63:
        value, shift, at = value | (data[at] & 127) << shift, shift + 7, at + 1
    return value | data[at] << shift, at + 1


def signed(value: int) -> int:
    return value - (1 << 64) if value >> 63 else value
