"""Who listens on a port."""

import contextlib
import glob
import os
import pwd
from typing import NamedTuple, Optional


class Holder(NamedTuple):
    user: str
    pid: Optional[int] = None
    command: Optional[str] = None


def holder(port: int) -> Optional[Holder]:
    """Only our own user's processes show their pid."""
    rows = []
    for table in ("/proc/net/tcp", "/proc/net/tcp6"):
        with contextlib.suppress(OSError), open(table) as file:
            rows += [row for row in map(str.split, file) if row[1].endswith(f":{port:04X}") and row[3] == "0A"]
    if not rows:
        return None
    user = rows[0][7]
    with contextlib.suppress(KeyError):
        user = pwd.getpwuid(int(user)).pw_name
    for link in glob.glob("/proc/[0-9]*/fd/*"):
        with contextlib.suppress(OSError):
            if os.readlink(link) == f"socket:[{rows[0][9]}]":
                with open(link.partition("/fd/")[0] + "/comm") as file:
                    return Holder(user, int(link.split("/")[2]), file.read().strip())
    return Holder(user)
