"""Make a folder of the user's match the laptop's. Nothing that was made or changed here is lost.

`modes` are those of the laptop's folder and of each one above it.
"""

import contextlib
import os
import stat
import time
from typing import Set

from ..files import placed, store
from ..files.basis import Signature
from ..files.transfer import Piece
from ..files.uploads import Uploads
from ..state import records
from ..system import heartbeat, shell
from ..system.shapes import Dict, List, Optional, Tuple, TypedDict
from .context import Context

_TOO_LARGE_TO_HASH = 16 << 20  # Its blocks are compared anyway.

File = Tuple[str, int, int, int]  # Path, size, mode, and mtime in ns.


class Listing(TypedDict):
    """Of the laptop's folder."""

    folders: List[Tuple[str, int]]  # Path and mode.
    files: List[File]
    links: List[Tuple[str, str]]  # Path and target.


class Comparison(TypedDict):
    is_current: bool
    alike: Dict[str, str]  # The hashes of files that differ in time alone.
    absent: List[str]  # Our uploads that are not in the listing.


class Report(TypedDict):
    root: str
    wanted: List[str]  # The files to send.
    deleted: List[str]
    kept: List[str]
    replaced: List[str]
    replaced_in: str
    in_the_way: List[str]
    damage: Optional[str]  # Of the list of our uploads.


def compare(context: Context, root: str, tree: Listing, modes: List[int]) -> Comparison:
    """Changes nothing."""
    root = shell.locate(root)
    is_current = os.path.isdir(root) and all(os.path.isdir(f"{root}/{path}") for path, _ in tree["folders"])
    is_current = is_current and all(_link_at(f"{root}/{path}") == target for path, target in tree["links"])
    alike, uploads = {}, Uploads(context.folder, root)
    for path, size, mode, mtime in tree["files"]:
        heartbeat.beat()
        status = _status(f"{root}/{path}")
        if status is None or status.st_mode != stat.S_IFREG | mode or not _matches(status, size, mtime):
            is_current = False
            if status and stat.S_ISREG(status.st_mode) and status.st_size == size and not _matches(status, size, mtime):
                with contextlib.suppress(OSError):
                    if size < _TOO_LARGE_TO_HASH or not uploads.is_ours(path, status):
                        alike[path] = store.hash_of_file(f"{root}/{path}")
    present = _kinds(tree)
    is_current = is_current and not uploads.damage and not _retyped(uploads, present)
    folders = _with_root(tree, modes) if is_current else []
    is_current = is_current and all(_new_mode(uploads, root, path, mode) is None for path, mode in folders)
    return {"is_current": is_current, "alike": alike, "absent": [one for one in uploads.forms if one not in present]}


def apply(
    context: Context,
    root: str,
    tree: Listing,
    modes: List[int],
    gone: List[str],
    equal: List[str],
    yielding: List[str],
    dry_run: bool,
) -> Report:
    """Do all but write the files, which it lists under `wanted`.

    `gone` were deleted on the laptop. `equal` have the right content. `yielding` replace only our own uploads.
    """
    root = shell.locate(root)
    if not dry_run:
        _make_folders(root, modes)
    mirror = _Mirror(context, root, dry_run)
    try:
        for path in sorted({*gone, *_retyped(mirror.uploads, _kinds(tree))}, reverse=True):
            mirror.remove(path)
        for path, mode in _with_root(tree, modes):
            mirror.add_folder(path, mode)
        for path, target in tree["links"]:
            mirror.add_link(path, target)
        same, spared = set(equal), set(yielding)
        for file in tree["files"]:
            mirror.add_file(file, file[0] in same, file[0] in spared)
    finally:
        if not dry_run:
            mirror.uploads.save()
    context.receiver.before_replacing = lambda full, form: context.saved_late.extend(mirror.make_way(full, form))
    return mirror.report


def spares(context: Context, files: List[Tuple[str, int]]) -> Dict[str, str]:
    """For those of these paths and new sizes whose content may have shifted, where rsync may put a draft."""
    drafts = context.receiver.drafts
    return {path: drafts.spare(path) for path, size in files if drafts.may_have_shifted(path, size)}


def signatures(context: Context, files: List[Tuple[str, int]]) -> List[Optional[Signature]]:
    return [context.receiver.drafts.signature(path, size) for path, size in files]


def write(context: Context, pieces: List[Piece], payload: bytes) -> List[str]:
    """Returns the files that were changed here since `apply`, and so had to be saved too."""
    context.saved_late = []
    context.receiver.write(pieces, payload)
    return context.saved_late


class _Mirror:
    def __init__(self, context: Context, root: str, dry_run: bool) -> None:
        self._root, self._acts = root, not dry_run
        self.uploads = Uploads(context.folder, root)
        self.saved_in = context.folder.path("replaced", time.strftime("%Y-%m-%d-%H%M%S-") + records.token()[:4])
        self.report = Report(
            root=root,
            wanted=[],
            deleted=[],
            kept=[],
            replaced=[],
            replaced_in=self.saved_in,
            in_the_way=[],
            damage=self.uploads.damage,
        )
        self._removed: Set[str] = set()
        self._seen: Dict[str, Optional[List[int]]] = {}
        self._blocked: List[str] = []

    def remove(self, path: str) -> None:
        heartbeat.beat()
        full, status = self._look(path)
        if status and stat.S_ISDIR(status.st_mode):
            with contextlib.suppress(OSError):  # It holds something else.
                if self._acts and self.uploads.is_ours(path, status):
                    os.rmdir(full)
        elif status and self.uploads.is_ours(path, status):
            if self._acts:
                records.discard(full)
            self._removed.add(path)
            self.report["deleted"].append(path)
        elif status:
            self.report["kept"].append(path)
            self.uploads.deleted.add(path)
        self.uploads.forms.pop(path, None)

    def add_folder(self, path: str, mode: int) -> None:
        """A link to a folder will do, as when data lies on another disk."""
        full, status = self._look(path)
        if self._is_blocked(path):
            return
        if status and os.path.isdir(full):
            new_mode = _new_mode(self.uploads, self._root, path, mode)
            if self._acts and new_mode is not None:
                os.chmod(full, new_mode)
        elif status:
            self._blocked.append(path + "/")
            self.report["in_the_way"].append(path)
        elif self._acts:
            os.makedirs(full, exist_ok=True)
            os.chmod(full, mode | stat.S_IRWXU)
            self.uploads.expect(path, placed.FOLDER)
        self.uploads.modes[path] = mode

    def add_link(self, path: str, target: str) -> None:
        full, status = self._look(path)
        if self._is_blocked(path) or (status and _link_at(full) == target):
            return
        if status and not (stat.S_ISLNK(status.st_mode) and self.uploads.is_ours(path, status)):
            self.report["kept"].append(path)
        elif self._acts:
            records.discard(full)
            with contextlib.suppress(FileExistsError):  # Another host shares the folder.
                os.symlink(target, full)
            self.uploads.expect(path, [target])

    def add_file(self, file: File, is_equal: bool, yields: bool) -> None:
        heartbeat.beat()
        path, size, _, mtime = file
        _, status = self._look(path)
        if self._is_blocked(path):
            return
        if status and not stat.S_ISREG(status.st_mode):
            self.report["kept" if stat.S_ISLNK(status.st_mode) else "in_the_way"].append(path)
        elif status and (is_equal or _matches(status, size, mtime)):
            if self._acts and not yields:
                self._touch_up(file, status)
        elif status and not self.uploads.is_ours(path, status) and yields:
            return
        else:
            if status and not self.uploads.is_ours(path, status):
                self.report["replaced"].append(path)
                if self._acts:
                    self._put_aside(path)
            self._seen[path] = placed.stamp(status) if status else None
            self.uploads.expect(path, [size, mtime])
            self.report["wanted"].append(path)

    def _touch_up(self, file: File, status: os.stat_result) -> None:
        """A file that was here already does not become ours by this."""
        path, size, mode, mtime = file
        if self.uploads.is_ours(path, status):
            self.uploads.expect(path, [size, mtime])
        if stat.S_IMODE(status.st_mode) != mode:
            os.chmod(f"{self._root}/{path}", mode)
        if not _matches(status, size, mtime):
            placed.set_mtime(f"{self._root}/{path}", mtime)

    def make_way(self, full: str, form: List[int]) -> List[str]:
        """Returns the path if the file here has changed since `apply`, and was saved."""
        path, status = os.path.relpath(full, self._root), _status(full)
        if path not in self.uploads.forms:  # A later upload to another place, such as a program.
            return []
        if form not in self.uploads.forms[path]:  # The laptop's has changed since it was listed.
            self.uploads.expect(path, form)
            self.uploads.save()
        if not status or placed.stamp(status) == self._seen.get(path) or self.uploads.is_ours(path, status):
            return []
        self._put_aside(path)
        return [path]

    def _put_aside(self, path: str) -> None:
        source, target = f"{self._root}/{path}", f"{self.saved_in}/{path}"
        os.makedirs(os.path.dirname(target), exist_ok=True)
        while os.path.lexists(target):
            target += "+"
        try:
            os.link(source, target)
        except OSError:
            status = os.stat(source)
            placed.copy(source, target, stat.S_IMODE(status.st_mode), status.st_mtime_ns)

    def _look(self, path: str) -> Tuple[str, Optional[os.stat_result]]:
        full = f"{self._root}/{path}"
        return full, None if path in self._removed and not self._acts else _status(full)

    def _is_blocked(self, path: str) -> bool:
        return path.startswith(tuple(self._blocked))


def _with_root(tree: Listing, modes: List[int]) -> List[Tuple[str, int]]:
    return [("", modes[0]), *tree["folders"]]


def _make_folders(path: str, modes: List[int]) -> None:
    if not os.path.isdir(path):
        _make_folders(os.path.dirname(path), modes[1:])
        os.makedirs(path, exist_ok=True)
        if modes:
            os.chmod(path, modes[0] & ~stat.S_IWOTH | stat.S_IRWXU)


def _new_mode(uploads: Uploads, root: str, path: str, mode: int) -> Optional[int]:
    """Whoever is shut out of the laptop's folder is shut out here. Only a chmod there opens it further."""
    full = os.path.normpath(f"{root}/{path}")
    status = os.lstat(full)
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid() or full == os.path.expanduser("~"):
        return None
    now = stat.S_IMODE(status.st_mode)
    shut = sum(those for those in (stat.S_IRWXG, stat.S_IRWXO) if not mode & those)
    wanted = now & ~shut if uploads.modes.get(path, mode) == mode else now & ~0o077 | mode
    return None if wanted == now else wanted


def _kinds(tree: Listing) -> Dict[str, int]:
    """Each path's type, as in `stat`."""
    return {
        **{path: stat.S_IFDIR for path, _ in tree["folders"]},
        **{file[0]: stat.S_IFREG for file in tree["files"]},
        **{path: stat.S_IFLNK for path, _ in tree["links"]},
    }


def _retyped(uploads: Uploads, kinds: Dict[str, int]) -> List[str]:
    """Our uploads that have since become something else, as a file that is now a folder."""
    return [path for path, forms in uploads.forms.items() if path in kinds and kinds[path] != _kind_of(forms[-1])]


def _kind_of(form: placed.Form) -> int:
    return stat.S_IFDIR if form == placed.FOLDER else stat.S_IFREG if len(form) == 2 else stat.S_IFLNK


def _matches(status: os.stat_result, size: int, mtime: int) -> bool:
    return status.st_size == size and status.st_mtime_ns in (mtime, mtime - mtime % 10**9)


def _status(path: str) -> Optional[os.stat_result]:
    try:
        return os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None


def _link_at(path: str) -> Optional[str]:
    return os.readlink(path) if os.path.islink(path) else None
