"""Note a signal from outside that the program handles itself. Many then save a checkpoint and exit with 0."""

import os
import sys

from . import tell

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

_HUP, _INT, _TERM = _ENDING = 1, 2, 15
_BOOT_TIME_CLOCK = 7
_SIGNAL: "Any" = __import__("_signal")


def follow() -> None:
    set_handler, get_handler = _SIGNAL.signal, _SIGNAL.getsignal
    # A shell has what it starts with & ignore this.
    is_background = get_handler(_INT) == _SIGNAL.SIG_IGN
    tell("began", "&" * is_background + "".join(getattr(sys, "argv", [])[:1]).rpartition("/")[2])
    if "CT_BELOW_PYTHON" not in os.environ:
        _note_its_end()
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
            setattr(module, name, _Calling(_sending(name), getattr(module, name)))


def _note_its_end() -> None:
    """A shell may hide that the program was killed, or crashed, as in `python train.py | tee log`."""
    pid = os.getpid()

    def ends(*_: object) -> None:
        if os.getpid() == pid:
            tell("unended", "crashed" if hasattr(sys, "last_value") else "")

    tell("unended", "was killed")
    __import__("atexit").register(_Calling(ends, lambda: None))
    for name in ("_exit", "execv", "execve"):
        setattr(os, name, _Calling(ends, getattr(os, name)))


class _Watched:
    def __init__(self, handler: "Callable[..., Any]", is_background: bool) -> None:
        self.handler, self._is_background, self._parent = handler, is_background, os.getppid()
        self._pid = os.getpid()

    def __call__(self, number: int, frame: object) -> "Any":
        kind = None
        try:
            # A forked worker has only inherited this, and an orphan may have asked for the signal.
            if (os.getpid(), os.getppid()) == (self._pid, self._parent):
                kind = _source(self._is_background)
                tell("doubtful" if kind == "outside" and number == _HUP else kind, [int(number), os.getpgrp()])
        except Exception:
            pass
        try:
            return self.handler(number, frame)
        except SystemExit:
            if kind and number == _HUP:  # As a rule a handler of HUP lets the program go on.
                tell(kind, [int(number), os.getpgrp()])
            raise


class _Calling:
    """A built-in function that first tells `before` of its arguments. Like that, it does not bind to a class."""

    def __init__(self, before: "Callable[..., None]", function: "Callable[..., Any]") -> None:
        self._before, self.__wrapped__ = before, function
        self.__name__, self.__doc__ = function.__name__, function.__doc__

    def __reduce__(self) -> "Any":
        """It pickles as the function that it stands for, as for a `Process(target=os._exit)`."""
        return _built_in, (self.__wrapped__.__module__, self.__name__)

    def __call__(self, *arguments: "Any", **keywords: "Any") -> "Any":
        try:  # noqa: SIM105 (importing contextlib would slow every start)
            self._before(*arguments)
        except Exception:
            pass
        return self.__wrapped__(*arguments, **keywords)


def _built_in(module: str, name: str) -> "Any":
    return getattr(os if module == "posix" else sys.modules[module], name)


def _sending(how: str) -> "Callable[..., None]":
    """A signal that the job sends is its own choice."""

    def note(*arguments: int) -> None:
        if arguments[-1] in _ENDING:
            target = {"kill": arguments[0], "killpg": -arguments[0]}.get(how, os.getpid())
            tell("sent" if target > 0 else "sent_group", int(arguments[-1]), abs(target) or os.getpgrp())

    return note


def _bare(handler: "Any") -> "Any":
    return handler.handler if isinstance(handler, _Watched) else handler


def _source(is_background: bool) -> str:
    """`outside`, unless a program above this one has sent it (`own`), or a script may have (`doubtful`)."""
    import re
    import time

    trains = any(name in sys.modules for name in ("torch", "jax", "tensorflow"))
    pid, source = os.getppid(), "outside"
    while pid > 1:
        head, _, tail = _read(f"/proc/{pid}/stat").rpartition(")")
        name, fields, words = head.partition("(")[2], tail.split(), _read(f"/proc/{pid}/cmdline")
        if name.startswith("ct-") or not fields:
            break
        limits = re.findall(r"\0([\d.]+)([smhd]?)(?=\0)", re.sub(r"\0-[ks]\0[^\0]*", "", words))
        if name == "timeout" and limits:
            seconds = float(limits[0][0]) * {"m": 60, "h": 3600, "d": 86400}.get(limits[0][1], 1)
            age = time.clock_gettime(_BOOT_TIME_CLOCK) - int(fields[19]) / os.sysconf("SC_CLK_TCK")
            if age > seconds - 0.1:
                return "own"
        if name == "raylet":
            return "own"
        script = re.findall(r"CT_SCRIPT=[^\0]*", _read(f"/proc/{pid}/environ"))  # And bash has its file open as 255.
        is_killer = re.search(r"\b(p?kill|killall)\b", " ".join([words, *script, _read(f"/proc/{pid}/fd/255")]))
        source = "doubtful" if is_killer and (is_background or not trains) else source
        pid = int(fields[1])
    return source


def _read(path: str) -> str:
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), errors="replace") as file:
            return file.read(1 << 20) if os.path.isfile(path) else ""
    except OSError:
        return ""
