"""What a job has used of what it held. Each part of each attempt keeps a record in `facts/`."""

import glob
import os
import time

from ..gpu import vendor
from ..state import records
from ..state.batch import Batch
from ..state.schema import End, RunClaim, Start
from ..system.shapes import Dict, List, Optional, Tuple, TypedDict
from .attempt import Attempt
from .readings import ROUND, GpuReading, Reading, Readings

# Shorter jobs are not measured.
FIRST_AFTER = 3.0
_WRITE_EVERY = 30.0
_IDLE_LOAD = 2


class Used(TypedDict):
    """Sums over readings, each weighed by the seconds since the last. Memory is in MiB."""

    job: int
    attempt: int
    seconds: float
    load: Tuple[float, float]  # Of per cent, and the weights.
    cpu: Tuple[float, float]  # Of cores, and the weights.
    gpu_peak: Optional[int]
    gpu_total: Optional[int]
    memory_peak: Optional[int]


class Held(TypedDict):
    job: int
    gpus: float  # A shared one counts by its share.
    seconds: float


class Meter:
    def __init__(self, attempt: Attempt, start: Start) -> None:
        self._attempt, self._began, self._readings = attempt, start["uptime"], Readings(attempt)
        self._path = attempt.batch.path("facts", f"{attempt.job}.{attempt.part['token']}.usage")
        earlier = records.read_cache(self._path, Used)
        self._used = earlier or Used(
            job=attempt.job,
            attempt=attempt.number,
            seconds=0,
            load=(0, 0),
            cpu=(0, 0),
            gpu_peak=None,
            gpu_total=None,
            memory_peak=None,
        )
        self._read_at = self._began + self._used["seconds"]
        self._ticks: Optional[Dict[str, int]] = None if earlier else {}
        self._written_at = 0.0
        self.idle_since: Dict[int, float] = {}  # By GPU, in uptime.

    def look(self) -> None:
        now = time.monotonic()
        self._take_in(self._readings.latest(min(max((now - self._began) / 3, FIRST_AFTER), ROUND)))
        if self._used["seconds"] and now > self._written_at + min(_WRITE_EVERY, (now - self._began) / 3):
            self.write()

    def write(self) -> None:
        if self._used["seconds"]:
            self._written_at = time.monotonic()
            records.write_cache(self._path, self._used)

    def _take_in(self, reading: Optional[Reading]) -> None:
        token, used = self._attempt.part["token"], self._used
        own = reading["jobs"].get(token) if reading else None
        if not reading or not own or reading["at"] <= self._read_at:
            return
        seconds, self._read_at = reading["at"] - self._read_at, reading["at"]
        used["seconds"], used["memory_peak"] = reading["at"] - self._began, max(used["memory_peak"] or 0, own["memory"])
        if self._ticks is not None:
            ticks = sum(max(0, count - self._ticks.get(pid, 0)) for pid, count in own["ticks"].items())
            used["cpu"] = used["cpu"][0] + ticks / os.sysconf("SC_CLK_TCK"), used["cpu"][1] + seconds
        self._ticks, idle = own["ticks"], {}
        for gpu in filter(self._is_own, reading["gpus"]):
            if gpu["load"] is not None:
                used["load"] = used["load"][0] + gpu["load"] * seconds, used["load"][1] + seconds
                if gpu["load"] <= _IDLE_LOAD:
                    idle[gpu["number"]] = self.idle_since.get(gpu["number"], reading["at"])
            size = gpu["by_job"].get(token) if self._readings.is_shared else gpu["used"]
            if size is not None and size >= (used["gpu_peak"] or 0):
                used["gpu_peak"], used["gpu_total"] = size, gpu["total"]
        self.idle_since = idle

    def _is_own(self, gpu: GpuReading) -> bool:
        """A scheduler tells only by its variables."""
        return not set(gpu["names"]).isdisjoint(self._attempt.part.get("uuids") or vendor.shown_by(dict(os.environ)))


def used(batch: Batch) -> List[Used]:
    found = (records.read_cache(path, Used) for path in glob.glob(glob.escape(batch.path("facts")) + "/*.usage"))
    return [one for one in found if one]


def held(batch: Batch, measured: List[Used]) -> List[Held]:
    """One for each attempt that was led from this folder."""
    request, found = batch.request, []
    need, ranks = request["need"], request["ranks"]
    last_seen = {(one["job"], one["attempt"]): one["seconds"] for one in measured}
    for stem in (name[: -len(".start.0")] for name in batch.ledger.names if name.endswith(".start.0")):
        claim, start = batch.ledger.read(stem + ".claim", RunClaim), batch.ledger.read(stem + ".start.0", Start)
        if not claim or not start:
            continue
        job, end = int(stem.partition(".")[0]), batch.ledger.read(stem + ".end.0", End)
        seconds = max(0.0, (end["at"] if end else time.time()) - start["at"])
        if end and end["state"] == "lost":  # Its end may have been noticed days later.
            seconds = min(seconds, last_seen.get((job, claim["attempt"]), seconds))
        each = len(claim["parts"][0]["gpus"]) or need["gpus"]
        count = ranks["count"] if ranks and ranks["count"] and each else None
        gpus = count or each * (len(claim["gang"]["hosts"]) if claim["gang"] else ranks["nodes"] if ranks else 1)
        found.append(
            Held(job=job, gpus=gpus / (1 if claim["past"].get("is_alone") else need["per_gpu"]), seconds=seconds)
        )
    return found
