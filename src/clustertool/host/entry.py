"""Where each lasting process begins: `daemons.command_line` leads here."""

import json
import os
import socket
import sys

from .state.folder import StateFolder
from .system import beacons


def main(role: str, root: str, *arguments: str) -> None:
    # Leave the starter's process tree, so that killing a local ct with all its children spares the queue.
    if role in ("dispatcher", "adopter", "starter") and os.fork():
        os._exit(0)
    if role == "agent":
        from .agent import serve

        return serve(root, arguments[0], arguments[1].encode(), sys.stdin.buffer, sys.stdout.buffer)
    if role == "console":
        from .debug import console

        raise SystemExit(console.serve(json.loads(arguments[0]), list(arguments[1:])))
    folder = StateFolder(root)
    if role == "worker":
        from .slurm import worker

        raise SystemExit(worker.main(folder, *arguments))
    if role in ("guest", "stacks"):
        from .slurm import guest

        return guest.main(folder, *arguments) if role == "guest" else guest.print_stacks(folder, *arguments)
    if role == "dispatcher":
        from .daemon.dispatcher import Dispatcher

        code, host, descriptor = arguments
        return Dispatcher(folder, code, host, beacons.inherit(int(descriptor))).run()
    from .daemon import supervisor
    from .job.attempt import Attempt

    attempt, child = Attempt.from_arguments(folder, arguments[1:]), int(arguments[0])
    if role != "starter":
        return supervisor.resume(role, attempt, child)
    attempt.batch.refresh()
    listener = socket.socket(fileno=child) if child else None
    if listener:
        listener.set_inheritable(False)
    supervisor.run(attempt, attempt.batch.member(attempt.part["machine"]) or {}, listener)
