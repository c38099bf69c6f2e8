"""One host's part in a shared batch: how it stands, and what it does at the hub's word."""

import math
import os
import time
from typing import Dict, Optional, Set, Tuple, cast

from ..daemon import admission, following, moves, recovery
from ..gpu import vendor
from ..gpu.cards import Inventory
from ..job import daemons, parents
from ..search import history, tally
from ..state import slots
from ..state.batch import Batch, digest_of
from ..state.records import Refusal
from ..state.schema import Handover, Member, Past, Row, Slot, Ticket
from ..system import beacons
from ..system.machine import Machine
from .messages import News, Order, Status, Transfer

_LOOK_AGAIN = 3.0  # Nothing tells us when a colleague's process ends, or a trial passes a rung.
_SAME_MOMENT = 0.2
_MANY = 8

# What nvidia-smi last said, and when, by how it was asked. All batches share it.
_seen: Dict[str, Tuple[float, Inventory]] = {}


class Node:
    def __init__(self, batch: Batch, member: Member, me: Machine) -> None:
        self.batch, self.member, self._me = batch, member, me
        self.wants_room = True  # Whether jobs wait anywhere. If none does, the GPUs are left alone.
        self.is_done = False
        self._told = history.nothing()
        self._stamp: Optional[int] = None
        self._looked_at = self._changed_at = -math.inf

    def begin_link(self) -> None:
        self.wants_room, self._told = True, history.nothing()

    def may_have_news(self) -> bool:
        return self._stamp != os.stat(self.batch.ledger.folder).st_mtime_ns or (
            time.monotonic() > self._looked_at + _LOOK_AGAIN
        )

    def status(self) -> Status:
        batch, ledger = self.batch, self.batch.ledger
        self._stamp, self._looked_at, before = os.stat(ledger.folder).st_mtime_ns, time.monotonic(), batch.progress()
        batch.refresh()
        self._changed_at = self._looked_at if batch.progress() != before else self._changed_at
        self._revive()
        waiting, running = ledger.waiting(), len(ledger.open_rows("running"))
        unused = slots.unused(batch) if slots.is_limited(batch) else None
        takes_none = bool(admission.hold(batch, self.member["name"]) or admission.obstacle(batch, self.member))
        # With many jobs left to start, and slots for them, a host that runs some is full, or about to be.
        is_full = takes_none or (waiting > _MANY and running and unused != 0)
        fresh, others = moves.movable(batch) if batch.deal and not batch.deal["is_gang"] else (0, [])
        is_awaiting = parents.is_awaiting(batch)
        return Status(
            folder=batch.folder.id,
            progress=batch.progress(),
            count=batch.request["count"],
            waiting=waiting,
            movable=fresh + len(others),
            unwanted=sum(moves.is_unwanted(batch, row) for row in others),
            running=running,
            room=admission.room(batch, self.member, self._inventory) if self.wants_room and not is_full else 0,
            slots=unused,
            takes_none=takes_none,
            is_awaiting=is_awaiting,
            verdict=parents.verdict_of(batch),
            transfers=[_transfer(one) for one in moves.undelivered(batch)],
            changes=sorted(batch.known_changes()),
            tally=tally.of(batch),
            parents=parents.tallies(batch) if is_awaiting else {},
            # A time limit can end a job, so it comes by SSH alone.
            steers=[one for one in batch.request["steers"] if "time_limit" not in one],
            lessons=history.news(history.own(batch), self._told) if history.learns(batch.request) else None,
            news=self._news(),
        )

    def obey(self, order: Order) -> None:
        batch = self.batch
        batch.refresh()
        self.wants_room, self.is_done = order.get("wants_room", self.wants_room), order.get("is_done", False)
        batch.add_steers([one for one in order.get("steers", []) if "time_limit" not in one])
        if "lessons" in order:
            history.absorb(batch, [order["lessons"]])
            history.drop_needless(batch)
        if "verdict" in order:
            following.settle(batch, order["verdict"])
        if "errand" in order:
            from . import heralding

            heralding.run(batch, order["errand"], self.member["name"])
        if "send" in order:
            to, jobs, slot_count, count, known = order["send"]

            def suits(row: Row) -> bool:
                return row["job"] <= count and (not row.get("changes") or digest_of(row["changes"]) in known)

            if to not in self._other_folders():
                raise Refusal("no such folder")
            moves.send(batch, to, jobs, slot_count, suits)
        if "deliver" in order:
            moves.deliver(batch, [self._handover(one) for one in order["deliver"]])
        delivered = [one for one in moves.undelivered(batch) if _transfer(one) in order.get("confirm", [])]
        moves.confirm(batch, [one["receipt"] for one in delivered])
        if batch.ledger.waiting() and order.keys() & {"deliver", "verdict", "steers"}:
            batch.activate()
            daemons.wake_dispatcher(batch, self._me["name"])

    def _news(self) -> Optional[News]:
        if not self.batch.request["notify"]:
            return None
        from . import heralding

        return heralding.news(self.batch)

    def _other_folders(self) -> Set[str]:
        members = self.batch.deal["members"].values() if self.batch.deal else []
        return {member["folder"] for member in members} - {self.batch.folder.id}

    def _revive(self) -> None:
        """With the laptop closed, nobody else might look."""
        batch = self.batch
        recovery.recover(batch, self._me)
        is_served = beacons.is_held(daemons.dispatcher_beacon(batch.folder, batch.request["code"]))
        if not is_served and batch.has_work_for(self.member) and not admission.hold(batch, self.member["name"]):
            batch.activate()
            daemons.wake_dispatcher(batch, self._me["name"])

    def _inventory(self) -> Inventory:
        settings, key = self.member["settings"], vendor.way_of_asking(self.member)
        when, inventory = _seen.get(key, (-math.inf, None))
        # A call that hangs holds up all links, so ask seldom then.
        is_hung = inventory and inventory.hung and time.monotonic() < when + 6 * settings["query_timeout"]
        if inventory is None or (
            when < max(self._changed_at, self._looked_at - _LOOK_AGAIN) - _SAME_MOMENT and not is_hung
        ):
            inventory = vendor.discover(settings, self.member["environment"])
            _seen[key] = time.monotonic(), inventory
        return inventory

    def _handover(self, transfer: Transfer) -> Handover:
        number, turn = transfer["number"], transfer["turn"] + 1
        if transfer["to"] != self.batch.folder.id or min(number, turn - 1) < 1:
            raise Refusal("it is not for this folder")
        if not transfer["is_job"]:
            return Handover(to="", name=f"slot.{number}.{turn}", record=Slot(), receipt="", is_job=False)
        ticket = Ticket(attempt=transfer["attempt"], retries=transfer["retries"])
        ticket = moves.with_lessons(ticket, transfer["is_alone"], transfer["shuns"])
        if transfer["changes"]:
            changes = self.batch.known_changes().get(transfer["changes"])
            if changes is None:
                raise Refusal("only the laptop can bring that job's changes")
            ticket["changes"] = changes
        return Handover(to="", name=f"{number}.{turn}.ticket", record=ticket, receipt="", is_job=True)


def is_worth_telling(now: Status, said: Status) -> bool:
    """Unasked. A host that works through a long queue tells when that has halved, and not of each trial."""
    if now["slots"] is not None or not max(_MANY, said["waiting"] // 2) < now["waiting"] <= said["waiting"]:
        return True

    def lasting(status: Status) -> Dict[str, object]:
        news = status["news"] and {**status["news"], "turns": 0}
        return {**status, **dict.fromkeys(("progress", "waiting", "movable", "running", "room", "tally")), "news": news}

    return lasting(now) != lasting(said)


def _transfer(handover: Handover) -> Transfer:
    number, turn = map(int, handover["name"].split(".")[:2] if handover["is_job"] else handover["name"].split(".")[1:])
    ticket = cast(Ticket, {"attempt": 0, "retries": 0, **handover["record"]})
    past = ticket.get("past") or Past(ending=None)
    return Transfer(
        is_alone=past.get("is_alone", False),
        shuns=past.get("shuns"),
        to=handover["to"],
        is_job=handover["is_job"],
        number=number,
        turn=turn - 1,
        attempt=ticket["attempt"],
        retries=ticket["retries"],
        changes=digest_of(ticket["changes"]) if ticket.get("changes") else None,
    )
