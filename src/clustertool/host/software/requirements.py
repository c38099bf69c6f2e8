"""What the files that define an environment say of the project's other files.

The project's own packages are never installed, only what they need. A job imports them from its frozen code.
"""

import json
import os
import re
from typing import Iterator, List, NamedTuple, Optional, Tuple

PACKAGING = ("pyproject.toml", "setup.py", "setup.cfg")

_INCLUDE = re.compile(r"""(?m)^[ \t]*(?:- +["']?)?(?:-[rc]|--requirement|--constraint)[ \t=]*["']?([^\s#"']+)""")
_LINKS = re.compile(r"(?m)^[ \t]*(?:-f|--find-links)[ \t=]*([^\s#:]+)(?!\S)")
_LISTED_LINKS = re.compile(r"(?m)^find-links *= *\[([^\]]*)")
_LOCAL = re.compile(
    r"""(?m)^[ \t]*(?:(?:-e|--editable)[ \t=]+["']?(?:file:)?(?![\w+]+:|["'])|(?=[./])|(?=[\w.-]+/[^\s:@]*(?!\S))"""
    r"""|[\w.-]+(?:\[(?P<before>[^\]\n]*)\])?[ \t]*@[ \t]*(?:file:)?(?=\.))"""
    r"""(?P<path>[^\s#\["';]+)(?:\[(?P<after>.*?)\])?[^\r\n]*"""
)
_ARCHIVE = (".whl", ".tar.gz", ".zip")
_LOCKED = re.compile(
    r'(?m)^name = "([^"]+)"\r?\n(?:version = .*\n)?source = \{ (editable|directory|virtual|path) = "([^"]+)"'
)
_INDEX = re.compile(r"""(?m)(?:^[ \t]*(?:-i|--index-url)[ \t=]*|(?:registry|^index-url) *= *["'])(https?://[^\s"']+)""")
_IS_DEFAULT, _URL = re.compile(r"(?m)^default *= *true"), re.compile(r"""(?m)^url *= *["'](https?://[^\s"']+)""")


class Local(NamedTuple):
    folder: str
    extras: List[str]


def included(text: str, path: str) -> Iterator[str]:
    """Other files of requirements. Those are named from this one's folder, and all else from the project's."""
    names = (name for name in _INCLUDE.findall(text) if "://" not in name)
    return (os.path.normpath(os.path.join(os.path.dirname(path), name.replace("file:", "", 1))) for name in names)


def archives(text: str) -> List[str]:
    """Wheels and the like, and folders of them."""
    named = re.findall(r"(?m)(?:^|(?<=[\s\"'@:]))([\w.][\w.+/-]*\.(?:whl|tar\.gz|zip))(?![\w.])", text)
    listed = [one for some in _LISTED_LINKS.findall(text) for one in re.findall(r"""["']([^"':]+)["']""", some)]
    return [*named, *listed, *_LINKS.findall(text)]


def without_locals(text: str) -> Tuple[str, List[Local]]:
    found = []

    def take(match: "re.Match[str]") -> str:
        path, extras = match.group("path"), match.group("before") or match.group("after") or ""
        if path.endswith(_ARCHIVE):
            return match.group()
        found.append(Local(os.path.normpath(path), re.findall(r"[\w.-]+", extras)))
        return ""

    return _LOCAL.sub(take, text), found


def locked_locals(lock: str) -> List[str]:
    """Their names."""
    return [name for name, kind, _ in _LOCKED.findall(lock) if kind != "path"]


def index(text: str) -> Optional[str]:
    tables = (one for one in text.split("\n[") if one.startswith("[tool.uv.index]]") and _IS_DEFAULT.search(one))
    match = _URL.search(next(tables, "")) or _INDEX.search(text)
    return match.group(1) if match else None


def for_pip(work: str, paths: List[str], main: str) -> List[str]:
    """uv's arguments for a file of requirements. It rewrites those files, which must be copies."""
    words, pending = ["-r", main], [main]
    for path in pending:
        with open(os.path.join(work, path), "rb") as raw:
            data = raw.read()
        text, folders = without_locals("\n".join(data.decode(json.detect_encoding(data), "replace").splitlines()))
        pending += [one for one in included(text, path) if one in paths and one not in pending]
        if folders:
            with open(os.path.join(work, path), "w", encoding="utf-8") as file:
                file.write(text)
        for folder, extras in folders:
            names = (os.path.join(folder, name) for name in PACKAGING)
            words += ["-r", next((one for one in names if os.path.exists(os.path.join(work, one))), folder)]
            words += [word for extra in extras for word in ("--extra", extra)]
    return words


def without_passwords(text: str) -> str:
    return re.sub(r"(?<=://)[^/\s]+(?=@)|(?<=/t/)[\w-]{16,}(?=/)", "****", text)
