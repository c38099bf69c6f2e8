"""A host's GPUs, whoever made them."""

from typing import List, NamedTuple, Optional, Tuple

from ..system.shapes import Literal

# A `slice` is a fixed part of a GPU. A `unified` card's memory is Linux's, so only processes make it busy.
CardKind = Literal["whole", "slice", "unified", "doubtful"]


class App(NamedTuple):
    """A process that computes on a card."""

    pid: Optional[int]
    name: str
    memory: Optional[int]


class Card(NamedTuple):
    """Memory is in MiB; None means that the driver did not say. Leases are named by `uuid`."""

    number: int
    uuid: str
    name: str
    total: Optional[int]
    used: Optional[int]
    utilization: Optional[int]
    apps: Tuple[App, ...] = ()
    kind: CardKind = "whole"
    exclusive: bool = False
    vendor: str = "NVIDIA"
    alias: Optional[str] = None  # What the runtime calls it, if not by its number.

    @property
    def pids(self) -> Tuple[Optional[int], ...]:
        return tuple(app.pid for app in self.apps)

    @property
    def device(self) -> str:
        return self.uuid if self.kind == "slice" else self.alias or str(self.number)


class Inventory(NamedTuple):
    """With an error, no card may be handed out, and there may be more cards than are listed."""

    cards: List[Card]
    error: Optional[str] = None
    hung: bool = False
