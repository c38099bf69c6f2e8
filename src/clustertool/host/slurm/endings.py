"""Tell apart the ways in which Slurm ends a job, and record the outcome.

slurmstepd names the cause in the allocation's log before it sends TERM. So it can be read at once on the node, with no
controller, and later on the login node, with no accounting.
"""

import contextlib
import os
import re
from typing import Optional

from ..job.attempt import Attempt
from ..state import verdict
from ..state.records import Record
from ..system import memory

TIME, PREEMPTED, NODE, REQUEUED, CANCELLED, OOM = "time", "preempted", "node", "requeued", "cancelled", "oom"
BY_STATE = {
    "TIMEOUT": TIME,
    "DEADLINE": TIME,
    "PREEMPTED": PREEMPTED,
    "NODE_FAIL": NODE,
    "BOOT_FAIL": NODE,
    "CANCELLED": CANCELLED,
    "OUT_OF_MEMORY": OOM,
}
CANCEL_REASON = "cancelled in Slurm, as by scancel"

_BY_WORDS = {"TIME LIMIT": TIME, "PREEMPTION": PREEMPTED, "NODE FAILURE": NODE, "JOB REQUEUE": REQUEUED}
_OOM_LINE = re.compile(r"oom[-_]kill event|Exceeded job memory limit|exceeded memory limit")
_MOST_BYTES = 1 << 16


def in_text(text: str) -> Optional[str]:
    match = re.search(r"\*\*\* JOB \d+ ON \S+ (?:CANCELLED|FAILED)(.*?)\*\*\*", text)
    if match is None or _OOM_LINE.search(text[: match.start()]):
        return OOM if _OOM_LINE.search(text) else None
    return next((cause for words, cause in _BY_WORDS.items() if words in match.group(1)), CANCELLED)


def in_log(path: str, offset: int) -> Optional[str]:
    """`offset` is the log's size when the run in question began."""
    return in_text(_read(path, offset))


def has_signalled(attempt: Attempt) -> bool:
    """Whether a TERM is Slurm's, and so went to every process of the job."""
    place = attempt.part.get("slurm")
    return bool(place and in_log(place["log"], place["offset"]) not in (None, OOM))


def record(
    attempt: Attempt,
    state: str,
    reason: Optional[str],
    exit_code: Optional[int],
    blame: Optional[str],
    said: Optional[str] = None,
) -> None:
    """`said` is the cause by Slurm's own state, for a job whose supervisor did not live to see it."""
    place, request = attempt.part["slurm"], attempt.batch.request
    if attempt.stop_request():
        return attempt.record_end(
            *((state, reason) if state != "lost" else ("stopped", "stopped on request")), exit_code
        )
    cause = in_log(place["log"], place["offset"]) or said or _seen_here(attempt, state, reason)
    past = attempt.claim["past"]
    timeouts, ending = past.get("timeouts", 0), None
    comes_back = cause in (PREEMPTED, NODE, REQUEUED)
    if cause == CANCELLED:
        state, reason = "stopped", CANCEL_REASON
    elif cause == OOM:
        limit = f" of {place['memory_mb'] / 1024:.3g} GB" if place["memory_mb"] else ""
        state, reason = "failed", f"out of memory: Slurm's limit{limit} led to an OOM kill. Raise -mem"
    elif cause == TIME and place["is_squeezed"] and not (reason or "").startswith(verdict.TIME_LIMIT):
        state, reason, comes_back = "failed", "its shared allocation ran out before its own time did", True
    elif cause == TIME:
        comes_back, timeouts = timeouts < request["slurm"]["requeues"], timeouts + 1
        is_own_end = attempt.has("warned") and (reason or "").startswith(("exit code", "killed by"))
        how = f" (after the warning, it ended with {reason})" if is_own_end else ""
        state, reason = "failed", f"{verdict.TIME_LIMIT} of {request['slurm']['seconds']:g} s{how}"
        reason += (
            "" if comes_back else ". Raise -t, or " + ("--requeue" if request["slurm"]["requeues"] else "use --requeue")
        )
    elif state == "succeeded" and attempt.has("warned") and not cause:
        reason = "it exited after the warning of its time limit, so it may not have finished. --requeue would go on"
    elif comes_back:
        state = "lost" if cause == NODE else "failed"
        reason = {PREEMPTED: "preempted by another job", NODE: f"node failure on {place['node']}"}.get(cause or "")
        # Slurm decides whether it comes back, unless the user has asked for that.
        ending = None if request["slurm"]["requeues"] or attempt.claim["retries"] else state
        reason = reason or "requeued in Slurm"
    again: Optional[Record] = None
    if comes_back:
        past = {"since": past.get("since", attempt.number), "why": reason, "timeouts": timeouts, "or_else": ending}
        again = {"attempt": attempt.number + bool(attempt.start()), "retries": attempt.claim["retries"], "past": past}
    return attempt.record_end(state, reason, exit_code, None if cause else blame, again)


def _seen_here(attempt: Attempt, state: str, reason: Optional[str]) -> Optional[str]:
    start, request = attempt.start(), attempt.batch.request
    if (reason or "").startswith(verdict.TIME_LIMIT):
        return TIME
    # After a warning, even exit code 0 may only mean that a checkpoint was saved.
    if attempt.has("warned") and (request["slurm"]["requeues"] or state != "succeeded"):
        return TIME
    if start and state != "lost" and start["oom_kills"] is not None:
        # Jobs that share a GPU share the counter too.
        is_victim = state == "failed" or request["need"]["per_gpu"] == 1
        # On a site with no cgroup for each job, the counter is the whole node's.
        is_victim = is_victim if memory.is_a_steps() else "killed by SIGKILL" in (reason or "")
        if is_victim and (memory.oom_kills() or 0) > start["oom_kills"]:
            return OOM
    # A step that the job started with srun has a counter of its own, and reports to the job's log.
    return OOM if re.search(r"error: Detected \d+ oom[-_]kill event", _read(attempt.log, -_MOST_BYTES)) else None


def _read(path: str, offset: int) -> str:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        file.seek(offset if offset >= 0 else max(0, os.fstat(file.fileno()).st_size + offset))
        return file.read(_MOST_BYTES).decode(errors="replace")
    return ""
