"""A sweep with no file: the values of `--grid`, and the command that takes them."""

import difflib
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Integral, Real
from os import PathLike, fspath
from typing import Any

from ..errors import UsageError, expect
from ..host.job import bash, grid_words
from ..host.state.schema import Command, Parameter
from ..queue.job import MOST_JOBS
from . import hydra
from .shell_text import cannot_append

__all__ = ["cannot_append", "check", "doubts", "from_mapping", "identity", "read", "slips", "value"]

Spelling = dict[str, dict[str, str]]

_WORDS = {"true": True, "True": True, "false": False, "False": False, "null": None}
_RANGE = re.compile(r"(-?[0-9]{1,18})\.\.(-?[0-9]{1,18})")
_LIKE_A_RANGE = re.compile(r"\{?[-+]?\d[\d.eE+-]*? ?(\.\.|\u2026) ?[\d.eE+-]*\}?|\.\.\.|\u2026")
_NO_SLIP = re.compile(r"\d.*|print|next|exit")  # In braces, these are of a pattern, of bash or of awk.
_CLOSERS = {"[": "]", "(": ")", "{": "}"}


def value(text: str) -> Any:
    """A typed word as a number, true, false or null, or else as text."""
    if re.fullmatch(r"[-+]?[0-9]{1,30}", text):
        return int(text)
    is_float = re.fullmatch(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?", text) and not text[1:].isdigit()
    return float(text) if is_float and math.isfinite(float(text)) else _WORDS.get(text, text)


def identity(one: Any) -> object:
    """The same for equal values. 1 equals 1.0, but not true."""
    if isinstance(one, dict):
        return frozenset((name, identity(inner)) for name, inner in one.items())
    if isinstance(one, list):
        return tuple(map(identity, one))
    return one if type(one) in (int, float) and one == one else repr(one)


def read(texts: Sequence[str]) -> tuple[list[Parameter], Spelling]:
    """From NAME=V1,V2 each. The spelling has the values that `str` would not give back as they were typed."""
    parameters, spelling = list[Parameter](), Spelling()
    for text in texts:
        name, equals, listed = (part.strip() for part in text.partition("="))
        if not equals or not listed:
            raise UsageError(f'--grid "{text[:60]}" has no values. Write NAME=V1,V2, such as lr=1e-3,1e-4 or seed=0..4')
        _check_name(name)
        if any(one["path"] == [name] for one in parameters):
            raise UsageError(f"--grid has {name} twice. Give all its values at once: {name}=V1,V2")
        if (span := _span(name, listed)) and not _width(listed):
            parameters.append(Parameter(path=[name], range=(span.start, 1), count=len(span)))
            continue
        pairs = [(value(word), word) for word in _words(name, listed)]
        parameters.append(_parameter(name, pairs))
        typed = {json.dumps(one): word for one, word in pairs if word != str(one)}
        spelling |= {name: typed} if typed else {}
    return parameters, spelling


def from_mapping(grid: Mapping[str, Iterable[Any]]) -> list[Parameter]:
    """For the API, whose values are not typed words."""
    found = []
    for name, values in grid.items():
        _check_name(name)
        if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
            raise UsageError(f"the grid's {name} must be a list of values, such as [{values!r}]")
        plain = [_plain(name, one) for one, _ in zip(values, range(MOST_JOBS + 1), strict=False)]
        found.append(_parameter(name, [(one, str(one)) for one in plain]))
    return found


def check(line: Command, names: Sequence[str]) -> None:
    """Refuses a command that could not give its program a value for each of these names."""
    words = line.get("argv", [])
    if words and (match := re.match(rf"({bash.NAME})=", words[0])):
        fix = f"Give each name a --grid of its own, and commas between its values: --grid {match[1]}=V1,V2"
        raise UsageError(f"the command starts with {words[0][:60]}. {fix}. To set a variable, put `env` before it")
    if words and isinstance(value(words[0]), int | float):
        raise UsageError(f"the command starts with {words[0]}. Put commas between a grid's values, and no spaces")
    places = grid_words.places(line)
    appended = [name for name in names if name not in places]
    script = line.get("shell") or (words[-1] if bash.script_in(words) == len(words) - 1 else None)
    if appended and script and (why := cannot_append(script)):
        name = appended[0]
        raise UsageError(f"--{name}=V cannot be added to the command: {why}. Write {{{name}}} where the value belongs")


def doubts(line: Command, names: Sequence[str], project: str) -> Iterator[str]:
    """What is valid, but seldom meant."""
    words, places = line.get("argv") or [line["shell"]], grid_words.places(line)
    appended = [name for name in names if name not in places]
    for place in (place for place in places if place not in names and not _NO_SLIP.fullmatch(place)):
        if near := difflib.get_close_matches(place.lower(), names, n=1) or appended:
            yield f"{{{place}}} is no name of --grid, and reaches the program as it stands. Did you mean {{{near[0]}}}?"
    for name in appended:
        if match := re.search(rf"\$({re.escape(name)}\b|\{{{re.escape(name)}\}})", " ".join(words)):
            yield f"{match[0]} is not filled in, and --{name}=V is added. For the grid's value, write {{{name}}}"
    if appended and hydra.is_run_by(" ".join(words).split(), project):
        yield f"a Hydra program takes no --{appended[0]}=V. Write {appended[0]}={{{appended[0]}}} in the command"
    for name in (name for name in appended if re.search(rf"(^|\s)--{re.escape(name)}(=|\s)", " ".join(words))):
        yield f"the command has --{name} already, and gets it a second time. Remove it there, or write {{{name}}}"
    for flag in (flag for flag in ("--grid", "--metric", "--goal", "--wait", "--dry-run") if flag in words):
        yield f"{flag} stands after the command's first word, so it goes to the program. ct's flags come first"


def slips(parameters: list[Parameter]) -> Iterator[str]:
    """A single value that was surely meant as several."""
    for name, text in (
        (one["path"][0], str(one["values"][0])) for one in parameters if len(one.get("values", ())) == 1
    ):
        if match := re.fullmatch(r"(\d+)[-:](\d+)", text):
            yield f'{name} has the one value "{text}". For a range, write {name}={match[1]}..{match[2]}'
        elif re.fullmatch(r"[-+\d.e]+([ ;]+[-+\d.e]+)+", text):
            yield f'{name} has the one value "{text}". For several, write {name}={re.sub("[ ;]+", ",", text)}'


def _check_name(name: object) -> None:
    if not isinstance(name, str) or not re.fullmatch(bash.NAME, name):
        fix = "Use letters, digits and _ . / -, with no dash first. For another form, write it out, as in -l {lr}"
        raise UsageError(f'"{name!s:.60}" cannot be a name in a grid. {fix}')


def _parameter(name: str, pairs: list[tuple[Any, str]]) -> Parameter:
    if not 0 < len(pairs) <= MOST_JOBS:
        raise UsageError(f"the grid's {name} must have from 1 to {MOST_JOBS:,} values")
    seen: dict[object, str] = {}
    for one, word in pairs:
        if (first := seen.get(identity(one))) is not None:
            same = f", as {first} and {word}. If those are texts, put them in quotes in a sweep file" * (first != word)
            fix = ". Remove one" if first == word else ""
            raise UsageError(f'the grid\'s {name} has the value "{one!s:.60}" twice{same}{fix}')
        seen[identity(one)] = word
    return Parameter(path=[name], values=[one for one, _ in pairs])


def _words(name: str, listed: str) -> list[str]:
    found: list[str] = []
    for at, item in enumerate(_items(listed)):
        if not item and at:
            fix = "Write no space after a comma. An empty text goes first"
            raise UsageError(f'--grid "{name}={listed[:60]}" has a comma with no value after it. {fix}')
        span, width = _span(name, item), _width(item)
        found += [f"{number:0{width}}" for number in span[: MOST_JOBS + 1 - len(found)]] if span else [item]
        if len(found) > MOST_JOBS:
            break
    return found


def _items(listed: str) -> list[str]:
    """A comma parts nothing after a backslash, or between brackets that match."""
    commas: list[int] = []
    brackets: list[tuple[str, int]] = []  # What would close each, and how many commas came before it.
    for match in re.finditer(r"\\,|[][(){},]", listed):
        if match[0] == ",":
            commas.append(match.start())
        elif match[0] in _CLOSERS:
            brackets.append((_CLOSERS[match[0]], len(commas)))
        elif brackets and brackets[-1][0] == match[0]:
            del commas[brackets.pop()[1] :]
    spans = zip([-1, *commas], [*commas, len(listed)], strict=True)
    return [listed[start + 1 : end].strip().replace("\\,", ",") for start, end in spans]


def _span(name: str, item: str) -> range | None:
    if match := _RANGE.fullmatch(item):
        if int(match[1]) > int(match[2]):
            raise UsageError(f"--grid {name}={item} is empty. Put the lower number first: {match[2]}..{match[1]}")
        return range(int(match[1]), int(match[2]) + 1)
    if _LIKE_A_RANGE.fullmatch(item[:100]):
        raise UsageError(f'in --grid {name}, "{item}" is no range. Write two whole numbers, as in 0..4, or each value')
    return None


def _width(item: str) -> int:
    """As in bash, 08..10 keeps its zeros."""
    ends = item.split("..")
    return max(map(len, ends)) if any(re.match(r"-?0\d", end) for end in ends) else 0


def _plain(name: str, one: Any) -> Any:
    one = one.tolist() if hasattr(one, "tolist") else one  # NumPy's.
    if isinstance(one, Mapping):
        return {str(key): _plain(name, inner) for key, inner in one.items()}
    if isinstance(one, list | tuple):
        return [_plain(name, inner) for inner in one]
    expect(f"a value of {name}", one, Real | str | PathLike | None, "a number, text, None, a list or a mapping")
    if isinstance(one, Real) and not isinstance(one, bool):
        return int(one) if isinstance(one, Integral) else float(one)
    if "\0" in str(one):
        raise UsageError(f"a value of {name} has a NUL character, which cannot be passed to a program. Remove it")
    return fspath(one) if isinstance(one, PathLike) else one
