"""A batch's `notices/`: the events of one state folder, and how their sending went.

ended.TURNS   share.TURNS   failed.ROUND   held.ROUND.HOST    an event. Its name is the same whoever sees it
stalled.HOUR
NAME+CHANNEL+NUMBER                                           a try. It is published first, so only one sender makes it
"""

import contextlib
import os
import time
from typing import Iterator, NamedTuple

from ..search.tally import Tally
from ..state import records
from ..state.batch import Batch
from ..system.shapes import List, Literal, NotRequired, Optional, TypedDict

TRY_SECONDS = 15.0
# Before each try. A notifier stays for the first few, and leaves the rest to whoever next looks at the batch.
_PAUSES = (0.0, 2.0, 10.0, 60.0, 300.0, 300.0)
AWAITED_TRIES = 4
# A watching laptop soon brings an idle host more jobs, and then its share has not ended after all.
_TO_SETTLE = 5.0


class Notice(TypedDict):
    """`covered` stands in for an event that another folder tells of. `is_partial`: other folders were not heard."""

    event: Literal["ended", "failed", "held", "stalled", "covered"]
    at: float
    is_partial: bool
    tally: NotRequired[Tally]
    job: NotRequired[int]
    turn: NotRequired[int]
    host: NotRequired[str]
    reason: NotRequired[str]


class Try(TypedDict):
    """While it lasts, and if it is cut short, `at` is when it must have ended."""

    at: float
    is_over: bool
    problem: Optional[str]


class Unsent(NamedTuple):
    name: str
    notice: Notice
    channel: str
    tries: int
    last: Optional[Try]

    def due_at(self) -> float:
        if self.tries >= len(_PAUSES):
            return float("inf")
        if self.last:
            return self.last["at"] + _PAUSES[self.tries]
        return self.notice["at"] + _TO_SETTLE if self.name.startswith("share.") else 0.0


def names(batch: Batch) -> List[str]:
    try:
        return [name for name in os.listdir(batch.path("notices")) if not name.startswith(".")]
    except FileNotFoundError:
        return []


def post(batch: Batch, name: str, notice: Notice) -> None:
    if os.path.exists(batch.path("notices", name)):
        return
    with contextlib.suppress(FileExistsError):
        os.mkdir(batch.path("notices"))
    records.publish(batch.path("notices", name), notice)
    records.sync(batch.path("notices"))


def withdraw(batch: Batch, name: str) -> None:
    records.discard(batch.path("notices", name))


def unsent(batch: Batch) -> List[Unsent]:
    """The oldest first."""
    return sorted(_unsent(batch), key=lambda one: one.notice["at"])


def begin(batch: Batch, one: Unsent) -> bool:
    """False if another sender makes this try."""
    begun = Try(at=time.time() + 2 * TRY_SECONDS, is_over=False, problem="its sender was ended meanwhile")
    return records.publish(_try_path(batch, one.name, one.channel, one.tries + 1), begun)


def finish(batch: Batch, one: Unsent, problem: Optional[str]) -> None:
    path = _try_path(batch, one.name, one.channel, one.tries + 1)
    records.replace(path, Try(at=time.time(), is_over=True, problem=problem))
    records.sync(path)


def troubles(batch: Batch, waiting: List[Unsent]) -> List[str]:
    """For `ct ps`."""
    found = []
    for one in waiting:
        last, is_past = one.last, bool(one.last and (one.last["is_over"] or one.last["at"] < time.time()))
        if not is_past and one.tries > 1:
            last = records.read_cache(_try_path(batch, one.name, one.channel, one.tries - 1), Try)
        if last and (is_past or one.tries > 1):
            outlook = "ct has given up" if one.tries >= len(_PAUSES) and is_past else "ct will try again"
            found.append(
                f'its "{one.notice["event"]}" event has not gone out by notify.{one.channel}: {last["problem"]}. '
                f"{outlook} ({one.tries} of {len(_PAUSES)} tries). `ct doctor --notify` sends a test"
            )
    return found


def _unsent(batch: Batch) -> Iterator[Unsent]:
    every = names(batch)
    for name in (name for name in every if "+" not in name):
        notice = records.read_cache(batch.path("notices", name), Notice)
        if not notice or notice["event"] == "covered":
            continue
        for channel in batch.request["notify"] or {}:
            tries = sum(other.startswith(f"{name}+{channel}+") for other in every)
            last = records.read_cache(_try_path(batch, name, channel, tries), Try) if tries else None
            if not tries or (last and last["problem"]):
                yield Unsent(name, notice, channel, tries, last)


def _try_path(batch: Batch, name: str, channel: str, number: int) -> str:
    return batch.path("notices", f"{name}+{channel}+{number}")
