"""Read a text file that a person saved, whichever editor they used."""

import json
import re
from collections.abc import Callable

from ..errors import FileError


def read_text(
    path: str | int,
    shown: str,
    notify: Callable[[str], None] = lambda _: None,
    most_kb: int = 10_000,
    advice: str = "Check that this is the right file",
) -> str:
    """The file's text, with plain newlines. `shown` is its name in messages, and `advice` is for one too large."""
    try:
        with open(path, "rb") as file:
            data = file.read(most_kb * 1000 + 1)
    except OSError as error:
        raise FileError(shown, None, f"cannot read it: {error.strerror}. Check the path") from None
    if len(data) > most_kb * 1000:
        raise FileError(shown, None, f"it is over the limit of {most_kb:,} kB. {advice}")
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        # The first release read these so. No detector tells Windows' encodings apart in so short a text.
        text, line = data.decode("cp1252", "replace"), data.count(b"\n", 0, error.start) + 1
        if "\0" not in text and "\ufffd" not in text:
            problem = f'it is not UTF-8, so "{text[error.start]}" and the like are guesses (Windows-1252)'
            notify(f"{shown}, line {line}: {problem}. Save the file as UTF-8")
        text = text.replace("\ufffd", "\0")
    if "\0" in text:
        raise FileError(shown, None, "it is not text. Check that this is the right file, and save it as UTF-8")
    return re.sub(r"\r+\n?", lambda match: "\n" if "\n" in match[0] else "\n" * len(match[0]), text.strip("\ufeff\x1a"))
