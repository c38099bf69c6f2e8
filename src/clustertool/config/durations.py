"""Lengths of time, as users type them."""

import re

from ..errors import UsageError

_MOST_DAYS = 10**6
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def read(text: str, may_be_bare: bool = False) -> float:
    """`hh:mm:ss`, `d-hh:mm:ss`, or `90s`, `30m`, `4h`, `2d` and sums such as `1h30m`. A bare number is in seconds."""
    seconds = float(text) if may_be_bare and re.fullmatch(r"\d+(\.\d+)?", text) else _with_units(text)
    if seconds > _MOST_DAYS * _SECONDS["d"]:
        raise UsageError(f"{text[:30]} is above the limit of {_MOST_DAYS:,} days")
    return seconds


def _with_units(text: str) -> float:
    if match := re.fullmatch(r"(?:(\d+)-)?(\d+):([0-5]?\d):([0-5]?\d)", text):
        return sum(float(part or 0) * unit for part, unit in zip(match.groups(), (86400, 3600, 60, 1), strict=True))
    if re.fullmatch(r"(?i)(\d+(\.\d+)?[smhd])+", text):
        return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(r"([\d.]+)([smhd])", text.lower()))
    if match := re.fullmatch(r"(\d+):(\d\d)", text):
        raise UsageError(
            f'"{text}" is ambiguous. Write {match[1]}h{match[2]}m for hours and minutes, or {match[1]}m{match[2]}s'
        )
    raise UsageError(f'"{text}" is not a duration. Write hh:mm:ss, d-hh:mm:ss, or 90s, 30m, 4h, 2d')
