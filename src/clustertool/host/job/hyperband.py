"""Stop a trial that is behind the others, by W&B's rule. Each trial's supervisor judges its own."""

import contextlib
import time
from typing import Callable, List, Optional

from ..metrics import places
from ..search import history
from ..state.schema import Hyperband
from .attempt import Attempt, Outcome
from .metrics import Curve

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.01, 5.0


def behind_at(rule: Hyperband, losses: List[float], at_rung: Callable[[int], List[float]]) -> Optional[int]:
    """The rung at which a trial with these reports is to stop, if any."""
    rung = max((one for one in rule["rungs"] if one <= len(losses)), default=None)
    rivals = sorted(at_rung(rung)) if rung else []
    if not rung or not rivals:
        return None
    own = losses[rung - 1] if rule["strict"] else min(losses)
    return rung if own > rivals[int(1.0 / rule["eta"] * len(rivals))] else None


class Judge:
    def __init__(self, attempt: Attempt) -> None:
        metric = attempt.batch.request["metric"]
        rule = metric.get("hyperband") if metric else None
        assert metric and rule
        self._batch, self._job, self._metric, self._rule = attempt.batch, attempt.job, metric, rule
        self._curve = Curve(places.attempts(attempt.batch, attempt.job, attempt.turn)[0][0], metric["name"])
        self._count, self._sign = 0, 1
        self._began = self._judged = time.monotonic()

    def pause(self) -> float:
        """Looking late costs a trial a hundredth of its time."""
        return min(max((time.monotonic() - self._began) / 100, _SHORTEST_PAUSE), _LONGEST_PAUSE)

    def look(self) -> Optional[Outcome]:
        """Record the rungs that the trial has passed. Returns its outcome, if it is to stop."""
        # A rung is noted for good, so a number that may be only half printed must wait.
        rule, values = self._rule, self._curve.values(only_whole_lines=True)
        # A file lags behind the log, and may have a value for each step where that has one for each epoch.
        sign = history.OF_FILES if self._curve.is_from_a_file else 1
        self._count, self._sign = self._count if sign == self._sign else 0, sign
        passed = [rung for rung in rule["rungs"] if self._count < rung <= len(values)]
        self._count = len(values)
        # The others' results may yet turn against it.
        if not passed and time.monotonic() < self._judged + 10 * self.pause():
            return None
        self._judged = time.monotonic()
        losses = [history.loss(self._metric, value) or 0.0 for value in values]
        with contextlib.suppress(OSError):
            for rung in passed:
                history.note_rung(self._batch, sign * rung, self._job, losses[rung - 1])
            last = behind_at(rule, losses, lambda rung: history.at_rung(self._batch, sign * rung))
            # A trial that has got as far as those that succeeded is only saving its work.
            if last and len(values) not in history.at_rung(self._batch, history.LENGTHS):
                lag = f"{self._metric['name']} was {values[last - 1]:.6g} at report {last}"
                return Outcome("stopped", f"stopped early by hyperband: {lag}", "behind")
        return None

    def finish(self) -> None:
        """For a trial that has succeeded."""
        time.sleep(0.01)  # For the log's copier.
        self._curve.search()
        self.look()
        with contextlib.suppress(OSError):
            history.note_rung(self._batch, history.LENGTHS, self._job, self._count)
