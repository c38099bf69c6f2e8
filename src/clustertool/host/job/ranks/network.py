"""Ports, addresses, and the proof that another host is reached at one. A name or a route can lead anywhere."""

import contextlib
import fcntl
import json
import queue
import select
import socket
import struct
import threading
import time
from typing import TYPE_CHECKING, Dict, List, Optional, Tuple

from ...system import shapes

if TYPE_CHECKING:
    from .messages import Message

_SIOCGIFADDR, _IPPROTO_IPV6, _TCP_USER_TIMEOUT = 0x8915, 41, 18
_FOR_THE_OTHERS = 0.1
# A host that has gone silent shows after 12 s.
_KEEPALIVE = {socket.TCP_KEEPIDLE: 4, socket.TCP_KEEPINTVL: 2, socket.TCP_KEEPCNT: 4, _TCP_USER_TIMEOUT: 12_000}


def reserve_port() -> socket.socket:
    """While it is open, the kernel gives its port to nobody else, and yet torch's store can listen there."""
    try:
        holder = socket.socket(socket.AF_INET6)
        holder.setsockopt(_IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        holder.bind(("::", 0))
    except OSError:
        holder = socket.socket()
        holder.bind(("", 0))
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # Before the bind, it would let others get the port.
    return holder


def listen(reserved: int = 0) -> socket.socket:
    listener = socket.socket()
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, bool(reserved))
    listener.bind(("", reserved))
    listener.listen(1024)
    return listener


def interfaces() -> Dict[str, str]:
    """Each IPv4 address with its interface, the fastest first."""
    found = []
    with socket.socket() as probe:
        for _, name in socket.if_nameindex():
            with contextlib.suppress(OSError):
                address = socket.inet_ntoa(fcntl.ioctl(probe, _SIOCGIFADDR, struct.pack("256s", name.encode()))[20:24])
                found += [] if address.startswith("127.") else [(address, name)]
    return dict(sorted(found, key=lambda pair: (pair[0].startswith("169.254."), -_speed(pair[1]))))


def keep_alive(connection: socket.socket) -> None:
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option, value in {**_KEEPALIVE, socket.TCP_NODELAY: 1}.items():
        connection.setsockopt(socket.IPPROTO_TCP, option, value)


class Link:
    """A connection between two parts of a job, which carries JSON lines."""

    def __init__(self, connection: socket.socket) -> None:
        self.socket, self._received = connection, b""
        connection.settimeout(10)
        keep_alive(connection)

    def fileno(self) -> int:
        return self.socket.fileno()

    def send(self, message: "Message") -> None:
        """A broken link shows at the next `receive`."""
        with contextlib.suppress(OSError):
            self.socket.sendall(json.dumps(message).encode() + b"\n")

    def finish(self) -> None:
        """To close with something unread would reset the connection, and drop what has not been sent yet."""
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_WR)
            while self.socket.recv(1 << 16):
                pass

    def receive(self, seconds: float, most: int = 1 << 28) -> "Optional[Message]":
        """None if nothing has come yet. The link's end is a message too."""
        from .messages import Message  # It brings much along, and a submit needs only the ports.

        deadline = time.monotonic() + seconds
        try:
            while b"\n" not in self._received:
                if not select.select([self], [], [], max(0.0, deadline - time.monotonic()))[0]:
                    return None
                more = self.socket.recv(1 << 20)
                if not more or len(self._received) > most:
                    return {"gone": False}
                self._received += more
            line, _, self._received = self._received.partition(b"\n")
            return shapes.check(Message, json.loads(line.decode()))
        except (ConnectionError, ValueError, shapes.Misshapen):
            return {"gone": False}
        except OSError:
            return {"gone": True}


class Listener:
    """Answers those who know the token and this part's number. A duplicate address leads to the wrong part."""

    def __init__(self, listener: socket.socket, token: str, part: int) -> None:
        self._listener, self._password = listener, f"{token}/{part}"
        self.callers: "queue.Queue[Link]" = queue.Queue()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._listener.close()

    def _serve(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._greet, args=[Link(self._listener.accept()[0])], daemon=True).start()

    def _greet(self, link: Link) -> None:
        greeting = link.receive(5, most=1000) or {}
        if greeting.get("password") == self._password:
            link.send({"welcome": True})
            if greeting.get("stays"):
                return self.callers.put(link)
        link.socket.close()


def reach(addresses: List[str], port: int, token: str, part: int, seconds: float) -> List[str]:
    """Those of the addresses at which that part answers."""
    answers: "queue.Queue[Tuple[str, Optional[Link]]]" = queue.Queue()

    def knock(address: str) -> None:
        answers.put((address, call(address, port, token, part, seconds)))

    for address in addresses:
        threading.Thread(target=knock, args=[address], daemon=True).start()
    reached: List[str] = []
    with contextlib.suppress(queue.Empty):
        for _ in addresses:
            address, link = answers.get(timeout=_FOR_THE_OTHERS if reached else seconds + 1)
            if link:
                link.socket.close()
                reached.append(address)
    return [address for address in addresses if address in reached]


def call(address: str, port: int, token: str, part: int, seconds: float, stays: bool = False) -> Optional[Link]:
    try:
        link = Link(socket.create_connection((address, port), seconds))
    except OSError:
        return None
    link.send({"password": f"{token}/{part}", "stays": stays})
    if (link.receive(seconds, most=1000) or {}).get("welcome"):
        return link
    link.socket.close()
    return None


def _speed(name: str) -> int:
    if name.startswith(("docker", "br-", "virbr", "veth")):  # They claim 10 Gb/s.
        return -2
    with contextlib.suppress(OSError, ValueError), open(f"/sys/class/net/{name}/speed") as file:
        return int(file.read())
    return -1
