"""Note a signal from outside that the program handles itself. Many then save a checkpoint and exit with 0."""

import os
import sys

from . import tell

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

_HUP, _INT, _QUIT, _TERM = _ENDING = 1, 2, 3, 15
_SIGNAL: "Any" = __import__("_signal")


def follow() -> None:
    set_handler, get_handler = _SIGNAL.signal, _SIGNAL.getsignal
    # A shell has what it starts with & ignore this.
    is_background = get_handler(_INT) == _SIGNAL.SIG_IGN
    tell("began", int(is_background))
    os.environ["CT_BELOW_PYTHON"] = "1"

    def signal(number: int, handler: "Any") -> "Any":
        is_watched = number in _ENDING and callable(handler) and handler is not _SIGNAL.default_int_handler
        return _bare(set_handler(number, _Watched(handler, is_background) if is_watched else handler))

    def getsignal(number: int) -> "Any":
        return _bare(get_handler(number))

    signal.__doc__, getsignal.__doc__ = set_handler.__doc__, get_handler.__doc__
    _SIGNAL.signal, _SIGNAL.getsignal = signal, getsignal
    for module, name in [(os, "kill"), (os, "killpg"), (_SIGNAL, "raise_signal"), (_SIGNAL, "pthread_kill")]:
        if hasattr(module, name):
            setattr(module, name, _Sending(getattr(module, name)))


class _Watched:
    def __init__(self, handler: "Callable[..., Any]", is_background: bool) -> None:
        self.handler, self._is_background, self._parent = handler, is_background, os.getppid()
        self._pid = os.getpid()

    def __call__(self, number: int, frame: object) -> "Any":
        try:
            # A forked worker has only inherited this, and an orphan may have asked for the signal.
            if (os.getpid(), os.getppid()) == (self._pid, self._parent):
                kind = "background_signal" if self._is_background else "signal"
                tell(kind if _is_the_program() else "own_signal", [int(number), "/".join(sys.argv[0].split("/")[-2:])])
        except Exception:
            pass
        return self.handler(number, frame)


class _Sending:
    """A signal that the job sends is its own choice."""

    def __init__(self, send: "Callable[..., None]") -> None:
        self.__wrapped__, self.__name__, self.__doc__ = send, send.__name__, send.__doc__

    def __call__(self, *arguments: "Any") -> None:
        try:
            if arguments[-1] in _ENDING:
                target = {"kill": max(0, arguments[0]), "killpg": 0}.get(self.__name__, os.getpid())
                tell("sent", int(arguments[-1]), target)
        except Exception:
            pass
        self.__wrapped__(*arguments)


def _bare(handler: "Any") -> "Any":
    return handler.handler if isinstance(handler, _Watched) else handler


def _is_the_program() -> bool:
    """Rather than a helper of another Python, or the child of a program that is there to send signals."""
    pid, is_inner = os.getppid(), False
    while pid > 1:
        with open(f"/proc/{pid}/stat", errors="replace") as file:
            head, _, tail = file.read().rpartition(")")
        name = head.partition("(")[2]
        if name in ("timeout", "raylet"):
            return False
        if name.startswith("ct-") or os.stat(f"/proc/{pid}").st_uid != os.getuid():
            break
        is_inner = is_inner or os.path.basename(os.readlink(f"/proc/{pid}/exe")).startswith("python")
        pid = int(tail.split()[1])
    return not is_inner or any(name in sys.modules for name in ("torch", "jax", "tensorflow"))
