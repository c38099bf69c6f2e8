"""Place work near its parents, so that it finds their folders and hears of their ends with the laptop closed."""

import contextlib
import json
import os
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..errors import UsageError
from ..host.state.schema import After, Best
from ..remote.session import Session
from ..sync.tree import Tree
from . import ranking
from .job import Job, Spec
from .work import Target

_DIRS, _BEST = "CT_PARENT_DIRS", "CT_BEST_DIR"
_SOURCES = (".py", ".sh", ".bash", ".yaml", ".yml", ".toml", ".json", ".jl", ".r")
_MOST_LISTED = 500
_UNEXPANDED = re.compile(rf"([\w.-]+=)?\$\{{?({_DIRS}|{_BEST})\S*")


class Parent(NamedTuple):
    target: Target
    is_any: bool

    def folders(self) -> set[str]:
        """Where its jobs may be once they have ended. Work that is in one folder gets pinned there."""
        work = self.target.work
        now = {work.locate(number)[0] for number in self.target.numbers or range(1, work.count + 1)}
        will_move = any(one["is_followed"] for one in work.request["parents"]) and self.target.counts()["queued"]
        if self.target.has_ended() or (len(now) == 1 and not will_move):
            return now
        return now | {work.members[name]["folder"] for name in work.hosts()}

    def whereabouts(self) -> str:
        hosts = (host for folder in self.folders() for host in self.target.work.hosts_of(folder))
        return f"{self.target.id} is on {', '.join(sorted(hosts))}"

    def record(self) -> After:
        target = self.target
        if target.outcomes() & {"failed", "stopped", "lost"} and not self.is_any:
            advice = "`ct retry` it first, or use --after-any"
            raise UsageError(f"--after: {target.id} did not succeed, so this would never start. {advice}")
        jobs = (target.numbers[0], target.numbers[0] + 1) if target.numbers else (1, target.work.count + 1)
        return After(
            id=target.id,
            batch=target.work.id,
            jobs=jobs,
            is_here=False,
            is_any=self.is_any,
            is_met=target.has_ended(),
            gives_best=False,
            best=None,
            is_followed=False,
            promised=[],
        )


class Pipeline:
    def __init__(self, parents: Sequence[Parent], spec: Spec, notify: Callable[[str], None]) -> None:
        self._parents = [
            one for at, one in enumerate(parents) if all(one.target.id != p.target.id for p in parents[:at])
        ]
        self._spec, self._notify, self._spans_hosts = spec, notify, False
        self.records = [parent.record() for parent in self._parents]
        self._folders = [parent.folders() for parent in self._parents]
        ranked = (at for at, one in enumerate(self._parents) if one.target.is_sweep and one.target.metric[0])
        self._lead = next(ranked, None)
        if self._lead is not None:
            self._note_best(self._lead)

    def narrow(self, fit: list[Session], tree: Tree | None, spans_hosts: bool) -> list[Session]:
        """Of the hosts that could run the work, those that may."""
        self._spans_hosts = spans_hosts
        for word in filter(_UNEXPANDED.fullmatch, self._spec.command.get("argv", [])):
            self._notify(
                f"no shell reads several words, so {word} reaches the program as it is. Quote the whole command"
            )
        wanted = {name for name in (_DIRS, _BEST) if self._is_in_command(name) or _is_in_project(name, tree)}
        # A sweep that only waits its turn should not be held to one host.
        is_drawn = self._spec.total == 1 or bool(wanted)
        everywhere = set[str]().union(*self._folders)
        is_waiting = not all(one["is_met"] for one in self.records)
        given = set[str]()
        near = self._covering(fit, everywhere) if len(everywhere) == 1 and (is_drawn or is_waiting) else []
        if near:
            given = {_DIRS, _BEST}
            for record in self.records:
                record["is_here"] = True
        elif is_drawn and self._lead is not None and (self._spec.total == 1 or _BEST in wanted):
            near = self._follow(fit, self._lead)
            given = {_BEST} if near else given
        elif is_drawn and len(self._parents) == 1 and not self._parents[0].target.is_sweep:
            near = self._follow(fit, 0)
            given = {_DIRS} if near else given
        self.records[0]["promised"] = sorted(wanted & self._say_what_lacks(given, wanted))
        return near or fit

    def watchers(self, staged: list[Session], may_link: bool) -> list[Session]:
        """A host for each further folder that must tell of a parent's end."""
        have, names = {one.folder for one in staged}, {one.host.name for one in staged}
        found: dict[str, Session] = {}
        for parent, record, folders in zip(self._parents, self.records, self._folders, strict=True):
            for folder in [] if record["is_met"] or record["is_here"] else folders:
                hosts = [one for one in parent.target.work.sessions.get(folder, []) if not one.host.target_dir]
                hosts = [one for one in hosts if folder in have or one.host.name not in names]
                if not may_link or not hosts:
                    self._notify(f"this cannot hear of {record['id']}'s end, so only `ct wait` or `ct ps` starts it")
                elif folder not in have:
                    found[folder] = hosts[0]
        return list(found.values())

    def _note_best(self, at: int) -> None:
        target, record = self._parents[at].target, self.records[at]
        record["gives_best"] = True
        if record["is_met"] and (job := best_of(target)):
            record["best"] = Best(batch=target.work.id, job=job.number)

    def _follow(self, fit: list[Session], at: int) -> list[Session]:
        record, work = self.records[at], self._parents[at].target.work
        if record["is_met"]:
            return self._covering(fit, {work.locate(record["best"]["job"])[0]}) if record["best"] else []
        near = self._covering(fit, self._folders[at])
        record["is_followed"] = bool(near) and len(self._folders[at]) > 1
        if record["is_followed"]:
            self._notify(f"it will run on the host of {record['id']}" + "'s best trial" * record["gives_best"])
        return near

    def _covering(self, fit: list[Session], folders: set[str]) -> list[Session]:
        """Empty unless each folder has a host that can run it. A job on several hosts needs the others too."""
        near = [one for one in fit if one.folder in folders]
        is_spread = self._spans_hosts and (len(near) < len(fit) or len(folders) > 1)
        return near if {one.folder for one in near} == folders and not is_spread else []

    def _say_what_lacks(self, given: set[str], wanted: set[str]) -> set[str]:
        """Returns those that are given after all."""
        places = "; ".join(parent.whereabouts() for parent in self._parents)
        advice = "Give them one host with -m, or let them write to a folder that all hosts share"
        why = {
            _DIRS: f"no chosen host that can run this has all of its parents' folders ({places}). {advice}",
            _BEST: f"this cannot run wherever the best trial may be ({places}). Choose all those hosts",
        }
        if self._lead is None:
            given, why[_BEST] = given - {_BEST}, "no parent is a sweep with a metric. Give one --metric"
        if sum(len(range(*one["jobs"])) for one in self.records) > _MOST_LISTED:
            given, why[_DIRS] = given - {_DIRS}, f"it lists at most {_MOST_LISTED} jobs. `ct fetch` the parents instead"
        for name in sorted({_DIRS, _BEST} - given):
            if self._is_in_command(name):
                raise UsageError(f"{name} cannot be set, since {why[name]}. Nothing was started")
            if name in wanted or (name == _DIRS and not given and self._spec.total == 1):
                self._notify(f"{name} will not be set, since {why[name]}")
        return given

    def _is_in_command(self, name: str) -> bool:
        return name in json.dumps([self._spec.command, self._spec.space])


def best_of(sweep: Target) -> Job | None:
    name, goal = sweep.metric
    whole = [job for job in sweep.jobs() if job.state == "succeeded" and not job.diverged]
    return next(
        iter(ranking.best_first([one for one in whole if ranking.score(one, name) is not None], name, goal)), None
    )


def _is_in_project(name: str, tree: Tree | None) -> bool:
    files = tree.files.items() if tree else []
    for path in (path for path, status in files if path.lower().endswith(_SOURCES) and status.st_size < 1 << 20):
        with contextlib.suppress(OSError), open(os.path.join(tree.root if tree else "", path), "rb") as file:
            if name.encode() in file.read():
                return True
    return False
