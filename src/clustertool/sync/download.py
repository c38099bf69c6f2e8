"""Bring files to the laptop. Each appears whole or not at all, so an interrupted run can be repeated."""

import contextlib
import filecmp
import os
import time
from collections.abc import Mapping
from typing import NamedTuple

from ..host.files import store, transfer
from ..host.files.basis import LARGE, Signature
from ..host.files.drafts import Drafts
from ..remote import calls
from ..remote.session import Session
from . import rsync
from .upload import Progress

_LONGEST_NAME = 255


class Wanted(NamedTuple):
    """`source` is the host's path. `spare` keeps the content of a file that lies at `target`."""

    source: str
    size: int
    target: str
    spare: bool


class Brought(NamedTuple):
    """As the file was on the host when it was read. `ctime` is transfer.settled_ctime's."""

    size: int
    mode: int
    mtime: int
    ctime: int | None


class Pull:
    """What became of each file, kept up to date so that it holds after a failure too."""

    def __init__(self) -> None:
        self.brought: dict[Wanted, Brought] = {}
        self.problems: dict[Wanted, str] = {}
        self.gone: set[Wanted] = set()  # Those whose problem is that they no longer exist.
        self.growing: list[Wanted] = []
        self.set_aside: list[str] = []  # The new names of the local files that made way.
        self._drafts = Drafts()

    def run(self, session: Session, wanted: list[Wanted], progress: Progress | None = None) -> None:
        paths: list[str] | None = [file.source for file in wanted]
        left, done, total = set(wanted), 0, sum(file.size for file in wanted)
        pace, known = transfer.Pace(), self._known(session, wanted)
        try:
            while left:
                began = time.monotonic()
                reply, paths, known = session.call(calls.files.read, paths, known, pace.most), None, {}
                pace.adapt(len(reply["payload"]), time.monotonic() - began)
                data = memoryview(reply["payload"])
                for piece in reply["pieces"]:
                    file = wanted[piece["file"]]
                    self._take(file, piece, data[: piece["length"]])
                    data, done = data[piece["length"] :], done + transfer.extent(piece)
                    if "facts" in piece or "problem" in piece:
                        left.discard(file)
                if progress:
                    progress(min(done, total), total)
        except OSError:
            self._drafts.abandon()
            raise
        finally:
            self._drafts.leave()

    def _known(self, session: Session, wanted: list[Wanted]) -> dict[str, Signature]:
        """What is here already of the large files."""
        found = {}
        for at, (source, size, target, _) in enumerate([] if session.host.is_local else wanted):
            if size >= rsync.WORTHWHILE and self._drafts.may_have_shifted(target, size):
                rsync.draft(session, rsync.REMOTE + source, target, self._drafts.spare(target))
            if size >= LARGE and (signature := self._drafts.signature(target, size)):
                found[str(at)] = signature
        return found

    def _take(self, file: Wanted, piece: transfer.Piece, data: memoryview) -> None:
        if "problem" in piece:
            self.problems[file] = piece["problem"]
            self.gone.update([file] if piece.get("is_gone") else [])
        if file in self.problems:
            return self._drafts.abandon()
        try:
            if piece["first"]:
                self._drafts.begin(file.target)
            self._drafts.take(piece, data)
            if facts := piece.get("facts"):
                self._store(file, Brought(*facts))
                self.growing += [file] if piece["growing"] else []
        except OSError as error:
            if error.errno in transfer.FULL:
                raise
            self.problems[file] = f"it cannot be written here: {error.strerror}"

    def _store(self, file: Wanted, facts: Brought) -> None:
        self._drafts.close(facts.mode & 0o777, facts.mtime)
        if file.spare and os.path.isfile(file.target) and not filecmp.cmp(file.target, self._drafts.path, False):
            self.set_aside.append(set_aside(file.target))
        self._drafts.move(file.target)
        self.brought[file] = facts


def equal(session: Session, targets: Mapping[str, str]) -> set[str]:
    """Of the host's paths, those whose content is that of the local file that each maps to."""
    found = set()
    for source, digest in (session.call(calls.files.hashes, paths=list(targets)) if targets else {}).items():
        with contextlib.suppress(OSError):
            found |= {source} if store.hash_of_file(targets[source]) == digest else set()
    return found


def set_aside(path: str) -> str:
    folder, name = os.path.split(os.fsencode(path))
    ending = b".edited-%.0f" % os.lstat(path).st_mtime
    while os.path.lexists(new := os.path.join(folder, name[: _LONGEST_NAME - len(ending)] + ending)):
        ending += b"+"
    os.rename(path, new)
    return os.fsdecode(new)


def is_current(target: str, size: int, mtime: int) -> bool:
    try:
        status = os.lstat(target)
    except OSError:
        return False
    return (status.st_size, status.st_mtime_ns) == (size, mtime)
