"""A gang's supervisors find each other, prove their addresses, and start together or not at all."""

import contextlib
import queue
import socket
import time
from typing import Callable, Dict, List, Optional

from ...state.records import Record, Refusal
from ...state.verdict import UNREACHABLE
from . import network
from .network import Link

_TO_REACH, _TO_JOIN, _TO_JOIN_ON_SLURM = 8.0, 18.0, 300.0
_NEIGHBOURS = 8


class CalledOff(Exception):
    """This part was told to end, or another one went away."""


class Spoilt(Refusal):
    """Another host is at fault."""

    def __init__(self, host: str, text: str) -> None:
        super().__init__(text)
        self.host = host


class Meeting:
    """`links` are by part: the leader has one to each guest, and a guest one to the leader."""

    def __init__(self, gang: Record, part: int, is_called_off: Callable[[], bool]) -> None:
        self._gang, self._part, self._is_called_off = gang, part, is_called_off
        self._hosts: List[str] = gang["hosts"]
        self._interfaces = network.interfaces()
        self._addresses: List[str] = []
        self.links: Dict[int, Link] = {}

    def gather(self, listener: Optional[socket.socket], is_slurms: bool, step: Callable[[], Record]) -> None:
        """`step` has srun's `exit_code` once the guests' step has ended."""
        listener = listener or network.listen()
        own = {"part": self._part, "addresses": list(self._interfaces), "port": listener.getsockname()[1]}
        with contextlib.closing(network.Listener(listener, self._gang["token"], self._part)) as listening:
            if self._part:
                self._join(own)
            else:
                self._lead(own, listening, _TO_JOIN_ON_SLURM if is_slurms else _TO_JOIN, step)

    def go(self, orders: Record) -> Record:
        """Returns once every part is ready, with the leader's `orders`, its `address` and this host's `interface`."""
        if self._part:
            self.links[0].send({"ready": True})
            orders = self._hear(0)
        else:
            for part in self.links:
                self._hear(part)
            self._tell_all(orders)
        own = self._addresses[self._part]
        return dict(orders, address=self._addresses[0], own=own, interface=self._interfaces[own])

    def give_up(self, reason: str) -> None:
        for link in self.links.values() if self._part else ():
            link.send({"failed": reason})

    def close(self) -> None:
        for link in self.links.values():
            link.socket.close()

    def _lead(self, own: Record, listening: network.Listener, seconds: float, step: Callable[[], Record]) -> None:
        table, deadline = {0: own}, time.monotonic() + seconds
        while len(table) < len(self._hosts):
            if self._is_called_off():
                raise CalledOff
            if step().get("exit_code"):
                raise Refusal(f"srun did not start its other nodes: {step()['said']}")
            if time.monotonic() > deadline or step():
                absent = next(part for part in range(len(self._hosts)) if part not in table)
                raise self._failure(absent, 0, own)
            with contextlib.suppress(queue.Empty):
                link = listening.callers.get(timeout=0.2)
                joined = link.receive(5) or {}
                if "part" in joined:
                    table[joined["part"]], self.links[joined["part"]] = joined, link
        rows = [table[part] for part in sorted(table)]
        self._tell_all({"table": rows})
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

    def _join(self, own: Record) -> None:
        port, token = self._gang["port"], self._gang["token"]
        reached = network.reach(self._gang["addresses"], port, token, 0, _TO_JOIN)
        link = reached and network.call(reached[0], port, token, 0, _TO_REACH, stays=True)
        if not link:
            raise CalledOff
        self.links[0] = link
        link.send(own)
        link.send({"reached": self._probe(self._hear(0)["table"])})
        self._addresses = self._hear(0)["addresses"]

    def _probe(self, table: List[Record]) -> Dict[str, List[str]]:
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

    def _hear(self, part: int) -> Record:
        while not self._is_called_off():
            message = self.links[part].receive(0.2)
            if message and "failed" in message:
                raise Spoilt(self._hosts[part], f"on {self._hosts[part]}: {message['failed']}")
            if message and "gone" in message:
                break
            if message:
                return message
        raise CalledOff

    def _tell_all(self, message: Record) -> None:
        for link in self.links.values():
            link.send(message)

    def _failure(self, prober: int, part: int, row: Record) -> Refusal:
        tried = ", ".join(row["addresses"]) or "no address, since it has none for IPv4"
        advice = "Open the firewall between them, or choose other hosts with -m"
        text = f"{self._hosts[prober]} tried {self._hosts[part]} at {tried}, port {row['port']}"
        return Spoilt(self._hosts[part or prober], f"{UNREACHABLE}: {text}. {advice}")


def _number(address: str) -> int:
    return int.from_bytes(socket.inet_aton(address), "big")
