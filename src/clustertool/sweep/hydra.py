"""Tell of values that a Hydra program would not get as they were meant."""

import contextlib
import json
import os
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from ..host.job import overrides
from ..host.job.command import FOR_HYDRA
from ..host.state.schema import Command, Parameter

_IS_HYDRAS = re.compile(r"(?m)^[ \t]*(@hydra\.main\(|@hydra_runner\(|from hydra import (\w+, *)*main\b)")
# Other YAML readers take these for text unless they are written otherwise, so people quote them.
_MEANT_AS_NUMBER = re.compile(r"(?i)[-+]?(inf|nan|\d(\.\d*)?e[-+]?\d{1,2}|[\d.]+e-\d+)")


def doubts(command: Command, parameters: list[Parameter], project: str, by_agent: bool) -> Iterator[str]:
    """With `by_agent`, W&B's agent fills in the macros, and it spells each value with `str`."""
    template = command["template"]
    macro = next((item for item in template if item in FOR_HYDRA), None)
    is_spelt = bool(macro) and not by_agent
    words = [command["program"] or "" if item == "${program}" else item for item in template]
    if not macro and not ("${args_no_hyphens}" in template and is_run_by(words, project)):
        return
    is_multirun = overrides.is_multirun(template)
    for parameter in parameters:
        path, values = parameter["path"], parameter.get("values", [])
        what = f'parameter "{".".join(path)}"'
        wrong = [value for value in values if overrides.spell(value, is_multirun) != str(value)]
        if not is_spelt and (wrong or len(path) > 1):
            how = "is nested" if len(path) > 1 else f"has the value {overrides.spell(wrong[0])[:60]}"
            fix = "Use ${args_hydra} in its place"
            if by_agent:
                fix = "Write dotted names, and values as text in Hydra's syntax, or use `ct sweep` with ${args_hydra}"
            yield f"{what} {how}, which {macro or '${args_no_hyphens}'} does not spell as Hydra needs it. {fix}"
        elif "." in "".join(path[1:]):
            yield f'{what} is nested, so Hydra takes "{path[-1]}" for one key. Nest it further, or not at all'
        elif "None" in values:
            yield f"{what} has None, which is text to YAML and to Hydra. Write null, or \"'None'\" for the text"
        elif len(path) == 1 and (text := next(filter(_has_two_readings, values), None)):
            quoted = json.dumps(overrides.quoted(text[:60]), ensure_ascii=False)
            yield (
                f'{what} has the text "{text[:60]}", which Hydra does not take for text. '
                f"If that is meant, write it as a YAML value with no quotes. If not, write {quoted}"
            )


def _has_two_readings(value: Any) -> bool:
    if not isinstance(value, str) or _MEANT_AS_NUMBER.fullmatch(value):
        return False
    return bool(overrides.SCALAR.fullmatch(value)) or (value.startswith(("[", "{")) and overrides.is_syntax(value))


def is_run_by(words: list[str], project: str) -> bool:
    paths = [word for word in words if word.endswith(".py")]
    for flag, module in pairwise(words):
        stems = [root + module.replace(".", "/") for root in ("", "src/")] if flag == "-m" else []
        paths += [stem + end for stem in stems for end in (".py", "/__main__.py")]
    for path in filter(os.path.isfile, (os.path.join(project, path) for path in paths)):
        with contextlib.suppress(OSError), open(path, errors="replace") as file:
            if _IS_HYDRAS.search(file.read(1 << 20)):
                return True
    return False
