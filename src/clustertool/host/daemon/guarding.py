"""What a supervisor does while its job runs: measure it, and look out for a stall and for NaN."""

import contextlib
import json
import math
import time
from typing import List, Optional

from ..debug import stacks
from ..debug.stacks import Stack
from ..job import alerts, progress
from ..job.attempt import Attempt, Outcome, stacks_of, stacks_path
from ..job.divergence import Divergence
from ..job.usage import FIRST_AFTER, Meter
from ..metrics import places
from ..probe.ct_probe import STACK_SIGNAL
from ..state import bugs, records
from ..state.schema import Alerts, Start
from ..system import processes
from . import telling

_IDLE_FOR, _LATE = 900.0, 1.0
_LONGEST_PAUSE, _FOR_GUESTS = 5.0, 5.0


class Guarding:
    def __init__(self, attempt: Attempt, start: Start) -> None:
        self._attempt, self._start, self._guard = attempt, start, attempt.batch.request["guard"]
        self._meter, self._progress = Meter(attempt, start), progress.Progress(attempt)
        self._silence = progress.Silence(time.monotonic())
        self._divergence: Optional[Divergence] = None
        if self._guard["stops_on_nan"] and not attempt.is_guest:
            for files, _ in places.attempts(attempt.batch, attempt.job, attempt.turn)[:1]:
                self._divergence = Divergence(files, attempt.batch.metric_name)
        self._stall: Optional[alerts.Stall] = None
        self._has_looked = False
        self._is_silent, self._said = False, (False, False, [-1])
        self.due = start["uptime"] + FIRST_AFTER

    def look(self) -> Optional[Outcome]:
        """Returns the job's outcome, if it is to end. No fault of ours may end it."""
        now, stall = time.monotonic(), self._guard["stall"]
        if now < self.due:
            return None
        if self._has_looked and now > self.due + _LATE:  # We were suspended, and as a rule the job with us.
            self._silence.since += now - self.due
        self._has_looked = True
        self.due = now + min(max((now - self._start["uptime"]) / 10, 1.0), _LONGEST_PAUSE, (stall or math.inf) / 4)
        try:
            self._meter.look()
            return None if self._attempt.is_guest else self._diverged() or self._stalled(now)
        except (OSError, records.Refusal):
            return None
        except Exception as error:
            bugs.note(self._attempt.batch.folder, "guard of a run", error)
            self.due = math.inf
            return None

    def finish(self, has_succeeded: bool) -> Optional[Outcome]:
        """A job that has ended with NaN fails too, so that its state does not hang on when we last looked."""
        self._meter.write()
        if self._divergence and has_succeeded:
            time.sleep(0.01)  # For the log's copier.
            return self._diverged(is_last=True)
        return None

    def _diverged(self, is_last: bool = False) -> Optional[Outcome]:
        if not self._divergence:
            return None
        attempt = self._attempt
        seen = stacks.notes(stacks_path(attempt.batch, attempt.job, attempt.part))["rank"]
        ranks = max(len(attempt.ranks), len({rank for rank, _ in seen.values()}), len(attempt.part["gpus"]))
        name = self._divergence.look(is_last, ranks, in_log=1 if attempt.has_ranks else ranks)
        reason = f"{name} was NaN or infinite in three reports in a row"
        return Outcome("failed", reason, "nan-loss") if name else None

    def _stalled(self, now: float) -> Optional[Outcome]:
        attempt, silence, stall = self._attempt, self._silence, self._guard["stall"]
        limit = stall or (math.inf if attempt.batch.request["console"] else silence.unusual_after())
        if self._progress.has_spoken():
            silence.end(now)
        elif now - silence.since >= limit:
            last = now - self._progress.seconds_since_other_signs()
            if last > silence.since + 1:
                silence.end(last)
        self._is_silent = now - silence.since >= limit
        if not (stall and self._is_silent):
            self._stall = None
        elif not self._stall:
            found = self._stacks()
            if self._progress.has_spoken():  # Only now, or the others' word was on its way.
                silence.end(time.monotonic())
                return None
            self._stall = alerts.Stall(seconds=stall, stacks=found, stragglers=stacks.stragglers(found))
            alerts.keep_stall(attempt.batch, attempt.job, attempt.number, self._stall)
            telling.of_stall(attempt)
            if self._guard["fails_on_stall"]:
                return Outcome("failed", f"stalled: it {alerts.in_words(self._stall)}", "stalled")
        self._alert(now)
        return None

    def _stacks(self) -> List[Stack]:
        attempt, path = self._attempt, progress.guests_path(self._attempt, "stacks")
        records.discard(path)
        processes.send([self._start["pid"]] if attempt.gang else [], STACK_SIGNAL)
        found = stacks_of(attempt.batch, attempt.job, [attempt.part])
        lines: List[str] = []
        deadline = time.monotonic() + _FOR_GUESTS
        while len(lines) < len(attempt.hosts) - 1 and time.monotonic() < deadline:
            time.sleep(0.05)
            with contextlib.suppress(FileNotFoundError), open(path) as file:
                lines = [line for line in file if line.endswith("\n")]
        found += [rank for line in lines for rank in json.loads(line)]
        return stacks.by_rank(found)

    def _alert(self, now: float) -> None:
        idle = {gpu: since for gpu, since in self._meter.idle_since.items() if now - since >= _IDLE_FOR}
        state, attempt, to_date = (bool(self._stall), self._is_silent, sorted(idle)), self._attempt, time.time() - now
        if state != self._said:
            found = Alerts(
                is_stalled=bool(self._stall),
                silent=self._silence.since + to_date if self._is_silent else None,
                stragglers=self._stall["stragglers"] if self._stall else [],
                idle=max(idle.values()) + to_date if idle else None,
                idle_gpus=sorted(idle),
            )
            alerts.store(attempt.batch, attempt.job, attempt.turn, found if any(state) else None)
            self._said = state
