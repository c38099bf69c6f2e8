"""The copy of the code in which a host runs `prepare`, once for a batch. Its jobs get what that made."""

import glob
import os

from ..state import records
from ..state.batch import Batch, file_name
from ..state.folder import look_afresh
from ..state.schema import Member
from ..system.shapes import List, TypedDict
from . import placed


class _Prepared(TypedDict):
    made: List[str]


def home(batch: Batch, member: Member) -> str:
    return batch.path("prepared", file_name(member["name"]) + batch.variant)


def is_due(batch: Batch, member: Member) -> bool:
    if not member["settings"]["prepare"]:
        return False
    look_afresh(batch.path("prepared"))
    return not os.path.exists(home(batch, member) + ".json")


def is_due_next(batch: Batch, member: Member) -> bool:
    """For the code of the job that is to start next."""
    row = next(batch.queue(member), None) if member["settings"]["prepare"] else None
    return is_due(batch.with_changes(row.get("changes")) if row else batch, member)


def made(batch: Batch, member: Member) -> List[str]:
    record = records.read(home(batch, member) + ".json", _Prepared)
    return record["made"] if record else []


def finish(batch: Batch, member: Member) -> None:
    """Note the topmost paths that `prepare` made or changed."""
    root = home(batch, member)
    listed, found = placed.load(root), []
    folders = [path for path, how in placed.still_there(root).items() if how == placed.FOLDER]
    for folder in ["", *folders] if batch.request["snapshot"] else []:
        for entry in os.scandir(os.path.join(root, "work", folder)):
            path = os.path.join(folder, entry.name)
            is_ours = placed.is_unchanged(entry.path, entry.stat(follow_symlinks=False), listed.get(path))
            if not is_ours and entry.name != "__pycache__":
                found.append(path)
    os.makedirs(os.path.dirname(root), exist_ok=True)
    records.publish(root + ".json", _Prepared(made=found))


def written_since(batch: Batch) -> placed.Found:
    """What jobs wrote through their links into these copies. Paths start at the batch's folder."""
    for record in sorted(glob.glob(glob.escape(batch.path("prepared")) + "/*.json")):
        for path in records.require(record, _Prepared)["made"]:
            folder = os.path.join(record[: -len(".json")], "work", path)
            if not os.path.islink(folder) and not placed.is_environment(folder):
                finished = os.stat(record).st_mtime_ns
                found = placed.walk(batch.path(), os.path.relpath(folder, batch.path()) + "/")
                yield from ((name, status) for name, status in found if status.st_ctime_ns > finished)
