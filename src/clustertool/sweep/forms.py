"""The three ways to describe a sweep: a file, a grid and a list of commands."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ..errors import UsageError, expect
from ..host.state import space
from ..host.state.schema import Command, Space
from ..queue.job import MOST_JOBS, Spec
from . import grid, ranked

Path = str | os.PathLike[str]
Grid = Mapping[str, Iterable[Any]] | Sequence[str]

_EXAMPLE = "ct sweep --grid lr=1e-3,1e-4 python train.py"


class Form(NamedTuple):
    """As the user gave it. docs/api.md says what each is."""

    file: Path | None = None
    grid: Grid | None = None
    command: str | Sequence[str] | None = None
    commands: Path | Iterable[str] | None = None
    arguments: Sequence[str] = ()
    metric: str | None = None
    goal: str | None = None


def read(form: Form, count: int | None, seed: int | None, notify: Callable[[str], None], project: str) -> Spec:
    """`count` caps the number of trials. Paths start at `project`."""
    _check(form)
    arguments = list(map(str, form.arguments))
    if form.file is not None:
        from . import file

        spec = file.read(_located(form.file, project), count, seed, notify, project, form.metric, form.goal)
        return spec._replace(command={**spec.command, "extra": arguments}) if arguments else spec
    notes: list[str] = []  # Held back, so that a mistake gets its one message alone.
    metric = ranked.metric(None, form.metric, form.goal, notes.append)
    if form.grid is not None:
        spec = _of_grid(form.grid, form.command, arguments, notes.append, project)
    else:
        spec = _of_commands(form.commands or [], arguments, notify, project)
    total = min(spec.total, count or spec.total)
    if total > MOST_JOBS:
        size = f"{total:,}" if total < 10**18 else "over 10^18"
        raise UsageError(f"the grid gives {size} trials, and the limit is {MOST_JOBS:,}. Use fewer values, or -c N")
    if seed is not None:
        notes.append("--seed has no effect, since nothing is drawn at random. To seed the program, pass that to it")
    for note in notes:
        notify(note)
    return spec._replace(total=total, metric=metric)


def check_variables(spec: Spec) -> None:
    names = space.names(spec.space) if spec.space and "spelling" in spec.command else []
    for variable, text in spec.env.items():
        if place := next((f"{{{name}}}" for name in names if f"{{{name}}}" in text), None):
            raise UsageError(f"{place} is not filled in in --env. Start the command with: env {variable}={place}")


def _check(form: Form) -> None:
    expect("file", form.file, str | os.PathLike | None, "the path of a sweep file")
    expect("grid", form.grid, Mapping | list | tuple | None, 'a mapping, such as {"lr": [0.1, 0.01]}')
    expect("command", form.command, Sequence | None, "text for bash, or a list of words")
    expect("commands", form.commands, os.PathLike | Iterable | None, "a path, or a list of texts for bash")
    expect("arguments", form.arguments, list | tuple, "a list of words")
    given = {"a sweep file": form.file, "--grid": form.grid, "--commands": form.commands}
    kinds = [kind for kind, one in given.items() if one is not None]
    if not kinds:
        raise UsageError(f"give a sweep file, --grid or --commands. For example: {_EXAMPLE}")
    if kinds[1:]:
        raise UsageError(f"{kinds[0]} and {kinds[1]} are two ways to describe a sweep. Keep one of them")
    if form.command is not None and form.grid is None:
        raise UsageError(f"{kinds[0]} has its own command. To add words to that, use `arguments`")


def _of_grid(
    given: Grid, line: str | Sequence[str] | None, arguments: list[str], notify: Callable[[str], None], project: str
) -> Spec:
    if isinstance(given, Mapping):
        parameters, spelling = grid.from_mapping(given), grid.Spelling()
    else:
        parameters, spelling = grid.read(list(map(str, given)))
    words = [line] if isinstance(line, str) else list(map(str, line or []))
    if not parameters or not words or not words[0].strip():
        raise UsageError(f"a grid needs {'a command to run' if parameters else 'a name'}. For example: {_EXAMPLE}")
    if re.fullmatch(r"\S+\.ya?ml", words[0]):
        raise UsageError(f"--grid takes a command, not a sweep file. Put the values in {words[0]}, or: {_EXAMPLE}")
    command = (
        Command(shell=line, spelling=spelling) if isinstance(line, str) else Command(argv=words, spelling=spelling)
    )
    if arguments:
        if isinstance(line, str) and (why := grid.cannot_append(line)):
            raise UsageError(f"`arguments` cannot be added to the command: {why}. Write them into it")
        command["extra"] = arguments
    search = Space(method="grid", parameters=parameters)
    grid.check(command, space.names(search))
    for doubt in [*grid.slips(parameters), *grid.doubts(command, space.names(search), project)]:
        notify(doubt)
    return Spec(command, total=space.grid_size(search), space=search)


def _of_commands(
    given: Path | Iterable[str], arguments: list[str], notify: Callable[[str], None], project: str
) -> Spec:
    from . import command_list

    name = None
    if isinstance(given, str | os.PathLike):
        path = "-" if given == "-" else _located(given, project)
        lines = command_list.read(path, notify, arguments)
        if os.path.isfile(path) and not path.startswith("/dev/"):
            name = os.path.splitext(os.path.basename(path))[0]
    else:
        texts = list(given)
        for text in texts:
            expect("each of commands", text, str, "text for bash")
            if re.search(r"\0|(?<!\\)\n", text.strip()):
                raise UsageError(f"each of commands must be one line of text, not {text[:60]!r}")
        lines = command_list.parse("\n".join(map(str.strip, texts)), "commands", notify, arguments)
    return Spec(Command(lines=lines), name=name, total=len(lines))


def _located(path: Path, project: str) -> str:
    return os.fspath(path) if os.path.samefile(project, ".") else os.path.join(project, path)
