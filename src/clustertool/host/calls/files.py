"""Read files for `fetch` and `gather`."""

import contextlib
from typing import List, Optional

from ..files import store, transfer
from ..state.records import Record
from .context import Context


def read(context: Context, paths: Optional[List[str]]) -> Record:
    """The first message of these files, as in transfer.py, or with None the next one."""
    if paths is not None:
        context.sending = transfer.messages(paths)
    pieces, data = next(context.sending)
    return {"pieces": pieces, "payload": data}


def hashes(context: Context, paths: List[str]) -> Record:
    found = {}
    for path in paths:
        with contextlib.suppress(OSError):
            found[path] = store.hash_of_file(path)
    return {"hashes": found}
