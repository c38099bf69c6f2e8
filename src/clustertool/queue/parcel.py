"""What goes to a host before work can run there: the project's files, frozen, and what is only copied."""

import os
import threading
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING

from ..config.load import Sync
from ..errors import HostError
from ..host.files.patterns import Matcher
from ..host.state.schema import Git
from ..remote.session import Session
from ..sync import mirror, snapshot, tree, upload
from ..sync.git import state_of
from ..sync.origins import Origins
from .fleet import Fleet

if TYPE_CHECKING:
    from ..host.calls.intake import Offered


class Parcel:
    """The project as it is now. Work that runs in place has no snapshot, and on this machine alone no tree either."""

    def __init__(self, fleet: Fleet, project: str, files: tree.Tree | None) -> None:
        self._fleet, self.project, self.tree = fleet, project, files
        self.snapshot: snapshot.Snapshot | None = None
        self.git: Git | None = None
        self.copies: list[mirror.Source] = []
        self._deleted: list[str] = []
        self._locks: dict[str, threading.Lock] = {}
        self._offers: dict[Session, Callable[[], Offered]] = {}

    def pack(self, settings: Sync, in_place: bool, is_all_local: bool) -> None:
        """This takes time, in which the hosts can answer."""
        self._add_extras(settings, is_all_local)
        self.git = self.tree.git_state() if self.tree else state_of(self.project)
        if self.tree and in_place:
            self.copies.append(mirror.Source(self.tree, deletes=True, gathered=Origins(self.project)))
        elif self.tree:
            self.snapshot, self._deleted = snapshot.take(self.tree, settings), self.tree.once_tracked()
        for text in self.tree.remarks(not is_all_local) if self.tree else []:
            self._fleet.notify(text)

    def offer_ahead(self, session: Session, place: str) -> None:
        """This spares `send` a round trip."""
        if self.snapshot:
            self._offers[session] = upload.offer(session, self.snapshot, place)

    def send(self, session: Session, place: str, tools: Sequence[Callable[[Session], None]] = ()) -> list[str]:
        """Returns the files that the host's project folder may have, though the project has deleted them."""
        host, deleted = session.host, self._deleted
        carrier = self._fleet.session(self._fleet.config.carrier(host))
        # Of the hosts that share a home, the first gets the files.
        with self._locks.setdefault(session.folder, threading.Lock()):
            if self.snapshot and self.tree:
                reply = (self._offers.pop(session, None) or upload.offer(session, self.snapshot, place))()
                self._freeze(carrier, self.snapshot, upload.lacking(session, carrier, reply))
                deleted = deleted + self.tree.gone(reply["copied"])
            for bring in tools:
                bring(session)
            for source in [] if host.is_local else self.copies:
                updated = source.update(
                    carrier, host.place_of(source.tree.root), False, self._fleet.progress(host.name)
                )
                for remark in updated.remarks():
                    self._fleet.notify(f"{host.name}: {remark}")
                if problem := updated.problem():
                    raise HostError(host.name, problem)
        return sorted(set(deleted))

    def write(self, folder: str, paths: Collection[str] | None) -> None:
        """Copy these files, or with None all, to a folder here."""
        import shutil

        for path in self.tree.files if self.tree and paths is None else paths or ():
            os.makedirs(os.path.dirname(os.path.join(folder, path)), exist_ok=True)
            shutil.copyfile(os.path.join(self.project, path), os.path.join(folder, path))

    def _add_extras(self, settings: Sync, is_all_local: bool) -> None:
        self.copies = [] if is_all_local else mirror.extras(self.project, settings, self._fleet.notify)

    def _freeze(self, carrier: Session, frozen: snapshot.Snapshot, keys: set[str]) -> None:
        upload.freeze(carrier, frozen, keys, self._fleet.progress(carrier.host.name))


class Frozen(Parcel):
    """Code as an earlier job had it. What another host lacks of it comes from `source`, through this machine."""

    def __init__(
        self, fleet: Fleet, project: str, source: Session, name: str, git: Git | None, deleted: list[str]
    ) -> None:
        from ..sync import thaw

        record, files = thaw.record(source, name), tree.Tree(project)
        files.folders, files.links = record["folders"], dict(record["links"])
        files.own_rules = Matcher(record["excluded"])
        for path, _, size, mode, _ in record["files"]:
            files.files[path] = os.stat_result((mode, 0, 0, 0, 0, 0, size, 0, 0, 0))
        super().__init__(fleet, project, files)
        self.snapshot, self.git, self._deleted = snapshot.Snapshot(name, record, project), git, deleted
        self._source, self._thawing = source, threading.Lock()

    def pack(self, settings: Sync, in_place: bool, is_all_local: bool) -> None:
        self._add_extras(settings, is_all_local)

    def write(self, folder: str, paths: Collection[str] | None) -> None:
        from ..sync import thaw

        assert self.snapshot
        record = self.snapshot.record
        os.makedirs(folder)
        with self._thawing:
            thaw.write(
                self._source, record, folder, {one[1] for one in record["files"] if paths is None or one[0] in paths}
            )

    def _freeze(self, carrier: Session, frozen: snapshot.Snapshot, keys: set[str]) -> None:
        import tempfile

        from ..sync import thaw

        with tempfile.TemporaryDirectory() as folder:
            with self._thawing:
                thaw.write(self._source, frozen.record, folder, keys)
            upload.freeze(carrier, frozen._replace(root=folder), keys, self._fleet.progress(carrier.host.name))
