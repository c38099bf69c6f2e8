"""debugpy, with no port and no adapter. It keeps one connection for life, on which clients take turns."""

import contextlib
import functools
import json
import os
import socket
import sys
import threading
from types import FrameType
from typing import TYPE_CHECKING, Any, BinaryIO, Optional

from .debugging import Debugger

if TYPE_CHECKING:
    from ...state.schema import Debug

_DETACH = {"seq": 1 << 30, "type": "request", "command": "disconnect", "arguments": {"terminateDebuggee": False}}


class Debugpy(Debugger):
    def __init__(self, order: "Debug") -> None:
        super().__init__(order)
        os.environ["PYDEVD_DISABLE_FILE_VALIDATION"] = "1"
        self._debugpy: Any = __import__("debugpy.server")
        self._pydevd: Any = sys.modules["pydevd"]
        self._inner, theirs = socket.socketpair()
        vars(self._pydevd)["start_client"] = lambda *_: theirs
        self._reading: Any = None  # The client that gets what debugpy says.
        self._is_connected = False
        self._turn, self._has_detached = threading.Lock(), threading.Event()

    def start(self) -> None:
        self.in_background(self._pass_out)
        super().start()

    def welcome(self, client: Any) -> None:
        self.in_background(lambda: self._pass_in(client))

    def take_over(self, frame: Optional[FrameType]) -> None:
        if not self._is_connected:
            self._is_connected = True
            self._debugpy.configure(subProcess=False)
            # debugpy's own wait for the client has no limit.
            hook, settrace = sys.breakpointhook, self._pydevd.settrace
            self._pydevd.settrace = functools.partial(settrace, wait_for_ready_to_run=False)
            self._debugpy.connect(("127.0.0.1", 1))
            sys.breakpointhook, self._pydevd.settrace = hook, settrace
            _stop_once(self._pydevd.get_global_debugger())

    def is_ready(self) -> bool:
        return bool(self._debugpy.is_client_connected())

    def pause(self, frame: FrameType) -> None:
        if self._debugpy.is_client_connected():
            self._pydevd.settrace(
                suspend=True, trace_only_current_thread=True, patch_multiprocessing=False, stop_at_frame=frame
            )

    def post_mortem(self, error: BaseException) -> None:
        self._debugpy.trigger_exception_handler(error)

    def forget(self) -> None:
        super().forget()
        self._pydevd.set_global_debugger(None)

    def _pass_in(self, client: Any) -> None:
        with self._turn, client:
            self._reading = client
            with contextlib.suppress(OSError, ValueError), client.makefile("rb") as stream:
                for body in iter(lambda: _read(stream), b""):
                    self._inner.sendall(_framed(body))
            # A connection that just dropped would leave the rank paused.
            self._reading = None
            self._has_detached.clear()
            self._inner.sendall(_framed(json.dumps(_DETACH).encode()))
            self._has_detached.wait(5)

    def _pass_out(self) -> None:
        with contextlib.suppress(OSError, ValueError), self._inner.makefile("rb") as stream:
            for body in iter(lambda: _read(stream), b""):
                client = self._reading
                if (
                    str(_DETACH["seq"]).encode() in body
                    and json.loads(body.decode()).get("request_seq") == _DETACH["seq"]
                ):
                    self._has_detached.set()
                elif client:
                    with contextlib.suppress(OSError):
                        client.sendall(_framed(body))


def make(order: "Debug") -> Debugger:
    return Debugpy(order)


def _stop_once(session: Any) -> None:
    """debugpy sees some uncaught exceptions by itself, and ct tells it of all."""
    stop, seen = session.do_stop_on_unhandled_exception, [None]

    def stop_if_new(thread: Any, frame: Any, frames: Any, failure: Any) -> None:
        if failure[1] is not seen[0]:
            seen[0] = failure[1]
            stop(thread, frame, frames, failure)

    session.do_stop_on_unhandled_exception = stop_if_new


def _read(stream: BinaryIO) -> bytes:
    """One whole message, or nothing."""
    length = 0
    for line in iter(lambda: stream.readline().strip(), b""):
        length = int(line.partition(b":")[2]) if line.lower().startswith(b"content-length:") else length
    body = stream.read(length)
    return body if len(body) == length else b""


def _framed(body: bytes) -> bytes:
    return b"Content-Length: %d\r\n\r\n%s" % (len(body), body)
