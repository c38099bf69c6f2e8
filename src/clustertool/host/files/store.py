"""Frozen code. A file is stored once, read-only, under the hash of its content; a snapshot lists a project's files."""

import fcntl
import math
import os
import time
from typing import TYPE_CHECKING, BinaryIO, Callable, Dict, Optional, Set

from ..state import records
from ..state.folder import StateFolder
from ..state.records import Refusal
from ..system import heartbeat
from ..system.shapes import Annotated, List, Tuple, TypedDict, Unchecked
from . import transfer
from .drafts import Drafts
from .transfer import Piece

if TYPE_CHECKING:
    from hashlib import blake2b

_DAYS_ON_SCRATCH = 4

Rules = List[Unchecked[Tuple[str, bool, bool, str]]]  # As patterns.Rule, whose last field older records lack.


class Snapshot(TypedDict):
    folders: List[str]
    files: List[Unchecked[Tuple[str, str, int, int, int]]]  # Path, key, size, mode, and mtime in ns.
    links: List[Tuple[str, str]]  # Path and target.
    partial: Annotated[List[str], list]  # The folders that would be left out, but for some files in them.
    ignored: Rules
    excluded: Rules
    unlinked: Rules


def new_hash() -> "blake2b":
    import hashlib  # It loads OpenSSL, which a supervisor should not have to carry.

    return hashlib.blake2b(digest_size=20)


def hash_of_file(path: str) -> str:
    digest = new_hash()
    with open(path, "rb") as file:
        for block in iter(lambda: file.read(1 << 20), b""):
            heartbeat.beat()
            digest.update(block)
    return digest.hexdigest()


def key_of(digest: "blake2b", executable: bool) -> str:
    return digest.hexdigest() + "x" * executable


def file_path(folder: StateFolder, key: str) -> str:
    return folder.path("files", key[:1], key)


def snapshot_path(folder: StateFolder, name: str) -> str:
    return folder.path("snapshots", name + ".json")


def read_snapshot(folder: StateFolder, name: Optional[str]) -> Optional[Snapshot]:
    return records.read(snapshot_path(folder, name), Snapshot) if name else None


def contents(snapshot: Snapshot) -> Dict[str, str]:
    """Each file's key and each link's target, by path."""
    found = {file[0]: file[1] for file in snapshot["files"]}
    found.update(snapshot["links"])
    return found


def missing(folder: StateFolder, snapshot: Snapshot, is_on_scratch: bool = False) -> List[str]:
    """On scratch, a file that has long lain unread is sent again, since a purge may take it while the job waits."""
    lacking, since = set(), time.time() - _DAYS_ON_SCRATCH * 86400 if is_on_scratch else -math.inf
    for _, key, size, _, _ in snapshot["files"]:
        heartbeat.beat()
        try:
            status = os.stat(file_path(folder, key))
            if status.st_size != size or max(status.st_atime, status.st_mtime) < since:  # A power cut shortens files.
                lacking.add(key)
        except FileNotFoundError:
            lacking.add(key)
    return sorted(lacking)


def lock(folder: StateFolder, exclusive: bool) -> Optional[BinaryIO]:
    """Submits share this lock until their request is stored. A sweep-up needs it alone, and does not wait."""
    file = open(folder.path("files", "lock"), "a+b")  # noqa: SIM115
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB if exclusive else fcntl.LOCK_SH)
    except BlockingIOError:
        file.close()
        return None
    except OSError:
        pass  # Lustre may be mounted without locks.
    return file


def sweep_up(folder: StateFolder, snapshots: Set[str]) -> None:
    """Delete all but these snapshots and their files. The caller holds the lock alone.

    If one of them is unreadable, nothing is deleted, since it may need any file.
    """
    kept = filter(None, (read_snapshot(folder, name) for name in snapshots))
    keys = {file[1] for snapshot in kept for file in snapshot["files"]}
    for name in set(os.listdir(folder.path("snapshots"))) - {name + ".json" for name in snapshots}:
        records.discard(folder.path("snapshots", name))
    for parent, _, names in os.walk(folder.path("files")):
        for name in set(names) - keys - {"lock"}:
            heartbeat.beat()
            records.discard(os.path.join(parent, name))


class Receiver:
    """Writes files that arrive in pieces, as in transfer.py."""

    def __init__(self, folder: StateFolder) -> None:
        self._folder = folder
        self.drafts = Drafts()
        self._digest: Optional[blake2b] = None
        self.before_replacing: Callable[[str, List[int]], None] = lambda path, form: None

    def write(self, pieces: List[Piece], data: bytes) -> None:
        view = memoryview(data)
        try:
            for piece in pieces:
                heartbeat.beat()
                self._write(piece, view[: piece["length"]])
                view = view[piece["length"] :]
            # All writes first and all syncs second is many times faster than taking turns.
            for key in (piece["key"] for piece in pieces if "facts" in piece and "key" in piece):
                heartbeat.beat()
                records.sync(file_path(self._folder, key))
        except BaseException as error:
            self.drafts.abandon()
            if isinstance(error, OSError) and "path" in piece:
                advice = "Free space on that disk" if error.errno in transfer.FULL else "Mend that"
                raise Refusal(f"cannot write {piece['path']}: {error.strerror}. {advice}, and copy again") from None
            raise

    def _write(self, piece: Piece, data: memoryview) -> None:
        if "problem" in piece:
            self.drafts.abandon()
            return
        key = piece.get("key")
        target = file_path(self._folder, key) if key else piece["path"]
        if piece["first"]:
            self.drafts.begin(target)
            self._digest = new_hash() if key else None
        self.drafts.take(piece, data)
        if self._digest:
            self._digest.update(data)
        if "facts" not in piece:
            return
        if key and self._digest:
            if key_of(self._digest, key.endswith("x")) != key:
                raise Refusal(f"{piece['name']} changed while it was being sent. Submit again, or ignore that file")
            self.drafts.close(0o500 if key.endswith("x") else 0o400)
        else:
            size, mode, mtime, _ = piece["facts"]
            self.drafts.close(mode, mtime)
            self.before_replacing(target, [size, mtime])
        self.drafts.move(target)
