"""Make hosts' folders match the laptop's, for `ct copy`, `sync.extra` and `--in-place`."""

import contextlib
import os
import stat
import threading
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from ..config.load import Sync
from ..host.files import store
from ..host.files.transfer import Destination
from ..remote import calls
from ..remote.session import Session
from . import tree as trees
from .quick_check import QuickCheck
from .upload import Progress, Sent, send

if TYPE_CHECKING:
    from ..host.calls.mirror import Listing

_NAMES_SHOWN = 3


class Copied(NamedTuple):
    """Paths, by what became of them on one host. `replaced` were the host's own, and were saved first."""

    sent: list[str]
    bytes: int
    deleted: list[str]
    kept: list[str]
    replaced: list[str]
    in_the_way: list[str]
    replaced_in: str | None
    missed: Mapping[str, str] = {}
    growing: Sequence[str] = ()
    damage: str | None = None  # Of the host's list of what ct has sent there.

    def remarks(self) -> Iterator[str]:
        if self.damage:
            yield f"{self.damage}. Earlier copies' files now count as that host's own, and ct deletes none"
        if self.kept:
            yield f"left {some(self.kept)} alone, which ct did not put there like that"
        if self.growing:
            yield still_growing(self.growing)
        if self.replaced:
            saved = f"The old content is in {self.replaced_in} there" if self.replaced_in else "It would be saved first"
            yield f"{some(self.replaced)} had been made or changed there, and differed. {saved}"

    def problem(self) -> str | None:
        problems = [f"did not send {text}. Try again" for text in by_cause(self.missed)]
        if self.in_the_way:
            problems.append(
                f"{some(self.in_the_way)} is a file on one side and a folder on the other. Move it away there"
            )
        return "; ".join(problems) or None


NOTHING = Copied([], 0, [], [], [], [], None)


class Source:
    """A local folder to copy. With `deletes`, what ct once sent and is now gone here goes there too."""

    def __init__(self, tree: trees.Tree, deletes: bool, gathered: Container[str] = ()) -> None:
        self.tree, self._deletes, self._gathered = tree, deletes, gathered
        self._folders = [(path, _mode(os.path.join(tree.root, path))) for path in tree.folders]
        self._modes = [_mode(tree.root + "/.." * up) for up in range(tree.root.count("/") or 1)]
        self._quick_check = QuickCheck(tree, [self._modes, self._folders])
        self._hashes: dict[str, str] = {}
        self._locks: dict[str, threading.Lock] = {}

    def update(self, session: Session, place: str, dry_run: bool = False, progress: Progress | None = None) -> Copied:
        if self._quick_check.is_enough(session.host, place, session.trace):
            return NOTHING
        session.connect()
        # Of the hosts that share a home, the first gets the files.
        with self._locks.setdefault(session.folder, threading.Lock()):
            found = session.call(calls.mirror.compare, root=place, tree=self._listing, modes=self._modes)
            gone = [path for path in found["absent"] if self._deletes and self._is_gone(path)]
            copied = NOTHING
            if gone or not found["is_current"]:
                copied = self._change(session, place, gone, found["alike"], dry_run, progress)
        # An upload that is ignored now could be deleted here with no change to the tree.
        if not (dry_run or copied.problem()) and (len(gone) == len(found["absent"]) or not self._deletes):
            self._quick_check.remember(session.host, place)
        return copied

    @cached_property
    def _listing(self) -> "Listing":
        return {
            "folders": self._folders,
            "files": [
                (path, one.st_size, one.st_mode & 0o777, one.st_mtime_ns) for path, one in self.tree.files.items()
            ],
            "links": list(self.tree.links.items()),
        }

    def _change(
        self,
        session: Session,
        place: str,
        gone: list[str],
        alike: dict[str, str],
        dry_run: bool,
        progress: Progress | None,
    ) -> Copied:
        equal = [path for path, digest in alike.items() if self._hash(path) == digest]
        # A result that `gather` brought must not replace the host's, which has moved on since.
        yielding = [path for path in self.tree.files if path in self._gathered]
        reply = session.call(calls.mirror.apply, place, self._listing, self._modes, gone, equal, yielding, dry_run)
        wanted = [
            (path, self.tree.files[path].st_size, Destination(path=os.path.join(reply["root"], path)))
            for path in reply["wanted"]
        ]
        sent = Sent([], {}, []) if dry_run else send(session, self.tree.root, wanted, progress)
        reply["replaced"] += sent.replaced
        saved_in = reply["replaced_in"] if reply["replaced"] and not dry_run else None
        paths = [path for path in reply["wanted"] if path not in sent.missed]
        size = sum(self.tree.files[path].st_size for path in paths)
        return Copied(
            paths,
            size,
            reply["deleted"],
            reply["kept"],
            reply["replaced"],
            reply["in_the_way"],
            saved_in,
            sent.missed,
            sent.growing,
            reply["damage"],
        )

    def _is_gone(self, path: str) -> bool:
        """A file that is merely ignored now has not been deleted."""
        is_behind_link = any(path.startswith(link + "/") for link in self.tree.links)
        return is_behind_link or not os.path.lexists(os.path.join(self.tree.root, path))

    def _hash(self, path: str) -> str | None:
        if path not in self._hashes:
            with contextlib.suppress(OSError):
                self._hashes[path] = store.hash_of_file(os.path.join(self.tree.root, path))
        return self._hashes.get(path)


def extras(project: str, settings: Sync, notify: Callable[[str], None]) -> list[Source]:
    found = []
    for written in settings.extra:
        path = os.path.normpath(os.path.join(project, os.path.expanduser(written)))
        if os.path.isdir(path):
            trees.check_not_home(os.path.realpath(path), f'Take {written} out of "sync.extra"')
            found.append(Source(trees.scan(path, settings, is_project=False), deletes=False))
            for text in found[-1].tree.remarks():
                notify(f"in {written}, {text}")
        elif trees.is_withheld(path):
            notify(f'"sync.extra" names {written}, which holds a secret. It was skipped')
        elif os.path.isfile(path):
            parent, name = os.path.split(path)
            tree = trees.Tree(parent)
            tree.files[name] = os.stat(path)
            found.append(Source(tree, deletes=False))
        else:
            notify(f'"sync.extra" names {written}, which does not exist here. It was skipped')
    return found


def some(paths: Sequence[str]) -> str:
    more = len(paths) - _NAMES_SHOWN
    return ", ".join(paths[:_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")


def by_cause(missed: Mapping[str, str]) -> list[str]:
    return [
        f"{some([path for path in missed if missed[path] == cause])} ({cause})" for cause in sorted({*missed.values()})
    ]


def still_growing(paths: Sequence[str]) -> str:
    return f"{some(paths)} is still being written, and came as far as it had got"


def _mode(folder: str) -> int:
    try:
        return stat.S_IMODE(os.stat(folder).st_mode) & 0o777
    except OSError as error:
        raise trees.unreadable(error) from None
