"""Build the environments that a batch's jobs wait for, once for all batches, and then set the jobs going."""

import contextlib
import os
import select
import signal
import subprocess
import time
from typing import List, Optional, TextIO

from ..files import placed, store
from ..job import daemons, scheduler
from ..software import environments, recipes, requirements
from ..state import records
from ..state.batch import Batch, Gone
from ..state.folder import remove_tree
from ..state.records import Refusal
from ..state.schema import Environment, Member
from ..system import processes, shell

_LOOK_EVERY = 1.0


class _CalledOff(Exception):
    pass


def run(batch: Batch, host: str) -> None:
    processes.set_name("ct-builder")
    with contextlib.suppress(Gone, _CalledOff):
        batch.refresh()
        member = next(one for one in batch.members() if one["name"] == host)
        for view in [] if _has_failed(batch) else environments.lacking(batch, member):
            try:
                with open(environments.log_path(batch, member), "a", 1, encoding="utf-8") as log:
                    _Build(batch, view, member, log).run()
            except (OSError, Refusal) as error:
                _fail(batch, view, member, records.explain(error))
        batch.refresh()
        daemons.wake_dispatcher(batch, host)
        # Work that waits for this can be ordered only now, too.
        for batch_id in [batch.id, *batch.folder.active_ids()] if batch.scheduler else []:
            with contextlib.suppress(OSError, Refusal):
                other = Batch(batch.folder, batch_id)
                other.refresh()
                backend = scheduler.of(other)
                if backend and other.deal and other.members()[0]["name"] == host:
                    backend.submit()


def _has_failed(batch: Batch) -> bool:
    """Whoever woke us may not have known that the builder before us had just ended all the jobs."""
    rows = [] if batch.ledger.waiting() or (batch.deal and batch.deal["is_gang"]) else batch.ledger.rows.values()
    return any(row["state"] == "failed" and not row.get("started_at") for row in rows)


def _fail(batch: Batch, view: Batch, member: Member, cause: str) -> None:
    batch.refresh()
    name = environments.name_for(view, member)
    alike = [
        row
        for row in batch.ledger.queue()
        if environments.name_for(batch.with_changes(row.get("changes")), member) == name
    ]
    batch.end_waiting(alike, "failed", f"its environment could not be built on {member['name']}: {cause}")
    batch.retire()


class _Build:
    def __init__(self, batch: Batch, view: Batch, member: Member, log: TextIO) -> None:
        self._batch, self._view, self._member, self._log = batch, view, member, log
        self._name, self._looked_at = str(environments.name_for(view, member)), time.monotonic()

    def run(self) -> None:
        folder, environment = self._batch.folder, self._view.request["environment"]
        assert environment
        lock = environments.try_lock(folder, self._name)
        if lock is None:
            print("ct: another submit is building this environment", file=self._log)
        while lock is None:
            time.sleep(0.1)
            self._look()
            lock = environments.try_lock(folder, self._name)
        with lock:
            if not environments.find(folder, self._name):
                self._build(environment)

    def _build(self, environment: Environment) -> None:
        folder, own = self._batch.folder, f"{self._name}.{records.token()}"
        home, packages = (environments.path(folder, one) for one in (own, self._name + ".packages"))
        work, python = home + ".work", recipes.python_flags(self._member)
        print(f"ct: building the environment of {environment['file']}", file=self._log)
        try:
            self._copy_project(environment, work)
            if os.path.isdir(packages):
                self._run(["uv", "venv", "--offline", "--no-project", *self._fetched_for(packages), home], work)
                recipes.install_fetched(packages + "/site", home, self._look)
            else:
                for words in recipes.steps(environment, work, home, python):
                    self._run(words, work)
            subprocess.call(["sync", "-f", home], stderr=subprocess.DEVNULL)  # It must outlast a power cut.
            records.replace(environments.path(folder, self._name + ".json"), environments.Built(folder=own))
        except BaseException:
            remove_tree(home)
            raise
        finally:
            remove_tree(work)
        print("ct: the environment is built", file=self._log)
        remove_tree(packages)

    def _fetched_for(self, packages: str) -> List[str]:
        return ["--python", records.require(packages + "/python.json", recipes.Fetched)["python"]]

    def _copy_project(self, environment: Environment, work: str) -> None:
        snapshot = store.read_snapshot(self._batch.folder, self._view.request["snapshot"])
        sources = {path: os.path.join(self._member["project"], path) for path in environment["files"]}
        if snapshot:  # A setup.py may read any file.
            is_whole = any(os.path.basename(path) in requirements.PACKAGING for path in sources)
            chosen = (file for file in snapshot["files"] if is_whole or file[0] in sources)
            sources = {file[0]: store.file_path(self._batch.folder, file[1]) for file in chosen}
        for path, source in sources.items():
            os.makedirs(os.path.dirname(os.path.join(work, path)), exist_ok=True)
            placed.copy(source, os.path.join(work, path), 0o700, int(time.time() * 1e9))
        if recipes.key_of(work, environment["file"], environment["files"]) != environment["key"]:
            raise Refusal(f"{environment['file']} has changed since the submit. Submit it again")

    def _run(self, words: List[str], work: str) -> None:
        variables, said, rest = recipes.script(self._batch.folder, self._member, words), "", b""
        pipe, null = subprocess.PIPE, subprocess.DEVNULL
        with subprocess.Popen(
            shell.BASH,
            env=variables,
            cwd=work,
            stdin=null,
            stdout=pipe,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        ) as process:
            assert process.stdout
            try:
                data: Optional[bytes] = None
                while data != b"":
                    self._look()
                    is_ready = select.select([process.stdout], [], [], _LOOK_EVERY)[0]
                    data = os.read(process.stdout.fileno(), 1 << 16) if is_ready else None
                    # Whole lines, so that no password is torn.
                    lines, end, rest = (rest + (b"\n" * bool(rest) if data == b"" else data or b"")).rpartition(b"\n")
                    text = requirements.without_passwords((lines + end).decode(errors="replace"))
                    self._log.write(text)
                    said = (said + text)[-8000:]
            except BaseException:
                os.killpg(process.pid, signal.SIGKILL)
                raise
        if process.returncode:
            raise Refusal("its build was killed" if process.returncode < 0 else recipes.reason(said))

    def _look(self) -> None:
        if time.monotonic() - self._looked_at > _LOOK_EVERY:
            self._looked_at, ledger = time.monotonic(), self._batch.ledger
            self._batch.refresh()
            if ledger.is_over() and any(row["state"] == "stopped" for row in ledger.rows.values()):
                raise _CalledOff
