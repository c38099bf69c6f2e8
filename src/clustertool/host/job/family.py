"""All the processes of one job: waiting for them, and ending them."""

import contextlib
import os
import select
import signal
import socket
import time
from typing import Container, Dict, Optional, Set

from ..state.schema import Start
from ..system import beacons, processes


class Family:
    """The descendants of this process. It is their subreaper, so neither setsid nor a double fork hides one."""

    longest_sleep = 30.0  # A stop asked for on another host that shares the folder rings no bell here.

    def __init__(self, bell: socket.socket, token: Optional[str] = None) -> None:
        """With a `token`, it also has those that carry it. A daemon starts the processes of a container."""
        self._bell, self._strays = bell, token
        self.statuses: Dict[int, int] = {}
        self.told_to_end = False
        self._signals, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(writer)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: setattr(self, "told_to_end", True))
        processes.adopt_orphans()

    def members(self) -> Set[int]:
        own = processes.descendants([os.getpid()], processes.everyone()) if self.reap() else set()
        return own | survivors(self._strays, None) if self._strays else own

    def reap(self, keep: Optional[int] = None) -> bool:
        """Collect the children that have ended, noting the status of `keep`. True if others remain."""
        if keep is not None:
            self.statuses.setdefault(keep, -1)
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return False
            if not pid:
                return True
            if self.statuses.get(pid) == -1:
                self.statuses[pid] = status

    def status(self, pid: int) -> Optional[int]:
        self.reap(keep=pid)
        return None if self.statuses[pid] == -1 else self.statuses[pid]

    def sleep(self, seconds: float, bell: bool = True) -> None:
        """Return early when a child ends, a signal comes, or the bell rings."""
        sources = [self._signals, self._bell.fileno()] if bell else [self._signals]
        select.select(sources, [], [], max(0.0, min(seconds, self.longest_sleep)))
        if bell:
            beacons.drain(self._bell)
        with contextlib.suppress(BlockingIOError):
            os.read(self._signals, 4096)

    def await_copier(self) -> None:
        """As a rule only the log's copier is left, and about to end. A moment's wait spares a scan of /proc."""
        deadline = time.monotonic() + 0.01
        while self.reap() and time.monotonic() < deadline:
            self.sleep(deadline - time.monotonic())

    def send(self, number: int, spared: Container[str] = ()) -> bool:
        """Signal every process but those with these names. False if there is none at all."""
        members = self.members()
        found = (processes.inspect(pid) for pid in members)
        # Parents first, or a shell could see its child end, and exit, before its own trap has run.
        in_order = sorted((one.born, one.pid) for one in found if one and one.name not in spared)
        processes.send([pid for _, pid in in_order], number)
        processes.send(members, signal.SIGCONT)
        return bool(members)

    def kill(self) -> None:
        """Return only when all are gone, however long the kernel takes: until then the GPU is not free."""
        pause = 0.005
        # A scan can miss a process that forks and exits meanwhile, so look twice.
        while self.members() or self.members():
            processes.send(self.members(), signal.SIGKILL)
            time.sleep(pause)
            pause = min(pause * 2, 2.0)


class Orphans(Family):
    """A job whose supervisor and guard have both been killed. Its processes are no children of ours."""

    longest_sleep = 2.0

    def __init__(self, bell: socket.socket, token: str, start: Optional[Start]) -> None:
        super().__init__(bell)
        self._token, self._start = token, start

    def members(self) -> Set[int]:
        return survivors(self._token, self._start)


def survivors(token: str, start: Optional[Start]) -> Set[int]:
    """A job's processes, known by the token in their environment, by their session, or by their ancestors."""
    table = processes.everyone()
    # Only while its leader lives is the session's number surely still the job's.
    session = start["pid"] if start and processes.is_alive(start["pid"], start["born"]) else None
    found = {one.pid for one in table if one.session == session or processes.token_of(one.pid) == token}
    return found | processes.descendants(found, table)
