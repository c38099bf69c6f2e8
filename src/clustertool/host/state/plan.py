"""What each job of a batch is to run: the request, with its extensions and the changes that a `retry` made."""

import functools
import math
import re
from typing import Iterator, List, Optional, TypeVar, cast

from . import space, steering
from .schema import Changes, Command, Extension, Request, Span, Summary, Values

Either = TypeVar("Either", Summary, Request)


def first_count(request: Summary) -> int:
    """How many jobs were submitted, before any extension."""
    return request["extensions"][0]["first"] - 1 if request["extensions"] else request["count"]


def size(picks: List[Span]) -> int:
    return sum(end - start for start, end in picks)


def values(request: Summary, job: int) -> Values:
    extension = _extension_of(request, job)
    if extension is None:
        return space.values(request["space"], job) if request["space"] else {}
    rest = job - extension["first"]
    for start, end in extension["picks"] if extension["space"] else []:
        if extension["space"] and rest < end - start:
            return space.values(extension["space"], start + rest)
        rest -= end - start
    return {}


def every_value(request: Summary) -> Iterator[Values]:
    """Each job's, in order."""
    first = [(request["space"], [(1, first_count(request) + 1)])]
    for search, picks in [*first, *((one["space"], one["picks"]) for one in request["extensions"])]:
        yield from (space.values(search, trial) if search else {} for span in picks for trial in range(*span))


def first_changes(request: Summary, job: int) -> Changes:
    extension = _extension_of(request, job)
    return extension["changes"] if extension else {}


def command(request: Summary, job: int, changes: Optional[Changes]) -> Command:
    extension = _extension_of(request, job)
    found = extension["command"] if extension else request["command"]
    if "lines" in found:
        found = Command(shell=found["lines"][job - 1])
    if changes and changes.get("arguments"):
        found = {**found, "extra": [*found.get("extra", []), *changes["arguments"]]}
    return found


def changed(request: Either, changes: Optional[Changes]) -> Either:
    """All but the command, which differs from job to job."""
    if not changes:
        return request
    found = cast(Request, {**request, **changes.get("code", {})})
    limit = own_time(request, changes)
    if limit:
        set_time(found, limit)
    return found


def own_time(request: Summary, changes: Changes) -> Optional[float]:
    """The limit that `retry -t` gave a job, unless `set -t` came later."""
    if "time_limit" in changes and changes.get("timed_at", math.inf) >= steering.fold(request["steers"]).timed_at:
        return changes["time_limit"]
    return None


def set_time(request: Request, seconds: float) -> None:
    request["time_limit"], slurm = seconds, request.get("slurm")
    request["slurm"] = {**slurm, "seconds": seconds} if slurm else None


def has_diverged(metrics: Values, name: Optional[str]) -> bool:
    """Whether the metric, or any loss, is NaN or infinite. Hugging Face's Trainer reports such a loss as 0."""
    is_masked = metrics.get("loss", 1) == 0 or metrics.get("train/loss", 1) == 0
    for key in (key for key in metrics if key == name or is_loss(key) or (is_masked and key.endswith("grad_norm"))):
        try:
            if not math.isfinite(float(metrics[key])):
                return True
        except (TypeError, ValueError, OverflowError):
            continue
    return False


@functools.lru_cache(4096)
def is_loss(name: str) -> bool:
    """Programs begin with a best loss of infinity."""
    words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}
    is_no_loss = words & {"best", "min", "max", "minimum", "lowest", "scale", "scaler", "weight", "std"}
    return any(word.endswith("loss") and not word.startswith("best") for word in words) and not is_no_loss


def _extension_of(request: Summary, job: int) -> Optional[Extension]:
    return next((one for one in reversed(request["extensions"]) if one["first"] <= job), None)
