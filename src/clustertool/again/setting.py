"""`--set NAME=V`: change a value wherever a job has it."""

import json
import re
import shlex
from collections.abc import Callable, Iterator, Mapping

from ..errors import UsageError
from ..host.job import bash
from ..host.state.schema import Command, Values
from ..queue.job import Spec
from ..queue.words import settings
from ..sweep import grid
from .values import leaves, nested

_WORD = re.compile(r"""(?:[^\s'"\\;&|<>()]|\\.|'[^']*'|"(?:\\.|[^"\\])*")+""", re.DOTALL)


def apply(spec: Spec, params: Values, wanted: Mapping[str, str], notify: Callable[[str], None]) -> tuple[Spec, Values]:
    """As a parameter, a variable of --env, or in the command's words. A name that is nowhere is appended."""
    line, env, values = spec.command.copy(), dict(spec.env), leaves(params)
    paths = {".".join(path): path for path in values}
    for name, text in wanted.items():
        change = _Change(name, text, list(paths) if "spelling" in line else [])
        if "extra" in line:
            line["extra"] = change.in_words(line["extra"])
        if name in spec.env_names:
            env[name] = text
        if name in paths:
            is_text = isinstance(values[paths[name]], str) and "spelling" not in line
            values[paths[name]] = text if is_text else grid.value(text)
            if "spelling" in line:
                line["spelling"] = {**line["spelling"], name: {json.dumps(grid.value(text)): text}}
        elif change.in_command(line) or name in spec.env_names:
            continue
        else:
            _append(line, name, text)
            notify(f"the command has no {name}, so it gets --{name}={text} at its end")
    return spec._replace(command=line, env=env), nested(values)


class _Change:
    """It knows --NAME=V, --NAME V, and NAME=V as for Hydra or a variable. In a name, - and _ are alike."""

    def __init__(self, name: str, text: str, parameters: list[str]) -> None:
        self._name, self._text, self._parameters, self._count = name, text, parameters, 0
        self._pattern = "[-_]".join(map(re.escape, re.split("[-_]", name)))

    def in_command(self, line: Command) -> bool:
        """Whether the name has been found so far."""
        if "shell" in line:
            line["shell"] = self._in_bash(line["shell"])
        elif "template" in line:
            line["template"] = self.in_words(line["template"])
        else:
            script = bash.script_in(line["argv"])
            line["argv"] = self.in_words(line["argv"])
            if script is not None:
                line["argv"][script] = self._in_bash(line["argv"][script])
        return bool(self._count)

    def in_words(self, words: list[str]) -> list[str]:
        script, changed = bash.script_in(words), list(words)
        for at, head in self._places(["" if at == script else word for at, word in enumerate(words)]):
            changed[at] = head + self._text
        return changed

    def _in_bash(self, text: str) -> str:
        matches = list(_WORD.finditer(text))
        # The 2 of `2>&1` is no word.
        words = ["".join(shlex.split(one[0])) * (not re.match(r"\d[<>]", text[one.start() :])) for one in matches]
        for at, head in reversed(list(self._places(words))):
            # Only blanks may stand between a flag and its value.
            if head or not text[matches[at - 1].end() : matches[at].start()].strip(" \t"):
                text = text[: matches[at].start()] + head + shlex.quote(self._text) + text[matches[at].end() :]
            else:
                self._count -= 1
        return text

    def _places(self, words: list[str]) -> Iterator[tuple[int, str]]:
        """Each word that holds the value, and what comes before that in it."""
        for at, word in enumerate(words):
            joined = re.match(rf"(--?|\+*){self._pattern}=", word)
            follows = at and re.fullmatch(f"--?{self._pattern}", words[at - 1]) and not re.match(r"--|-[^\d.]", word)
            if joined and not joined[1] and re.search(r"[;\s]\s*[\w.]+\s*[=(]", word):
                raise UsageError(f'--set: "{word[:60]}" holds more than the value of {self._name}. Submit it afresh')
            if follows and any(one.start == at - 1 and one.values[1:] for one in settings(words)):
                raise UsageError(f"--set: {words[at - 1]} has several values, and --set gives one. Submit it afresh")
            if joined or follows:
                for other in (other for other in self._parameters if f"{{{other}}}" in word):
                    raise UsageError(f"--set: {self._name} takes its value from the parameter {other}. Set that")
                self._count += 1
                yield at, joined[0] if joined else ""


def _append(line: Command, name: str, text: str) -> None:
    if problem := cannot_extend(line):
        raise UsageError(f"--set: the command has no {name}, and {problem}. Submit it afresh")
    line["extra"] = [*line.get("extra", []), f"--{name}={text}"]


def cannot_extend(line: Command) -> str | None:
    """Why further words would not reach the program."""
    if bash.script_in(line.get("argv") or line.get("template", [])) is not None:
        return "words after the text of `bash -c` would not reach its program"
    why = grid.cannot_append(line["shell"]) if "shell" in line else None
    return why and f"no word can be added to it: {why}"
