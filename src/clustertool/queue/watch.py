"""Follow work as it goes on, and meanwhile move waiting jobs to idle hosts."""

import contextlib
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from ..errors import HostError
from ..host.peers.balance import Queue, plan_moves
from ..remote import calls
from ..remote.fanout import Tasks
from ..remote.session import Session
from .gangs import Starter, is_gang
from .learning import Teacher
from .repair import deliver, repair, session_per_folder
from .survey import Survey
from .work import Target, Work

if TYPE_CHECKING:
    from ..host.calls.report import Status

_SLOW_ANSWER = 0.25
_RETRY_AFTER = 2.0
_SETTLED = 1.0
_ROOM_IS_GOOD_FOR = 2.0


class _Room(NamedTuple):
    """How many jobs a host could start, when it said so, and at which state of its queue."""

    jobs: int
    when: float
    progress: int


class Watch:
    def __init__(
        self, survey: Survey, targets: list[Target], steer: bool = True, starter: Starter | None = None
    ) -> None:
        """With `steer` false it neither moves nor starts jobs. An earlier watch's `starter` knows what that holds."""
        self.survey, self.targets, self._steer = survey, targets, steer
        self.works = dict(survey.works())
        self._rows: dict[str, list[int]] = {}
        for target in targets:
            self._rows.setdefault(target.work.id, []).extend(target.numbers or ([] if target.is_sweep else [1]))
            awaited = list(target.work.awaited())
            for parent in (one for one in awaited if one in self.works):
                self._rows.setdefault(parent, [])
                awaited += [one for one in self.works[parent].awaited() if one not in awaited]
        self._sessions = list(dict.fromkeys(one for key in self._rows for one in survey.members(self.works[key])))
        self._tasks: Tasks[Session, Status] = Tasks()
        self._not_before: dict[Session, float] = {}
        self._rooms: dict[tuple[Session, str], _Room] = {}
        self._began = self._changed = time.monotonic()
        self._progress: object = None
        self._teacher, self._starter = Teacher(), starter or Starter()

    def poll(self) -> list[Target]:
        """One round of questions. A slow host's answer is left for a later round."""
        now = time.monotonic()
        for session in self._sessions:
            if session not in self._tasks.pending and now >= self._not_before.get(session, 0):
                self._tasks.start(session, self._question(self._rooms_to_ask(session)))
        for session, reply in self._tasks.collect(_SLOW_ANSWER):
            self._take_in(session, reply)
        self.works.update(self.survey.works())
        watched = {key: self.works[key] for key in self._rows}
        progress = [[view["progress"] for view in work.views.values()] for work in watched.values()]
        if progress != self._progress:
            self._progress, self._changed = progress, time.monotonic()
        ready = self._prompt_hosts()
        if not repair(watched, ready, start=self._steer) and self._steer:
            self._starter.advance(list(watched.values()), ready)
            for work in watched.values():
                with contextlib.suppress(HostError):  # The next round shows what became of it.
                    self._teacher.exchange(work, session_per_folder(work, ready))
                    if not is_gang(work):
                        self._balance(work, ready)
        self.targets = [Target(self.works[target.work.id], target.numbers) for target in self.targets]
        return self.targets

    def pause(self, longest: float = 1.0) -> None:
        """Ask often while things change, and seldom while they do not."""
        now = time.monotonic()
        shortest = min(0.1, 0.01 + (now - self._began) / 10)
        time.sleep(max(0.0, min(longest, max(shortest, (now - self._changed) / 20))))

    def _prompt_hosts(self) -> list[Session]:
        """Those that answered the last question in time."""
        return [session for session in self.survey.answered() if session not in self._tasks.pending]

    def stay_alert(self, has_news: bool) -> None:
        if has_news:
            self._changed = time.monotonic()

    def is_stuck(self, target: Target) -> bool:
        """Only `retry` can set it going again. A dispatcher may be starting one last job, so let things settle."""
        return time.monotonic() - self._changed > _SETTLED and _is_held_everywhere(target)

    def is_vanished(self, target: Target) -> bool:
        """The work has been cleaned away under us."""
        return target.work.id not in self.survey.works()

    def _question(self, room: list[str]) -> Callable[[Session], "Status"]:
        ids, rows, revive = list(self._rows), self._rows, self._steer
        return lambda session: session.call(calls.report.status, {"ids": ids}, rows=rows, room=room, revive=revive)

    def _take_in(self, session: Session, reply: "Status | HostError") -> None:
        self.survey.record(session, reply, list(self._rows))
        if isinstance(reply, HostError):
            self._not_before[session] = time.monotonic() + _RETRY_AFTER
            return
        for view in reply["batches"]:
            if "room" in view:
                self._rooms[session, view["request"]["id"]] = _Room(view["room"], time.monotonic(), view["progress"])

    def _room(self, session: Session, work: Work) -> int | None:
        """None if the answer is missing or outdated."""
        room = self._rooms.get((session, work.id))
        if room is None or room.progress != self.survey.view(session, work.id).get("progress"):
            return None
        return room.jobs if time.monotonic() - room.when < _ROOM_IS_GOOD_FOR else None

    def _rooms_to_ask(self, session: Session) -> list[str]:
        """Finding a host's room queries its GPUs, so ask only where the answer could lead to a move."""
        asked = []
        for work in (self.works[key] for key in self._rows if self._steer):
            view = self.survey.view(session, work.id)
            if "counts" in view and len(work.views) > 1 and not is_gang(work) and work.counts()["queued"]:
                could_take = "unused_slots" in view or not view["counts"].get("queued") or self._others_idle(work)
                if could_take and self._room(session, work) is None:
                    asked.append(work.id)
        return asked

    def _others_idle(self, work: Work) -> bool:
        """Then it matters whether this host is about to start its waiting jobs itself."""
        return any(self._room(session, work) for sessions in work.sessions.values() for session in sessions)

    def _balance(self, work: Work, ready: list[Session]) -> None:
        by_folder = session_per_folder(work, ready)
        queues = []
        for folder in by_folder:
            view = work.views[folder]
            rooms = [self._room(session, work) for session in work.sessions[folder] if session in ready]
            waiting, running = view["counts"].get("queued", 0), view["counts"].get("running", 0)
            slots = view.get("unused_slots")
            # Hosts that run jobs are most likely full. Of any other, we must know.
            if view["deal"] and (None not in rooms or (running and not slots)):
                is_held = set(work.hosts_of(folder)) & set(work.hosts()) <= set(view["held"])
                room = sum(filter(None, rooms))
                movable, unwanted = view.get("movable", 0), view.get("unwanted", 0)
                queues.append(Queue(folder, waiting, movable, running, room, slots, is_held, unwanted))
        for move in plan_moves(queues):
            source = by_folder[move.source]
            sent = source.call(
                calls.moves.send, batch_id=work.id, to=move.destination, jobs=move.jobs, slot_count=move.slots
            )
            deliver(work, source, sent["undelivered"], by_folder, start=True)


def _is_held_everywhere(target: Target) -> bool:
    work = target.work
    if set(target.counts()) & {"running", "unknown"} or work.counts()["running"] or not target.counts()["queued"]:
        return False
    holds = work.holds()
    waiting = [(folder, view) for folder, view in work.views.items() if view["counts"].get("queued")]
    if not waiting or not all(name in holds for folder, _ in waiting for name in work.hosts_of(folder)):
        return False
    others = [name for name in work.hosts() if name not in holds and work.members[name]["folder"] not in work.gone]
    return not others or not any(view["movable"] for _, view in waiting)
