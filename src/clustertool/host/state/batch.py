"""A batch: the jobs of one `submit` or `sweep`, as one state folder keeps them.

request.json    what to run               deal.json    which folder has which jobs; nothing starts without it
members/        each host's settings      records/     see ledger.py
jobs/N/         a job's logs and files    prepared/, spare/    see workdir.py
history/        see search/history.py     guests/      see ranks/
facts/          see postmortem.py and stacks.py
code.json       a later version of the host code, which has extended or changed it, and so dispatches it
snapshots/      an empty file for each further snapshot that a retry has brought
"""

import copy
import errno
import os
import re
import time
from typing import Iterator, List, Optional, Set

from ..system import heartbeat, machine
from ..system.machine import Machine
from ..system.shapes import TypedDict
from . import plan, records
from .codes import Ending, EndState
from .folder import StateFolder
from .ledger import Ledger
from .records import Refusal
from .schema import (
    Address,
    CancelClaim,
    Changes,
    Deal,
    Extension,
    Gang,
    GuestClaim,
    Member,
    Part,
    Request,
    Row,
    Run,
    RunClaim,
    Values,
)


class Gone(Refusal):
    """The batch is not in this folder."""


class _Dispatch(TypedDict):
    code: str


def submitter_beacon(batch_id: str) -> str:
    """Held from `stage` until the deal is stored, or the laptop hangs up."""
    return f"submit/{batch_id}"


def log_name(attempt: int, rank: int = 0) -> str:
    return f"attempt-{attempt}.rank-{rank}.log"


def metrics_name(attempt: int) -> str:
    return f"attempt-{attempt}.metrics.jsonl"


class Batch:
    def __init__(self, folder: StateFolder, batch_id: str) -> None:
        self.folder, self.id = folder, batch_id
        request = records.read(self.path("request.json"), Request)
        if request is None:
            raise Gone(f"{batch_id} is not on this host. It may have been cleaned")
        if request["id"] != batch_id or request["count"] < 1:
            raise records.damaged(self.path("request.json"), 'it has a wrong "id" or "count"')
        self.request = request
        self.scheduler = "slurm" if request["slurm"] else None  # The site's own, which then starts the jobs.
        self.metric_name = str(request["metric"]["name"]) if request["metric"] else None
        self.only: Optional[Set[int]] = None  # Set before the first `refresh`, it limits the ledger to these jobs.
        self.deal: Optional[Deal] = None
        self.ledger = Ledger(self.path(), request["retries"], request["count"])
        self.variant = ""  # In a view from `with_changes`, it sets the folders of other code apart.
        self._members: List[Member] = []
        self._shares_taken = 0
        request["code"] = (records.read(self.path("code.json"), _Dispatch) or request)["code"]
        self._read_extensions()

    def with_changes(self, changes: Optional[Changes]) -> "Batch":
        """A view whose request has them. The ledger is this one's."""
        view = copy.copy(self)
        view.request = plan.changed(self.request, changes)
        view.variant = "." + changes["code"]["snapshot"][:12] if changes and "code" in changes else ""
        return view

    def for_job(self, job: int, changes: Optional[Changes]) -> "Batch":
        """As `with_changes`, and with that job's command."""
        view = self.with_changes(changes)
        view.request = {**view.request, "command": plan.command(self.request, job, changes)}
        return view

    def hand_to(self, code: str) -> None:
        """From now on, that version of the host code dispatches it."""
        if code != self.request["code"]:
            records.replace(self.path("code.json"), _Dispatch(code=code))
            records.sync(self.path("code.json"))
            self.request["code"] = code

    def path(self, *names: str) -> str:
        return self.folder.path("batches", self.id, *names)

    def job_path(self, job: int, *names: str) -> str:
        return self.path("jobs", str(job), *names)

    def log_path(self, job: int, attempt: int, rank: int = 0) -> str:
        return self.job_path(job, "logs", log_name(attempt, rank))

    def metrics_path(self, job: int, attempt: int) -> str:
        return self.job_path(job, "logs", metrics_name(attempt))

    def note_path(self, member: Member) -> str:
        """Where the dispatcher says why the batch waits."""
        return self.path(f"waiting.{file_name(member['name'])}.json")

    def job_id(self, job: int) -> str:
        return f"{self.id}.{job}" if self.request["is_sweep"] else self.id

    def refresh(self, in_haste: bool = False) -> None:
        if self.deal is None:
            deal = records.read(self.path("deal.json"), Deal)
            if deal:
                share = range(*deal["jobs"].get(self.folder.id, (0, 0)))
                if not deal["members"] or (share and share[-1] > self.request["count"]):
                    raise records.damaged(self.path("deal.json"), "it does not fit the request")
                self.deal = deal
                self.ledger = Ledger(self.path(), self.request["retries"], plan.first_count(self.request), self.only)
                self.ledger.add(share)
                self._members = []
        self._follow_amendments()  # Ahead of the records too, since a job's first turn takes its extension's changes.
        try:
            self.ledger.refresh(in_haste)
        except FileNotFoundError:
            raise Gone(f"{self.id} has been cleaned") from None
        self._follow_amendments()

    def _read_extensions(self) -> None:
        request = self.request
        while True:
            path = self.ledger.path(f"extension.{len(request['extensions']) + 1}")
            extension = records.read(path, Extension)
            if extension is None:
                return
            if extension["first"] != request["count"] + 1:
                raise records.damaged(path, "it does not follow on from the jobs before it")
            request["extensions"].append(extension)
            request["count"] += plan.size(extension["picks"])

    def _follow_amendments(self) -> None:
        self._read_extensions()
        deal = self.deal
        if deal is None:
            return
        for extension in self.request["extensions"][self._shares_taken :]:
            self.ledger.add(range(*extension["jobs"].get(self.folder.id, (0, 0))), extension["changes"])
            deal["slots"] = deal["slots"] or extension["slots"]
        self._shares_taken = len(self.request["extensions"])
        for name in self.ledger.joined:
            address = records.require(self.ledger.path(name), Address)
            if address["name"] not in deal["members"]:
                deal["members"][address["name"]], self._members = address, []

    def members(self) -> List[Member]:
        """The hosts of this folder that may run the batch."""
        if not self._members:
            names = sorted(name for name in os.listdir(self.path("members")) if not name.startswith("."))
            found = [records.read(self.path("members", name), Member) for name in names]
            self._members = [one for one in found if one and (not self.deal or one["name"] in self.deal["members"])]
        return self._members

    def member(self, me: Machine) -> Optional[Member]:
        """Any login node can answer for a scheduler."""
        return next((one for one in self.members() if self.scheduler or machine.same(one["machine"], me)), None)

    def claim(self, row: Row, part: Part, params: Values, gang: Optional[Gang] = None) -> bool:
        """Take a waiting job, to run it. If another was quicker, the ledger then knows."""
        run = Run(
            attempt=row["attempt"], retries=row["retries"], parts=[part], params=params, gang=gang, past=row["past"]
        )
        if row.get("changes"):
            run["changes"] = row["changes"]
        claim = RunClaim(
            **run, kind="run", at=time.time(), releases=self.ledger.releases, is_probe=row.get("is_probe", False)
        )
        return self.ledger.publish(f"{row['job']}.{row['turn']}.claim", claim)

    def admit_guest(self, row: Row, part: Part, params: Values, gang: Gang) -> int:
        """A guest's records decide nothing, and lie apart. Returns their serial number."""
        run = Run(attempt=row["attempt"], retries=0, parts=[part], params=params, gang=gang, past=row["past"])
        if row.get("changes"):
            run["changes"] = row["changes"]
        claim = GuestClaim(**run, job=row["job"], turn=row["turn"], serial=int(records.token()[:12], 16))
        os.makedirs(self.path("guests"), exist_ok=True)
        records.publish(self.path("guests", f"{row['job']}.{claim['serial']}.claim"), claim)
        return claim["serial"]

    def end_waiting(
        self, rows: List[Row], state: EndState, reason: Optional[str], ending: Optional[Ending] = None
    ) -> None:
        claim = CancelClaim(kind="cancel", state=state, reason=reason, ending=ending, why_over=None)
        for row in rows:
            self.ledger.publish(f"{row['job']}.{row['turn']}.claim", claim)

    def cancel(self, rows: List[Row], source: str) -> None:
        """The claims are links to one record, which is quick for a large sweep and needs no space."""
        names = [f"{row['job']}.{row['turn']}.claim" for row in rows]
        for name in names:
            heartbeat.beat()
            try:
                records.link(source, self.ledger.path(name))
            except OSError as error:
                if error.errno != errno.EMLINK:
                    raise
                records.replace(source, records.require(source, CancelClaim))
                records.link(source, self.ledger.path(name))
        if names:
            records.sync(self.ledger.folder)
        self.ledger.notice(names)

    def queue(self, member: Member) -> Iterator[Row]:
        """The waiting jobs that this host may take. A deal's `homes`, or a job's changes, may name its hosts."""
        homes = self.deal.get("homes") if self.deal else None
        for row in self.ledger.queue():
            if may_take(member, row) and (not homes or member["name"] in homes[row["job"] - 1]):
                yield row

    def has_work_for(self, member: Member) -> bool:
        """Whether its dispatcher has any. Only the laptop can start a gang."""
        if self.deal and self.deal["is_gang"]:
            return False
        return bool(self.ledger.fresh and not (self.deal and "homes" in self.deal)) or any(self.queue(member))

    def activate(self) -> None:
        """Call this before adding work and again after, since `retire` may come in between."""
        os.close(os.open(self.folder.path("active", self.id), os.O_WRONLY | os.O_CREAT, 0o600))

    def retire(self) -> None:
        if self.deal and self.ledger.is_over():
            records.discard(self.folder.path("active", self.id))
            self.refresh()
            if not self.ledger.is_over():
                self.activate()


def may_take(member: Member, row: Row) -> bool:
    hosts = row.get("changes", {}).get("hosts")
    return not hosts or member["name"] in hosts


def file_name(host: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", lambda match: f"%{ord(match.group()):x}", host)
