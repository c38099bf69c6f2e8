"""What a sweep has learnt so far, in a batch's `history/`.

    rung-R/format-1.JOB=LOSS   an empty file for each trial that has made R reports, so one listing reads a rung
    others.json                what the watching laptop brought from other state folders
    over.json                  why no more trials are to start

A loss is the metric, negated if it is to be maximized.
"""

import contextlib
import math
import os
from typing import Any, Dict, List, Optional

from ..state import records, trial
from ..state.batch import Batch
from ..state.ledger import EARLY, ENDED
from ..state.records import Record

LENGTHS = 0  # In place of a rung: how many reports each trial made that ran to its end.

_MARK = "format-1."


def path(batch: Batch, *names: str) -> str:
    return batch.path("history", *names)


def loss(metric: Record, value: Any) -> Optional[float]:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return (-number if metric["goal"] == "maximize" else number) if math.isfinite(number) else None


def own(batch: Batch) -> Record:
    """`trials` has [point, loss, is running] by job, and `rungs` the losses by rung and job."""
    metric, trials = batch.request["metric"], {}
    for job, row in batch.ledger.rows.items() if batch.request["space"]["method"] == "bayes" else []:
        point = trial.read(batch.job_path(job)).get("point")
        counts = row["state"] == "succeeded" or (row.get("reason") or "").startswith(EARLY)
        # A trial that the user stopped, or that was lost, says nothing of its values.
        if point is not None and (counts or row["state"] in ("failed", "running", "queued")):
            value = row.get("metrics", {}).get(metric["name"]) if counts else None
            trials[str(job)] = [point, loss(metric, value), row["state"] not in ENDED]
    rungs = {
        str(rung): _own_rung(batch, rung)
        for rung in ([LENGTHS, *metric["hyperband"]["rungs"]] if metric.get("hyperband") else [])
    }
    return {"trials": trials, "rungs": rungs, "over": why_over(batch)}


def trials(batch: Batch) -> List[Any]:
    known = {**_others(batch).get("trials", {}), **own(batch)["trials"]}
    return [known[job] for job in sorted(known, key=int)]


def at_rung(batch: Batch, rung: int) -> List[float]:
    return list({**_others(batch).get("rungs", {}).get(str(rung), {}), **_own_rung(batch, rung)}.values())


def note_rung(batch: Batch, rung: int, job: int, value: float) -> None:
    if str(job) not in _own_rung(batch, rung):
        os.makedirs(path(batch, f"rung-{rung}"), exist_ok=True)
        os.close(os.open(path(batch, f"rung-{rung}", f"{_MARK}{job}={value!r}"), os.O_WRONLY | os.O_CREAT, 0o600))


def absorb(batch: Batch, lessons: List[Record]) -> None:
    """Add what `own` gave in other folders."""
    known = {"trials": {}, "rungs": {}, **_others(batch)}
    for one in lessons:
        known["trials"].update(one["trials"])
        for rung, losses in one["rungs"].items():
            known["rungs"].setdefault(rung, {}).update(losses)
        if one["over"]:
            declare_over(batch, one["over"])
    os.makedirs(path(batch), exist_ok=True)
    records.replace(path(batch, "others.json"), known)


def conclude(batch: Batch, job: int, metrics: Record) -> None:
    """Call this for a trial that has succeeded, before its end is out, and so before the next one can start."""
    metric = batch.request["metric"] or {}
    reached = loss(metric, metrics.get(metric["name"])) if metric.get("target") is not None else None
    if reached is not None and reached <= (loss(metric, metric["target"]) or 0):
        declare_over(batch, f"{batch.job_id(job)} reached the target of {metric['target']:g}")


def declare_over(batch: Batch, why: str) -> None:
    with contextlib.suppress(OSError):  # On a full disk, the outcome matters more.
        os.makedirs(path(batch), exist_ok=True)
        records.publish(path(batch, "over.json"), {"kind": "cancel", "state": "stopped", "reason": f"{EARLY}: {why}"})


def why_over(batch: Batch) -> Optional[str]:
    reason = records.read_cache(path(batch, "over.json")).get("reason")
    return reason and str(reason).partition(": ")[2]


def drop_needless(batch: Batch) -> List[int]:
    """Once the sweep is over, cancel the trials that have never run."""
    if not os.path.exists(path(batch, "over.json")):
        return []
    rows = [row for row in batch.ledger.queue() if row["attempt"] == 1]
    batch.cancel(rows, path(batch, "over.json"))
    return [row["job"] for row in rows]


def _others(batch: Batch) -> Record:
    return records.read_cache(path(batch, "others.json"))


def _own_rung(batch: Batch, rung: int) -> Dict[str, float]:
    try:
        names = os.listdir(path(batch, f"rung-{rung}"))
    except FileNotFoundError:
        return {}
    pairs = (name[len(_MARK) :].split("=") for name in names if name.startswith(_MARK))
    return {job: float(value) for job, value in pairs}
