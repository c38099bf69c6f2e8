"""Read files for `fetch` and `gather`."""

import contextlib
from typing import List, Optional

from .. import store, transfer
from ..desk import Desk
from ..records import Record


def read(desk: Desk, paths: Optional[List[str]]) -> Record:
    """The first message of these files, as in transfer.py, or with None the next one."""
    if paths is not None:
        desk.sending = transfer.messages(paths)
    pieces, data = next(desk.sending)
    return {"pieces": pieces, "payload": data}


def hashes(desk: Desk, paths: List[str]) -> Record:
    found = {}
    for path in paths:
        with contextlib.suppress(OSError):
            found[path] = store.hash_of_file(path)
    return {"hashes": found}
