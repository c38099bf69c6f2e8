"""Read YAML into nodes that know their line, safely."""

import re
import unicodedata
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn, TypeVar

from ruamel.yaml import YAML, nodes
from ruamel.yaml.composer import Composer
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from ..config.text import read_text
from ..errors import FileError, suggestion

# The YAML parser takes about a second for this much.
_MOST_KB, _MOST_ITEMS, _DEEPEST = 1_000, 120_000, 40
_SHORTEN = "Give a long list as `min` and `max`, such as the line numbers of a file that the program reads"
_TAG = "tag:yaml.org,2002:"

Word = TypeVar("Word", bound=str)


class Node(NamedTuple):
    """`value` is a scalar, a list of nodes or a dict of nodes. `text` is a scalar as it was written.

    A scalar `is_bare` without quotes, and lies from `start` to `end`. A list `is_inline` in [ ].
    """

    value: Any
    file: str
    line: int
    text: str = ""
    is_bare: bool = False
    start: int = 0
    end: int = 0
    is_inline: bool = False

    def fail(self, problem: str) -> NoReturn:
        raise FileError(self.file, self.line, problem)

    def plain(self) -> Any:
        if isinstance(self.value, list):
            return [item.plain() for item in self.value]
        if isinstance(self.value, dict):
            return {key: item.plain() for key, item in self.value.items()}
        return self.value

    def keywords(self, known: tuple[str, ...], what: str) -> dict[str, "Node"]:
        """The members of a mapping whose keys are ours, in any letter case."""
        if not isinstance(self.value, dict):
            self.fail(f"{what} must be a mapping with keys such as `{known[0]}:`. Check the indentation")
        by_lower = {key.lower(): key for key in known}
        found: dict[str, Node] = {}
        for written, node in self.value.items():
            key = by_lower.get(_keyword(written), "")
            if not key:
                node.fail(f'unknown key "{written}" in {what}. {suggestion(written, known)}')
            if key in found:
                node.fail(f'"{written}" is already set on line {found[key].line}. Keep one of the two')
            found[key] = node
        return found

    def word(self, choices: tuple[Word, ...], what: str) -> Word:
        word = _keyword(self.text)
        if word not in choices:
            self.fail(f'unknown {what} "{self.text}". {suggestion(word, choices)}')
        return choices[choices.index(word)]

    def string(self, what: str) -> str:
        if self.value is None or isinstance(self.value, list | dict):
            self.fail(f"{what} must be one piece of text")
        return self.text


def load(path: str, notify: Callable[[str], None]) -> Node:
    text = _with_plain_indentation(read_text(path, path, notify, _MOST_KB, _SHORTEN))
    if text.count(",") > 2 * _MOST_ITEMS:  # The parser would take seconds to get that far.
        raise FileError(path, None, f"it passes the limit of {_MOST_ITEMS:,} keys and values. {_SHORTEN}")
    yaml = YAML(typ="safe", pure=True)
    yaml.Composer = _Composer
    yaml.composer.budget = _Budget(path, f". {_SHORTEN}")
    try:
        documents = [root for root in yaml.compose_all(text) if root.value != ""]
        if not documents:
            raise FileError(path, None, "it is empty. A sweep file needs `program`, `method` and `parameters`")
        if len(documents) > 1:
            raise FileError(
                path, documents[1].start_mark.line + 1, "a second document starts here. Keep one sweep a file"
            )
        return _Builder(path, yaml).build(documents[0], documents[0].start_mark.line + 1)
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        line = text.split("\n")[mark.line] if mark and mark.line <= text.count("\n") else ""
        advice = "Indent with spaces, not tabs" if "\t" in line else "Check the indentation, brackets and quotes"
        if "${" in line and "[" in line:
            advice = 'Inside [ ], a macro needs quotes: "${args}"'
        begun = f" in what starts on line {error.context_mark.line + 1}" if error.context_mark else ""
        raise FileError(
            path, mark.line + 1 if mark else None, f"not valid YAML: {error.problem}{begun}. {advice}"
        ) from None
    except (YAMLError, AssertionError) as error:
        raise FileError(path, None, f"not valid YAML: {str(error).splitlines()[0]}. Remove that") from None


def _with_plain_indentation(text: str) -> str:
    """Text pasted from a web page has no-break spaces. Tabs are clear enough unless they mix with spaces."""
    text = re.sub(r"(?m)^[ \xa0]+|(?<=[:-])\xa0", lambda match: " " * len(match[0]), text)
    if re.search(r"(?m)^\t* +[^\s#]", text):
        return text
    return re.sub(r"(?m)^\t+", lambda match: "  " * len(match[0]), text)


def _keyword(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().lower()


class _Budget:
    """Refuses a file as soon as it passes a limit, long before all of it is parsed or expanded."""

    def __init__(self, file: str, advice: str) -> None:
        self._file, self._advice = file, advice
        self._items = self._characters = 0

    def spend(self, line: int, depth: int, characters: int = 0) -> None:
        self._items += 1
        self._characters += characters
        if depth > _DEEPEST:
            problem = f"this nests too deeply, past {_DEEPEST} levels, or contains itself. Write the values out"
            raise FileError(self._file, line, problem)
        if self._items > _MOST_ITEMS or self._characters > _MOST_KB * 1000:
            limit = f"{_MOST_ITEMS:,} keys and values" if self._items > _MOST_ITEMS else f"{_MOST_KB:,} kB"
            raise FileError(self._file, line, f"here the file passes the limit of {limit}{self._advice}")


class _Composer(Composer):
    budget: _Budget
    _depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.budget.spend(self.parser.peek_event().start_mark.line + 1, self._depth)
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node


class _Builder:
    def __init__(self, file: str, yaml: YAML) -> None:
        self._file, self._yaml = file, yaml
        self._budget = _Budget(file, ", once its aliases are expanded. Use fewer aliases, or alias less")

    def build(self, node: nodes.Node, line: int, depth: int = 0) -> Node:
        self._budget.spend(line, depth, len(node.value) if isinstance(node, nodes.ScalarNode) else 0)
        kind = str(node.tag).removeprefix(_TAG)
        if kind not in ("map", "seq", "str", "int", "float", "bool", "null", "timestamp", "value", "merge"):
            raise FileError(
                self._file, line, f"the tag {node.tag} has no meaning here. Remove it, or put the text in quotes"
            )
        if isinstance(node, nodes.SequenceNode):
            items = [self.build(item, item.start_mark.line + 1, depth + 1) for item in node.value]
            return Node(items, self._file, line, is_inline=bool(node.flow_style))
        if isinstance(node, nodes.MappingNode):
            return Node(self._members(node, depth + 1), self._file, line)
        if "\0" in node.value:
            raise FileError(self._file, line, "a NUL character cannot be passed to a program. Remove it")
        try:
            # A date stays text, since it is going to be an argument.
            value = (
                self._yaml.constructor.construct_object(node)
                if kind in ("int", "float", "bool", "null")
                else _text(node.value)
            )
        except (ValueError, KeyError, IndexError):
            problem = f'"{node.value[:60]}" cannot be read as {kind}. Put it in quotes'
            raise FileError(self._file, line, problem) from None
        text, start, end = value if isinstance(value, str) else node.value, node.start_mark.index, node.end_mark.index
        return Node(value, self._file, line, text, isinstance(node, nodes.ScalarNode) and not node.style, start, end)

    def _members(self, node: nodes.MappingNode, depth: int) -> dict[str, Node]:
        inherited: dict[str, Node] = {}
        members: dict[str, Node] = {}
        for key_node, value_node in node.value:
            line = key_node.start_mark.line + 1
            key, value = self.build(key_node, line, depth), self.build(value_node, line, depth)
            if str(key_node.tag) == _TAG + "merge":
                for source in value.value if isinstance(value.value, list) else [value]:
                    if not isinstance(source.value, dict):
                        source.fail("`<<` takes an alias of a mapping")
                    inherited = {**source.value, **inherited}
            elif isinstance(key.value, list | dict):
                key.fail("a key must be a name. If these brackets are part of a text, put it in quotes")
            elif key.text in members:
                key.fail(f'"{key.text}" is already set on line {members[key.text].line}. Keep one of the two')
            else:
                members[key.text] = value
        return {**inherited, **members}


def _text(value: str) -> str:
    """JSON writes an emoji as two escapes, which YAML leaves apart."""
    return value.encode("utf-16", "surrogatepass").decode("utf-16")
