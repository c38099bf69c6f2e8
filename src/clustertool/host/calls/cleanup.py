"""Free disk space. Only the state folder's files and a scheduler's own logs are deleted, and no link is followed."""

import contextlib
import glob
import os
import time
from typing import Set

from ..files import store
from ..job import scheduler
from ..job.attempt import guests
from ..software import environments
from ..state import records
from ..state.batch import Batch, Gone
from ..state.folder import StateFolder, remove_tree
from ..state.records import Refusal
from ..system import heartbeat
from ..system.shapes import List, Optional, TypedDict
from . import curves, outputs
from .context import Context

_UNUSED_CODE_SECONDS = 30 * 24 * 3600


class Output(TypedDict):
    """What a batch has written here."""

    bytes: int
    unfetched: int  # How many jobs have some that was never fetched as it is now.
    unverified: int
    marks: List[str]  # The fingerprints of the jobs that have any.


def inspect(context: Context, batch_id: str, trial: Optional[int]) -> Output:
    batch = Batch(context.folder, batch_id)
    size = unfetched = unverified = 0
    marks = []
    for job in (job for job in outputs.started(batch) if trial in (None, job)):
        files = outputs.written(batch, job)
        size += sum(status.st_size for _, status, _ in files)
        has_output = any(status.st_size or not path.startswith("logs/") for path, status, _ in files)
        how = outputs.how_fetched(batch, job, files)
        unfetched += has_output and not how
        unverified += has_output and how == "unverified"
        marks += [outputs.fingerprint(files)] if has_output else []
    return {"bytes": size, "unfetched": unfetched, "unverified": unverified, "marks": marks}


def remove(context: Context, batch_id: str, force: bool, trial: Optional[int]) -> None:
    if trial:
        return _remove_files(context, context.batch(batch_id), trial, force)
    with contextlib.suppress(Gone):
        batch = context.batch(batch_id)
        is_running = batch.ledger.open_rows("running") and not (force and batch.ledger.all_told_to_stop())
        if is_running or batch.ledger.waiting() or guests(batch):
            raise Refusal(f"{batch_id} has been queued again, and was kept")
        if not force and inspect(context, batch_id, None)["unfetched"]:
            raise Refusal(f"{batch_id} has new output, and was kept")
        backend = scheduler.of(batch)
        if backend:
            backend.discard_logs()
        # It vanishes in one step. If we die while deleting, the next `clean` empties the trash.
        os.rename(batch.path(), context.folder.path("trash", records.token()))
    for index in ("active", "shared"):
        records.discard(context.folder.path(index, batch_id))


def _remove_files(context: Context, batch: Batch, job: int, force: bool) -> None:
    row = batch.ledger.row(job)
    if (row and row["state"] in ("queued", "running")) or any(one["job"] == job for one in guests(batch)):
        raise Refusal(f"{batch.job_id(job)} has been queued again, and was kept")
    if not force and inspect(context, batch.id, job)["unfetched"]:
        raise Refusal(f"{batch.job_id(job)} has new output, and was kept")
    if os.path.isdir(batch.job_path(job)):
        if row:
            curves.save(context, batch, job, row["turn"])
        os.rename(batch.job_path(job), context.folder.path("trash", records.token()))


def sweep_up(context: Context) -> None:
    """Delete the frozen code, host code, environments and images that no batch uses, and empty the trash."""
    folder = context.folder
    _drop_the_unused(folder)
    for name in os.listdir(folder.path("trash")):
        for parent, _, _ in os.walk(folder.path("trash", name), topdown=False):
            heartbeat.beat()
            remove_tree(parent)
        with contextlib.suppress(OSError):
            os.unlink(folder.path("trash", name))


def _drop_the_unused(folder: StateFolder) -> None:
    lock = store.lock(folder, exclusive=True)
    if lock is None:
        return
    with lock, contextlib.suppress(records.Unreadable):  # A record that we cannot read may need any file.
        requests, snapshots, built = [], set(), set()
        images: Set[str] = set()
        for batch_id in folder.batch_ids():
            with contextlib.suppress(Gone, FileNotFoundError):
                batch = Batch(folder, batch_id)
                requests.append(batch.request)
                built.update(environments.names_used(batch))
                used = (one["settings"]["container"] for one in (batch.members() if batch.request["image"] else []))
                images.update(one["image"] for one in used if one)
                snapshots.update(os.listdir(batch.path("snapshots")))
        store.sweep_up(folder, snapshots | {request["snapshot"] for request in requests if request["snapshot"]})
        environments.sweep_up(folder, built)
        for path in set(glob.glob(glob.escape(folder.path("images")) + "/*")) - images:
            records.discard(path)
        tools = {tool["name"] for request in requests for tool in request["tools"].values()}
        for code in set(os.listdir(folder.path("code"))) - {request["code"] for request in requests} - tools:
            path = folder.path("code", code)
            if not __file__.startswith(path) and os.stat(path).st_mtime < time.time() - _UNUSED_CODE_SECONDS:
                remove_tree(path)
