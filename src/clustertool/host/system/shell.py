"""A host's settings (`path`, `prefix_command`, `envs`, `commands`) as bash text and variables."""

import os
import re
from shlex import quote
from typing import Dict, List

from .settings import Settings

# The text travels in a variable, since it may hold secrets and anyone can read an argument list.
VARIABLE = "CT_SCRIPT"
BASH = ["bash", "--norc", "-c", f'eval "unset {VARIABLE}; ${VARIABLE}"', "ct"]

# These belong to one login or one job, and mean nothing to a job that starts later.
_PASSING = re.compile(r"CT_|SSH_(CLIENT|CONNECTION|TTY|AUTH_SOCK)$|XDG_SESSION_|(OLD)?PWD$|SHLVL$|_$")
_OF_A_JOB = re.compile(
    r"MASTER_(ADDR|PORT)$|PET_|NNODES$|(NODE_|LOCAL_|GROUP_)?RANK$|(LOCAL_)?WORLD_SIZE$|WANDB_SWEEP_"
)


def login_environment() -> Dict[str, str]:
    """The variables of this login, without the locale that ct chose for its own Python."""
    environment = {name: value for name, value in os.environ.items() if not _PASSING.match(name)}
    if "CT_MASTER_PORT" in os.environ:  # A job is submitting, and the new one must not share its port.
        environment = {name: value for name, value in environment.items() if not _OF_A_JOB.match(name)}
    environment.pop("LC_ALL", None)
    if os.environ.get("CT_USER_LC_ALL"):
        environment["LC_ALL"] = os.environ["CT_USER_LC_ALL"]
    return environment


def search_path(settings: Settings, environment: Dict[str, str]) -> str:
    folders = [expand(folder, environment) for folder in settings["path"]]
    return os.pathsep.join([*folders, environment.get("PATH", os.defpath)])


def expand(path: str, environment: Dict[str, str]) -> str:
    """Expand `~` and `$NAME`. A name that is not set stays as written."""
    return re.sub(
        r"\$(\w+)|\$\{(\w+)\}",
        lambda match: environment.get(match.group(1) or match.group(2), match.group(0)),
        os.path.expanduser(path),
    )


def preamble(settings: Settings, prefix: bool = True, modules: bool = False) -> List[str]:
    # An alias replaces just the first word of each command, and leaves quoted text alone.
    lines = ["shopt -s expand_aliases"]
    lines += [f"alias -- {quote(word + '=' + words)}" for word, words in settings["commands"].items()]
    lines += load_modules(settings) if modules else []
    # The final ":" completes text that ends in "&&".
    if prefix and settings["prefix_command"]:
        lines += ["eval " + quote(settings["prefix_command"] + "\n:"), "set +eu"]
    if settings["envs"]:
        lines += ["set -a", "eval " + quote(settings["envs"] + "\n:"), "set +a"]
    return lines


def load_modules(settings: Settings) -> List[str]:
    """`module` is a function, which a login shell defines and not every site exports."""
    lines = ["type module >/dev/null 2>&1 || . /etc/profile >/dev/null 2>&1"] if settings["modules"] else []
    for name in settings["modules"]:
        failure = quote(f'ct: `module load {name}` failed. Check "modules" in the config against `module avail`')
        lines.append(f"module load {' '.join(map(quote, name.split()))} || {{ echo {failure} >&2; exit 1; }}")
    return lines


def locate(place: str) -> str:
    """A place is a path in which `~` expands. Before a `/./` in it, as in a Slurm target's folder, variables do too."""
    head, mark, tail = place.partition("/./")
    return (
        os.path.normpath(os.path.expandvars(os.path.expanduser(head)) + mark + tail)
        if mark
        else os.path.expanduser(place)
    )


def bash_environment(lines: List[str], settings: Settings, environment: Dict[str, str]) -> Dict[str, str]:
    """The variables under which `BASH` runs these lines."""
    return dict(environment, PATH=search_path(settings, environment), **{VARIABLE: "\n".join(lines)})


def in_double_quotes(path: str) -> str:
    """For use between double quotes, where `~` and `$NAME` then expand, and nothing else does."""
    text = path.replace("\\", "\\\\").replace('"', '\\"').replace("`", "\\`").replace("$(", "\\$(")
    return "$HOME" + text[1:] if text == "~" or text.startswith("~/") else text


def as_word(path: str) -> str:
    """Bash that gives what `locate` does."""
    head, mark, tail = path.partition("/./")
    if mark:
        return f'"{in_double_quotes(head)}"/{quote(tail)}'
    return '"$HOME"' + quote(path[1:] or "/") if path.partition("/")[0] == "~" else quote(path)
