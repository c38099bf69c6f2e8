"""Fit the curves of many trials and metrics into a page of bounded size."""

import base64
import json
from array import array
from collections.abc import Mapping
from typing import TypedDict

from ..host.metrics.tracks import thin
from ..queue.manifest import Curves

_MOST_BYTES = 3_500_000
_LEADERS, _POINTS_OF_LEADERS, _POINTS_OF_OTHERS, _POINTS_IN_A_PLOT = 16, 80_000, 500_000, 120_000
_MOST_POINTS, _FEWEST_POINTS = 500, 2


class Packed(TypedDict):
    """By a job's id, a curve or None for each metric.

    A curve is the place of its x values in `steps`, which curves share, and its y values as 32-bit floats in base64.
    """

    steps: list[tuple[float, ...]]
    curves: dict[str, list[tuple[int, str] | None]]


def points(jobs: list[str], metrics: int) -> dict[str, int]:
    """How many points each curve of each job may have. The first jobs are those drawn in colour, and get more."""
    usual = min(_POINTS_OF_OTHERS // max(1, metrics), _POINTS_IN_A_PLOT) // max(1, len(jobs))
    more = max(usual, _POINTS_OF_LEADERS // _LEADERS // max(1, metrics))
    return {job: min(_MOST_POINTS, more if place < _LEADERS else usual) for place, job in enumerate(jobs)}


def pack(found: Mapping[str, Curves], metrics: list[str], most: dict[str, int]) -> Packed:
    """Curves get fewer points than `most` if they share too few of their steps."""
    steps: dict[tuple[float, ...], int] = {}

    def curve(whole: list[list[float]], count: int) -> tuple[int, str]:
        xs, ys = zip(*thin(whole, count), strict=True)
        return steps.setdefault(xs, len(steps)), base64.b64encode(array("f", ys)).decode()

    curves = {
        job: [curve(one[name], most[job]) if one.get(name) else None for name in metrics] for job, one in found.items()
    }
    packed = Packed(steps=list(steps), curves=curves)
    excess = len(json.dumps(packed, separators=(",", ":"))) / _MOST_BYTES
    fewer = {job: max(_FEWEST_POINTS, int(count * 0.9 / excess)) for job, count in most.items()}
    return packed if excess <= 1 or fewer == most else pack(found, metrics, fewer)
