"""How two versions of the code differ, in git's form, so that `git apply` and `patch -p1` take it."""

import difflib
import os
import re
import tempfile
from collections.abc import Iterator
from typing import NamedTuple

from ..config import secrets
from ..host.files import store
from ..remote.session import Session
from . import thaw

_LARGEST, _MOST_LINES, _MOST_BYTES = 1_000_000, 10_000, 50_000_000
_LINK, _FOLDER = "120000", "040000"
_LINE = re.compile(r"[^\n]*\n|[^\n]+")


class Code(NamedTuple):
    """`place` has its files: a host, or the project's folder."""

    record: store.Snapshot
    place: Session | str


class Patch(NamedTuple):
    """`remark` says why `text` is not all of the change."""

    path: str
    is_in_a: bool
    is_in_b: bool
    text: str
    remark: str | None


class _Entry(NamedTuple):
    mode: str
    content: str  # A file's hash, or a link's target.
    key: str | None = None
    size: int = 0


def between(a: Code, b: Code, known_secrets: list[str]) -> list[Patch]:
    """One for each path that differs. Of the modes, only the right to execute counts, as in git."""
    old, new = _entries(a.record), _entries(b.record)
    paths = sorted(path for path in old.keys() | new.keys() if old.get(path) != new.get(path))
    sizes = {path: max(side[path].size for side in (old, new) if path in side) for path in paths}
    shown, room = set(), _MOST_BYTES
    for path in sorted(paths, key=sizes.__getitem__):
        room -= sizes[path]
        shown |= {path} if sizes[path] <= _LARGEST and room >= 0 else set()
    before, after = (
        _read(code, {path: side[path] for path in shown & side.keys()}) for code, side in [(a, old), (b, new)]
    )
    found = []
    for path in paths:
        contents = (before.get(path, b""), after.get(path, b"")) if path in shown else None
        text, remark = _patch(path, old.get(path), new.get(path), contents, known_secrets)
        found.append(Patch(path, path in old, path in new, text, remark))
    return found


def _entries(record: store.Snapshot) -> dict[str, _Entry]:
    found = {
        path: _Entry("100755" if key.endswith("x") else "100644", key.rstrip("x"), key, size)
        for path, key, size, _, _ in record["files"]
    }
    found |= {path: _Entry(_LINK, target) for path, target in record["links"]}
    filled = {os.path.dirname(path) for path in [*found, *record["folders"]]}
    return found | {path + "/": _Entry(_FOLDER, "") for path in record["folders"] if path not in filled}


def _read(code: Code, entries: dict[str, _Entry]) -> dict[str, bytes]:
    found = {path: os.fsencode(entry.content) for path, entry in entries.items() if not entry.key}
    keys = {path: entry.key for path, entry in entries.items() if entry.key}
    with tempfile.TemporaryDirectory() as folder:
        if not isinstance(code.place, str):
            thaw.bring(code.place, {key: (path, entries[path].size) for path, key in keys.items()}, folder)
        for path, key in keys.items():
            with open(f"{code.place}/{path}" if isinstance(code.place, str) else f"{folder}/{key}", "rb") as file:
                found[path] = file.read()
    return found


def _patch(
    path: str, old: _Entry | None, new: _Entry | None, contents: tuple[bytes, bytes] | None, known: list[str]
) -> tuple[str, str | None]:
    if path.endswith("/"):
        return "", "an empty folder"
    if old and new and _LINK in (old.mode, new.mode):
        gone, first = _patch(path, old, None, contents and (contents[0], b""), known)
        come, second = _patch(path, None, new, contents and (b"", contents[1]), known)
        return gone + come, first or second
    a, b = _quoted("a/" + path), _quoted("b/" + path)
    head = f"diff --git {a} {b}\n"
    if old and new:
        head += f"old mode {old.mode}\nnew mode {new.mode}\n" * (old.mode != new.mode)
        if old.content == new.content:
            return head, None
    elif entry := old or new:
        head += f"{'new' if new else 'deleted'} file mode {entry.mode}\n"
    if contents is None or any(one.count(b"\n") > _MOST_LINES for one in contents):
        return "", "too large to show"
    if any(b"PRIVATE KEY-----" in one for one in contents):
        return "", "it holds a private key"
    try:
        texts = [one.decode() for one in contents]
    except UnicodeDecodeError:
        return "", "not UTF-8 text"
    if any("\0" in text for text in texts):
        return "", "not UTF-8 text"
    lines = list(_hunks(*texts))
    hidden = [line[0] + secrets.hide_in_file(line[1:], known, path.endswith(".py")) for line in lines]
    # The tab tells `patch` where a name with a space ends.
    a, b = (name + "\t" * (" " in name) if entry else "/dev/null" for name, entry in [(a, old), (b, new)])
    return head + f"--- {a}\n+++ {b}\n" * bool(lines) + "".join(
        hidden
    ), "secrets are hidden" if hidden != lines else None


def _hunks(old: str, new: str) -> Iterator[str]:
    for line in list(difflib.unified_diff(_LINE.findall(old), _LINE.findall(new)))[2:]:
        yield line if line.endswith("\n") else line + "\n\\ No newline at end of file\n"


def _quoted(name: str) -> str:
    if name.isprintable() and not re.search(r'["\\]', name):
        return name
    return (
        '"'
        + "".join(chr(b) if 32 <= b < 127 and chr(b) not in '"\\' else f"\\{b:03o}" for b in os.fsencode(name))
        + '"'
    )
