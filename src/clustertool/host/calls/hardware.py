"""The host's GPUs and cores."""

from ..gpu import gpus, leases, limits, vendor
from ..gpu.gpus import GpuRow as GpuRow
from ..state.schema import Need
from ..system import shell
from ..system.settings import Settings
from ..system.shapes import List, NotRequired, Optional, Tuple, TypedDict
from .context import Context


class Gpus(TypedDict):
    error: Optional[str]
    drained: NotRequired[List[int]]
    gpus: List[GpuRow]


class HostGpus(Gpus):
    host: str
    slurm: NotRequired[str]  # The target, if the host is one of its nodes.


class _Counts(TypedDict):
    capacity: int
    room: int
    backlog: int


class Supply(_Counts, total=False):
    """In jobs. All but the first of the other fields are for GPUs."""

    is_drained: bool
    max_gpus: Optional[int]
    suitable: int  # The cards that a job on several hosts could use.
    error: Optional[str]
    cards: List[Tuple[int, str, Optional[int]]]  # Each one's number, name and memory.
    shortage: Optional[str]


class Supplies(TypedDict):
    cpu: Supply
    gpu: Supply


def list_gpus(context: Context, settings: Settings) -> Gpus:
    for batch in context.active():
        context.revive(batch)
    inventory = vendor.discover(settings, shell.login_environment())
    drain = limits.drain_of(context.folder, context.me)
    rows = [gpus.describe(card, inventory, settings) for card in inventory.cards]
    drained = [row["index"] for row in rows if drain["is_whole"] or row["index"] in drain["gpus"]]
    return {"error": inventory.error, "gpus": rows, "drained": drained}


def measure(context: Context, need: Need, settings: Settings) -> Supplies:
    """What this host offers a job on CPU and, unless it needs none, on GPUs."""
    waiting = {False: 0, True: 0}
    for batch in context.active():
        context.revive(batch)
        if batch.member(context.me):
            waiting[bool(batch.request["need"]["gpus"])] += batch.ledger.waiting()
    cpu = Supply(capacity=leases.cores(), room=leases.free_cores(context.folder.id), backlog=waiting[False])
    is_open = not limits.drain_of(context.folder, context.me)["is_whole"]
    cpu["room"] *= is_open
    cpu["is_drained"], settings = not is_open, limits.at_submit(context.folder, context.me, settings)
    if not need["gpus"]:
        return {"cpu": cpu, "gpu": Supply(capacity=0, room=0, backlog=waiting[True])}
    inventory = vendor.discover(settings, shell.login_environment())
    gpu = Supply(
        capacity=gpus.capacity(inventory, need, settings),
        room=gpus.room(inventory, need, settings) * is_open,
        is_drained=not is_open,
        suitable=len(gpus.suitable(inventory.cards, {**need, "gpus": 2}, settings)[: settings["max_gpus"]]),
        max_gpus=settings["max_gpus"],
        backlog=waiting[True],
        error=inventory.error,
        cards=[(card.number, card.name, card.total) for card in inventory.cards],
        shortage=gpus.shortage(inventory, need, settings),
    )
    return {"cpu": cpu, "gpu": gpu}
