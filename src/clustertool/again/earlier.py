"""Find the earlier work, with all that its hosts keep of it. Here -m says where to run, and not where to look."""

import functools
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..config.load import load
from ..errors import Error, UsageError
from ..host.system.settings import Settings
from ..queue import lookup
from ..queue.fleet import Fleet
from ..queue.parcel import Frozen
from ..queue.repair import session_per_folder
from ..queue.work import Work
from ..remote import calls
from ..remote.session import Session

if TYPE_CHECKING:
    from ..host.calls.amending import Described


class Earlier:
    def __init__(self, fleet: Fleet, here: str, reference: str, dry_run: bool) -> None:
        self._fleet, self.here = fleet, here
        self._reference, self._mends = reference, not dry_run
        self.look(fleet.widened() if fleet.is_narrowed else fleet)
        self.project = self.work.request["project"] or here
        self.is_on_slurm = any(member["target_dir"] for member in self.work.members.values())
        self._described: dict[str, Described] = {}

    def look(self, fleet: Fleet) -> None:
        self.survey, [self.target] = lookup.find(fleet, [self._reference], mend=self._mends)
        self.work = self.target.work

    def refresh(self, also: Sequence[Session] = ()) -> Work:
        """`also` are hosts that have joined it."""
        self.survey.ask(dict.fromkeys([*self.survey.answered(), *also]), {"ids": [self.work.id]}, False, rows=True)
        self.work = self.survey.works().get(self.work.id, self.work)
        return self.work

    @property
    def sessions(self) -> dict[str, Session]:
        """By state folder."""
        return session_per_folder(self.work, self.survey.answered())

    @functools.cached_property
    def fleet(self) -> Fleet:
        """With the config of the work's own project, wherever ct was called."""
        is_elsewhere = self.project != self.here and os.path.isdir(self.project)
        return self._fleet.under(load(self.project)) if is_elsewhere else self._fleet

    def outdone(self) -> tuple[str, str] | None:
        """The trial that the work reads as its parent's best, and the one that is the best by now, if they differ."""
        then = self.work.inputs().get("CT_BEST_DIR")
        if then is None:
            return None
        from ..queue.pipeline import best_of

        try:
            now = best_of(lookup.find(self.survey.fleet, [then.partition(".")[0]], mend=False)[1][0])
        except Error:  # It has been cleaned, or is out of reach.
            return None
        return (then, now.id) if now and now.id != then else None

    def note_pause(self) -> None:
        if self.work.steering.is_paused:
            self.fleet.notify(f"{self.work.id} is paused, so nothing starts until `ct resume {self.work.id}`")

    def note_old_best(self) -> None:
        """All jobs of one work read the same trial, or their results could not be compared."""
        if pair := self.outdone():
            problem = f"CT_BEST_DIR stays the folder of {pair[0]}, although {pair[1]} is now the best"
            self.fleet.notify(f"{problem}. `ct rerun` or a new submit takes that")

    def session(self, folder: str) -> Session:
        if folder not in self.sessions:
            hosts = ", ".join(self.work.hosts_of(folder))
            if folder in self.work.gone:
                raise Error(f"this needs the records of {self.work.id} on {hosts}, which are gone. Submit it afresh")
            causes = "".join(f"{error}. " for error in self.survey.errors.values())
            raise Error(f"{causes}This needs {hosts}, which keeps part of {self.work.id}. Nothing was changed")
        return self.sessions[folder]

    def described(self, folder: str) -> "Described":
        if folder not in self._described:
            self._described[folder] = self.session(folder).call(calls.amending.describe, self.work.id)
        return self._described[folder]

    def settings(self, session: Session) -> Settings:
        """That host's, as they were at submit."""
        stored = self.described(session.folder)["settings"]
        return stored.get(session.host.name) or next(iter(stored.values()))

    def code_of(self, number: int | None, folder: str) -> Frozen:
        """That job's, or with None the code as it was submitted. `folder` is one that has it."""
        request = self.work.request_of(number) if number else self.work.request
        changes = self.work.locate(number)[1].get("changes", {}) if number else {}
        deleted = self.described(folder)["deleted"] + changes.get("deleted", [])
        assert request["snapshot"]
        code = Frozen(self.fleet, self.project, self.session(folder), request["snapshot"], request["git"], deleted)
        paths = code.tree.files if code.tree and not request["project"] else {}
        if paths and not any(os.path.exists(os.path.join(self.here, path)) for path in paths):
            raise UsageError(f"an earlier ct stored {self.work.id} without its project's path. Run this in that folder")
        return code
