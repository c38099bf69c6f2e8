"""Link a batch's hosts, pass on how its parents ended, and keep work off this host."""

from typing import Dict, List, Optional

from ..daemon import following
from ..gpu import limits, vendor
from ..gpu.limits import Drain
from ..job import daemons, parents
from ..peers import contacts
from ..search import tally
from ..state.batch import Batch, Gone
from ..state.records import Refusal
from ..state.schema import After, Changes, Contact, Verdict
from ..system import shell
from ..system.settings import Settings
from .context import Context


class Drained(Drain):
    unbound: List[str]  # Waiting work that the first release dispatches, which knows of no drain.


def introduce(
    context: Context, batch_id: str, places: Dict[str, Contact], changes: List[Changes], afresh: bool
) -> None:
    """Say where the other couriers listen, and which changes their jobs may have. `afresh` after a retry."""
    batch = context.batch(batch_id)
    contacts.learn(batch, places)
    batch.learn_changes(changes)
    if afresh or not batch.share_mark():
        batch.share()
    daemons.keep_courier(batch, context.me["name"], has_news=True)


def tallies(context: Context, awaited: List[After]) -> parents.Tallies:
    found = {}
    for after in awaited:
        try:
            found[after["id"]] = tally.of(context.batch(after["batch"]), parents.span(after))
        except Gone:
            continue
    return found


def settle(context: Context, batch_id: str, verdict: Verdict) -> None:
    batch = context.batch(batch_id)
    following.settle(batch, verdict)
    context.wake(batch)


def drain(context: Context, settings: Settings, gpus: Optional[List[int]], undo: bool, dry_run: bool) -> Drained:
    """None is the whole host."""
    old = limits.drain_of(context.folder, context.me)
    if gpus is None:
        new = Drain(is_whole=not undo, gpus=[] if undo else old["gpus"], faults=old["faults"])
    else:
        inventory = vendor.discover(settings, shell.login_environment())
        present = {card.number for card in inventory.cards} or set(gpus if inventory.error else [])
        if not present & set(gpus):
            raise Refusal(f"it has no such GPU. Its {len(present)} count from 0")
        if undo and old["is_whole"]:
            new = Drain(is_whole=False, gpus=sorted(present - set(gpus)), faults=old["faults"])
        else:
            kept = set(old["gpus"]) - set(gpus) if undo else set(old["gpus"]) | (set(gpus) & present)
            new = Drain(is_whole=old["is_whole"], gpus=sorted(kept), faults=old["faults"])
    if not dry_run:
        limits.set_drain(context.folder, context.me, new)
    waiting: List[Batch] = [one for one in context.active() if one.ledger.waiting() and one.member(context.me)]
    for batch in waiting if undo and not dry_run else []:
        context.wake(batch)
    return Drained(**new, unbound=[batch.id for batch in waiting if not batch.request["is_steerable"]])
