"""Legal YAML that is surely a slip of the pen. A value in quotes is never doubted."""

import json
import re
from collections.abc import Iterator
from itertools import pairwise

from .document import Node

_NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
_WORD = rf"(?:{_NUMBER}|[tT]rue|[fF]alse|null)"
_SEVERAL = re.compile(rf"{_WORD}(?:(?: - |[ ;,\uff0c\u3001]+){_WORD})+[;,]?")
_WITH_COMMAS = re.compile(r"-?\d+,\d+(?:[eE][-+]?\d+)?|-?\d{1,3}(?:,\d{3})+(?:\.\d+)?")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?")
# No list of numbers has such a neighbour: the zeros after the comma would say nothing.
_SURELY_ONE_NUMBER = re.compile(r"-?(?:0|[1-9]\d*)(?:,\d{3})*,0\d+(?:[eE][-+]?\d+)?(?:,\d{3})*(?:\.\d+)?")
_NO_NUMBER = re.compile(
    r"(?:[\d.]+[eE])?[\u2212\u2013][\d.]+(?:[eE].?\d+)?|[\d.]+-[eE]\d+|(?:[\d.]+[*x])?\d+(?:\^|\*\*)-?\d+"
    r"|(?:\d+ ?)?(?:\.\.+|\u2026)(?: ?\d+)|\.\.\.|\u2026"
)
_ONE_NUMBER = "Write a number with a point and no other mark, such as 0.001 or 1000"
_IN_QUOTES = "If it is a name or a version, put it in quotes"

Slip = tuple[list[Node], str]  # The items in doubt, and the fix.


def find(node: Node, name: str, are_choices: bool) -> str | None:
    """One warning for a parameter's `value`, or its `values`."""
    for items, fix in _slips(node, name, are_choices):
        written = "".join(
            (", " if before.end < item.start - 1 else ",") * bool(place) + item.text
            for place, (before, item) in enumerate(pairwise([items[0], *items]))
        )
        read = " and ".join(json.dumps(item.value, ensure_ascii=False)[:60] for item in items[:4])
        what = f"`{written[:60]}`" if written else "an empty item"
        kind = "the text " if isinstance(items[0].value, str) else ""
        return f'{node.file}, line {items[0].line}: in parameter "{name}", {what} is read as {kind}{read}. {fix}'
    return None


def _slips(node: Node, name: str, are_choices: bool) -> Iterator[Slip]:
    if isinstance(node.value, list):
        items = [item for item in node.value if _is_doubted(item)]
        yield from _split_numbers(items, are_choices)
        yield from _split_brackets(items) if node.is_inline else ()
        yield from _merged_numbers(items) if are_choices else ()
        for item in node.value:
            yield from _slips(item, name, False)
        yield from _missing_commas(node, items, are_choices)
        yield from (([item], "Remove it, or write null") for item in items if not item.text)
    elif isinstance(node.value, dict):
        for key, item in node.value.items():
            yield from _slips(item, key, False)
    elif _is_doubted(node) and (fix := _misspelt(node.text, name)):
        yield [node], fix


def _is_doubted(node: Node) -> bool:
    return node.is_bare and len(node.text) < 1000  # Some patterns are slow on more.


def _misspelt(text: str, name: str) -> str | None:
    is_fraction = re.fullmatch(r"-?0,\d+", text) and not re.search(r"(?i)gpu|device|(?<!s)s$", name)  # Not gpus: 0,1.
    if is_fraction or _SURELY_ONE_NUMBER.fullmatch(text) or re.fullmatch(r"-?\d+,\d+[eE][-+]?\d+", text):
        return _ONE_NUMBER
    if _NO_NUMBER.fullmatch(text):
        return "YAML works nothing out. Write each number in full, such as 1e-3, or a range as `min` and `max`"
    is_version = re.fullmatch(r"[1-9]\d*\.\d+0", text) and re.search(r"(?i)version|python", name)
    if is_version or re.fullmatch(r"0\d+|\d{3,}[eE]\d{2,}|\d+[eE]\d{3,}", text):  # Such as 007, or a commit's hash.
        return _IN_QUOTES
    return None


def _split_numbers(items: list[Node], are_choices: bool) -> Iterator[Slip]:
    """[0,5, 1,5]. Spaces after only some commas prove nothing, as in [16,32, 64], unless the order speaks for it."""
    runs: list[list[Node]] = []
    for item in items:
        if type(item.value) in (int, float):
            if not runs or runs[-1][-1].end != item.start - 1:
                runs.append([])
            runs[-1].append(item)
    for run in runs:
        yield from (([*pair], _ONE_NUMBER) for pair in pairwise(run) if _SURELY_ONE_NUMBER.fullmatch(_text([*pair])))
    joined = [run for run in runs if len(run) > 1]
    if not are_choices or len(runs) < 2 or not joined or not all(_WITH_COMMAS.fullmatch(_text(run)) for run in joined):
        return
    read = [item.value for run in runs for item in run]
    meant = [_meant(run) for run in runs]
    has_repeats = len(set(read)) < len(read) and len(set(meant)) == len(meant)
    is_telling = len(joined) > 1 or joined[0][0].value == 0 or _THOUSANDS.fullmatch(_text(joined[0]))
    if has_repeats or (is_telling and meant == sorted(meant) and read not in (sorted(read), sorted(read)[::-1])):
        yield joined[0], _ONE_NUMBER


def _text(run: list[Node]) -> str:
    return ",".join(item.text for item in run)


def _meant(run: list[Node]) -> float:
    text = _text(run)
    return float(text.replace(",", "" if _THOUSANDS.fullmatch(text) else ".")) if run[1:] else run[0].value


def _split_brackets(items: list[Node]) -> Iterator[Slip]:
    first = next((place for place, item in enumerate(items) if item.text.count("(") > item.text.count(")")), len(items))
    for last in range(first + 1, len(items)):
        if ")" in items[last].text:
            yield items[first : last + 1], "YAML has no tuples. Write a list in [ ], or put the text in quotes"


def _merged_numbers(items: list[Node]) -> Iterator[Slip]:
    """Numbers whose last zeros were meant to count."""
    points = [item for item in items if re.fullmatch(r"\d+\.\d+", item.text)]
    texts = {item.text for item in points}
    for item in points:
        whole, part = item.text.split(".")
        # Beside 3.10, nobody writes 3.1 or 3.9 as a fraction.
        if part[1:] and part[0] != "0" and part[-1] == "0" and f"{whole}.{part[:-1]}" in texts:
            yield [item], f"That is the same number as {whole}.{part[:-1]}. {_IN_QUOTES}"
        elif part == "10" and whole != "0" and texts & {f"{whole}.{minor}" for minor in range(6, 10)}:
            yield [item], _IN_QUOTES
    if len(points) > 1 and all(re.fullmatch(r"[1-9]\d{0,2}\.\d00", text) for text in texts):
        yield from (([item], "Write thousands with no point") for item in points if item.value >= 10)


def _missing_commas(node: Node, items: list[Node], are_choices: bool) -> Iterator[Slip]:
    fix = "Put a comma between values" if node.is_inline else 'Give each value a line that starts with "- "'
    fix += ", or put the text in quotes"
    is_alone = len(node.value) == 1
    numbers = sum(not isinstance(item.value, str) for item in items)
    for item in items:
        if re.fullmatch(r"[1-9]\d{0,2}(?: \d{3})*? 000(?: \d{3})*", item.text):
            yield [item], _ONE_NUMBER
        elif _SEVERAL.fullmatch(item.text) and not re.fullmatch(r"[\d,]+", item.text):  # 0,1 may name two GPUs.
            # Among its like, as in [64, 64 64, 64 64 64], it is for the program to split.
            is_odd = numbers == len(node.value) - 1 and (numbers > 1 or "." in item.text)
            yield from [([item], fix)] if is_alone or is_odd or ";" in item.text else []
        elif is_alone and are_choices and node.is_inline and re.fullmatch(r"[\w.-]+(?:;? [\w.-]+)+", item.text):
            yield [item], fix
