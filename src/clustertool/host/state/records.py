"""Records: small JSON files that are written once, appear whole, and carry a format version."""

import contextlib
import errno
import json
import os
import zlib
from typing import TYPE_CHECKING, Optional

from ..system import shapes
from ..system.shapes import Shaped, TypedDict

if TYPE_CHECKING:
    from typing_extensions import TypeForm

FORMAT = 1
# For the records of extended and changed jobs alone. A dispatcher that knows only format 1 must not run those.
LATEST_FORMAT = 2
# Some file systems keep whole seconds, so a change this soon after another may leave a file's time as it is.
SETTLED_SECONDS = 2

_RESERVED_BYTES = 16384


class Refusal(Exception):
    """A failure whose message is meant for the user."""


class Unreadable(Refusal):
    """A record is damaged, or comes from a later release."""


class Stored(TypedDict):
    """Any declared shape. A plain dict is none, so every writer must name what it writes."""


class _Sealed(TypedDict):
    checksum: int
    text: str


def damaged(path: str, how: str) -> Unreadable:
    return Unreadable(f"{path} is damaged: {how}. It was left as it is")


def token() -> str:
    return os.urandom(8).hex()


def read(path: str, shape: "TypeForm[Shaped]") -> Optional[Shaped]:
    """The one way in: it checks the record against its shape, and fills in what older releases did not write."""
    try:
        with open(path, "rb") as file:
            record = json.loads(file.read().decode("ascii"))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict) or not isinstance(record.get("format"), int):
        raise Unreadable(f"{path} is damaged. It was left as it is")
    if record["format"] > LATEST_FORMAT:
        raise Unreadable(f"{path} was written by a later release of ct. Upgrade ct to read it")
    try:
        return shapes.check(shape, record)
    except shapes.Misshapen as fault:
        raise Unreadable(f"{path} is damaged, or from a later release of ct: {fault}. It was left as it is") from None


def require(path: str, shape: "TypeForm[Shaped]") -> Shaped:
    """A record that must be there."""
    record = read(path, shape)
    if record is None:
        raise Unreadable(f"{path} is missing")
    return record


def read_cache(path: str, shape: "TypeForm[Shaped]") -> Optional[Shaped]:
    """A cache that cannot be read is none."""
    try:
        return read(path, shape)
    except (Unreadable, OSError):
        return None


def publish(path: str, record: Stored, reserved: Optional[str] = None, format: int = FORMAT) -> bool:
    """Create the record unless it exists. Of any number of callers, on any hosts, exactly one gets True."""
    draft = reserved or _draft_name(path)
    try:
        _write(draft, record, format, durable=True)
        return link(draft, path)
    finally:
        discard(draft)


def cannot_link(error: OSError) -> bool:
    """Whether a copy would do. BeeGFS, for one, links within a folder only."""
    return error.errno in (errno.EMLINK, errno.EPERM, errno.EXDEV)


def link(source: str, path: str) -> bool:
    try:
        os.link(source, path)
    except FileExistsError:
        # NFS repeats a request whose reply was lost, and then reports our own link as being in the way.
        return os.path.samefile(source, path)
    return True


def replace(path: str, record: Stored) -> None:
    """Write a record that a later one may replace."""
    draft = _draft_name(path)
    try:
        _write(draft, record, FORMAT, durable=False)
        os.rename(draft, path)
    except BaseException:
        discard(draft)
        raise


def write_cache(path: str, record: Stored) -> None:
    with contextlib.suppress(OSError):
        replace(path, record)


def write_sealed(path: str, version: str, text: str) -> None:
    """For a cache that is too large to check by its shape. A checksum stands in."""
    write_cache(path, _Sealed(checksum=zlib.crc32((version + text).encode()), text=text))


def read_sealed(path: str, version: str) -> str:
    """Empty unless it is just as that version wrote it."""
    sealed = read_cache(path, _Sealed)
    is_whole = sealed and sealed["checksum"] == zlib.crc32((version + sealed["text"]).encode(errors="replace"))
    return sealed["text"] if sealed and is_whole else ""


def reserve(path: str) -> None:
    """Set disk space aside for a record that must be written even if the disk fills up."""
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
        file.write(b" " * _RESERVED_BYTES)


def sync(path: str) -> None:
    """Make a file, or a folder's entries, survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        with contextlib.suppress(OSError):  # Some network file systems cannot.
            os.fsync(descriptor)
    finally:
        os.close(descriptor)


def discard(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)


def explain(error: BaseException) -> str:
    if not isinstance(error, OSError):
        return str(error)
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f'the disk is full ({error.strerror}). Free space with `ct clean`, or move "state_dir" in the config'
    return f"{error.filename}: {error.strerror}" if error.filename else str(error)


def _draft_name(path: str) -> str:
    return os.path.join(os.path.dirname(path), ".draft-" + token())


def _write(path: str, record: Stored, format: int, durable: bool) -> None:
    data = json.dumps(dict(record, format=format), separators=(",", ":")).encode("ascii")
    # No truncation: a reserved file must keep its blocks, and JSON ignores the spaces that remain.
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
        file.write(data)
        if durable:
            file.flush()
            os.fsync(file.fileno())
