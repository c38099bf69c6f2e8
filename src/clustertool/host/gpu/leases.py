"""Leases on GPUs and cores.

A GPU has numbered seats, each a beacon. A job takes one, and a second beacon that labels it: whose job it is, and
among how many it agreed to share. A job that does not share agrees to 1.
"""

import os
import socket
from typing import List, NamedTuple, Optional

from ..system import beacons

MAX_SHARING = 64

Lease = List[socket.socket]


class Holder(NamedTuple):
    seat: int
    uid: Optional[int]
    sharing: int
    job: Optional[str]


def holders(uuid: str) -> List[Holder]:
    # Seats are probed one by one, since a listing can miss one. A missed label only makes us careful.
    seats = [seat for seat in range(MAX_SHARING) if beacons.is_held(f"gpu/{uuid}/{seat}")]
    found = {seat: Holder(seat, None, 1, None) for seat in seats}
    for label in beacons.listed(f"label1/{uuid}/") if seats else []:
        words = label.split("/")
        if len(words) == 4 and all(word.isdecimal() for word in words[:3]) and int(words[0]) in found:
            found[int(words[0])] = Holder(int(words[0]), int(words[1]), int(words[2]), words[3])
    return list(found.values())


def vacancies(present: List[Holder], sharing: int) -> int:
    """How many more of this user's jobs, each willing to share among `sharing`, may join those present."""
    if any(holder.uid != os.getuid() for holder in present):
        return 0
    return max(0, min([sharing] + [holder.sharing for holder in present]) - len(present))


def take_gpu(uuid: str, sharing: int, job: str) -> Optional[Lease]:
    for seat in range(sharing):
        beacon = beacons.hold(f"gpu/{uuid}/{seat}")
        if beacon is None:
            continue
        label = beacons.hold(f"label1/{uuid}/{seat}/{os.getuid()}/{sharing}/{job}")
        # Sit down first and look around second: of two rivals, at least one then sees the other.
        if label and vacancies([holder for holder in holders(uuid) if holder.seat != seat], sharing):
            return [beacon, label]
        release([beacon, label] if label else [beacon])
        break
    return None


def cores() -> int:
    return len(os.sched_getaffinity(0))


def free_cores(folder: str) -> int:
    return sum(not beacons.is_held(f"core/{folder}/{seat}") for seat in range(cores()))


def take_core(folder: str) -> Optional[Lease]:
    for seat in range(cores()):
        beacon = beacons.hold(f"core/{folder}/{seat}")
        if beacon:
            return [beacon]
    return None


def release(lease: Lease) -> None:
    for beacon in lease:
        beacon.close()
