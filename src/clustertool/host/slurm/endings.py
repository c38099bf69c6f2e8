"""Tell apart the ways in which Slurm ends a job, and record the outcome.

slurmstepd names the cause in the allocation's log before it sends TERM. So it can be read at once on the node, with no
controller, and later on the login node, with no accounting.
"""

import contextlib
import os
import re
import signal
import time
from typing import Dict, Optional

from ..job.attempt import STOPPED, Attempt, Outcome
from ..state.codes import EndState
from ..state.records import Refusal
from ..state.schema import Past, Ticket
from ..system import memory
from ..system.shapes import Literal
from . import clients, script

# What Slurm did to an allocation.
Event = Literal["time", "preempted", "node", "requeued", "cancelled", "oom"]

BY_STATE: Dict[str, Event] = {
    "TIMEOUT": "time",
    "DEADLINE": "time",
    "PREEMPTED": "preempted",
    "NODE_FAIL": "node",
    "BOOT_FAIL": "node",
    "CANCELLED": "cancelled",
    "OUT_OF_MEMORY": "oom",
}
CANCEL_REASON = "cancelled in Slurm, as by scancel"

_BY_WORDS: Dict[str, Event] = {
    "TIME LIMIT": "time",
    "PREEMPTION": "preempted",
    "NODE FAILURE": "node",
    "JOB REQUEUE": "requeued",
}
_OOM_LINE = re.compile(r"oom[-_]kill event|Exceeded job memory limit|exceeded memory limit")
_FOR_THE_LINE = 2.0
_MOST_BYTES = 1 << 16


def in_text(text: str) -> Optional[Event]:
    match = re.search(r"\*\*\* JOB \d+ ON \S+ (?:CANCELLED|FAILED)(.*?)\*\*\*", text)
    if match is None or _OOM_LINE.search(text[: match.start()]):
        return "oom" if _OOM_LINE.search(text) else None
    return next((event for words, event in _BY_WORDS.items() if words in match.group(1)), "cancelled")


def in_log(path: str, offset: int) -> Optional[Event]:
    """`offset` is the log's size when the run in question began."""
    return in_text(_read(path, offset))


def sruns_complaint(log: str) -> str:
    lines = _read(log, -4096).splitlines()
    return "".join(([one for one in lines if "srun:" in one] or lines)[-1:])[:200]


def has_signalled(attempt: Attempt) -> bool:
    """Whether a TERM is Slurm's, and so went to every process of the job."""
    place = attempt.part["slurm"]
    return "SLURM_STEP_ID" in os.environ or in_log(place["log"], place["offset"]) not in (None, "oom")


def record(attempt: Attempt, seen: Outcome, said: Optional[Event] = None) -> None:
    """`said` is the event by Slurm's own state, for a job whose supervisor did not live to see it."""
    if attempt.stop_request():
        outcome = STOPPED if seen.state == "lost" else seen
        return attempt.record_end(outcome._replace(exit_code=seen.exit_code, blame=None))
    place, options = attempt.part["slurm"], script.options(attempt.batch.request)
    event = in_log(place["log"], place["offset"]) or said or _asked(attempt, seen) or _seen_here(attempt, seen)
    past, retries = attempt.claim["past"], attempt.claim["retries"]
    outcome, timeouts, comes_back = seen, past.get("timeouts", 0), False
    or_else: Optional[EndState] = None
    if event == "cancelled":
        outcome = Outcome("stopped", CANCEL_REASON)
    elif event == "oom":
        limit = f" of {round(place['memory_mb'] / 1024, 2):g} GB" if place["memory_mb"] else ""
        outcome = Outcome("failed", f"out of memory: Slurm's limit{limit} led to an OOM kill. Raise -mem", "host-oom")
    elif event == "time" and place["is_squeezed"] and seen.ending != "time-limit":
        outcome = Outcome("failed", "its shared allocation ran out before its own time did", "time-limit")
        comes_back = True
    elif event == "time":
        comes_back, timeouts = timeouts < options["requeues"], timeouts + 1
        limit_s = attempt.time_limit() or (None if options["script"] else options["seconds"])
        reason = "reached its time limit" + (f" of {limit_s:g} s" if limit_s else "")
        if attempt.has("warned") and _failed_by_itself(seen):
            reason += f" (after the warning, it ended with {seen.reason})"
        if not comes_back:
            reason += ". Raise -t, or " + ("--requeue" if options["requeues"] else "use --requeue")
        outcome = Outcome("failed", reason, "time-limit")
    elif event:
        outcome = {
            "preempted": Outcome("failed", "preempted by another job", "preempted"),
            "node": Outcome("lost", f"node failure on {place['node']}", "node-failure"),
            "requeued": Outcome("failed", "requeued in Slurm", "killed"),
        }[event]
        # Slurm decides whether it comes back, unless the user has asked for that.
        comes_back, or_else = True, None if options["requeues"] or attempt.may_retry(outcome) else outcome.state
    elif seen.state == "succeeded" and attempt.has("warned"):
        reason = "it exited after the warning of its time limit, so it may not have finished. --requeue would go on"
        outcome = seen._replace(reason=reason)
    again = None
    if comes_back:
        since = past.get("since", attempt.number)
        past = Past(since=since, why=outcome.reason, ending=outcome.ending, timeouts=timeouts, or_else=or_else)
        again = Ticket(attempt=attempt.number + bool(attempt.start()), retries=retries, past=past)
    return attempt.record_end(outcome._replace(exit_code=seen.exit_code), again)


def _asked(attempt: Attempt, seen: Outcome) -> Optional[Event]:
    """What the log does not say yet: that a step ended in a preemption's GraceTime, or a script requeued itself."""
    place, is_script = attempt.part["slurm"], script.options(attempt.batch.request)["script"]
    is_step = "SLURM_STEP_ID" in os.environ and seen.state != "succeeded"
    if os.environ.get("SLURM_JOB_ID") != place["job"] or not (is_step or is_script):
        return None
    try:
        words = ["squeue", "-h", "-t", "all", "-j", place["id"], "-O", "State:|,PreemptTime:"]
        state, _, since = clients.call(attempt.batch.members()[0]["settings"], words).strip().partition("|")
    except Refusal:
        return None
    if state in ("RUNNING", ""):
        # A script that ends well in the grace may have saved a checkpoint, and no more.
        return "preempted" if since.isdecimal() and int(since) else None
    deadline = time.monotonic() + _FOR_THE_LINE
    while not in_log(place["log"], place["offset"]) and time.monotonic() < deadline:
        time.sleep(0.1)
    return in_log(place["log"], place["offset"]) or BY_STATE.get(state) or ("requeued" if is_script else None)


def _failed_by_itself(seen: Outcome) -> bool:
    return seen.state == "failed" and seen.ending is None and bool(seen.exit_code)


def _seen_here(attempt: Attempt, seen: Outcome) -> Optional[Event]:
    start, request = attempt.start(), attempt.batch.request
    if seen.ending == "time-limit":
        return "time"
    # After a warning, even exit code 0 may only mean that a checkpoint was saved.
    if attempt.has("warned") and (script.options(request)["requeues"] or seen.state != "succeeded"):
        return "time"
    if start and seen.state != "lost" and start["oom_kills"] is not None:
        if memory.is_a_steps():  # Jobs that share a GPU share the counter too.
            is_victim = seen.state == "failed" or request["need"]["per_gpu"] == 1
        else:  # With no cgroup for each job, the counter is the whole node's. A launcher hides its rank's signal.
            was_killed = seen.exit_code == 128 + signal.SIGKILL or attempt.cause == "host-oom"
            was_killed = was_killed or (attempt.cause == "killed" and 0 < (seen.exit_code or 0) < 128)
            is_victim = _failed_by_itself(seen) and was_killed
        if is_victim and (memory.oom_kills() or 0) > start["oom_kills"]:
            return "oom"
    # A step that the job started with srun has a counter of its own, and reports to the job's log.
    return "oom" if re.search(r"error: Detected \d+ oom[-_]kill event", _read(attempt.log, -_MOST_BYTES)) else None


def _read(path: str, offset: int) -> str:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        file.seek(offset if offset >= 0 else max(0, os.fstat(file.fileno()).st_size + offset))
        return file.read(_MOST_BYTES).decode(errors="replace")
    return ""
