"""A state folder: everything that ct keeps on a host, or on several hosts that share it."""

import contextlib
import os
import stat
from typing import List, Optional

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
        present = os.listdir(root) if os.path.isdir(root) else []
        for name in {"batches", "files", "snapshots", "trash", "active"}.difference(present):  # A purge takes them.
            os.makedirs(self.path(name), 0o700, exist_ok=True)
        for batch_id in [] if "active" in present else self.batch_ids():
            os.close(os.open(self.path("active", batch_id), os.O_WRONLY | os.O_CREAT, 0o600))
        if identity is None:
            records.publish(self.path("folder.json"), _Identity(id=self._former_id() or records.token()))
            records.sync(root)
            identity = records.require(self.path("folder.json"), _Identity)
        self.id: str = identity["id"]

    def _former_id(self) -> Optional[str]:
        """The deals of its batches know it."""
        from .schema import Deal  # `ct copy` has no other use for it.

        for deal in (records.read_cache(self.path("batches", one, "deal.json"), Deal) for one in self.batch_ids()):
            members = list(deal["members"].values()) if deal else []
            here = [one for one in members if len(members) == 1 or one["hostname"] == os.uname().nodename]
            if len({one["folder"] for one in here}) == 1:
                return here[0]["folder"]
        return None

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


def look_afresh(*folders: str) -> None:
    """NFS remembers for a minute that a name was missing, unless its folder is opened."""
    for folder in folders:
        with contextlib.suppress(OSError):
            os.close(os.open(folder, os.O_RDONLY))


def has_lost_sources(path: str) -> bool:
    """Python reads only a module's .pyc, so a scratch purge takes the .py."""
    return not os.path.isdir(path) or any(
        not os.path.exists(f"{parent}/../{name.partition('.')[0]}.py")
        for parent, _, names in os.walk(path)
        for name in names
        if parent.endswith("/__pycache__") and name.endswith(".pyc")
    )
