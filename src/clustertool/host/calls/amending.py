"""Add to a batch that is there already: further jobs, further hosts, newer code, other settings."""

import os
import time

from .. import VERSION
from ..files import additions
from ..job import scheduler
from ..job.attempt import beacon_name, guests
from ..search import history
from ..software import environments
from ..state import records
from ..state.batch import Batch, file_name
from ..state.records import Refusal
from ..state.schema import Address, Code, Extension, Request, Steer
from ..system import beacons, machine
from ..system.settings import Settings
from ..system.shapes import Dict, List, Optional, TypedDict
from .context import Context


class Described(TypedDict):
    """`request` is as it was submitted, secrets and all."""

    request: Request
    deleted: List[str]
    settings: Dict[str, Settings]  # By host.
    over: Optional[str]  # Why the sweep needs no more trials.


def describe(context: Context, batch_id: str) -> Described:
    batch = context.batch(batch_id)
    return {
        "request": records.require(batch.path("request.json"), Request),
        "deleted": sorted({path for member in batch.members() for path in member["deleted"]}),
        "settings": {member["name"]: member["settings"] for member in batch.members()},
        "over": history.why_over(batch),
    }


def extend(context: Context, batch_id: str, number: int, extension: Extension, steers: List[Steer]) -> bool:
    """One folder decides which extension gets a number. False if another has it. `catch_up` sets the jobs going."""
    batch = context.batch(batch_id)
    take_over(batch)
    batch.activate()
    batch.add_steers(steers)
    batch.ledger.publish(f"extension.{number}", extension)
    records.sync(batch.ledger.folder)
    batch.refresh()
    return batch.request["extensions"][number - 1]["token"] == extension["token"]


def catch_up(
    context: Context,
    batch_id: str,
    steers: List[Steer],
    extensions: List[Extension],
    members: List[Address],
    start: bool,
) -> None:
    """Learn of all these. It may be repeated. If a scheduler refuses a change, nothing is stored."""
    batch = context.batch(batch_id)
    assert batch.deal
    backend, new = scheduler.of(batch), [one for one in steers if one not in batch.request["steers"]]
    if backend and new:
        backend.steer(new)
    take_over(batch)
    batch.activate()
    batch.add_steers(new)
    # A supervisor looks at its time limit when it wakes.
    running = [*(row["parts"] for row in batch.ledger.open_rows("running")), *(one["parts"] for one in guests(batch))]
    for part in (part for parts in running for part in parts if machine.same(part["machine"], context.me)):
        beacons.ring(beacon_name(part))
    for address in (one for one in members if one["name"] not in batch.deal["members"]):
        batch.ledger.publish(f"joined.0.{file_name(address['name'])}", address)
    for number, extension in list(enumerate(extensions, 1))[len(batch.request["extensions"]) :]:
        batch.ledger.publish(f"extension.{number}", extension)
    records.sync(batch.ledger.folder)
    batch.refresh()
    if start and batch.ledger.waiting():
        context.wake(batch)
    batch.retire()


def keep(context: Context, batch_id: str, code: Code, deleted: List[str]) -> List[str]:
    """Save a snapshot that was just sent from `clean`. Returns those of the deleted files that a host here has."""
    batch = context.batch(batch_id)
    os.makedirs(batch.path("snapshots"), exist_ok=True)
    records.replace(batch.path("snapshots", code["snapshot"]), environments.Kept(at=time.time(), code=code))
    records.sync(batch.path("snapshots"))
    context.unlock_store()
    return [path for member in batch.members() for path in additions.still_there(member["project"], deleted)]


def take_over(batch: Batch) -> None:
    """Call this before writing what the first release cannot read."""
    is_in_others_hands = batch.scheduler and batch.request["code"] != VERSION and not batch.ledger.is_over()
    if is_in_others_hands and not batch.request["is_steerable"]:
        problem = f"Slurm still runs {batch.id} with an earlier ct, which would not follow the change"
        raise Refusal(f"{problem}. Wait for its end, or `ct stop` it, and then try again")
    batch.hand_to(VERSION)
