"""Read files for `fetch` and `gather`."""

import contextlib

from ..files import store, transfer
from ..files.basis import Signature
from ..system.shapes import Dict, List, Optional, TypedDict
from .context import Context


class Message(TypedDict):
    pieces: List[transfer.Piece]
    payload: bytes


def read(context: Context, paths: Optional[List[str]], known: Dict[str, Signature], most: int) -> Message:
    """The first message of these files, as in transfer.py, or with None the next one."""
    context.pace.most = most
    if paths is not None:
        context.sending = transfer.messages(paths, None, context.pace, known)
    pieces, data = next(context.sending)
    return {"pieces": pieces, "payload": data}


def hashes(context: Context, paths: List[str]) -> Dict[str, str]:
    found = {}
    for path in paths:
        with contextlib.suppress(OSError):
            found[path] = store.hash_of_file(path)
    return found
