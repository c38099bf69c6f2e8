"""Tables in aligned columns."""

import os
import sys
import unicodedata
from collections.abc import Sequence

from .console import coloured, plain


def print_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Columns with nothing in them are left out. On a terminal, a command is cut to fit."""
    kept = [column for column in range(len(headings)) if any(row[column] for row in rows)]
    lines = [[plain(row[column]) for column in kept] for row in [headings, *rows]]
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
    names = [headings[column] for column in kept]
    room, is_plain = None, not sys.stdout.isatty()
    if sys.stdout.isatty() and names[-1:] == ["COMMAND"]:
        room = max(20, (os.get_terminal_size().columns or 80) - sum(widths[:-1]) - 2 * len(widths))
    for line in lines:
        if room and len(line[-1]) > room and not line[-1][0].isdigit():  # A sweep's counts are worth a second line.
            line[-1] = line[-1][: room // 3] + "..." + line[-1][room // 3 + 3 - room :]
        if is_plain and "".join(line).isascii():
            print("  ".join(map(str.ljust, line, widths)).rstrip())
            continue
        cells = [
            (coloured(cell) if name == "STATE" else cell) + " " * (width - _width(cell))
            for name, cell, width in zip(names, line, widths, strict=True)
        ]
        print("  ".join(cells).rstrip())


def span(seconds: float) -> str:
    whole = max(0, int(seconds))
    if whole < 60:
        return f"{whole}s"
    if whole < 3600:
        return f"{whole // 60}m{whole % 60:02}s"
    return f"{whole // 3600}h{whole // 60 % 60:02}m" if whole < 86400 else f"{whole // 86400}d{whole // 3600 % 24:02}h"


def size(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.1f} TB"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(one) else 1 + (unicodedata.east_asian_width(one) in "WF") for one in text)
