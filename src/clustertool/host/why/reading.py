"""Turn a log, however it is stored, into blocks of UTF-8 that end with a line and hold no terminal codes."""

import codecs
import itertools
import os
import re
from typing import BinaryIO, Iterator, Optional

from ..system import heartbeat

BLOCK = 1 << 20
_OVERLAP = 2000
_GZIP = b"\x1f\x8b\x08"
_TERMINAL_CODE = rb"\x1b(?:\[[0-9;?]{0,40}[A-Za-z]|\][^\x07\x1b\n]{0,500}(?:\x07|\x1b\\)|\(B)"


class Log:
    """`-` is the standard input. Nothing is read twice, so a pipe will do."""

    def __init__(self, path: str, last_bytes: Optional[int] = None) -> None:
        self._path, self._last_bytes = path, last_bytes
        self.is_whole = True

    def blocks(self) -> Iterator[bytes]:
        rest = b""
        with open(0 if self._path == "-" else self._path, "rb", closefd=self._path != "-") as file:
            for chunk in self._text(file):
                heartbeat.beat()
                block = rest + chunk
                cut = max(block.rfind(b"\n"), block.rfind(b"\r")) + 1
                if len(block) - cut > BLOCK:  # An endless line is cut with an overlap, so that no message is torn.
                    block, rest = block, block[-_OVERLAP:]
                else:
                    block, rest = block[:cut], block[cut:]
                if block:
                    yield _cleaned(block)
        if rest:
            yield _cleaned(rest)

    def _text(self, file: BinaryIO) -> Iterator[bytes]:
        head = file.read(256)
        chunks: Iterator[bytes] = itertools.chain([head + file.read(BLOCK)], iter(lambda: file.read(BLOCK), b""))
        if head.startswith(_GZIP):
            chunks = _inflated(chunks)
            head = next(chunks, b"")
            chunks = itertools.chain([head], chunks)
        elif self._last_bytes is not None and file.seekable():
            start = os.fstat(file.fileno()).st_size - self._last_bytes
            if start > 0:
                file.seek(start + start % 2)  # UTF-16 comes in pairs.
                chunks, self.is_whole = iter(lambda: file.read(BLOCK), b""), False
        encoding = _wide_encoding(head[:256])
        return (text.encode() for text in codecs.iterdecode(chunks, encoding, "replace")) if encoding else chunks


def _inflated(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """What can be had of a gzip file, which may have several members, or be cut short or damaged."""
    import zlib

    member = zlib.decompressobj(31)
    for chunk in chunks:
        while True:
            try:
                text = member.decompress(chunk, BLOCK)
            except zlib.error:
                return
            if text:
                yield text
            chunk = member.unconsumed_tail
            if member.eof:
                chunk, member = member.unused_data, zlib.decompressobj(31)
            if not chunk and not text:
                break


def _wide_encoding(head: bytes) -> Optional[str]:
    """PowerShell's `>` writes UTF-16."""
    even, odd = head[::2].count(0), head[1::2].count(0)
    if head.startswith(codecs.BOM_UTF16_LE) or (odd > len(head) / 3 and even < odd / 4):
        return "utf-16-le"
    if head.startswith(codecs.BOM_UTF16_BE) or (even > len(head) / 3 and odd < even / 4):
        return "utf-16-be"
    return None


def _cleaned(block: bytes) -> bytes:
    if b"\x1b" in block:
        block = re.sub(_TERMINAL_CODE, b"", block)
    if b"\0" in block:  # Two writers to one file on NFS leave holes.
        block = block.translate(None, b"\0")
    if b"\r" in block:
        block = block.replace(b"\r\n", b"\n")
    return block[3:] if block.startswith(codecs.BOM_UTF8) else block
