"""A folder that `fetch` fills. Its mark says whose files it holds, and which of them were verified."""

import contextlib
import fcntl
import os
import stat
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from ..errors import UsageError
from ..host.files import placed
from ..host.state import records
from ..host.system.shapes import List, TypedDict
from ..remote.session import Session
from . import download
from .cache import cache_path
from .download import Wanted
from .mark import FETCH_MARK, Facts, Mark, read_mark
from .tree import RUNS_FOLDER
from .upload import Progress

if TYPE_CHECKING:
    from ..host.calls.outputs import JobFiles


class _Places(TypedDict):
    folders: List[str]


class Received(NamedTuple):
    """`missed` has the causes, by path, and `gone` are those of them that the host no longer had.

    `whole` are the jobs of which every file is here as it was listed.
    """

    files: int
    bytes: int
    missed: dict[str, str]
    gone: list[str]
    whole: set[int]
    set_aside: list[str]


class FetchFolder:
    def __init__(self, path: str) -> None:
        self.path, self._root = path, os.path.realpath(path)
        mark = read_mark(path)
        self.owner, self.marks, self._files = mark["id"], set(mark["marks"]), mark["files"]

    def bring(
        self, session: Session, listing: list["JobFiles"], folders: dict[int, str], progress: Progress | None
    ) -> Received:
        """`listing` is the host's, and `folders` says where in this folder each job's files go."""
        missed: dict[str, str] = {}
        listed: dict[Wanted, Facts] = {}
        mtimes: dict[Wanted, int] = {}
        paths: dict[int, list[str]] = {entry["job"]: [] for entry in listing}
        for entry in listing:
            for name, size, mtime, ctime, link in entry["files"]:
                path = os.path.normpath(os.path.join(folders[entry["job"]], name))
                paths[entry["job"]].append(path)
                if problem := self._obstacle(path) or (link is not None and self._link(path, link)):
                    missed[path] = problem
                elif link is None and not (ctime and self._has(path, [size, mtime, ctime])):
                    file = Wanted(f"{entry['home']}/{name}", size, self._full(path), self._is_edited(path, mtime))
                    listed[file], mtimes[file] = [size, mtime, ctime], mtime
        alike = {
            file.source: file.target for file in listed if download.is_current(file.target, file.size, mtimes[file])
        }
        equal, pull = download.equal(session, alike), download.Pull()
        try:
            pull.run(session, [file for file in listed if file.source not in equal], progress)
        finally:
            got = {file: facts for file, facts in listed.items() if file.source in equal}
            self._note(got | {file: [one.size, one.mtime, one.ctime] for file, one in pull.brought.items()})
        stale = set()
        for file, facts in listed.items():
            path = os.path.relpath(file.target, self._root)
            if file in pull.problems:
                missed[path] = pull.problems[file]
            elif not self._has(path, self._files[path][:3]):
                missed[path] = "another file took its place here. Does this disk ignore the case of names?"
            elif self._files[path][:2] != facts[:2]:
                stale.add(path)
        whole = {job for job in paths if stale.isdisjoint(paths[job]) and missed.keys().isdisjoint(paths[job])}
        gone = [os.path.relpath(file.target, self._root) for file in listed if file in pull.gone]
        size = sum(one.size for one in pull.brought.values())
        return Received(len(pull.brought), size, missed, gone, whole, pull.set_aside)

    def forget_the_rest(self) -> None:
        """After a whole fetch, a file that is not as it came is one that the hosts no longer have."""
        self._files = {path: facts for path, facts in self._files.items() if self._has(path, facts[:3])}

    def vouch_for(self, path: str) -> None:
        """A file that was made here counts as part of the copy."""
        self._files[path] = [None, None, None, *placed.stamp(os.lstat(self._full(path)))]

    def save(self) -> None:
        records.replace(self._full(FETCH_MARK), Mark(id=self.owner, files=self._files, marks=sorted(self.marks)))
        records.sync(self._root)

    def damage(self) -> tuple[list[str], list[str]]:
        """The fetched files that are now shorter, longer or were written to, and those that are gone."""
        changed, gone = [], []
        for path, facts in self._files.items():
            if not os.path.lexists(self._full(path)):
                gone.append(os.path.join(self.path, path))
            elif not self._has(path, facts[:3]):
                changed.append(os.path.join(self.path, path))
        return changed, gone

    def _full(self, path: str) -> str:
        return os.path.join(self._root, path)

    def _has(self, path: str, facts: Facts) -> bool:
        with contextlib.suppress(OSError):
            return self._files.get(path) == [*facts, *placed.stamp(os.lstat(self._full(path)))]
        return False

    def _is_edited(self, path: str, mtime: int) -> bool:
        if not os.path.isfile(self._full(path)) or os.path.islink(self._full(path)):
            return False
        if path in self._files:
            return not self._has(path, self._files[path][:3])
        return os.lstat(self._full(path)).st_mtime_ns > mtime

    def _obstacle(self, path: str) -> str | None:
        """Neither a host's reply nor a link that an earlier fetch made may lead a write out of the folder."""
        parent = os.path.dirname(self._full(path))
        if path.split("/")[0] in ("", ".", "..") or os.path.realpath(parent) != parent:
            return f"it would lie outside {self.path}. Fetch into a new folder"
        return None

    def _link(self, path: str, target: str) -> str | None:
        full = self._full(path)
        try:
            os.makedirs(os.path.dirname(full), exist_ok=True)
            if os.path.islink(full) or self._has(path, self._files.get(path, [])[:3]):
                os.unlink(full)
            elif os.path.lexists(full):
                download.set_aside(full)
            os.symlink(target, full)
        except OSError as error:
            return f"it cannot be written here: {error.strerror}"
        self._files.pop(path, None)
        return None

    def _note(self, files: dict[Wanted, Facts]) -> None:
        """The host's copy may be deleted next, so ours must outlast a power cut."""
        folders = set()
        for file, facts in files.items():
            path, status = os.path.relpath(file.target, self._root), os.lstat(file.target)
            if status.st_mode & stat.S_IRUSR:
                records.sync(file.target)
            self._files[path] = [*facts, *placed.stamp(status)] if status.st_size == facts[0] else facts
            while path := os.path.dirname(path):
                folders.add(path)
        for folder in [*folders, ""]:
            records.sync(self._full(folder))


@contextlib.contextmanager
def claim(path: str, target_id: str, notify: Callable[[str], None]) -> Iterator[FetchFolder]:
    """One fetch at a time fills a folder."""
    try:
        os.makedirs(path, exist_ok=True)
        descriptor = os.open(path, os.O_RDONLY)
    except OSError as error:
        raise UsageError(f"cannot write to {path}: {error.strerror}. Name another folder") from None
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            notify(f"waiting for another fetch into {path}")
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        except OSError:
            pass  # Lustre may be mounted without locks. Each file is whole even so.
        folder = check(path, target_id)
        if folder.owner is None:
            folder.owner = target_id
            folder.save()
        _remember(target_id, os.path.abspath(path))
        try:
            yield folder
        finally:
            folder.save()
    finally:
        os.close(descriptor)


def check(path: str, target_id: str) -> FetchFolder:
    """One job's files must not replace another's, which `clean` may since have removed from its host."""
    folder = FetchFolder(path)
    if folder.owner not in (None, target_id):
        raise UsageError(f"{path} holds the files of {folder.owner}. Fetch {target_id} into another folder")
    for name in os.listdir(path) if folder.owner is None and os.path.isdir(path) else []:
        if name in ("logs", "output", "work") or name.isdecimal():
            raise UsageError(f"{os.path.join(path, name)} exists, and ct did not make it. Fetch into a new folder")
    return folder


def copies_of(work_id: str) -> list[FetchFolder]:
    """Where this laptop fetched the work or its trials to. A folder that is gone has no owner."""
    known = _known_folders(work_id)
    usual = os.path.abspath(os.path.join(RUNS_FOLDER, work_id))
    return [FetchFolder(path) for path in dict.fromkeys(known + [usual] * os.path.isdir(usual))]


def forget(work_id: str) -> None:
    with contextlib.suppress(OSError):
        os.unlink(_places(work_id))


def _remember(target_id: str, path: str) -> None:
    work_id = target_id.partition(".")[0]
    records.write_cache(_places(work_id), _Places(folders=sorted({*_known_folders(work_id), path})))


def _known_folders(work_id: str) -> list[str]:
    places = records.read_cache(_places(work_id), _Places)
    return places["folders"] if places else []


def _places(work_id: str) -> str:
    return cache_path("fetched", work_id + ".json")
