"""`ct doctor --trial`: prove with short real jobs that a host gives a job its GPU, and takes it back."""

import contextlib
import json
import time
from collections.abc import Iterator

from ..direct.checkup import FAULT, NOTE, OK, Finding
from ..errors import Error
from ..hosts import Hosts
from ..jobs import Jobs
from ..queue.job import Job, Spec
from ..remote.session import Session

_TO_START, _TO_RUN = 120.0, 300.0
_MARK = "ct-trial "
_PRODUCT = f"""import json, time
try:
    import torch
except ImportError:
    found = dict(device=None)
else:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    ones = torch.ones(512, 512, device=device)
    name = torch.cuda.get_device_name() if device == "cuda" else "the CPU"
    found = dict(device=device, name=name, count=torch.cuda.device_count(), mean=(ones @ ones).mean().item())
print("{_MARK}" + json.dumps(found), flush=True)
time.sleep({_TO_RUN})"""
_ALL_REDUCE = """import os, sys, torch, torch.distributed as dist
device = "cuda:" + os.environ["LOCAL_RANK"] if sys.argv[1] == "nccl" else "cpu"
dist.init_process_group(sys.argv[1])
total = torch.tensor([dist.get_rank() + 1.0], device=device)
dist.all_reduce(total)
assert total.item() == 3, f"1 + 2 gave {total.item()}"
dist.destroy_process_group()"""


class Trial:
    """Of one host, or one Slurm target. The jobs run as the user's would, in the project's environment."""

    def __init__(self, hosts: Hosts, name: str) -> None:
        fleet = hosts.fleet
        is_target = name in fleet.targets and fleet.uses_slurm
        self._fleet = (
            fleet.aimed({}, {name: fleet.targets[name]})
            if is_target
            else fleet.aimed({name: fleet.selection[name]}, {})
        )
        self._jobs, self._queued = Jobs(hosts), list[str]()

    def run(self) -> Iterator[Finding]:
        try:
            yield from self._steps(self._fleet.chosen()[0])
        except Error as error:
            yield Finding("trial", FAULT, str(error))
        finally:
            for job_id in self._queued:
                with contextlib.suppress(Error):
                    self._jobs.halt([job_id], grace=0)
                    self._jobs.clean(job_id, force=True)

    def _steps(self, session: Session) -> Iterator[Finding]:
        if self._jobs.list_jobs([]).drains.get(session.host.name, {"is_whole": False})["is_whole"]:
            yield Finding("trial", NOTE, "not tried, since the host is drained")
            return
        nodes = [one["gpus"] for one in self._jobs.gpus_of(session)]
        free = max((sum(gpu["state"] == "free" for gpu in gpus) for gpus in nodes), default=0)
        if any(nodes) and not free and not self._fleet.uses_slurm:
            yield Finding("trial", NOTE, "no GPU is free, so the jobs run on the CPU")
        gpus = min(free, 1)
        job_id = self._queue(Spec({"argv": ["python", "-c", _PRODUCT]}, gpus=gpus))
        said = self._await_mark(job_id)
        if said is None:
            yield self._trouble("job", job_id)
            return
        job = self._job(job_id)
        yield Finding(
            "job",
            OK,
            f"it started on {job.node or job.host}" + f", with GPU {job.gpus[0]}" if job.gpus else "it started",
        )
        if gpus:
            is_seen = self._holds(session, job_id)
            yield Finding(
                "lease", OK if is_seen else FAULT, f"`ct gpus` {'shows' if is_seen else 'does not show'} it there"
            )
        found = json.loads(said)
        yield _product(found, gpus)
        self._jobs.halt([job_id], grace=5)
        is_freed = self._job(job_id).state == "stopped" and not (gpus and self._is_kept(session, job))
        text = (
            "it ended" + ", and its GPU is free again" * gpus
            if is_freed
            else "it has not ended, or its GPU is still in use"
        )
        yield Finding(
            "stop", OK if is_freed else FAULT, text, None if is_freed else "See `ct gpus` and `ct list_phantom`"
        )
        if found["device"]:
            yield self._all_reduce("nccl" if free > 1 and found["device"] == "cuda" else "gloo")

    def _all_reduce(self, backend: str) -> Finding:
        job_id = self._queue(
            Spec({"argv": ["python", "-c", _ALL_REDUCE, backend]}, gpus=int(backend == "nccl"), ranks=2)
        )
        self._jobs.await_ends([job_id], timeout=_TO_START + _TO_RUN)
        if self._job(job_id).state != "succeeded":
            return self._trouble("ranks", job_id)
        return Finding("ranks", OK, f"two ranks summed their tensors through {backend}")

    def _queue(self, spec: Spec) -> str:
        job_id = self._jobs.queue(spec._replace(name="doctor", time_limit=_TO_RUN, notify=False), within=self._fleet).id
        assert job_id
        self._queued.append(job_id)
        return job_id

    def _job(self, job_id: str) -> Job:
        for job in self._jobs.list_jobs([job_id]).jobs():
            return job
        raise Error("the host stopped answering")

    def _await_mark(self, job_id: str) -> str | None:
        deadline = time.monotonic() + _TO_START
        while not (job := self._job(job_id)).has_ended and (job.started_at or time.monotonic() < deadline):
            outputs = self._jobs.stream_logs(job_id) if job.started_at else []
            log = b"".join(chunk for output in outputs for chunk in output.chunks).decode(errors="replace")
            line, is_whole, _ = log.partition(_MARK)[2].partition("\n")
            if is_whole:
                return line
            time.sleep(0.5)
        return None

    def _trouble(self, check: str, job_id: str) -> Finding:
        job = self._job(job_id)
        if not job.has_ended:
            return Finding(check, NOTE, f"not tried, since the job did not get its turn: {job.reason}")
        why = self._jobs.why(job_id)[0]
        return Finding(check, FAULT, f"the job failed: {why['summary']}", why["fix"])

    def _holds(self, session: Session, job_id: str) -> bool:
        return any(job_id in gpu["jobs"] for one in self._jobs.gpus_of(session) for gpu in one["gpus"])

    def _is_kept(self, session: Session, job: Job) -> bool:
        """A driver takes a moment to let go. On Slurm, another job may have the GPU by then."""
        for _ in range(20):
            rows = [gpu for one in self._jobs.gpus_of(session) for gpu in one["gpus"] if gpu["index"] in job.gpus]
            if not any(job.id in gpu["jobs"] or (gpu["state"] == "busy" and not job.node) for gpu in rows):
                return False
            time.sleep(0.5)
        return True


def _product(said: dict[str, object], gpus: int) -> Finding:
    if not said["device"]:
        fix = 'Name one that has it with "python" or "environment" in the config'
        return Finding("torch", NOTE, "the job's Python has no torch, so nothing was computed", fix)
    if said["mean"] != 512:
        return Finding("torch", FAULT, f"a matrix product on {said['name']} was wrong", "Tell the administrator")
    if said["count"] != gpus:
        fix = (
            "Install a torch that is built for this GPU and its driver"
            if not said["count"]
            else 'Check "envs" and the login\'s files'
        )
        return Finding("torch", FAULT, f"torch sees {said['count']} GPUs, and the job holds {gpus}", fix)
    return Finding("torch", OK, f"a matrix product on {said['name']} was right")
