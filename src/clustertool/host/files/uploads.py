"""What ct has put in a folder of the user's. Only that, and only while it is unchanged, may ct delete there.

The list has the forms that ct gave each path, as in placed.py. A form is noted before the file is written, so after an
interrupted copy a path has two.
"""

import contextlib
import os
import zlib
from typing import Iterator, Optional

from ..state import records
from ..state.folder import StateFolder
from ..system.shapes import Annotated, Dict, List, TypedDict, Unchecked
from . import placed
from .placed import Form


class _Uploaded(TypedDict):
    root: str
    forms: Dict[str, Unchecked[List[Form]]]
    modes: Annotated[Dict[str, int], dict]  # The laptop's folders', when they were last copied.
    deleted: Annotated[List[str], list]  # What the laptop deleted, and had to stay here.


def identity(folder: StateFolder, path: str) -> str:
    """Equal on two hosts only if they surely share that folder, as it lies on the disk of their shared state."""
    status = os.stat(path)
    is_beside_state = status.st_dev == os.stat(folder.root).st_dev
    return f"{folder.id}-{status.st_ino}-{'' if is_beside_state else os.uname().nodename}"


class Uploads:
    def __init__(self, folder: StateFolder, root: str) -> None:
        self._root = os.path.realpath(root)
        name = f"{self._root} {identity(folder, root) if os.path.isdir(root) else ''}"
        self._path = folder.path("copies", f"{zlib.crc32(os.fsencode(name)):08x}.json")
        self.damage: Optional[str] = None  # Until the next `save`, after which the user has been told.
        record = self._read()
        if record is None or record["root"] != self._root:
            record = _Uploaded(root=self._root, forms={}, modes={}, deleted=[])
        self.forms, self.modes = record["forms"], record["modes"]
        self.deleted = set(record["deleted"])

    def is_ours(self, path: str, status: os.stat_result) -> bool:
        full = os.path.join(self._root, path)
        return any(
            placed.is_unchanged(full, status, form) or placed.is_unchanged(full, status, _in_whole_seconds(form))
            for form in self.forms.get(path, [])
        )

    def expect(self, path: str, form: Form) -> None:
        """Call this before writing."""
        self.deleted.discard(path)
        self.forms[path] = [one for one in self.forms.get(path, [])[-3:] if one != form] + [form]

    def save(self) -> None:
        os.makedirs(os.path.dirname(self._path), exist_ok=True)
        record = _Uploaded(root=self._root, forms=self.forms, modes=self.modes, deleted=sorted(self.deleted))
        records.replace(self._path, record)

    def _read(self) -> Optional[_Uploaded]:
        """An unreadable list stays, and a new one starts beside it. What the old one named is then the user's."""
        while True:
            try:
                return records.read(self._path, _Uploaded)
            except records.Unreadable as error:
                self._path += "+"
                self.damage = None if os.path.exists(self._path) else str(error)


def ever_in(folder: StateFolder, root: str) -> Iterator[str]:
    """The files and links that any copy has put below `root`, also one of a folder above or below it."""
    root = os.path.realpath(root) + "/"
    with contextlib.suppress(FileNotFoundError):
        for name in os.listdir(folder.path("copies")):
            record = records.read_cache(folder.path("copies", name), _Uploaded)
            top = record["root"] + "/" if record else ""
            if record and (top.startswith(root) or root.startswith(top)):
                sent = [path for path, forms in record["forms"].items() if forms[-1] != placed.FOLDER]
                paths = (top + path for path in sent + record["deleted"])
                yield from (path[len(root) :] for path in paths if path.startswith(root))


def _in_whole_seconds(form: Form) -> Form:
    """As some file systems keep it."""
    size, mtime = form[0], form[-1]
    return [size, mtime - mtime % 10**9] if isinstance(size, int) and isinstance(mtime, int) else form
