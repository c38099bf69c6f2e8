"""The process that speaks for this machine in all its shared batches. It listens only while there are some."""

import asyncio
import contextlib
import os
import resource
import socket
import time
from typing import Any, Dict, List, NamedTuple, Optional

from ..daemon import telling
from ..job import daemons
from ..state import bugs
from ..state.batch import Batch
from ..state.folder import StateFolder
from ..state.records import Refusal
from ..system import beacons, machine, processes
from . import channel, contacts
from .channel import Broken
from .party import Party

_MOST_BATCHES = 64  # The others wait their turn, as their jobs do.
_MOST_STRANGERS = 128
_POLL = 2.0
_REST_AFTER_A_FAULT = 30.0


class _Served(NamedTuple):
    party: Party
    task: "asyncio.Future[None]"
    mark: Optional[float]


class Courier:
    def __init__(self, folder: StateFolder, code: str, host: str, beacon: socket.socket) -> None:
        self._folder, self._code, self._beacon = folder, code, beacon
        self._me = machine.identify(host, folder.root)
        self._batches: Dict[str, Batch] = {}
        self._served: Dict[str, _Served] = {}
        self._set_aside: Dict[str, float] = {}
        self._strangers: List[asyncio.StreamWriter] = []  # Callers that have not proved themselves yet.

    def run(self) -> None:
        processes.set_name(processes.COURIER)
        with contextlib.suppress(ValueError, OSError):
            most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
            resource.setrlimit(resource.RLIMIT_NOFILE, (most if 0 <= most < 8192 else 8192, most))
        loop = asyncio.new_event_loop()
        asyncio.set_event_loop(loop)
        loop.run_until_complete(self._serve(loop))
        os._exit(0)  # The links end with us.

    async def _serve(self, loop: asyncio.AbstractEventLoop) -> None:
        rung, server = asyncio.Event(), None
        while True:
            beacons.drain(self._beacon)
            rung.clear()
            with contextlib.suppress(ChildProcessError):
                while os.waitpid(-1, os.WNOHANG)[0]:
                    pass
            if not self._tend():
                # Let go first and look again second: a batch that comes in between then finds us or starts another.
                if server:
                    server.close()
                self._beacon.close()
                beacon = beacons.hold(daemons.courier_beacon(self._folder, self._code)) if self._wanted() else None
                if beacon is None:
                    return
                self._beacon, server = beacon, None
            if self._served and not server:
                listener = contacts.listen(self._folder, self._code)
                server = await asyncio.start_server(self._greet, sock=listener, backlog=1024)
            loop.add_reader(self._beacon, rung.set)
            tasks: "List[asyncio.Future[Any]]" = [asyncio.ensure_future(rung.wait())]
            tasks += [one.task for one in self._served.values()]
            await asyncio.wait(tasks, timeout=_POLL, return_when=asyncio.FIRST_COMPLETED)
            tasks[0].cancel()
            loop.remove_reader(self._beacon)

    def _tend(self) -> bool:
        """False if there is nothing to stay for."""
        for batch_id, served in list(self._served.items()):
            if served.task.done():
                self._conclude(self._served.pop(batch_id))
        wanted = self._wanted()
        for batch_id, served in list(self._served.items()):
            # A new mark means that jobs have been added or retried, so all that was heard is outdated.
            if batch_id not in wanted or served.party.batch.share_mark() != served.mark:
                self._served.pop(batch_id).task.cancel()
        for batch in (one for one in wanted.values() if one.id not in self._served):
            member = batch.member(self._me)
            if member and time.monotonic() > self._set_aside.get(batch.id, 0):
                party = Party(batch, member, self._me)
                self._served[batch.id] = _Served(party, asyncio.ensure_future(party.run()), batch.share_mark())
        return bool(wanted)

    def _conclude(self, served: _Served) -> None:
        batch, error = served.party.batch, served.task.exception()
        if error:
            self._set_aside[batch.id] = time.monotonic() + _REST_AFTER_A_FAULT
            if not isinstance(error, (OSError, Refusal)):  # `ps` reports a damaged batch.
                bugs.note(self._folder, "courier", error)
        elif batch.share_mark() == served.mark:
            batch.unshare()
            telling.look(batch, self._me["name"])  # What no hub has told, this folder now tells by itself.

    def _wanted(self) -> Dict[str, Batch]:
        known, self._batches = self._batches, {}
        for batch_id in self._folder.shared_ids():
            with contextlib.suppress(OSError, Refusal):
                batch = known.get(batch_id) or Batch(self._folder, batch_id)
                if batch.deal is None:
                    batch.refresh()
                if batch.deal and batch.code_now() == self._code and batch.member(self._me):
                    self._batches[batch_id] = batch
        ranked = sorted(self._batches.values(), key=lambda one: (-one.request["priority"], one.request["submitted_at"]))
        return {batch.id: batch for batch in ranked[:_MOST_BATCHES]}

    async def _greet(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._strangers.append(writer)
        for oldest in self._strangers[:-_MOST_STRANGERS]:
            oldest.close()
        try:
            try:
                keys = {batch_id: served.party.key for batch_id, served in self._served.items()}
                batch_id, link = await asyncio.wait_for(channel.answer(reader, writer, keys), channel.GREETING_SECONDS)
                name = (await asyncio.wait_for(link.receive(), channel.GREETING_SECONDS)).get("joins")
            finally:
                self._strangers.remove(writer)
            if name and batch_id in self._served:
                await self._served[batch_id].party.receive(link, name)
        except (Broken, OSError, EOFError, asyncio.TimeoutError):
            pass
        finally:
            writer.close()
