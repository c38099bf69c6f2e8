"""A lasting process has nobody to tell of a bug. It goes to errors.log, and from there to `ps` and `doctor`."""

import contextlib
import os
import time
from typing import Optional, Set

from .folder import StateFolder

NAME = "errors.log"

_LAST_BYTES = 4096
_noted: Set[str] = set()


def note(folder: StateFolder, role: str, error: BaseException) -> None:
    """Each bug is written once by a process, however often it strikes."""
    import traceback

    lines = traceback.format_exception(type(error), error, error.__traceback__)
    frames = traceback.extract_tb(error.__traceback__)
    place = f" at {os.path.basename(frames[-1].filename)}:{frames[-1].lineno}" if frames else ""
    summary = f"in the {role}: {error!r:.200}{place}"
    if summary not in _noted:
        _noted.add(summary)
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
        with contextlib.suppress(OSError), open(os.open(folder.path(NAME), flags, 0o600), "ab") as file:
            file.write(f"{time.ctime()}\n{''.join(lines)}{summary}\n".encode(errors="replace"))


def latest(folder: StateFolder, within_seconds: float = float("inf")) -> Optional[str]:
    """What to tell the user, if anything."""
    with contextlib.suppress(OSError), open(folder.path(NAME), "rb") as file:
        status = os.fstat(file.fileno())
        file.seek(max(0, status.st_size - _LAST_BYTES))
        # The file is also the processes' stderr, and the first release wrote expected errors to it.
        lines = [line for line in file.read().decode(errors="replace").splitlines() if line.startswith("in the ")]
        if lines and time.time() - status.st_mtime < within_seconds:
            return f"a bug in ct, {lines[-1]}. Please report it with {folder.path(NAME)}, and then delete that file"
    return None
