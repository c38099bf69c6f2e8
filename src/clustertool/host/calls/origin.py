"""What a job ran: its frozen code, its settings and its packages."""

from typing import List

from ..files import store
from ..state.records import Refusal
from .context import Context


def snapshot(context: Context, name: str) -> store.Snapshot:
    found = store.read_snapshot(context.folder, name)
    if found is None:
        raise Refusal("the frozen code has been deleted from this host. Submit the job again from its project")
    return found


def stored_at(context: Context, keys: List[str]) -> List[str]:
    """The paths that `files.read` takes."""
    return [store.file_path(context.folder, key) for key in keys]
