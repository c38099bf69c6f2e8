"""Choose, order and group a sweep's trials."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ..errors import UsageError, suggestion
from ..host.state.codes import ENDED
from ..host.state.schema import Values
from ..queue import ranking
from ..queue.job import Job
from ..queue.manifest import Manifest
from ..queue.ranking import Column
from ..queue.work import EARLY
from . import conditions
from .values import ABSENT, finite, identity, in_order

FIGURES = ("mean", "std", "count", "missing", "unfinished")

_STATES = ("queued", "running", *ENDED, EARLY)
_STATE, _ID, _TIME = Column("job", "state"), Column("job", "id"), Column("job", "seconds")


class Query(NamedTuple):
    where: Sequence[str] = ()
    sort: Sequence[str] = ()
    reverse: bool = False
    group_over: Sequence[str] = ()


class Group(NamedTuple):
    """`missing` trials have no finite value. `unfinished` ones have, and are in the mean, but did not succeed."""

    params: Values
    values: list[float]
    missing: int
    unfinished: int
    trials: list[str]

    def figures(self) -> dict[str, float | None]:
        import statistics  # Late, since `ct sweep` imports this file too.

        mean = statistics.mean(self.values) if self.values else None
        try:
            std = statistics.stdev(self.values) if len(self.values) > 1 else None
        except OverflowError:
            std = None
        return dict(zip(FIGURES, (mean, std, len(self.values), self.missing, self.unfinished), strict=True))


class Sheet:
    """`declared` are the sweep file's parameters, which a Bayesian trial lacks until it starts."""

    def __init__(
        self, jobs: list[Job], metric: str | None, goal: str | None, query: Query, declared: Iterable[str] = ()
    ) -> None:
        self.goal, self.query, self.total = goal, query, len(jobs)
        everything = ranking.best_first(jobs, metric, goal)
        self._params = {job.number: ranking.flat(job.params) for job in everything}
        seen = dict.fromkeys(key for one in self._params.values() for key in one)
        self.params = list(seen or declared)
        self.metrics = ranking.metric_names(everything, metric)
        self.metric = metric or _likeliest(everything, self.metrics)
        self.columns = ranking.columns(self.params, self.metrics)
        self._names = {"time": _TIME} | self.columns  # As the table calls it.
        self.asked_about: list[Column] = []
        self.ranked = self._chosen(everything)
        # One trial alone would have nothing that varies.
        self.constant = self._constant(self.ranked if len(self.ranked) > 1 else everything)
        self.varying = [key for key in self.params if key not in self.constant]
        self.over = [self._parameter(name) for name in query.group_over]
        self.groups = self._grouped() if self.over else []
        self.trials = self.ranked
        if query.reverse and not query.sort:
            self.trials, self.groups = self.trials[::-1], self.groups[::-1]
        for name in reversed(query.sort):  # Ties keep their order, so the first name decides.
            self._sort(name, query.reverse)

    @classmethod
    def of(cls, record: Manifest, query: Query) -> "Sheet":
        return cls(record.jobs, record.metric, record.goal, query, record.parameters)

    def value(self, job: Job, column: Column, absent: Any = ABSENT) -> Any:
        return column.of(job, self._params[job.number], absent)

    def shown_metrics(self, most: int) -> list[str]:
        asked = [column.key for column in self.asked_about if column.kind == "metric"]
        return list(dict.fromkeys([*self.metrics[:most], *asked]))

    def _column(self, flag: str, name: str, also: Iterable[str] = ()) -> Column:
        kind, _, key = name.partition(".")
        column = self._names.get(name, Column(kind, key))
        if name not in self._names and (kind == "job" or column not in self.columns.values()):
            advice = suggestion(name, [*self._names, *also])
            raise UsageError(f'{flag}: there is no parameter or metric "{name}". {advice}')
        self.asked_about.append(column)
        return column

    def _parameter(self, name: str) -> str:
        for key in (name, name.removeprefix("param.")):
            if key in self.params:
                return key
        advice = suggestion(name, self.params) if self.params else "This work has none"
        raise UsageError(f'--group-over: there is no parameter "{name}". {advice}')

    def _chosen(self, trials: list[Job]) -> list[Job]:
        kept = trials
        for text in self.query.where:
            condition = conditions.parse(text, self._names)
            column = self._column("--where", condition.name)
            condition.check([self.value(job, column) for job in trials])
            if column == _STATE and condition.wanted not in _STATES:
                raise UsageError(f"--where {text}: that is no state. {suggestion(condition.wanted, _STATES)}")
            if column == _STATE and condition.wanted == EARLY:
                kept = [job for job in kept if condition.holds(EARLY if job.stopped_early else job.state)]
            else:
                kept = [job for job in kept if condition.holds(self.value(job, column))]
        return kept

    def _constant(self, trials: list[Job]) -> Values:
        known = [self._params[job.number] for job in trials if job.params]
        return {
            key: value
            for key, value in (known[0] if known else {}).items()
            if all(identity(one.get(key, ABSENT)) == identity(value) for one in known)
        }

    def _grouped(self) -> list[Group]:
        members: dict[tuple[str, ...], list[Job]] = {}
        others = [key for key in self.params if key not in self.over]
        for job in (job for job in self.ranked if job.params):
            params = self._params[job.number]
            members.setdefault(tuple(identity(params.get(key, ABSENT)) for key in others), []).append(job)
        groups = []
        for jobs in members.values():
            found = [(job, value) for job in jobs if (value := finite(job.metrics.get(self.metric or ""))) is not None]
            params = {key: value for key, value in self._params[jobs[0].number].items() if key not in self.over}
            unfinished = sum(job.state != "succeeded" for job, _ in found)
            values = [float(value) for _, value in found]
            groups.append(Group(params, values, len(jobs) - len(found), unfinished, [job.id for job in jobs]))
        sign = -1 if self.goal == "maximize" else 1
        # As among trials, a value that is not final ranks below those that are.
        return sorted(
            groups, key=lambda one: (not one.values, bool(one.unfinished), sign * (one.figures()["mean"] or 0))
        )

    def _sort(self, name: str, reverse: bool) -> None:
        if self.over and name in FIGURES and name not in self.params:
            self.groups = in_order(self.groups, lambda group: group.figures()[name], reverse)
            return
        column = self._column("--sort", name, FIGURES if self.over else ())
        self.trials = in_order(
            self.trials, lambda job: job.number if column == _ID else self.value(job, column), reverse
        )
        if column == Column("metric", self.metric or ""):
            self.groups = in_order(self.groups, lambda group: group.figures()["mean"], reverse)
        elif column.kind == "param" and column.key not in self.over:
            self.groups = in_order(self.groups, lambda group: group.params.get(column.key), reverse)
        elif self.over:
            names = [*(key for key in self.params if key not in self.over), *FIGURES]
            raise UsageError(f'--sort: a group has no one "{name}". Use one of: {", ".join(names)}')


def _likeliest(trials: list[Job], names: list[str]) -> str | None:
    """For a sweep that names no metric, the first reported number that is no counter."""
    for name in (name for name in names if not ranking.is_counter(name)):
        if any(finite(job.metrics.get(name)) is not None for job in trials):
            return name
    return None
