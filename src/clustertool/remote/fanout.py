"""Work on many hosts at once, so that a slow one delays no other."""

import queue
import threading
import time
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Generic, TypeVar

from ..errors import HostError

Key = TypeVar("Key", bound=Hashable)
Result = TypeVar("Result")


class Tasks(Generic[Key, Result]):
    """Runs tasks in threads that do not keep ct from exiting. A host's failure is a result like any other."""

    def __init__(self) -> None:
        self.pending: set[Key] = set()
        self._finished: queue.SimpleQueue[tuple[Key, Result | Exception]] = queue.SimpleQueue()

    def start(self, key: Key, task: Callable[[Key], Result]) -> None:
        def run() -> None:
            try:
                self._finished.put((key, task(key)))
            except Exception as error:
                self._finished.put((key, error))

        self.pending.add(key)
        threading.Thread(target=run, daemon=True).start()

    def collect(self, seconds: float | None = None) -> Iterator[tuple[Key, Result | HostError]]:
        """Results as they come, until none is pending or the time is up."""
        deadline = None if seconds is None else time.monotonic() + seconds
        while self.pending:
            try:
                key, result = self._finished.get(timeout=deadline and max(0.0, deadline - time.monotonic()))
            except queue.Empty:
                return
            self.pending.discard(key)
            if isinstance(result, Exception) and not isinstance(result, HostError):
                raise result
            yield key, result


def in_order(keys: Iterable[Key], task: Callable[[Key], Result]) -> Iterator[tuple[Key, Result | HostError]]:
    """Run all at once, and yield each result as soon as those before it are in."""
    tasks: Tasks[Key, Result] = Tasks()
    order = list(dict.fromkeys(keys))
    for key in order:
        tasks.start(key, task)
    results: dict[Key, Result | HostError] = {}
    arriving = tasks.collect()
    for key in order:
        while key not in results:
            results.update([next(arriving)])
        yield key, results[key]


def each(keys: Iterable[Key], task: Callable[[Key], Result]) -> tuple[dict[Key, Result], dict[Key, HostError]]:
    """The results of those that worked, and the errors of the rest."""
    results: dict[Key, Result] = {}
    errors: dict[Key, HostError] = {}
    for key, result in in_order(keys, task):
        if isinstance(result, HostError):
            errors[key] = result
        else:
            results[key] = result
    return results, errors
