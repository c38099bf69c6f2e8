"""One look at a machine's GPUs and processes, for all of a user's jobs there.

Whichever supervisor finds the last reading stale forks a meter, which writes the next. No supervisor waits for it.
"""

import contextlib
import os
import signal
import time
from typing import Dict, List, Optional

from ..gpu import vendor
from ..gpu.cards import Card
from ..state import bugs, records
from ..state.batch import file_name
from ..state.schema import Member
from ..system import beacons, memory, processes, shapes
from ..system.shapes import TypedDict
from .attempt import Attempt

ROUND = 10.0
# A costly reading comes more seldom, so that all of them take this share of a core at most.
_SHARE, _LONGEST_ROUND = 0.005, 120.0


class GpuReading(TypedDict):
    """Memory is in MiB. `by_job` is what each job's processes hold, by its token."""

    number: int
    names: shapes.List[str]
    load: shapes.Optional[int]
    used: shapes.Optional[int]
    total: shapes.Optional[int]
    by_job: shapes.Dict[str, int]


class JobReading(TypedDict):
    ticks: shapes.Dict[str, int]  # By pid.
    memory: int


class Reading(TypedDict):
    """`at` is the machine's uptime."""

    boot: str
    at: float
    rest: float
    gpus: shapes.List[GpuReading]
    jobs: shapes.Dict[str, JobReading]  # By token.


class Readings:
    def __init__(self, attempt: Attempt) -> None:
        self._attempt, self._asked_at = attempt, 0.0
        need, me, place = attempt.batch.request["need"], attempt.part["machine"], attempt.part.get("slurm")
        self.is_shared = (need["per_gpu"] > 1 and not attempt.claim["past"].get("is_alone")) or need["force_gpus"]
        self._kind = "cpu" if not need["gpus"] else "apps" if self.is_shared else "load"
        # An allocation may see only its own GPUs.
        self._name = f"reading.{file_name(me['hostname'])}.{self._kind}" + (f".{place['job']}" if place else "")
        self._path = attempt.batch.path("facts", self._name) if place else attempt.batch.folder.path(self._name)

    def latest(self, freshness: float) -> Optional[Reading]:
        """If it is older than `freshness`, the next is set going."""
        found = records.read_cache(self._path, Reading)
        found = found if found and found["boot"] == self._attempt.part["machine"]["boot"] else None
        due = max(self._asked_at + freshness, found["at"] + max(freshness, found["rest"]) if found else 0)
        if time.monotonic() >= due:
            self._asked_at = time.monotonic()
            with contextlib.suppress(OSError, records.Refusal):
                self._start_meter()
        return found

    def _start_meter(self) -> None:
        batch = self._attempt.batch
        member = batch.member(self._attempt.part["machine"])
        beacon = beacons.hold(f"meter/{batch.folder.id}/{self._name[-40:]}") if member else None
        if not (beacon and member):
            return
        with beacon:
            if os.fork():
                return
            try:
                _leave_job(beacon.fileno())
                records.write_cache(self._path, self._take(member))
                with contextlib.suppress(ChildProcessError):  # A call that cannot be killed stays ours, not the job's.
                    while True:
                        os.wait()
            except OSError:
                pass
            except Exception as error:
                bugs.note(batch.folder, "meter", error)
            finally:
                os._exit(0)

    def _take(self, member: Member) -> Reading:
        settings = member["settings"].copy()
        settings["sampling"] = "apps" if self.is_shared else "load"
        cards = [] if self._kind == "cpu" else vendor.discover(settings, member["environment"]).cards
        table, at = processes.everyone(), time.monotonic()
        families = _families(table)
        jobs = {
            token: JobReading(
                ticks={str(one.pid): one.ticks for one in table if one.pid in pids}, memory=memory.used_mib(pids)
            )
            for token, pids in families.items()
        }
        gpus = [_of_card(card, families) for card in cards]
        rest = min(sum(os.times()[:4]) / _SHARE, _LONGEST_ROUND)
        return Reading(boot=self._attempt.part["machine"]["boot"], at=at, rest=rest, gpus=gpus, jobs=jobs)


def _leave_job(kept: int) -> None:
    """The meter must hold no lease and no pipe, since it may outlast the job."""
    processes.set_name(processes.METER)
    processes.adopt_orphans()
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    nothing = os.open(os.devnull, os.O_RDWR)
    for number in set(map(int, os.listdir("/proc/self/fd"))) - {kept, nothing}:
        os.dup2(nothing, number, inheritable=number < 3)


def _families(table: List[processes.Process]) -> "Dict[str, set[int]]":
    found: Dict[str, set[int]] = {}
    for one in table:
        token = processes.token_of(one.pid) if processes.owner(one.pid) == os.getuid() else None
        if token:
            found.setdefault(token, set()).add(one.pid)
    return {token: pids | processes.descendants(pids, table) for token, pids in found.items()}


def _of_card(card: Card, families: "Dict[str, set[int]]") -> GpuReading:
    held = {token: [app.memory for app in card.apps if app.pid in pids] for token, pids in families.items()}
    return GpuReading(
        number=card.number,
        names=[card.uuid, card.device],
        load=card.utilization,
        used=None if card.kind == "slice" else card.used,
        total=card.total,
        by_job={token: sum(filter(None, sizes)) for token, sizes in held.items() if any(sizes)},
    )
