"""Put a debugger into this process: at its start if it is a rank that `ct debug` chose, or later on a signal.

An *order* says which debugger, and how. `schema.Debug` is its shape.
"""

import contextlib
import json
import os
import re
import signal
import sys
import threading
import time
from types import FrameType, TracebackType
from typing import TYPE_CHECKING, Any, List, Optional

from . import ORDER_SIGNAL, sockets, tell

if TYPE_CHECKING:
    from ...state.schema import Debug

_LAUNCHER = re.compile(
    r"(.*/)?(torchrun|torch\.distributed\.(run|launch)|accelerate|deepspeed|wandb|conda|mamba|poetry|pipenv|pdm|hatch|pip3?)"
)
_SPAWNS = re.compile(rb"\b(mp|multiprocessing)\.(spawn|start_processes)\(|multiprocessing import .*spawn")
_PR_SET_PTRACER, _GAVE_UP = 0x59616D61, 75


class Debugger:
    """What the three have in common. A new client takes the place of an old one, whose link may have gone silent."""

    def __init__(self, order: "Debug") -> None:
        self.order = order
        self.client: Any = None
        self.arrived = threading.Event()

    def start(self) -> None:
        self._listener = sockets.listen(sockets.name(os.environ["CT_RUN_TOKEN"], f"{os.getpid()}/{self.order['kind']}"))
        self.in_background(self._admit)

    def welcome(self, client: Any) -> None:
        """In a thread of ours."""

    def take_over(self, frame: Optional[FrameType]) -> None:
        """In the main thread, once a client has arrived. There is no frame at the process's start."""

    def is_ready(self) -> bool:
        """After `take_over`: has the client set its breakpoints? One that left before that counts as none."""
        return True

    def pause(self, frame: FrameType) -> None:
        """At `breakpoint()`."""

    def post_mortem(self, error: BaseException) -> None:
        """For an exception that is about to end the rank."""

    def forget(self) -> None:
        """In a fork, such as a DataLoader's worker, which has none of the debugger's threads."""
        if "pydevd_tracing" in sys.modules:  # Its `settrace` prints a warning.
            sys.modules["pydevd_tracing"].restore_sys_set_trace_func()
        sys.settrace(None)
        threading.settrace(None)
        for one in filter(None, (self._listener, self.client)):
            with contextlib.suppress(OSError):
                os.close(one.detach())
        for tool in [0] if hasattr(sys, "monitoring") else []:
            with contextlib.suppress(ValueError):
                vars(sys)["monitoring"].set_events(tool, 0)
                vars(sys)["monitoring"].register_callback(tool, vars(sys)["monitoring"].events.LINE, None)

    def in_background(self, task: Any) -> None:
        thread = threading.Thread(target=task, daemon=True)
        vars(thread).update(pydev_do_not_trace=True, is_pydev_daemon_thread=True)  # Or a pause would stop it too.
        thread.start()

    def _admit(self) -> None:
        while True:
            client, old = sockets.accept(self._listener), self.client
            with contextlib.suppress(OSError):
                if old:
                    old.shutdown(2)
                    time.sleep(0.3)  # For the program to leave the pause that it may be in.
            self.welcome(client)
            self.client = client
            self.arrived.set()
            if not _is_waiting:
                signal.pthread_kill(threading.main_thread().ident or 0, ORDER_SIGNAL)


_debugger: Optional[Debugger] = None
_is_waiting = False
_is_handling, _is_signalled = False, False


def at_start() -> None:
    rank = os.environ.get("RANK") or os.environ.get("LOCAL_RANK")
    if _words()[1:2] == ["-c"] and rank is None and not json.loads(os.environ["CT_DEBUG"])["takes_snippets"]:
        return  # A script's `python -c` is a helper.
    if rank is not None:
        consider(int(rank), int(os.environ.get("WORLD_SIZE", 0)))
    elif not os.environ.get("CT_DEBUG_TAKEN") and not _starts_ranks():
        consider(int(os.environ.get("NODE_RANK", 0)), 0)


def consider(rank: int, size: int, is_spawned: bool = False) -> None:
    """A rank's own children inherit its variables, and are left alone."""
    global _is_waiting
    order: Debug = json.loads(os.environ["CT_DEBUG"])
    if size:
        tell("size", size)
    if rank not in order["ranks"] or (os.environ.get("CT_DEBUG_TAKEN") == str(rank) and not is_spawned):
        return
    os.environ["CT_DEBUG_TAKEN"], _is_waiting = str(rank), True
    debugger = _begin(order)
    if debugger:
        tell("waits", rank)
    deadline, has_come = time.monotonic() + order["seconds"], False
    while not (debugger and has_come and debugger.is_ready()):
        if debugger is None or time.monotonic() > deadline:
            why = f"no debugger attached within {order['seconds']:g} s" if debugger else "the debugger could not start"
            print(f"ct: {why}, so the job gives up its GPUs", file=sys.stderr, flush=True)
            os._exit(_GAVE_UP)
        if debugger.arrived.wait(0.02):
            debugger.arrived.clear()
            debugger.take_over(None)
            has_come = True
    _is_waiting = False


def on_signal(frame: Optional[FrameType]) -> None:
    """Python lets a signal interrupt its own handler. One that comes meanwhile waits for its turn."""
    global _is_handling, _is_signalled
    _is_signalled = True
    while _is_signalled and not _is_handling:
        _is_handling, _is_signalled = True, False
        try:
            _obey(frame)
        finally:
            _is_handling = False


def _obey(frame: Optional[FrameType]) -> None:
    if _debugger and _debugger.arrived.is_set():
        _debugger.arrived.clear()
        return _debugger.take_over(frame)
    with open(os.environ["CT_STACKS_FILE"], errors="replace") as file:
        orders = re.findall(rf"(?m)^ct-order {os.getpid()} (.*)$", file.read())
    order: Debug = json.loads(orders[-1]) if orders else {"kind": "interrupt"}
    if order["kind"] == "cuda-gdb":
        __import__("ctypes").CDLL(None).prctl(_PR_SET_PTRACER, order["tracer"], 0, 0, 0)
        tell("traceable", True)
    elif _debugger and order["kind"] == _debugger.order["kind"] == "pdb":
        _debugger.take_over(frame)
    elif _debugger and order["kind"] not in (_debugger.order["kind"], "interrupt"):
        tell("refuses", f"it has been attached to with {_debugger.order['kind']}, and takes no other debugger")
    elif not _debugger and orders:
        _begin(order)


def post_mortem(error: BaseException) -> None:
    if _debugger and isinstance(error, Exception):
        with contextlib.suppress(Exception):
            _debugger.post_mortem(error)


def _begin(order: "Debug") -> Optional[Debugger]:
    global _debugger
    # An older Python may have a release of its own that suits it.
    tool = order.get("tool")
    if tool and list(sys.version_info[:2]) >= order["python"]:
        sys.path.insert(0, tool)
    try:
        debugger: Debugger = __import__(f"{__package__}.with_{order['kind']}", fromlist=["make"]).make(order)
        debugger.start()
    except Exception as error:
        version = ".".join(map(str, sys.version_info[:2]))
        tell(
            "refuses",
            f"its Python {version} cannot run the debugger ({error!r}). Install a release that suits it there",
        )
        return None
    _debugger, excepthook = debugger, sys.excepthook

    def uncaught(kind: Any, error: BaseException, traceback: Optional[TracebackType]) -> None:
        excepthook(kind, error, traceback)
        post_mortem(error)

    def in_fork() -> None:
        global _debugger
        if _debugger:
            _debugger, sys.breakpointhook = None, lambda *_, **__: None
            debugger.forget()

    sys.breakpointhook = lambda *_, **__: debugger.pause(sys._getframe(1))
    sys.excepthook = excepthook if order["kind"] == "pycharm" else uncaught  # It has a hook of its own.
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=in_fork)
    return debugger


def _words() -> List[str]:
    with open("/proc/self/cmdline", errors="replace") as file:
        return file.read().split("\0")


def _starts_ranks() -> bool:
    words = _words()
    program = next((word for word in words[1:] if not word.startswith("-")), "")
    if _LAUNCHER.fullmatch(program) or any("multiprocessing" in word for word in words[1:5]):
        return True
    with contextlib.suppress(OSError, StopIteration), open(
        next(word for word in words if word.endswith(".py")), "rb"
    ) as script:
        return bool(_SPAWNS.search(script.read()))
    return False
