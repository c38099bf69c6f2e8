"""When a sweep will end, from its hosts' `Pace`s, and the words for that and for a place in the queue."""

import heapq
import math
import time
from collections.abc import Sequence
from typing import NamedTuple

from ..host.state.schema import MOST_PLACES, Pace
from .work import Target

_SHORTEST = 0.001
_BORROWED = 0.001  # What other hosts' trials weigh, beside one of a host's own.


class Seat(NamedTuple):
    """A place for one trial at a time: in how many seconds it is free, and how long each further trial takes there."""

    free: float
    length: float


def seconds_left(target: Target, is_watched: bool = False) -> float | None:
    """None if it has ended, or there is no basis. While it `is_watched`, the laptop moves its trials to idle hosts."""
    work = target.work
    if not target.is_sweep or work.has_ended():
        return None
    counts = work.counts()
    paces = {folder: view.get("paces", {}) for folder, view in work.views.items()}
    every = [pace for one in paces.values() for pace in one.values()]
    running_on = {host for view in work.views.values() for host in view["running_on"]}
    if counts["unknown"] or running_on & work.silent or (counts["queued"] and work.steering.is_paused):
        return None
    groups = [(every, counts["queued"])]
    if not is_watched and len(paces) > 1 and (not work.peerings or work.islands()):
        groups = [(list(paces[key].values()), view["counts"].get("queued", 0)) for key, view in work.views.items()]
    ends = [estimate(own, waiting, work.max_running, every) for own, waiting in groups]
    return None if None in ends else max(end or 0.0 for end in ends)


def eta(target: Target) -> float | None:
    """In seconds since the epoch, by this machine's clock."""
    left = seconds_left(target)
    return None if left is None else time.time() + left


def estimate(paces: Sequence[Pace], waiting: int, most: int | None, every: Sequence[Pace]) -> float | None:
    """For hosts that share their `waiting` trials, under -r `most`. One with no ended trial goes by `every` host's."""
    borrowed = [(length, weight * _BORROWED) for pace in every for length, weight in _sample(pace)]
    if not borrowed:
        return None
    seats, last = list[Seat](), 0.0
    for pace in paces:
        rests, length = outlook(_sample(pace) or borrowed, pace["ages"])
        # A seat that is about to be given up is one of those that come free first.
        seats += [
            Seat(free, length) for free in [*sorted(rests, reverse=True), *[0.0] * pace["seats"]][: pace["seats"]]
        ]
        last = max([last, *rests])
    if not waiting:
        return last
    return max(last, finish(sorted(seats, reverse=True)[:most], waiting)) if seats else None


def outlook(sample: Sequence[tuple[float, float]], ages: Sequence[float]) -> tuple[list[float], float]:
    """What is left of each running trial, and a new one's length. `sample` has ended trials' lengths and weights.

    A running trial lasts as long as the mean of those that got further, and then counts among them. Without that, the
    short trials, which end first, would stand for all. One that has outlasted all is halfway through its delay.
    """
    shorter, longest = sorted(sample), max(sample)[0]
    rests, total, mass = [], 0.0, 0.0
    for age in sorted(ages, reverse=True):
        while shorter and shorter[-1][0] > age:
            length, weight = shorter.pop()
            total, mass = total + length * weight, mass + weight
        whole = total / mass if mass else 2 * age - longest
        rests.append(max(0.0, whole - age))
        total, mass = total + whole, mass + 1
    total, mass = total + sum(length * weight for length, weight in shorter), mass + sum(one[1] for one in shorter)
    return rests, max(_SHORTEST, total / mass)


def finish(seats: Sequence[Seat], waiting: int) -> float:
    """When the last of them ends, if each waiting trial takes the first seat to come free."""
    # Nearly all start before this time, and can be counted at once.
    early = min(seats).free + (waiting - len(seats)) / sum(1 / seat.length for seat in seats)
    turns = [max(0, math.floor((early - seat.free) / seat.length)) for seat in seats]
    heap = sorted((seat.free + count * seat.length, seat.length) for seat, count in zip(seats, turns, strict=True))
    for _ in range(waiting - sum(turns)):
        heapq.heapreplace(heap, (heap[0][0] + heap[0][1], heap[0][1]))
    return max(heap)[0]


def about(seconds: float) -> str:
    """No finer than an estimate deserves."""
    if seconds <= 55:
        return f"about {max(1, math.ceil(seconds / 5)) * 5}s"
    minutes = round(seconds / 60) if seconds < 3600 else round(seconds / 600) * 10
    if minutes < 1440:
        return f"about {minutes}m" if minutes < 60 else f"about {minutes // 60}h{minutes % 60:02}m"
    hours = round(seconds / 3600)
    return f"about {hours // 24}d{hours % 24:02}h"


def place_text(place: int) -> str:
    return f"{place:,}" if place <= MOST_PLACES else f"over {MOST_PLACES:,}"


def _sample(pace: Pace) -> list[tuple[float, float]]:
    return [(length, pace["ended"] / len(pace["lengths"])) for length in pace["lengths"]]
