"""A job's working folder: the frozen code, what `prepare` made, and what only the host's project folder has."""

import contextlib
import os
import stat
from typing import Dict

from ..state import records
from ..state.batch import Batch
from ..state.folder import remove_tree
from ..state.schema import Member
from . import additions, frozen, placed, prepared, store
from .patterns import folders_above
from .store import Snapshot


def build(batch: Batch, member: Member, home: str, snapshot: Snapshot) -> Dict[str, bool]:
    """Fill `home`/work. What an earlier attempt wrote there stays. Returns the host's paths, and which were copied."""
    source = frozen.obtain(batch, member, snapshot)
    listed, work = placed.load(source), os.path.join(source, "work")
    for path in prepared.made(batch, member):
        records.discard(os.path.join(work, path))
        _bring_prepared(os.path.join(prepared.home(batch, member), "work", path), work, path, listed)
    for path, target in snapshot["links"]:
        if path not in listed:
            _bring(_link_target(path, target, member), work, path, listed, is_copied=False)
    for folder in additions.linked_whole(member, snapshot):
        remove_tree(os.path.join(work, folder))
        listed = {path: how for path, how in listed.items() if not (path + "/").startswith(folder + "/")}
    chosen, added = additions.choose(member, snapshot, listed), {}
    mirrors = additions.mirrors(member, chosen)
    for folder in sorted(folders_above(chosen) - set(listed)):
        _make_folder(work, folder, listed)
    for path, how in chosen.items():
        with contextlib.suppress(FileNotFoundError, PermissionError):
            for below, is_folder in mirrors.get(path) or [("", False)]:
                if is_folder:
                    _make_folder(work, path + below, listed)
                else:
                    _bring(f"{member['project']}/{path}{below}", work, path + below, listed, how == additions.COPY)
            added[path] = how == additions.COPY
    os.makedirs(home, exist_ok=True)
    earlier = placed.still_there(home)
    placed.save(home, {**{path: how for path, how in earlier.items() if path not in listed}, **listed})
    _merge(work, os.path.join(home, "work"), "", earlier)
    remove_tree(source)
    return added


def make_way(batch: Batch, home: str, snapshot: Snapshot, suffix: str) -> None:
    """For newer code. What an earlier attempt wrote must not hide a file that the project has changed or gained."""
    placed.prune(home)
    first = store.read_snapshot(batch.folder, Batch(batch.folder, batch.id).request["snapshot"])
    before, work = store.contents(first) if first else {}, os.path.realpath(os.path.join(home, "work"))
    for path, key in store.contents(snapshot).items():
        own = os.path.join(work, path)
        if (
            before.get(path) != key
            and os.path.lexists(own)
            and os.path.realpath(os.path.dirname(own)) == os.path.dirname(own)
        ):
            os.rename(own, own + suffix)


def _make_folder(work: str, path: str, listed: placed.Placed) -> None:
    os.makedirs(os.path.join(work, path), exist_ok=True)
    listed[path] = placed.FOLDER


def _bring_prepared(source: str, work: str, path: str, listed: placed.Placed) -> None:
    status = os.lstat(source)
    if stat.S_ISDIR(status.st_mode) and not any(placed.walk(source)):
        # Empty folders were made to be written to, so each job gets its own.
        for folder, _, _ in os.walk(source):
            _make_folder(work, path + folder[len(source) :], listed)
    else:
        _bring(source, work, path, listed, stat.S_ISREG(status.st_mode) and status.st_size <= frozen.LARGEST_COPY)


def _bring(source: str, work: str, path: str, listed: placed.Placed, is_copied: bool) -> None:
    target = os.path.join(work, path)
    if is_copied:
        status = os.stat(source)
        listed[path] = placed.copy(source, target, stat.S_IMODE(status.st_mode), status.st_mtime_ns)
    else:
        os.symlink(source, target)
        listed[path] = [source]


def _link_target(path: str, target: str, member: Member) -> str:
    """A link that leads out of the project leads where it would from the host's project folder."""
    inside = os.path.normpath(os.path.join(os.path.dirname(path), target))
    if not os.path.isabs(inside) and inside.split("/")[0] != "..":
        return target
    own = os.path.join(member["project"], path)
    outside = os.path.normpath(os.path.join(member["project"], inside))
    return own if os.path.exists(own) and not os.path.exists(outside) else outside


def _merge(source: str, target: str, path: str, earlier: placed.Placed) -> None:
    try:
        new, old = os.lstat(source), os.lstat(target)
    except FileNotFoundError:
        os.rename(source, target)
        return
    folders = [stat.S_ISDIR(status.st_mode) for status in (new, old)]
    if all(folders):
        for name in os.listdir(source):
            _merge(os.path.join(source, name), os.path.join(target, name), os.path.join(path, name), earlier)
    # A file with our own mtime is our copy, even if a power cut has emptied it.
    elif not any(folders) and (path in earlier or new.st_mtime_ns == old.st_mtime_ns):
        os.rename(source, target)
