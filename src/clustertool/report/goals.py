"""Which metrics count, whether each is better high or low, and each job's value of it."""

from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from ..errors import UsageError
from ..queue import ranking
from ..queue.job import Job
from ..queue.manifest import Extremes
from ..queue.ranking import GOALS
from .values import finite

_NEAREST = 5


class Goals(NamedTuple):
    """`stated` come from --goal and from the sweeps. `summaries` are the program's, by a name or a pattern."""

    stated: Mapping[str, str]
    summaries: Mapping[str, str]

    def of(self, name: str | None) -> str | None:
        return name and (self.stated.get(name) or self.programs(name) or ranking.goal_by_name(name))

    def programs(self, name: str) -> str | None:
        patterns = (way for pattern, way in self.summaries.items() if fnmatchcase(name, pattern))
        return GOALS.get(self.summaries.get(name) or next(patterns, ""))

    def is_guessed(self, name: str) -> bool:
        return name not in self.stated and not self.programs(name)

    def direction(self, name: str) -> str:
        """In words, with where it comes from unless the user said it."""
        text = ranking.direction(name, self.of(name)) or ""
        if not self.of(name):
            return f"{name}: ct cannot tell whether higher or lower is better. Add --goal min or --goal max"
        return f"{text}, to judge by its name. If not, add --goal" if self.is_guessed(name) else text

    def at_best(self, job: Job, extremes: Extremes | None) -> Job:
        """A metric whose goal is unknown keeps its last value. With no `extremes`, the others have none."""
        found = dict(job.metrics)
        for name, last in job.metrics.items():
            if extremes and (goal := self.of(name)):
                best = extremes["max" if goal == "maximize" else "min"].get(name)
                found[name] = last if finite(best) is None else best
            elif not extremes and self.of(name):
                del found[name]
        return job._replace(metrics=found)


def likeliest_first(jobs: Sequence[Job], names: Iterable[str], params: Iterable[str]) -> list[str]:
    """For work that names no metric: the numbers that are results, and not counters or settings printed again."""
    settings = set(params)
    found = [
        name
        for name in names
        if not ranking.is_counter(name)
        and name not in settings
        and any(finite(job.metrics.get(name)) is not None for job in jobs)
    ]
    return sorted(found, key=lambda name: not ranking.goal_by_name(name))


def check_reported(name: str, jobs: Sequence[Job], reported: Sequence[str]) -> None:
    if name not in reported and (reported or any(job.has_ended for job in jobs)):
        if "," in name and all(one.strip() in reported for one in name.split(",")):
            raise UsageError("give each name a flag of its own: --metric " + " --metric ".join(name.split(",")))
        yet = "" if all(job.has_ended for job in jobs) else " yet"
        raise UsageError(f'--metric: no trial has reported "{name}"{yet}. {nearest(name, reported)}')


def nearest(name: str, reported: Sequence[str]) -> str:
    import difflib

    def distance(other: str) -> tuple[bool, float]:
        one, two = name.lower(), other.lower()
        return one not in two and two not in one, -difflib.SequenceMatcher(None, one, two).ratio()

    if not reported:
        return f"Print {name}=0.25, wandb.log it, or append JSON lines to $CT_METRICS_FILE"
    return f"The nearest names are: {', '.join(sorted(reported, key=distance)[:_NEAREST])}"
