"""A host's GPUs, whoever made them."""

from typing import List, NamedTuple, Optional, Tuple

from ..system.shapes import Literal

# A `slice` is a fixed part of a GPU. A `unified` card has no memory of its own.
CardKind = Literal["whole", "slice", "unified", "doubtful"]


class Card(NamedTuple):
    """Memory is in MiB; None means that the driver did not say. Leases are named by `uuid`."""

    number: int
    uuid: str
    name: str
    total: Optional[int]
    used: Optional[int]
    utilization: Optional[int]
    pids: Tuple[Optional[int], ...] = ()
    kind: CardKind = "whole"
    exclusive: bool = False


class Inventory(NamedTuple):
    """With an error, no card may be handed out, and there may be more cards than are listed."""

    cards: List[Card]
    error: Optional[str] = None
    hung: bool = False
