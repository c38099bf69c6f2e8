"""Send one event one way, within a time limit. Addresses travel on stdin and in variables, never as arguments."""

import contextlib
import email.header
import json
import os
import quopri
import re
import shlex
import signal
import subprocess
import sys
import threading
import time
from typing import List, Optional, Tuple

from ..state.schema import Login, Notify
from ..system import heartbeat, shell
from .events import Event
from .outbox import TRY_SECONDS

_POST = [sys.executable, "-I", "-S", os.path.join(os.path.dirname(os.path.abspath(__file__)), "post.py")]


def send(notify: Notify, channel: str, event: Event, login: Login) -> Optional[str]:
    """Returns what went wrong. That never quotes a program's output, which might hold an address."""
    body = json.dumps(event).encode() + b"\n"
    if channel == "url":
        code, said = _run(" ".join(map(shlex.quote, _POST)), f"{notify['url']}\n".encode() + body, login, True)
        problem = said.rpartition("\nct: ")[2].strip() if "\nct: " in said else f"its sender had exit code {code}"
    elif channel == "email":
        code, _ = _run("PATH=$PATH:/usr/sbin:/usr/lib\nsendmail -t -i", mail(notify["email"], event), login)
        problem = "the host has no sendmail" if code == 127 else f"sendmail had exit code {code}"
    else:
        code, _ = _run(notify["command"], body, login)
        problem = f"the command had exit code {code}" + ", as when a program is not found" * (code == 127)
    return None if code == 0 else f"it had not ended after {TRY_SECONDS:g} s" if code is None else problem


def mail(address: str, event: Event) -> bytes:
    subject = "ct: " + event["title"]
    is_plain = re.fullmatch(r"[ -~]*", subject) and "=?" not in subject
    headers = [
        f"To: {address}",
        f"Subject: {subject if is_plain else email.header.Header(subject, 'utf-8').encode()}",
        "Auto-Submitted: auto-generated",
        "MIME-Version: 1.0",
        "Content-Type: text/plain; charset=utf-8",
        "Content-Transfer-Encoding: quoted-printable",
    ]
    return "\n".join([*headers, "", ""]).encode() + quopri.encodestring(f"{event['message']}\n".encode())


def _run(script: str, data: bytes, login: Login, listens: bool = False) -> Tuple[Optional[int], str]:
    """Its exit code, or None if its time was up, and its output."""
    lines = [*shell.preamble(login["settings"], prefix=False), "cd 2>/dev/null", script]
    process = subprocess.Popen(
        shell.BASH,
        env=shell.bash_environment(lines, login["settings"], login["environment"]),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE if listens else subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    said: List[bytes] = []
    talk = threading.Thread(target=lambda: said.append(process.communicate(data)[0] or b""), daemon=True)
    talk.start()
    deadline = time.monotonic() + TRY_SECONDS
    while talk.is_alive() and time.monotonic() < deadline:
        heartbeat.beat()
        talk.join(0.25)
    if said:
        return process.returncode, said[0].decode(errors="replace")
    with contextlib.suppress(OSError):
        os.killpg(process.pid, signal.SIGKILL)
    return None, ""
