"""Share jobs and `-r` slots among state folders: at submit, and again while the laptop watches. Nothing here acts."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

_LARGEST_MOVE = 64

Ranges = dict[str, tuple[int, int]]


class Offer(NamedTuple):
    """A folder's hosts could run `capacity` such jobs, can start `room` now, and have `backlog` waiting already."""

    capacity: int
    room: int
    backlog: int

    @property
    def spare(self) -> int:
        return max(0, self.room - self.backlog)


class Queue(NamedTuple):
    """One folder's part of a work. `slots` counts its unused `-r` slots, and is None without that limit."""

    folder: str
    waiting: int
    movable: int
    running: int
    room: int
    slots: int | None = None
    is_held: bool = False

    @property
    def startable(self) -> int:
        return self.room if self.slots is None else min(self.room, self.slots)

    @property
    def pace(self) -> int:
        return 0 if self.is_held else self.running + self.startable

    @property
    def load(self) -> float:
        return self.waiting / (self.pace + 0.01)


class Move(NamedTuple):
    source: str
    destination: str
    jobs: int = 0
    slots: int = 0


def deal(count: int, max_running: int | None, offers: Mapping[str, Offer]) -> tuple[Ranges, Ranges | None]:
    """Each folder's job numbers and slot numbers, by the GPUs usable now, or by all GPUs when none is."""
    weights = {folder: offer.spare for folder, offer in offers.items()}
    if not any(weights.values()):
        weights = {folder: offer.capacity for folder, offer in offers.items()}
        if count == 1 and any(weights.values()):
            working = [folder for folder in offers if weights[folder]]
            weights = {min(working, key=lambda folder: (offers[folder].backlog + 1) / weights[folder]): 1}
    if max_running is None or max_running >= count:
        return as_ranges(apportion(count, weights)), None
    slots = apportion(max_running, weights)
    return as_ranges(apportion(count, slots)), as_ranges(slots)


def deal_fixed(folders: Sequence[str], max_running: int | None) -> tuple[Ranges, Ranges | None]:
    """For jobs that each belong in one folder. Those of a folder must be neighbours."""
    counts = Counter(folders)
    is_limited = max_running is not None and max_running < len(folders)
    return as_ranges(counts), as_ranges(apportion(max_running or 0, counts)) if is_limited else None


def apportion(total: int, weights: Mapping[str, int]) -> dict[str, int]:
    """Whole shares that add up to `total`, by largest remainder."""
    if not any(weights.values()):
        weights = dict.fromkeys(weights, 1)
    whole = sum(weights.values())
    shares = {name: total * weight // whole for name, weight in weights.items()}
    for name in sorted(weights, key=lambda name: -(total * weights[name] % whole))[: total - sum(shares.values())]:
        shares[name] += 1
    return shares


def plan_moves(queues: Sequence[Queue]) -> list[Move]:
    """Move waiting jobs, and the slots that they need, to hosts that would otherwise stand idle."""
    state = {queue.folder: queue for queue in queues}
    stuck = sum(queue.movable for queue in queues if not queue.room)
    moves = []
    for name, other in itertools.permutations(state, 2):
        taker, giver = state[name], state[other]
        if taker.slots is not None and giver.slots is not None:
            lacking = min(taker.room, taker.waiting + stuck) - taker.slots
            count = min(lacking, giver.slots - min(giver.room, giver.waiting + stuck))
            if count > 0:
                moves.append(Move(other, name, slots=count))
                state[name] = taker._replace(slots=taker.slots + count)
                state[other] = giver._replace(slots=giver.slots - count)
    for name in state:
        for other in sorted(state.keys() - {name}, key=lambda one: (-state[one].load, one)):
            taker, giver = state[name], state[other]
            if count := _jobs_to_move(taker, giver):
                moves.append(Move(other, name, jobs=count))
                state[name] = taker._replace(waiting=taker.waiting + count, movable=0)
                state[other] = giver._replace(waiting=giver.waiting - count, movable=giver.movable - count)
    return moves


def _jobs_to_move(taker: Queue, giver: Queue) -> int:
    surplus = min(giver.movable, giver.waiting - giver.startable)
    if surplus <= 0 or not taker.pace:
        return 0
    if giver.slots == 0 and not giver.running:  # With the laptop closed, these would never start.
        return min(surplus, _LARGEST_MOVE)
    if taker.waiting > taker.startable:
        return 0
    # Take a fair share, and as soon as the queue is empty, so that no GPU has to wait for the laptop.
    fair = surplus * taker.pace // (taker.pace + giver.pace)
    return min(surplus, max(taker.startable - taker.waiting, min(fair, _LARGEST_MOVE)))


def as_ranges(shares: Mapping[str, int], start: int = 1) -> Ranges:
    ranges = {}
    for name, share in shares.items():
        if share:
            ranges[name] = (start, start + share)
            start += share
    return ranges
