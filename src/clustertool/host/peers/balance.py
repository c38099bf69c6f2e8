"""Which waiting jobs and `-r` slots should move, for a watching laptop and for a hub. Nothing here acts."""

import itertools
from typing import Container, List, NamedTuple, Optional, Sequence, Tuple

_LARGEST_MOVE = 64


class Queue(NamedTuple):
    """One folder's part of a work. `slots` counts its unused `-r` slots, and is None without that limit."""

    folder: str
    waiting: int
    movable: int
    running: int
    room: int
    slots: Optional[int] = None
    is_held: bool = False
    unwanted: int = 0  # Jobs that have failed through its host.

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


def plan_moves(queues: Sequence[Queue], barred: Container[Tuple[str, str]] = ()) -> List[Move]:
    """Move waiting jobs, and the slots that they need, to hosts that would otherwise stand idle.

    No job goes between a `barred` source and destination.
    """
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
            count = 0 if (other, name) in barred else _jobs_to_move(taker, giver)
            if count:
                moves.append(Move(other, name, jobs=count))
                state[name] = taker._replace(waiting=taker.waiting + count, movable=0)
                state[other] = giver._replace(waiting=giver.waiting - count, movable=giver.movable - count, unwanted=0)
    return moves


def _jobs_to_move(taker: Queue, giver: Queue) -> int:
    if giver.unwanted and taker.pace:
        return giver.unwanted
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
