"""What logs lack when a job dies, and the verdict that `why/` reaches from both."""

import contextlib
import os
import resource
import time

from ..debug import stacks
from ..gpu import vendor
from ..gpu.cards import Card
from ..state import bugs, records, verdict
from ..state.batch import Batch
from ..state.codes import cause_of
from ..state.schema import Row
from ..state.verdict import Death
from ..system import memory, processes
from ..system.shapes import Dict, List, NotRequired, Optional, Tuple, TypedDict, Union
from ..why.facts import Absent, Evidence, Facts, GpuUse, PortHolder, Why
from ..why.words import WORDS
from . import alerts
from .attempt import Attempt
from .ranks.layout import own_ranks

_TAIL_BYTES, _QUICK_BYTES, _COUNTED_BYTES = 1 << 17, 1 << 21, 1 << 28


class Tail(TypedDict):
    """The end of a rank's log, and how many lines came before it."""

    rank: int
    host: str
    above: Optional[int]
    text: NotRequired[str]  # It is stored as a file of its own.


class RanksReport(TypedDict):
    """What the leader's ranker learnt from all hosts of a job that failed."""

    at: float
    first: Optional[Death]
    finished: List[int]
    absent: Union[Absent, List[int], None]  # As in `Facts`.
    is_stopped: bool  # A guest was asked to stop.
    facts: Optional[Facts]
    tails: List[Tail]


def death(attempt: Attempt, status: int, rank: Optional[int]) -> Death:
    is_killed = os.WIFSIGNALED(status)
    return Death(
        exit_code=None if is_killed else os.WEXITSTATUS(status),
        signal=os.WTERMSIG(status) if is_killed else None,
        rank=rank if attempt.has_ranks else None,
        log=rank or 0,
        host=attempt.hosts[attempt.part_number],
    )


def facts(attempt: Attempt) -> Facts:
    """Call this before the job's remaining processes are ended."""
    start, now = attempt.start(), memory.figures()
    found = Facts(
        memory_limit=now["memory_limit"],
        memory_peak=now["memory_peak"],
        disk_free=attempt.batch.folder.free_bytes(),
        open_files_limit=_limit(resource.RLIMIT_NOFILE),
        locked_memory_limit=_limit(resource.RLIMIT_MEMLOCK),
    )
    if start:
        found["oom_kills"] = _rise(start["oom_kills"], now["oom_kills"])
        found["machine_oom_kills"] = _rise(start["machine_oom_kills"], now["machine_oom_kills"])
        found["port"], found["interface"] = start["port"], start["interface"]
    with contextlib.suppress(OSError):
        shm = os.statvfs("/dev/shm")
        found["shm_size"], found["shm_free"] = shm.f_blocks * shm.f_frsize, shm.f_bavail * shm.f_frsize
    member = attempt.batch.member(attempt.part["machine"])
    if member and attempt.batch.request["need"]["gpus"]:
        inventory = vendor.discover({**member["settings"], "query_timeout": 3}, member["environment"])
        cards = [card for card in inventory.cards if attempt.batch.scheduler or card.uuid in attempt.part["uuids"]]
        found["gpu_error"], found["gpus"] = inventory.error, [_describe(card) for card in cards]
    return found


def tails(attempt: Attempt) -> List[Tail]:
    time.sleep(0.05)  # For the logs' copiers.
    found = []
    for rank in attempt.ranks:
        with contextlib.suppress(OSError), open(
            attempt.batch.log_path(attempt.job, attempt.number, rank), "rb"
        ) as file:
            start = max(0, os.fstat(file.fileno()).st_size - _TAIL_BYTES)
            sizes = (min(1 << 20, start - at) for at in range(0, start, 1 << 20))
            above = sum(file.read(size).count(b"\n") for size in sizes) if start < _COUNTED_BYTES else None
            file.seek(start)
            text = file.read(_TAIL_BYTES).decode("latin-1")
            found.append(Tail(rank=rank, host=attempt.hosts[attempt.part_number], above=above, text=text))
    return found


def keep_report(attempt: Attempt, report: RanksReport) -> None:
    """Where the logs are not shared, their ends are kept beside the leader's."""
    for tail in report["tails"]:
        log, text = attempt.batch.log_path(attempt.job, attempt.number, tail["rank"]), tail.pop("text")
        if not os.path.exists(log):
            with open(log + ".tail", "wb") as file:
                file.write(text.encode("latin-1"))
    attempt.note("ranks", report)


def was_stopped(attempt: Attempt) -> bool:
    """Whether the job ended since one of its guests was asked to stop."""
    report = attempt.read("ranks", RanksReport)
    return report is not None and report["is_stopped"]


def keep_facts(attempt: Attempt, status: Optional[int], own: Facts) -> Facts:
    """Returns the record, which is also stored for `ct why`."""
    report = attempt.read("ranks", RanksReport)
    found = (report["facts"] or own if report and not own.get("oom_kills") else own).copy()
    found["first"] = death(attempt, status, None) if status and not attempt.is_ranked else None
    found["has_ranks"], found["ranks"] = attempt.has_ranks, sum(attempt.shares) if attempt.has_ranks else None
    found["hosts"] = {
        str(rank): host for part, host in enumerate(attempt.hosts) for rank in own_ranks(attempt.shares, part)
    }
    found["above"] = {str(tail["rank"]): tail["above"] for tail in report["tails"]} if report else {}
    if report:
        absent = report["absent"]
        found.update({"first": report["first"], "finished": report["finished"], "absent": absent})
        if isinstance(absent, dict) and absent["is_silent"]:
            found["first"] = Death(exit_code=None, signal=None, rank=None, log=0, host=absent["host"])
            found["ending"] = "node-failure"
    records.write_cache(_path(attempt.batch, attempt.job, attempt.number), found)
    return found


def explain(batch: Batch, job: int, attempt: int, known: Facts, is_quick: bool = False) -> Why:
    """`known` are facts to add to those on record. The supervisor is quick, and also looks for a port's holder."""
    from ..why import diagnosis

    found = records.read_cache(_path(batch, job, attempt), Facts) or Facts()
    found.update(known)
    found["job"], found["has_scheduler"] = batch.job_id(job), bool(batch.scheduler)
    hosts, limit = found.get("hosts", {}), _QUICK_BYTES if is_quick else None
    sources = []
    above: Dict[str, Optional[int]] = {}
    for rank in sorted(map(int, hosts)) or [0]:
        path = batch.log_path(job, attempt, rank)
        name = os.path.basename(path)
        if not os.path.exists(path) and os.path.exists(path + ".tail"):
            path, above[name] = path + ".tail", found.get("above", {}).get(str(rank))
        if os.path.exists(path):
            own_rank = rank if found.get("has_ranks") else None
            sources.append(diagnosis.Source(name, path, own_rank, hosts.get(str(rank)), limit))
    first = found.get("first")
    if first and first["exit_code"]:
        log = batch.log_path(job, attempt, first["log"])
        found["last_line"] = verdict.last_line(log) or verdict.last_line(log + ".tail")
    why = diagnosis.diagnose(sources, found)
    if is_quick and why["cause"] == "port-in-use" and "first" in found:
        found["port_holder"] = _holder(diagnosis.taken_port(sources) or 0)
        records.write_cache(_path(batch, job, attempt), found)
        why = diagnosis.diagnose(sources, found)
    for proof in why["evidence"]:
        if proof["line"] and proof["source"] in above:
            skipped = above[proof["source"]]
            proof["line"] = None if skipped is None else proof["line"] + skipped
    return why


def explain_end(batch: Batch, row: Row) -> Why:
    """Of a job that has failed or was lost."""
    known, ending, reason = Facts(failed=True), row.get("ending"), row.get("reason") or ""
    cause, host = cause_of(ending), row.get("node") or row.get("host")
    if cause and cause != "network-interface":
        known["ending"] = cause
    if ending == "stalled":
        return explain_stall(batch, row["job"], row["attempt"])
    found = explain(batch, row["job"], row["attempt"], known)
    if ending == "nan-loss":
        fix = WORDS["nan-loss"][1]
        return Why(cause=ending, rank=None, host=host, summary=reason, evidence=[], fix=fix)
    # Where only ct knows what went wrong, the reason says it all. Its last sentence, of several, is the advice.
    problem, _, advice = reason.rpartition(". ")
    if ending == "unfinished":
        return {**found, "cause": "killed", "summary": problem, "fix": advice + ".", "host": host}
    if not row.get("started_at"):
        cause = cause or row.get("cause") or "unknown"
        return {**found, "cause": cause, "summary": reason, "fix": advice if problem else found["fix"]}
    return {**found, "host": found["host"] or host}


def explain_stall(batch: Batch, job: int, attempt: int) -> Why:
    """The evidence is where each rank stood, in the user's own code and innermost."""
    stall = alerts.stall_of(batch, job, attempt)
    behind = stall["stragglers"] if stall else []
    ranks = sorted(stall["stacks"] if stall else [], key=lambda one: one["rank"] not in behind)
    evidence = [Evidence(source=stacks.name_of(one), line=None, text=stacks.in_short(one)) for one in ranks[:8]]
    return Why(
        cause="stalled",
        rank=behind[0] if len(behind) == 1 else None,
        host=ranks[0]["host"] if len(behind) == 1 else None,
        summary="it " + (alerts.in_words(stall) if stall else "made no progress"),
        evidence=evidence,
        fix=f"ct stacks {batch.job_id(job)} prints the whole stacks. " * bool(ranks) + WORDS["stalled"][1],
    )


def conclude(attempt: Attempt, found: Facts) -> Tuple[Why, str]:
    """The verdict on a failure, and one line on it."""
    why = _in_haste(attempt, found)
    return why, _reason(attempt, found, why)


def of_own_ranks(attempt: Attempt) -> Optional[Why]:
    """For a guest that holds GPUs."""
    hosts = {str(rank): attempt.hosts[attempt.part_number] for rank in attempt.ranks}
    return _in_haste(attempt, Facts(hosts=hosts, has_ranks=attempt.has_ranks)) if attempt.part["gpus"] else None


def _in_haste(attempt: Attempt, found: Facts) -> Why:
    try:
        return explain(attempt.batch, attempt.job, attempt.number, {**found, "failed": True}, is_quick=True)
    except Exception as error:  # No log, however odd, may keep the outcome from being recorded.
        bugs.note(attempt.batch.folder, "diagnosis of a failure", error)
        return Why(cause="unknown", rank=None, host=None, summary="", evidence=[], fix="")


def _reason(attempt: Attempt, found: Facts, why: Why) -> str:
    first, absent = found.get("first"), found.get("absent")
    if isinstance(absent, dict) and absent["is_silent"]:
        return f"{absent['host']} stopped answering"
    is_vague = why["cause"] in ("unknown", "killed", "peer-died")
    if isinstance(absent, dict) and is_vague:
        return f"its processes on {absent['host']} were ended"
    if not first:
        return "the process that started its ranks was killed"
    if why["cause"] == "peer-died" and why["rank"] in found.get("finished", []):
        return why["summary"]
    is_plain = is_vague or (why["cause"] == "user-exception" and not attempt.is_ranked and why["rank"] is None)
    # A launcher's own exit code hides the signal that killed one of its ranks.
    if not is_plain or (why["cause"] == "killed" and why["rank"] is not None and not attempt.has_ranks):
        return f"{verdict.how(first)}: {why['summary']}"
    log = attempt.batch.log_path(attempt.job, attempt.number, first["log"])
    who = f"rank {first['rank']} on " * attempt.has_ranks + f"{first['host']}: " if attempt.is_ranked else ""
    return who + verdict.failure(first, log if os.path.exists(log) else log + ".tail")


def _path(batch: Batch, job: int, attempt: int) -> str:
    return batch.path("facts", f"{job}.{attempt}.json")


def _rise(before: Optional[int], now: Optional[int]) -> Optional[int]:
    return None if before is None or now is None else now - before


def _limit(kind: int) -> Optional[int]:
    return max(resource.getrlimit(kind)[0], 0) or None


def _holder(port: int) -> Optional[PortHolder]:
    from ..probe.ct_probe import ports

    found = ports.holder(port)
    return PortHolder(port=port, pid=found.pid, user=found.user, command=found.command) if found else None


def _describe(card: Card) -> GpuUse:
    users = {
        processes.user_name(processes.owner(pid)) for pid in card.pids if pid and not processes.belongs_to_a_job(pid)
    }
    return GpuUse(
        index=card.number, name=card.name, memory_total_mib=card.total, memory_used_mib=card.used, users=sorted(users)
    )
