"""What a sweep has learnt so far, in a batch's `history/`.

    rung-R/format-1.JOB=LOSS   an empty file for each trial that has made R reports, so one listing reads a rung
    others.json                what the laptop or a courier brought from other state folders
    over.json                  why no more trials are to start

A loss is the metric, negated if it is to be maximized.
"""

import contextlib
import math
import os
from typing import Any

from ..state import records, trial
from ..state.batch import Batch
from ..state.codes import ENDED, is_early
from ..state.schema import CancelClaim, Metric, Summary, Values
from ..system.shapes import Dict, List, Optional, Tuple, TypedDict

LENGTHS = 0  # In place of a rung: how many reports each trial made that ran to its end.

_MARK = "format-1."

OF_FILES = -1  # A rung times this has the losses from event files and tables, which are compared among themselves.

Point = List[float]  # For each parameter the number of its value, or for a continuum its quantile.
Tried = Tuple[Point, Optional[float], bool]  # With its loss, and whether it is still running.


class Results(TypedDict):
    trials: Dict[str, Tried]  # By job.
    rungs: Dict[str, Dict[str, float]]  # The losses, by rung and job.


class Lessons(Results):
    """What one state folder can tell the others."""

    over: Optional[str]  # Why no more trials are to start.


def path(batch: Batch, *names: str) -> str:
    return batch.path("history", *names)


def finite(value: Any) -> Optional[float]:
    """The number that a reported value stands for, in a search and on a curve. "0.5" is one, and true is 1."""
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def loss(metric: Metric, value: Any) -> Optional[float]:
    number = finite(value)
    return -number if number is not None and metric["goal"] == "maximize" else number


def learns(request: Summary) -> bool:
    metric, search = request["metric"], request["space"]
    return bool(
        metric
        and search
        and (search["method"] == "bayes" or metric.get("hyperband") or metric.get("target") is not None)
    )


def nothing() -> Lessons:
    return Lessons(trials={}, rungs={}, over=None)


def news(lessons: Lessons, known: Lessons) -> Optional[Lessons]:
    """Add to `known`, and return what was new to it, if anything."""
    trials = {job: one for job, one in lessons["trials"].items() if list(known["trials"].get(job, ())) != list(one)}
    new = Lessons(trials=trials, rungs={}, over=None if known["over"] else lessons["over"])
    for rung, losses in lessons["rungs"].items():
        seen = known["rungs"].setdefault(rung, {})
        added = {job: loss for job, loss in losses.items() if job not in seen}
        new["rungs"].update({rung: added} if added else {})
        seen.update(added)
    known["trials"].update(trials)
    known["over"] = known["over"] or lessons["over"]
    return new if new != nothing() else None


def own(batch: Batch) -> Lessons:
    metric, search = batch.request["metric"], batch.request["space"]
    rule = metric.get("hyperband") if metric else None
    rungs = [LENGTHS, *(sign * rung for sign in (1, OF_FILES) for rung in rule["rungs"])] if rule else []
    return Lessons(
        trials=_own_trials(batch, metric) if metric and search and search["method"] == "bayes" else {},
        rungs={str(rung): _own_rung(batch, rung) for rung in rungs},
        over=why_over(batch),
    )


def trials(batch: Batch) -> List[Tried]:
    known = {**_others(batch)["trials"], **own(batch)["trials"]}
    return [known[job] for job in sorted(known, key=int)]


def at_rung(batch: Batch, rung: int) -> List[float]:
    return list({**_others(batch)["rungs"].get(str(rung), {}), **_own_rung(batch, rung)}.values())


def note_rung(batch: Batch, rung: int, job: int, value: float) -> None:
    if str(job) not in _own_rung(batch, rung):
        os.makedirs(path(batch, f"rung-{rung}"), exist_ok=True)
        os.close(os.open(path(batch, f"rung-{rung}", f"{_MARK}{job}={value!r}"), os.O_WRONLY | os.O_CREAT, 0o600))


def absorb(batch: Batch, lessons: List[Lessons]) -> None:
    """Add what `own` gave in other folders."""
    others = _others(batch)
    known = Lessons(trials=others["trials"], rungs=others["rungs"], over=None)
    for one in lessons:
        news(one, known)
        if one["over"]:
            declare_over(batch, one["over"])
    os.makedirs(path(batch), exist_ok=True)
    records.replace(path(batch, "others.json"), Results(trials=known["trials"], rungs=known["rungs"]))


def conclude(batch: Batch, job: int, metrics: Values) -> None:
    """Call this for a trial that has succeeded, before its end is out, and so before the next one can start."""
    metric = batch.request["metric"]
    target = metric.get("target") if metric else None
    if metric and target is not None:
        reached = loss(metric, metrics.get(metric["name"]))
        if reached is not None and reached <= (loss(metric, target) or 0):
            declare_over(batch, f"{batch.job_id(job)} reached the target of {target:g}")


def declare_over(batch: Batch, why: str) -> None:
    claim = CancelClaim(kind="cancel", state="stopped", reason=f"stopped early: {why}", ending="needless", why_over=why)
    with contextlib.suppress(OSError):  # On a full disk, the outcome matters more.
        os.makedirs(path(batch), exist_ok=True)
        records.publish(path(batch, "over.json"), claim)


def why_over(batch: Batch) -> Optional[str]:
    claim = records.read_cache(path(batch, "over.json"), CancelClaim)
    return claim["why_over"] if claim else None


def drop_needless(batch: Batch) -> List[int]:
    """Once the sweep is over, cancel the trials that have never run."""
    if not os.path.exists(path(batch, "over.json")):
        return []
    rows = [row for row in batch.ledger.queue() if row["attempt"] == 1]
    batch.cancel(rows, path(batch, "over.json"))
    return [row["job"] for row in rows]


def _others(batch: Batch) -> Results:
    return records.read_cache(path(batch, "others.json"), Results) or Results(trials={}, rungs={})


def _own_trials(batch: Batch, metric: Metric) -> Dict[str, Tried]:
    found = {}
    for job, row in batch.ledger.rows.items():
        point = trial.read(batch.job_path(job)).get("point")
        counts = row["state"] == "succeeded" or is_early(row.get("ending"))
        # A trial that the user stopped, or that was lost, says nothing of its values.
        if point is not None and (counts or row["state"] in ("failed", "running", "queued")):
            value = row.get("metrics", {}).get(metric["name"]) if counts else None
            found[str(job)] = point, loss(metric, value), row["state"] not in ENDED
    return found


def _own_rung(batch: Batch, rung: int) -> Dict[str, float]:
    try:
        names = os.listdir(path(batch, f"rung-{rung}"))
    except FileNotFoundError:
        return {}
    pairs = (name[len(_MARK) :].split("=") for name in names if name.startswith(_MARK))
    return {job: float(value) for job, value in pairs}
