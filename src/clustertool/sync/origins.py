"""The laptop's memory of which host each gathered file came from. Without it, files are kept rather than replaced."""

import os
import zlib
from typing import NamedTuple

from ..host.files import placed
from ..host.state import records
from ..host.system.shapes import Dict, TypedDict, Unchecked
from .cache import cache_path


class Origin(NamedTuple):
    """`folder` is the same for hosts that share it."""

    host: str
    folder: str

    def is_like(self, other: "Origin") -> bool:
        return self.host == other.host or self.folder == other.folder


class _Gathered(TypedDict):
    files: Dict[str, Unchecked[list[placed.Form]]]  # Each one's origin, and then the forms that it may have.


class Origins:
    """Paths are absolute. `in` takes one from the project, and is true of a gathered file that is unchanged."""

    def __init__(self, project: str) -> None:
        self._project = project
        self._path = cache_path("gathered", f"{zlib.crc32(os.fsencode(project)):08x}.json")
        gathered = records.read_cache(self._path, _Gathered)
        self._files = gathered["files"] if gathered else {}

    def __contains__(self, path: object) -> bool:
        return bool(self._files) and self.is_untouched(f"{self._project}/{path}")

    def of(self, path: str) -> Origin | None:
        return Origin(*map(str, self._files[path][0])) if path in self._files and os.path.lexists(path) else None

    def is_untouched(self, path: str) -> bool:
        if path not in self._files or not os.path.lexists(path):
            return False
        return any(placed.is_unchanged(path, os.lstat(path), form) for form in self._files[path][1:])

    def expect(self, path: str, origin: Origin, form: placed.Form) -> None:
        """Call this before writing. The form that the file has now stays valid, in case the write never comes."""
        status = os.lstat(path) if self.is_untouched(path) else None
        now = [one for one in self._files.get(path, [])[1:] if status and placed.is_unchanged(path, status, one)]
        self._files[path] = [[origin.host, origin.folder], *now[:1], form]

    def save(self) -> None:
        records.write_cache(self._path, _Gathered(files=self._files))
