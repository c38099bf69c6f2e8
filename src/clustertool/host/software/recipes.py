"""The commands that build an environment, and the programs that run them."""

import glob
import os
import re
import shutil
from shlex import quote, split
from typing import Callable, Dict, Iterator, List

from ..files import store
from ..state.folder import StateFolder
from ..state.schema import Environment, Login
from ..system import shell
from ..system.shapes import TypedDict
from . import environments, requirements

_BESIDE_LIB = ("bin", "etc", "include", "man", "share")


class Fetched(TypedDict):
    """Which Python the laptop has fetched packages for."""

    python: str


def key_of(project: str, file: str, files: List[str]) -> str:
    digest = store.new_hash()
    digest.update(os.fsencode(repr([file, [(one, store.hash_of_file(os.path.join(project, one))) for one in files]])))
    return digest.hexdigest()[:24]


def reason(said: str) -> str:
    """The resolver's own words, on one line."""
    start = re.search(r"(?im)^\W*(\u00d7|error|critical)", said)
    words = re.sub(r"[\u00d7\u2500-\u25ff]", " ", said[start.start() :] if start else said[-300:]).split()
    return " ".join(words)[:600] or "it said nothing"


def program_of(environment: Environment) -> str:
    return "micromamba" if environment["kind"] == "conda" else "uv"


def script(folder: StateFolder, login: Login, words: List[str]) -> Dict[str, str]:
    """The variables under which `shell.BASH` runs one command. A program that the laptop brought comes first."""
    lines = [*shell.preamble(login["settings"], modules=True), f'PATH={quote(folder.path("programs"))}:"$PATH"']
    cache = quote(environments.path(folder, "cache"))
    # A cache that the user has is worth sharing. Ours can be freed.
    lines.append(f'[ -d ~/.cache/uv ] || export UV_CACHE_DIR="${{UV_CACHE_DIR:-$(echo {cache})/uv}}"')
    lines.append(f'export MAMBA_ROOT_PREFIX="${{MAMBA_ROOT_PREFIX:-$(echo {cache})/mamba}}"')
    lines += ["unset VIRTUAL_ENV CONDA_PREFIX", "export NO_COLOR=1", "exec -- " + " ".join(map(quote, words))]
    return shell.bash_environment(lines, login["settings"], login["environment"])


def python_flags(login: Login) -> List[str]:
    """The config's "python" is the one to build on."""
    words = split(login["settings"]["python"] or "")
    is_fit = len(words) == 1 and ("/" not in words[0] or words[0][0] in "/~$")
    return ["--python", shell.expand(words[0], login["environment"])] if is_fit else []


def steps(environment: Environment, work: str, home: str, python: List[str]) -> Iterator[List[str]]:
    """Each runs in `work`, a copy of the project, before the next is asked for. `python` are uv's flags for it."""
    file, project = environment["file"], ["--project", os.path.dirname(environment["file"]) or "."]
    if environment["kind"] == "conda":
        yield ["micromamba", "create", "--yes", "--prefix", home, "--file", file]
    elif environment["kind"] == "requirements":
        yield ["uv", "venv", "--no-project", *python, home]
        yield ["uv", "pip", "install", "--python", home, *requirements.for_pip(work, environment["files"], file)]
    else:
        if environment["kind"] == "pyproject":
            yield ["uv", "lock", *project, *python]
        skipped = [f"--no-install-package={name}" for name in own_packages(work, file)]
        yield ["env", f"UV_PROJECT_ENVIRONMENT={home}", "uv", "sync", "--frozen", *project, *python, *skipped]


def own_packages(work: str, file: str) -> List[str]:
    with open(os.path.join(work, os.path.dirname(file), "uv.lock"), encoding="utf-8", errors="replace") as lock:
        return requirements.locked_locals(lock.read())


def install_fetched(packages: str, home: str, beat: Callable[[], None]) -> None:
    """`packages` is as `uv pip install --target` left it on the laptop, and `home` an empty environment."""
    [site] = glob.glob(glob.escape(home) + "/lib/python*/site-packages")
    for parent, _, names in os.walk(packages):
        beat()
        inside = os.path.relpath(parent, packages)
        top = inside.partition("/")[0]
        is_data = top in _BESIDE_LIB and not os.path.exists(os.path.join(packages, top, "__init__.py"))
        target = os.path.join(home if is_data else site, inside)
        os.makedirs(target, exist_ok=True)
        for name in names:
            shutil.copy(os.path.join(parent, name), target)
            if inside == "bin":
                _repoint(os.path.join(target, name), home)


def _repoint(script_path: str, home: str) -> None:
    with open(script_path, "rb") as file:
        text = file.read()
    head = re.match(rb"#!/bin/sh\n'''exec.*\n.*\n|#!.*python.*\n", text)
    if head:
        start = f"#!/bin/sh\n'''exec' {quote(home + '/bin/python')} \"$0\" \"$@\"\n' '''\n"
        with open(script_path, "wb") as file:
            file.write(os.fsencode(start) + text[head.end() :])
