"""Note which Python this is, and its packages. Their folders' names give the versions, so one listing is enough.

Each different Python of a job adds a line to the file, which files/pythons.py reads.
"""

import os
import sys

_ENDINGS = (".dist-info", ".egg-info")
_MOST_BYTES = 1 << 20


def note(path: str) -> None:
    head = f"\n[{os.path.realpath(sys.prefix)!a}, {sys.version.split()[0]!a}, ".encode()
    found = f"{[[os.path.realpath(one), names] for one in sys.path for names in [_names_in(one)] if names]!a}".encode()
    with open(os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600), "r+b", 0) as file:
        before = file.read(_MOST_BYTES)
        if len(before) < _MOST_BYTES and not before.rpartition(head)[2].startswith(found):
            # A venv's Python is a link, and is no venv's once that is followed.
            folder, name = os.path.split(sys.executable)
            rest = f", {os.path.join(os.path.realpath(folder), name)!a}, {os.environ.get('PYTHONPATH', '')!a}]"
            file.write(head + found + rest.encode())


def _names_in(folder: str) -> "list[str]":
    if folder.endswith(".egg"):
        return [os.path.basename(folder)]
    try:
        return sorted(_with_version(folder, name) for name in os.listdir(folder) if name.endswith(_ENDINGS))
    except OSError:
        return []


def _with_version(folder: str, name: str) -> str:
    stem, _, ending = name.rpartition(".")
    if "-" in stem:
        return name
    try:
        with open(os.path.join(folder, name, "PKG-INFO"), "rb") as file:
            version = file.read(1000).split(b"\nVersion:")[1].split()[0].decode()
        return f"{stem}-{version}.{ending}"
    except (OSError, LookupError, ValueError):
        return name
