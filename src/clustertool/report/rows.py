"""A sheet with every column, for CSV and the API."""

from typing import Any

from .sheet import FIGURES, Sheet

_FIRST = FIGURES.index("diverged")  # The figures that stand before the parameters.


def table(sheet: Sheet) -> list[list[Any]]:
    """The headings, and then a row for each trial or group."""
    if not sheet.over:
        rows = ([sheet.value(job, column, None) for column in sheet.columns.values()] for job in sheet.trials)
        return [list(sheet.columns), *rows]
    keys = [key for key in sheet.params if key not in sheet.over]
    later = [*FIGURES[_FIRST:], *(f"{figure}({name})" for name in sheet.named[1:] for figure in FIGURES[:3])]
    headings = [*FIGURES[:_FIRST], *(f"param.{key}" if key in (*FIGURES, *later) else key for key in keys), *later]
    found: list[list[Any]] = [headings]
    for group in sheet.groups:
        figures: list[Any] = list(group.figures().values())
        further = [one for other in sheet.further(group).values() for one in list(other.figures().values())[:3]]
        found.append([*figures[:_FIRST], *map(group.params.get, keys), *figures[_FIRST:], *further])
    return found
