"""pdb, at the laptop's terminal. With nobody there, the program passes over its breakpoints."""

import contextlib
import pdb
import sys
from types import FrameType
from typing import TYPE_CHECKING, Any, Iterator, Optional

from .debugging import Debugger

if TYPE_CHECKING:
    from ...state.schema import Debug


class Terminal:
    """A connection that has dropped reads as the end of input, and swallows output."""

    def __init__(self, client: Any) -> None:
        self._client, self._lines = client, client.makefile("r", encoding="utf-8", errors="replace")

    def readline(self) -> str:
        with contextlib.suppress(OSError):
            return str(self._lines.readline())
        return ""

    def write(self, text: str) -> None:
        with contextlib.suppress(OSError):
            self._client.sendall(text.encode(errors="replace"))

    def flush(self) -> None:
        pass

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._client.shutdown(2)


class Session(pdb.Pdb):
    def __init__(self, client: Any) -> None:
        terminal: Any = Terminal(client)
        self.terminal = terminal
        super().__init__(stdin=terminal, stdout=terminal, nosigint=True)
        self.use_rawinput, self.is_over = False, False

    def do_quit(self, arg: str) -> bool:
        """quit: detach. The job runs on."""
        self.clear_all_breaks()
        self.set_continue()
        self.is_over = True
        self.terminal.close()
        return True

    def do_interact(self, arg: str) -> None:
        """interact: Python's own prompt would read the job's input, which is empty."""
        self.message("Type statements right here. Put ! before one that begins like a command of pdb.")

    do_q = do_exit = do_EOF = do_quit


class Pdb(Debugger):
    _session: Optional[Session] = None
    _served: Any = None

    def take_over(self, frame: Optional[FrameType]) -> None:
        if self._served is not self.client:
            self._session, self._served = Session(self.client), self.client
            vars(pdb)["set_trace"] = lambda **_: self.pause(sys._getframe(1))
        while frame and "ct_probe" in frame.f_code.co_filename:
            frame = frame.f_back
        if frame and not any(one.f_code.co_name == "interaction" for one in _outwards(frame)):
            self.pause(frame)

    def pause(self, frame: FrameType) -> None:
        if self._session and not self._session.is_over:
            # Not `set_trace`, whose first stop would be in ct's own frames on their way out.
            self._session.reset()
            for one in _outwards(frame):
                one.f_trace, self._session.botframe = self._session.trace_dispatch, one
            self._session.set_next(frame)
            sys.settrace(self._session.trace_dispatch)

    def post_mortem(self, error: BaseException) -> None:
        if self._session and not self._session.is_over:
            self._session.terminal.write(f"Uncaught {error!r}. The rank ends when you go on.\n")
            self._session.reset()
            self._session.interaction(None, error.__traceback__)


def make(order: "Debug") -> Debugger:
    return Pdb(order)


def _outwards(frame: Optional[FrameType]) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back
