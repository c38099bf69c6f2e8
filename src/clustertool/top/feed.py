"""Piece what the hosts say into pictures of the whole. Nothing here knows of widgets."""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, TypedDict

from ..cluster import Cluster
from ..errors import Denied, HostError, Unreachable, Vacant
from ..queue.survey import Survey
from ..queue.work import Target, Work
from ..remote.session import Session
from . import threads
from .balancer import Balancer
from .poller import Heard, Poller

if TYPE_CHECKING:
    from ..host.gpu.gpus import GpuRow

_ENDED_SHOWN = 20
_DRAW_EVERY = 1.0
_SHORTEST_PAUSE = 0.1


class ShownHost(TypedDict):
    """As for `ct gpus`. One that `is_stale` has not answered the latest question."""

    host: str
    error: str | None
    gpus: list["GpuRow"]
    drained: list[int]
    is_stale: bool


class Picture(NamedTuple):
    """`silent` names the hosts whose jobs stand as they last said."""

    hosts: list[ShownHost]
    targets: list[Target]
    silent: frozenset[str]
    is_starting: bool


class Feed:
    def __init__(self, cluster: Cluster, notes: list[str]) -> None:
        """`notes` is where the cluster's notes go. The feed adds its own."""
        self.cluster, self.notes = cluster, notes
        self.picture = Picture([], [], frozenset(), True)
        self.listener: Callable[[], None] = lambda: None  # Called from other threads.
        self._fleet = cluster.fleet
        self._fleet.may_ask = False
        self._pollers: dict[Session, Poller] = {}
        self._with_gpus = self._fleet.watched()
        self._optional: set[Session] = set()
        self._drawn: object = None
        self._opened: frozenset[str] = frozenset()
        self._hurry, self._closed = threading.Event(), threading.Event()
        self.balancer = Balancer(self.survey)

    def __enter__(self) -> "Feed":
        sessions = self._fleet.everywhere()
        self._optional = set(self._fleet.other_targets(sessions))
        for session in [*sessions, *self._optional]:
            self._poll(session)
        threads.start(lambda: self._repeat(self._draw), self.say)
        threads.start(lambda: self._repeat(self._balance), self.say)
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        for poller in list(self._pollers.values()):
            poller.close()

    def say(self, text: str) -> None:
        self.notes.append(text)
        self.listener()

    def open(self, sweeps: frozenset[str]) -> None:
        """Have these reported with their trials."""
        added, self._opened = sweeps - self._opened, sweeps
        for poller in list(self._pollers.values()):
            poller.opened = sweeps
            if added & poller.wanted:
                poller.poke()

    def refresh(self, work: Work) -> None:
        for poller in list(self._pollers.values()):
            if work.id in poller.wanted:
                poller.poke(history=True)

    def survey(self) -> Survey:
        """The caller's own, to ask on with. Slow hosts count as failed, so that nothing waits for them."""
        return self._survey(self._heard())

    def _heard(self) -> dict[Session, Heard]:
        return {session: poller.heard() for session, poller in list(self._pollers.items())}

    def _survey(self, heard: dict[Session, Heard]) -> Survey:
        survey = Survey(self._fleet)
        for session, (views, problems, _, error, bug) in heard.items():
            if views is not None:
                batches = [view.copy() for view in views.values() if view]
                survey.record(session, {"batches": batches, "problems": list(problems), "bug": bug}, list(views))
            if error or views is None:
                survey.record(session, error or Unreachable(session.host.name, "no answer yet"), [])
        return survey

    def _poll(self, session: Session) -> None:
        if session not in self._pollers:
            list_gpus = self.cluster.work.gpus_of if session in self._with_gpus else None
            poller = self._pollers[session] = Poller(session, list_gpus, self._hurry.set)
            poller.opened = self._opened
            threads.start(poller.run, self.say)

    def _repeat(self, step: Callable[[], None]) -> None:
        while not self._closed.wait(_SHORTEST_PAUSE):
            try:
                step()
            except Exception as error:
                self._fleet.notify(threads.describe(error))
                self.listener()
                self._closed.wait(_DRAW_EVERY)

    def _balance(self) -> None:
        self._closed.wait(self.balancer.step(self.picture.targets))

    def _draw(self) -> None:
        self._hurry.clear()
        heard = self._heard()
        news = [(one.views, one.problems, one.bug, one.gpus, str(one.error)) for one in heard.values()]
        if news != self._drawn:
            self._drawn, self.picture = news, self._compose(heard)
        self.listener()
        self._hurry.wait(_DRAW_EVERY)

    def _compose(self, heard: dict[Session, Heard]) -> Picture:
        survey = self._survey(heard)
        for problem in survey.problems:
            self._fleet.notify(problem)
        works = _shown(list(survey.works().values()))
        self._follow_up(survey, works)
        hosts = [host for session, one in heard.items() for host in self._hosts(session, one)]
        is_starting = any(one.views is None and not one.error for one in heard.values())
        return Picture(hosts, list(map(Target, works)), frozenset(survey.unreachable()), is_starting)

    def _hosts(self, session: Session, heard: Heard) -> list[ShownHost]:
        is_chosen = session in self._with_gpus
        if not is_chosen and (
            not heard.error or isinstance(heard.error, Vacant) or (session in self._optional and not heard.views)
        ):
            return []
        hosts = heard.gpus or [{"host": session.host.name, "error": "asking...", "gpus": []}]
        problem, is_stale = _problem(heard.error) if heard.error else None, bool(heard.error) or not heard.gpus
        return [
            ShownHost(
                host=one["host"],
                error=problem or one["error"],
                gpus=one["gpus"],
                drained=one.get("drained", []),
                is_stale=is_stale,
            )
            for one in hosts
        ]

    def _follow_up(self, survey: Survey, works: list[Work]) -> None:
        """A host's part of a sweep may be too old for it to mention, and the config need not name the host."""
        for work in works:
            for session in survey.members(work) if work.unheard() else []:
                self._poll(session)
        parents = {parent for work in works for parent in work.awaited()}
        for session, poller in self._pollers.items():
            own = {work.id for work in works if session.host.name in work.members or survey.view(session, work.id)}
            added, poller.wanted = (own | parents) - poller.wanted, frozenset(own | parents)
            if session in survey.answered() and not all(survey.view(session, key) for key in added):
                poller.poke()


def _shown(works: list[Work]) -> list[Work]:
    """What goes on, and then the last to end. In each part the newest comes first."""
    ended = sorted(filter(Work.has_ended, works), key=Work.ended_at, reverse=True)
    return [work for work in reversed(works) if not work.has_ended()] + ended[:_ENDED_SHOWN]


def _problem(error: HostError) -> str:
    if isinstance(error, Vacant):
        return "add -s to see its GPUs"
    if isinstance(error, Denied):
        return "the login was refused, and `ct top` asks for no password. Log in with `ct gpus` in another terminal"
    return error.problem
