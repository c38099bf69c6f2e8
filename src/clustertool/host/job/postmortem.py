"""What logs lack when a job dies, and the verdict that `why/` reaches from both."""

import contextlib
import os
import resource
import time
from typing import List, Optional, Tuple

from ..gpu import nvidia
from ..state import records, verdict
from ..state.batch import Batch
from ..state.records import Record
from ..system import memory, processes
from .attempt import Attempt
from .ranks.layout import own_ranks

_TAIL_BYTES, _QUICK_BYTES, _COUNTED_BYTES = 1 << 17, 1 << 21, 1 << 28


def death(attempt: Attempt, status: int, rank: Optional[int]) -> Record:
    is_killed = os.WIFSIGNALED(status)
    how = {
        "exit_code": None if is_killed else os.WEXITSTATUS(status),
        "signal": os.WTERMSIG(status) if is_killed else None,
    }
    return dict(how, rank=rank if attempt.has_ranks else None, log=rank or 0, host=attempt.hosts[attempt.part_number])


def facts(attempt: Attempt) -> Record:
    """Call this before the job's remaining processes are ended."""
    start, found = attempt.start() or {}, memory.figures()
    for key in ("oom_kills", "machine_oom_kills"):
        found[key] = None if None in (found[key], start.get(key)) else found[key] - start[key]
    found.update(disk_free=attempt.batch.folder.free_bytes(), port=start.get("port"), interface=start.get("interface"))
    with contextlib.suppress(OSError):
        shm = os.statvfs("/dev/shm")
        found.update(shm_size=shm.f_blocks * shm.f_frsize, shm_free=shm.f_bavail * shm.f_frsize)
    for key, limit in (("open_files_limit", resource.RLIMIT_NOFILE), ("locked_memory_limit", resource.RLIMIT_MEMLOCK)):
        found[key] = max(resource.getrlimit(limit)[0], 0) or None
    member = attempt.batch.member(attempt.part["machine"])
    if member and attempt.batch.request["need"]["gpus"]:
        inventory = nvidia.discover(dict(member["settings"], query_timeout=3), member["environment"])
        cards = [card for card in inventory.cards if attempt.batch.is_slurms or card.uuid in attempt.part["uuids"]]
        found.update(gpu_error=inventory.error, gpus=[_describe(card) for card in cards])
    return found


def tails(attempt: Attempt) -> List[Record]:
    time.sleep(0.05)  # For the logs' copiers.
    found = []
    for rank in attempt.ranks:
        with contextlib.suppress(OSError), open(
            attempt.batch.log_path(attempt.job, attempt.number, rank), "rb"
        ) as file:
            start = max(0, os.fstat(file.fileno()).st_size - _TAIL_BYTES)
            blocks = range(0, start, 1 << 20) if start < _COUNTED_BYTES else None
            above = blocks and sum(file.read(min(1 << 20, start - at)).count(b"\n") for at in blocks)
            file.seek(start)
            place = {"rank": rank, "host": attempt.hosts[attempt.part_number], "above": above if start else 0}
            found.append(dict(place, text=file.read(_TAIL_BYTES).decode("latin-1")))
    return found


def keep_report(attempt: Attempt, report: Record) -> None:
    """Where the logs are not shared, their ends are kept beside the leader's."""
    for tail in report["tails"]:
        log, text = attempt.batch.log_path(attempt.job, attempt.number, tail["rank"]), tail.pop("text")
        if not os.path.exists(log):
            with open(log + ".tail", "wb") as file:
                file.write(text.encode("latin-1"))
    attempt.note("ranks", **report)


def keep_facts(attempt: Attempt, status: Optional[int], own: Record) -> Record:
    """Returns the record, which is also stored for `ct why`."""
    report = attempt.read("ranks") or {}
    first = report.get("first") if attempt.is_ranked else death(attempt, status, None) if status else None
    hosts = {str(rank): host for part, host in enumerate(attempt.hosts) for rank in own_ranks(attempt.shares, part)}
    found: Record = dict(
        own if own.get("oom_kills") else report.get("facts") or own,
        first=first,
        finished=report.get("finished", []),
        hosts=hosts,
        has_ranks=attempt.has_ranks,
    )
    found.update(ranks=sum(attempt.shares) if attempt.has_ranks else None, absent=report.get("absent"))
    found["above"] = {str(tail["rank"]): tail["above"] for tail in report.get("tails", [])}
    if found["absent"] and found["absent"]["is_silent"]:
        found.update(ending="node-failure", first={"host": found["absent"]["host"]})
    records.write_cache(_path(attempt.batch, attempt.job, attempt.number), found)
    return found


def explain(batch: Batch, job: int, attempt: int, known: Record, is_quick: bool = False) -> Record:
    """`known` are facts to add to those on record. The supervisor is quick, and also looks for a port's holder."""
    from ..why import diagnosis

    found: Record = {**records.read_cache(_path(batch, job, attempt)), **known, "is_slurm": batch.is_slurms}
    found["job"] = batch.job_id(job)
    sources, above = [], {}
    for rank, host in sorted((int(rank), host) for rank, host in found.get("hosts", {"0": None}).items()):
        path = batch.log_path(job, attempt, rank)
        name = os.path.basename(path)
        if not os.path.exists(path) and os.path.exists(path + ".tail"):
            path, above[name] = path + ".tail", found["above"][str(rank)]
        limit = _QUICK_BYTES if is_quick else None
        sources += [
            diagnosis.Source(name, path, rank if found.get("has_ranks") else None, host, limit)
        ] * os.path.exists(path)
    first = found.get("first") or {}
    if first.get("exit_code"):
        log = batch.log_path(job, attempt, first["log"])
        found["last_line"] = verdict.last_line(log) or verdict.last_line(log + ".tail")
    why = diagnosis.diagnose(sources, found)
    if is_quick and why["cause"] == "port-in-use":
        from ..probe.ct_probe import ports

        found["port_holder"] = ports.holder(diagnosis.taken_port(sources) or 0)
        records.write_cache(_path(batch, job, attempt), found)
        why = diagnosis.diagnose(sources, found)
    for proof in (proof for proof in why["evidence"] if proof["source"] in above and proof["line"]):
        proof["line"] = None if above[proof["source"]] is None else proof["line"] + above[proof["source"]]
    return why


def conclude(attempt: Attempt, found: Record) -> Tuple[str, str]:
    """The cause of a failure, and one line on it."""
    try:
        why = explain(attempt.batch, attempt.job, attempt.number, dict(found, failed=True), is_quick=True)
    except Exception:  # No log, however odd, may keep the outcome from being recorded.
        why = {"cause": "unknown"}
    return why["cause"], _reason(attempt, found, why)


def _reason(attempt: Attempt, found: Record, why: Record) -> str:
    first, absent = found["first"], found["absent"]
    if absent and (absent["is_silent"] or why["cause"] in ("peer-died", "unknown", "killed")):
        return (
            f"{absent['host']} stopped answering"
            if absent["is_silent"]
            else f"its processes on {absent['host']} were ended"
        )
    if not first:
        return "the process that started its ranks was killed"
    if why["cause"] == "peer-died" and why["rank"] in found["finished"]:
        return str(why["summary"])
    is_plain = why["cause"] in ("unknown", "killed", "peer-died") or (
        why["cause"] == "user-exception" and not attempt.is_ranked and why["rank"] is None
    )
    # A launcher's own exit code hides the signal that killed one of its ranks.
    if not is_plain or (why["cause"] == "killed" and why["rank"] is not None and not attempt.has_ranks):
        return f"{verdict.how(first)}: {why['summary']}"
    log = attempt.batch.log_path(attempt.job, attempt.number, first["log"])
    who = f"rank {first['rank']} on " * attempt.has_ranks + f"{first['host']}: " if attempt.is_ranked else ""
    return who + verdict.failure(first, log if os.path.exists(log) else log + ".tail")


def _path(batch: Batch, job: int, attempt: int) -> str:
    return batch.path("facts", f"{job}.{attempt}.json")


def _describe(card: nvidia.Card) -> Record:
    users = {
        processes.user_name(processes.owner(pid)) for pid in card.pids if pid and not processes.belongs_to_a_job(pid)
    }
    figures = {"memory_total_mib": card.total, "memory_used_mib": card.used}
    return dict(figures, index=card.number, name=card.name, users=sorted(users))
