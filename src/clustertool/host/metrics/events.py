"""The scalars of a TensorBoard event file, which may be growing, or cut off anywhere.

A record is a length, its checksum, an `Event` in protobuf, and that one's checksum.
"""

import functools
import re
import struct
from typing import Dict, Iterator, List, Optional, Set

from ..system import heartbeat, protobuf
from .reports import BLOCK, Report, Source, of_row

_HEAD, _FOOT = 12, 4
_LARGEST = 1 << 16  # A larger record holds a picture or a graph.
_STEP, _SUMMARY = 2, 5  # Of an Event.
_TAG, _SIMPLE, _TENSOR = 1, 2, 8  # Of a Summary's Value.
_TYPE, _SHAPE, _CONTENT = 1, 2, 4  # Of a tensor.
_TYPES = {1: ("<f", 5), 2: ("<d", 6), 3: ("<i", 7), 9: ("<q", 10)}  # With the field that may hold it instead.
# The usual record, up to its one value. What the group holds tells the tag, with no need to decode it.
_USUAL = re.compile(rb"(?s)\t.{8}(?:\x10[\x80-\xff]*[\0-\x7f])?\*(.\n.\n.[^\x15]*)\x15.{8}\Z")
_NO_METRIC = {"hp_metric": -1}  # Lightning's placeholder.


class Events(Source):
    def __init__(self, path: str, prefix: str) -> None:
        super().__init__(path)
        self._prefix = prefix

    def new(self) -> Iterator[Report]:
        return (report for records in self._blocks() for report in map(self._report, records) if report)

    def latest(self, limit: Optional[int]) -> Iterator[Report]:
        self._skip_to_tail(limit)
        for records in self._blocks():
            seen: Set[object] = set()
            found = []
            for record in reversed(records):
                match = _USUAL.match(record)
                tag = match.group(1) if match else record
                report = None if tag in seen else self._report(record)
                if report:
                    seen.add(tag)
                    found.append(report)
            yield from reversed(found)

    def _blocks(self) -> Iterator[List[bytes]]:
        """Whole records, each with its checksum. After damage, it goes on at the next sound length."""
        with self._open() as file:
            while True:
                heartbeat.beat()
                file.seek(self._offset)
                block, at, records = file.read(max(BLOCK, 2 * _LARGEST)), 0, []
                while at + _HEAD <= len(block):
                    size = _length(block[at : at + _HEAD])
                    if size is None:
                        zeros = block.find(b"\0\0\0\0", at + 5)  # The upper half of a length.
                        at = zeros - 4 if zeros > 0 else len(block) - _HEAD + 1
                        if not any(block[at : at + _HEAD]):
                            at = max(at, len(block) - len(block[at:].lstrip(b"\0")) - 3)
                        continue
                    end = at + _HEAD + size + _FOOT
                    if size <= _LARGEST:
                        if end > len(block):
                            break
                        records.append(block[at + _HEAD : end])
                    elif self._offset + end > file.seek(0, 2):
                        break
                    at = end
                if not at:
                    return
                self._offset += at
                yield records

    def _report(self, record: bytes) -> Optional[Report]:
        body = record[:-_FOOT]
        event = dict(protobuf.fields(body))
        summary, step = event.get(_SUMMARY), event.get(_STEP, 0)
        row: Dict[str, float] = {}
        for _, item in protobuf.messages(summary) if isinstance(summary, bytes) else []:
            fields = dict(protobuf.fields(item))
            tag, value = fields.get(_TAG), _scalar(fields)
            if isinstance(tag, bytes) and value is not None:
                name = tag.decode(errors="replace")
                row.update({} if _NO_METRIC.get(name) == value else {name: value})
        if not row or not isinstance(step, int) or _checksum(body) != record[-_FOOT:]:
            return None
        return of_row(row, self._prefix, protobuf.signed(step))


def _scalar(fields: Dict[int, protobuf.Field]) -> Optional[float]:
    """PyTorch writes a plain number, and TensorFlow 2 a tensor with no dimensions."""
    layout, data, tensor = "<f", fields.get(_SIMPLE), fields.get(_TENSOR)
    if isinstance(tensor, bytes):
        parts = dict(protobuf.fields(tensor))
        kind = parts.get(_TYPE)
        if not isinstance(kind, int) or kind not in _TYPES or parts.get(_SHAPE):
            return None
        layout, other = _TYPES[kind]
        data = parts.get(_CONTENT) or parts.get(other)
        if layout in ("<i", "<q") and isinstance(data, bytes) and not parts.get(_CONTENT):
            return float(protobuf.signed(protobuf.varint(data + b"\0", 0)[0]))
    if not isinstance(data, bytes) or len(data) != struct.calcsize(layout):
        return None
    value = float(struct.unpack(layout, data)[0])
    if layout == "<f" and abs(value) < 1e38:  # 0.1 was logged, and not 0.10000000149.
        shorter = (float(f"{value:.{digits}g}") for digits in (6, 7, 8))
        return next((one for one in shorter if struct.pack(layout, one) == data), value)
    return value


@functools.lru_cache(1024)
def _length(head: bytes) -> Optional[int]:
    return int.from_bytes(head[:8], "little") if _checksum(head[:8]) == head[8:] else None


def _checksum(data: bytes) -> bytes:
    """CRC-32C, masked. The standard library has only the other polynomial."""
    table, crc = _crc_table(), 0xFFFFFFFF
    for byte in data:
        crc = table[crc & 255 ^ byte] ^ crc >> 8
    crc ^= 0xFFFFFFFF
    return (((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF).to_bytes(4, "little")


@functools.lru_cache(None)
def _crc_table() -> List[int]:
    table = list(range(256))
    for _ in range(8):
        table = [crc >> 1 ^ (0x82F63B78 if crc & 1 else 0) for crc in table]
    return table
