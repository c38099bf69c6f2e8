"""Add to a batch that is there already: further jobs, further hosts, newer code."""

import os

from .. import VERSION
from ..files import additions
from ..search import history
from ..state import records
from ..state.batch import Batch, file_name
from ..state.records import Refusal
from ..state.schema import Address, Extension, Request
from ..system.settings import Settings
from ..system.shapes import Dict, List, Optional, TypedDict
from .context import Context


class Described(TypedDict):
    """`request` is as it was submitted, secrets and all."""

    request: Request
    deleted: List[str]
    settings: Dict[str, Settings]  # By host.
    over: Optional[str]  # Why the sweep needs no more trials.


class _Extensible(TypedDict, total=False):
    extensions: List[Extension]


def describe(context: Context, batch_id: str) -> Described:
    batch = context.batch(batch_id)
    return {
        "request": records.require(batch.path("request.json"), Request),
        "deleted": sorted({path for member in batch.members() for path in member["deleted"]}),
        "settings": {member["name"]: member["settings"] for member in batch.members()},
        "over": history.why_over(batch),
    }


def extend(context: Context, batch_id: str, number: int, extension: Extension) -> bool:
    """One folder decides which extension gets a number. False if another has it. `catch_up` sets the jobs going."""
    batch = context.batch(batch_id)
    take_over(batch)
    batch.activate()
    batch.ledger.publish(f"extension.{number}", extension)
    records.sync(batch.ledger.folder)
    batch.refresh()
    return batch.request["extensions"][number - 1]["token"] == extension["token"]


def catch_up(context: Context, batch_id: str, extensions: List[Extension], members: List[Address], start: bool) -> None:
    """Learn of all these. It may be repeated."""
    batch = context.batch(batch_id)
    assert batch.deal
    take_over(batch)
    batch.activate()
    for address in (one for one in members if one["name"] not in batch.deal["members"]):
        batch.ledger.publish(f"joined.0.{file_name(address['name'])}", address)
    for number, extension in list(enumerate(extensions, 1))[len(batch.request["extensions"]) :]:
        batch.ledger.publish(f"extension.{number}", extension)
    records.sync(batch.ledger.folder)
    batch.refresh()
    if start and batch.ledger.waiting():
        context.wake(batch)
    batch.retire()


def keep(context: Context, batch_id: str, snapshot: str, deleted: List[str]) -> List[str]:
    """Save a snapshot that was just sent from `clean`. Returns those of the deleted files that a host here has."""
    batch = context.batch(batch_id)
    os.makedirs(batch.path("snapshots"), exist_ok=True)
    os.close(os.open(batch.path("snapshots", snapshot), os.O_WRONLY | os.O_CREAT, 0o600))
    records.sync(batch.path("snapshots"))
    context.unlock_store()
    return [path for member in batch.members() for path in additions.still_there(member["project"], deleted)]


def take_over(batch: Batch) -> None:
    """Call this before writing what the first release cannot read."""
    is_in_others_hands = batch.scheduler and batch.request["code"] != VERSION and not batch.ledger.is_over()
    if is_in_others_hands and "extensions" not in records.require(batch.path("request.json"), _Extensible):
        problem = f"Slurm still runs {batch.id} with an earlier ct, which would not follow the change"
        raise Refusal(f"{problem}. Wait for its end, or `ct stop` it, and then try again")
    batch.hand_to(VERSION)
