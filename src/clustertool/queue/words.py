"""The settings among a command's words: `--lr 0.1`, `--lr=0.1`, `lr=0.1`, `LR=0.1`, and switches such as `--amp`."""

import re
import shlex
from collections.abc import Sequence
from typing import NamedTuple

_WORD = re.compile(
    r"""(?:\s|\\\n)*(?:\#.*|(\d*[<>][<>&]*|[;&|()]+|"""
    r"""(?:\$\([^()]*\)|'[^']*'|"(?:\\[\s\S]|[^"\\])*"|\\.|[^\s;&|()<>\\])+))"""
)
_OPERATOR = re.compile(r"\d*[<>][<>&]*|[;&|()]+")
_PAIR = re.compile(r"(?:--?|\+\+?)?([^\W\d][\w.@/-]*)=(.*)", re.DOTALL)
_FLAG = re.compile(r"--?([^\W\d][\w.-]*)")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_INTERPRETER = re.compile(r"(.*/)?(python[\d.]*|bash|sh)")
_SCRIPT = re.compile(r".*\.(py|sh)")


class Setting(NamedTuple):
    """It takes up `words[start:end]`. A switch has no `values`, and `--layers 64 32` has two."""

    name: str
    values: list[str]
    start: int
    end: int


def split(text: str) -> list[str]:
    """Bash text, with nothing expanded. Operators such as `&&` and `>` are words too, and comments are not."""
    return [_unquoted(match[1]) for match in _WORD.finditer(text) if match[1]]


def without_output(words: Sequence[str]) -> list[str]:
    """Less each `> FILE` and `| tee FILE`."""
    kept: list[str] = []
    is_file = False
    for word in words:
        is_operator = bool(_OPERATOR.fullmatch(word))
        if is_operator and ">" in word:
            is_file = True
        elif word == "tee" and kept[-1:] in (["|"], ["|&"]):
            kept.pop()
            is_file = True
        elif is_file and not is_operator:
            is_file = word.startswith("-")
        else:
            kept.append(word)
            is_file = False
    return kept


def settings(words: Sequence[str]) -> list[Setting]:
    """In order. A name may come more than once. An interpreter's own flags, as in `python -m train`, are none."""
    found, at = [], 0
    while at < len(words):
        start, at = at, at + 1
        if _INTERPRETER.fullmatch(words[start]):
            while at < len(words) and re.fullmatch(r"-[a-zA-Z]+", words[at]) and words[at][-1] not in "cm":
                at += 1
            at += 2 * (at < len(words) and bool(re.fullmatch(r"-[a-zA-Z]+", words[at])))
        elif pair := _PAIR.fullmatch(words[start]):
            found.append(Setting(pair[1], [pair[2]], start, at))
        elif flag := _FLAG.fullmatch(words[start]):
            at += at < len(words) and _is_value(words[at], words[:start])
            while at < len(words) and _NUMBER.fullmatch(words[at - 1]) and _NUMBER.fullmatch(words[at]):
                at += 1
            found.append(Setting(flag[1], list(words[start + 1 : at]), start, at))
    return found


def _is_value(word: str, before: Sequence[str]) -> bool:
    """Of the word after a flag. In `torchrun --standalone train.py` it is the program, and in `--set a=1` a setting."""
    if _SCRIPT.fullmatch(word):
        return any(_SCRIPT.fullmatch(one) or one == "-m" for one in before)
    return word != "--" and not any(form.fullmatch(word) for form in (_FLAG, _PAIR, _OPERATOR))


def _unquoted(word: str) -> str:
    if not any(mark in word for mark in "'\"\\"):
        return word
    try:
        return " ".join(shlex.split(word))
    except ValueError:
        return word
