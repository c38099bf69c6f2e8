"""See one attempt through, from its claim to its outcome.

The guard is the supervisor's parent. Both hold the job's beacons and both are subreapers, so if either is killed the
other still learns the exit status and ends every process before the GPU is freed.
"""

import contextlib
import math
import os
import shutil
import signal
import socket
import sys
import time
from typing import Callable, NoReturn, Optional

from ..files import placed, prepared
from ..gpu import leases
from ..job import (
    daemons,
    digest,
    faults,
    hyperband,
    launch,
    one_off,
    postmortem,
    recipe,
    scheduler,
    screens,
    unfinished,
)
from ..job.attempt import DEFAULT_GRACE, STOPPED, Attempt, Outcome
from ..job.family import Family, Orphans
from ..job.ranks.meeting import CalledOff, Meeting, OtherHostFailed
from ..job.ranks.ranker import CUT_SHORT
from ..job.wandb_trials import SERVICE
from ..software import containers, recipes
from ..state import bugs, records, verdict
from ..state.codes import Ending
from ..state.records import Refusal
from ..state.schema import Member, Start
from ..system import processes
from ..why.facts import Facts
from . import admission
from .guarding import Guarding

# A fork of the dispatcher starts at once, but carries its memory. If the job lasts, start afresh.
_SLIM_DOWN_AFTER = 3.0
_OWN_PROGRAM = "/proc/self/exe"
_STRAGGLER_GRACE = 10.0
_TOLD_TO_END = Outcome("lost", "its supervisor was told to end, as at a shutdown or a logout", "killed")
# Housekeeping lets the next job start first.
HEAD_START = 0.15


def run(attempt: Attempt, member: Member, listener: Optional[socket.socket] = None) -> NoReturn:
    """Call this in a fork. `listener` is where a leader's guests will come."""
    role = "guard"
    try:
        os.setsid()
        processes.set_name(processes.GUARD)
        processes.adopt_orphans()
        supervisor = os.fork()
        if supervisor:
            leases.release([listener] if listener else [])
            _guard(attempt, supervisor, slim_at=time.monotonic() + _SLIM_DOWN_AFTER)
        else:
            role = "supervisor"
            processes.set_name(processes.SUPERVISOR)
            _begin(attempt, member, listener)
    except BaseException as error:
        daemons.note_last_error(attempt.batch.folder, role, error, attempt.batch.id)
    finally:
        os._exit(0)


def resume(role: str, attempt: Attempt, child: int) -> None:
    processes.set_name(processes.GUARD if role == "guard" else processes.SUPERVISOR)
    if role == "guard":
        _guard(attempt, child)
    elif role == "supervisor":
        _see_out(attempt, _family(attempt))
    else:
        _see_out(attempt, Orphans(attempt.bell, attempt.part["token"], attempt.start()))
        _hand_back(attempt)


def _family(attempt: Attempt) -> Family:
    return Family(attempt.bell, attempt.part["token"] if attempt.batch.request["image"] else None)


def _guard(attempt: Attempt, supervisor: int, slim_at: float = math.inf) -> None:
    family = _family(attempt)
    # Wait for the supervisor alone. If it is killed, the job's status must still be there to collect.
    while not os.waitpid(supervisor, os.WNOHANG)[0]:
        if time.monotonic() >= slim_at:
            _slim_down(attempt, "guard", supervisor)
            slim_at = math.inf
        family.sleep(slim_at - time.monotonic(), bell=False)
    if not attempt.has_ended():
        _see_out(attempt, family)
    _hand_back(attempt)


def _hand_back(attempt: Attempt) -> None:
    leases.release([attempt.bell, *attempt.lease])
    with contextlib.suppress(OSError, Refusal):  # The batch may be cleaned from here on.
        daemons.wake_dispatcher(attempt.batch, attempt.part["machine"]["name"])
        daemons.keep_courier(attempt.batch, attempt.part["machine"]["name"])
        if attempt.has_succeeded() and attempt.builds_folder:
            time.sleep(HEAD_START)
            placed.prune(attempt.home)
        if not attempt.is_guest and attempt.batch.request["is_sweep"]:
            digest.make_ahead(attempt.batch, attempt.job, attempt.turn)


def _begin(attempt: Attempt, member: Member, listener: Optional[socket.socket]) -> None:
    family = _family(attempt)

    def is_called_off() -> bool:
        return bool(attempt.stop_request() or family.told_to_end or attempt.has("ending"))

    meeting = Meeting(attempt.gang, attempt.part_number, is_called_off) if attempt.gang else None
    failure: Optional[str] = None
    ending: Optional[Ending] = None
    try:
        if meeting:
            meeting.gather(listener, bool(attempt.batch.scheduler))
        if prepared.is_due(attempt.batch, member) and not (attempt.is_guest and attempt.batch.scheduler):
            failure = _prepare(attempt, member, family, is_called_off)
        if not failure and not attempt.stop_request():
            launch.start_job(attempt, member, meeting)
    except CalledOff:
        pass
    except Exception as error:  # Left to the guard, the job would wait again and fail in the same way for ever.
        failure = f"could not start: {records.explain(error)}"
        if isinstance(error, OtherHostFailed):
            attempt.culprit, ending = error.host, error.ending
        elif not isinstance(error, (OSError, Refusal)):
            bugs.note(attempt.batch.folder, "supervisor", error)
    if meeting:
        if failure:
            meeting.give_up(failure)
        meeting.close()  # The ranker has the links now.
    if failure:
        family.kill()
        _record(attempt, Outcome("failed", failure, ending, blame=None if attempt.culprit else "host"))
    else:
        _see_out(attempt, family, slim_at=time.monotonic() + _SLIM_DOWN_AFTER)


def _prepare(attempt: Attempt, member: Member, family: Family, is_called_off: Callable[[], bool]) -> Optional[str]:
    """Returns how it failed, if it did."""
    pid = launch.start_prepare(attempt, member)
    while family.status(pid) is None and not is_called_off():
        family.sleep(math.inf)
    status = family.status(pid)
    _end_all(attempt, family, _STRAGGLER_GRACE)
    if status is None:
        raise CalledOff
    if status:
        log = launch.prepare_log(attempt)
        shutil.copyfile(log, attempt.log)
        return f"`prepare` failed with {verdict.failure(postmortem.death(attempt, status, None), log)}"
    prepared.finish(attempt.batch, member)
    daemons.wake_dispatcher(attempt.batch, member["machine"]["name"])
    return None


def _see_out(attempt: Attempt, family: Family, slim_at: float = math.inf) -> None:
    start = attempt.start()
    if start is None:
        family.kill()
        _record(attempt, Outcome("lost", "interrupted before it started"))
        return
    guarding = Guarding(attempt, start)
    cut_short = _watch(attempt, family, start, guarding, slim_at)
    if attempt.is_ranked and not cut_short and postmortem.was_stopped(attempt):
        cut_short = STOPPED  # The request reached a guest first.
    flaw = None if cut_short or family.status(start["pid"]) != 0 else unfinished.judge(attempt, family)
    flaw = guarding.finish(not (cut_short or flaw) and family.status(start["pid"]) == 0) or flaw
    cut_short = cut_short or (None if attempt.is_guest else flaw)
    attempt.warnings += unfinished.foreign_gpus(attempt)
    has_failed = (
        cut_short.state != "stopped" if cut_short else family.status(start["pid"]) != 0
    ) and not attempt.is_guest
    facts = postmortem.facts(attempt) if has_failed and not cut_short else Facts()
    follows_leader = attempt.is_guest and family.status(start["pid"]) == CUT_SHORT << 8
    _end_all(attempt, family, DEFAULT_GRACE if (cut_short and not flaw) or follows_leader else _STRAGGLER_GRACE)
    status = family.status(start["pid"])
    code = None if status is None else verdict.exit_code(status)
    is_full = attempt.batch.folder.free_bytes() < 65536
    facts = postmortem.keep_facts(attempt, None if cut_short else status, facts) if has_failed else Facts()
    if cut_short:
        _record(attempt, cut_short._replace(exit_code=code))
    elif status is None:
        _record(attempt, Outcome("lost", "its supervisor was killed, so its exit code is unknown"))
    elif status == 0 or attempt.is_guest:
        if status and not follows_leader:
            faults.set_aside(attempt, postmortem.of_own_ranks(attempt))
        gaps = "its log may have gaps, since the disk was full" if is_full else None
        _record(attempt, Outcome("failed" if status else "succeeded", gaps, exit_code=code))
    else:
        why, reason = postmortem.conclude(attempt, facts)
        attempt.cause, attempt.failed_host = why["cause"], why["host"]
        faults.set_aside(attempt, why)
        if is_full:
            reason += f" (the disk that holds {attempt.batch.folder.root} is full. Free space, then `ct retry`)"
        is_early = time.time() - start["at"] < admission.AT_ONCE
        ending: Optional[Ending] = "node-failure" if facts.get("ending") == "node-failure" else None
        _record(attempt, Outcome("failed", reason, ending, code, "early" if is_early else None))


def _watch(attempt: Attempt, family: Family, start: Start, guarding: Guarding, slim_at: float) -> Optional[Outcome]:
    """Wait for the job's first process to end. If the job must be cut short, return its outcome."""
    metric, backend = attempt.batch.request["metric"], scheduler.of(attempt.batch)
    warning = backend.warning() if backend else None
    # A later attempt may go on from a checkpoint, with its reports miscounted.
    is_judged = metric and metric.get("hyperband") and not attempt.is_guest and attempt.number == 1
    judge = hyperband.Judge(attempt) if is_judged else None
    while family.status(start["pid"]) is None and processes.is_alive(start["pid"], start["born"]):
        if attempt.stop_request():
            return STOPPED
        if backend and not family.told_to_end and attempt.has("ending"):
            time.sleep(0.2)  # Where the scheduler sends TERM to every process, ours is on its way.
            return Outcome("lost", f"its {backend.name} job was told to end")
        if family.told_to_end:
            return _TOLD_TO_END
        limit = None if backend and backend.keeps_time(attempt) else attempt.time_limit()
        # The leader must be the first to find the time up.
        deadline = start["uptime"] + limit + 2 * attempt.is_guest if limit else math.inf
        warn_at = deadline - warning[1] if warning else math.inf
        if time.monotonic() >= deadline:
            return Outcome("failed", f"reached its time limit of {limit:g} s", "time-limit")
        behind = judge.look() if judge else None
        if behind:
            return behind
        if warning and (time.monotonic() >= warn_at or attempt.has("warn")):
            # Launchers such as torchrun and bash would die of it.
            number = getattr(signal, "SIG" + warning[0])
            own = family.members() - ({start["pid"]} if attempt.is_ranked else set())
            listeners = processes.listeners(own, number) or list(own if number == signal.SIGTERM else ())
            listeners = [start["pid"]] if backend and backend.runs_a_script else listeners
            if listeners and attempt.note("warned"):
                processes.send(listeners, number)
            warning, warn_at = None, math.inf
        if time.monotonic() >= slim_at:
            _slim_down(attempt, "supervisor")
            slim_at = math.inf
        spoilt = guarding.look()
        if spoilt:
            return spoilt
        due = min(deadline, warn_at, slim_at, guarding.due)
        family.sleep(min(due - time.monotonic(), judge.pause() if judge else math.inf))
    if family.told_to_end and family.status(start["pid"]) == 0:  # The job may have had the same signal.
        return _TOLD_TO_END
    if judge and family.status(start["pid"]) == 0 and not unfinished.outside_signal(attempt):
        judge.finish()
    return None


def _end_all(attempt: Attempt, family: Family, grace: float) -> None:
    family.await_copier()
    spared = screens.NAMES if attempt.batch.request["screen"] else ()
    clients = containers.CLIENTS if attempt.batch.request["image"] else ()
    # A second TERM would interrupt the checkpoint that the scheduler's has set off. W&B's service ends with its
    # script, once it has written out the run.
    backend = scheduler.of(attempt.batch) if family.told_to_end else None
    if not family.send(
        0 if backend and backend.has_signalled(attempt) else signal.SIGTERM, (*spared, SERVICE, *clients)
    ):
        return
    since = time.monotonic()
    while family.members():
        # Read it each time, since a second `stop` may shorten the grace.
        stop = attempt.stop_request()
        left = since + (stop["grace"] if stop else grace) - time.monotonic()
        if left <= 0:
            break
        family.sleep(min(left, 0.1 + (time.monotonic() - since) / 10))
    if spared and family.send(signal.SIGKILL, spared):
        time.sleep(0.5)  # Left to end by itself, screen removes its socket.
    family.kill()


def _record(attempt: Attempt, outcome: Outcome) -> None:
    # Once the outcome is out, the next attempt may fill the folder again. A guest that never started may have lost the
    # job to one that runs there now.
    _remove_containers(attempt, outcome)
    if outcome.state != "succeeded" and attempt.builds_folder and (not attempt.is_guest or attempt.start()):
        with contextlib.suppress(OSError, Refusal):
            placed.prune(attempt.home)
    backend = None if attempt.is_guest else scheduler.of(attempt.batch)
    while True:
        try:
            return backend.record_end(attempt, outcome) if backend else attempt.record_end(outcome)
        except OSError:
            if not os.path.isdir(attempt.batch.path()):
                return None
            time.sleep(5)  # A full disk. The outcome exists nowhere else, so keep it.


def _remove_containers(attempt: Attempt, outcome: Outcome) -> None:
    """A client that was killed leaves its container's remains."""
    with contextlib.suppress(OSError, Refusal):
        member = attempt.batch.member(attempt.part["machine"]) if attempt.batch.request["image"] else None
        container = member["settings"]["container"] if member and outcome.state != "succeeded" else None
        names = [recipe.container_name(attempt, str(role)) for role in ["prepare", *attempt.ranks]]
        words = containers.removal(container, names) if container else []
        if member and words:
            one_off.finish(recipes.script(attempt.batch.folder, member, words), b"", 30)


def _slim_down(attempt: Attempt, role: str, child: int = 0) -> None:
    beacons = [attempt.bell, *attempt.lease]
    for beacon in beacons:
        beacon.set_inheritable(True)
    with contextlib.suppress(OSError):  # If the interpreter has gone, stay as we are.
        # The kernel names a process after the path that it executes. Until `resume`, that must not be `python3`.
        program = _OWN_PROGRAM if os.path.samefile(_OWN_PROGRAM, sys.executable) else sys.executable
        os.execv(program, attempt.command_line(role, child))
