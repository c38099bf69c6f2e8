"""A command of `--grid`, with a trial's values in its {NAME}s, and the others added as flags."""

import json
import re
from shlex import quote
from typing import Dict, List, Tuple

from ..state.schema import Command, Values
from . import bash

_PLACE = re.compile(rf"(?<!\$)\{{{bash.NAME}\}}")


def places(command: Command) -> List[str]:
    """The names in braces, in an `argv` or a `shell`."""
    argv = command.get("argv") or ["bash", "-c", command["shell"]]
    script = bash.script_in(argv)
    found: List[str] = []
    for at, word in enumerate(argv):
        found += [token.text for token in bash.tokens(word)] if at == script else _PLACE.findall(word)
    return list(dict.fromkeys(text[1:-1] for text in found if _PLACE.fullmatch(text)))


def argv(command: Command, params: Values) -> List[str]:
    typed, added = _typed(command, params)
    script = bash.script_in(command["argv"])
    words = [
        bash.fill(word, typed) if at == script else _PLACE.sub(lambda match: typed.get(match[0], match[0]), word)
        for at, word in enumerate(command["argv"])
    ]
    # After the text of a `bash -c`, a word would only be its $0.
    if script == len(words) - 1:
        return [*words[:-1], shell({**command, "shell": command["argv"][-1]}, params)]
    return words + added


def shell(command: Command, params: Values) -> str:
    typed, added = _typed(command, params)
    script = bash.fill(command["shell"], typed)
    return " ".join([script.rstrip(), *map(quote, added)]) if added else script


def _typed(command: Command, params: Values) -> Tuple[Dict[str, str], List[str]]:
    """Each value as it was typed, by its {NAME}, and the flags for those that the command has no place for."""
    typed = {name: command["spelling"].get(name, {}).get(json.dumps(one), str(one)) for name, one in params.items()}
    used = places(command)
    added = [f"--{name}={word}" for name, word in typed.items() if name not in used]
    return {f"{{{name}}}": word for name, word in typed.items()}, added
