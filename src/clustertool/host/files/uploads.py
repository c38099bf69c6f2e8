"""What ct has put in a folder of the user's. Only that, and only while it is unchanged, may ct delete there.

The list has the forms that ct gave each path, as in placed.py. A form is noted before the file is written, so after an
interrupted copy a path has two.
"""

import contextlib
import os
import zlib
from typing import Any, Dict, Iterator, List, Set

from ..state import records
from ..state.folder import StateFolder
from . import placed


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
        record = records.read_cache(self._path)
        record = record if record.get("root") == self._root else {}
        self.forms: Dict[str, List[Any]] = record.get("forms", {})
        self.modes: Dict[str, int] = record.get("modes", {})  # The laptop's folders', when they were last copied.
        self.deleted: Set[str] = set(record.get("deleted", []))  # What the laptop deleted, and had to stay here.

    def is_ours(self, path: str, status: os.stat_result) -> bool:
        full = os.path.join(self._root, path)
        return any(
            placed.is_unchanged(full, status, form) or placed.is_unchanged(full, status, _in_whole_seconds(form))
            for form in self.forms.get(path, [])
        )

    def expect(self, path: str, form: Any) -> None:
        """Call this before writing."""
        self.deleted.discard(path)
        self.forms[path] = [one for one in self.forms.get(path, [])[-3:] if one != form] + [form]

    def save(self) -> None:
        os.makedirs(os.path.dirname(self._path), exist_ok=True)
        records.replace(
            self._path, {"root": self._root, "forms": self.forms, "modes": self.modes, "deleted": sorted(self.deleted)}
        )


def ever_in(folder: StateFolder, root: str) -> Iterator[str]:
    """The files and links that any copy has put below `root`, also one of a folder above or below it."""
    root = os.path.realpath(root) + "/"
    with contextlib.suppress(FileNotFoundError):
        for name in os.listdir(folder.path("copies")):
            record = records.read_cache(folder.path("copies", name))
            top = record.get("root", "\0") + "/"
            if top.startswith(root) or root.startswith(top):
                sent = [path for path, forms in record["forms"].items() if forms[-1] != placed.FOLDER]
                paths = (top + path for path in sent + record.get("deleted", []))
                yield from (path[len(root) :] for path in paths if path.startswith(root))


def _in_whole_seconds(form: Any) -> Any:
    """As some file systems keep it."""
    return [form[0], form[1] - form[1] % 10**9] if len(form) == 2 else form
