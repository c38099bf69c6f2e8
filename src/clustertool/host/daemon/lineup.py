"""The order in which a host's dispatcher will start the waiting jobs, if the running ones end as they began."""

import contextlib
import heapq
import itertools
import math
import time
from collections import deque
from typing import Dict, Iterator, List, NamedTuple, Tuple

from ..state import slots
from ..state.batch import Batch
from ..state.records import Refusal
from ..state.schema import MOST_PLACES, Member
from ..system.machine import Machine
from . import admission

Places = Dict[str, Dict[str, int]]  # By batch, and then by job. The first is 1.


class Party(NamedTuple):
    """A batch on one host. `size` is the share of a GPU, or the core, that a job takes, and `most` is its -r there."""

    id: str
    rank: Tuple[int, int, float]
    starts: List[float]  # Of its running jobs.
    waiting: List[int]
    size: float
    most: float


def places(batches: List[Batch], me: Machine) -> Places:
    """GPUs and cores have a line each. A batch that is wholly past the last place has only its next job there."""
    lines: Dict[bool, List[Party]] = {False: [], True: []}
    for batch in batches:
        with contextlib.suppress(OSError, Refusal):  # Its own view tells of that.
            member = batch.member(me) if batch.deal and not (batch.scheduler or batch.request["screen"]) else None
            if member:
                lines[bool(batch.request["need"]["gpus"])].append(_party(batch, member))
    found: Places = {}
    for parties in lines.values():
        for place, (batch_id, job) in enumerate(itertools.islice(order(parties), MOST_PLACES), 1):
            found.setdefault(batch_id, {})[str(job)] = place
        for party in (one for one in parties if one.waiting):
            found.setdefault(party.id, {str(party.waiting[0]): MOST_PLACES + 1})
    return found


def order(parties: List[Party]) -> Iterator[Tuple[str, int]]:
    """Play the dispatcher's rounds. Each start and end changes a batch's `admission.rank`."""
    ranks, waiting = [one.rank for one in parties], [deque(one.waiting) for one in parties]
    running = deque(at for _, at in sorted((began, at) for at, one in enumerate(parties) for began in one.starts))
    ready = sorted((rank, at) for at, rank in enumerate(ranks))
    clock, left, free = max((rank[2] for rank in ranks), default=0), sum(map(len, waiting)), 0.0
    while left and (ready or running):
        rank, at = ready[0] if ready else (None, 0)
        if ready and (rank != ranks[at] or not waiting[at] or ranks[at][1] >= parties[at].most):
            heapq.heappop(ready)
            continue
        if ready and (free + 1e-9 >= parties[at].size or not running):
            clock, left, free = clock + 1, left - 1, max(0.0, free - parties[at].size)
            ranks[at] = ranks[at][0], ranks[at][1] + 1, clock
            running.append(at)
            yield parties[at].id, waiting[at].popleft()
        else:
            at = running.popleft()
            free += parties[at].size
            ranks[at] = ranks[at][0], ranks[at][1] - 1, ranks[at][2]
        heapq.heappush(ready, (ranks[at], at))


def _party(batch: Batch, member: Member) -> Party:
    name, need, now = member["name"], batch.request["need"], time.time()
    starts = [row["started_at"] or now for row in batch.ledger.open_rows("running") if row["host"] == name]
    earlier = (row["started_at"] or 0 for row in batch.ledger.latest_ends.get(name, []))
    most = len(starts) + slots.unused(batch) if slots.is_limited(batch) else math.inf
    may_start = most and batch.has_work_for(member)
    is_in_line = may_start and not (admission.hold(batch, name) or admission.obstacle(batch, member))
    return Party(
        id=batch.id,
        rank=admission.rank(batch, member, max([batch.request["submitted_at"], *starts, *earlier])),
        starts=starts,
        waiting=[row["job"] for row in itertools.islice(batch.queue(member), MOST_PLACES)] if is_in_line else [],
        size=need["gpus"] / need["per_gpu"] or 1,
        most=most,
    )
