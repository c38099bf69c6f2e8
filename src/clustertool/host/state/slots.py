"""`-r`: a batch has that many slots, and a job needs one to start.

The newest record of a slot says what it is doing: it serves one turn of one job, it has left for another folder, or it
has just arrived. Creating the next record is atomic, so hosts that share a folder need no lock.
"""

from typing import List, Optional, Tuple

from .batch import Batch, may_take
from .schema import Handover, Member, Row, Slot

_GOLDEN = 0.382

Place = Tuple[int, int]  # Its number, and the generation of its newest record.


def is_limited(batch: Batch) -> bool:
    return batch.slots() is not None


def free(batch: Batch) -> List[Place]:
    here = [(slot, _served(batch, record)) for slot, record in _slots(batch) if "to" not in record]
    # A job has none if it began before -r was last set.
    bare = {row["job"] for row in batch.ledger.open_rows("running")} - {row["job"] for _, row in here if row}
    return [slot for slot, row in here if row is None][len(bare) :]


def next_job(batch: Batch, member: Member, failures: int = 0) -> Optional[Row]:
    """The waiting job that would start next, if the limit allows one. After `failures` in a row, one from elsewhere."""
    if is_limited(batch):
        # A slot may have been taken by a dispatcher that died, or found no GPU, before it claimed the job.
        for _, record in _slots(batch):
            row = _served(batch, record)
            if row and row["state"] == "queued" and may_take(member, row):
                return {**row, "has_slot": True}
        if not free(batch):
            return None
    row = next((row for row in batch.queue(member) if not batch.is_shunned(member, row)), None)
    if row and failures and row["job"] in batch.ledger.fresh:
        fresh = sorted(batch.ledger.fresh)
        place = 1 - (failures - 1) * _GOLDEN % 1  # The last, and then ever new places.
        return batch.ledger.row(fresh[round(place * (len(fresh) - 1))])
    return row


def unused(batch: Batch) -> int:
    """How many more jobs the limit would let start here."""
    rows = [_served(batch, record) for _, record in _slots(batch) if "to" not in record]
    return len(free(batch)) + sum(row is not None and row["state"] == "queued" for row in rows)


def take(batch: Batch, row: Row) -> bool:
    if not is_limited(batch) or row.get("has_slot"):
        return True
    return any(_advance(batch, slot, Slot(job=row["job"], turn=row["turn"])) for slot in free(batch)[:1])


def send(batch: Batch, count: int, destination: str) -> None:
    for slot in free(batch)[:count]:
        _advance(batch, slot, Slot(to=destination))


def undelivered(batch: Batch) -> List[Handover]:
    found = []
    for (number, generation), record in _slots(batch):
        name = f"slot.{number}.{generation}"
        if "to" in record and name + ".delivered" not in batch.ledger.names:
            arrival = f"slot.{number}.{generation + 1}"
            found.append(
                Handover(to=record["to"], name=arrival, record=Slot(), receipt=name + ".delivered", is_job=False)
            )
    return found


def _slots(batch: Batch) -> List[Tuple[Place, Slot]]:
    spans = batch.slots()
    if not spans:
        return []
    dealt = dict.fromkeys(range(*spans.get(batch.folder.id, (0, 0))), 0)
    valid = range(min(span[0] for span in spans.values()), max(span[1] for span in spans.values()))
    return [
        (
            (number, generation),
            (batch.ledger.read(f"slot.{number}.{generation}", Slot) or Slot()) if generation else Slot(),
        )
        for number, generation in sorted({**dealt, **batch.ledger.slot_generations}.items())
        if number in valid
    ]


def _served(batch: Batch, record: Slot) -> Optional[Row]:
    """The job that keeps this slot busy."""
    if "job" not in record:
        return None
    row = batch.ledger.row(record["job"])
    if row is None or row["turn"] < record["turn"]:
        # Another host knows more than we have read so far.
        return Row(job=record["job"], turn=record["turn"], state="running", attempt=0, retries=0)
    return row if row["turn"] == record["turn"] and row["state"] in ("queued", "running") else None


def _advance(batch: Batch, slot: Place, record: Slot) -> bool:
    return batch.ledger.publish(f"slot.{slot[0]}.{slot[1] + 1}", record)
