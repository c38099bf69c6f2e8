"""A progress bar for each host, once a transfer has turned out to be long. With no terminal, a line now and then."""

import functools
import sys
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .console import is_fancy, note, plain
from .table import size

if TYPE_CHECKING:
    from ..queue.fleet import Fleet

_SHORT, _LINE_EVERY = 0.5, 10.0


class Bars:
    def __init__(self, fleet: "Fleet | None" = None) -> None:
        """They show all of that fleet's transfers."""
        if fleet:
            fleet.progress = self.for_host
        self._began, self._lock = time.monotonic(), threading.Lock()
        self._display: Any = None
        self._tasks: dict[str, Any] = {}
        self._lines: dict[str, tuple[float, int, float]] = {}  # The first time and count, and the last line's time.
        self._is_over = False

    def __enter__(self) -> "Bars":
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._is_over = True
            if self._display:
                self._display.stop()

    def for_host(self, host: str) -> Callable[[int, int], None] | None:
        return functools.partial(self._update if is_fancy(sys.stderr) else self._say, host)

    def _say(self, host: str, done: int, total: int) -> None:
        now = time.monotonic()
        since, first, said = self._lines.setdefault(host, (now, done, now))
        if now - said >= _LINE_EVERY and first < done < total:
            self._lines[host], rate = (since, first, now), (done - first) / (now - since)
            note(f"{host}: {size(done)} of {size(total)}, at {size(int(rate))}/s; {(total - done) / rate:,.0f} s left")

    def _update(self, host: str, done: int, total: int) -> None:
        with self._lock:
            if self._is_over or (not self._display and (done == total or time.monotonic() - self._began < _SHORT)):
                return
            self._display = self._display or _start()
            if host not in self._tasks:
                self._tasks[host] = self._display.add_task(plain(host), total=total, completed=done)
            self._display.update(self._tasks[host], completed=done, total=total)


def _start() -> Any:
    from rich import console, progress

    display = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.DownloadColumn(),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(),
        console=console.Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    display.start()
    return display
