"""The bash text that sets a job's folder, interpreter and variables, and then runs its command."""

import os
import shlex
from typing import Dict, List, Optional, Tuple

from ..files.store import Snapshot
from ..gpu import vendor
from ..state.schema import Command, Login, Values
from ..system import shell
from .command import as_bash

_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
CODE = os.path.dirname(_PACKAGE)
PROBE = os.path.join(_PACKAGE, "probe")

# The project's own modules must not stand in for those that the sampler imports.
_SAMPLER = (
    "import os, sys; sys.path[:] = [sys.argv[1]] + [one for one in sys.path if one not in ('', os.getcwd())]; "
    "from cthost.job.sampler import main; main(*sys.argv[2:])"
)
_PACKAGING = ("pyproject.toml", "setup.py", "setup.cfg")
_ANY_PYTHON = '"$(type -P python || echo python3)"'
_SOURCE_FOLDERS = ("src", "lib", "python")


def interpreter(login: Login, work: str) -> Tuple[List[str], Optional[str]]:
    """The job's Python, and the folder that must lead PATH so that its `torchrun` and `ninja` are found."""
    words = [shell.expand(word, login["environment"]) for word in shlex.split(login["settings"]["python"] or "")]
    if login["settings"]["container"]:  # The host's Pythons would not run there.
        return ["python3"], None
    if not words and os.path.exists(os.path.join(work, ".venv/bin/python")):
        words = [".venv/bin/python"]
    if not words or "/" not in words[0]:
        return words or ["python3"], None
    # Resolve the folder alone: a venv's Python is a link, and is no venv's once that is followed.
    folder, name = os.path.split(os.path.join(work, words[0]))
    folder = os.path.realpath(folder)
    return [os.path.join(folder, name), *words[1:]], folder


def import_roots(snapshot: Snapshot, work: str) -> List[str]:
    """Where the project's packages lie. On PYTHONPATH, they win over an editable install of a stale copy."""
    files = {file[0] for file in snapshot["files"]}
    roots = []
    for root in sorted({""} | {os.path.dirname(path) for path in files if os.path.basename(path) in _PACKAGING}):
        for folder in [root, *(os.path.join(root, name) for name in _SOURCE_FOLDERS)]:
            if not folder or (folder in snapshot["folders"] and folder + "/__init__.py" not in files):
                roots.append(os.path.normpath(os.path.join(work, folder)))
    return roots


def script(login: Login, work: str, roots: List[str], variables: Dict[str, str]) -> List[str]:
    """All but the command. `variables` win over the config's."""
    leading = interpreter(login, work)[1]
    alias = "python=" + _commands(login, work)["python"]
    start = (
        ["shopt -s expand_aliases"] if login["settings"]["container"] else shell.preamble(login["settings"], True, True)
    )
    lines = [*start, "alias " + shlex.quote(alias)]
    lines += [f"cd -- {shlex.quote(work)} || exit", 'export PYTHONUNBUFFERED="${PYTHONUNBUFFERED-1}"']
    lines += [f"export {name}={shlex.quote(value)}" for name, value in variables.items()]
    if leading:
        lines.append(f'export PATH={shlex.quote(leading)}:"$PATH"')
    return lines + [_put_first(":".join(roots))] * bool(roots)


def probe() -> str:
    return '[ "$CT_PROBE" = 0 ] || ' + _put_first(PROBE)


def command_line(
    login: Login, work: str, command: Command, params: Optional[Values] = None, params_file: str = ""
) -> str:
    return as_bash(command, params or {}, interpreter(login, work)[0], params_file, _commands(login, work))


def sampled_line(login: Login, work: str, arguments: List[str]) -> str:
    """Bash that has sampler.py draw the values, and keeps the command line that comes back."""
    template = ["${interpreter}", "-c", _SAMPLER, CODE, *arguments]
    sampler = command_line(login, work, Command(template=template, program=None))
    alone = f"unset CT_PACKAGES_FILE; export {vendor.hiding_in_bash()} OMP_NUM_THREADS=1"
    return f"ct_line=$({alone}; {sampler} 3>&1 >&2) || exit"


def _commands(login: Login, work: str) -> Dict[str, str]:
    if login["settings"]["container"]:
        return {"python": _ANY_PYTHON}
    # `python` always means something: the configured one, or else `python3` on a host that has no other.
    own = login["settings"]["python"] and " ".join(map(shlex.quote, interpreter(login, work)[0]))
    return {"python": own or _ANY_PYTHON, **login["settings"]["commands"]}


def _put_first(folders: str) -> str:
    return f'export PYTHONPATH={shlex.quote(folders)}"${{PYTHONPATH:+:$PYTHONPATH}}"'
