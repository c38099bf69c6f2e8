"""Read what the probe's packages.py has noted of a job's Pythons."""

import ast
import contextlib
import os
import re
from typing import Dict, List, Tuple

from ..system import shapes
from ..system.shapes import TypedDict

_Folders = List[Tuple[str, List[str]]]
_LINE = shapes.Tuple[str, str, shapes.List[shapes.Tuple[str, shapes.List[str]]], str, str]


class Python(TypedDict):
    prefix: str
    version: str
    executable: str
    search: str  # Its PYTHONPATH.
    packages: Dict[str, str]  # Versions by name, as at its last start.
    changed: List[str]  # The packages that were otherwise at an earlier start.
    is_private: bool  # It, or some of its packages, lay in the batch's own folder.


def read(path: str, batch: str) -> List[Python]:
    """In the order of their first starts. Paths in a working folder of `batch` begin with a dot."""
    work = re.compile(re.escape(os.path.realpath(batch)) + r"/(jobs|prepared)/[^/]+/work(?=/|$)")
    found: Dict[Tuple[str, str], Python] = {}
    for prefix, version, folders, executable, search in _lines(path):
        # What an editable install has left in the project says nothing of the frozen code.
        folders = [
            (folder, names)
            for folder, names in folders
            if not work.match(folder) or any(name.endswith(".dist-info") for name in names)
        ]
        packages, earlier = _versions(folders), found.get((prefix, version))
        before = earlier["packages"] if earlier else packages
        changed = {name for name in {*before, *packages} if before.get(name) != packages.get(name)}
        found[prefix, version] = Python(
            prefix=work.sub(".", prefix),
            version=version,
            executable=executable,
            search=search,
            packages=packages,
            changed=sorted(changed.union(earlier["changed"] if earlier else [])),
            is_private=any(map(work.match, [prefix, *(folder for folder, _ in folders)])),
        )
    return list(found.values())


def _lines(path: str) -> List[Tuple[str, str, _Folders, str, str]]:
    """A line that a full disk has cut short may be the one that counts, so then there are none."""
    with contextlib.suppress(OSError, ValueError, SyntaxError, TypeError, shapes.Misshapen), open(path, "rb") as file:
        lines = filter(None, file.read().decode("ascii").split("\n"))
        return [shapes.check(_LINE, ast.literal_eval(line)) for line in lines]
    return []


def _versions(folders: _Folders) -> Dict[str, str]:
    """An earlier folder hides a later one. An upgrade that was cut short leaves two versions, or a name with ~."""
    found: Dict[str, str] = {}
    for _, names in reversed(folders):
        versions: Dict[str, List[str]] = {}
        for entry in (entry for entry in names if not entry.startswith("~")):
            name, _, version = entry.rpartition(".")[0].partition("-")
            version = re.sub(r"-py\d.*", "", version) or "of no version"
            versions.setdefault(re.sub(r"[_.]+", "-", name).lower(), []).append(version)
        found.update({name: " and ".join(sorted(set(some))) for name, some in versions.items()})
    return found
