"""Write a file that arrives in pieces, so that it appears whole. What came of a large one serves the next try."""

import contextlib
import errno
import os
import time
import zlib
from typing import BinaryIO, Dict, List, Optional

from ..state import records
from . import placed
from .basis import LARGE, Basis, Signature
from .transfer import Piece

DRAFT = ".ct-draft-"

_KEPT_FOR = 7 * 24 * 3600


class Drafts:
    """Writes one file at a time under a name of its own, beside where it will lie."""

    def __init__(self) -> None:
        self.path = ""
        self._file: Optional[BinaryIO] = None
        self._left: Dict[str, List[str]] = {}  # By folder, the large drafts that others have left or are writing.
        self._bases: Dict[str, Basis] = {}  # By target.
        self._target, self._checksum = "", 0
        self._stem = f"{DRAFT}{zlib.crc32(os.fsencode(os.uname().nodename)):08x}-"

    def signature(self, target: str, size: int) -> Optional[Signature]:
        """Of what is here already of a file that is about to come: the longest draft, and beyond that the old one."""
        self._left.pop(os.path.dirname(target), None)
        with contextlib.suppress(OSError):
            longest = sorted(self._earlier(target), key=os.path.getsize)[-1:]
            basis = self._bases[target] = Basis([*longest, target], size)
            return basis.signature()
        return None

    def may_have_shifted(self, target: str, size: int) -> bool:
        """Then equal blocks would lie at other offsets. A transfer that was cut goes on by blocks."""
        return os.path.isfile(target) and LARGE <= os.path.getsize(target) != size and not self._earlier(target)

    def begin(self, target: str) -> None:
        self.abandon()
        folder = os.path.dirname(target)
        os.makedirs(folder, exist_ok=True)
        self._earlier(target)
        self.path = os.path.join(folder, f"{self._stem}{os.getpid()}-{records.token()}{_ending(target)}")
        self._file = os.fdopen(os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb")
        self._target, self._checksum = target, 0

    def write(self, data: memoryview) -> None:
        assert self._file
        self._file.write(data)

    def take(self, piece: Piece, data: memoryview) -> None:
        if "kept" not in piece:
            return self.write(data)
        assert self._file
        whole = self._bases[self._target].fill_in(self._file.tell(), piece["kept"], data)
        self._file.write(whole)
        self._checksum = zlib.crc32(whole, self._checksum)
        if "facts" in piece and self._checksum != piece["checksum"]:
            raise OSError(errno.EAGAIN, "its older copy was changed meanwhile")

    def close(self, mode: int, mtime: Optional[int] = None, is_durable: bool = False) -> None:
        assert self._file
        self._file.close()
        if is_durable:
            records.sync(self.path)
        os.chmod(self.path, mode)
        if mtime is not None:
            placed.set_mtime(self.path, mtime)

    def move(self, target: str) -> None:
        os.rename(self.path, target)
        self._file = None
        self._bases.pop(target, None)
        for path in filter(self._is_orphan, self._earlier(target)):
            records.discard(path)

    def abandon(self) -> None:
        if self._file:
            with contextlib.suppress(OSError):
                self._file.close()
            records.discard(self.path)
            self._file = None

    def leave(self) -> None:
        """The transfer was cut."""
        with contextlib.suppress(OSError, ValueError):
            if self._file and self._file.tell() >= LARGE:
                self._file.close()
                os.rename(self.path, self.spare(self._target))
        self.abandon()

    def spare(self, target: str) -> str:
        """The name of a draft that is nobody's."""
        return os.path.join(os.path.dirname(target), f"{self._stem}0-left{_ending(target)}")

    def _earlier(self, target: str) -> List[str]:
        """At the first look at a folder, it removes the orphans that are of no use."""
        folder = os.path.dirname(target)
        if folder not in self._left:
            self._left[folder] = []
            for path in (os.path.join(folder, name) for name in os.listdir(folder) if name.startswith(self._stem)):
                with contextlib.suppress(FileNotFoundError):
                    status = os.stat(path)
                    if status.st_size >= LARGE and status.st_ctime > time.time() - _KEPT_FOR:
                        self._left[folder].append(path)
                    elif self._is_orphan(path):
                        records.discard(path)
        return [path for path in self._left[folder] if path.endswith(_ending(target)) and os.path.exists(path)]

    def _is_orphan(self, path: str) -> bool:
        pid = os.path.basename(path)[len(self._stem) :].partition("-")[0]
        return pid == "0" or (pid.isdecimal() and not _is_alive(int(pid)))


def _ending(target: str) -> str:
    return f"-{zlib.crc32(os.fsencode(os.path.basename(target))):08x}"


def _is_alive(pid: int) -> bool:
    try:
        os.getpgid(pid)
    except ProcessLookupError:
        return False
    return not os.path.exists(f"/proc/{pid}") or os.path.exists(f"/proc/{pid}/cwd")  # A zombie has none.
