"""What the hub makes of all that it has heard. Every step may be cut short, and repeated by any later hub or laptop."""

import asyncio
import time
from typing import Awaitable, Dict, Iterable, List, Optional, Tuple

from ..job import parents
from ..search import history, tally
from ..state import steering
from ..state.batch import Batch
from ..state.records import Refusal
from .balance import Move, Queue, plan_moves
from .channel import Broken, Channel
from .messages import Errand, Order, Status, Transfer
from .node import Node

SIGN_OF_LIFE = 120.0  # The kernel keeps up the links of a hub that hangs, so a spoke gets an order at least so often.
_ANSWER_SECONDS = 30.0
_LESSONS_A_SECOND = 8
_AFTER_A_REFUSAL = 10.0
_TO_HEAR_ALL = 30.0  # Until then, another hub may be about to tell of the same failure.


class Peer:
    """A host, as the hub knows it."""

    def __init__(self, hub: "Hub") -> None:
        self._hub = hub
        self.status: Optional[Status] = None
        self.told, self.wants_room = history.nothing(), True
        self.rests_until = 0.0  # It could not carry out an order, as on a full disk.
        self.asked_at = time.monotonic()

    def hear(self, status: Status) -> None:
        if status["lessons"]:
            for known in (self._hub.lessons, self.told):
                history.news(status["lessons"], known)
        if status != self.status:
            self.status = status
            self._hub.has_news.set()

    async def ask(self, order: Order) -> bool:
        """Whether it was carried out."""
        self.asked_at = time.monotonic()
        is_done = await self._ask(order)
        self.rests_until = 0.0 if is_done else time.monotonic() + _AFTER_A_REFUSAL
        return is_done

    async def _ask(self, order: Order) -> bool:
        raise NotImplementedError


class Own(Peer):
    def __init__(self, hub: "Hub", node: Node) -> None:
        super().__init__(hub)
        self._node = node

    async def _ask(self, order: Order) -> bool:
        try:
            self._node.obey(order)
            self.hear(self._node.status())
        except (OSError, Refusal):
            return False
        return True


class Spoke(Peer):
    def __init__(self, hub: "Hub", channel: Channel) -> None:
        super().__init__(hub)
        self.channel = channel
        self._answers: "asyncio.Queue[bool]" = asyncio.Queue()

    async def listen(self) -> None:
        """Until the link ends."""
        try:
            while True:
                message = await self.channel.receive()
                if "status" in message:
                    self.hear(message["status"])
                if message.get("is_answer"):
                    self._answers.put_nowait(not message.get("refused"))
        except Broken:
            self.status = None
            self._answers.put_nowait(False)

    async def _ask(self, order: Order) -> bool:
        if self.status is None:
            return False
        self.channel.send({"order": order})
        try:
            return await asyncio.wait_for(self._answers.get(), _ANSWER_SECONDS)
        except asyncio.TimeoutError:
            self.status = None
            self.channel.close()
            return False


class Hub:
    def __init__(self, node: Node) -> None:
        self._batch: Batch = node.batch
        self.has_news, self.lessons = asyncio.Event(), history.nothing()
        self.own = Own(self, node)
        self.spokes: Dict[str, Spoke] = {}
        self._teach_at, self._began = 0.0, time.monotonic()
        # Until when, by source and destination: none of the jobs suited, as they have changes that it has not heard of.
        self._barred: Dict[Tuple[str, str], float] = {}

    def heard(self) -> Dict[str, Status]:
        """By state folder. Of the hosts that share one, believe the one that has seen the most."""
        statuses = sorted((one.status for one in self._peers() if one.status), key=lambda one: one["progress"])
        return {status["folder"]: status for status in statuses}

    def is_at_rest(self) -> bool:
        """Nothing is left to do in the folders that it hears."""
        return not any(one["waiting"] or one["running"] or one["transfers"] for one in self.heard().values())

    def is_done(self) -> bool:
        """A single job needs no more help once it runs, unless it may wait again, or its end is to be told."""
        statuses, request = self.heard().values(), self._batch.request
        count = max([request["count"], *(one["count"] for one in statuses)])
        is_plain = count == 1 and not request["retries"] and not request["notify"]
        return sum(tally.ended(one["tally"]) + one["running"] * is_plain for one in statuses) >= count

    async def dismiss(self) -> None:
        order = Order(is_done=True)
        if self._batch.request["notify"] and self.is_done():
            from . import heralding

            await self._herald_failure(is_over=True)
            chosen = heralding.on_end(self.heard())
            if chosen and await self._send_on_errand(*chosen):
                order["errand"] = {"is_end_told": True}
        await _all(peer.ask(order) for peer in self._peers())

    async def step(self) -> None:
        heard = self.heard()
        is_lesson_due = time.monotonic() >= self._teach_at
        await _all(self._inform(peer, heard, is_lesson_due) for peer in self._ready())
        if is_lesson_due:
            self._teach_at = time.monotonic() + max(1.0, len(self.spokes) / _LESSONS_A_SECOND)
        await self._finish_moves()
        self._barred = {pair: until for pair, until in self._barred.items() if until > time.monotonic()}
        await _all(self._send(moves) for moves in _by_source(plan_moves(self._queues(), self._barred)))
        await self._finish_moves()
        if self._batch.request["notify"]:
            await self._herald_failure(is_over=False)

    async def _herald_failure(self, is_over: bool) -> None:
        from . import heralding

        members = self._batch.deal["members"].values() if self._batch.deal else []
        is_partial = not is_over and len(self.heard()) < len({member["folder"] for member in members})
        if not is_partial or time.monotonic() > self._began + _TO_HEAR_ALL:
            for _ in ("one tells", "the others note that"):
                errands = heralding.on_failure(self.heard(), is_partial)
                await _all(self._send_on_errand(folder, errand) for folder, errand in errands.items())

    async def _send_on_errand(self, folder: str, errand: Errand) -> bool:
        peer = self._in(folder)
        return peer is not None and await peer.ask({"errand": errand})

    def _peers(self) -> List[Peer]:
        return [self.own, *self.spokes.values()]

    def _ready(self) -> List[Peer]:
        return [one for one in self._peers() if one.status and one.rests_until < time.monotonic()]

    def _in(self, folder: str) -> Optional[Peer]:
        found = [
            (one.status["progress"], one) for one in self._ready() if one.status and one.status["folder"] == folder
        ]
        return max(found, key=lambda pair: pair[0])[1] if found else None

    async def _inform(self, peer: Peer, heard: Dict[str, Status], is_lesson_due: bool) -> None:
        """Of what the others know, in one order, if there is anything."""
        status, order = peer.status, Order()
        if status is None:
            return
        wants_room = any(one["waiting"] for one in heard.values())
        if wants_room != peer.wants_room:
            order["wants_room"] = peer.wants_room = wants_room
        steers = steering.merged(steer for one in heard.values() for steer in one["steers"])
        if len(steers) > len(status["steers"]):
            order["steers"] = steers
        is_due = is_lesson_due or self.lessons["over"] != peer.told["over"]
        lessons = history.news(self.lessons, peer.told) if is_due else None
        if lessons:
            order["lessons"] = lessons
        if status["is_awaiting"]:
            # A folder that has a verdict no longer tells of the parents.
            verdict = next(filter(None, (one["verdict"] for one in heard.values())), None)
            verdict = verdict or parents.judge(self._batch.request, {key: one["parents"] for key, one in heard.items()})
            if verdict and (status["waiting"] or not verdict["failed"]):
                order["verdict"] = verdict
        if (order or time.monotonic() > peer.asked_at + SIGN_OF_LIFE) and not await peer.ask(order):
            peer.told = history.nothing()

    def _queues(self) -> List[Queue]:
        queues, heard = [], self.heard()
        expecting = {transfer["to"] for one in heard.values() for transfer in one["transfers"]}
        for folder, one in heard.items():
            hosts = [peer.status for peer in self._ready() if peer.status and peer.status["folder"] == folder]
            room, takes_none = sum(host["room"] for host in hosts), all(host["takes_none"] for host in hosts)
            if hosts and folder not in expecting:
                counts = one["waiting"], one["movable"], one["running"]
                queues.append(Queue(folder, *counts, room, one["slots"], takes_none, one["unwanted"]))
        return queues

    async def _send(self, moves: List[Move]) -> None:
        for move in moves:
            giver, taker = self._in(move.source), self.heard().get(move.destination)
            if giver and taker:
                await giver.ask({"send": (move.destination, move.jobs, move.slots, taker["count"], taker["changes"])})
                sent = giver.status["transfers"] if giver.status else []
                if move.jobs and giver.status and giver.status["movable"] and not any(one["is_job"] for one in sent):
                    self._barred[move.source, move.destination] = time.monotonic() + _AFTER_A_REFUSAL

    async def _finish_moves(self) -> None:
        for source, status in self.heard().items():
            for folder in {transfer["to"] for transfer in status["transfers"]}:
                giver, taker = self._in(source), self._in(folder)
                transfers = [one for one in status["transfers"] if one["to"] == folder and _suits(one, taker)]
                if giver and taker and transfers and await taker.ask({"deliver": transfers}):
                    await giver.ask({"confirm": transfers})


def _suits(transfer: Transfer, taker: Optional[Peer]) -> bool:
    status = taker.status if taker else None
    if not status or not transfer["is_job"]:
        return bool(status)
    return transfer["number"] <= status["count"] and transfer["changes"] in [None, *status["changes"]]


def _by_source(moves: List[Move]) -> List[List[Move]]:
    """A host gets one order at a time."""
    return [[move for move in moves if move.source == source] for source in {move.source for move in moves}]


async def _all(steps: Iterable[Awaitable[object]]) -> None:
    await asyncio.gather(*steps)
