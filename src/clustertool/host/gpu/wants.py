"""A job that needs several GPUs *wants* them, so that its user's younger jobs do not take each one as it comes free.

A want is a beacon, so it ends with whoever waits. Its age orders all waiters, so none waits for another in a ring.
"""

import os
from typing import Dict, List, Tuple

from ..system import beacons
from .cards import Card
from .leases import Lease


def hold(cards: List[Card], since: float, job: str) -> Lease:
    held = (beacons.hold(f"want1/{os.getuid()}/{since:.3f}/{job}/{card.uuid[-40:]}") for card in cards)
    return [beacon for beacon in held if beacon]


def older_than(since: float, cards: List[Card]) -> Dict[str, str]:
    """The job that wants each of these cards, by UUID."""
    found: Dict[str, Tuple[float, str]] = {}
    for words in (name.split("/", 2) for name in beacons.listed(f"want1/{os.getuid()}/")):
        if (
            len(words) == 3
            and words[0].lstrip("-").replace(".", "", 1).isdecimal()
            and float(words[0]) < float(f"{since:.3f}")
        ):
            found[words[2]] = float(words[0]), words[1]
    return {card.uuid: found[card.uuid[-40:]][1] for card in cards if card.uuid[-40:] in found}
