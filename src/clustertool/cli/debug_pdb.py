"""`ct debug --with pdb`: this terminal, joined to a rank's pdb."""

import contextlib
import os
import re
import signal
import time

from ..debug.target import Rank, Running
from ..errors import Error
from ..host.debug.console import write_all
from ..host.state.schema import Debug
from ..remote import calls
from ..remote.stream import Stream
from . import terminal
from .console import note


def talk(running: Running, rank: Rank, order: Debug) -> bool:
    """True if the rank runs on afterwards."""

    def interrupt(*_: object) -> None:
        with contextlib.suppress(Error), running.session(rank.host) as other:
            other.call(calls.attaching.interrupt, *running.place, pid=rank.pid)

    with running.session(rank.host) as session:
        session.call(calls.attaching.attach, *running.place, pid=rank.pid, order=order)
        stream = session.stream()
        note(f"attached to rank {rank.number}. It stops at breakpoint(), a crash or Ctrl-C. `quit` detaches")
        usual = signal.signal(signal.SIGINT, interrupt)
        if terminal.is_there():
            stream.pump(None, lambda data: _prompt(stream, data), stream.send)
        else:
            stream.pump(0, lambda data: write_all(1, data), lambda data: stream.send(data or b"quit\n"))
        signal.signal(signal.SIGINT, usual)
    time.sleep(0.3)
    with contextlib.suppress(Error), running.session(rank.host) as session:
        return any(row["pid"] == rank.pid for row in session.call(calls.attaching.look, *running.place)["ranks"])
    return False


def _prompt(stream: Stream, said: bytes) -> None:
    """Show what pdb said. If that ends with its prompt, read a line, with editing and history."""
    with contextlib.suppress(ImportError):
        import readline  # noqa: F401
    if said.startswith((b"> ", b"Uncaught")):
        time.sleep(0.2)  # For what the program printed before it stopped, which comes through its log.
    before, newline, last = said.rpartition(b"\n")
    if not re.fullmatch(rb"\(+(Pdb|com)\)+ |\s*\.\.\. +", last):
        return write_all(1, said)
    write_all(1, before + newline)
    while_running = signal.signal(signal.SIGINT, signal.default_int_handler)
    line = None
    while line is None:
        try:
            line = input(last.decode())
        except EOFError:
            line = "quit"
        except KeyboardInterrupt:
            print()
    signal.signal(signal.SIGINT, while_running)
    stream.send(os.fsencode(line) + b"\n")
