"""A pane that draws only the lines in view, and redraws only those that changed. All text passes through it."""

import re
import textwrap
from collections.abc import Callable

from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual.geometry import Region, Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

Line = list[tuple[str, str]]  # Pieces of text, each with a style of Rich's.

GREY = "#808080"
STATE_STYLES = {
    **dict.fromkeys(("succeeded", "free"), "#5fd75f"),
    **dict.fromkeys(("failed", "lost", "busy"), "#ff6b6b"),
    **dict.fromkeys(("running", "leased"), "#5fd7d7"),
    **dict.fromkeys(("queued", "paused", "unknown"), "#e5c07b"),
}


def spelled(text: str) -> str:
    """With control characters as Python would write them."""
    return re.sub(r"[^ -~]", lambda found: found[0] if found[0].isprintable() else ascii(found[0])[1:-1], text)


def greyed(line: Line) -> Line:
    return [(text, GREY) for text, _ in line]


def remark(text: str, width: int) -> list[Line]:
    """What ct itself says."""
    return [[(part, STATE_STYLES["queued"])] for part in textwrap.wrap(spelled(text), max(1, width))]


class Lines(ScrollView, can_focus=True):
    DEFAULT_CSS = """
    Lines { overflow: hidden auto; scrollbar-size-vertical: 1; }
    """

    def __init__(self, id: str) -> None:
        super().__init__(id=id)
        self.count = 0
        self.line_at: Callable[[int], Line] = lambda _: []
        self._drawn: dict[int, Line] = {}
        self._shown_title = ""

    @property
    def room(self) -> int:
        """The columns beside a scroll bar."""
        return max(1, self.size.width - 1)

    def show(self, lines: list[Line]) -> None:
        self.show_lazily(len(lines), lines.__getitem__)

    def show_lazily(self, count: int, line_at: Callable[[int], Line]) -> None:
        self.count, self.line_at = count, line_at
        self.virtual_size = Size(1, count)
        for y in range(self.size.height):
            if self._drawn.get(y) != self._line(y):
                self.refresh(Region(0, y, self.size.width, 1))

    def set_title(self, title: str) -> None:
        if title != self._shown_title:
            self._shown_title, self.border_title = title, Text(spelled(title))

    def watch_show_vertical_scrollbar(self) -> None:
        # Textual does not move a bar while it is hidden.
        self.vertical_scrollbar.position = self.scroll_y

    def render_line(self, y: int) -> Strip:
        line = self._drawn[y] = self._line(y)
        base, width = self.rich_style, self.size.width
        segments = [Segment(spelled(text[: 2 * width]), base + Style.parse(style)) for text, style in line]
        return Strip(segments).crop_extend(0, width, base)

    def _line(self, y: int) -> Line:
        index = y + self.scroll_offset.y
        return self.line_at(index) if index < self.count else []
