"""A job's working folder: the frozen code, what `prepare` made, and what only the host's project folder has."""

import contextlib
import itertools
import os
import re
import stat
from typing import Container, Dict, Iterable, Iterator, List, Set, Tuple

from ..state import records
from ..state.batch import Batch
from ..state.folder import remove_tree
from ..state.records import Record
from . import frozen, patterns, placed, prepared, store

_COPY_BUDGET = 512 << 20
# An earlier run's weights often lie under the very name that the next run saves to. A link would destroy them.
_WEIGHTS = re.compile(r".*\.(pt|pth|ckpt|safetensors|keras)")
_PLACEHOLDER = re.compile(r".*/\.(gitkeep|keep|gitignore|empty|placeholder)")
_READ_ME = re.compile(r"(?i).*/(readme|licen[cs]e)[^/]*")
OUTPUT_FOLDER = re.compile(r"(?i)(.*[/_-])?(out|output|run|checkpoint|ckpt|log|save|saved|result|multirun|mlrun)s?")


def build(batch: Batch, member: Record, home: str, snapshot: Record) -> Dict[str, bool]:
    """Fill `home`/work. What an earlier attempt wrote there stays. Returns the host's paths, and which were copied."""
    source = frozen.obtain(batch, member, snapshot)
    listed, work = placed.load(source), os.path.join(source, "work")
    for path in prepared.made(batch, member):
        records.discard(os.path.join(work, path))
        _bring_prepared(os.path.join(prepared.home(batch, member), "work", path), work, path, listed)
    for path, target in snapshot["links"]:
        if path not in listed:
            listed[path] = [_link_target(path, target, member)]
            os.symlink(listed[path][0], os.path.join(work, path))
    for folder in _kept_open(member, snapshot):
        remove_tree(os.path.join(work, folder))
        listed = {path: how for path, how in listed.items() if not (path + "/").startswith(folder + "/")}
    added = {}
    for path, is_copied in _from_host(member, snapshot, listed):
        if "/" in path and os.path.dirname(path) not in listed:
            os.makedirs(os.path.join(work, os.path.dirname(path)), exist_ok=True)
            listed.update(dict.fromkeys(_folders_above([path]), placed.FOLDER))
        with contextlib.suppress(FileNotFoundError, PermissionError):
            _bring(os.path.join(member["project"], path), work, path, listed, is_copied)
            added[path] = is_copied
    os.makedirs(home, exist_ok=True)
    earlier = placed.still_there(home)
    placed.save(home, {**{path: how for path, how in earlier.items() if path not in listed}, **listed})
    _merge(work, os.path.join(home, "work"), "", earlier)
    remove_tree(source)
    return added


def surprises(member: Record, snapshot: Record) -> Tuple[List[str], List[str]]:
    """Of what the host adds: the links that jobs are likely to write through, and Python code."""
    sent = {*snapshot["folders"], *(entry[0] for entry in snapshot["files"] + snapshot["links"])}
    added = dict(_from_host(member, snapshot, sent - set(_kept_open(member, snapshot))))
    shared = [path for path in added if not added[path] and (_WEIGHTS.fullmatch(path) or OUTPUT_FOLDER.fullmatch(path))]
    code = [path for path in added if not member["is_laptop"] and _is_code(f"{member['project']}/{path}")]
    return sorted(shared), sorted(code)


def _is_code(path: str) -> bool:
    with contextlib.suppress(OSError), os.scandir(path) as entries:
        return any(entry.name.endswith(".py") for entry in itertools.islice(entries, 100))
    return path.endswith(".py")


def _kept_open(member: Record, snapshot: Record) -> Iterator[str]:
    """The ignored folders in which git tracks only a placeholder or a README. The host's is linked whole."""
    partial, unlinked = set(snapshot.get("partial", [])), patterns.Matcher(snapshot["unlinked"])
    for folder in (folder for folder in partial if os.path.dirname(folder) not in partial):
        inside = (one for one in snapshot["files"] + snapshot["links"] if one[0].startswith(folder + "/"))
        files = [(f"{member['project']}/{one[0]}", one[1]) for one in inside if not _PLACEHOLDER.fullmatch(one[0])]
        is_linked = os.path.isdir(f"{member['project']}/{folder}") and not unlinked.excludes(folder, True)
        if is_linked and all(
            _READ_ME.fullmatch(path) and os.access(path, os.R_OK) and store.hash_of_file(path) == key
            for path, key in files
        ):
            yield folder


def _folders_above(paths: Iterable[str]) -> Set[str]:
    return {path[:place] for path in paths for place, letter in enumerate(path) if letter == "/"}


def _from_host(member: Record, snapshot: Record, taken: Container[str]) -> Iterator[Tuple[str, bool]]:
    """Each path to add, and whether to copy it rather than link it. The smallest files are copied first."""
    budget = _COPY_BUDGET
    for size, path, is_file in sorted(_host_only(member, snapshot, taken)):
        is_copied = is_file and size <= budget and (size <= frozen.LARGEST_COPY or bool(_WEIGHTS.fullmatch(path)))
        budget -= size * is_copied
        yield path, is_copied


def _host_only(member: Record, snapshot: Record, taken: Container[str]) -> Iterator[Tuple[int, str, bool]]:
    ignored, excluded, unlinked = (patterns.Matcher(snapshot[key]) for key in ("ignored", "excluded", "unlinked"))
    deleted, partial = set(member.get("deleted", [])), set(snapshot.get("partial", []))
    with_deleted = _folders_above(deleted)
    # In a folder that would be one link, but for some of its files, everything else is linked.
    closed = tuple(folder + "/" for folder in partial if folder not in taken or unlinked.excludes(folder, True))
    pending = [(one, one in partial) for one in ["", *snapshot["folders"]] if not (one + "/").startswith(closed)]
    for folder, links_all in pending:
        try:
            entries = list(os.scandir(f"{member['project']}/{folder}"))
        except OSError:
            continue
        for entry in entries:
            path = f"{folder}/{entry.name}" if folder else entry.name
            if path in taken or path in deleted:
                continue
            is_folder = os.path.isdir(entry.path)
            is_left_out = links_all or ignored.excludes(path, is_folder) or excluded.excludes(path, is_folder)
            # What the rules would have sent, had it been there at submit, is a later edit or a stale copy of code.
            is_stale = member["is_laptop"] or path.endswith(".py") or os.path.exists(entry.path + "/__init__.py")
            is_wanted = is_left_out or not is_stale or placed.is_environment(entry.path)
            if not is_wanted or unlinked.excludes(path, is_folder):
                continue
            if is_folder and path in with_deleted:
                pending.append((path, True))
                continue
            with contextlib.suppress(FileNotFoundError):
                status = entry.stat(follow_symlinks=False)
                yield status.st_size, path, stat.S_ISREG(status.st_mode) and not links_all


def _bring_prepared(source: str, work: str, path: str, listed: placed.Placed) -> None:
    status = os.lstat(source)
    if stat.S_ISDIR(status.st_mode) and not any(placed.walk(source)):
        # Empty folders were made to be written to, so each job gets its own.
        for folder, _, _ in os.walk(source):
            listed[path + folder[len(source) :]] = placed.FOLDER
            os.makedirs(os.path.join(work, path + folder[len(source) :]), exist_ok=True)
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


def _link_target(path: str, target: str, member: Record) -> str:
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
