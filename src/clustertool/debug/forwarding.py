"""A port of a running job, on the laptop."""

import contextlib
import socket
import threading
import time
from collections.abc import Callable

from ..errors import Error, UsageError
from ..remote import calls
from . import tunnel
from .target import Running

_PORTS_TRIED = 100


def listen(chosen: int | None, usual: int) -> socket.socket:
    """On the `chosen` port, or else on the first free one from `usual`."""
    for port in [] if chosen else range(usual, min(usual + _PORTS_TRIED, 65536)):
        with contextlib.suppress(UsageError):
            return tunnel.listen(port)
    return tunnel.listen(chosen or 0)


class Forward:
    """Each connection logs in for itself if it must, so it goes on when the laptop wakes. It ends with the listener."""

    def __init__(self, running: Running, port: int, listener: socket.socket, notify: Callable[[str], None]) -> None:
        self.running, self.port, self._listener = running, port, listener
        self.address = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        self._notify, self._said = notify, ""
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self) -> "Forward":
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def wait(self) -> None:
        """Until the job has ended."""
        while not self.running.poll().has_ended:
            time.sleep(2)

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._carry, args=[self._listener.accept()[0]], daemon=True).start()

    def _carry(self, client: socket.socket) -> None:
        with client, contextlib.suppress(OSError):
            if not tunnel.is_ours(client, True):
                return
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            try:
                if not self.running.job.hosts:
                    raise Error(f"{self.running.job.id} does not run just now")
                with self.running.session(self.running.job.hosts[0]) as session:
                    session.call(calls.attaching.connect, *self.running.place, self.port)
                    stream, self._said = session.stream(), ""
                    stream.pump(client.fileno(), client.sendall, stream.send)
            except Error as error:
                said, self._said = self._said, str(error)
                if said != self._said:
                    self._notify(self._said)
