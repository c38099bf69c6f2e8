"""Find the hub of one batch, and serve as its spoke, or else as the hub.

The hub is the first member that the others reach. A host that nobody calls, as behind its own firewall, tries the later
ones too. Should there be two hubs, each balances its own hosts, and no harm is done.
"""

import asyncio
import contextlib
import random
import time
from typing import Dict, Optional, Tuple

from ..job import parents
from ..state import records
from ..state.batch import Batch
from ..state.records import Refusal
from ..state.schema import Address, Member
from ..system.machine import Machine
from . import channel, contacts
from .channel import Broken, Channel
from .hub import SIGN_OF_LIFE, Hub, Spoke
from .messages import Message, Status
from .node import Node, is_worth_telling

_GLANCE, _SLOW_GLANCE = 0.25, 1.0
_TO_COME_UP = 3.0  # At a submit, all couriers start at once.
_LONGEST_PAUSE = 30.0
# How long a host that has nothing left stays for hosts that it does not hear: if it never did, and if it once did.
_PATIENCE, _LONG_PATIENCE = 120.0, 1800.0


class Party:
    def __init__(self, batch: Batch, member: Member, me: Machine) -> None:
        self.batch, self._name, self._secret = batch, member["name"], batch.request["secret"] or ""
        self.key = channel.key_of(self._secret, self._name)
        self._node = Node(batch, member, me)
        self._hub: Optional[Hub] = None
        self._has_met = False
        self._busy_at = time.monotonic()
        self._noted: Optional[str] = None

    async def run(self) -> None:
        """Until the batch needs no more help from here."""
        try:
            while not self._node.is_done:
                found = await self._lead()
                if found:
                    await self._follow(*found)
        finally:
            records.discard(contacts.link_path(self.batch, self._name))

    async def receive(self, link: Channel, name: str) -> None:
        """A caller that has proved itself."""
        hub = self._hub
        link.send({"is_hub": hub is not None})
        if hub is None:
            return
        if name in hub.spokes:
            hub.spokes[name].channel.close()
        spoke = hub.spokes[name] = Spoke(hub, link)
        self._has_met = True
        await spoke.listen()
        if hub.spokes.get(name) is spoke:
            del hub.spokes[name]

    async def _lead(self) -> Optional[Tuple[str, Channel]]:
        """Be the hub, until there is a better one."""
        self._node.begin_link()
        hub = self._hub = Hub(self._node)
        began = time.monotonic()
        search = asyncio.ensure_future(self._search(hub))
        try:
            while not search.done():
                with contextlib.suppress(OSError):  # As on a full disk.
                    if hub.own.status is None or self._node.may_have_news():
                        hub.own.hear(self._node.status())
                hub.has_news.clear()
                await hub.step()
                if (hub.is_done() and self._has_heard_all(hub, began)) or self._has_waited_enough(hub):
                    await hub.dismiss()
                    self._node.is_done = True
                    return None
                await asyncio.sleep(_GLANCE / 2)
                with contextlib.suppress(asyncio.TimeoutError):
                    await asyncio.wait_for(hub.has_news.wait(), self._glance())
            return search.result()
        finally:
            search.cancel()
            self._hub = None
            for spoke in list(hub.spokes.values()):
                spoke.channel.close()

    def _has_heard_all(self, hub: Hub, began: float) -> bool:
        """Work may be over before some couriers have come up. Were they not told, they would wait long."""
        return len(hub.spokes) + 1 >= len(self._members()) or time.monotonic() > began + 2 * _TO_COME_UP

    def _has_waited_enough(self, hub: Hub) -> bool:
        hears_all = len(hub.heard()) == len({one["folder"] for one in self._members().values()})
        if hears_all or not hub.is_at_rest() or parents.is_watching(self.batch):
            self._busy_at = time.monotonic()
        return time.monotonic() > self._busy_at + (_LONG_PATIENCE if self._has_met else _PATIENCE)

    async def _search(self, hub: Hub) -> Tuple[str, Channel]:
        began, pause = time.monotonic(), _GLANCE
        while True:
            names = list(self._members())
            place, is_early = names.index(self._name), time.monotonic() < began + _TO_COME_UP
            # The later hosts get two rounds to call us first. Two that called each other would both hang up.
            later = names[place + 1 :] if pause > 2 * _GLANCE else []
            for name in names[: min(place, 1)] if is_early else names[:place] + later:
                link = None if name in hub.spokes or (name in later and hub.spokes) else await self._call(name)
                if link:
                    return name, link
            if hub.spokes or pause > 2 * _GLANCE:
                self._note(self._name)
            await asyncio.sleep(pause * random.uniform(1, 2))
            pause = pause if is_early else min(2 * pause, _LONGEST_PAUSE)

    async def _call(self, name: str) -> Optional[Channel]:
        contact, key = contacts.known(self.batch).get(name), channel.key_of(self._secret, name)
        for address in contact["addresses"] if contact else []:
            link = await channel.call(address, contact["port"], key) if contact else None
            if link is None:
                continue
            is_kept = False
            try:
                link.send({"joins": self._name})
                is_kept = (await asyncio.wait_for(link.receive(), channel.GREETING_SECONDS)).get("is_hub", False)
            except (Broken, asyncio.TimeoutError):
                pass
            finally:
                if not is_kept:
                    link.close()
            return link if is_kept else None
        return None

    async def _follow(self, name: str, link: Channel) -> None:
        """Be a spoke, until the link ends."""
        node = self._node
        said: Optional[Status] = None
        node.begin_link()
        self._has_met = True
        self._note(name)
        coming, heard_at = asyncio.ensure_future(link.receive()), time.monotonic()
        try:
            while not node.is_done:
                message = Message()
                if coming.done():
                    order, message["is_answer"] = coming.result().get("order", {}), True
                    coming, heard_at = asyncio.ensure_future(link.receive()), time.monotonic()
                    try:
                        node.obey(order)
                    except (OSError, Refusal):
                        message["refused"] = True
                elif time.monotonic() > heard_at + 2 * SIGN_OF_LIFE:
                    raise Broken
                with contextlib.suppress(OSError):
                    status = node.status() if message or said is None or node.may_have_news() else said
                    if status and status != said and (message or not said or is_worth_telling(status, said)):
                        message["status"], said = status, {**status, "lessons": None}
                if message:
                    link.send(message)
                await asyncio.wait([coming], timeout=self._glance())
        except Broken:
            self._busy_at = time.monotonic()
        finally:
            if coming.done() and not coming.cancelled():
                coming.exception()  # Or asyncio would complain that nobody looked.
            coming.cancel()
            link.close()

    def _glance(self) -> float:
        """Looking costs a stat. Where nothing runs, little can change."""
        return _GLANCE if self.batch.ledger.open_jobs else _SLOW_GLANCE

    def _members(self) -> Dict[str, Address]:
        assert self.batch.deal
        return self.batch.deal["members"]

    def _note(self, hub: str) -> None:
        if hub != self._noted:
            self._noted = hub
            records.write_cache(contacts.link_path(self.batch, self._name), contacts.Link(hub=hub))
