"""The language of `--where`: a name, a comparison and a value."""

import operator
import re
from collections.abc import Collection
from typing import Any, NamedTuple

from ..errors import UsageError
from .values import ABSENT, exact, number, short

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_REST = r"\s*(==|!=|<=|>=|=|<|>)\s*(.*?)\s*"
_SPELLINGS = {"true": True, "false": False, "none": None, "null": None}


class Condition(NamedTuple):
    name: str
    sign: str
    wanted: str

    def holds(self, value: Any) -> bool:
        """A trial that lacks the value meets no condition."""
        if value is ABSENT:
            return False
        if self.sign not in _ORDERS:
            return self._equals(value) != (self.sign == "!=")
        found, limit = number(value), number(self.wanted)
        return found is not None and limit is not None and bool(_ORDERS[self.sign](found, limit))

    def check(self, values: list[Any]) -> None:
        """Refuse what can only be a slip, such as `lr=<0.1`."""
        if self.wanted not in values and re.search(r"(,| and |&&)\s*[^\W\d][^\s=<>!]*\s*[=<>!]", self.wanted):
            raise UsageError(f"--where {''.join(self)}: give each condition a --where of its own")
        present = [value for value in values if value is not ABSENT]
        is_numeric = bool(present) and all(type(value) in (int, float) for value in present)
        if number(self.wanted) is None and (self.sign in _ORDERS or (is_numeric and self.wanted.lower() != "nan")):
            raise UsageError(f'--where {"".join(self)}: "{self.wanted}" is not a number')

    def _equals(self, value: Any) -> bool:
        if value is None or isinstance(value, bool):
            return _SPELLINGS.get(self.wanted.lower(), ABSENT) is value
        if isinstance(value, list | dict):
            return exact(value).replace(" ", "") == self.wanted.replace(" ", "")
        if isinstance(value, str):
            return value == self.wanted
        wanted = number(self.wanted)
        # The table rounds, and people copy from it.
        return short(value) == self.wanted.lower() or (wanted is not None and wanted == value)


def parse(text: str, names: Collection[str]) -> Condition:
    """A known name may itself hold a comparison's sign."""
    known = sorted((name for name in names if text.lstrip().startswith(name)), key=len, reverse=True)
    for name in [*map(re.escape, known), r"[^\s=<>!].*?"]:
        if match := re.fullmatch(rf"\s*({name}){_REST}", text, re.DOTALL):
            return Condition(*match.groups())
    raise UsageError(f"cannot read --where {text!r}. Write it in quotes, as 'lr<0.01', with one of = != < <= > >=")
