"""A batch: the jobs of one `submit` or `sweep`, as one state folder keeps them.

request.json    what to run               deal.json    which folder has which jobs; nothing starts without it
members/        each host's settings      records/     see ledger.py
jobs/N/         a job's logs and files    prepared/, spare/    see workdir.py
history/        see search/history.py     guests/      see ranks/
facts/          see postmortem.py, stacks.py, usage.py and digest.py     alerts/    see job/alerts.py
code.json       a later version of the host code, which has extended or changed it, and so dispatches it
snapshots/      a record for each further snapshot that a retry has brought
steering/       see steering.py           contacts.json, link.HOST.json, changes/    see peers/
notices/        see notify/outbox.py      pins/    the batches that wait for it here with --after
"""

import contextlib
import copy
import json
import os
import re
import time
from typing import Dict, Iterator, List, Optional, Set

from ..system import heartbeat, machine
from ..system.machine import Machine
from ..system.shapes import TypedDict
from . import plan, records, steering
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
    Moment,
    Part,
    Request,
    Row,
    Run,
    RunClaim,
    Span,
    Steer,
    Values,
)


class Gone(Refusal):
    """The batch is not in this folder."""


class _Dispatch(TypedDict):
    code: str


class _Known(TypedDict):
    changes: Changes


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
        request["code"] = self.code_now()
        self.steering = steering.fold([])
        self._read_extensions()
        self.read_steers()

    def code_now(self) -> str:
        return (records.read(self.path("code.json"), _Dispatch) or self.request)["code"]

    def read_steers(self) -> None:
        names = set(_listed(self.path("steering"))) - {one["token"] for one in self.request["steers"]}
        if names:
            self._apply([records.require(self.path("steering", name), Steer) for name in names])

    def with_steers(self, steers: List[Steer]) -> "Batch":
        """A view of it as it would be. The ledger is this one's."""
        view = copy.copy(self)
        view.request = self.request.copy()
        view._apply(steers)
        return view

    def _apply(self, steers: List[Steer]) -> None:
        request = self.request
        request["steers"] = steering.merged([*request["steers"], *steers])
        now = self.steering = steering.fold(request["steers"])
        request["priority"] = request["priority"] if now.priority is None else now.priority
        request["max_running"] = now.limit["most"] if now.limit else request["max_running"]
        if now.time_limit:
            plan.set_time(request, now.time_limit)

    def add_steers(self, steers: List[Steer]) -> None:
        for steer in (one for one in steers if one["token"].isalnum() and one not in self.request["steers"]):
            self._publish("steering", steer["token"], steer)
        self.read_steers()

    def slots(self) -> Optional[Dict[str, Span]]:
        """By state folder. None if -r limits nothing, or a scheduler sees to it."""
        limit = self.steering.limit
        return limit["slots"] if limit else self.deal["slots"] if self.deal else None

    def is_dropped(self, host: str) -> bool:
        return self.steering.dropped.get(host, bool(self.deal and host in self.deal["watchers"]))

    def progress(self) -> int:
        """How many records it has seen."""
        return len(self.ledger.names) + len(self.request["steers"])

    def known_changes(self) -> Dict[str, Changes]:
        """Those that a job may bring from another courier, by digest."""
        found = {digest_of(one["changes"]): one["changes"] for one in self.request["extensions"] if one["changes"]}
        names = _listed(self.path("changes"))
        return {**found, **{name: records.require(self.path("changes", name), _Known)["changes"] for name in names}}

    def learn_changes(self, every: List[Changes]) -> None:
        for changes in every:
            self._publish("changes", digest_of(changes), _Known(changes=changes))

    def _publish(self, folder: str, name: str, record: records.Stored) -> None:
        with contextlib.suppress(FileExistsError):
            os.mkdir(self.path(folder))
        records.publish(self.path(folder, name), record, format=records.LATEST_FORMAT)
        records.sync(self.path(folder))

    def has_peers(self) -> bool:
        """The laptop places jobs that span hosts, so their couriers would have only news to carry."""
        has_use = self.deal and (not self.deal["is_gang"] or self.request["parents"] or self.request["notify"])
        members = self.deal["members"].values() if self.deal and has_use and self.request["secret"] else []
        return len({member["folder"] for member in members}) > 1

    def share(self) -> None:
        """Ask for a courier. One that is at work begins afresh."""
        if self.has_peers():
            os.makedirs(self.folder.path("shared"), 0o700, exist_ok=True)
            records.replace(self.folder.path("shared", self.id), Moment(at=time.time()))

    def share_mark(self) -> Optional[float]:
        mark = records.read_cache(self.folder.path("shared", self.id), Moment) if self.request["secret"] else None
        return mark["at"] if mark else None

    def unshare(self) -> None:
        records.discard(self.folder.path("shared", self.id))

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
        self.read_steers()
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
                if not records.cannot_link(error):
                    raise
                if records.publish(self.ledger.path(name), records.require(source, CancelClaim)):
                    source = self.ledger.path(name)
        if names:
            records.sync(self.ledger.folder)
        self.ledger.notice(names)

    def queue(self, member: Member) -> Iterator[Row]:
        """The waiting jobs that this host may take. A deal's `homes`, or a job's changes, may name its hosts."""
        homes = self.deal.get("homes") if self.deal else None
        for row in self.ledger.queue():
            if may_take(member, row) and (not homes or member["name"] in homes[row["job"] - 1]):
                yield row

    def is_shunned(self, member: Member, row: Row) -> bool:
        """Whether the job waits for another host than this one. The laptop sees to that for a gang."""
        deal = self.deal
        if not deal or shunned(row) != member["name"] or deal["is_gang"] or "homes" in deal:
            return False
        stays = self.is_tied() or "hosts" in row.get("changes", {})
        others = [one["name"] for one in self.members() if may_take(one, row)] if stays else deal["members"]
        return any(name != member["name"] and not self.is_dropped(name) for name in others)

    def is_tied(self) -> bool:
        """Whether its jobs must stay in this folder."""
        is_led = any(one["is_followed"] for one in self.request["parents"]) or (self.deal and "homes" in self.deal)
        return bool(is_led) or self.is_pinned()

    def is_pinned(self) -> bool:
        """Whether other work, which is being submitted or has yet to end, counts on all its jobs' ending here."""
        children = {child: self.folder.path("batches", child) for child in _listed(self.path("pins"))}
        return any(
            os.path.exists(self.folder.path("active", child))
            or (os.path.isdir(path) and not os.path.exists(f"{path}/deal.json"))
            for child, path in children.items()
        )

    def pin(self, child: str) -> None:
        self._publish("pins", child, Moment(at=time.time()))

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


def shunned(row: Row) -> Optional[str]:
    """The host or node that the job keeps off for now."""
    host, until = row["past"].get("shuns", (None, 0)) if "past" in row else (None, 0)
    return host if time.time() < until else None


def may_take(member: Member, row: Row) -> bool:
    hosts = row.get("changes", {}).get("hosts")
    return not hosts or member["name"] in hosts


def digest_of(changes: Changes) -> str:
    import hashlib  # It loads OpenSSL, which a supervisor should not have to carry.

    return hashlib.sha256(json.dumps(changes, sort_keys=True).encode()).hexdigest()[:32]


def _listed(folder: str) -> List[str]:
    try:
        return [name for name in os.listdir(folder) if name.isalnum()]
    except FileNotFoundError:
        return []


def file_name(host: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", lambda match: f"%{ord(match.group()):x}", host)
