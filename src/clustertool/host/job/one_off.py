"""Run a short command as a job would see the host, but at once, and in the project folder."""

import contextlib
import os
import signal
import subprocess
import time
from typing import Dict, Optional, Tuple

from ..state.records import Record
from ..system import heartbeat, shell
from . import surroundings


def run(
    settings: Record, project: str, command: Record, variables: Dict[str, str], seconds: float
) -> Tuple[Optional[int], str]:
    """Returns the exit status, which is None if the time ran out, and all output."""
    member: Record = {"settings": settings, "environment": shell.login_environment()}
    folder = project if os.path.isdir(project) else "/"
    what = {"command": command, "params": {}, "params_file": ""}
    lines = [*surroundings.script(member, folder, [], variables), surroundings.command_line(member, folder, what)]
    environment = shell.bash_environment(lines, settings, member["environment"])
    status, out, _ = finish(environment, b"", seconds, subprocess.STDOUT)
    return status, out


def finish(
    environment: Dict[str, str], stdin: bytes, seconds: float, stderr: int = subprocess.PIPE
) -> Tuple[Optional[int], str, str]:
    """Run `shell.BASH` to its end, with signs of life meanwhile."""
    pipe = subprocess.PIPE
    process = subprocess.Popen(
        shell.BASH, env=environment, stdin=pipe, stdout=pipe, stderr=stderr, start_new_session=True
    )
    deadline = time.monotonic() + seconds
    data: Optional[bytes] = stdin
    while time.monotonic() < deadline:
        try:
            out, err = process.communicate(data, timeout=0.4)
            return process.returncode, os.fsdecode(out), os.fsdecode(err or b"")
        except subprocess.TimeoutExpired:
            data = None
            heartbeat.beat()
    with contextlib.suppress(OSError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    return None, "", ""
