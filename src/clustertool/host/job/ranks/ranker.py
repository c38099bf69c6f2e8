"""The first process of a part with ranks. It starts them, and exits as soon as any rank of the whole job has failed.

The supervisor then ends the rest, as it would any job's leftovers. A guest's last message to the leader carries its
first failure, its host's facts and the ends of its logs, so that the leader alone can say why the job died.
"""

import contextlib
import json
import os
import select
import signal
import time
from typing import Callable, Dict, List, Optional

from ...debug import stacks
from ...probe.ct_probe import STACK_SIGNAL
from ...state import trial, verdict
from ...system import beacons, processes
from ...why.facts import Absent
from .. import postmortem, progress, unfinished
from ..attempt import Attempt, beacon_name, stacks_of, stacks_path
from ..family import survivors
from .messages import Message
from .network import Link

# A guest's exit code when the leader was stopped or ran out of time, so that its ranks get the same grace.
CUT_SHORT = 3

_FOR_LEAVERS, _FOR_LAST_MESSAGES, _GRACE = 5.0, 10.0, 10.0


class Ranker:
    def __init__(self, attempt: Attempt, links: Dict[int, Link]) -> None:
        self._attempt, self._links = attempt, dict(links)
        self._ranks: Dict[int, int] = {}
        self._last_messages: Dict[int, Message] = {}  # By part, in the order in which they came.
        self._finished: List[int] = []  # Ranks, on any host, that exited with 0.
        self._failed: List[int] = []  # Pids.
        self._is_told_to_end = self._wants_stacks = False
        self._progress, self._told_at = progress.Progress(attempt), time.monotonic()

    def run(self, start: Callable[[int], int]) -> int:
        """`start` returns a rank's pid. Returns the exit code."""
        processes.set_name(processes.RANKER)
        waker, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(writer)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        if self._attempt.is_guest:
            signal.signal(signal.SIGTERM, lambda *_: setattr(self, "_is_told_to_end", True))
        signal.signal(STACK_SIGNAL, lambda *_: setattr(self, "_wants_stacks", True))
        pause = min((self._attempt.batch.request["guard"]["stall"] or 60) / 8, 10) if self._attempt.is_guest else None
        self._ranks = {start(rank): rank for rank in self._attempt.ranks}
        while not self._last_messages and not self._is_told_to_end:
            self._reap()
            self._listen(0)
            if self._last_messages or not (self._ranks or (self._links and not self._attempt.is_guest)):
                break
            self._keep_in_touch(pause)
            select.select([waker, *(link.fileno() for link in self._links.values())], [], [], pause)
            with contextlib.suppress(BlockingIOError):
                os.read(waker, 4096)
        code = self._leave() if self._attempt.is_guest else self._conclude()
        if not beacons.is_held(beacon_name(self._attempt.part)):  # Supervisor and guard were killed.
            for number in (signal.SIGTERM, signal.SIGKILL):
                time.sleep(_GRACE * (number == signal.SIGKILL))
                processes.send(survivors(self._attempt.part["token"], None) - {os.getpid()}, number)
        return code

    def _keep_in_touch(self, pause: Optional[float]) -> None:
        """The leader's supervisor judges the whole job's progress, and signals us when it wants all stacks."""
        for link in self._links.values() if self._wants_stacks else ():
            link.send({"wants_stacks": True})
        self._wants_stacks = False
        if pause and time.monotonic() >= self._told_at + pause:
            self._told_at = time.monotonic()
            if self._progress.has_spoken():
                self._links[0].send({"has_moved": True})

    def _take_news(self, link: Link, message: Message) -> bool:
        """False for a part's last message."""
        attempt, stall = self._attempt, self._attempt.batch.request["guard"]["stall"] or 0
        if "wants_stacks" in message:
            if self._progress.has_spoken() or self._progress.seconds_since_other_signs() < stall:
                link.send({"has_moved": True})
            link.send({"stacks": stacks_of(attempt.batch, attempt.job, [attempt.part])})
        elif "stacks" in message or "has_moved" in message:
            kind, text = ("stacks", json.dumps(message["stacks"])) if "stacks" in message else ("moved", "")
            with contextlib.suppress(OSError), open(progress.guests_path(attempt, kind), "a") as file:
                print(text, file=file)
        else:
            return False
        return True

    def _reap(self) -> None:
        ends = [(self._ranks[pid], *os.waitpid(pid, os.WNOHANG)) for pid in self._ranks]
        if any(pid and not status for _, pid, status in ends) and not self._is_told_to_end:
            number = unfinished.outside_signal(self._attempt) or 0  # That is also the status of one that died of it.
            ends = [(rank, pid, status or (pid and number)) for rank, pid, status in ends]
        self._ranks = {pid: rank for pid, rank in self._ranks.items() if pid not in [end[1] for end in ends]}
        self._finished += [rank for rank, pid, status in ends if pid and not status]
        self._failed += [pid for _, pid, status in ends if status]
        # Of two that are found dead at once, the one that was killed is the likelier cause.
        for rank, _, status in sorted(ends, key=lambda end: not os.WIFSIGNALED(end[2])):
            if status:
                self._last_messages.setdefault(
                    self._attempt.part_number, {"first": postmortem.death(self._attempt, status, rank)}
                )
        # An agent that got no trial would leave the other ranks waiting for ever.
        if (
            self._attempt.batch.request["wandb"]
            and {"is_over", "is_stopped"} & set(trial.read(self._attempt.home))
            and 0 not in self._ranks.values()
        ):
            self._ranks, self._links = {}, {}

    def _await_leavers(self) -> None:
        """A rank that leaves its group early makes the others fail, and they may well exit before it does."""
        attempt, deadline = self._attempt, time.monotonic() + _FOR_LEAVERS
        left = stacks.notes(stacks_path(attempt.batch, attempt.job, attempt.part))["leaves"]
        failure = min((left.get(pid) or 0 for pid in self._failed), default=deadline)
        early = {pid for pid, when in left.items() if when and when < failure}
        while early & set(self._ranks) and time.monotonic() < deadline:
            time.sleep(0.02)
            self._reap()

    def _listen(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        for part, link in list(self._links.items()):
            message = link.receive(max(0.0, deadline - time.monotonic()))
            while message and self._take_news(link, message):
                message = link.receive(max(0.0, deadline - time.monotonic()))
            if message:
                self._finished += message.get("finished", [])
                self._last_messages.update({} if message.get("done") else {part: message})
                if not self._attempt.is_guest:
                    self._links.pop(part).socket.close()

    def _leave(self) -> int:
        attempt = self._attempt
        if not self._ranks and not self._last_messages:
            self._links[0].send({"done": True, "finished": self._finished})
            return 0
        self._reap()
        first = self._last_messages.get(attempt.part_number, {}).get("first")
        message = Message(first=first, stop=attempt.stop_request(), facts=postmortem.facts(attempt))
        if not self._is_told_to_end:
            self._await_leavers()
        self._links[0].send({**message, "finished": self._finished, "tails": postmortem.tails(attempt)})
        self._links[0].finish()
        return CUT_SHORT if self._last_messages.get(0) == {"gone": False} else 1

    def _conclude(self) -> int:
        if not self._last_messages:
            return 0
        cause = next(iter(self._last_messages))
        for link in self._links.values():
            link.send({"end": True})
        self._listen(_FOR_LAST_MESSAGES)
        self._reap()
        self._await_leavers()
        messages = list(self._last_messages.values())
        deaths = [death for death in (one.get("first") for one in messages) if death]
        first = min(deaths, key=lambda death: not death["signal"], default=None)
        absent = (
            Absent(host=self._attempt.hosts[part], is_silent=one.get("gone"))
            for part, one in self._last_messages.items()
            if "gone" in one or (part == cause and not one.get("first"))
        )
        telling = [one for one in messages if "facts" in one and one["facts"].get("oom_kills")]
        telling += [one for one in messages if first and one.get("first") is first]
        report = postmortem.RanksReport(
            at=time.time(),
            first=first,
            finished=self._finished,
            absent=next(absent, None),
            is_stopped=any(one.get("stop") for one in messages),
            facts=telling[0].get("facts") if telling else None,
            tails=[tail for one in messages for tail in one.get("tails", [])],
        )
        with contextlib.suppress(OSError):
            postmortem.keep_report(self._attempt, report)
        return verdict.code_of(first) if first else 1
