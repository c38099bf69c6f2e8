"""Beacons: names in the kernel's abstract socket space.

Every user of a machine sees them, only one socket can hold each, and the kernel frees one when its last holder dies.
So a beacon serves as a lock, as proof of life, and, through datagrams that carry no meaning, as a doorbell.
"""

import contextlib
import errno
import socket
from typing import List, Optional

# Users of different releases must see each other's leases, so this prefix never changes.
_PREFIX = "clustertool/"


def hold(name: str) -> Optional[socket.socket]:
    beacon = _new()
    try:
        beacon.bind("\0" + _PREFIX + name)
    except OSError as error:
        beacon.close()
        if error.errno != errno.EADDRINUSE:
            raise
        return None
    return beacon


def inherit(descriptor: int) -> socket.socket:
    beacon = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM, fileno=descriptor)
    beacon.set_inheritable(False)
    return beacon


def is_held(name: str) -> bool:
    with _new() as probe:
        return probe.connect_ex("\0" + _PREFIX + name) != errno.ECONNREFUSED


def ring(name: str) -> bool:
    """Wake the holder. False if there is none."""
    with _new() as caller:
        try:
            caller.sendto(b"!", socket.MSG_DONTWAIT, "\0" + _PREFIX + name)
        except BlockingIOError:
            pass  # It has been rung and has not looked yet.
        except ConnectionRefusedError:
            return False
    return True


def drain(beacon: socket.socket) -> None:
    with contextlib.suppress(BlockingIOError):
        while True:
            beacon.recv(16, socket.MSG_DONTWAIT)


def listed(prefix: str) -> List[str]:
    """The rest of each held name that starts with `prefix`. The kernel may skip some while sockets come and go."""
    start = " @" + _PREFIX + prefix
    with open("/proc/net/unix", errors="replace") as table:
        return [line.rstrip("\n").partition(start)[2] for line in table if start in line]


def _new() -> socket.socket:
    return socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
