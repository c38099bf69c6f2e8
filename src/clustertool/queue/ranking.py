"""Order a sweep's trials, best first, and say what could make that order mislead."""

import functools
import math
import re
from collections.abc import Collection
from typing import Any, NamedTuple

from ..host.metrics.reports import counter
from ..host.state.schema import Values
from ..sync.mirror import some
from .job import Job

GOALS = {"min": "minimize", "max": "maximize", "minimize": "minimize", "maximize": "maximize"}

_FIXED = ("id", "state", "host", "exit_code", "attempt", "seconds")
_LOWER_IS_BETTER = {
    *("loss", "losses", "error", "err", "mse", "rmse", "mae", "mape", "nll", "perplexity", "ppl", "bpc", "bpd", "bpb"),
    *("wer", "cer", "fid", "cost", "regret", "latency"),
}
_HIGHER_IS_BETTER = {
    *("acc", "accuracy", "score", "reward", "return", "auc", "auroc", "f1", "precision", "recall", "bleu", "rouge"),
    *("iou", "miou", "dice", "psnr", "ssim", "r2"),
}
_CHANGE_THE_SENSE = {"neg", "negative", "scale", "weight", "std", "var", "drop", "gap", "time", "step", "epoch"}
_SHARED = (
    "{paths} was written to meanwhile. It is linked from the project folder on {host}, so all jobs there share it, and "
    '`fetch` does not bring it. To give each job its own, list it in "sync.no_link"'
)


class Column(NamedTuple):
    """`kind` is job, metric or param."""

    kind: str
    key: str

    def of(self, job: Job, flat_params: Values, absent: Any = None) -> Any:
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
    return number if math.isfinite(number) else None


def best_first(jobs: list[Job], metric: str | None, goal: str | None) -> list[Job]:
    """However good its value, a trial ranks lower if it did not succeed, and lower still if it diverged.

    Those with no finite value come last.
    """
    sign = -1 if goal == "maximize" else 1

    def rank(job: Job) -> tuple[bool, bool, bool, float]:
        value = score(job, metric)
        is_spoilt = value is not None and bool(job.diverged)
        return value is None, is_spoilt, job.state != "succeeded", sign * (value or 0)

    return sorted(jobs, key=rank)


@functools.cache
def goal_by_name(metric: str) -> str | None:
    """None unless the name leaves no doubt."""
    pieces = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", metric) + re.findall(r"[a-zA-Z\d]+", metric)
    words = {word.lower() for word in pieces}
    if metric.endswith(("_step", "_epoch")):  # Lightning's two forms of one metric.
        return goal_by_name(metric.rpartition("_")[0])
    is_low, is_high = bool(words & _LOWER_IS_BETTER), bool(words & _HIGHER_IS_BETTER)
    return None if is_low == is_high or words & _CHANGE_THE_SENSE else "minimize" if is_low else "maximize"


def direction(metric: str | None, goal: str | None) -> str | None:
    return metric and f"{metric}: {'higher' if goal == 'maximize' else 'lower'} is better"


def cautions(jobs: list[Job]) -> list[str]:
    """Why these jobs' results may not be what they seem, or not comparable."""
    ids: dict[str, list[str]] = {}
    for job in jobs:
        changed = job.from_host["changed"] if job.from_host else []
        shared = [_SHARED.format(paths=some(changed), host=job.host)] if changed else []
        for text in [*(job.warnings or ()), *shared]:
            ids.setdefault(text, []).append(job.id)
    found = [f"{some(sorted(ids[text], key=lambda one: (len(one), one)))}: {text}" for text in ids]
    # What the jobs themselves wrote to is told above.
    written = {path for job in jobs if job.from_host for path in job.from_host["changed"]}
    got = {(job.host or "", str(job.from_host["added"])): job.from_host["added"] for job in jobs if job.from_host}
    by_sides: dict[str, list[str]] = {}
    for path in sorted({path for added in got.values() for path in added} - written):
        hosts: dict[str | None, set[str]] = {}
        for (host, _), added in got.items():
            hosts.setdefault(added.get(path), set()).add(host)
        sides = sorted({", ".join(sorted(names)) for names in hosts.values()})
        where = f"differs between {' / '.join(sides)}" if len(sides) > 1 else f"changed on {sides[0]} between trials"
        by_sides.setdefault(where, []).extend([path] if len(hosts) > 1 else [])
    differences = [f"{some(paths)} {where}" for where, paths in by_sides.items() if paths]
    if differences:
        found.append(f"the trials did not all get the same files from their hosts: {'; '.join(differences[:5])}")
    return found


def flat(params: Values, above: str = "") -> Values:
    found = {}
    for key, value in params.items():
        found.update(flat(value, f"{above}{key}.") if isinstance(value, dict) and value else {above + key: value})
    return found


def columns(params: Collection[str], metrics: Collection[str], jobs: Collection[Job]) -> dict[str, Column]:
    """By heading. A name that is taken gets `param.`, `metric.` or `job.` before it."""
    more = ["diverged"] * any(job.metrics for job in jobs) + ["name"] * (len({job.name for job in jobs}) > 1)
    return (
        {key: Column("job", key) for key in _FIXED[:2]}
        | {f"metric.{key}" if key in _FIXED or key in params else key: Column("metric", key) for key in metrics}
        | {f"param.{key}" if key in _FIXED else key: Column("param", key) for key in params}
        | {key: Column("job", key) for key in _FIXED[2:]}
        | {f"job.{key}" if key in params or key in metrics else key: Column("job", key) for key in more}
    )


def is_counter(name: str) -> bool:
    """Whether a reported number only says how far the job has come."""
    return bool(counter(name)) or name.startswith("_")


def metric_names(trials: list[Job], metric: str | None) -> list[str]:
    return list(dict.fromkeys([*filter(None, [metric]), *(key for job in trials for key in job.metrics)]))


def rows(trials: list[Job], metric: str | None) -> list[Values]:
    """Every row has every column."""
    params = [flat(job.params) for job in trials]
    table = columns(dict.fromkeys(key for one in params for key in one), metric_names(trials, metric), trials)
    return [
        {heading: column.of(job, values) for heading, column in table.items()}
        for job, values in zip(trials, params, strict=True)
    ]
