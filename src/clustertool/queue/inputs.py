"""What a job needs on a host besides the files that ct sends: its program, its script, its data."""

import os
import re
import shlex
import stat
from collections.abc import Iterable
from typing import TYPE_CHECKING

from ..errors import UsageError
from ..host.files.additions import OUTPUT_FOLDER
from ..host.state.schema import Command
from ..sync.tree import Tree, named_in_gitignore

if TYPE_CHECKING:
    from ..host.calls.intake import Checked

_RUNS_A_SCRIPT = re.compile(r"(.*/)?(python[\d.]*|torchrun|bash|sh)|\$\{interpreter\}")
_PLAIN_WORDS = re.compile(r"[\w./+-]+( +[\w./=+:,-]+)*")
_NOT_DATA = re.compile(r"(.*/)?(\.(?!venv$|data)[^/]*|__pycache__|node_modules|wandb|ct-runs|build|dist|.*\.egg-info)")
_MOST_PATHS = 200


class Inputs:
    def __init__(self, command: Command, tree: Tree | None) -> None:
        self.program, script = _program_and_script(command)
        self._script = None if script is None or (tree and _has(tree, script)) else script
        self._is_project_file = bool(tree and self.program in tree.files)
        file = tree.files.get(os.path.normpath(script)) if tree and script and not self.program else None
        self._not_executable = script if file and not file.st_mode & stat.S_IXUSR else None
        self._here = [path for path in tree.left_out if _may_be_input(path)] if tree else []
        named = [path for path in named_in_gitignore(tree.root) if _may_be_input(path)] if tree else []
        self._folders = list(dict.fromkeys(self._here + named))[:_MOST_PATHS]
        links = (
            {path: os.path.join(os.path.dirname(path), target) for path, target in tree.links.items()} if tree else {}
        )
        leaving = [(path, os.path.normpath(target)) for path, target in links.items()]
        self._links = dict([pair for pair in leaving if pair[1].startswith(("/", ".."))][:_MOST_PATHS])

    def paths(self) -> list[str]:
        """What to look for in a host's project folder."""
        return [*self._folders, *self._links, *self._links.values(), *filter(None, [self._script])]

    def lack(self, host: str, reply: "Checked", has_prepare: bool) -> str | None:
        """Why the job surely cannot start on this host."""
        if self._not_executable and not has_prepare:
            return f"{self._not_executable} is not executable. Run `chmod +x` on it, or put its interpreter first"
        if self._script in reply["absent"] and not has_prepare:
            return (
                f"{self._script} is neither among the files to send nor on {host}. "
                "Run ct in the folder that its path starts from, and check that it is not ignored"
            )
        if python := reply["unknown_python"]:
            return f'{host} has no {python}, which "python" names in the config. Correct that key'
        if program := reply["unknown_program"]:
            advice = 'Check the name, or set "path" or "commands" in the config'
            if self._is_project_file:
                verb = "sweep" if program.endswith((".yaml", ".yml")) else "submit python"
                verb = "submit -s --script" if program.endswith((".sbatch", ".slurm")) else verb
                advice = f"Write ./{program} to run that file, or perhaps `ct {verb} {program}`"
            return f'{host} has no program called "{program}". {advice}'
        return None

    def missing(self, reply: "Checked", every_reply: Iterable["Checked"]) -> list[str]:
        """The ignored folders that exist somewhere but not on this host, and the links that lead nowhere there."""
        somewhere = {*self._here, "data", *(path for other in every_reply for path in other["folders"])}
        absent = set(reply["absent"])
        folders = [path + "/" for path in self._folders if path in somewhere and path in absent]
        return folders + [f"{path} -> {target}" for path, target in self._links.items() if {path, target} <= absent]


def _may_be_input(path: str) -> bool:
    return not _NOT_DATA.fullmatch(path) and not OUTPUT_FOLDER.fullmatch(path)


def _has(tree: Tree, path: str) -> bool:
    path = os.path.normpath(path)
    return path in tree.files or path in tree.folders or any((path + "/").startswith(link + "/") for link in tree.links)


def _program_and_script(command: Command) -> tuple[str | None, str | None]:
    """The program to look for on the PATH, and the file that it surely needs."""
    if "lines" in command:  # Only what all need could stop them all.
        needs = {_program_and_script({"shell": line}) for line in command["lines"]}
        return needs.pop() if len(needs) == 1 else (None, None)
    if "shell" in command:
        words = shlex.split(command["shell"]) if _PLAIN_WORDS.fullmatch(command["shell"]) else []
    elif "argv" in command:
        words = command["argv"]
        if re.match(r"\w+=", words[0]):
            raise UsageError("the command starts with NAME=VALUE, which only a shell reads. Put --env before that")
    else:
        words = [command["program"] or "" if word == "${program}" else word for word in command["template"]]
        words = words[1:] if words[0] == "${env}" else words
    if not words or re.search(r"=|\{(?!interpreter)", words[0]):
        return None, None
    if "/" in words[0] and not os.path.isabs(words[0]):
        return None, words[0]
    is_script = (
        len(words) > 1 and _RUNS_A_SCRIPT.fullmatch(words[0]) and re.fullmatch(r"[^-$~{][^${]*\.(py|sh)", words[1])
    )
    return words[0], words[1] if is_script else None
