"""Start the host code's lasting processes, apart from the login that asked for them."""

import errno
import os
import subprocess
import sys
from typing import List, Optional, Sequence

from ..software import environments
from ..state import bugs
from ..state.batch import Batch
from ..state.folder import StateFolder
from ..state.records import Refusal
from ..state.schema import Member
from ..system import beacons

_ENTRY = "import sys; sys.path.insert(0, sys.argv[1]); from cthost.entry import main; main(*sys.argv[2:])"


def command_line(root: str, code: str, role: str, *arguments: object) -> List[str]:
    """`code` is a version of the host code.

    A batch is dispatched by the version that stored it, which any later one may have to start. So the dispatcher's
    command line never changes.
    """
    python = [sys.executable, "-I", "-S", "-X", "utf8", "-c", _ENTRY, os.path.join(root, "code", code)]
    return [*python, role, root, *map(str, arguments)]


def spawn(folder: StateFolder, arguments: List[str], descriptors: Sequence[int]) -> None:
    from ..system import logind  # A supervisor seldom gets here, and should stay small.

    try:
        errors = os.open(folder.path(bugs.NAME), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    except OSError:
        errors = os.open(os.devnull, os.O_WRONLY)
    try:
        subprocess.Popen(
            [*logind.shelter(), *arguments],
            env={name: value for name, value in os.environ.items() if not name.startswith("CT_")},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=errors,
            cwd="/",
            pass_fds=descriptors,
            start_new_session=True,
        )
    finally:
        os.close(errors)


def note_last_error(folder: StateFolder, role: str, error: BaseException, batch_id: Optional[str]) -> None:
    """What ends a lasting process is a bug, unless it is a damaged record, a full disk, or its batch's removal."""
    is_expected = isinstance(error, (Refusal, KeyboardInterrupt))
    if isinstance(error, OSError):
        home = folder.path("batches", batch_id) if batch_id else folder.root
        is_expected = error.errno in (errno.ENOSPC, errno.EDQUOT) or not os.path.isdir(home)
    if not is_expected:
        bugs.note(folder, role, error)


def dispatcher_beacon(folder: StateFolder, code: str) -> str:
    return f"dispatcher/{folder.id}/{code}"


def courier_beacon(folder: StateFolder, code: str) -> str:
    return f"courier/{folder.id}/{code}"


def notifier_beacon(batch: Batch) -> str:
    return f"notifier/{batch.folder.id}/{batch.id}"


def wake_notifier(batch: Batch, host: str, awaited_tries: int) -> None:
    _wake(batch, "notifier", notifier_beacon(batch), host, batch.id, awaited_tries)


def wake_dispatcher(batch: Batch, host: str) -> None:
    if not batch.scheduler:
        _wake(batch, "dispatcher", dispatcher_beacon(batch.folder, batch.request["code"]), host)


def keep_builder(batch: Batch, member: Member) -> None:
    """See that one runs, if an environment is missing."""
    if environments.lacking(batch, member):
        _wake(batch, "builder", f"builder/{batch.folder.id}/{batch.id}", member["name"], batch.id)


def keep_courier(batch: Batch, host: str, has_news: bool = False) -> None:
    """See that one runs, if the batch needs one. It looks for new batches by itself, but only now and then."""
    name = courier_beacon(batch.folder, batch.request["code"])
    if batch.request["secret"] and (has_news or not beacons.is_held(name)) and batch.share_mark():
        _wake(batch, "courier", name, host)


def _wake(batch: Batch, role: str, name: str, host: str, *more: object) -> None:
    code = batch.request["code"]
    while not beacons.ring(name):
        beacon = beacons.hold(name)
        if beacon:
            with beacon:
                spawn(
                    batch.folder,
                    command_line(batch.folder.root, code, role, code, host, beacon.fileno(), *more),
                    [beacon.fileno()],
                )
            return
