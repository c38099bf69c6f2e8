"""Python packages that ct brings along. They lie beside the host code, and are swept up like it."""

import io
import os
import zipfile

from ..state import records
from ..state.folder import has_lost_sources, remove_tree
from ..system import heartbeat
from .context import Context


def has(context: Context, name: str) -> bool:
    path = context.folder.path("code", name)
    if os.path.isdir(path) and has_lost_sources(path):
        remove_tree(path)
    if os.path.isdir(path):
        os.utime(path)  # For `ct clean`, which keeps what was used lately.
    return os.path.isdir(path)


def install(context: Context, name: str, payload: bytes) -> None:
    path, draft = context.folder.path("code", name), context.folder.path("trash", records.token())
    try:
        with zipfile.ZipFile(io.BytesIO(payload)) as archive:
            for member in archive.namelist():
                heartbeat.beat()
                archive.extract(member, draft)
        os.rename(draft, path)
    except OSError:
        remove_tree(draft)
        if not os.path.isdir(path):  # Else a host that shares the folder was quicker.
            raise
