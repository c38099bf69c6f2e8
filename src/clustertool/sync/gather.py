"""Merge a folder of each host into the laptop's."""

import contextlib
import functools
import os
import stat
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from ..errors import Error, HostError, UsageError
from ..host.files.placed import Form
from ..remote import calls, fanout
from ..remote.session import Session
from . import download, naming
from .mirror import by_cause, some, still_growing
from .naming import Entry
from .origins import Origin, Origins
from .upload import Progress

if TYPE_CHECKING:
    from ..host.calls.gathering import Listing


class Gathered(NamedTuple):
    """One host's part. `renamed` maps its paths to other local ones, and local files became `set_aside`."""

    host: str
    files: int = 0
    bytes: int = 0
    renamed: Mapping[str, str] = {}
    set_aside: tuple[str, ...] = ()
    remark: str | None = None
    error: str | None = None


class Gathering:
    """Asks the hosts at once. `places` has, for each host, the path to gather and the project folder."""

    def __init__(self, places: Mapping[str, tuple[Session, str, str]], local: str, project: str) -> None:
        self._sessions = {host: session for host, (session, _, _) in places.items()}
        self._origins = Origins(project)
        replies, errors = fanout.each(
            places,
            lambda host: places[host][0].call(calls.gathering.listing, place=places[host][1], project=places[host][2]),
        )
        self._outcomes = {host: Gathered(host, error=error.problem) for host, error in errors.items()}
        self._replies: dict[str, Listing] = {}
        for host, reply in replies.items():
            if reply is None:
                self._outcomes[host] = Gathered(host, remark=f"it has no {places[host][1].replace('/./', '/')}")
            elif twin := next((other for other, known in self._replies.items() if _is_one_folder(known, reply)), None):
                self._outcomes[host] = Gathered(host, remark=f"it shares that folder with {twin}")
            else:
                self._replies[host] = reply
        if not self._replies and not errors:
            wanted = next(iter(places.values()))[1].replace("/./", "/")
            raise Error(
                f"there is no {wanted} on {', '.join(places)}. Check the name, and run ct in the project folder"
            )
        kinds = {reply["is_folder"] for reply in self._replies.values()}
        if len(kinds) > 1:
            raise Error(f"{local} is a file on some hosts and a folder on others. Gather the folder above it")
        self._root = os.path.realpath(os.path.dirname(local) if kinds == {False} else local)
        if os.path.lexists(self._root) and not os.path.isdir(self._root):
            raise UsageError(f"{local} is a file here and a folder on the hosts. Move it away")
        self._listings = {host: self._entries(host) for host in self._replies}
        self.conflicts = naming.conflicts(self._listings)

    def bring(
        self,
        suffixes: Mapping[str, str],
        renamed: list[str] | None,
        is_a_host: bool,
        dry_run: bool,
        progress: Callable[[str], Progress | None],
    ) -> list[Gathered]:
        """`renamed` are top-level names, or None for all. With `is_a_host`, local files are a host's results."""
        if renamed is None:
            renamed = [entry.path for entries in self._listings.values() for entry in entries if "/" not in entry.path]
        plan = naming.plan(self._listings, suffixes, renamed, functools.partial(self._is_free, is_a_host))
        edited = {host: self._note_origins(host, plan[host]) for host in plan}
        if not dry_run:
            self._origins.save()
        done, errors = fanout.each(
            plan, lambda host: self._pull(host, plan[host], edited[host], dry_run, progress(host))
        )
        if not dry_run:
            self._origins.save()
        outcomes = self._outcomes | done | {host: Gathered(host, error=one.problem) for host, one in errors.items()}
        return [outcomes[host] for host in self._sessions]

    def _entries(self, host: str) -> list[Entry]:
        """Less what `ct copy` put there and is still here, and the files that we have, apart from their time."""
        entries = sorted((Entry(*row) for row in self._replies[host]["entries"]), key=lambda one: one.path.split("/"))
        folders = {""} | {entry.path for entry in entries if entry.is_folder}
        for entry in entries:
            parent, _, name = entry.path.rpartition("/")
            if name in ("", ".", "..") or parent not in folders or entry.path.startswith("/"):
                raise Error(f"{host} listed {entry.path!r}, which would lie outside {self._root}. Nothing was gathered")
        needed: set[str] = set()
        equal = self._equal_files(host, entries)
        for entry in reversed(entries):
            is_known = entry.was_uploaded and os.path.lexists(os.path.join(self._root, entry.path))
            if entry.path in needed or not (is_known or entry.path in equal):
                needed |= {entry.path, os.path.dirname(entry.path)}
        return [entry for entry in entries if entry.path in needed]

    def _equal_files(self, host: str, entries: list[Entry]) -> set[str]:
        alike, root = {}, self._replies[host]["root"]
        for entry in (entry for entry in entries if stat.S_ISREG(entry.mode) and not entry.was_uploaded):
            full = os.path.join(self._root, entry.path)
            status = os.stat(full) if os.path.isfile(full) and not self._origins.of(full) else None
            if status and status.st_size == entry.size and status.st_mtime_ns != entry.mtime:
                alike[f"{root}/{entry.path}"] = full
        with contextlib.suppress(HostError):  # Then they are simply brought.
            return {source[len(root) + 1 :] for source in download.equal(self._sessions[host], alike)}
        return set()

    def _origin(self, host: str) -> Origin:
        return Origin(host, self._replies[host]["identity"])

    def _is_free(self, is_a_host: bool, host: str, entry: Entry, path: str) -> bool:
        full = os.path.join(self._root, path)
        origin = self._origins.of(full)
        if not os.path.lexists(full):
            return True
        if entry.is_folder:  # A link that came from a host must not lead our writes elsewhere.
            return os.path.isdir(full) and not (origin and os.path.islink(full))
        if not self._origins.is_untouched(full) and os.lstat(full).st_mtime_ns > entry.mtime and entry.link is None:
            return False  # Ours is the newer work.
        if origin:
            return origin.is_like(self._origin(host)) and not stat.S_ISDIR(os.lstat(full).st_mode)
        if entry.link is not None or os.path.islink(full):
            return os.path.islink(full) and os.readlink(full) == entry.link
        return os.path.isfile(full) and (not is_a_host or download.is_current(full, entry.size, entry.mtime))

    def _note_origins(self, host: str, places: Mapping[str, str]) -> set[str]:
        """Returns the local files in the way that were made or changed here."""
        edited = set()
        for entry in (entry for entry in self._listings[host] if not entry.is_folder):
            full = os.path.join(self._root, places[entry.path])
            if os.path.lexists(full) and not self._origins.is_untouched(full):
                edited.add(full)
            if entry.link is None or full not in edited:
                form: Form = [entry.size, entry.mtime] if entry.link is None else [entry.link]
                self._origins.expect(full, self._origin(host), form)
        return edited

    def _pull(
        self, host: str, places: Mapping[str, str], edited: set[str], dry_run: bool, progress: Progress | None
    ) -> Gathered:
        reply, wanted, renamed, pull = self._replies[host], {}, {}, download.Pull()
        try:
            if not dry_run:
                os.makedirs(self._root, exist_ok=True)
            for entry in self._listings[host]:
                full = os.path.join(self._root, places[entry.path])
                if os.path.basename(full) != os.path.basename(entry.path):
                    renamed[entry.path] = places[entry.path]
                if entry.is_folder or entry.link is not None:
                    if not dry_run:
                        _make(entry, full, full in edited)
                elif not download.is_current(full, entry.size, entry.mtime):
                    wanted[download.Wanted(f"{reply['root']}/{entry.path}", entry.size, full, full in edited)] = (
                        entry.path
                    )
            if not dry_run:
                pull.run(self._sessions[host], list(wanted), progress)
        except OSError as error:
            place = error.filename or self._root
            raise HostError(host, f"cannot write {place} here: {error.strerror}. Mend that, and gather again") from None
        finally:
            for file, facts in pull.brought.items():  # It may have changed since it was listed.
                self._origins.expect(file.target, self._origin(host), [facts.size, facts.mtime])
        problems = [f"cannot read {some(reply['unreadable'])} there. Check its permissions"] * bool(reply["unreadable"])
        missed = by_cause({wanted[file]: cause for file, cause in pull.problems.items()})
        problems += [f"did not bring {text}. Once that is past or mended, gather again" for text in missed]
        sizes = [file.size for file in (wanted if dry_run else pull.brought.values())]
        remark = still_growing([wanted[file] for file in pull.growing]) if pull.growing else None
        return Gathered(
            host, len(sizes), sum(sizes), renamed, tuple(pull.set_aside), remark, "; ".join(problems) or None
        )


def _is_one_folder(one: "Listing", other: "Listing") -> bool:
    return bool(one["identity"] == other["identity"] or (one["entries"] and _facts(one) == _facts(other)))


def _facts(reply: "Listing") -> list[Entry]:
    """Down to inodes and nanoseconds, which no two folders have in common."""
    return [Entry(*row)._replace(was_uploaded=False) for row in reply["entries"]]


def _make(entry: Entry, path: str, is_edited: bool) -> None:
    if entry.link is None:
        os.makedirs(path, entry.mode & 0o777 | stat.S_IRWXU, exist_ok=True)
    elif not os.path.islink(path) or os.readlink(path) != entry.link:
        if is_edited:
            download.set_aside(path)
        elif os.path.lexists(path):
            os.unlink(path)
        os.symlink(entry.link, path)
