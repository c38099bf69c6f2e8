"""Ask the hosts what they have, and find what an ID means."""

import json
import math
import os
import time
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, TypedDict

from ..errors import Error, HostError, Unreachable, UsageError, Vacant
from ..host.job.brief import Brief
from ..host.state.schema import Address, View
from ..remote import calls
from ..remote.fanout import Tasks
from ..remote.session import Session
from . import draining
from .fleet import Fleet
from .work import Target, Work

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ..host.calls.report import Select, Status
    from ..host.gpu.limits import Drain

_ONE_LOOK = 2.0
_SLOW = 1.0
_MOMENT = 0.3


class Asking(TypedDict, total=False):
    """As for `calls.report.status`."""

    rows: bool | dict[str, list[int]]
    room: list[str] | None
    revive: bool
    briefly: bool


class Survey:
    """The latest that each host has said."""

    def __init__(self, fleet: Fleet, early: Callable[["Survey"], None] | None = None) -> None:
        """`early` gets to see the first answers if some host keeps the rest waiting."""
        self.fleet, self._early = fleet, early
        self.errors: dict[Session, HostError] = {}
        self.optional: set[Session] = set()  # Hosts asked just in case. They get little time, and may fail in silence.
        self.is_enough: Callable[[Survey], bool] = lambda _: False  # Then the other hosts are not waited for.
        self.problems: list[str] = []
        self.drains: dict[str, Drain] = {}  # By host.
        # None stands for a batch that the host was asked for by id, and lacks.
        self._views: dict[Session, dict[str, View | None]] = {}
        self._briefs: dict[str, Brief] = {}
        self._works: dict[tuple[object, ...], dict[str, Work]] = {}

    def ask(
        self,
        sessions: Iterable[Session],
        select: "Select",
        follow_up: bool = True,
        deadline: float = math.inf,
        **options: "Unpack[Asking]",
    ) -> None:
        """`follow_up` also asks any other host that the answers show to have a part in the work."""
        self._ask_each(dict.fromkeys(sessions, select), deadline, options)
        self.optional = set()
        more: dict[Session, Select] = {}
        for work in self.works().values() if follow_up else []:
            if len(work.members) == 1 and work.folders() <= work.views.keys() and work.has_ended():
                continue  # The usual case among thousands, with nobody else to ask.
            for session in self.members(work):
                if session not in self.errors and work.id not in self._views.get(session, {}):
                    more.setdefault(session, {"ids": []})["ids"].append(work.id)
        self._ask_each(more, deadline, options)

    def _ask_each(self, selects: "dict[Session, Select]", deadline: float, options: Asking) -> None:
        def ask(session: Session) -> "Status":
            if options.get("revive", True):
                draining.catch_up(self.fleet, session)
            return session.call(calls.report.status, select=selects[session], **options)

        tasks: Tasks[Session, Status] = Tasks()
        for session in selects:
            tasks.start(session, ask)
        # Even `--timeout 0` leaves time for one look.
        arriving = tasks.collect(None if deadline == math.inf else max(_ONE_LOOK, deadline - time.monotonic()))
        needed = set(selects) - self.optional
        for session, reply in arriving:
            self.record(session, reply, selects[session].get("ids", []))
            is_enough = tasks.pending and self.is_enough(self)
            if is_enough or (needed and not needed & tasks.pending):
                for other, later in tasks.collect(_MOMENT if is_enough else _ONE_LOOK):
                    self.record(other, later, selects[other].get("ids", []))
                break
            if self._early and session not in self.errors:
                early, self._early = self._early, None
                for other, later in tasks.collect(_SLOW):
                    self.record(other, later, selects[other].get("ids", []))
                if tasks.pending:
                    early(self)
        for session in tasks.pending:
            self.errors[session] = Unreachable(session.host.name, "no answer yet")
        failed = [one for one in [*selects, *self.errors] if one in self.errors and one not in self.optional]
        self.errors = {one: self.errors[one] for one in failed}

    def record(self, session: Session, reply: "Status | HostError", asked: list[str]) -> None:
        self._works.clear()
        if isinstance(reply, Vacant) and not asked:
            return
        if isinstance(reply, HostError):
            self.errors[session] = reply
            for view in filter(None, self._views.get(session, {}).values()):
                view.pop("guests", None)
            return
        self.errors.pop(session, None)
        views = self._views.setdefault(session, {})
        views.update(dict.fromkeys(asked))
        if "drain" in reply:
            self.drains[session.host.name] = reply["drain"]
        if bug := reply.get("bug"):
            self.fleet.notify(f"{session.host.name}: {bug}")
        for view in [*reply["batches"], *json.loads(reply.get("payload", b"[]"))]:
            if isinstance(view, list):
                self._briefs[view[0]] = Brief(*view)
            else:
                views[view.get("unreadable") or view["request"]["id"]] = view
        self.problems += [f"{session.host.name}: {problem}" for problem in reply["problems"]]
        self.problems = list(dict.fromkeys(self.problems))

    def answered(self) -> list[Session]:
        return [session for session in self._views if session not in self.errors]

    def view(self, session: Session, batch_id: str) -> View:
        return self._views.get(session, {}).get(batch_id) or {}

    def unreachable(self) -> list[str]:
        return list(dict.fromkeys(session.host.name for session in self.errors))

    def works(self, staged: bool = False) -> dict[str, Work]:
        """Oldest first. `staged` adds the submits that were cut short before they could start anything."""
        key = staged, *self.errors
        if key not in self._works:
            self._works[key] = self._piece_together(staged)
        return self._works[key]

    def briefs(self) -> list[Brief]:
        """Of the jobs that are not among `works`."""
        works = self.works()
        return [brief for brief in self._briefs.values() if brief.id not in works]

    def _piece_together(self, staged: bool) -> dict[str, Work]:
        seen = [(session, view) for session, views in self._views.items() for view in views.values() if view]
        seen = [(session, view) for session, view in seen if "request" in view]
        deals = {view["request"]["id"]: view["deal"] for _, view in seen if view["deal"]}
        works: dict[str, Work] = {}
        for session, view in sorted(seen, key=lambda pair: pair[1]["request"]["submitted_at"]):
            batch_id = view["request"]["id"]
            if batch_id not in works and (staged or batch_id in deals):
                works[batch_id] = Work(view["request"], deals.get(batch_id))
            if batch_id in works:
                works[batch_id].add(session, view)
        answered = self.answered()
        for work in works.values():
            heard = {self.view(session, work.id).get("member") for session in answered}
            work.silent = set(work.members) - heard
            for session, views in self._views.items():
                if views.get(work.id, {}) is None:
                    work.gone |= {one["folder"] for one in work.members.values() if _is_at(session, one)}
            work.gone -= set(work.views)
        return works

    def members(self, work: Work) -> list[Session]:
        """A session for each host of the work, even one that this folder's config does not name."""
        found = []
        for name, member in work.members.items():
            known = [one for one in self._views if _is_at(one, member)]
            known.sort(key=lambda one: one.host.name != member["name"])
            known = known or [one for one in self.errors if one.host.name == name]
            is_out_of_reach = member["is_local"] and member["hostname"] != os.uname().nodename
            if known:
                found.append(known[0])
            elif not self.fleet.is_narrowed and not is_out_of_reach:
                config = self.fleet.config
                host = config.login_node(name) if member["target_dir"] and name in config.slurm else config.host(name)
                host = host._replace(target_dir=member["target_dir"])
                host = host._replace(state_dir=member["root"], user=member["user"], is_local=member["is_local"])
                found.append(self.fleet.session(host))
        return found

    def has_log_of(self, reference: str) -> bool:
        """Whether it means one job, which has started on a host that was heard. A name may mean a later job."""
        if not self.knows([reference]):
            return False
        target = self.resolve(reference)
        is_sure = not _is_by_name(reference, target.work) or self.fleet.newest_called(target.name) == target.work.id
        return is_sure and not target.is_sweep and any(job.started_at for job in target.jobs())

    def knows(self, references: list[str]) -> bool:
        try:
            return all(self.resolve(reference) for reference in references)
        except Error:
            return False

    def take(self, reference: str, staged: bool = False) -> Target:
        """As `resolve`, and tell the user which work a name was taken for."""
        target = self.resolve(reference, staged)
        if _is_by_name(reference, target.work):
            when = time.strftime("%Y-%m-%d %H:%M", time.localtime(target.times[0]))
            others = ", ".join(work.id for work in self.namesakes(reference))
            more = f". Also of that name, and not ended: {others}" if others else ""
            self.fleet.notify(
                f'"{target.name}" is {target.work.id}, submitted {when}{more}', f"name of {target.work.id}"
            )
        return target

    def namesakes(self, reference: str) -> list[Work]:
        """The live work that a name hides."""
        taken = self.resolve(reference, staged=True).work
        same = [work for work in self.works().values() if work.request["name"] == taken.request["name"]]
        return [work for work in same if _is_by_name(reference, taken) and work.id != taken.id and not work.has_ended()]

    def resolve(self, reference: str, staged: bool = False) -> Target:
        """A whole id comes first, then a name, then a prefix of an id."""
        works = [work for work in self.works(staged).values() if work.deal or work.request["name"] != reference]
        head, dot, tail = reference.rpartition(".")
        work, number = self._find(works, reference), None
        if work is None and dot and tail.isdecimal():
            work, number = self._find(works, head), int(tail)
        if work is None:
            raise self._not_found(reference)
        if number is not None and not 1 <= number <= work.count:
            raise UsageError(f"{work.id} has no trial {number}. Its trials are 1 to {work.count}")
        return Target(work, None if number is None else [number])

    def _find(self, works: list[Work], word: str) -> Work | None:
        newest = self.fleet.newest_called(word) if self.errors else None
        if newest and all(work.id != newest for work in works):
            raise self._not_found(word)  # An older one of that name must not stand in for it.
        exact = [work for work in works if work.id == word] or [work for work in works if work.request["name"] == word]
        fitting = exact[-1:] or [work for work in works if word and work.id.startswith(word)]
        if len(fitting) > 1:
            raise UsageError(f'"{word}" fits {", ".join(work.id for work in fitting[:10])}. Type more of the id')
        return fitting[0] if fitting else None

    def _not_found(self, reference: str) -> Error:
        troubles = [*map(str, self.errors.values()), *self.problems]
        if troubles:
            return Error(f'"{reference}" is not among what could be read. {"; ".join(troubles)}')
        hosts = ", ".join(sorted({session.host.name for session in self._views}))
        copy = f". `ct results ct-runs/{reference}` reads what was fetched" * os.path.isdir(f"ct-runs/{reference}")
        return UsageError(f'no job or sweep is called "{reference}" on {hosts}. `ct ps -a` lists them all{copy}')


def _is_by_name(reference: str, work: Work) -> bool:
    words = (reference, reference.rpartition(".")[0])
    return work.request["name"] in words and work.id not in words


def _is_at(session: Session, member: Address) -> bool:
    """Whether this session looks at the very place where that host kept the work."""
    same_name = session.host.name == member["name"]
    same_machine = session.hello["machine"]["hostname"] == member["hostname"]
    if session.folder == member["folder"]:
        return bool(same_name or same_machine)
    return bool(same_name and same_machine and session.hello["root"] == member["root"])
