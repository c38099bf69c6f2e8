"""Share jobs and `-r` slots among state folders. Nothing here acts."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

Ranges = dict[str, tuple[int, int]]


class Offer(NamedTuple):
    """A folder's hosts could run `capacity` such jobs, can start `room` now, and have `backlog` waiting already."""

    capacity: int
    room: int
    backlog: int

    @property
    def spare(self) -> int:
        return max(0, self.room - self.backlog)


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


def as_ranges(shares: Mapping[str, int], start: int = 1) -> Ranges:
    ranges = {}
    for name, share in shares.items():
        if share:
            ranges[name] = (start, start + share)
            start += share
    return ranges
