"""Values in the grammar of Hydra's overrides.

Where Python's `str` already gives what Hydra needs, the spelling is the same, since Hydra may name folders after it.
"""

import re
from typing import Any, List

_LETTER = r"[-\w/+.$%*@?|]"
_BARE = re.compile(rf"(?:{_LETTER}|[: \t]|\\(?![\\ \t:])|\$\{{[^{{}}]+\}})*", re.ASCII)
_DIGITS = r"[0-9](?:_?[0-9])*"
_WHOLE = r"(?:0|[1-9](?:_?[0-9])*)"
SCALAR = re.compile(
    rf"(?i)[-+]?(?:(?:{_WHOLE}\.?|{_WHOLE}?\.{_DIGITS})(?:e[-+]?{_DIGITS})?|inf|nan)|true|false|null", re.ASCII
)

# A text's shape keeps its punctuation. `v` is a finished value, `w` a piece of a word, `i` an interpolation, `f` a
# function, and `x` all from the first character that Hydra refuses.
_TOKEN = re.compile(
    r"""(?P<v>'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")|(?P<i>\$\{[^{}]+\})|(?P<_>[ \t]+)"""
    r"|(?P<f>\b(?:int|float|str|bool|json_str|extend_list|choice|range|interval|glob|sort|shuffle|tag)(?= *\())"
    rf"|(?P<w>\\[\\()\[\]{{}}:=, \t]?|{_LETTER})|[\[\]{{}}():=,]|(?P<x>.+)",
    re.ASCII | re.DOTALL,
)
_ONE = r"(?:v|[wi:]+)"
_GROUP = re.compile(
    rf"\[(?:{_ONE}(?:,{_ONE})*)?\]|\{{(?:w+:{_ONE}(?:,w+:{_ONE})*)?\}}|f\((?:w+=)?{_ONE}(?:,(?:w+=)?{_ONE})*\)"
)
_DEEPEST = 10


def spell(value: Any, is_multirun: bool = False) -> str:
    """A text that is in Hydra's syntax is left for Hydra to read: people write "[1,2]" and "'a,b'" on purpose."""
    if not isinstance(value, str):
        return _exactly(value)
    is_bare = value == value.strip() and _BARE.fullmatch(value)
    return value if is_bare or is_syntax(value, is_multirun) else quoted(value)


def is_syntax(text: str, is_multirun: bool = False) -> bool:
    """Whether Hydra takes this text, and for something else than that text."""
    if _BARE.fullmatch(text.replace("\\\\", "/")):  # Nobody doubles a backslash for Hydra, which takes a single one.
        return bool(SCALAR.fullmatch(text))
    shape = _TOKEN.sub(lambda match: match.lastgroup or match[0], text)
    shape = re.sub(r"(?<![wi:])_$", "x", shape).replace("_", "")  # Only a word may have spaces after it.
    for _ in range(_DEEPEST):
        shape = _GROUP.sub("v", shape)
    return bool(re.fullmatch(rf"{_ONE}(?:,{_ONE})*" if is_multirun else _ONE, shape))


def is_multirun(template: List[str]) -> bool:
    """There, "1,2" is a sweep of Hydra's own. Python's -m has a module after it."""
    line = " ".join(["", *template])
    return bool(re.search(r" (?:--multirun|hydra\.mode=MULTIRUN|-m(?! (?:[\w.]+|\${program})(?: |$)))(?: |$)", line))


def quoted(text: str) -> str:
    mark = '"' if "'" in text and '"' not in text else "'"
    # Only the backslashes before a quote, the last one too, are escapes.
    return mark + re.sub(rf"(?<!\\)(\\*)(?={mark}|\Z)", r"\1\1", text).replace(mark, "\\" + mark) + mark


def _exactly(value: Any) -> str:
    if isinstance(value, dict):
        keys = (re.sub(r"[\\()\[\]{}:=, \t]", r"\\\g<0>", key) for key in value)  # A key takes no quotes.
        return "{" + ", ".join(f"{key}: {_exactly(one)}" for key, one in zip(keys, value.values())) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_exactly, value)) + "]"
    if isinstance(value, str):
        return quoted(value)
    return "null" if value is None else str(value)
