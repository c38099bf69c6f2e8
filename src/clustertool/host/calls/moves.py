"""The steps of a move between state folders, as daemon/moves.py describes them."""

from typing import List

from ..daemon import moves
from ..state.schema import Handover
from ..system.shapes import TypedDict
from . import amending
from .context import Context


class Sent(TypedDict):
    undelivered: List[Handover]


def send(context: Context, batch_id: str, to: str, jobs: int, slot_count: int) -> Sent:
    batch = context.batch(batch_id)
    moves.send(batch, to, jobs, slot_count)
    return {"undelivered": moves.undelivered(batch)}


def deliver(context: Context, batch_id: str, handovers: List[Handover], start: bool) -> None:
    batch = context.batch(batch_id)
    if any("changes" in one["record"] for one in handovers):
        amending.take_over(batch)
    moves.deliver(batch, handovers)
    if start:
        context.wake(batch)


def confirm(context: Context, batch_id: str, receipts: List[str]) -> None:
    moves.confirm(context.batch(batch_id), receipts)
