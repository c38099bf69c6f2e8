"""Which events a batch has had in one state folder. While couriers run, their hub says who tells of what.

A *round* begins with the submit or a `retry`, and has one first failure. An end is named after the sum of the ended
jobs' turns, which every `retry` and `extend` raises.
"""

import time
from typing import List, Mapping, Optional, Tuple

from ..job import daemons
from ..search import tally
from ..search.tally import Tally
from ..state import records
from ..state.batch import Batch, file_name
from ..state.codes import ENDED
from ..state.schema import Moment, Row
from . import outbox
from .outbox import Notice

_COVERED = Notice(event="covered", at=0, is_partial=False)


def look(batch: Batch, held: Mapping[str, str]) -> None:
    """Post what this folder has to tell by itself. `held` has the reasons, by host."""
    assert batch.deal
    is_whole = len(_ended(batch)) >= batch.request["count"]
    is_partial = not is_whole and len({one["folder"] for one in batch.deal["members"].values()}) > 1
    number, is_told = round_of(batch)
    if not is_told and (is_whole or not batch.share_mark()):
        post_failure(batch, number, is_partial)
    for host, reason in [] if is_whole else held.items():
        notice = Notice(event="held", at=time.time(), is_partial=False, host=host, reason=reason)
        outbox.post(batch, f"held.{batch.ledger.releases}.{file_name(host)}", notice)
    share = ended_share(batch) if is_partial else None
    if share:
        outbox.post(batch, share, Notice(event="ended", at=time.time(), is_partial=True, tally=tally.of(batch)))
    elif is_whole:
        post_end(batch, turns(batch), tally.of(batch))


def send_off(batch: Batch, host: str, is_passing: bool = False) -> None:
    """See that a notifier runs, if one is needed. A scheduler's node `is_passing`, and makes first tries alone."""
    if any(not one.tries or (not is_passing and one.due_at() <= time.time()) for one in outbox.unsent(batch)):
        daemons.wake_notifier(batch, host, 1 if is_passing else outbox.AWAITED_TRIES)


def round_of(batch: Batch) -> Tuple[int, bool]:
    """When the latest round that this folder knows of began, in ms, and whether its first failure has been told."""
    release = records.read_cache(batch.ledger.path(f"release.{batch.ledger.releases}"), Moment)
    tails = (name[len("failed.") :] for name in outbox.names(batch) if name.startswith("failed."))
    told = [int(tail) for tail in tails if tail.isdecimal()]
    number = max([int(release["at"] * 1000) if release else 0, *told])
    return number, number in told


def failures(batch: Batch, number: int) -> List[Row]:
    """Of that round."""
    return [row for row in _ended(batch) if row["state"] in ("failed", "lost") and row["ended_at"] * 1000 > number]


def turns(batch: Batch) -> int:
    return sum(row["turn"] for row in _ended(batch))


def ended_share(batch: Batch) -> Optional[str]:
    """The event's name, if this folder's jobs have ended and no hub will speak for it."""
    return f"share.{turns(batch)}" if batch.ledger.is_over() and not batch.share_mark() and turns(batch) else None


def post_failure(batch: Batch, number: int, is_partial: bool) -> None:
    row = min(failures(batch, number), key=lambda one: one["ended_at"], default=None)
    if row:
        notice = Notice(event="failed", at=time.time(), is_partial=is_partial, job=row["job"], turn=row["turn"])
        outbox.post(batch, f"failed.{number}", notice)


def post_end(batch: Batch, all_turns: int, whole: Tally) -> None:
    outbox.post(batch, f"ended.{all_turns}", Notice(event="ended", at=time.time(), is_partial=False, tally=whole))


def cover_failure(batch: Batch, number: int) -> None:
    outbox.post(batch, f"failed.{number}", _COVERED)


def cover_share(batch: Batch) -> None:
    outbox.post(batch, f"share.{turns(batch)}", _COVERED)


def _ended(batch: Batch) -> List[Row]:
    return [row for row in batch.ledger.rows.values() if row["state"] in ENDED]
