"""What `ct set`, `pause` and `resume` have changed for a whole batch.

Each change is a record of its own in `steering/`, and for each setting the latest counts. So folders may learn of them
in any order, from anyone, and still come to agree.
"""

from typing import Dict, Iterable, List, NamedTuple, Optional

from .schema import Limit, Steer

MOST_PRIORITY = 1000


class Steering(NamedTuple):
    """None means as submitted. `dropped` says of each host that was ever named whether it is out."""

    priority: Optional[int]
    is_paused: bool
    limit: Optional[Limit]
    time_limit: Optional[float]
    timed_at: float
    dropped: Dict[str, bool]


_AS_SUBMITTED = Steering(None, False, None, None, 0, {})


def merged(steers: Iterable[Steer]) -> List[Steer]:
    return sorted({one["token"]: one for one in steers}.values(), key=lambda one: (one["at"], one["token"]))


def fold(steers: List[Steer]) -> Steering:
    found = _AS_SUBMITTED
    for steer in merged(steers) if steers else []:
        found = Steering(
            steer.get("priority", found.priority),
            steer.get("is_paused", found.is_paused),
            steer.get("limit", found.limit),
            steer.get("time_limit", found.time_limit),
            steer["at"] if "time_limit" in steer else found.timed_at,
            {**found.dropped, **steer.get("dropped", {})},
        )
    return found
