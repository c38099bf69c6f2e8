"""A connection on which both ends have proved that they know a batch's secret, which itself never travels.

The caller opens with a nonce and its MAC. Only if that fits a batch here does the listener say anything. Each frame
then has a MAC under a key made of both nonces, with its direction and its number, so none can be replayed or altered.
"""

import asyncio
import hashlib
import hmac
import json
import os
import socket
import struct
from typing import Dict, Optional, Tuple

from ..job.ranks import network
from ..system import shapes
from .messages import Message

GREETING_SECONDS = 3.0

_NONCE, _MAC = 16, 32
_FIRST_FRAME, _LARGEST_FRAME = 1 << 10, 1 << 26


class Broken(Exception):
    """The other end has gone, or is not who it should be."""


class Channel:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, key: bytes, is_caller: bool) -> None:
        self._reader, self._writer, self._key, self._is_caller = reader, writer, key, is_caller
        self._sent = self._received = 0
        network.keep_alive(writer.get_extra_info("socket"))

    def send(self, message: Message) -> None:
        """A broken link shows at the next `receive`."""
        body = json.dumps(message, separators=(",", ":")).encode()
        if not self._writer.transport.is_closing():
            self._writer.write(struct.pack("!I", len(body)) + self._seal(self._is_caller, self._sent, body) + body)
        self._sent += 1

    async def receive(self) -> Message:
        try:
            [size] = struct.unpack("!I", await self._reader.readexactly(4))
            # A greeting can be replayed, so only a frame proves the other end.
            if size > (_LARGEST_FRAME if self._received else _FIRST_FRAME):
                raise Broken
            frame = await self._reader.readexactly(_MAC + size)
            if not hmac.compare_digest(frame[:_MAC], self._seal(not self._is_caller, self._received, frame[_MAC:])):
                raise Broken
            self._received += 1
            return shapes.check(Message, json.loads(frame[_MAC:].decode()))
        except (OSError, EOFError, ValueError, RecursionError, shapes.Misshapen):
            raise Broken from None

    def close(self) -> None:
        self._writer.close()

    def _seal(self, from_caller: bool, number: int, body: bytes) -> bytes:
        return _mac(self._key, struct.pack("!?Q", from_caller, number), body)


async def call(address: str, port: int, key: bytes) -> Optional[Channel]:
    """`key` is that of the host that should answer there. An address may lead elsewhere, as a bridge's does."""
    writer, nonce = None, os.urandom(_NONCE)
    try:
        reader, writer = await asyncio.wait_for(asyncio.open_connection(address, port, family=socket.AF_INET), 2)
        writer.write(nonce + _mac(key, b"call", nonce))
        answer = await asyncio.wait_for(reader.readexactly(_NONCE + _MAC), GREETING_SECONDS)
        if hmac.compare_digest(answer[_NONCE:], _mac(key, b"answer", nonce, answer[:_NONCE])):
            channel, writer = Channel(reader, writer, _mac(key, b"frames", nonce, answer[:_NONCE]), True), None
            return channel
    except (OSError, EOFError, asyncio.TimeoutError):
        pass
    finally:
        if writer:
            writer.close()
    return None


async def answer(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, keys: Dict[str, bytes]
) -> Tuple[str, Channel]:
    """Returns which of the keys the caller knows."""
    greeting, ours = await reader.readexactly(_NONCE + _MAC), os.urandom(_NONCE)
    nonce = greeting[:_NONCE]
    for name, key in keys.items():
        if hmac.compare_digest(greeting[_NONCE:], _mac(key, b"call", nonce)):
            writer.write(ours + _mac(key, b"answer", nonce, ours))
            return name, Channel(reader, writer, _mac(key, b"frames", nonce, ours), False)
    raise Broken


def key_of(secret: str, host: str) -> bytes:
    return _mac(secret.encode(), host.encode(errors="replace"))


def _mac(key: bytes, *parts: bytes) -> bytes:
    return hmac.new(key, b"".join(parts), hashlib.sha256).digest()
