"""Bring pure-Python packages of the laptop's to a host, which then needs no install and no internet."""

import functools
import io
import os
import re
import zipfile
import zlib
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from ..errors import UsageError
from ..remote import calls
from ..remote.session import Session

# Optuna's storages and command line need more, but its samplers do not.
_NEEDS = {"optuna": ("colorlog", "packaging", "tqdm")}
# pydevd uses this one to trace threads that were there before it, on any Python.
_SENT = re.compile(r".*\.py|.*/attach_linux_amd64\.so|VERSION")


class Tool(NamedTuple):
    """`name` is its folder's on the hosts, and `python` the oldest that can run it."""

    name: str
    python: list[int]
    archive: Callable[[], bytes]

    def bring(self, session: Session) -> None:
        if not session.call(calls.tools.has, name=self.name):
            session.call(calls.tools.install, name=self.name, payload=self.archive())


def installed(name: str) -> Tool:
    try:
        found = [metadata.distribution(one) for one in (name, *_NEEDS.get(name, ()))]
    except metadata.PackageNotFoundError as error:
        raise UsageError(f"{error.name} is missing from ct's environment. Run `pip install {name}` there") from None
    floors = [re.search(r">= *(\d+)\.(\d+)", str(one.metadata.json.get("requires_python"))) for one in found]

    @functools.cache
    def archive() -> bytes:
        data = io.BytesIO()
        with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as zipping:
            for file in (file for one in found for file in one.files or []):
                if _SENT.fullmatch(str(file)) and ".." not in file.parts:
                    zipping.writestr(str(file), file.read_binary())
        return data.getvalue()

    oldest = max(([int(floor[1]), int(floor[2])] for floor in floors if floor), default=[3, 6])
    return Tool(f"{name}-{found[0].version}-{_digest([one.version for one in found])}", oldest, archive)


def zipped(name: str, path: str) -> Tool:
    status = os.stat(path)
    return Tool(f"{name}-{_digest([path, status.st_size, status.st_mtime])}", [3, 6], Path(path).read_bytes)


def _digest(facts: object) -> str:
    return f"{zlib.crc32(repr(facts).encode()):08x}"
