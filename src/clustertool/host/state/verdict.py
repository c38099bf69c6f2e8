"""Put how a process ended into words."""

import contextlib
import os
import re
import signal
from typing import Optional

from ..system import shapes
from ..system.shapes import TypedDict

_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_CHATTER = re.compile(r"wandb: (?!ERROR)|.* - wandb\.\S+ - INFO - ")
_ADVICE = {
    126: "the program cannot be run. Check `chmod +x` and its first line",
    127: 'the program was not found. Check its name, and "path" in the config',
}


class Death(TypedDict):
    """It has an `exit_code` or a `signal`. `log` is the rank whose log it wrote to."""

    exit_code: shapes.Optional[int]
    signal: shapes.Optional[int]
    rank: shapes.Optional[int]
    log: int
    host: str


def exit_code(status: int) -> int:
    """As a shell gives it: 128 and the signal's number for a process that was killed."""
    return 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)


def code_of(death: Death) -> int:
    return 128 + death["signal"] if death["signal"] else death["exit_code"] or 0


def how(death: Death) -> str:
    if not death["signal"]:
        return f"exit code {death['exit_code']}"
    return "killed by " + next(
        (one.name for one in signal.Signals if one == death["signal"]), f"signal {death['signal']}"
    )


def failure(death: Death, log: str) -> str:
    line = None if death["signal"] else last_line(log)
    text = how(death) + (f": {line}" if line else "")
    advice = _ADVICE.get(death["exit_code"] or 0)
    return f"{text} ({advice})" if advice else text


def tail(path: str, count: int) -> bytes:
    """So many of a log's last bytes."""
    with contextlib.suppress(OSError), open(path, "rb") as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - count))
        return file.read(count)
    return b""


def last_line(path: str) -> Optional[str]:
    lines = _ESCAPE.sub("", tail(path, 4096).decode(errors="replace")).strip().splitlines()
    lines = [line for line in lines if line.strip("=-* \t") and not _CHATTER.match(line)] or lines
    return re.sub(r"^ct: line \d+: (exec: )?", "", lines[-1].strip())[:200] if lines else None
