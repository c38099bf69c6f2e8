"""A gang's supervisors find each other, prove their addresses, and start together or not at all."""

import contextlib
import queue
import socket
import time
from typing import Callable

from ...state.codes import Ending
from ...state.records import Refusal
from ...state.schema import Gang
from ...system.shapes import Dict, List, Optional
from . import network
from .layout import Rendezvous
from .messages import Message, Peer
from .network import Link

_TO_REACH, _TO_JOIN, _TO_JOIN_BY_SCHEDULER = 8.0, 18.0, 90.0
_NEIGHBOURS = 8


class CalledOff(Exception):
    """This part was told to end, or another one went away."""


class OtherHostFailed(Refusal):
    """Another host is at fault."""

    def __init__(self, host: str, text: str, ending: Optional[Ending] = None) -> None:
        super().__init__(text)
        self.host, self.ending = host, ending


class Meeting:
    """`links` are by part: the leader has one to each guest, and a guest one to the leader."""

    def __init__(self, gang: Gang, part: int, is_called_off: Callable[[], bool]) -> None:
        self._gang, self._part, self._is_called_off = gang, part, is_called_off
        self._hosts: List[str] = gang["hosts"]
        self._interfaces = network.interfaces()
        self._addresses: List[str] = []
        self.links: Dict[int, Link] = {}

    def gather(self, listener: Optional[socket.socket], has_scheduler: bool) -> None:
        """A scheduler starts all parts at once, so there the leader may be the last."""
        listener = listener or network.listen()
        own = Peer(part=self._part, addresses=list(self._interfaces), port=listener.getsockname()[1])
        with contextlib.closing(network.Listener(listener, self._gang["token"], self._part)) as listening:
            if self._part:
                self._join(own, _TO_JOIN_BY_SCHEDULER if has_scheduler else 0)
            else:
                self._lead(own, listening, _TO_JOIN_BY_SCHEDULER if has_scheduler else _TO_JOIN)

    def agree(self, place: Rendezvous) -> Rendezvous:
        """Returns the leader's once every part is ready, with the proved addresses. A guest waits for `go`."""
        if self._part:
            self.links[0].send({"ready": True})
            place = self._hear(0)["rendezvous"]
        else:
            for part in self.links:
                self._hear(part)
        own = self._addresses[self._part]
        return {**place, "address": self._addresses[0], "own": own, "interface": self._interfaces[own]}

    def go(self, place: Rendezvous) -> None:
        """The leader's start must be on disk by now. Without it, the same attempt would be run again."""
        if not self._part:
            self._tell_all({"rendezvous": place})

    def give_up(self, reason: str) -> None:
        for link in self.links.values() if self._part else ():
            link.send({"failed": reason})

    def close(self) -> None:
        for link in self.links.values():
            link.socket.close()

    def _lead(self, own: Peer, listening: network.Listener, seconds: float) -> None:
        table, deadline = {0: own}, time.monotonic() + seconds
        while len(table) < len(self._hosts):
            if self._is_called_off():
                raise CalledOff
            if time.monotonic() > deadline:
                absent = next(part for part in range(len(self._hosts)) if part not in table)
                raise self._failure(absent, 0, own)
            with contextlib.suppress(queue.Empty):
                link = listening.callers.get(timeout=0.2)
                peer = (link.receive(5) or {}).get("joins")
                if peer:
                    table[peer["part"]], self.links[peer["part"]] = peer, link
        rows = [table[part] for part in sorted(table)]
        self._tell_all({"peers": rows})
        reports = {0: self._probe(rows), **{part: self._hear(part)["reached"] for part in self.links}}
        for part, row in enumerate(rows):
            proved = row["addresses"]
            for prober, reached in reports.items():
                proved = [address for address in proved if address in reached.get(str(part), proved)]
                if not proved:
                    raise self._failure(prober, part, row)
            # On the leader's network, where there is a choice.
            self._addresses.append(
                min(proved, key=lambda one: _number(one) ^ _number(self._addresses[0])) if part else proved[0]
            )
        self._tell_all({"addresses": self._addresses})

    def _join(self, own: Peer, patience: float) -> None:
        port, token, deadline = self._gang["port"], self._gang["token"], time.monotonic() + patience
        while True:
            reached = network.reach(self._gang["addresses"], port, token, 0, _TO_JOIN)
            if reached or time.monotonic() > deadline or self._is_called_off():
                break
            time.sleep(0.1)
        link = reached and network.call(reached[0], port, token, 0, _TO_REACH, stays=True)
        if not link:
            raise CalledOff
        self.links[0] = link
        link.send({"joins": own})
        link.send({"reached": self._probe(self._hear(0)["peers"])})
        self._addresses = self._hear(0)["addresses"]

    def _probe(self, table: List[Peer]) -> Dict[str, List[str]]:
        """The leader and the next few parts. The first that cannot be reached settles it."""
        others = {0, *((self._part + step) % len(table) for step in range(1, _NEIGHBOURS + 1))} - {self._part}
        reached = {}
        for row in (table[part] for part in sorted(others)):
            found = reached[str(row["part"])] = network.reach(
                row["addresses"], row["port"], self._gang["token"], row["part"], _TO_REACH
            )
            if not found:
                break
        return reached

    def _hear(self, part: int) -> Message:
        while not self._is_called_off():
            message = self.links[part].receive(0.2)
            if message and "failed" in message:
                raise OtherHostFailed(self._hosts[part], f"on {self._hosts[part]}: {message['failed']}")
            if message and "gone" in message:
                break
            if message:
                return message
        raise CalledOff

    def _tell_all(self, message: Message) -> None:
        for link in self.links.values():
            link.send(message)

    def _failure(self, prober: int, part: int, row: Peer) -> Refusal:
        tried = ", ".join(row["addresses"]) or "no address, since it has none for IPv4"
        advice = "Open the firewall between them, or choose other hosts with -m"
        text = f"{self._hosts[prober]} tried {self._hosts[part]} at {tried}, port {row['port']}"
        return OtherHostFailed(
            self._hosts[part or prober], f"its hosts cannot reach each other: {text}. {advice}", "network-interface"
        )


def _number(address: str) -> int:
    return int.from_bytes(socket.inet_aton(address), "big")
