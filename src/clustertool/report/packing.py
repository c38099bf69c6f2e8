"""Fit the curves of many trials and metrics into a page of bounded size."""

import base64
import json
from array import array
from collections.abc import Mapping
from typing import TypedDict

from ..queue.manifest import Curves

_MOST_BYTES = 3_500_000
_POINTS_OF_FIRST, _POINTS_OF_OTHERS = 120_000, 480_000
_MOST_POINTS, _FEWEST_POINTS = 500, 2


class Packed(TypedDict):
    """By a job's id, a curve or None for each metric.

    A curve is the place of its x values in `steps`, which curves share, and its y values as 32-bit floats in base64.
    """

    steps: list[tuple[float, ...]]
    curves: dict[str, list[tuple[int, str] | None]]


def points(metrics: list[str], trials: int) -> dict[str, int]:
    """How many points a curve of each metric may have. The first metric gets the most."""
    shares = [_POINTS_OF_OTHERS // (len(metrics) - 1) if place else _POINTS_OF_FIRST for place in range(len(metrics))]
    most = [min(share, _POINTS_OF_FIRST) // max(1, trials) for share in shares]
    return {name: max(_FEWEST_POINTS, min(_MOST_POINTS, one)) for name, one in zip(metrics, most, strict=True)}


def pack(found: Mapping[str, Curves], most: dict[str, int]) -> Packed:
    """Curves get fewer points than `most` if they share too few of their steps."""
    steps: dict[tuple[float, ...], int] = {}

    def curve(whole: list[list[float]], count: int) -> tuple[int, str]:
        if len(whole) > count:
            whole = [whole[place * (len(whole) - 1) // (count - 1)] for place in range(count)]
        xs, ys = zip(*whole, strict=True)
        return steps.setdefault(xs, len(steps)), base64.b64encode(array("f", ys)).decode()

    curves = {
        job: [curve(one[name], count) if one.get(name) else None for name, count in most.items()]
        for job, one in found.items()
    }
    packed = Packed(steps=list(steps), curves=curves)
    excess = len(json.dumps(packed, separators=(",", ":"))) / _MOST_BYTES
    fewer = {name: max(_FEWEST_POINTS, int(count * 0.9 / excess)) for name, count in most.items()}
    return packed if excess <= 1 or fewer == most else pack(found, fewer)
