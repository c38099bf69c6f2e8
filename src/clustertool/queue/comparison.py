"""What differs between two runs. docs/diff.md describes the result."""

import itertools
import json
import re
from collections.abc import Callable, Mapping
from typing import Any, Literal, TypedDict

from ..config import secrets
from ..errors import HostError
from ..host.files.pythons import Python
from ..sync import patch
from . import facts, origin
from .facts import Facts, Part, Side
from .survey import Survey
from .work import Target

_HARMLESS = re.compile(r"(?i)-?[\d.]{1,6}(e-?\d+)?|true|false|")
_OF_NO_SECRET = re.compile(r"\w*PATH|\w+_(HOME|DIR|PREFIX|ROOT)|VIRTUAL_ENV|CONDA_DEFAULT_ENV|LANG|LC_\w+|TZ")
_NOT_SHOWN = "[not shown]"

Kind = Literal["added", "removed", "changed"]


class Change(TypedDict):
    name: str
    change: Kind
    a: Any
    b: Any


class FileChange(TypedDict):
    name: str
    change: Kind
    diff: str
    remark: str | None  # Why `diff` is not all of it.


class Unknown(TypedDict):
    part: Part
    reason: str


class Diff(TypedDict):
    """A part that was not compared is None. So is `same`, if nothing differs and something is `unknown`."""

    a: Side
    b: Side
    same: bool | None
    command: list[Change] | None
    parameters: list[Change] | None
    variables: list[Change] | None
    settings: list[Change] | None
    packages: list[Change] | None
    from_host: list[Change] | None
    code: list[FileChange] | None
    unknown: list[Unknown]


def of(survey: Survey, runs: list[tuple[Target, int | None]], here: str) -> tuple[Diff, list[str]]:
    """Of two runs, or of one and the project. Also returns the failures that kept something from being compared."""
    origins = [origin.find(survey, target, attempt) for target, attempt in runs]
    a, *others = map(facts.of_run, origins)
    b = others[0] if others else facts.of_project(survey, origins[0], a, here)
    for text in dict.fromkeys([*a.remarks, *b.remarks]):
        survey.fleet.notify(text)
    return compare(a, b, [value for path in survey.fleet.config.files for value in secrets.in_file(path)])


def compare(a: Facts, b: Facts, known_secrets: list[str]) -> tuple[Diff, list[str]]:
    known = sorted({*known_secrets, *a.secrets(), *b.secrets()}, key=len, reverse=True)
    unknown, troubles, code = [*a.unknown, *b.unknown], [*a.troubles, *b.troubles], None

    def hide(name: str, value: Any) -> Any:
        if isinstance(value, list):
            return [hide(name, one) for one in value]
        if isinstance(value, dict):
            return {key: hide(key, one) for key, one in value.items()}
        if not isinstance(value, str):
            return value
        return secrets.HIDDEN if secrets.may_be_secret(name, value) else secrets.hide(value, known)

    def hide_variable(name: str, value: str) -> Any:
        """Nobody chose to show ct what a login holds."""
        is_typed = any(name in side.typed | side.variables.keys() for side in (a, b))
        return (
            hide(name, value) if is_typed or _HARMLESS.fullmatch(value) or _OF_NO_SECRET.fullmatch(name) else _NOT_SHOWN
        )

    try:
        code = [_file_change(one) for one in patch.between(a.code, b.code, known)] if a.code and b.code else None
    except HostError as error:
        unknown.append(("code", str(error)))
        troubles.append(str(error))
    have_hosts = a.config is not None and b.config is not None
    commands = [None if side.command is None else {"command": side.command} for side in (a, b)]
    variables = [((side.environment or {}) if have_hosts else {}) | side.variables for side in (a, b)]
    settings = [side.settings | ((side.config or {}) if have_hosts else {}) for side in (a, b)]
    packages = _packages(a.pythons, b.pythons) if a.pythons and b.pythons else (None, None)
    diff = Diff(
        a=a.side,
        b=b.side,
        same=None,
        command=_changes(commands[0], commands[1], hide),
        parameters=_changes(a.parameters, b.parameters, hide),
        variables=_changes(variables[0], variables[1], hide_variable),
        settings=_changes(settings[0], settings[1], hide),
        packages=_changes(*packages),
        from_host=_changes(a.added, b.added),
        code=code,
        unknown=[Unknown(part=part, reason=reason) for part, reason in dict.fromkeys(unknown)],
    )
    parts = [diff["command"], diff["parameters"], diff["variables"], diff["settings"], diff["packages"]]
    diff["same"] = False if any([*parts, diff["from_host"], code]) else None if unknown else True
    return diff, list(dict.fromkeys(troubles))


def _changes(
    a: Mapping[str, Any] | None, b: Mapping[str, Any] | None, show: Callable[[str, Any], Any] = lambda _, value: value
) -> list[Change] | None:
    if a is None or b is None:
        return None
    # As JSON, 1 is neither 1.0 nor true, and NaN is NaN.
    old, new = ({name: json.dumps(value, sort_keys=True) for name, value in side.items()} for side in (a, b))
    return [
        Change(
            name=name,
            change=_kind(name in a, name in b),
            a=show(name, a[name]) if name in a else None,
            b=show(name, b[name]) if name in b else None,
        )
        for name in sorted(old.keys() | new.keys())
        if old.get(name) != new.get(name)
    ]


def _file_change(one: patch.Patch) -> FileChange:
    return FileChange(name=one.path, change=_kind(one.is_in_a, one.is_in_b), diff=one.text, remark=one.remark)


def _kind(is_in_a: bool, is_in_b: bool) -> Kind:
    return "changed" if is_in_a and is_in_b else "added" if is_in_b else "removed"


def _packages(a: list[Python], b: list[Python]) -> tuple[dict[str, str], dict[str, str]]:
    """A job may start several Pythons. Those in the same place are paired, and the others by their rank."""
    a, b = (sorted(side, key=_rank, reverse=True) for side in (a, b))
    pairs: list[tuple[Python | None, Python | None]] = []
    for one in list(a):
        if twin := next((other for other in b if other["prefix"] == one["prefix"]), None):
            pairs.append((one, twin))
            a.remove(one)
            b.remove(twin)
    pairs += itertools.zip_longest(a, b)
    pairs.sort(key=lambda pair: (all(pair), max(map(_rank, filter(None, pair)))), reverse=True)
    found: tuple[dict[str, str], dict[str, str]] = {}, {}
    for place, pair in enumerate(pairs):
        suffix = f" (Python {place + 1})" * bool(place)
        for side, python in zip(found, pair, strict=True):
            if python:
                own = {"Python": python["version"], "Python's folder": python["prefix"]}
                side |= {
                    name + suffix: value for name, value in (own | (python["packages"] if all(pair) else {})).items()
                }
    return found


def _rank(python: Python) -> tuple[bool, int]:
    """The one that trains comes first."""
    return not python["packages"].keys().isdisjoint(["torch", "jax", "tensorflow"]), len(python["packages"])
