"""The host's GPUs and cores."""

from ..gpu import gpus, leases, nvidia
from ..state.records import Record
from ..system import shell
from .context import Context


def list_gpus(context: Context, settings: Record) -> Record:
    for batch in context.active():
        context.revive(batch)
    inventory = nvidia.discover(settings, shell.login_environment())
    return {"error": inventory.error, "gpus": [gpus.describe(card, inventory, settings) for card in inventory.cards]}


def measure(context: Context, need: Record, settings: Record) -> Record:
    """What this host offers a job on CPU and, unless it needs none, on GPUs."""
    waiting = {False: 0, True: 0}
    for batch in context.active():
        context.revive(batch)
        if batch.member(context.me):
            waiting[bool(batch.request["need"]["gpus"])] += batch.ledger.waiting()
    offers = {
        "cpu": {"capacity": leases.cores(), "room": leases.free_cores(context.folder.id), "backlog": waiting[False]}
    }
    if not need["gpus"]:
        return offers
    inventory = nvidia.discover(settings, shell.login_environment())
    gpu = {
        "capacity": gpus.capacity(inventory, need, settings),
        "room": gpus.room(inventory, need, settings),
        "suitable": len(gpus.suitable(inventory.cards, dict(need, gpus=2), settings)),
        "backlog": waiting[True],
        "error": inventory.error,
        "cards": [[card.number, card.name, card.total] for card in inventory.cards],
        "shortage": gpus.shortage(inventory, need, settings),
    }
    return dict(offers, gpu=gpu)
