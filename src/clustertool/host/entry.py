"""Where each lasting process begins: `daemons.command_line` leads here."""

import json
import os
import socket
import sys
from typing import Optional

from .state import records
from .state.folder import StateFolder
from .system import beacons


def main(role: str, root: str, *arguments: str) -> None:
    # Leave the starter's process tree, so that killing a local ct with all its children spares the queue.
    if role in ("dispatcher", "courier", "notifier", "builder", "adopter", "starter") and os.fork():
        os._exit(0)
    if role == "agent":
        from .agent import serve

        return serve(root, arguments[0], arguments[1].encode(), sys.stdin.buffer, sys.stdout.buffer)
    if role == "console":
        from .debug import console

        raise SystemExit(console.serve(json.loads(arguments[0]), list(arguments[1:])))
    folder = StateFolder(root)
    if role in ("worker", "guest", "stacks"):
        raise SystemExit(_run_for_scheduler(folder, role, *arguments))
    if role == "notifier":
        from .notify import notifier
        from .state.batch import Batch

        _, host, descriptor, batch_id, tries = arguments
        _note_bugs(folder, role, batch_id)
        return notifier.run(Batch(folder, batch_id), host, beacons.inherit(int(descriptor)), int(tries))
    if role == "builder":
        from .daemon import builder
        from .state.batch import Batch

        _, host, descriptor, batch_id = arguments
        _note_bugs(folder, role, batch_id)
        with beacons.inherit(int(descriptor)):
            return builder.run(Batch(folder, batch_id), host)
    _note_bugs(folder, role, None if role in ("dispatcher", "courier") else arguments[1])
    if role == "dispatcher":
        from .daemon.dispatcher import Dispatcher

        code, host, descriptor = arguments
        return Dispatcher(folder, code, host, beacons.inherit(int(descriptor))).run()
    if role == "courier":
        from .peers.courier import Courier

        code, host, descriptor = arguments
        return Courier(folder, code, host, beacons.inherit(int(descriptor))).run()
    from .daemon import supervisor
    from .job.attempt import Attempt

    attempt, child = Attempt.from_arguments(folder, arguments[1:]), int(arguments[0])
    if role != "starter":
        return supervisor.resume(role, attempt, child)
    attempt.batch.refresh()
    listener = socket.socket(fileno=child) if child else None
    if listener:
        listener.set_inheritable(False)
    member = attempt.batch.member(attempt.part["machine"])
    assert member  # The session that started us has found it.
    supervisor.run(attempt, member, listener)


def _run_for_scheduler(folder: StateFolder, role: str, batch_id: str, *arguments: str) -> int:
    """What it prints goes to the scheduler's log."""
    from .job import scheduler
    from .state.batch import Batch, Gone

    _note_bugs(folder, role, batch_id, prints=True)
    try:
        backend = scheduler.of(Batch(folder, batch_id))
        return backend.main(role, arguments) if backend else 1
    except Gone:
        return 0
    except (OSError, records.Refusal) as error:
        print("ct:", records.explain(error), file=sys.stderr, flush=True)
        return 1


def _note_bugs(folder: StateFolder, role: str, batch_id: Optional[str], prints: bool = False) -> None:
    from .job import daemons

    def hook(_kind: object, error: BaseException, _traceback: object) -> None:
        daemons.note_last_error(folder, role, error, batch_id)
        if prints:
            sys.__excepthook__(type(error), error, error.__traceback__)

    sys.excepthook = hook
