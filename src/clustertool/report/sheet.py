"""Choose, order and group the trials of any sweeps and single jobs."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ..errors import UsageError, suggestion
from ..host.state import plan
from ..host.state.codes import ENDED
from ..host.state.schema import Values
from ..queue import ranking
from ..queue.job import Job
from ..queue.manifest import Manifest
from ..queue.ranking import GOALS, Column
from ..queue.work import EARLY
from ..sweep.grid import identity
from . import conditions, goals, inference
from .query import Query as Query
from .values import ABSENT, finite, in_order

FIGURES = ("mean", "std", "count", "missing", "unfinished", "diverged")

_STATES = ("queued", "running", *ENDED, EARLY)
_STATE, _ID, _TIME = Column("job", "state"), Column("job", "id"), Column("job", "seconds")


class Group(NamedTuple):
    """`missing` trials have no finite value. `unfinished` ones have, and are in the mean, but did not succeed.

    A trial that has `diverged` may be either, too.
    """

    params: Values
    values: list[float]
    missing: int
    unfinished: int
    trials: list[str]
    diverged: int = 0

    def figures(self) -> dict[str, float | None]:
        import statistics  # Late, since `ct sweep` imports this file too.

        mean = statistics.mean(self.values) if self.values else None
        try:
            std = statistics.stdev(self.values) if len(self.values) > 1 else None
        except OverflowError:
            std = None
        counts = (len(self.values), self.missing, self.unfinished, self.diverged)
        return dict(zip(FIGURES, (mean, std, *counts), strict=True))


class Sheet:
    """`declared` are the sweep file's parameters, which a Bayesian trial lacks until it starts.

    `jobs` has all by id, with their metrics as `summary` asks and the parameters that their commands show. `named` are
    the metrics that the user or the sweeps name. `metric` is the first of those, or else a likely one. `goal` is None
    unless the trials are ranked by it and its goal is known; `goals` knows that of any metric. remarks.py has what
    must be said beside the figures.
    """

    def __init__(
        self,
        jobs: list[Job],
        metric: str | None,
        goal: str | None,
        query: Query,
        declared: Iterable[str] = (),
        records: Sequence[Manifest] = (),
    ) -> None:
        self.query, self.records, self.total, self.summary = query, records, len(jobs), query.summary or "last"
        self._read_params(jobs, list(declared))
        stated = [(metric, goal), *((record.metric, record.goal) for record in records)]
        self._read_metrics([(name, way) for name, way in stated if name])
        self.is_ranked = bool(self.named or query.goals or query.group_over or self.summary == "best")
        self.goal = self.goals.of(self.metric) if self.is_ranked else None
        everything = ranking.best_first(list(self.jobs.values()), self.metric if self.is_ranked else None, self.goal)
        self.over = [self._parameter(name) for name in query.group_over]
        if self.over:
            self._tell_apart()
        self.columns = ranking.columns(self.params, self.metrics, everything)
        self._names = {"time": _TIME, "diverged": Column("job", "diverged")} | self.columns  # As the table calls it.
        self.asked_about: list[Column] = []
        self.ranked = self._chosen(everything)
        # One trial alone would have nothing that varies.
        self.constant = self._constant(self.ranked if len(self.ranked) > 1 else everything)
        self.varying = [key for key in self.params if key not in self.constant]
        self.groups = self._grouped() if self.over else []
        self.trials = self.ranked
        if query.reverse and not query.sort:
            self.trials, self.groups = self.trials[::-1], self.groups[::-1]
        for name in reversed(query.sort):  # Ties keep their order, so the first name decides.
            self._sort(name, query.reverse)

    @classmethod
    def of(cls, records: Sequence[Manifest], query: Query) -> "Sheet":
        jobs: dict[str, Job] = {}
        for added, job in ((one.arguments.get(job.id), job) for one in records for job in one.jobs):
            if job.id not in jobs or _progress(job) > _progress(jobs[job.id]):  # A fetched folder may be outdated.
                jobs[job.id] = inference.overridden(job, added) if added else job
        declared = dict.fromkeys(name for record in records for name in record.parameters)
        return cls(list(jobs.values()), None, None, query, declared, records)

    def value(self, job: Job, column: Column, absent: Any = ABSENT) -> Any:
        return column.of(job, self._params[job.id], absent)

    def params_of(self, job: Job) -> Values:
        return self._params[job.id]

    def shown_metrics(self, most: int) -> list[str]:
        """With --metric, those. Otherwise the named and the likeliest, up to `most`. And any asked about."""
        others = [] if self.query.metrics else [*dict.fromkeys([*self.named, *self.likely, *self.metrics])][:most]
        asked = [column.key for column in self.asked_about if column.kind == "metric"]
        return list(dict.fromkeys([*self.named, *others, *asked]))

    def group_of(self, trials: list[str], metric: str | None, params: Values) -> Group:
        jobs = [self.jobs[one] for one in trials]
        found = [(job, value) for job in jobs if (value := finite(job.metrics.get(metric or ""))) is not None]
        unfinished = sum(job.state != "succeeded" for job, _ in found)
        values = [float(value) for _, value in found]
        diverged = len([job for job in jobs if job.diverged])
        return Group(params, values, len(jobs) - len(found), unfinished, trials, diverged)

    def further(self, group: Group) -> dict[str, Group]:
        """The same trials, for each named metric after the first."""
        return {name: self.group_of(group.trials, name, group.params) for name in self.named[1:]}

    def _read_params(self, jobs: list[Job], declared: list[str]) -> None:
        searches = set(map(inference.work_of, [job for job in jobs if job.params] or (jobs if declared else [])))
        self._undrawn = {job.id for job in jobs if not job.params and inference.work_of(job) in searches}
        self._inferred = inference.params([job for job in jobs if job.id not in self._undrawn])
        self.jobs = {
            job.id: job._replace(params=job.params | more) if (more := self._inferred.get(job.id)) else job
            for job in jobs
        }
        self._params = {job.id: ranking.flat(job.params) for job in self.jobs.values()}
        self.params = list(dict.fromkeys(key for one in self._params.values() for key in one) or declared)

    def _read_metrics(self, stated: list[tuple[str, str | None]]) -> None:
        jobs, query = list(self.jobs.values()), self.query
        self.reported = ranking.metric_names(jobs, None)
        for name in (name for name in query.metrics if name not in dict(stated)):
            goals.check_reported(name, jobs, self.reported)
        self.named = list(dict.fromkeys(query.metrics or dict(stated)))
        self.metrics = list(dict.fromkeys([*self.named, *self.reported]))
        self.likely = goals.likeliest_first(jobs, self.reported, self.params)
        self.metric = next(iter(self.named or self.likely), None)
        self.goals = self._goals(stated)
        for name in self.named if query.metrics else []:
            for job in jobs:
                if job.has_ended and name in job.metrics and plan.has_diverged(job.metrics, name):
                    self.jobs[job.id] = job._replace(diverged=True)
        if self.summary == "best" and self.metric:
            if not self.goals.of(self.metric):
                raise UsageError(f"--summary best: {self.goals.direction(self.metric)}")
            extremes = {
                job.id: record.extremes.get(job.id)
                for record in reversed(self.records)
                for job in record.jobs
                if _progress(job) == _progress(self.jobs[job.id])
            }
            self.jobs = {key: self.goals.at_best(job, extremes.get(key)) for key, job in self.jobs.items()}

    def _goals(self, stated: list[tuple[str, str | None]]) -> goals.Goals:
        names = self.query.metrics or [self.metric or ""]
        if len(self.query.goals) > len(names):
            raise UsageError("--goal stands more often than --metric. Write them in pairs: --metric acc --goal max")
        given = {name: GOALS[way] for name, way in zip(names, self.query.goals, strict=False)}
        found: dict[str, str] = {}
        for name, way in stated:
            if way and found.setdefault(name, way) != way and name in self.named and name not in given:
                advice = f"Choose with --metric {name} --goal min, or max"
                raise UsageError(f'one of these sweeps minimizes "{name}", and another maximizes it. {advice}')
        summaries = {key: way for one in self.records for key, way in one.summaries.items()}
        return goals.Goals(found | given, summaries)

    def _tell_apart(self) -> None:
        """Before grouping: a seed in a folder's name parts no group, but a second run of the same seed does."""
        for name in {name for one in self._inferred.values() for name in one} - set(self.over):
            for over in self.over:
                texts = {key: one[name] for key, one in self._params.items() if name in self._inferred.get(key, ())}
                texts = {key: text for key, text in texts.items() if isinstance(text, str)}
                seeds = {key: self._params[key].get(over) for key in texts}
                for key, text in inference.masked(texts, over, seeds).items():
                    self._params[key][name] = text
        jobs = [job for job in self.jobs.values() if job.id not in self._undrawn]
        names = {job.sweep: job.name for job in jobs if job.sweep}
        is_clear = len(set(names.values())) == len(names)
        marks = {
            "sweep": {job.id: job.sweep and (job.name if is_clear else job.sweep) for job in jobs},
            "code": {job.id: job.code and job.code[:8] for job in jobs},
        }
        for name, by_id in marks.items():
            if any(len({by_id[job.id] for job in same}) > 1 for same in self.alike(jobs, self.params)):
                self.params.append(key := inference.free_name(name, self.params))
                for one in filter(by_id.get, by_id):
                    self._params[one][key] = by_id[one]

    def alike(self, jobs: Iterable[Job], keys: list[str]) -> list[list[Job]]:
        """Sorted into those with the same values for these parameters."""
        members: dict[tuple[object, ...], list[Job]] = {}
        for job in (job for job in jobs if job.id not in self._undrawn):
            params = self._params[job.id]
            members.setdefault(tuple(identity(params.get(key, ABSENT)) for key in keys), []).append(job)
        return list(members.values())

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
        known = [self._params[job.id] for job in trials if job.id not in self._undrawn]
        return {
            key: value
            for key, value in (known[0] if known else {}).items()
            if all(identity(one.get(key, ABSENT)) == identity(value) for one in known)
        }

    def _grouped(self) -> list[Group]:
        groups = []
        for jobs in self.alike(self.ranked, [key for key in self.params if key not in self.over]):
            params = {key: value for key, value in self._params[jobs[0].id].items() if key not in self.over}
            groups.append(self.group_of([job.id for job in jobs], self.metric, params))
        sign = -1 if self.goal == "maximize" else 1
        # As among trials, a value that is not final ranks below those that are.
        return sorted(
            groups,
            key=lambda one: (
                not one.values,
                bool(one.diverged),
                bool(one.unfinished),
                sign * (one.figures()["mean"] or 0),
            ),
        )

    def _sort(self, name: str, reverse: bool) -> None:
        if self.over and name in FIGURES and name not in self.params:
            self.groups = in_order(self.groups, lambda group: group.figures()[name], reverse)
            return
        column = self._column("--sort", name, FIGURES if self.over else ())
        places = {key: place for place, key in enumerate(self.jobs)}
        self.trials = in_order(
            self.trials, lambda job: places[job.id] if column == _ID else self.value(job, column), reverse
        )
        if column == Column("metric", self.metric or ""):
            self.groups = in_order(self.groups, lambda group: group.figures()["mean"], reverse)
        elif column.kind == "metric" and column.key in self.named:
            self.groups = in_order(
                self.groups, lambda group: self.further(group)[column.key].figures()["mean"], reverse
            )
        elif column.kind == "param" and column.key not in self.over:
            self.groups = in_order(self.groups, lambda group: group.params.get(column.key), reverse)
        elif self.over:
            names = [*(key for key in self.params if key not in self.over), *FIGURES]
            raise UsageError(f'--sort: a group has no one "{name}". Use one of: {", ".join(names)}')


def _progress(job: Job) -> tuple[int, bool, bool]:
    return job.attempt, job.has_ended, job.state != "queued"
