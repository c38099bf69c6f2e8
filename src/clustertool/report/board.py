"""TensorBoard on the laptop, over copies of jobs' event files that grow with the originals."""

import contextlib
import importlib.util
import os
import re
import socket
import subprocess
import sys
import tempfile
import threading
import time

from ..errors import Error, HostError, UsageError
from ..queue import lookup, ranking
from ..queue.fleet import Fleet
from ..queue.job import Job
from ..queue.repair import session_per_folder
from ..queue.work import Target
from ..remote import calls
from . import inference
from .values import ABSENT, short

USUAL_PORT = 6006

_EVERY = 3.0


class Board:
    """It follows the jobs in a thread of its own, until the end of its `with`."""

    def __init__(self, fleet: Fleet, references: list[str], port: int) -> None:
        if not importlib.util.find_spec("tensorboard"):
            raise UsageError("TensorBoard is missing from ct's environment. Run `pip install tensorboard` there")
        self._fleet, self._references = fleet, references
        self._survey, self._targets = lookup.find(fleet, references)
        self._folder = tempfile.TemporaryDirectory(prefix="ct-board-")
        self._sizes: dict[str, dict[str, int]] = {}  # By work and state folder, as the host names the files.
        self._names: dict[str, str] = {}
        self._done: set[tuple[str, int]] = set()  # The ended attempts that are whole here.
        self._is_over, self.address = threading.Event(), f"http://127.0.0.1:{port}/"
        flags = [
            "--host=127.0.0.1",
            f"--port={port}",
            "--reload_multifile=true",
            "--reload_interval=2",
            "--load_fast=false",
        ]
        self._said = tempfile.TemporaryFile()  # noqa: SIM115
        words = [sys.executable, "-m", "tensorboard.main", f"--logdir={self._folder.name}", *flags]
        self._process = subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=self._said, stderr=self._said)
        try:
            self._copy()
            while not _answers(port):
                self.wait(0.1)
        except BaseException:
            self.__exit__()
            raise
        if not any(self._sizes.values()):
            fleet.notify("no event file has been written yet. `ct curves` draws what a job prints")
        threading.Thread(target=self._follow, daemon=True).start()

    def __enter__(self) -> "Board":
        return self

    def __exit__(self, *_: object) -> None:
        self._is_over.set()
        self._process.kill()
        self._process.wait()
        self._said.close()
        with contextlib.suppress(OSError):
            self._folder.cleanup()

    def wait(self, seconds: float | None = None) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)
            self._said.seek(0)
            raise Error(
                f"TensorBoard has ended: {''.join(self._said.read().decode(errors='replace').splitlines()[-1:])}"
            )

    def _follow(self) -> None:
        pause = _EVERY
        while not self._is_over.wait(pause):
            began = time.monotonic()
            with contextlib.suppress(Error, OSError):  # The next round tries again.
                self._survey, self._targets = lookup.find(self._fleet, [one.id for one in self._targets])
                self._copy()
            pause = max(_EVERY, 3 * (time.monotonic() - began))

    def _copy(self) -> None:
        jobs = [job for target in self._targets for job in target.jobs()]
        self._names = _names([job for job in jobs if job.started_at], jobs) | self._names
        for target in self._targets:
            for folder, session in session_per_folder(target.work, self._survey.answered()).items():
                due = [job for job in target.jobs() if self._is_due(target, job, folder)]
                turns = [(job.number, target.work.locate(job.number)[1]["turn"]) for job in due]
                sizes, is_all = self._sizes.setdefault(target.work.id + folder, {}), not due
                try:
                    while not is_all and not self._is_over.is_set():
                        reply = session.call(calls.curves.events, target.work.id, turns, sizes)
                        data, is_all = memoryview(reply["payload"]), reply["is_all"]
                        for name, length in reply["files"]:
                            self._append(target, name, data[:length])
                            sizes[name], data = sizes.get(name, 0) + length, data[length:]
                except HostError as error:
                    self._fleet.notify(f"{error}. Still trying")
                else:
                    self._done |= {(job.id, job.attempt) for job in due if job.has_ended}

    def _is_due(self, target: Target, job: Job, folder: str) -> bool:
        is_open = job.started_at and (job.id, job.attempt) not in self._done
        return bool(is_open) and target.work.locate(job.number)[0] == folder

    def _append(self, target: Target, name: str, data: memoryview) -> None:
        number, _, *inside = [part for part in name.split("/") if part != ".."]
        path = os.path.join(self._folder.name, self._names[target.work.job_id(int(number))], *inside)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "ab") as file:
            file.write(data)


def _names(started: list[Job], every: list[Job]) -> dict[str, str]:
    """What differs between the jobs, and the id."""
    inferred = inference.params([job for job in every if job.params or not job.sweep or job.started_at])
    params = {job.id: ranking.flat(job.params | inferred.get(job.id, {})) for job in every}
    keys = dict.fromkeys(key for one in params.values() for key in one)
    varying = [key for key in keys if len({short(one.get(key, ABSENT)) for one in params.values()}) > 1] or list(keys)
    texts = {
        job.id: ",".join(f"{key}={short(params[job.id][key])}" for key in varying if key in params[job.id])
        for job in started
    }
    return {job.id: re.sub(r"[/\0]", "_", texts[job.id] or job.name)[:60] + f" ({job.id})" for job in started}


def _answers(port: int) -> bool:
    with socket.socket() as caller:
        return not caller.connect_ex(("127.0.0.1", port))
