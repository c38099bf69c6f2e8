"""Ask one host again and again, in a thread of its own, so that it can delay no other."""

import math
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from ..errors import Denied, HostError, Unreachable, Vacant
from ..host.state.schema import View
from ..remote import calls
from ..remote.session import Session
from .threads import describe

if TYPE_CHECKING:
    from ..host.calls.hardware import HostGpus
    from ..host.calls.report import Select, Status

_QUEUE_EVERY = 3.0
_HISTORY_EVERY = 9.0
_GPUS_EVERY = 3.0
_SINFO_EVERY = 30.0
_SLOW = 4.0
_ROWS_A_SECOND = 500
# Long, since a site may ban an address for many refused logins.
_LONGEST_REST = 60.0

GpuHosts = list["HostGpus"]


class Heard(NamedTuple):
    """The latest from one host. A view of None is a batch that it lacks. After an error, the rest is old."""

    views: dict[str, View | None] | None = None
    problems: tuple[str, ...] = ()
    gpus: GpuHosts | None = None
    error: HostError | None = None
    bug: str | None = None


class Poller:
    def __init__(
        self, session: Session, list_gpus: Callable[[Session], GpuHosts] | None, hurry: Callable[[], None]
    ) -> None:
        """`hurry` is called with news that someone waits for."""
        self.session, self._list_gpus, self._hurry = session, list_gpus, hurry
        self.wanted: frozenset[str] = frozenset()  # Batches to report even if they are old.
        self.opened: frozenset[str] = frozenset()  # Sweeps to report with their trials.
        self._heard = Heard()
        self._asked_at, self._history_due, self._gpus_due = math.inf, 0.0, 0.0
        self._active: set[str] = set()
        self._poked, self._is_closed = threading.Event(), False

    def heard(self) -> Heard:
        if self._heard.error or time.monotonic() - self._asked_at < _SLOW:
            return self._heard
        return self._heard._replace(error=Unreachable(self.session.host.name, "slow to answer"))

    def poke(self, history: bool = False) -> None:
        """Ask now, unless the host is failing."""
        if history:
            self._history_due = 0.0
        if not self._heard.error:
            self._poked.set()

    def close(self) -> None:
        self._is_closed = True
        self._poked.set()

    def run(self) -> None:
        rest, is_awaited = 1.0, True
        while not self._is_closed:
            try:
                pause = self._round(is_awaited)
                rest = 1.0
            except Exception as error:  # A bug is shown on the host's line.
                failure = error if isinstance(error, HostError) else HostError(self.session.host.name, describe(error))
                self._heard, self._history_due = self._heard._replace(error=failure), 0.0
                is_lasting = isinstance(error, Vacant | Denied)
                pause = rest = _LONGEST_REST if is_lasting else min(2 * rest, _LONGEST_REST)
            self._asked_at = math.inf
            if is_awaited:
                self._hurry()
            is_awaited = self._poked.wait(pause)
            self._poked.clear()

    def _round(self, is_awaited: bool) -> float:
        """Returns how long to pause."""
        self._ask_queue()
        if self._list_gpus and time.monotonic() >= self._gpus_due:
            if is_awaited:
                self._hurry()
            self._ask_gpus(self._list_gpus)
        rows = sum(len(view.get("rows", ())) for view in (self._heard.views or {}).values() if view)
        return max(_QUEUE_EVERY, rows / _ROWS_A_SECOND)

    def _ask_gpus(self, list_gpus: Callable[[Session], GpuHosts]) -> None:
        began = self._asked_at = time.monotonic()
        every = _SINFO_EVERY if self.session.host.target_dir else _GPUS_EVERY
        self._gpus_due = began + every
        try:
            gpus = list_gpus(self.session)
        except Unreachable:
            raise
        except HostError as error:
            gpus = [{"host": error.host, "error": error.problem, "gpus": []}]
        self._heard = self._heard._replace(gpus=gpus)
        # A hanging query of the GPUs holds the session, which the queue and the keys need too.
        is_stuck = time.monotonic() - began > _SLOW and any(host["error"] for host in gpus)
        self._gpus_due = time.monotonic() + (_LONGEST_REST if is_stuck else every)

    def _ask_queue(self) -> None:
        """Ended work seldom changes, and there may be much of it, so most rounds leave it out."""
        is_full, opened = time.monotonic() >= self._history_due, self.opened
        if is_full:
            self._history_due = time.monotonic() + _HISTORY_EVERY
        reply = self._status({"scope": "recent" if is_full else "active"})
        fresh, problems, bug = _by_id(reply), reply["problems"], reply.get("bug")
        views = fresh if is_full else {**(self._heard.views or {}), **fresh}
        active = {key for key, view in fresh.items() if view and _has_work_left(view)}
        missing = (self.wanted - set(views)) | (self._active - set(fresh))
        for ids, rows in [(missing - opened, False), (opened & {*views, *missing}, True)]:
            if ids:
                reply = self._status({"ids": sorted(ids)}, rows)
                views, problems = {**views, **dict.fromkeys(ids), **_by_id(reply)}, problems + reply["problems"]
        self._active = active
        problems = problems if is_full else [*self._heard.problems, *problems]
        self._heard = self._heard._replace(views=views, problems=tuple(dict.fromkeys(problems)), error=None, bug=bug)

    def _status(self, select: "Select", rows: bool = False) -> "Status":
        self._asked_at = time.monotonic()
        return self.session.call(calls.report.status, select=select, rows=rows)


def _by_id(reply: "Status") -> dict[str, View | None]:
    """A sweep that came without rows is marked as asked for none, so that its trials count as unknown."""
    return {
        view.get("unreadable") or view["request"]["id"]: view if "rows" in view else {**view, "rows": [], "asked": []}
        for view in reply["batches"]
    }


def _has_work_left(view: View) -> bool:
    return any(count for state, count in view.get("counts", {}).items() if state in ("queued", "running", "moving"))
