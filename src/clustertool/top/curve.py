"""A metric's curve, in the screen's colours."""

from collections.abc import Sequence

from ..report import drawing
from .lines import GREY, STATE_STYLES, Line


def lines(points: Sequence[tuple[float, float]], width: int, height: int) -> list[Line]:
    return [[(labels, GREY), (dots, STATE_STYLES["running"])] for labels, dots in drawing.lines(points, width, height)]
