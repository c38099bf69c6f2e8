"""How fast a sweep goes on each host of a state folder, in a few figures, for the laptop to estimate its end."""

import itertools
import time
from typing import Dict, List, Tuple

from ..gpu import limits
from ..state.batch import Batch
from ..state.schema import Member, Pace, Row
from . import admission

_MOST_LENGTHS = 32
# For this long after a trial's end, its seat counts as the sweep's. A scheduler takes longer to fill one.
_KEPT, _KEPT_BY_A_SCHEDULER = 5.0, 60.0


def by_host(batch: Batch, is_closed: bool) -> Dict[str, Pace]:
    """`is_closed` says that its scheduler starts no more of it."""
    rows: Dict[str, List[Row]] = {}
    for row in batch.ledger.rows.values():
        if row["state"] == "running" or row.get("started_at"):
            rows.setdefault(row["host"], []).append(row)
    now = time.time()
    members = [one for one in batch.members() if one["name"] in rows]
    return {one["name"]: _pace(batch, one, rows[one["name"]], now, is_closed) for one in members}


def is_telling(row: Row) -> bool:
    """Whether trials to come may end as it did. Those that fall behind their sweep do, and so do late failures."""
    if row["state"] == "failed":
        return not row["blame"] and row["ending"] in (None, "time-limit")
    return row["state"] == "succeeded" or row.get("ending") == "behind"


def spread(lengths: List[float]) -> List[float]:
    """The means of equal parts of them, from the shortest to the longest."""
    ordered, parts = sorted(lengths), min(len(lengths), _MOST_LENGTHS)
    pieces = (ordered[len(ordered) * at // parts : len(ordered) * (at + 1) // parts] for at in range(parts))
    return [round(sum(piece) / len(piece), 3) for piece in pieces]


def most_at_once(runs: List[Tuple[float, float]]) -> int:
    steps = sorted(step for began, ended in runs for step in [(began, 1), (ended, -1)])
    return max(itertools.accumulate(change for _, change in steps), default=0)


def _pace(batch: Batch, member: Member, rows: List[Row], now: float, is_closed: bool) -> Pace:
    lengths = [row["ended_at"] - (row["started_at"] or now) for row in rows if is_telling(row)]
    ages = [max(0.0, now - (row["started_at"] or now)) for row in rows if row["state"] == "running"]
    if not batch.scheduler:
        drain = limits.drain_of(batch.folder, member["machine"])
        is_closed = drain["is_whole"] or bool(admission.hold(batch, member["name"]))
        rows = [row for row in rows if not set(row["gpus"]).intersection(drain["gpus"])]
    since = now - (_KEPT_BY_A_SCHEDULER if batch.scheduler else _KEPT)
    runs = [(row["started_at"] or now, row.get("ended_at", float("inf"))) for row in rows]
    seats = 0 if is_closed else most_at_once([run for run in runs if run[1] > since])
    return Pace(ended=len(lengths), lengths=spread(lengths), ages=[round(age, 3) for age in ages], seats=seats)
