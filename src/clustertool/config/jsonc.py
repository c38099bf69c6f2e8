"""JSON with comments and trailing commas, parsed into nodes that know their line."""

import json
import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from ..errors import FileError
from .text import read_text

_SKIP = re.compile(r"(?:\s+|//[^\n]*|#[^\n]*|/\*.*?\*/)*", re.DOTALL)
_SKIP_AS_VS_CODE = re.compile(r"(?:\s+|//[^\n]*|/\*.*?\*/)*", re.DOTALL)
_SCALAR = re.compile(r'"(?:[^"\\\n]|\\.)*"|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]?\d+)?|(?i:true|false|null)\b')
_DEEPEST = 50
# Every verb reads the config, and each pattern in it is compiled and tried on each file of the project.
_MOST_KB, _MOST_VALUES = 200, 5_000
_SHORTEN = 'Shorten its longest list. In "sync.exclude", one folder or a pattern such as "*.ckpt" covers many files'


class Node(NamedTuple):
    """`value` is a scalar, a list of nodes, or a dict of nodes. In an object, `line` is that of the key.

    `text[start:end]` is the source of the value.
    """

    value: Any
    line: int
    start: int = 0
    end: int = 0


def read_config(path: str, shown: str, notify: Callable[[str], None]) -> Node:
    return parse(read_text(path, shown, notify, _MOST_KB, _SHORTEN), shown)


def parse(text: str, file: str, *, as_vs_code: bool = False) -> Node:
    """A file with nothing but comments is an empty object, with no source.

    VS Code takes neither `#` comments nor `True`, and lets the last of two equal keys win.
    """
    parser = _Parser(text, file, as_vs_code)
    if not parser.peek():
        return Node({}, 1)
    node = parser.value(0)
    if parser.peek():
        parser.fail("there is more text after the final bracket. Remove it, or check the brackets above")
    return node


class _Parser:
    def __init__(self, text: str, file: str, as_vs_code: bool) -> None:
        self._text, self._file, self._at, self._line = text, file, 0, 1
        self._as_vs_code = as_vs_code
        self._room = math.inf if as_vs_code else _MOST_VALUES

    def peek(self) -> str:
        skipped = (_SKIP_AS_VS_CODE if self._as_vs_code else _SKIP).match(self._text, self._at)
        assert skipped
        self._at, self._line = skipped.end(), self._line + skipped[0].count("\n")
        if self._text.startswith("#", self._at):
            self.fail('VS Code does not take "#" comments. Start the comment with //')
        return self._text[self._at : self._at + 1]

    def fail(self, problem: str, line: int | None = None) -> NoReturn:
        raise FileError(self._file, line or self._line, problem)

    def value(self, depth: int) -> Node:
        first, line, start = self.peek(), self._line, self._at
        if depth > _DEEPEST:
            self.fail(f"the brackets nest too deeply, past {_DEEPEST} levels. Check that this is the right file")
        self._room -= 1
        if self._room < 0:
            self.fail(f"here the file passes the limit of {_MOST_VALUES:,} values. {_SHORTEN}")
        if first == "[":
            return Node([node for _, node in self._items("]", depth)], line, start, self._at)
        if first == "{":
            members: dict[str, Node] = {}
            for key, node in self._items("}", depth):
                if key in members and not self._as_vs_code:
                    self.fail(f'"{key}" is already set on line {members[key].line}. Keep one of the two', node.line)
                members[key] = node
            return Node(members, line, start, self._at)
        return Node(self._scalar("a value"), line, start, self._at)

    def _items(self, closer: str, depth: int) -> list[tuple[str, Node]]:
        opened = self._line
        self._at += 1
        items = []
        while self.peek() not in (closer, ""):
            key, line = "", self._line
            if closer == "}":
                key = self._scalar("a key")
                if not isinstance(key, str) or self.peek() != ":":
                    self.fail('expected a key in double quotes and then a colon, as in "hosts":', line)
                self._at += 1
            items.append((key, self.value(depth + 1)._replace(line=line)))
            ended = self._line
            if self.peek() == ",":
                self._at += 1
            elif self.peek() not in (closer, ""):
                self.fail(f'expected "," or "{closer}" after this value. Is a comma missing?', ended)
        if not self.peek():
            self.fail(f'the bracket that opens here is never closed. Add "{closer}"', opened)
        self._at += 1
        return items

    def _scalar(self, wanted: str) -> Any:
        match = _SCALAR.match(self._text, self._at)
        if not match:
            # Show one character only: the rest of the line may be a secret.
            found = repr(self.peek()) if self.peek() else "the end of the file"
            self.fail(f'expected {wanted}, found {found}. Text stands between straight double quotes, "like this"')
        if self._as_vs_code and match[0].isalpha() and not match[0].islower():
            self.fail(f"VS Code does not take {match[0]}. Write {match[0].lower()}")
        self._at = match.end()
        try:
            return json.loads(match[0] if match[0][0] == '"' else match[0].lower(), strict=False)
        except ValueError:
            self.fail("this text has a bad escape. Write a backslash as \\\\")
