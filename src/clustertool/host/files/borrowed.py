"""What a job got from its host's project folder, so that `results` can tell when trials got different things.

A digest covers names, sizes and both ends of each file's content, as far as a quick look reaches. A Python
environment's covers its packages and their versions.
"""

import contextlib
import glob
import itertools
import os
import re
import stat
import zlib
from typing import Dict, Iterator, List, Tuple

from ..state.schema import Borrowed
from . import placed

_MOST_PATHS, _MOST_ENTRIES, _MOST_READ, _END_BYTES = 30, 500, 20, 1 << 15
_OF_A_TOOL = re.compile(r"(.*/)?(\.(git.*|idea|vscode|DS_Store|\w+_cache|ipynb_checkpoints)|node_modules|nohup\.out)")


def describe(project: str, paths: Dict[str, bool]) -> Borrowed:
    """`paths` says of each whether it was copied. `stamps` are for `changed`."""
    wanted = (path for path in paths if not _OF_A_TOOL.fullmatch(path))
    order = sorted(wanted, key=lambda path: (path.count("/"), paths[path], path))
    added, stamps = {}, {}
    for path in order[:_MOST_PATHS]:
        full = os.path.join(project, path)
        if placed.is_environment(full):
            packages = glob.glob(glob.escape(full) + "/lib/python*/site-packages/*.dist-info")
            added[path] = _digest(sorted({os.path.basename(one) for one in packages}))
            continue
        found = list(_look(full))
        files = [(name, status.st_size) for name, status in found if stat.S_ISREG(status.st_mode)]
        added[path] = _digest([files, [_ends(full + name) for name, _ in files[:_MOST_READ]]])
        stamps.update({} if paths[path] else {path: _stamp(found)})
    if order[_MOST_PATHS:]:
        added["(further paths)"] = _digest(order[_MOST_PATHS:])
    return {"project": project, "added": added, "stamps": stamps}


def changed(record: Borrowed) -> List[str]:
    """The links through which something was written since `describe`."""
    stamps = record["stamps"].items()
    return [path for path, stamp in stamps if stamp != _stamp(list(_look(os.path.join(record["project"], path))))]


def _look(top: str) -> Iterator[Tuple[str, os.stat_result]]:
    """The files, the nearest first. A folder that is too large to list stands for what it holds."""
    pending, room = [""], _MOST_ENTRIES
    for name in pending:
        with contextlib.suppress(OSError):
            status = os.stat(top + name)
            if stat.S_ISDIR(status.st_mode):
                with os.scandir(top + name) as entries:
                    names = [one.name for one in itertools.islice(entries, room + 2) if one.name != "__pycache__"]
                if len(names) <= room:
                    pending += [f"{name}/{one}" for one in sorted(names)]
                    room -= len(names)
                    continue
            yield name, status


def _ends(path: str) -> int:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        start = file.read(_END_BYTES)
        file.seek(max(len(start), os.fstat(file.fileno()).st_size - _END_BYTES))
        return zlib.crc32(start + file.read(_END_BYTES))
    return 0


def _stamp(found: List[Tuple[str, os.stat_result]]) -> str:
    return _digest([(name, placed.stamp(status)) for name, status in found])


def _digest(facts: object) -> str:
    return f"{zlib.crc32(ascii(facts).encode()):08x}"
