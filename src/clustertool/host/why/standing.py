"""Set aside what a job lived through: earlier attempts, caught exceptions, and the launcher's own tidying up."""

import re
from typing import List, Optional, Tuple

from ..state.codes import Cause
from .errors import GOES_ON, OPTIONAL
from .findings import GOING_ON, HUP, INT, KILL, TERM, Death, Error, Findings, Place

# The surest first: submitit takes any early signal for a preemption.
ENDINGS: Tuple[Cause, ...] = ("node-failure", "time-limit", "preempted")


class Standing:
    """What is left of one log's findings."""

    def __init__(self, log: Findings, has_failed: bool) -> None:
        self.log = log
        since = _last_restart(log)
        errors = [error for error in log.errors if error.place.order > since]
        deaths = [death for death in log.deaths if death.place.order > since and death.code]
        deaths = [death for death in deaths if death.reporter != "shell" or not self.is_outlived(death.place)]
        self.endings = [error for error in errors if error.cause in ENDINGS and not error.is_hint]
        self.hints = [error for error in errors if error.is_hint]
        raised = [error for error in errors if not error.is_hint and error.cause not in ENDINGS]

        self.stop = _stop(deaths, raised, self.endings)
        ends = [ending.place.order for ending in self.endings] + ([self.stop.place.order] if self.stop else [])
        end = min(ends, default=float("inf"))
        self.deaths = _natural(log, [death for death in deaths if death.place.order < end])
        self.ooms = [error for error in raised if error.cause == "host-oom" and error.rule.is_fatal]
        raised = [error for error in raised if error.place.order < end and error not in self.ooms]
        self.errors = [error for error in raised if _is_sure(error) or not self.is_outlived(error.place)]
        if not self.errors and (has_failed or any(death.code == 1 for death in self.deaths)):
            # Other ranks may print on for a while. But what was missing at the start was done without.
            late = [error for error in raised[-1:] if error.place.progress or error.cause not in OPTIONAL]
            self.errors = [error for error in late if log.progress - error.place.progress < 100]
            self.errors = self.errors if all(death.code == 1 for death in self.deaths) else []

    def ended_at(self) -> str:
        """When its launcher saw the first failure, in a form that sorts. A log that does not say comes last."""
        return min((death.time for death in self.deaths if death.time), default="~")

    def is_outlived(self, place: Place) -> bool:
        return _is_outlived(self.log, place)

    def last_words(self, has_failed: bool) -> List[Error]:
        """Known messages that no exception carried, but that nothing came after."""
        if self.log.finish and not has_failed:
            return []
        end = min((death.place for death in self.deaths), key=lambda place: place.order, default=self.log.last)
        return [
            hint
            for hint in self.hints
            if end
            and hint.place.progress == self.log.progress
            and hint.cause not in ("unknown", "user-exception")
            and not (hint.cause == "rendezvous-timeout" and hint.place.progress)  # The ranks had met by then.
            and not re.search(GOES_ON, hint.message)
            and (
                re.search(r"(?i)error|fail", hint.message) or not re.search(r"['\"][,\]}]", hint.message)
            )  # A setting.
            and not re.search(r"(?i)(?<!nccl )warn|\[W|\bW\d{4} |(?<!')\binfo\b", hint.place.text)
            and (hint.cause not in OPTIONAL or end.order - hint.place.order <= (12 if has_failed else 0))
        ]


def _is_sure(error: Error) -> bool:
    # A helper that the job started may fail in these ways, and the job go on.
    return error.is_certain and not (
        error.rule.is_fatal and error.cause in (*OPTIONAL, "bad-arguments", "script-error")
    )


def _is_outlived(log: Findings, place: Place) -> bool:
    # A batch script prints "done" whatever happened, so a finish alone shows nothing.
    is_finished = log.finish is not None and log.finish.order > place.order
    return log.progress - place.progress >= (1 if is_finished else GOING_ON)


def _last_restart(log: Findings) -> int:
    """Where the last attempt begins, in a log that a requeued or restarted job added to."""
    ends = [death.place for death in log.deaths] + [error.place for error in log.errors if error.cause in ENDINGS]
    first_end = min((place.order for place in ends), default=float("inf"))
    restarts = [place for place in log.starts if place.order > first_end]
    restarts += [death.place for death in log.deaths if not death.is_final]
    return max((place.order for place in restarts if _is_outlived(log, place)), default=0)


def _stop(deaths: List[Death], raised: List[Error], endings: List[Error]) -> Optional[Death]:
    """A signal to the whole job, unless Slurm sent it because a task had already failed."""
    failed = [
        death.place.order for death in deaths if death.reporter != "outside" and -death.code not in (TERM, HUP, INT)
    ]
    stops = [death for death in deaths if death.reporter == "outside"]
    return stops[0] if stops and stops[0].place.order < min(failed, default=float("inf")) else None


def _natural(log: Findings, deaths: List[Death]) -> List[Death]:
    """Those that nobody brought about because of another."""
    kept: List[Death] = []
    for death in deaths:
        is_ended = -death.code in (TERM, KILL, HUP, INT)
        if death.reporter == "outside" or (is_ended and death.speaker.pid in log.stopped):
            continue
        is_tidying = death.reporter in ("srun", "shell", "wrapper") and "Out Of Memory" not in death.place.text
        if not (is_ended and is_tidying and any(one.code != 1 or one.is_root or -death.code != KILL for one in kept)):
            kept.append(death)
    return kept
