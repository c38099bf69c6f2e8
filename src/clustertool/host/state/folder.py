"""A state folder: everything that ct keeps on a host, or on several hosts that share it."""

import os
import stat
from typing import List

from ..system.shapes import TypedDict
from . import records


class _Identity(TypedDict):
    id: str


class StateFolder:
    def __init__(self, root: str) -> None:
        self.root = root
        try:
            identity = records.read(self.path("folder.json"), _Identity)
        except records.Unreadable as error:
            raise records.Unreadable(f'{error}. It names this folder: restore it, or set another "state_dir"') from None
        if identity is None:
            for name in ("active", "batches", "files", "snapshots", "trash"):
                os.makedirs(self.path(name), 0o700, exist_ok=True)
            records.publish(self.path("folder.json"), _Identity(id=records.token()))
            records.sync(root)
            identity = records.require(self.path("folder.json"), _Identity)
        self.id: str = identity["id"]

    def path(self, *names: str) -> str:
        return os.path.join(self.root, *names)

    def batch_ids(self) -> List[str]:
        return [name for name in os.listdir(self.path("batches")) if name.isalnum()]

    def active_ids(self) -> List[str]:
        """The batches that may have work left. This index spares the dispatcher a look at all that have ended."""
        return [name for name in os.listdir(self.path("active")) if name.isalnum()]

    def shared_ids(self) -> List[str]:
        """The batches for which a courier is to run."""
        try:
            return [name for name in os.listdir(self.path("shared")) if name.isalnum()]
        except FileNotFoundError:
            return []

    def free_bytes(self) -> int:
        usage = os.statvfs(self.root)
        if not usage.f_blocks:  # Some file systems do not count.
            return 1 << 62
        return (usage.f_bavail if os.geteuid() else usage.f_bfree) * usage.f_frsize


def remove_tree(path: str) -> None:
    """Remove a folder that ct made, even if a job left parts of it read-only. Links are not followed."""
    import shutil  # It loads three compressors, which would double the time of a `ct copy` that changes nothing.

    shutil.rmtree(path, ignore_errors=True)
    if os.path.isdir(path) and not os.path.islink(path):
        for parent, folders, _ in os.walk(path):
            for folder in (os.path.join(parent, name) for name in folders):
                if not os.path.islink(folder) and os.lstat(folder).st_uid == os.geteuid():
                    os.chmod(folder, stat.S_IRWXU)
        shutil.rmtree(path, ignore_errors=True)
