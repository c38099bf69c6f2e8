"""Run a short command as a job would see the host, but at once, and in the project folder."""

import contextlib
import os
import signal
import subprocess
import time
from typing import Dict, Optional, Tuple

from ..state.schema import Command, Login
from ..system import heartbeat, shell
from ..system.settings import Settings
from . import surroundings


def run(
    settings: Settings, project: str, command: Command, variables: Dict[str, str], seconds: float
) -> Tuple[Optional[int], str]:
    """Returns the exit status, which is None if the time ran out, and all output."""
    login = Login(settings=settings, environment=shell.login_environment())
    folder = project if os.path.isdir(project) else "/"
    lines = [*surroundings.script(login, folder, [], variables), surroundings.command_line(login, folder, command)]
    environment = shell.bash_environment(lines, settings, login["environment"])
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
