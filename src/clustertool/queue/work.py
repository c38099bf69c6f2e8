"""One submit or sweep, pieced together from what each state folder says about it."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from ..host.job import command
from ..host.state import plan, steering
from ..host.state.codes import ENDED, Ending, cause_of, is_early
from ..host.state.schema import Alerts, Deal, Peering, Row, Span, Summary, View
from ..host.state.steering import Steering
from ..remote.session import Session
from . import alerting
from .job import Job

EARLY = "stopped early"  # What users see for a trial that its sweep had no more use for.
_ENDED = frozenset(ENDED)
_ABOUT_TO_START = "about to start, if there is room"


class Work:
    def __init__(self, request: Summary, deal: Deal | None) -> None:
        self.request, self.deal = request, deal
        self.id: str = request["id"]
        self.count: int = request["count"]
        self.members = dict(deal["members"]) if deal else {}
        self.steers = list(request["steers"])
        self.peerings: dict[Session, Peering] = {}
        self.views: dict[str, View] = {}  # By state folder.
        self.sessions: dict[str, list[Session]] = {}  # By state folder: the hosts that told us of it.
        self.reasons: dict[str, str | None] = {}  # By host.
        self.places: dict[str, dict[str, int]] = {}  # In the queue, by host and job.
        self.guests: set[int] = set()  # The jobs that have a guest alive on some host.
        self.is_being_submitted = False
        self.gone: set[str] = set()  # State folders that surely no longer have it.
        self.silent: set[str] = set()  # Of the hosts that have work left, those that we did not hear.
        self._counts: Counter[str] | None = None  # A survey has told us all before anyone asks.

    def add(self, session: Session, view: View) -> None:
        known = self.views.get(session.folder)
        if known is None or _worth(view) >= _worth(known):
            self.views[session.folder] = view
        if view["request"]["count"] > self.count:  # An extension has not reached every folder yet.
            self.request, self.count = view["request"], view["request"]["count"]
        if view["request"]["steers"]:
            self.steers = steering.merged([*self.steers, *view["request"]["steers"]])
        if "peering" in view:
            self.peerings[session] = view["peering"]
        if view["deal"]:
            self.members.update(view["deal"]["members"])
        self.sessions.setdefault(session.folder, []).append(session)
        self.guests.update(view.get("guests", []))
        self.is_being_submitted |= view.get("is_being_submitted", False)
        self.reasons.update(view.get("reasons", {}))
        self.places.update(view.get("places", {}))

    def folders(self) -> set[str]:
        return {member["folder"] for member in self.members.values()}

    def hosts(self) -> list[str]:
        """The members that may start its jobs."""
        watchers, dropped = self.deal["watchers"] if self.deal else [], self.steering.dropped
        return [name for name in self.members if not dropped.get(name, name in watchers)]

    @property
    def steering(self) -> Steering:
        return steering.fold(self.steers)

    @property
    def priority(self) -> int:
        steered = self.steering.priority
        return self.request["priority"] if steered is None else steered

    @property
    def max_running(self) -> int | None:
        limit = self.steering.limit
        return limit["most"] if limit else self.request["max_running"]

    @property
    def is_limited(self) -> bool:
        """Whether it has -r slots."""
        return any("unused_slots" in view for view in self.views.values())

    def awaited(self) -> list[str]:
        """The batches whose ends its waiting jobs have yet to hear of."""
        is_awaiting = any(view.get("is_awaiting") for view in self.views.values()) and self.counts()["queued"]
        return [one["batch"] for one in self.request["parents"] if is_awaiting and not one["is_met"]]

    def inputs(self) -> dict[str, str]:
        """Which jobs' folders are behind the variables of --after that it uses, as far as that is settled."""
        parents, verdicts = self.request["parents"], (view.get("verdict") for view in self.views.values())
        best = next(filter(None, (one["best"] for one in [*filter(None, verdicts), *parents])), None)
        found = {"CT_PARENT_DIRS": ", ".join(one["id"] for one in parents)}
        found |= {"CT_BEST_DIR": f"{best['batch']}.{best['job']}"} if best else {}
        return {name: found[name] for one in parents for name in one["promised"] if name in found}

    def islands(self) -> list[list[str]]:
        """The groups of hosts that reach each other, if there are several."""
        groups: dict[str, list[str]] = {}
        heard = {one["host"] for one in self.peerings.values()}
        for one in self.peerings.values():
            if one["is_on"] and one["hub"] and one["hub"] in heard:
                groups.setdefault(one["hub"], []).append(one["host"])
        return sorted(map(sorted, groups.values())) if len(groups) > 1 else []

    def hosts_of(self, folder: str) -> list[str]:
        return [name for name, member in self.members.items() if member["folder"] == folder]

    def unheard(self) -> list[str]:
        """The hosts whose part of the work is unknown."""
        return [
            name for folder in sorted(self.folders() - set(self.views) - self.gone) for name in self.hosts_of(folder)
        ]

    def counts(self) -> Counter[str]:
        """Jobs by state. Those that no answer accounts for are `unknown`."""
        if self._counts is None:
            self._counts = self._count()
        return self._counts

    def _count(self) -> Counter[str]:
        counts: dict[str, int] = dict.fromkeys(("queued", "running", *ENDED, "unknown"), 0)
        for folder, view in self.views.items():
            for state, count in view["counts"].items():
                if state in counts:
                    counts[state] += count
            counts["queued"] += sum(one["is_job"] and one["to"] not in self.gone for one in view["undelivered"])
            if not view["deal"] and self.deal:
                counts["queued"] += len(range(*self.deal["jobs"].get(folder, (0, 0))))
            for extension in self.request["extensions"][len(view["request"]["extensions"]) if view["deal"] else 0 :]:
                counts["queued"] += len(range(*extension["jobs"].get(folder, (0, 0))))
        if (rest := self.count - sum(counts.values())) > 0:
            counts["unknown" if self.unheard() else "lost" if self.gone else "queued"] += rest
        return Counter({state: count for state, count in counts.items() if count})

    def has_ended(self) -> bool:
        return self.counts().keys() <= _ENDED

    def ended_at(self) -> float:
        return max([self.request["submitted_at"], *(view["ended_at"] or 0 for view in self.views.values())])

    def holds(self) -> dict[str, str]:
        return {name: reason for view in self.views.values() for name, reason in view["held"].items()}

    def is_given_up(self) -> bool:
        """All that has not ended was told to stop, on hosts that cannot be heard."""
        running_on = {host for view in self.views.values() for host in view["running_on"]}
        is_told = all(view["all_told_to_stop"] for view in self.views.values())
        return set(self.counts()) <= {"running", *ENDED} and is_told and running_on <= self.silent

    def waiting_reason(self, folders: Iterable[str]) -> str:
        by_reason: dict[str, list[str]] = {}
        for name in (name for folder in folders for name in self.hosts_of(folder)):
            by_reason.setdefault(self._obstacle(name) or _ABOUT_TO_START, []).append(name)
        return "; ".join(f"{', '.join(names)}: {reason}" for reason, names in by_reason.items())

    def place(self, number: int = 0) -> int | None:
        """Of a waiting job, or with 0 the next, on the host where it is nearest the front."""
        heard = [places for host, places in self.places.items() if host not in self.silent]
        found = (one.get(str(number)) if number else min(one.values(), default=None) for one in heard)
        return min(filter(None, found), default=None)

    def is_about_to_start(self, number: int) -> bool:
        """For a job that waits: whether some host of it knows of nothing that holds it up."""
        folder = self.locate(number)[0]
        view = self.views.get(folder, {})
        if number in view.get("soon", []):
            return True
        own = view.get("own_reasons", {})
        return not own[str(number)] if str(number) in own else not all(map(self._obstacle, self.hosts_of(folder)))

    def ending(self, number: int) -> Ending | None:
        return self.locate(number)[1].get("ending")

    def _obstacle(self, host: str) -> str | None:
        return self.holds().get(host) or self.reasons.get(host, "it was not heard" if host in self.silent else None)

    @property
    def logs_per_job(self) -> int:
        ranks = self.request["ranks"]
        return int(ranks["count"] or ranks["nodes"]) if ranks else 1

    def job_id(self, number: int) -> str:
        return f"{self.id}.{number}" if self.request["is_sweep"] else self.id

    def jobs(self, numbers: Iterable[int] | None = None) -> list[Job]:
        """Jobs whose state is unknown are left out. The views must have come with rows."""
        found = (self.job(number) for number in (range(1, self.count + 1) if numbers is None else numbers))
        return [job for job in found if job]

    def locate(self, number: int) -> tuple[str, Row]:
        """The state folder that has the job now, and its row there. A job that has no records yet has a bare one."""
        folder, row = self._rows.get(number) or ("", None)
        if row and row["state"] not in ("moving", "moved"):
            return folder, row
        if row:
            bare = Row(job=number, turn=0, state="queued", attempt=row["attempt"], retries=0)
            return row["to"], {**bare, "changes": row.get("changes", {})}
        folder = next((name for name, (low, end) in self._shares if low <= number < end), "")
        changes = plan.first_changes(self.request, number)
        return folder, Row(job=number, turn=0, state="queued", attempt=1, retries=0, changes=changes)

    def request_of(self, number: int) -> Summary:
        """With the job's own command, and what `retry` has changed."""
        changes = self.locate(number)[1].get("changes")
        return {**plan.changed(self.request, changes), "command": plan.command(self.request, number, changes)}

    def first_attempt(self, number: int) -> int:
        """Where the job's log begins. After a requeue on Slurm, it goes on from the attempt before."""
        row = self.locate(number)[1]
        return row["past"].get("since", row["attempt"]) if "past" in row else row["attempt"]

    def job(self, number: int) -> Job | None:
        folder, row = self.locate(number)
        if folder in self.gone:
            row = {**row, "state": "lost", "reason": f"its records are no longer on {', '.join(self.hosts_of(folder))}"}
        elif folder not in self.views or ("asked" in self.views[folder] and number not in self._asked[folder]):
            return None
        host, reason = row.get("host"), row.get("reason")
        if row["state"] == "queued":
            hosts, reason = self.hosts_of(folder), self._waiting_reasons[folder]
            reason = self.views[folder].get("own_reasons", {}).get(str(number), reason) or _ABOUT_TO_START
            homes = self.deal.get("homes") if self.deal else None
            hosts = homes[number - 1] if homes else row.get("changes", {}).get("hosts", hosts)
            host = hosts[0] if len(hosts) == 1 else None
        elif row["state"] == "running" and host in self.silent:
            reason = f"{host} was not heard, so this is what it last recorded"
        elif row["state"] == "running" and not row["started_at"]:
            reason = "starting: its folder is being filled, or `prepare` runs"
        alerts = self.alerts.get(number) if row["state"] == "running" else None
        reason = reason or (alerting.text(alerts, self.job_id(number)) if alerts else None)
        why = row["past"].get("why") if "past" in row else None
        if why and why != reason:
            reason = "; ".join(filter(None, [reason, f"attempt {max(1, row['attempt'] - 1)}: {why}"]))
        request = self.request_of(number)
        params = row["params"] if "params" in row else plan.values(request, number)
        metrics, metric = row.get("metrics", {}), request["metric"]
        return Job(
            id=self.job_id(number),
            name=request["name"],
            sweep=self.id if request["is_sweep"] else None,
            number=number,
            host=host,
            state=row["state"],
            exit_code=row.get("exit_code"),
            reason=reason,
            gpus=row.get("gpus", []),
            attempt=row["attempt"],
            command=command.text(request["command"], params),
            params=params,
            metrics=metrics,
            submitted_at=request["submitted_at"],
            started_at=row.get("started_at"),
            ended_at=row.get("ended_at"),
            git=request["git"],
            node=row.get("node"),
            slurm_id=row.get("slurm_id"),
            hosts=row.get("hosts", []),
            ranks=self.logs_per_job,
            cause=(cause_of(row.get("ending")) or row.get("cause") or "unknown")
            if row["state"] in ("failed", "lost")
            else None,
            stopped_early=is_early(row.get("ending")),
            warnings=row.get("warnings", []),
            from_host=row.get("from_host"),
            diverged=row["state"] in _ENDED and plan.has_diverged(metrics, metric["name"] if metric else None),
            code=request["snapshot"],
            project=request["project"],
            description=request["description"],
            env_names=request["env_names"],
            priority=self.priority,
            paused=self.steering.is_paused and row["state"] == "queued",
            place=self.place(number) if row["state"] == "queued" else None,
            stalled=alerts["is_stalled"] if alerts else row.get("ending") == "stalled",
            alerts=alerting.names(alerts) if alerts else [],
        )

    @cached_property
    def alerts(self) -> dict[int, Alerts]:
        """By running job."""
        return {int(job): one for view in self.views.values() for job, one in view.get("alerts", {}).items()}

    @cached_property
    def _shares(self) -> list[tuple[str, Span]]:
        dealt = [self.deal["jobs"] if self.deal else {}, *(one["jobs"] for one in self.request["extensions"])]
        return [pair for one in dealt for pair in one.items()]

    @cached_property
    def _asked(self) -> dict[str, set[int]]:
        """For views that came with only some of their rows."""
        return {folder: set(view["asked"]) for folder, view in self.views.items() if "asked" in view}

    @cached_property
    def _waiting_reasons(self) -> dict[str, str]:
        return {folder: self.waiting_reason([folder]) for folder in self.views}

    @cached_property
    def _rows(self) -> dict[int, tuple[str, Row]]:
        newest: dict[int, tuple[str, Row]] = {}
        for folder, view in self.views.items():
            for row in view["rows"]:
                if row["job"] not in newest or newest[row["job"]][1]["turn"] < row["turn"]:
                    newest[row["job"]] = folder, row
        return newest


class Target(NamedTuple):
    """What an ID stands for: some jobs of a work, or with None all of them."""

    work: Work
    numbers: list[int] | None = None

    @property
    def id(self) -> str:
        return self.work.job_id(self.numbers[0]) if self.numbers and len(self.numbers) == 1 else self.work.id

    @property
    def is_sweep(self) -> bool:
        return self.numbers is None and bool(self.work.request["is_sweep"])

    @property
    def name(self) -> str:
        return str(self.work.request["name"])

    @property
    def noun(self) -> str:
        request = self.work.request
        return "trial" if request["space"] or request["metric"] or "lines" in request["command"] else "job"

    @property
    def is_in_place(self) -> bool:
        return self.work.request["snapshot"] is None

    @property
    def hosts(self) -> list[str]:
        watchers = self.work.deal["watchers"] if self.work.deal else []
        return [name for name in self.work.members if name not in watchers or name in self.work.steering.dropped]

    @property
    def metric(self) -> tuple[str | None, str | None]:
        """Its name and goal."""
        metric = self.work.request["metric"]
        return (metric["name"], metric["goal"]) if metric else (None, None)

    @property
    def times(self) -> tuple[float, float]:
        """When it was submitted, and when a job of it last ended."""
        return self.work.request["submitted_at"], self.work.ended_at()

    def waiting_reason(self) -> str | None:
        if not self.counts()["queued"]:
            return None
        views = self.work.views
        return self.work.waiting_reason(
            key for key in views if views[key]["counts"].get("queued") or views[key]["held"]
        )

    def jobs(self) -> list[Job]:
        return self.work.jobs(self.numbers)

    def counts(self) -> Counter[str]:
        if self.numbers is None:
            return self.work.counts()
        return Counter(job.state if job else "unknown" for job in map(self.work.job, self.numbers))

    def has_guests(self) -> bool:
        """A job's processes on its other hosts may outlast its outcome by their grace."""
        return bool(self.work.guests & set(self.numbers or self.work.guests))

    def details(self) -> Counter[str]:
        """The counts, with the trials that the sweep itself stopped set apart."""
        if self.numbers is None:
            early = sum(view["early"] for view in self.work.views.values())
        else:
            early = sum(job.stopped_early for job in self.jobs())
        return self.counts() - Counter(stopped=early) + Counter({EARLY: early})

    def diverged(self) -> int:
        if self.numbers is None:
            return sum(view["diverged"] for view in self.work.views.values())
        return sum(job.diverged for job in self.jobs())

    def remarks(self) -> Counter[str]:
        """How many jobs have diverged, and how many have each alert."""
        alerts = (one for number, one in self.work.alerts.items() if self.numbers is None or number in self.numbers)
        return Counter(diverged=self.diverged()) + Counter(name for one in alerts for name in alerting.names(one))

    def with_remarks(self, counts: str) -> str:
        """A job with a remark is among the `counts` too."""
        remarks = ", ".join(f"{count:,} {name}" for name, count in self.remarks().items())
        return counts + f" ({remarks})" * bool(remarks)

    def outcomes(self) -> set[str]:
        """The states, as `wait` and `--after` take them."""
        return {"succeeded" if state == EARLY else state for state in self.details()}

    def has_ended(self) -> bool:
        return self.counts().keys() <= _ENDED


def _worth(view: View) -> tuple[int, bool]:
    """Of the hosts that share a folder, believe the one that has seen the most records."""
    return view["progress"], "asked" not in view
