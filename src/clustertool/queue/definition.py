"""`--environment`: which of the project's files define it."""

import os
import re
from typing import Literal

from ..config.text import read_text
from ..errors import UsageError
from ..host.software import recipes, requirements
from ..host.state.schema import Environment
from ..sync.tree import Tree

USUAL = ("uv.lock", "pyproject.toml", "requirements.txt", "environment.yml", "environment.yaml")

_OF_UV = ("uv.toml", ".python-version")
_MOST_READ = 1 << 20


def usual_file(project: str) -> str | None:
    """A pyproject.toml that lists no dependencies only sets up tools. An empty list, as from `uv init`, comes last."""
    present = [name for name in USUAL if os.path.isfile(os.path.join(project, name))]
    text = read_text(os.path.join(project, USUAL[1]), USUAL[1]) if USUAL[1] in present else ""
    if re.search(r"(?m)^dependencies *= *\[\s*\]", text) and "[dependency-groups]" not in text:
        present.sort(key=lambda name: name in USUAL[:2])
    return next((name for name in present if name != USUAL[1] or _lists_dependencies(text)), None)


def read(choice: str, tree: Tree) -> Environment:
    """`choice` is "auto" or a file."""
    root = tree.root
    file = usual_file(root) if choice == "auto" else os.path.relpath(os.path.join(root, choice), root)
    if file is None:
        raise UsageError(
            f"--environment auto: the project has none of {', '.join(USUAL[:4])}. Write one, or name a file"
        )
    kind, folder = _kind(file), os.path.dirname(file)
    lock, project = (os.path.join(folder, name) for name in USUAL[:2])
    if kind == "pyproject" and lock in tree.files:
        kind, file = "lock", lock
    files, packages, bases = [file, *[project] * (kind == "lock")], list[str](), {"", folder}
    for path in files:
        if path not in tree.files:
            why = (
                "is not sent. Keep it in the project, and do not ignore it"
                if os.path.exists(f"{root}/{path}")
                else "is missing"
            )
            raise UsageError(f"--environment: {path} {why}")
        text = read_text(os.path.join(root, path), path)
        if path == project and not _lists_dependencies(text) and kind == "pyproject":
            raise UsageError(f"--environment: {path} has no [project] with dependencies. Name a requirements.txt")
        if kind == "conda" and re.search(
            r"""(?m)^\s*- +["']?(-e\s+)?\.(?!\S*\.(whl|tar\.gz|zip)\b)\S*\s*(#.*)?$""", text
        ):
            raise UsageError(f"{path} installs the project itself. Take that line out: jobs import its frozen code")
        if path == file and not text.strip():  # As a failed export leaves it.
            raise UsageError(f"--environment: {path} is empty. List the packages that the job needs")
        if kind in ("requirements", "conda"):
            files += [one for one in requirements.included(text, path) if one not in files]
        packages += [os.path.normpath(os.path.join(base, one)) for one in requirements.archives(text) for base in bases]
        for local in requirements.without_locals(text)[1] if kind == "requirements" else []:
            own = [
                one
                for name in requirements.PACKAGING
                if (one := os.path.normpath(f"{local.folder}/{name}")) in tree.files
            ]
            if not own:
                raise UsageError(f"{path} names {local.folder}, which is no package among the project's files")
            packages += own
    if kind in ("lock", "pyproject"):  # The members of a workspace.
        packages += [path for path in tree.files if os.path.basename(path) == "pyproject.toml"] * (kind == "pyproject")
    packages += [os.path.join(one, name) for one in bases for name in _OF_UV if kind != "conda"]
    below = tuple(one + "/" for one in packages)
    files += [path for path in tree.files if path in packages or path.startswith(below)]
    files = sorted({*files, *(_read_by_packaging(tree, files) if kind != "lock" else ())})
    return Environment(kind=kind, file=file, files=files, key=recipes.key_of(root, file, files))


def _read_by_packaging(tree: Tree, files: list[str]) -> list[str]:
    """A pyproject.toml or setup.py may take its dependencies from other files. One too many costs only a build."""
    found = [path for path in files if os.path.basename(path) in requirements.PACKAGING]
    for path in found:
        with open(os.path.join(tree.root, path), "rb") as file:
            text = os.fsdecode(file.read(_MOST_READ)) if not path.endswith((".whl", ".gz", ".zip")) else ""
        names = set(re.findall(r"(?<![\w.+-])[\w.+-]+\.(?:txt|in|whl|tar\.gz|zip)\b", text))
        found += sorted({one for one in tree.files if names and os.path.basename(one) in names}.difference(found))
    return found


def _lists_dependencies(text: str) -> bool:
    return bool(re.search(r"(?m)^\[project\]", text) and re.search(r"(?m)^dependencies\b|^dynamic.*dependencies", text))


def _kind(file: str) -> Literal["lock", "pyproject", "requirements", "conda"]:
    name = os.path.basename(file).lower()
    if name in ("uv.lock", "pyproject.toml"):
        return "lock" if name == "uv.lock" else "pyproject"
    if not name.endswith((".txt", ".in", ".yml", ".yaml")):
        raise UsageError(f"--environment takes auto, none, or a file such as {', '.join(USUAL[:4])}; not {file}")
    return "conda" if name.endswith((".yml", ".yaml")) else "requirements"
