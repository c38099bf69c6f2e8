"""PyCharm's pydevd, which gets ct's connection in place of one that it would open."""

import sys
import threading
import time
from types import FrameType
from typing import TYPE_CHECKING, Any, Optional

from .debugging import Debugger

if TYPE_CHECKING:
    from ...state.schema import Debug

_PATIENCE = 30


class Pydevd(Debugger):
    def __init__(self, order: "Debug") -> None:
        super().__init__(order)
        __import__("pydevd_pycharm")
        self._pydevd: Any = sys.modules["pydevd"]
        self._newest: Any = None
        vars(self._pydevd)["start_client"] = self._connect
        # The job's folder is new each time, so the mapping is made here and PyCharm's own can stay.
        __import__("pydevd_file_utils").setup_client_server_paths([(order["laptop"], order["work"])])

    def take_over(self, frame: Optional[FrameType]) -> None:
        hook = sys.breakpointhook
        self._pydevd.stoptrace()
        vars(self._pydevd)["connected"] = False
        for thread in threading.enumerate():  # A session that broke off in a pause has left them marked as paused.
            info = self._pydevd.set_additional_thread_info(thread)
            info.pydev_state, info.pydev_step_cmd, info.pydev_step_stop = self._pydevd.STATE_RUN, -1, None
        self._newest, self._is_given_up, has_begun = None, False, threading.Event()
        self.in_background(lambda: self._limit_wait(has_begun))
        try:
            self._pydevd.settrace("127.0.0.1", port=1, suspend=False)
        finally:
            has_begun.set()
            sys.breakpointhook = hook

    def is_ready(self) -> bool:
        return not self._is_given_up

    def _connect(self, *_: object) -> Any:
        self._newest = self._pydevd.get_global_debugger()  # pydevd forgets it as soon as its client leaves.
        return self.client

    def _limit_wait(self, has_begun: threading.Event) -> None:
        """pydevd would wait for ever for a client that has left, or that never tells it to run."""
        deadline = time.monotonic() + min(_PATIENCE, self.order.get("seconds", _PATIENCE))
        while not has_begun.wait(0.05):
            session = self._newest
            if session and not session.ready_to_run and (session.pydb_disposed or time.monotonic() > deadline):
                self._is_given_up = session.ready_to_run = True

    def pause(self, frame: FrameType) -> None:
        if self._session():
            self._pydevd.settrace(suspend=True, trace_only_current_thread=True, stop_at_frame=frame)

    def post_mortem(self, error: BaseException) -> None:
        if self._session():
            thread, failure = threading.current_thread(), (type(error), error, error.__traceback__)
            stop = sys.modules["_pydevd_bundle.pydevd_breakpoints"].stop_on_unhandled_exception
            stop(self._session(), thread, self._pydevd.set_additional_thread_info(thread), failure)

    def forget(self) -> None:
        super().forget()
        if self._session():
            self._session()._finish_debugging_session = True

    def _session(self) -> Any:
        session = self._pydevd.get_global_debugger()
        return session if session and not session._finish_debugging_session else None


def make(order: "Debug") -> Debugger:
    return Pydevd(order)
