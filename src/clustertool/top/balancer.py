"""Do for all work what `ct wait` does for some: move waiting jobs, and start those that span hosts."""

import threading
import time
from collections.abc import Callable

from ..queue.gangs import Starter, is_gang
from ..queue.survey import Survey
from ..queue.watch import Watch
from ..queue.work import Target, Work

# Work is watched a little past its end, so that the GPUs that a stopped gang was waiting for are given up.
_LINGER = 10.0
_BUSY_PAUSE, _QUIET_PAUSE = 0.5, 2.0
_BUSY_FOR = 3.0


class Balancer:
    def __init__(self, survey: Callable[[], Survey]) -> None:
        self.steering = threading.Lock()  # A host keeps one reservation for a session, so one thread steers at a time.
        self._survey, self._starter = survey, Starter()
        self._needed_at: dict[str, float] = {}
        self._watch: Watch | None = None
        self._watched: set[str] = set()
        self._progress: object = None
        self._changed = 0.0

    def step(self, targets: list[Target]) -> float:
        """Returns how long to pause."""
        now = time.monotonic()
        self._needed_at |= {target.id: now for target in targets if _needs_laptop(target.work)}
        self._needed_at = {key: when for key, when in self._needed_at.items() if when > now - _LINGER}
        if not self._needed_at:
            self._watch = None
            return _BUSY_PAUSE
        if self._watch is None or self._watched != set(self._needed_at):
            self._watch = self._begin()
        with self.steering:
            polled = self._watch.poll()
        progress = [view["progress"] for target in polled for view in target.work.views.values()]
        if progress != self._progress:
            self._progress, self._changed = progress, now
        return _BUSY_PAUSE if now < self._changed + _BUSY_FOR else _QUIET_PAUSE

    def _begin(self) -> Watch:
        survey = self._survey()
        works = survey.works()
        chosen = [works[key] for key in self._needed_at if key in works]
        # A watch follows only the parents that it knew at its start, so begin again until all have been heard of.
        lacks_parent = any(parent not in works for work in chosen for parent in work.awaited())
        self._watched = set() if lacks_parent else set(self._needed_at)
        return Watch(survey, list(map(Target, chosen)), starter=self._starter)


def _needs_laptop(work: Work) -> bool:
    awaits_news = work.awaited() and not all(one["is_here"] for one in work.request["parents"])
    return not work.has_ended() and bool(len(work.folders()) > 1 or is_gang(work) or awaits_news)
