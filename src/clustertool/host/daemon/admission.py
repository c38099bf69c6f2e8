"""What, apart from GPUs, keeps a host from starting a batch's jobs."""

import itertools
import time
from typing import Callable, List, Optional, Tuple

from ..files import prepared
from ..gpu import gpus, leases, limits
from ..gpu.cards import Inventory
from ..job import parents
from ..software import environments
from ..state.batch import Batch
from ..state.schema import Member, Request, Row
from ..system.settings import Settings

# Before a host has had a success, few failures suffice. After one, the trials' own values are the likelier cause.
_FAILURES_AT_FIRST, _FAILURES_LATER = 3, 10
AT_ONCE = 30.0
_SPARE_BYTES = 1 << 20


def failures_in_a_row(batch: Batch, host: str) -> List[Row]:
    """The host's latest jobs, as long as they failed at once and since the last `retry`. The newest comes first."""
    ledger = batch.ledger
    ends = ledger.latest_ends.get(host, [])
    return list(itertools.takewhile(lambda row: row["blame"] and row["releases"] == ledger.releases, ends))


def hold(batch: Batch, host: str) -> Optional[str]:
    """Why this host will start no job of the batch, unless the user acts."""
    if batch.is_dropped(host):
        return f"it takes no part. `ct set {batch.id} --add-hosts {host}` lets it"
    return held_back(batch, host)


def held_back(batch: Batch, host: str) -> Optional[str]:
    """For its failures. A success lifts a hold, and so does `retry`."""
    streak = failures_in_a_row(batch, host)
    if not streak or batch.scheduler:
        return None
    last = streak[0]
    starts = [row["started_at"] for row in batch.ledger.open_rows("running") if row["host"] == host]
    has_worked = host in batch.ledger.hosts_with_a_success or any(at and time.time() - at > AT_ONCE for at in starts)
    # Neighbours in a grid fail together, so two of the failures must come from elsewhere in the sweep.
    has_tried_others = sum(row["is_probe"] for row in streak) >= 2
    if last["blame"] == "host":
        cause = last["reason"]
    elif len(streak) >= (_FAILURES_AT_FIRST if has_tried_others and not has_worked else _FAILURES_LATER):
        cause = f"trials keep failing at once ({last['reason']})"
    else:
        return None
    return f"held back: {cause}. See `ct logs {batch.job_id(last['job'])}`. `ct retry {batch.id}` releases the host"


def bytes_needed(request: Request) -> int:
    return request["project_bytes"] + _SPARE_BYTES


def obstacle(batch: Batch, member: Member) -> Optional[str]:
    """A reason to wait that will pass by itself."""
    if batch.steering.is_paused:
        return f"paused. `ct resume {batch.id}` lets it go on"
    building = environments.obstacle(batch, member)
    if building:
        return building
    if parents.is_awaiting(batch):
        return parents.describe(batch)
    verdict = parents.verdict_of(batch)
    if verdict and verdict["folder"] not in (None, batch.folder.id):
        return "it runs where its parent's files are"
    if (
        not (batch.scheduler or batch.request["screen"])
        and limits.drain_of(batch.folder, member["machine"])["is_whole"]
    ):
        return f"the host is drained. `ct drain {member['name']} --undo` opens it again"
    if batch.folder.free_bytes() < bytes_needed(batch.request):
        return f"the disk that holds {batch.folder.root} is full. Free space, for example with `ct clean`"
    preparing = prepared.is_due_next(batch, member)
    if preparing and any(row["host"] == member["name"] for row in batch.ledger.open_rows("running")):
        return "waiting for the `prepare` command"
    return None


def room(batch: Batch, member: Member, inventory: Callable[[], Inventory]) -> int:
    """How many of the batch's jobs this host could start now."""
    need = batch.request["need"]
    if hold(batch, member["name"]) or obstacle(batch, member):
        return 0
    return gpus.room(inventory(), need, settings(batch, member)) if need["gpus"] else leases.free_cores(batch.folder.id)


def settings(batch: Batch, member: Member) -> Settings:
    """With the user's limits on that machine."""
    return limits.applied(batch.folder, member["machine"], member["settings"])


def rank(batch: Batch, member: Member, waiting_since: float) -> Tuple[int, int, float]:
    """The lowest goes first. That is the one with the fewest jobs here, so that a sweep does not shut out one job."""
    running = sum(row["host"] == member["name"] for row in batch.ledger.open_rows("running"))
    return -batch.request["priority"], running, waiting_since


def since(batch: Batch, waiting_since: float) -> float:
    """For `wants`, where the earliest comes first. A higher priority is earlier than any time."""
    return waiting_since - batch.request["priority"] * 1e10
