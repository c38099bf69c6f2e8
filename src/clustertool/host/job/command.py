"""A job's command line, with a sweep's macros, or its {NAME}s, filled in."""

import json
import re
from shlex import quote
from typing import Any, Callable, Dict, List

from ..state.schema import Command, Values

ENV = "/usr/bin/env"
ENVVAR = re.compile(r"\$\{envvar:([A-Za-z_][A-Za-z0-9_]*)\}")

_PER_VALUE: Dict[str, Callable[[str, Any], List[str]]] = {
    "${args}": lambda name, value: [f"--{name}={value}"],
    "${args_no_equals}": lambda name, value: [f"--{name}", f"{value}"],
    "${args_no_boolean_flags}": lambda name, value: (
        [f"--{name}"] * value if isinstance(value, bool) else [f"--{name}={value}"]
    ),
    "${args_no_hyphens}": lambda name, value: [f"{name}={value}"],
    "${args_hydra}": lambda name, value: [f"{name}={value}"],
    "${args_append_hydra}": lambda name, value: [f"+{name}={value}"],
    "${args_override_hydra}": lambda name, value: [f"++{name}={value}"],
}
FOR_HYDRA = ("${args_hydra}", "${args_append_hydra}", "${args_override_hydra}")
MACROS = ("${env}", "${interpreter}", "${program}", "${args_json}", "${args_json_file}", *_PER_VALUE)


def words(command: Command, params: Values, python: List[str], params_file: str, for_bash: bool = False) -> List[str]:
    """`command` holds an `argv`, or a `template` and its `program`. With `for_bash`, each word comes quoted.

    A command without `hydra_grammar`, as a W&B server's or an earlier release's is, spells every value with `str`.
    """
    protect = quote if for_bash else str
    extra = [protect(word) for word in command.get("extra", [])]
    if "argv" in command:
        return [protect(word) for word in _argv(command, params)] + extra
    fixed = {
        "${env}": [ENV],
        "${interpreter}": python,
        "${program}": [command["program"] or ""],
        "${args_json_file}": [params_file],
    }
    result: List[str] = []
    for item in command["template"]:
        if item in FOR_HYDRA and command.get("hydra_grammar"):
            from . import overrides

            is_multirun = overrides.is_multirun(command["template"])
            spelt = {name: overrides.spell(value, is_multirun) for name, value in params.items()}
            result += [protect(word) for pair in spelt.items() for word in _PER_VALUE[item](*pair)]
        elif item in _PER_VALUE:
            result += [protect(word) for name, value in params.items() for word in _PER_VALUE[item](name, value)]
        elif item == "${args_json}":
            result.append(protect(json.dumps(params)))
        elif item in fixed:
            result += map(protect, fixed[item])
        elif for_bash:
            # Every second piece is a variable's name. As in W&B, one that is not set stands for itself.
            pieces = ENVVAR.split(item)
            result.append("".join(f'"${{{text}-{text}}}"' if i % 2 else quote(text) for i, text in enumerate(pieces)))
        else:
            result.append(item)
    return result + extra


def text(command: Command, params: Values) -> str:
    """As users see it."""
    if "shell" in command:
        return _shell_text(command, params)
    line = words(command, params, ["python"], "params.json")
    return " ".join(map(quote, line[1:] if "template" in command and line[:1] == [ENV] else line))


def as_bash(command: Command, params: Values, python: List[str], params_file: str, commands: Dict[str, str]) -> str:
    if "shell" in command:
        return "eval " + quote(_shell_text(command, params))
    line = words(command, params, python, params_file, for_bash=True)
    first = 1 if line[0] == ENV and len(line) > 1 else 0
    if line[first] in commands:
        line = [ENV, commands[line[first]], *line[first + 1 :]]
    return "exec -- " + " ".join(line)


def outlines(command: Command) -> List[str]:
    """Its lines before anything is filled in, to look for what they name."""
    words = [*command.get("argv", []), *command.get("template", []), *command.get("extra", [])]
    return command.get("lines") or [" ".join([command["shell"], *words] if "shell" in command else words)]


def _argv(command: Command, params: Values) -> List[str]:
    if "spelling" not in command:
        return command["argv"]
    from . import grid_words

    return grid_words.argv(command, params)


def _shell_text(command: Command, params: Values) -> str:
    script, extra = command["shell"], command.get("extra")
    if "spelling" in command:
        from . import grid_words

        script = grid_words.shell(command, params)
    return " ".join([script.rstrip(), *map(quote, extra)]) if extra else script
