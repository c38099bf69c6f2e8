"""Whether a job gets anywhere: it prints, reports a metric, or writes a file. Load is no sign: a hang may spin."""

import contextlib
import itertools
import math
import os
import time
from typing import List

from ..state.schema import Part
from ..system import beacons, processes
from .attempt import Attempt, stacks_path
from .family import survivors

_MOST_ENTRIES, _SLACK = 20_000, 5.0
# W&B's service writes on, whatever the program does.
_NO_PROGRESS = ("wandb", "__pycache__", ".git", ".venv", "site-packages")
# Without --stall, a silence counts if it is this long, and so many times the longest so far, after so many ends of one.
_AT_LEAST, _TIMES, _SEEN = 300.0, 10, 5


class Silence:
    """Times are the machine's uptime."""

    def __init__(self, since: float) -> None:
        self.since, self._longest, self._ends = since, 0.0, 0

    def end(self, now: float) -> None:
        self._longest = max(self._longest, now - self.since) if self._ends else 0.0  # A start may take long.
        self.since, self._ends = now, self._ends + 1

    def unusual_after(self) -> float:
        return max(_AT_LEAST, _TIMES * self._longest) if self._ends >= _SEEN else math.inf


class Progress:
    """Of one part. The leader's also hears of its guests', through the file that its ranker adds to."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        logs = [attempt.batch.log_path(attempt.job, attempt.number, rank) for rank in attempt.ranks]
        self._paths = [*logs, attempt.metrics_file, *([] if attempt.is_guest else [guests_path(attempt, "moved")])]
        self._sizes = list(map(_size, self._paths))

    def has_spoken(self) -> bool:
        """Since the last call. It is cheap. A debugger that is attached counts too."""
        before, self._sizes = self._sizes, list(map(_size, self._paths))
        if before != self._sizes or self._attempt.batch.request["debug"]:
            return True
        return bool(beacons.listed(debugger_beacons(self._attempt.part)))

    def seconds_since_other_signs(self) -> float:
        """Of a file's last change in its folders, or 0 while a native debugger has stopped a process."""
        found = map(processes.inspect, survivors(self._attempt.part["token"], None))
        if any(one and one.state == "t" for one in found):
            return 0.0
        attempt, request = self._attempt, self._attempt.batch.request
        member = None if request["snapshot"] else attempt.batch.member(attempt.part["machine"])
        now, clock = time.time(), stacks_path(attempt.batch, attempt.job, attempt.part)
        with contextlib.suppress(OSError):  # A file server has its own.
            os.utime(clock)
            now = os.path.getmtime(clock)
        folders = [f"{attempt.home}/output", member["project"] if member else f"{attempt.home}/work"]
        return max(0.0, now - _last_written(folders, now + _SLACK))


def debugger_beacons(part: Part) -> str:
    """How the names start that the sessions of attached debuggers hold."""
    return f"debugger/{part['token']}/"


def guests_path(attempt: Attempt, kind: str) -> str:
    """Where the leader's ranker notes that a guest has `moved`, or its `stacks`."""
    return f"{stacks_path(attempt.batch, attempt.job, attempt.part)}.{kind}"


def _size(path: str) -> int:
    with contextlib.suppress(OSError):
        return os.path.getsize(path)
    return 0


def _last_written(folders: List[str], latest: float) -> float:
    """The nearest first, and also behind links. An archive's files may be dated later than `latest`."""
    last, room = 0.0, _MOST_ENTRIES
    for folder in folders:
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for entry in itertools.islice(entries, room):
                room -= 1
                if not entry.is_dir():
                    written = entry.stat(follow_symlinks=False).st_mtime
                    last = written if last < written <= latest else last
                elif entry.name not in _NO_PROGRESS:
                    folders.append(entry.path)
    return last
