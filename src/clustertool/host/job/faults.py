"""Keep a user's jobs off a GPU that has shown a hardware fault, until `ct retry` or `ct drain --undo`."""

import contextlib
import socket
import time
from typing import Optional

from ..gpu import limits
from ..state.batch import Batch
from ..state.records import Refusal
from ..system import beacons
from ..why.facts import Why
from . import scheduler
from .attempt import Attempt


def set_aside(attempt: Attempt, why: Optional[Why]) -> None:
    """Where the logs do not tell which of the part's GPUs it is, all are."""
    if not why or why["cause"] != "gpu-hardware" or why["host"] not in (None, attempt.hosts[attempt.part_number]):
        return
    from ..why import rules

    # While nvidia-smi complains, the host takes no jobs anyway, and the GPU may be another.
    shown = (rules.match(proof["text"]) for proof in why["evidence"] if proof["source"] != "supervisor")
    if not any(rule and rule.cause == "gpu-hardware" for rule in shown):
        return
    batch, gpus, rank = attempt.batch, attempt.part["gpus"], why["rank"]
    backend, job = scheduler.of(batch), batch.job_id(attempt.job)
    if attempt.has_ranks and rank is not None and rank in attempt.ranks and len(gpus) == len(attempt.ranks):
        gpus = [gpus[attempt.ranks.index(rank)]]
    with contextlib.suppress(OSError, Refusal), _turn(batch):  # The outcome matters more.
        if backend and batch.request["need"]["gpus"]:
            backend.set_aside(attempt.hosts[attempt.part_number], job)
        elif gpus:
            old = limits.drain_of(batch.folder, attempt.part["machine"])
            faults = {**old["faults"], **{str(gpu): job for gpu in gpus if gpu not in old["gpus"]}}
            new = limits.Drain(is_whole=old["is_whole"], gpus=sorted({*old["gpus"], *gpus}), faults=faults)
            limits.set_drain(batch.folder, attempt.part["machine"], new)


def _turn(batch: Batch) -> socket.socket:
    """One fault may end several jobs at once."""
    while True:
        beacon = beacons.hold(f"faults/{batch.folder.id}")
        if beacon:
            return beacon
        time.sleep(0.01)


def release(batch: Batch) -> "list[str]":
    """What this batch's jobs have set aside. Returns the hosts that had any."""
    backend, released = scheduler.of(batch), []
    if backend:
        return backend.release_faults()
    for member in batch.members():
        old = limits.drain_of(batch.folder, member["machine"])
        own = {int(gpu) for gpu, job in old["faults"].items() if job.partition(".")[0] == batch.id}
        if own:
            limits.set_drain(batch.folder, member["machine"], {**old, "gpus": sorted(set(old["gpus"]) - own)})
            released.append(member["name"])
    return released
