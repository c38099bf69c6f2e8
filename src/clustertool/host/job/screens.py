"""Run a job inside GNU screen, which writes its log. screen hides its window's exit status, so a file carries that."""

import contextlib
import os
import re
from shlex import quote
from typing import Dict, List

from ..state.batch import Batch
from ..state.schema import Member
from ..system import shell

# TERM would make screen hang up on the program, and so cut its grace short.
NAMES = ("screen", "SCREEN")

_SETTINGS = 'logfile "$CT_SCREEN_LOG"\nlogfile flush 0\nlogtstamp off\ndeflog on\n'
# Further windows, or one that stays after its program, would keep the job from ending.
_UNWANTED = re.compile(rb"(?m)^[ \t]*(screen|zombie|select|split|focus|layout)\b.*$")


def status_path(batch: Batch, job: int, attempt: int) -> str:
    """It is there once the window has opened."""
    return batch.path(f"screen.{job}.{attempt}.status")


def script(batch: Batch, member: Member, job: int, attempt: int, variables: Dict[str, str]) -> List[str]:
    settings, status = member["settings"], quote(status_path(batch, job, attempt))
    own = b""
    with contextlib.suppress(OSError), open(os.path.expanduser("~/.screenrc"), "rb") as file:
        own = _UNWANTED.sub(b"", file.read())
    rc = batch.path(f"screen.{job}.rc")
    with open(rc, "wb") as output:
        output.write(own + b"\n" + _SETTINGS.encode())
    # With a trap, bash outlasts its command. If the window's bash went first, the command would be hung up on.
    command = ["trap 'exit 143' TERM", *shell.preamble(settings), f"cd -- {quote(member['project'])} || exit"]
    command += [f"export {name}={quote(value)}" for name, value in variables.items()]
    command.append("eval " + quote(batch.request["command"]["shell"]))
    window = ["trap : INT TERM", f": > {status}", "(eval " + quote("\n".join(command)) + ")", f"echo $? > {status}"]
    log = batch.log_path(job, attempt).replace("%", "%%")
    return [
        *shell.preamble({**settings, "envs": None}, prefix=False),
        "trap : TERM",
        f"export CT_SCREEN_LOG={quote(log)} {shell.VARIABLE}=" + quote("\n".join(window)),
        f"screen -D -m -U -c {quote(rc)} -S {quote(batch.request['screen'] or '')} " + " ".join(map(quote, shell.BASH)),
        f"failure=$?; read -r status 2>/dev/null < {status} && exit $status",
        f"[ -e {status} ] || exit $((failure ? failure : 1))",
        "echo 'ct: the screen was closed before the command ended'; exit 129",
    ]
