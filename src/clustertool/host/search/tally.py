"""How far some jobs of a batch have come in one state folder. The tallies of all its folders add up."""

from typing import Iterable

from ..state import plan
from ..state.batch import Batch
from ..state.codes import ENDED, EndState, is_early
from ..state.schema import Row, Span
from ..system.shapes import Dict, Optional, Tuple, TypedDict
from . import history


class Tally(TypedDict):
    """Of the jobs that have ended. The `early` ones are among the stopped. `best` is a loss, and its job.

    `size` is how many jobs there are in all folders, as far as this one has heard of extensions.
    """

    counts: Dict[EndState, int]
    early: int
    size: int
    best: Optional[Tuple[float, int]]


def of(batch: Batch, jobs: Optional[Span] = None) -> Tally:
    """As in `ct results`, only a trial that has succeeded, and not diverged, can be the best."""
    size = len(range(*jobs)) if jobs else batch.request["count"]
    found, metric = Tally(counts={}, early=0, size=size, best=None), batch.request["metric"]
    scores = []
    for job, row in batch.ledger.rows.items():
        for state in (state for state in ENDED if state == row["state"] and (not jobs or jobs[0] <= job < jobs[1])):
            found["counts"][state] = found["counts"].get(state, 0) + 1
            found["early"] += is_early(row.get("ending"))
            loss = history.loss(metric, row["metrics"].get(metric["name"])) if metric and "metrics" in row else None
            scores += [(loss, job)] if loss is not None and state == "succeeded" and _is_calm(row) else []
    found["best"] = min(scores, default=None)
    return found


def _is_calm(row: Row) -> bool:
    return not plan.has_diverged(row["metrics"], None)


def total(tallies: Iterable[Tally]) -> Tally:
    found = Tally(counts={}, early=0, size=0, best=None)
    for one in tallies:
        for state, count in one["counts"].items():
            found["counts"][state] = found["counts"].get(state, 0) + count
        found["early"] += one["early"]
        found["size"] = max(found["size"], one["size"])
        found["best"] = min([(best[0], best[1]) for best in (found["best"], one["best"]) if best], default=None)
    return found


def ended(tally: Tally) -> int:
    return sum(tally["counts"].values())


def bad(tally: Tally) -> int:
    """`wait` and `--after` take an early stop for a success."""
    return ended(tally) - tally["counts"].get("succeeded", 0) - tally["early"]
