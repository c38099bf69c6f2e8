"""A curve in Braille dots, for a terminal."""

import math
from collections.abc import Sequence
from itertools import pairwise


def lines(points: Sequence[tuple[float, float]], width: int, height: int) -> list[tuple[str, str]]:
    """Each line's labels, and its dots. A value that is not finite leaves a gap."""
    import plotille  # type: ignore[import-untyped]

    values = [y for _, y in points if math.isfinite(y)]
    if not values:
        return [("no finite values", "")]
    first, last = min(x for x, _ in points), max(x for x, _ in points)
    low, high = min(values), max(values)
    digits = next((count for count in range(4, 17) if f"{low:.{count}g}" != f"{high:.{count}g}"), 4)
    labels = {height - 2: f"{low:.{digits}g}", 0: f"{high:.{digits}g}"}
    indent = max(map(len, labels.values()))
    columns, rows = width - indent - 1, height - 1
    if columns < 2 or rows < 1:
        return []
    canvas = plotille.Canvas(columns, rows, xmax=2 * columns, ymax=4 * rows)
    dots = [
        (_scale(x, first, last, 2 * columns), _scale(y, low, high, 4 * rows)) if math.isfinite(y) else None
        for x, y in points
    ]
    for before, dot in pairwise([None, *dots]):
        if dot:
            canvas.line(*(before or dot), *dot)
    drawn = canvas.plot(linesep="\n").replace("\u2800", " ").split("\n")
    steps = f"{'':{indent}} {first:<{columns // 2},.10g}{last:>{columns - columns // 2},.10g}"
    return [*((f"{labels.get(row, ''):>{indent}}│", text) for row, text in enumerate(drawn)), (steps, "")]


def _scale(value: float, low: float, high: float, steps: int) -> int:
    # Halved, since the span of two finite numbers may not be finite.
    span = high / 2 - low / 2
    return max(0, min(steps - 1, round((value / 2 - low / 2) / span * (steps - 1)))) if span else steps // 2
