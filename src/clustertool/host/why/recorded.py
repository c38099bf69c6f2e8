"""Weigh in what ct's supervisor recorded when the job died."""

from typing import Dict, Optional, Sequence

from ..state.codes import Cause
from . import rules
from .decision import Decision
from .facts import Facts, FirstDeath
from .findings import BUS, KILL, Death, Findings, Place, signal_name
from .speakers import Speaker

_EXHAUSTED = 1 << 20
_PROVED: Dict[Cause, str] = {
    "time-limit": "the job reached its time limit",
    "preempted": "Slurm preempted the job",
    "node-failure": "one of the job's hosts was lost",
    "host-oom": "the job was killed for its use of memory",
    "logout-cleanup": "the host cleared the job away at a logout",
    "killed": "the job was ended from outside",
}


def size(count: float) -> str:
    for unit in ("bytes", "KiB", "MiB", "GiB"):
        if count < 1023.95:
            return f"{count:.1f}".replace(".0", "") + f" {unit}"
        count /= 1024
    return f"{count:.1f} TiB"


def first_death(facts: Facts, logs: Sequence[Findings]) -> Findings:
    """The supervisor's account, as one more log."""
    account = Findings("supervisor", None, None)
    first = facts.get("first")
    code = first and (-first["signal"] if first["signal"] else first["exit_code"])
    if first and code:
        # What ct started may itself be a launcher, which knows the ranks better.
        is_rank = not any(log.has_launcher for log in logs)
        rank = first["rank"] if is_rank else None
        who = "the job" if rank is None else f"rank {rank}"
        text = f"{who} died of {signal_name(-code)}" if code < 0 else f"{who} exited with code {code}"
        death = Death(account, _said(text), Speaker(rank, host=first["host"]), code, "ct" if is_rank else "wrapper")
        death.is_root = is_rank
        account.deaths.append(death)
    return account


def weigh(decision: Decision, facts: Facts) -> Decision:
    ending = facts.get("ending")
    if ending and ending in _PROVED:
        decision = _proved(decision, ending, facts.get("first"))
    is_vague = decision.cause in ("unknown", "killed") and not ending
    was_killed = decision.code == -KILL or "signal: Killed" in decision.message
    # With no scheduler, a user's jobs share one cgroup, so the counter alone may be about another.
    was_killed = was_killed or (decision.cause == "unknown" and facts.get("has_scheduler", True))
    if is_vague and was_killed and facts.get("oom_kills"):
        decision = decision._replace(cause="host-oom")
    elif is_vague and decision.code == -BUS and _is_below(facts.get("shm_size"), 1 << 30):
        decision = decision._replace(cause="shm-too-small")
    elif is_vague and decision.cause == "unknown" and _is_below(facts.get("disk_free"), _EXHAUSTED):
        decision = decision._replace(cause="disk-full")  # The log could not take the error either.
    elif decision.cause == "unknown" and not decision.message and facts.get("last_line"):
        line = facts["last_line"] or ""
        decision = decision._replace(places=[*decision.places[:3], _said(f"its last line: {line}")])
        decision = decision._replace(message=line) if "error" in line.lower() else decision
    elif decision.cause == "peer-died" and facts.get("finished") and not facts.get("absent"):
        rank = facts["finished"][0]
        proof = _said(f"rank {rank} had exited with code 0")
        decision = Decision("peer-died", rank, facts["hosts"].get(str(rank)), [proof, *decision.places], code=0)
    complaint = facts.get("gpu_error") or ""
    rule = rules.match(complaint)
    if rule and rule.cause in ("gpu-hardware", "driver-mismatch") and not ending:
        own = rules.match(decision.message)
        if own and (rule.cause in own.explained_by or own.cause == "cuda-illegal-access"):
            decision = decision._replace(cause=rule.cause)
    return decision._replace(places=[*decision.places[:4], *map(_said, _figures(decision, facts))])


def _proved(decision: Decision, ending: Cause, first: Optional[FirstDeath]) -> Decision:
    rank, host = (first["rank"], first["host"]) if first else (None, None)
    proof = _said(_PROVED[ending])
    if ending == decision.cause:
        decision = decision._replace(places=[proof, *decision.places])
        return decision._replace(host=decision.host or host) if ending == "node-failure" else decision
    if ending in ("time-limit", "killed") and decision.cause not in ("killed", "hangup", "unknown", "none"):
        # The job may have hung after this, until it was ended.
        return Decision(ending, decision.rank, decision.host, [proof, *decision.places])
    if ending == "host-oom" and decision.cause == "killed":
        return decision._replace(cause=ending, places=[proof, *decision.places])
    if ending in ("host-oom", "node-failure"):
        return Decision(ending, rank, host, [proof])
    return Decision(ending, places=[proof])


def _figures(decision: Decision, facts: Facts) -> Sequence[str]:
    cause, lines = decision.cause, []
    if cause == "host-oom" and facts.get("oom_kills"):
        lines.append(f"OOM kills in the job's cgroup: {facts['oom_kills']}")
    if cause == "killed" and decision.code == -KILL and facts.get("machine_oom_kills") is not None:
        lines.append(f"OOM kills on the whole host while the job ran: {facts['machine_oom_kills']}")
    sizes: Dict[Cause, Dict[str, Optional[int]]] = {
        "host-oom": {"peak of memory": facts.get("memory_peak"), "memory limit": facts.get("memory_limit")},
        "disk-full": {"free disk space": facts.get("disk_free")},
        "shm-too-small": {"size of /dev/shm": facts.get("shm_size"), "free in /dev/shm": facts.get("shm_free")},
    }
    lines += [f"{label}: {size(count)}" for label, count in sizes.get(cause, {}).items() if count is not None]
    if facts.get("gpu_error") and cause in ("gpu-hardware", "driver-mismatch", "invalid-device", "unknown"):
        lines.append(f"nvidia-smi: {facts['gpu_error']}")
    return lines


def _is_below(count: Optional[int], limit: int) -> bool:
    return count is not None and count < limit


def _said(text: str) -> Place:
    return Place("supervisor", None, text, order=1)
