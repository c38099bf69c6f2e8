"""Read a text file that a person saved, whichever editor they used."""

import codecs
import re

from ..errors import FileError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_text(path: str, shown: str, most_kb: int = 10_000, advice: str = "Check that this is the right file") -> str:
    """The file's text, with plain newlines. `shown` is its name in messages, and `advice` is for one too large."""
    try:
        with open(path, "rb") as file:
            data = file.read(most_kb * 1000 + 1)
    except OSError as error:
        raise FileError(shown, None, f"cannot read it: {error.strerror}. Check the path") from None
    if len(data) > most_kb * 1000:
        raise FileError(shown, None, f"it is over the limit of {most_kb:,} kB. {advice}")
    try:
        text = _decode(data)
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise FileError(shown, None, "it is not text. Check that this is the right file, and save it as UTF-8")
    return re.sub(r"\r+\n?", lambda match: "\n" if "\n" in match[0] else "\n" * len(match[0]), text.strip("\ufeff\x1a"))


def _decode(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return data.decode(encoding)
    if b"\0" in data[:2]:
        return data.decode("utf-16-be" if data[0] == 0 else "utf-16-le")
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("cp1252")  # What Windows editors call ANSI.
