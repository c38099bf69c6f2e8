"""Unpack the frozen code for a job, ahead of time where that would keep a GPU waiting.

Small files are copied, not linked, so that a job that overwrites one harms nobody else.
"""

import contextlib
import os
from typing import List, Optional

from ..state import records
from ..state.batch import Batch, file_name
from ..state.folder import remove_tree
from ..state.records import Refusal
from ..state.schema import Member
from ..system import machine
from . import placed, store
from .store import Snapshot

LARGEST_COPY = 32 << 20


def snapshot_of(batch: Batch) -> Snapshot:
    snapshot = store.read_snapshot(batch.folder, batch.request["snapshot"])
    if snapshot is None:
        raise Refusal("the frozen code has been deleted from the host. Submit the job again")
    return snapshot


def obtain(batch: Batch, member: Member, snapshot: Snapshot) -> str:
    """A folder with `work` and its list of placed files, for the caller to take apart."""
    return _take_spare(batch, member) or _unpack(batch, member, snapshot)


def spares(batch: Batch, member: Member) -> List[str]:
    with contextlib.suppress(FileNotFoundError):
        return [entry.path for entry in os.scandir(_spare_path(batch, member)) if entry.name.startswith("ready-")]
    return []


def make_spare(batch: Batch, member: Member) -> None:
    draft = _unpack(batch, member, snapshot_of(batch))
    os.rename(draft, os.path.join(os.path.dirname(draft), f"ready-{machine.boot()}-{records.token()}"))


def drop_spares(batch: Batch, member: Member) -> None:
    for spare in iter(lambda: _take_spare(batch, member), None):
        remove_tree(spare)


def _spare_path(batch: Batch, member: Member) -> str:
    return batch.path("spare", file_name(member["name"]) + batch.variant)


def _take_spare(batch: Batch, member: Member) -> Optional[str]:
    for spare in spares(batch, member):
        taken = os.path.join(_spare_path(batch, member), "taken-" + records.token())
        with contextlib.suppress(FileNotFoundError):
            os.rename(spare, taken)
            if machine.boot() in spare:
                return taken
            remove_tree(taken)  # A power cut may have emptied its files.
    return None


def _link(source: str, target: str) -> bool:
    """BeeGFS links only within one folder."""
    try:
        os.link(source, target)
    except OSError as error:
        if not records.cannot_link(error):
            raise
        return False
    return True


def _unpack(batch: Batch, member: Member, snapshot: Snapshot) -> str:
    draft = os.path.join(_spare_path(batch, member), "draft-" + records.token())
    listed: placed.Placed = dict.fromkeys(snapshot["folders"], placed.FOLDER)
    try:
        # Step by step, so as not to bring back a batch that has just been cleaned.
        for folder in (batch.path("spare"), _spare_path(batch, member), draft):
            with contextlib.suppress(FileExistsError):
                os.mkdir(folder)
        for folder in ["", *snapshot["folders"]]:
            os.mkdir(os.path.join(draft, "work", folder))
        for path, key, size, mode, mtime in snapshot["files"]:
            source, target = store.file_path(batch.folder, key), f"{draft}/work/{path}"
            if not os.path.exists(source):
                problem = f"the frozen copy of {path} is gone, as after a scratch purge"
                raise Refusal(f"{problem}. Submit the job again, or use `ct retry --new-code`")
            # Being read-only protects a linked file from everyone but root.
            if size > LARGEST_COPY and os.geteuid() and _link(source, target):
                listed[path] = placed.stamp(os.lstat(target))
            else:
                listed[path] = placed.copy(source, target, mode, mtime)
            if listed[path][0] != size:
                raise Refusal(f"the frozen copy of {path} is damaged. Submit the job again")
        placed.save(draft, listed)
    except BaseException:
        remove_tree(draft)
        raise
    return draft
