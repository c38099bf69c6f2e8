"""Choose what a job gets from its host's project folder, besides the frozen code."""

import contextlib
import itertools
import os
import re
import stat
from typing import Container, Dict, Iterator, Optional, Set, Tuple

from ..state.schema import Member
from ..system.shapes import List, TypedDict
from . import frozen, patterns, placed, store
from .patterns import folders_above
from .store import Snapshot

# How a path is added. PIECEMEAL is for the entries of a folder that would be one link, but for some of its files.
COPY, LINK, PIECEMEAL = "copy", "link", "piecemeal"
MOST_MIRRORED = 5000
OUTPUT_FOLDER = re.compile(r"(?i)(.*[/_-])?(out|output|run|checkpoint|ckpt|log|save|saved|result|multirun|mlrun)s?")

_COPY_BUDGET = 512 << 20
# An earlier run's weights often lie under the very name that the next run saves to. A link would destroy them.
_WEIGHTS = re.compile(r".*\.(pt|pth|ckpt|safetensors|keras)")
_PLACEHOLDER = r".*/\.(gitkeep|keep|gitignore|empty|placeholder)"
_READ_ME = re.compile(r"(?i).*/(readme|licen[cs]e)[^/]*")


class Surprises(TypedDict):
    shared: List[str]  # Links that jobs are likely to write through.
    code: List[str]  # Python code that only the host has.
    unlisted: List[str]  # Links that a recursive listing will pass over.


def choose(member: Member, snapshot: Snapshot, taken: Container[str]) -> Dict[str, str]:
    """How to add each path. The smallest files are copied first."""
    budget, chosen = _COPY_BUDGET, {}
    for size, path, how in sorted(_host_only(member, snapshot, taken)):
        if how == COPY and (size > budget or (size > frozen.LARGEST_COPY and not _WEIGHTS.fullmatch(path))):
            how = LINK
        budget -= size * (how == COPY)
        chosen[path] = how
    return chosen


def linked_whole(member: Member, snapshot: Snapshot) -> Iterator[str]:
    """The ignored folders with tracked files that stay one link.

    The host's files must be the same, and be mere READMEs, or else lie among too many others to link one by one.
    """
    partial, unlinked = set(snapshot["partial"]), patterns.Matcher(snapshot["unlinked"])
    for folder in (folder for folder in partial if os.path.dirname(folder) not in partial):
        full = f"{member['project']}/{folder}"
        if not os.path.isdir(full) or unlinked.excludes(folder, True):
            continue
        inside = (one for one in store.contents(snapshot).items() if one[0].startswith(folder + "/"))
        keys = {f"{member['project']}/{one[0]}": one[1] for one in inside if not re.fullmatch(_PLACEHOLDER, one[0])}
        is_worth_it = all(map(_READ_ME.fullmatch, keys)) or tree_of(full, MOST_MIRRORED) is None
        if is_worth_it and all(
            os.path.isfile(path) and store.hash_of_file(path) == keys[path].rstrip("x") for path in keys
        ):
            yield folder


def mirrors(member: Member, chosen: Dict[str, str]) -> Dict[str, Optional[List[Tuple[str, bool]]]]:
    """`os.walk` and `rglob` enter no link below their start. So these folders are rebuilt from links to their files."""
    room, found = MOST_MIRRORED, {}
    for path in sorted(path for path in chosen if chosen[path] == PIECEMEAL):
        full = f"{member['project']}/{path}"
        if os.path.isdir(full) and not os.path.islink(full) and not placed.is_environment(full):
            found[path] = tree = tree_of(full, room)
            room = 0 if tree is None else room - len(tree)
    return found


def tree_of(top: str, most: int) -> Optional[List[Tuple[str, bool]]]:
    """Each path below, with its leading slash, and whether it is a folder. None if there are more than `most`."""
    found = [("", True)]
    for path, is_folder in found:
        if is_folder:
            with contextlib.suppress(OSError), os.scandir(top + path) as entries:
                first = (one for one in itertools.islice(entries, most + 1) if one.name != "__pycache__")
                found += [(f"{path}/{one.name}", one.is_dir(follow_symlinks=False)) for one in first]
        if len(found) > most:
            return None
    return found


def sent(member: Member, snapshot: Snapshot) -> Set[str]:
    """The paths that a job gets from the frozen code."""
    return {*snapshot["folders"], *store.contents(snapshot)} - set(linked_whole(member, snapshot))


def surprises(member: Member, snapshot: Snapshot) -> Surprises:
    chosen = choose(member, snapshot, sent(member, snapshot))
    linked = (path for path in chosen if chosen[path] != COPY)
    return {
        "shared": sorted(path for path in linked if _WEIGHTS.fullmatch(path) or OUTPUT_FOLDER.fullmatch(path)),
        "code": sorted(path for path in chosen if not member["is_laptop"] and _is_code(f"{member['project']}/{path}")),
        "unlisted": [path for path, tree in mirrors(member, chosen).items() if tree is None],
    }


def still_there(project: str, deleted: List[str]) -> List[str]:
    """Of the files that the laptop has deleted. A Python environment is left whole."""
    folders = {"": True}
    for folder in sorted(folders_above(deleted)):
        full = f"{project}/{folder}"
        folders[folder] = folders[folder.rpartition("/")[0]] and os.path.isdir(full) and not placed.is_environment(full)
    found = (path for path in deleted if folders[path.rpartition("/")[0]])
    return [path for path in found if os.path.lexists(f"{project}/{path}") and not os.path.isdir(f"{project}/{path}")]


def _is_code(path: str) -> bool:
    with contextlib.suppress(OSError), os.scandir(path) as entries:
        return any(entry.name.endswith(".py") for entry in itertools.islice(entries, 100))
    return path.endswith(".py")


def _host_only(member: Member, snapshot: Snapshot, taken: Container[str]) -> Iterator[Tuple[int, str, str]]:
    ignored, excluded, unlinked = map(
        patterns.Matcher, (snapshot["ignored"], snapshot["excluded"], snapshot["unlinked"])
    )
    deleted, partial = set(member["deleted"]), set(snapshot["partial"])
    with_deleted = folders_above(deleted)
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
                yield status.st_size, path, PIECEMEAL if links_all else COPY if stat.S_ISREG(status.st_mode) else LINK
