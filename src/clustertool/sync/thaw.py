"""Bring frozen code back from a host."""

import collections
import os
import re
import shutil
import tempfile
from collections.abc import Collection, Mapping

from ..errors import HostError
from ..host.files import store
from ..host.files.drafts import DRAFT
from ..host.files.patterns import folders_above
from ..remote import calls
from ..remote.session import Session
from .download import Pull, Wanted


def record(session: Session, name: str) -> store.Snapshot:
    snapshot = session.call(calls.origin.snapshot, name=name)
    paths = [*snapshot["folders"], *store.contents(snapshot)]
    links = {path for path, _ in snapshot["links"]}
    if (
        any({"", ".", ".."} & set(path.split("/")) or "\0" in path for path in paths)
        or not links.isdisjoint(folders_above(paths))
        or not all(re.fullmatch(r"[0-9a-f]+x?", file[1]) for file in snapshot["files"])
    ):
        raise HostError(session.host.name, f"its snapshots/{name}.json is damaged. Submit the job again")
    return snapshot


def write(session: Session, snapshot: store.Snapshot, folder: str, keys: Collection[str] | None = None) -> None:
    """Its files, or those with these keys, with their modes and mtimes. None appears before all have been checked."""
    chosen = None if keys is None else set(keys)
    files = [file for file in snapshot["files"] if chosen is None or file[1] in chosen]
    uses = collections.Counter(file[1] for file in files)
    os.makedirs(folder, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=DRAFT, dir=folder) as stage:
        bring(session, {key: (path, size) for path, key, size, _, _ in files}, stage)
        for path, key, _, mode, mtime in files:
            source, target = os.path.join(stage, key), os.path.join(folder, path)
            uses[key] -= 1
            if uses[key]:
                source = shutil.copyfile(source, os.path.join(stage, "copy"))
            os.chmod(source, mode & 0o777)
            os.utime(source, ns=(mtime, mtime))
            os.makedirs(os.path.dirname(target), exist_ok=True)
            os.rename(source, target)


def unpack(session: Session, snapshot: store.Snapshot, folder: str) -> None:
    """All of it, with links and empty folders, into a new or an empty folder. A failure leaves nothing there."""
    is_new = not os.path.exists(folder)
    os.makedirs(folder, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(prefix=DRAFT, dir=folder) as stage:
            for path in snapshot["folders"]:
                os.makedirs(os.path.join(stage, path), exist_ok=True)
            write(session, snapshot, stage)
            for path, target in snapshot["links"]:
                os.symlink(target, os.path.join(stage, path))
            for name in os.listdir(stage):
                os.rename(os.path.join(stage, name), os.path.join(folder, name))
    except BaseException:
        if is_new and not os.listdir(folder):
            os.rmdir(folder)
        raise


def bring(session: Session, files: Mapping[str, tuple[str, int]], folder: str) -> None:
    """Put stored files in the folder, each named by its key. `files` has a path and the size for each key."""
    sources = session.call(calls.origin.stored_at, keys=list(files)) if files else []
    wanted = {
        key: Wanted(source, files[key][1], os.path.join(folder, key), spare=False)
        for key, source in zip(files, sources, strict=True)
    }
    pull = Pull()
    pull.run(session, list(wanted.values()))
    for key, file in wanted.items():
        problem = pull.problems.get(file)
        if problem or store.hash_of_file(file.target) != key.rstrip("x"):
            cause = problem or "it no longer fits its hash"
            raise HostError(
                session.host.name,
                f"the frozen copy of {files[key][0]} cannot be used: {cause}. Delete {file.source} if it is there, "
                "and submit the same file again to bring it back",
            )
