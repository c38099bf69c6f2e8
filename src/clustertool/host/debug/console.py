"""Run a program for a person at the laptop, with a terminal or for an IDE with pipes.

What the laptop sends is framed, so that a new window size can travel with the keys. What comes back is raw.
"""

import contextlib
import fcntl
import json
import os
import select
import signal
import socket
import struct
import sys
import termios
from typing import Dict, List, Optional

from ..probe.ct_probe import sockets
from ..state import verdict
from ..state.records import Refusal
from ..state.schema import Console
from . import cuda_gdb

KEYS, SIZE, END, INTERRUPT, ALIVE = range(5)
_FRAME = struct.Struct("!BH")
_PATIENCE = 120
_SILENCE = 600  # A laptop that sends no frame for so long has gone.


def frame(kind: int, data: bytes) -> bytes:
    return _FRAME.pack(kind, len(data)) + data


def serve(how: Console, words: List[str]) -> int:
    """A job's first process. The program ends with the connection."""
    environment: Dict[str, str] = dict(os.environ)
    remarks: List[str] = []
    if "gdb" in how:
        try:
            gdb, environment, remarks = cuda_gdb.prepare(
                environment, words[0], [[one, os.getcwd()] for one in (how["laptop"], how["project"])]
            )
        except Refusal as error:
            sys.exit(str(error))
        words = [*gdb, *how["gdb"], *(words if how["gdb"] == ["--args"] else [])]
    with sockets.listen(sockets.name(os.environ["CT_RUN_TOKEN"], "console")) as listener:
        listener.settimeout(_PATIENCE)
        try:
            connection = sockets.accept(listener)
        except socket.timeout:
            sys.exit(f"nobody came to its terminal within {_PATIENCE} s")
    connection.setblocking(True)
    connection.sendall(json.dumps(remarks).encode() + b"\n")
    return run(how["has_terminal"], words, environment, None, connection.fileno(), connection.fileno())


def run(
    has_terminal: bool, words: List[str], environment: Dict[str, str], folder: Optional[str], source: int, sink: int
) -> int:
    ours, theirs = os.openpty() if has_terminal else (one.detach() for one in socket.socketpair())
    received = _take(os.read(source, 1 << 16), ours, 0)  # The first frame has the window's size.
    pid = os.fork()
    if not pid:
        _become(words, environment, folder, theirs, has_terminal)
    os.close(theirs)
    for number in (signal.SIGTERM, signal.SIGHUP):  # An interactive shell ignores TERM.
        signal.signal(number, lambda *_: os.kill(pid, signal.SIGHUP))
    signal.signal(signal.SIGALRM, _time_out)
    has_laptop = True
    with contextlib.suppress(OSError):
        signal.alarm(_SILENCE)
        while has_laptop:
            ready = select.select([source, ours], [], [], 0.2)[0]
            if source in ready:
                signal.alarm(_SILENCE)
                data = os.read(source, 1 << 16)
                received, has_laptop = _take(received + data, ours, pid), bool(data)
            if ours in ready:
                data = os.read(ours, 1 << 16)
                if not data:
                    break
                write_all(sink, data)
            # What the program left in the background may keep its terminal open.
            if not ready and os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                break
    has_laptop = bool(signal.alarm(0)) and has_laptop
    os.close(ours)
    if not has_terminal and not has_laptop:
        os.killpg(pid, signal.SIGHUP)
    return verdict.exit_code(os.waitpid(pid, 0)[1])


def write_all(descriptor: int, data: bytes) -> None:
    while data:
        select.select([], [descriptor], [])
        with contextlib.suppress(BlockingIOError):
            data = data[os.write(descriptor, data[:4096]) :]


def _time_out(*_: object) -> None:
    raise TimeoutError


def _take(data: bytes, terminal: int, pid: int) -> bytes:
    """Act on the whole frames, and return the rest."""
    while len(data) >= _FRAME.size and len(data) >= _FRAME.size + _FRAME.unpack_from(data)[1]:
        kind, length = _FRAME.unpack_from(data)
        body, data = data[_FRAME.size : _FRAME.size + length], data[_FRAME.size + length :]
        if kind == KEYS:
            write_all(terminal, body)
        elif kind == SIZE and body:
            fcntl.ioctl(terminal, termios.TIOCSWINSZ, body)
        elif kind == INTERRUPT and pid:
            os.kill(pid, signal.SIGINT)
        elif kind == END and not os.isatty(terminal):
            with socket.socket(fileno=os.dup(terminal)) as pipe:
                pipe.shutdown(socket.SHUT_WR)
    return data


def _become(
    words: List[str], environment: Dict[str, str], folder: Optional[str], stream: int, has_terminal: bool
) -> None:
    try:
        os.setsid()
        if has_terminal:
            fcntl.ioctl(stream, termios.TIOCSCTTY, 0)
        for descriptor in range(3):
            os.dup2(stream, descriptor)
        for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT):
            signal.signal(number, signal.SIG_DFL)
        os.chdir(folder or ".")
        os.execvpe(words[0], words, environment)
    except OSError as error:
        os.write(2, os.fsencode(f"ct: cannot start {words[0]}: {error.strerror}\n"))
    finally:
        os._exit(127)
