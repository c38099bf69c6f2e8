"""A socket that only its owner can use. Anyone can reach an abstract one, so each side asks who the other is."""

import os
import socket
import struct
from typing import Optional


def name(token: str, what: object) -> str:
    return f"\0clustertool/door/{token}/{what}"


def listen(address: str) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(address)
    listener.listen(8)
    return listener


def accept(listener: socket.socket) -> socket.socket:
    while True:
        connection = listener.accept()[0]
        if _is_ours(connection):
            return connection
        connection.close()


def connect(address: str) -> Optional[socket.socket]:
    connection = socket.socket(socket.AF_UNIX)
    if connection.connect_ex(address) == 0 and _is_ours(connection):
        return connection
    connection.close()
    return None


def _is_ours(connection: socket.socket) -> bool:
    return bool(struct.unpack("3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[1] == os.getuid())
