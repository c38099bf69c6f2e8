"""Parameters and metrics, which may be any JSON, as numbers, as text and in order."""

import json
import math
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

Item = TypeVar("Item")

ABSENT: Any = object()  # None is a value that a parameter may have.


def number(value: Any) -> float | None:
    """Whole numbers stay exact, since seeds can be longer than a float."""
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    try:
        found = int(value) if isinstance(value, str) and value.isdecimal() else value
        return None if math.isnan(float(found)) else float(found) if isinstance(found, str) else found
    except (ValueError, OverflowError):
        return None


def finite(value: Any) -> float | None:
    found = number(value)
    return found if found is not None and math.isfinite(found) else None


def exact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else str(value)


def short(value: Any) -> str:
    return "-" if value is ABSENT else f"{value:.6g}" if isinstance(value, float) else exact(value)


def in_order(items: Iterable[Item], value_of: Callable[[Item], Any], reverse: bool = False) -> list[Item]:
    """Numbers, then text. Items with no value come last either way, and ties keep their order."""
    keyed, rest = [], []
    for item in items:
        value = value_of(item)
        if value is ABSENT or value is None or value != value:
            rest.append(item)
        else:
            found = number(value)
            keyed.append(((1, 0, exact(value)) if found is None else (0, found, ""), item))
    return [item for _, item in sorted(keyed, key=lambda pair: pair[0], reverse=reverse)] + rest
