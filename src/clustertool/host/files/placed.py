"""Tell a job's own files from those that ct put in its working folder.

A job's home holds `work`, and beside it `placed.json`, which lists what ct put there.
"""

import contextlib
import os
import stat
from typing import Iterator, List, Optional, Tuple, Union

from ..state import records, trial
from ..state.folder import remove_tree
from ..system import heartbeat
from ..system.shapes import Dict, TypedDict, Unchecked

FOLDER = "/"
LIST_NAME = "placed.json"

Form = Union[str, List[str], List[int]]  # FOLDER, [target] for a link, or [size, mtime in ns] for a file.
Placed = Dict[str, Unchecked[Form]]  # By path.
Found = Iterator[Tuple[str, os.stat_result]]


class _List(TypedDict):
    placed: Placed


def load(home: str) -> Placed:
    """If the list is lost, everything counts as the job's own, and so is kept."""
    record = records.read_cache(os.path.join(home, LIST_NAME), _List)
    return record["placed"] if record else {}


def save(home: str, placed: Placed) -> None:
    records.replace(os.path.join(home, LIST_NAME), _List(placed=placed))


def stamp(status: os.stat_result) -> List[int]:
    return [status.st_size, status.st_mtime_ns]


def set_mtime(file: Union[str, int], mtime: int) -> None:
    """With an old atime, a fresh copy would be due for a scratch purge at once."""
    os.utime(file, ns=(os.stat(file).st_atime_ns, mtime))


def copy(source: str, target: str, mode: int, mtime: int) -> List[int]:
    with open(source, "rb", 0) as original, open(os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL), "wb") as file:
        for block in iter(lambda: original.read(1 << 16), b""):
            heartbeat.beat()
            file.write(block)
        file.flush()
        os.chmod(file.fileno(), mode)
        set_mtime(file.fileno(), mtime)
        return stamp(os.fstat(file.fileno()))


def is_unchanged(path: str, status: os.stat_result, how: Optional[Form]) -> bool:
    if stat.S_ISDIR(status.st_mode):
        return how == FOLDER
    return how == ([os.readlink(path)] if stat.S_ISLNK(status.st_mode) else stamp(status))


def still_there(home: str) -> Placed:
    """What is as ct placed it. Below a folder that the job swapped for a link, nothing is."""
    found: Placed = {}
    for path, how in sorted(load(home).items()):
        full = os.path.join(home, "work", path)
        if "/" not in path or found.get(os.path.dirname(path)) == FOLDER:
            with contextlib.suppress(OSError):
                if is_unchanged(full, os.lstat(full), how):
                    found[path] = how
    return found


def own_files(home: str) -> Found:
    """Whatever the job wrote in its home, even beside `work`."""
    placed = load(home)
    for path, status in walk(home):
        if path.startswith("work/"):
            with contextlib.suppress(FileNotFoundError):
                how = placed.get(path[len("work/") :])
                if how == FOLDER or not is_unchanged(os.path.join(home, path), status, how):
                    yield path, status
        elif path not in (LIST_NAME, *trial.FILES) and not path.startswith(("fetched.format-", ".draft-")):
            yield path, status


def walk(root: str, prefix: str = "") -> Found:
    """Regular files and links, without byte code. A folder that is closed to us stands for what it may hold."""
    try:
        for entry in sorted(os.scandir(os.path.join(root, prefix)), key=lambda entry: entry.name):
            heartbeat.beat()
            with contextlib.suppress(FileNotFoundError):
                status = entry.stat(follow_symlinks=False)
                if stat.S_ISDIR(status.st_mode) and entry.name != "__pycache__":
                    yield from walk(root, f"{prefix}{entry.name}/")
                elif stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                    yield prefix + entry.name, status
    except (FileNotFoundError, NotADirectoryError):
        pass
    except PermissionError:
        yield prefix.rstrip("/"), os.lstat(os.path.join(root, prefix.rstrip("/")))


def prune(home: str) -> None:
    """Take back what ct placed, so that a thousand ended trials do not keep a thousand copies of the code."""
    work = os.path.join(home, "work")
    if os.path.islink(work):
        return
    for path, how in sorted(still_there(home).items(), reverse=True):
        full = os.path.join(work, path)
        with contextlib.suppress(OSError):
            if how == FOLDER:
                remove_tree(os.path.join(full, "__pycache__"))
                os.rmdir(full)
            else:
                os.unlink(full)
    remove_tree(os.path.join(work, "__pycache__"))
    if not any(walk(work)):
        records.discard(os.path.join(home, LIST_NAME))


def is_environment(folder: str) -> bool:
    return any(os.path.exists(os.path.join(folder, name)) for name in ("pyvenv.cfg", "conda-meta"))
