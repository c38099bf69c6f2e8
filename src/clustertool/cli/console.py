"""Write to the terminal so that users' text stays text."""

import os
import sys

TYPE_CHECKING = False  # Importing typing would slow `ct --help`.
if TYPE_CHECKING:
    from collections.abc import Mapping

_COLOURS = {
    **dict.fromkeys(("succeeded", "free", "ok"), "32"),
    **dict.fromkeys(("failed", "lost", "busy", "fault"), "31"),
    **dict.fromkeys(("running", "leased"), "36"),
    **dict.fromkeys(("queued", "unknown", "note"), "33"),
}
_status_shown = False


def plain(text: str) -> str:
    """Spell out what could move the cursor, start a line or recolour the terminal."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else letter.encode("unicode_escape").decode() for letter in text)


def is_fancy(stream: object) -> bool:
    is_terminal = getattr(stream, "isatty", bool)()
    return bool(is_terminal) and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def coloured(word: str) -> str:
    return f"\x1b[{_COLOURS[word]}m{word}\x1b[0m" if word in _COLOURS and is_fancy(sys.stdout) else word


def note(text: str) -> None:
    clear_status()
    sys.stderr.write(f"ct: {plain(text)}\n")


def show_status(text: str) -> None:
    """A line that the next one replaces. Only for a terminal."""
    global _status_shown
    width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
    sys.stderr.write(f"\r\x1b[K{plain(text)[: width - 1]}")
    sys.stderr.flush()
    _status_shown = True


def clear_status() -> None:
    global _status_shown
    if _status_shown:
        sys.stderr.write("\r\x1b[K")
        sys.stderr.flush()
        _status_shown = False


def can_ask() -> bool:
    return bool(sys.stdin and sys.stdin.isatty())


def choose(question: str, answers: tuple[str, ...]) -> str | None:
    """Any start of an answer will do. None for an empty line, or the end of input."""
    sys.stdout.flush()
    while True:
        sys.stderr.write(f"{plain(question)} [{'/'.join(answers)}] ")
        sys.stderr.flush()
        typed = sys.stdin.readline().strip().lower()
        fitting = [answer for answer in answers if answer.startswith(typed)]
        if not typed or fitting:
            return fitting[0] if typed else None


def print_json(value: "Mapping[str, object]") -> None:
    import json

    try:
        print(json.dumps(value, allow_nan=False))
    except ValueError:
        print(json.dumps(_finite(value)))


def _finite(value: object) -> object:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and value - value != 0 else value
