"""Which GPUs a job may have: what the driver sees, what ct has leased, and what the job asks for."""

import math
import os

from ..state.schema import Need
from ..system import processes
from ..system.settings import Settings
from ..system.shapes import List, Literal, Optional, Tuple, TypedDict
from . import leases, wants
from .cards import Card, Inventory
from .leases import Holder, Lease

GpuState = Literal["free", "busy", "unknown", "leased", "blacklisted"]


class GpuRow(TypedDict):
    """A row of `ct gpus`. A scheduler tells little more than the name."""

    index: int
    uuid: Optional[str]
    name: str
    memory_total_mib: Optional[int]
    memory_used_mib: Optional[int]
    utilization: Optional[int]
    state: GpuState
    users: List[str]
    job: Optional[str]
    jobs: List[str]


def suitable(cards: List[Card], need: Need, settings: Settings) -> List[Card]:
    """The cards that could ever serve this job."""
    return [
        card
        for card in cards
        if card.number not in settings["blacklist"]
        and (settings["only_gpus"] is None or card.number in settings["only_gpus"])
        # A "24 GB" card reports anything from 22.5 to 24 GiB.
        and (card.total or 0) * 2**20 >= need["gpu_memory_gb"] * 10**9
        and (not need["gpu_types"] or any(_plain(kind) in _plain(card.name) for kind in need["gpu_types"]))
        and (card.kind != "slice" or need["gpus"] == 1)
    ]


def outside_use(card: Card, present: List[Holder], settings: Settings) -> GpuState:
    """`free`, `busy` or `unknown`, leaving ct's own jobs out of account."""
    if card.kind == "doubtful":
        return "unknown"
    if present or (card.kind == "slice" and card.pids):
        # In a container the pids are the outer host's. Allow one such for each job, and take any more for strangers.
        unseen = [pid for pid in card.pids if pid is None or processes.owner(pid) is None]
        strangers = [pid for pid in card.pids if pid and pid not in unseen and not processes.belongs_to_a_job(pid)]
        return "busy" if strangers or len(unseen) > len(present) else "free"
    if card.pids:
        return "busy"
    if card.used is None or card.kind == "unified":
        return "unknown" if card.kind == "whole" else "free"
    return "busy" if card.used > settings["free_memory_mib"] else "free"


def vacancies(inventory: Inventory, need: Need, settings: Settings) -> List[Tuple[Card, int]]:
    """The cards that this job could take now, each with its number of free seats, the emptiest first."""
    found = []
    for card in _unwanted(inventory, need, settings):
        present = leases.holders(card.uuid)
        use = outside_use(card, present, settings)
        seats = leases.vacancies(present, _sharing(card, need))
        if seats and (use == "free" or (use == "busy" and need["force_gpus"])):
            found.append((len(present), use != "free", card, seats))
    most, own = settings["max_gpus"], _own(inventory, settings)
    ordered = [(card, seats) for _, _, card, seats in sorted(found, key=lambda entry: entry[:2])]
    further = [card for card, _ in ordered if card.uuid not in own][: None if most is None else max(0, most - len(own))]
    return [(card, seats) for card, seats in ordered if card.uuid in own or card in further]


def attainable(inventory: Inventory, need: Need, settings: Settings) -> List[Card]:
    """The cards that this job could take now, and then those that only its own user's jobs keep from it."""
    free = [card for card, _ in vacancies(inventory, need, settings)]
    held = ((card, leases.holders(card.uuid)) for card in _unwanted(inventory, need, settings) if card not in free)
    # A job may be ending this instant, and have let go of its label or its seat since `vacancies` looked.
    own = [(card, present) for card, present in held if {holder.uid for holder in present} <= {os.getuid(), None}]
    return free + [
        card for card, present in own if need["force_gpus"] or outside_use(card, present, settings) == "free"
    ]


def jobs_that_fit(seats: List[int], gpus_per_job: int) -> int:
    """A job's seats must be on different cards."""
    jobs = sum(seats) // gpus_per_job
    while sum(min(count, jobs) for count in seats) < jobs * gpus_per_job:
        jobs -= 1
    return jobs


def capacity(inventory: Inventory, need: Need, settings: Settings) -> int:
    """How many such jobs the host could run at once if it had nothing else to do."""
    cards = suitable(inventory.cards, need, settings)[: settings["max_gpus"]]
    return jobs_that_fit([_sharing(card, need) for card in cards], need["gpus"])


def room(inventory: Inventory, need: Need, settings: Settings) -> int:
    """How many such jobs could start now."""
    return jobs_that_fit([seats for _, seats in vacancies(inventory, need, settings)], need["gpus"])


def take(inventory: Inventory, need: Need, settings: Settings, job: str) -> Optional[Tuple[List[Card], Lease]]:
    """Lease all the GPUs that the job needs, or none."""
    offers, own = vacancies(inventory, need, settings), _own(inventory, settings)
    cards: List[Card] = []
    lease: Lease = []
    for card, _ in offers if len(offers) >= need["gpus"] else []:
        seat = leases.take_gpu(card.uuid, _sharing(card, need), job)
        if seat:
            cards.append(card)
            lease += seat
        if len(cards) == need["gpus"]:
            break
    # Count after sitting down: of two rivals for the user's last GPU, at least one then sees the other.
    is_within = all(card.uuid in own for card in cards) or len(_own(inventory, settings)) <= (settings["max_gpus"] or 0)
    if len(cards) == need["gpus"] and is_within:
        return sorted(cards, key=lambda card: card.number), lease
    leases.release(lease)
    return None


def shortage(inventory: Inventory, need: Need, settings: Settings) -> str:
    """Why the job cannot have its GPUs."""
    if inventory.error:
        return inventory.error
    cards = suitable(inventory.cards, need, settings)
    if len(cards) < need["gpus"]:
        return f"it needs {need['gpus']} suitable GPU(s), and the host has {len(cards)}"
    free = {card.uuid for card, _ in vacancies(inventory, need, {**settings, "max_gpus": None})}
    if len(free) >= need["gpus"] and settings["max_gpus"] is not None:
        return f'your jobs hold {len(_own(inventory, settings))} of its GPUs, and "max_gpus" is {settings["max_gpus"]}'
    taken, kept = [], wants.older_than(need.get("since", math.inf), cards)
    for card in (card for card in cards if card.uuid not in free):
        row = describe(card, inventory, settings)
        users = f" ({', '.join(row['users'])})" if row["users"] else ""
        keeper = kept.get(card.uuid) if row["state"] == "free" else None
        state = "drained" if card.number in settings.get("drained", []) else row["state"] + users
        taken.append(f"GPU {row['index']} is " + (f"kept for {keeper}" if keeper else state))
    wanted = "a free GPU" if need["gpus"] == 1 else f"{need['gpus']} free GPUs"
    return f"waiting for {wanted}" + (": " + ", ".join(taken) if taken else "")


def describe(card: Card, inventory: Inventory, settings: Settings) -> GpuRow:
    present = leases.holders(card.uuid)
    state: GpuState
    if present:
        state = "leased"
    elif card.number in settings["blacklist"]:
        state = "blacklisted"
    else:
        state = outside_use(card, present, settings)
        if state == "free" and inventory.error:
            state = "unknown"
    uids = [holder.uid for holder in present]
    if card.kind != "slice" or state == "busy":
        uids += [processes.owner(pid) for pid in card.pids if pid]
    jobs = [holder.job for holder in present if holder.job]
    return {
        "index": card.number,
        "uuid": card.uuid,
        "name": card.name,
        "memory_total_mib": card.total,
        "memory_used_mib": None if card.kind == "slice" else card.used,
        "utilization": card.utilization,
        "state": state,
        "users": sorted({processes.user_name(uid) for uid in uids if uid is not None}),
        "job": jobs[0] if jobs else None,
        "jobs": jobs,
    }


def _unwanted(inventory: Inventory, need: Need, settings: Settings) -> List[Card]:
    wanted = wants.older_than(need.get("since", math.inf), inventory.cards)
    cards = [] if inventory.error else suitable(inventory.cards, need, settings)
    return [card for card in cards if card.uuid not in wanted and card.number not in settings.get("drained", [])]


def _own(inventory: Inventory, settings: Settings) -> List[str]:
    """The cards that count against `max_gpus`. A lease whose label was missed may be the user's."""
    cards = [] if settings["max_gpus"] is None else inventory.cards
    return [card.uuid for card in cards if any(one.uid in (None, os.getuid()) for one in leases.holders(card.uuid))]


def _sharing(card: Card, need: Need) -> int:
    return 1 if card.exclusive else need["per_gpu"]


def _plain(name: str) -> str:
    return "".join(letter for letter in name.lower() if letter.isalnum())
