"""A Jupyter server as a job."""

import socket
import time
from collections.abc import Callable

from ..errors import Error, UsageError
from ..queue.options import Options
from ..remote import calls
from .forwarding import Forward
from .target import Running

USUAL_PORT = 8888

COMMAND = ["python", "-m", "ct_notebook"]


def settled(options: Options) -> Options:
    """It runs in the host's project folder, where notebooks outlast it."""
    if options.get("ranks") or options.get("nodes") or options.get("count"):
        raise UsageError("a notebook is one job on one host, so -mgpu, --nodes and -c do not apply")
    return options | {"name": options.get("name") or "jupyter", "in_place": True}


def reach(running: Running, listener: socket.socket, notify: Callable[[str], None]) -> Forward:
    """Its `address` has the token."""
    if running.job.command.split() != COMMAND:
        raise UsageError(f"`ct jupyter` did not start {running.job.id}. Use `ct forward {running.job.id} PORT`")
    while not running.poll().has_ended:
        found = running.sessions()[0].call(calls.attaching.notebook, *running.place) if running.job.hosts else None
        if found and found["attempt"] == running.job.attempt:
            forward = Forward(running, found["port"], listener, notify)
            forward.address += f"?token={found['token']}"
            return forward
        time.sleep(0.2)
    raise Error(f"{running.job.id} {running.job.state}: {running.job.reason}")
