"""The laptop's end of an IDE's connection to a rank."""

import contextlib
import os
import socket
import sys
import threading
import time
from collections.abc import Callable

from ..errors import Error, UsageError
from ..host.state.schema import Debug
from ..remote import calls
from .target import Rank, Running

_LOOPBACK = "127.0.0.1"


def listen(port: int) -> socket.socket:
    try:
        return socket.create_server((_LOOPBACK, port))
    except OSError as error:
        advice = "End what uses it, or choose another with --port"
        raise UsageError(
            f"port {port} cannot be used on this machine ({os.strerror(error.errno or 0)}). {advice}"
        ) from None


def is_served(port: int) -> bool:
    """Without connecting, which PyCharm would take for the program."""
    try:
        socket.create_server((_LOOPBACK, port)).close()
    except OSError:
        return True
    return False


class Tunnel:
    """Each connection gets a session of its own, so that one that has dropped spoils no later one."""

    def __init__(self, running: Running, rank: Rank, order: Debug, notify: Callable[[str], None]) -> None:
        self._running, self._rank, self._order, self._notify = running, rank, order, notify
        self._following = threading.Lock()

    def serve(self, listener: socket.socket) -> None:
        """For VS Code, which connects to us."""

        def accept() -> None:
            with contextlib.suppress(OSError):
                while True:
                    _in_background(self._carry, listener.accept()[0], True)

        _in_background(accept)

    def call(self, port: int) -> None:
        """For PyCharm, which listens. When one debug session ends, the next that it starts is connected too."""

        def connect() -> None:
            while True:
                with contextlib.suppress(OSError):
                    self._carry(socket.create_connection((_LOOPBACK, port)), False)
                time.sleep(1)

        _in_background(connect)

    def _carry(self, ide: socket.socket, is_inbound: bool) -> None:
        with ide, contextlib.suppress(OSError):
            if not is_ours(ide, is_inbound):
                return self._notify("turned away a connection that is closed, or another user's")
            ide.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            try:
                with self._running.session(self._rank.host) as session:
                    session.call(calls.attaching.attach, *self._running.place, pid=self._rank.pid, order=self._order)
                    stream = session.stream()
                    self._notify(f"rank {self._rank.number}: attached")
                    stream.pump(ide.fileno(), ide.sendall, stream.send)
                self._notify(f"rank {self._rank.number}: detached")
            except Error as error:
                self._notify(f"rank {self._rank.number}: {error}")
        if self._following.acquire(blocking=False):
            _in_background(self._follow)

    def _follow(self) -> None:
        while successor := self._running.successor(self._rank):
            self._rank = successor
            self._notify(f"rank {successor.number}: its next Python program waits. Start the debugger again")
        self._following.release()


def is_ours(connection: socket.socket, is_inbound: bool) -> bool:
    """The laptop may be a shared machine too. Only Linux tells whose the other end is."""
    if not os.path.exists("/proc/net/tcp"):
        return True
    rows: list[list[str]] = []
    for table in ("/proc/net/tcp", "/proc/net/tcp6"):
        with contextlib.suppress(OSError), open(table) as file:
            rows += map(str.split, file)
    theirs, ours = map(_as_listed, (connection.getpeername(), connection.getsockname()))
    owners = {row[7] for row in rows if row[1].endswith(theirs) and row[2].endswith(ours) and row[9] != "0"}
    if not owners and not is_inbound:
        # A connection that its server has not accepted yet has no owner, but the listening socket has.
        owners = {row[7] for row in rows if row[1].endswith(theirs[-5:]) and row[3] == "0A"}
    return owners == {str(os.getuid())}


def _as_listed(address: tuple[str, int]) -> str:
    return f"{int.from_bytes(socket.inet_aton(address[0]), sys.byteorder):08X}:{address[1]:04X}"


def _in_background(task: Callable[..., object], *arguments: object) -> None:
    threading.Thread(target=task, args=arguments, daemon=True).start()
