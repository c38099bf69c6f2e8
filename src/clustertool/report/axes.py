"""The axes of parallel coordinates. Heights go from 0 to 1."""

import math
import statistics
from typing import Any, NamedTuple

from ..sweep.grid import identity
from .values import ABSENT, finite, in_order, short

_MOST_TICKS = 12
_FEW = 8
_CLOSEST_TICKS = 0.075  # Room for a finger.


class Axis(NamedTuple):
    """`scale` is linear, log or categorical. A trial that has no value has no height."""

    scale: str
    heights: list[float | None]
    ticks: list[tuple[float, str]]


def axis(values: list[Any], is_setting: bool = False) -> Axis:
    """A setting with few values has a tick for each, at even distances if they would crowd."""
    present = [value for value in values if value is not ABSENT]
    if not present or any(isinstance(value, str) or finite(value) is None for value in present):
        return _categorical(values, present)
    distinct = sorted(set(present))
    is_log = _is_logarithmic(distinct)

    def stretch(value: float) -> float:
        return math.log10(value) if is_log else value / 2  # Halved, no difference can overflow.

    low, high = stretch(distinct[0]), stretch(distinct[-1])
    if low == high:
        return _categorical(values, present)

    def height(value: float) -> float:
        return round((stretch(value) - low) / (high - low), 4)

    marks = distinct if len(distinct) <= _FEW else _round_marks(distinct[0], distinct[-1], is_log)
    ticks = [(0.0, _label(distinct[0]))]
    for mark in marks:
        if ticks[-1][0] + _CLOSEST_TICKS <= height(mark) <= 1 - _CLOSEST_TICKS:
            ticks.append((height(mark), _label(mark)))
    if is_setting and len(ticks) + 1 < len(distinct) <= _FEW:
        return _categorical(values, present)
    heights = [None if value is ABSENT else height(value) for value in values]
    return Axis("log" if is_log else "linear", heights, [*ticks, (1.0, _label(distinct[-1]))])


def _categorical(values: list[Any], present: list[Any]) -> Axis:
    kinds = in_order({identity(value): value for value in present}.values(), lambda value: value)
    heights = {identity(value): round((place + 0.5) / len(kinds), 4) for place, value in enumerate(kinds)}
    ticks = [(heights[identity(value)], short(value)) for value in kinds[:: math.ceil(len(kinds) / _MOST_TICKS) or 1]]
    return Axis("categorical", [heights.get(identity(value)) for value in values], ticks)


def _is_logarithmic(distinct: list[float]) -> bool:
    """Whether a log scale brings the median nearer to the middle, by enough to be worth it."""
    low, high = distinct[0], distinct[-1]
    if low <= 0 or high < 8 * low or len(distinct) < 3:
        return False
    logs = [math.log(value) for value in distinct]
    straight = (statistics.median(value / 2 for value in distinct) * 2 - low) / (high - low)
    bent = (statistics.median(logs) - logs[0]) / (logs[-1] - logs[0])
    return abs(bent - 0.5) + 0.05 < abs(straight - 0.5)


def _round_marks(low: float, high: float, is_log: bool) -> list[float]:
    if is_log:
        powers = range(math.floor(math.log10(low)), math.floor(math.log10(high)) + 1)
        factors = (1, 2, 5) if len(powers) < 4 else (1,)
        marks = [float(f"{factor}e{power}") for power in powers[:: len(powers) // 9 + 1] for factor in factors]
        return [mark for mark in marks if low < mark < high]
    rough = high / 6 - low / 6
    if rough < 1e-300:
        return []
    unit = 10.0 ** math.floor(math.log10(rough))
    step = next((factor * unit for factor in (1, 2, 5) if factor * unit >= rough), 10 * unit)
    return [count * step for count in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _label(value: float) -> str:
    return f"{value:.0f}" if value == int(value) and abs(value) < 1e7 else f"{value:.4g}"
