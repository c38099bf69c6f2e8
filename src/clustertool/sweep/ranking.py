"""Order a sweep's trials, best first."""

import math
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from ..pool.job import Job

_FIXED = ("id", "state", "host", "exit_code", "attempt", "seconds")


class Column(NamedTuple):
    """`kind` is job, metric or param."""

    kind: str
    key: str

    def of(self, job: Job, flat_params: dict[str, Any], absent: Any = None) -> Any:
        if self.kind == "job":
            value = getattr(job, self.key)
            return absent if value is None else value
        return (flat_params if self.kind == "param" else job.metrics).get(self.key, absent)


def score(job: Job, metric: str | None) -> float | None:
    value = job.metrics.get(metric or "")
    try:
        number = math.nan if value is None else float(value)
    except (ValueError, OverflowError):
        return None
    return None if math.isnan(number) else number


def best_first(jobs: list[Job], metric: str | None, goal: str | None) -> list[Job]:
    """A trial that did not succeed ranks below all that did, however good its last value. No value ranks last."""
    sign = -1 if goal == "maximize" else 1

    def rank(job: Job) -> tuple[bool, bool, float, int]:
        value = score(job, metric)
        return value is None, job.state != "succeeded", sign * (value or 0), job.number

    return sorted(jobs, key=rank)


def flat(params: dict[str, Any], above: str = "") -> dict[str, Any]:
    found = {}
    for key, value in params.items():
        found.update(flat(value, f"{above}{key}.") if isinstance(value, dict) and value else {above + key: value})
    return found


def columns(params: Collection[str], metrics: Iterable[str]) -> dict[str, Column]:
    """By heading. A name that is taken gets `param.` or `metric.` before it."""
    return (
        {key: Column("job", key) for key in _FIXED[:2]}
        | {f"metric.{key}" if key in _FIXED or key in params else key: Column("metric", key) for key in metrics}
        | {f"param.{key}" if key in _FIXED else key: Column("param", key) for key in params}
        | {key: Column("job", key) for key in _FIXED[2:]}
    )


def is_counter(name: str) -> bool:
    """Whether a reported number only says how far the job has come."""
    return name in ("step", "epoch", "iter", "iteration", "global_step") or name.startswith("_")


def metric_names(trials: list[Job], metric: str | None) -> list[str]:
    return list(dict.fromkeys([*filter(None, [metric]), *(key for job in trials for key in job.metrics)]))


def rows(trials: list[Job], metric: str | None) -> list[dict[str, Any]]:
    """Every row has every column."""
    params = [flat(job.params) for job in trials]
    table = columns(dict.fromkeys(key for one in params for key in one), metric_names(trials, metric))
    return [
        {heading: column.of(job, values) for heading, column in table.items()}
        for job, values in zip(trials, params, strict=True)
    ]
