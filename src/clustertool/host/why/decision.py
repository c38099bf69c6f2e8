"""Choose the failure that came first and brought the others about."""

import re
from typing import Dict, List, NamedTuple, Optional, Sequence, Union

from ..state.codes import Cause
from . import stragglers
from .errors import OPTIONAL, VICTIMS
from .findings import ABRT, GOING_ON, HUP, INT, KILL, SEGV, TERM, Death, Error, Findings, Place
from .roster import Roster
from .standing import ENDINGS, Standing

_BY_SIGNAL: Dict[int, Cause] = {SEGV: "segfault", HUP: "hangup"}


class Decision(NamedTuple):
    cause: Cause
    rank: Optional[int] = None
    host: Optional[str] = None
    places: Sequence[Place] = ()
    message: str = ""
    code: Optional[int] = None  # The exit code, or minus the signal.
    frame: str = ""
    package: str = ""


def decide(logs: Sequence[Findings], world: Optional[int], has_failed: bool) -> Decision:
    case = _Case(logs, world, has_failed)
    steps = (
        case.lost_node,
        case.out_of_memory,
        case.own_failure,
        case.ending,
        case.timeout,
        case.stop,
        case.lost_peer,
        case.last_words,
    )
    return next(filter(None, (step() for step in steps)), None) or case.nothing()


class _Case:
    def __init__(self, logs: Sequence[Findings], world: Optional[int], has_failed: bool) -> None:
        self.logs, self.roster = logs, Roster(logs, world)
        self.standings = sorted((Standing(log, has_failed) for log in logs), key=Standing.ended_at)
        self.deaths = [death for one in self.standings for death in one.deaths]
        self.deaths.sort(key=lambda death: not death.is_root)
        self.has_failed = has_failed or bool(self.deaths)
        self.endings = [ending for one in self.standings for ending in one.endings]
        self.stops = [one.stop for one in self.standings if one.stop]
        self.errors = [error for one in self.standings for error in one.errors]
        hints = [hint for one in self.standings for hint in one.hints]
        self.hints = hints = hints + [error for error in self.errors if error.cause == "script-error"]
        for error in self.errors[:200]:
            self._explain(error, hints)
        self.victims = [error for error in self.errors if error.cause in VICTIMS]
        self.timeouts = [error for error in self.victims if error.cause == "collective-timeout"]
        self._first_victims = {self.rank(error): error for error in self.victims[::-1]}
        self._first_victims.pop(None, None)
        self._spoke = {self.rank(error) for error in self.errors}
        self._signed = {self.rank(error) for error in self.errors if error.is_certain}
        self._exited = {self.rank(death) for death in self.deaths if death.code > 0 or death.code == -ABRT} - {None}

    def lost_node(self) -> Optional[Decision]:
        """Slurm notices it minutes after the ranks that are left have failed in their own ways."""
        return self.ending() if any(error.cause == "node-failure" for error in self.endings) else None

    def out_of_memory(self) -> Optional[Decision]:
        proofs = [error.place for one in self.standings for error in one.ooms]
        proofs += [death.place for death in self.deaths if "Out Of Memory" in death.place.text]
        if not proofs:
            return None
        killed: List[Union[Error, Death]] = [error for error in self.errors if error.rule.name.startswith("worker")]
        killed += sorted((one for one in self.deaths if one.code == -KILL), key=lambda one: self.rank(one) is None)
        if not killed and self.endings:
            return None  # The count is the whole step's, and the job lived on.
        if not killed:
            return Decision("host-oom", places=proofs)
        return self._about(killed[0])._replace(cause="host-oom", places=[killed[0].place, *proofs])

    def own_failure(self) -> Optional[Decision]:
        """An error that nothing else brings about; or else a crash; or else an error that may be an effect."""
        errors = [error for error in self.errors if error.cause not in VICTIMS and not self._is_beside_point(error)]
        causes = [error for error in errors if not error.rule.may_follow and error.cause != "killed"]
        if causes:
            return self._about(self._first(causes))
        signalled = [death for death in self.deaths if self._is_unexplained(death)]
        crashed = [death for death in signalled if -death.code not in (TERM, HUP, INT, ABRT)]
        if crashed:
            return self._about(crashed[0])
        first = self._first([error for error in errors if error.cause != "unknown"] or errors) if errors else None
        if first and not self._is_effect(first):
            return self._about(first)
        signalled = [death for death in signalled if death.code == -ABRT or not self.stops]
        if signalled and not self.endings and (signalled[0].is_root or not self.victims):
            return self._from_last_words(-signalled[0].code == ABRT) or self._about(signalled[0])
        return None

    def ending(self) -> Optional[Decision]:
        if not self.endings:
            return None
        ending = min(self.endings, key=lambda error: ENDINGS.index(error.cause))
        # Once a rank has timed out, a job that lingers until its time limit has died already.
        if ending.cause == "time-limit" and any(error.cause != "peer-died" for error in self.victims):
            return None
        node = re.search(r"Node failure on (\S+)", " ".join(error.message for error in self.endings))
        return Decision(ending.cause, None, node[1] if node else None, [ending.place], ending.message)

    def timeout(self) -> Optional[Decision]:
        silent = self._silent_exit()
        if silent and (self.victims or self.stops):
            return self._from_last_words(True) or self._about(silent)
        timeouts = self.timeouts
        if timeouts:
            rank = stragglers.find(self.logs, self.errors, self.deaths, self.roster)
            places = list({error.speaker: error.place for error in reversed(timeouts)}.values())[::-1]
            return Decision("collective-timeout", rank, self.roster.host(rank), places, timeouts[0].message)
        for error in self.victims:
            # A rendezvous that is lost after the training began has lost the node that held it.
            if error.cause == "rendezvous-timeout" and not (error.is_launchers and error.place.progress):
                return Decision(error.cause, None, None, [*error.more, error.place], error.message)
        return None

    def stop(self) -> Optional[Decision]:
        for stop in sorted(self.stops, key=lambda stop: stop.code != -HUP):
            if stop.code == -HUP or not any(error.log is stop.log for error in self.victims):
                return Decision(
                    "hangup" if stop.code == -HUP else "killed", None, stop.log.host, [stop.place], code=stop.code
                )
        return None

    def lost_peer(self) -> Optional[Decision]:
        if not self.victims:
            return None
        return Decision(
            "peer-died", None, None, [*self.victims[0].more, self.victims[0].place], self.victims[0].message
        )

    def last_words(self) -> Optional[Decision]:
        death = self._about(self.deaths[0]) if self.deaths else None
        return self._from_last_words(True) or self._diverged(death) or death

    def _diverged(self, death: Optional[Decision]) -> Optional[Decision]:
        """It exited, or its log ends, with no other word than a loss of NaN."""
        least = 3 if death is None else 1 if (death.code or 0) > 0 else 4
        nans = next((log.nans for log in self.logs if len(log.nans) >= least), None)
        return (
            (death or Decision("unknown"))._replace(cause="nan-loss", places=nans, message=nans[-1].text)
            if nans
            else None
        )

    def nothing(self) -> Decision:
        finishes = [log.finish for log in self.logs if log.finish]
        if finishes and not self.has_failed:
            return Decision("none", places=finishes[:1])
        return Decision("unknown", places=[log.last for log in self.logs if log.last])

    def rank(self, found: Union[Error, Death]) -> Optional[int]:
        return self.roster.rank(found.log, found.speaker)

    def _from_last_words(self, is_wanted: bool) -> Optional[Decision]:
        words = [hint for one in self.standings for hint in one.last_words(self.has_failed) if is_wanted]
        words = [hint for hint in words if hint.cause not in VICTIMS] or ([] if self.victims else words)
        if words and words[0].cause in VICTIMS:
            return Decision(words[0].cause, places=[words[0].place], message=words[0].message)
        return self._about(words[-1] if words[0].cause in OPTIONAL else words[0]) if words else None

    def _explain(self, error: Error, hints: Sequence[Error]) -> None:
        """NCCL and CUDA print the real cause as a warning, and then raise something that says little."""
        fitting = [
            hint
            for hint in hints
            if hint.cause in error.rule.explained_by
            and (hint.log is error.log or len(self.logs) == 2 or error.cause in VICTIMS or _is_kernels(hint, error))
            and (error.place.progress - hint.place.progress < 20 or hint.log is not error.log)
            and (error.cause not in VICTIMS or not re.search(r"(?i)retry|userwarning", hint.message))
        ]
        if fitting:
            hint = min(fitting, key=lambda one: (one.cause in VICTIMS, self.rank(one) != self.rank(error)))
            if error.cause in VICTIMS or self.rank(hint) is not None:
                error.speaker = hint.speaker if hint.log is error.log else error.speaker
            error.rule, error.message, error.more = hint.rule, hint.message, [hint.place]

    def _is_beside_point(self, error: Error) -> bool:
        """Whether it was caught, or only came when its rank had lost the others already."""
        if error.is_launchers:
            return False
        if "signal: Terminated" in error.message and self.deaths and self.rank(error) not in (None, *self._exited):
            return True  # Its rank was being stopped.
        is_ordinary = error.cause in (*OPTIONAL, "user-exception")
        if error.is_certain:
            victim = self._first_victims.get(self.rank(error))
            return is_ordinary and victim is not None and _is_before(victim, error)
        if self._is_done_without(error):
            return True
        if self._exited and self._exited <= self._signed and self.rank(error) not in self._exited:
            return is_ordinary  # Each rank that failed has given another reason.
        exited = [death for death in self.deaths if death.code > 0 and death.reporter != "wrapper"]
        if any(death.is_root for death in exited):
            return False
        if any(death.code in (-KILL, -SEGV) and death.reporter != "shell" for death in self.deaths[:1]):
            return True
        is_ended = self.endings or self.stops or any(death.code == -KILL for death in self.deaths)
        return is_ordinary and bool(is_ended) and not exited

    def _is_done_without(self, error: Error) -> bool:
        """Whether an import failed on the standard error, and the standard output shows a whole run all the same."""
        if self.has_failed or error.log.progress or error.cause not in ("missing-module", "missing-library"):
            return False
        is_followed = error.log.last is not None and error.log.last.order > error.place.order
        return is_followed and any(log.finish and log.progress >= GOING_ON for log in self.logs)

    def _is_effect(self, error: Error) -> bool:
        is_vague = error.cause in ("unknown", "user-exception", "killed")
        if any(is_vague or one.cause != "time-limit" or one.log is not error.log for one in self.endings):
            return True
        if self.stops and error.cause in ("user-exception", "killed"):
            return True
        if error.cause == "user-exception" and any(_is_before(victim, error) for victim in self.victims):
            return True
        return any(is_vague or _is_before(timeout, error) for timeout in self.timeouts)

    def _is_unexplained(self, death: Death) -> bool:
        """Whether a signal killed it, and not its own watchdog or an exception in C++."""
        # A launcher reports a crash within seconds, long before the other ranks time out.
        if any(_is_before(timeout, death) for timeout in self.timeouts[:1]):
            return False
        if death.code != -ABRT:
            return death.code < 0
        return not (self._spoke & {self.rank(death), None} or (self._spoke and self.rank(death) is None))

    def _silent_exit(self) -> Optional[Death]:
        """A rank that left with no error of its own, before the others missed it."""
        for death in self.deaths:
            rank = self.rank(death)
            is_silent = death.code > 1 or (death.code == 1 and death.is_root and None not in self._spoke)
            if is_silent and rank is not None and rank not in self._spoke:
                return death
        return None

    def _first(self, errors: List[Error]) -> Error:
        signed = [error for error in errors if error.is_certain]
        telling = [error for error in errors if error.cause not in (*OPTIONAL, "user-exception", "unknown")]
        # Of tracebacks that nobody signed, any but the last may have been caught.
        first = signed[0] if signed else telling[0] if telling else errors[-1]
        if first.cause == "unknown" or (telling and first.rule.is_fatal and _is_before(telling[0], first)):
            first = telling[0] if telling else first
        alike = [error for error in errors if error.cause == first.cause]
        if first.cause == "user-exception":
            alike = [error for error in alike if error.message[:20] == first.message[:20]]
        roots = {self.rank(death) for death in self.deaths if death.is_root and death.log is first.log} - {None}
        named = [error for error in alike if self.rank(error) is not None]
        return next((error for error in named if self.rank(error) in roots), named[0] if named else first)

    def _about(self, found: Union[Error, Death]) -> Decision:
        if isinstance(found, Death):
            cause = "unknown" if found.code > 0 else _BY_SIGNAL.get(-found.code, "killed")
            rank = None if cause == "hangup" else self.rank(found)
            host = found.log.host or found.speaker.host or self.roster.host(rank)
            return Decision(cause, rank, host, [found.place], code=found.code)
        rank, death = self.rank(found), self._death_of(found)
        if rank is None and death:
            rank = self.rank(death)
        elif rank is None and found.message and not self.timeouts:  # A logger may have repeated it, with the rank.
            echoes = (self.rank(hint) for hint in self.hints[-200:] if found.message[:60] in hint.message)
            rank = next((one for one in echoes if one is not None), None)
        elif rank is None and self.timeouts:
            rank = stragglers.find(self.logs, self.errors, self.deaths, self.roster)  # It hung after its error.
        if found.is_launchers or found.cause == "hangup" or "keyboardinterrupt" in found.rule.fragments:
            rank = death = None
        host = found.log.host or self.roster.host(rank) or found.speaker.host or (death.speaker.host if death else None)
        places = sorted([*found.more, found.place], key=lambda place: place.order) + ([death.place] if death else [])
        return Decision(found.cause, rank, host, places, found.message, None, found.frame, found.package)

    def _death_of(self, error: Error) -> Optional[Death]:
        rank = self.rank(error)
        if rank is not None:
            return next((death for death in self.deaths if self.rank(death) == rank), None)
        waiting = {self.rank(victim) for victim in self.victims} - {None}
        deaths = [death for death in self.deaths if self.rank(death) not in waiting and self.rank(death) is not None]
        deaths = [death for death in deaths if error.speaker.task in (None, death.speaker.task)]
        # Its own log's launcher knows it. Failing that, the launcher's output may have gone to another file.
        own = [death for death in deaths if death.log is error.log]
        later = [death for death in own if death.place.order > error.place.order]
        return next(iter(later or own or ([] if error.log.deaths else deaths)), None)


def _is_kernels(hint: Error, error: Error) -> bool:
    """Whether the driver, in the kernel's log, gives the reason for an error of CUDA's."""
    return "NVRM" in hint.message and error.rule.name == "cuda error"


def _is_before(one: Error, other: Union[Error, Death]) -> bool:
    return one.log is other.log and one.place.order < other.place.order
