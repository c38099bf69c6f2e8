"""Put how a process ended into words."""

import os
import re
import signal
from typing import Optional

from .records import Record

TIME_LIMIT = "reached its time limit"
UNREACHABLE = "its hosts cannot reach each other"
SIGNALLED, NO_WAIT = "it got", "it exited"  # Each with exit code 0.

_ENDINGS = [
    (f"{TIME_LIMIT}|its shared allocation ran out", "time-limit"),
    ("preempted", "preempted"),
    (
        r"node failure|the host restarted|its supervisor left no outcome.*node failure|\S+ stopped answering",
        "node-failure",
    ),
    ("out of memory", "host-oom"),
    ("its supervisor was told to end|its processes and its supervisor were killed|requeued in Slurm", "killed"),
    (f"{SIGNALLED} SIG|{NO_WAIT} while", "killed"),
    (f"could not start: {UNREACHABLE}", "network-interface"),
]
_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_CHATTER = re.compile(r"wandb: (?!ERROR)|.* - wandb\.\S+ - INFO - ")
_ADVICE = {
    126: "the program cannot be run. Check `chmod +x` and its first line",
    127: 'the program was not found. Check its name, and "path" in the config',
}


def exit_code(status: int) -> int:
    """As a shell gives it: 128 and the signal's number for a process that was killed."""
    return 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)


def code_of(death: Record) -> int:
    return int(128 + death["signal"] if death["signal"] else death["exit_code"])


def how(death: Record) -> str:
    """`death` has an `exit_code` or a `signal`."""
    if not death["signal"]:
        return f"exit code {death['exit_code']}"
    return "killed by " + next(
        (one.name for one in signal.Signals if one == death["signal"]), f"signal {death['signal']}"
    )


def failure(death: Record, log: str) -> str:
    line = None if death["signal"] else last_line(log)
    text = how(death) + (f": {line}" if line else "")
    return f"{text} ({_ADVICE[death['exit_code']]})" if death["exit_code"] in _ADVICE else text


def ending_of(reason: Optional[str]) -> Optional[str]:
    """The cause, in the words of `ct why`, if ct or Slurm itself ended the job."""
    return next((cause for pattern, cause in _ENDINGS if re.match(pattern, reason or "")), None)


def last_line(path: str) -> Optional[str]:
    try:
        with open(path, "rb") as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - 4096))
            lines = _ESCAPE.sub("", file.read(4096).decode(errors="replace")).strip().splitlines()
    except OSError:
        return None
    lines = [line for line in lines if line.strip("=-* \t") and not _CHATTER.match(line)] or lines
    return re.sub(r"^ct: line \d+: (exec: )?", "", lines[-1].strip())[:200] if lines else None
