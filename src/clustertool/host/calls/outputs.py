"""Read what jobs wrote."""

import contextlib
import json
import os
import stat
from typing import BinaryIO

from ..files import placed, prepared, store, transfer
from ..software import environments
from ..state.batch import Batch
from ..state.folder import look_afresh
from ..system import wire
from ..system.shapes import Dict, List, Literal, Optional, Tuple, TypedDict
from .context import Context

# In place of a job's number, for files that no one job can be named as the writer of.
SHARED = 0

Written = List[Tuple[str, os.stat_result, Optional[str]]]  # With a link's target.
File = Tuple[str, int, int, Optional[int], Optional[str]]  # Path, size, mtime, settled ctime, and a link's target.


class LogPiece(TypedDict):
    exists: bool
    offset: int  # Of its end.
    size: int
    payload: bytes


class JobFiles(TypedDict):
    job: int
    home: str
    files: List[File]
    fingerprint: str


class Listing(TypedDict):
    jobs: List[JobFiles]
    env: Dict[str, str]
    cleaned: List[int]  # Of the jobs that were asked for, those whose files `ct clean` has removed.


def log(
    context: Context, batch_id: str, job: int, rank: int, attempt: int, offset: int, tail: Optional[int]
) -> LogPiece:
    """The next piece of a log, from `offset` or else its last `tail` lines. Attempt 0 is the environment's build."""
    batch = Batch(context.folder, batch_id)
    path, member = batch.log_path(job, attempt, rank), None if attempt else batch.member(context.me)
    if not os.path.exists(path):
        look_afresh(batch.path(), batch.path("jobs"), batch.job_path(job), os.path.dirname(path))
    try:
        with open(environments.log_path(batch, member) if member else path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            file.seek(offset if tail is None else _start_of_tail(file, size, tail))
            data = file.read(wire.CHUNK)
            if batch.request["screen"]:
                data = data.replace(b"\r\n", b"\n")  # The terminal added the first of each pair.
            return {"exists": True, "offset": file.tell(), "size": size, "payload": data}
    except FileNotFoundError:
        return {"exists": False, "offset": offset, "size": 0, "payload": b""}


def listing(context: Context, batch_id: str, jobs: Optional[List[int]]) -> Listing:
    from . import curves  # It loads the readers of metrics, which `log` has no use for.

    batch = Batch(context.folder, batch_id)
    found, present = [], started(batch)
    for job in present:
        if jobs is None or job in jobs or batch.request["count"] == 1:
            home, files = home_of(batch, job), written(batch, job)
            rows = [_row(home, path, status, link) for path, status, link in files]
            found.append(JobFiles(job=job, home=home, files=rows, fingerprint=fingerprint(files)))
    cleaned = [job for job in curves.saved(batch) if jobs is None or job in jobs]
    return {"jobs": found, "env": batch.request["env"], "cleaned": sorted(set(cleaned) - set(present))}


def mark_fetched(context: Context, batch_id: str, fingerprints: List[Tuple[int, str]]) -> None:
    batch = Batch(context.folder, batch_id)
    for job, mark in fingerprints:
        # An empty file, since a full disk is just when people fetch and clean.
        os.close(os.open(_mark_path(batch, job, mark), os.O_WRONLY | os.O_CREAT, 0o600))


def how_fetched(batch: Batch, job: int, files: Written) -> Optional[Literal["verified", "unverified"]]:
    """Whether these very files were fetched: `verified`, or `unverified` by a release that did not check them."""
    if os.path.exists(_mark_path(batch, job, fingerprint(files))):
        return "verified"
    return "unverified" if os.path.exists(_mark_path(batch, job, _hash(_facts(files)))) else None


def started(batch: Batch) -> List[int]:
    with contextlib.suppress(FileNotFoundError):
        return [SHARED, *sorted(int(name) for name in os.listdir(batch.path("jobs")) if name.isdecimal())]
    return []


def home_of(batch: Batch, job: int) -> str:
    return batch.path() if job == SHARED else batch.job_path(job)


def written(batch: Batch, job: int) -> Written:
    """Each log, and each file that the job made."""
    home = home_of(batch, job)
    found = [*prepared.written_since(batch), *_strays(batch)] if job == SHARED else placed.own_files(home)
    files = []
    for path, status in found:
        with contextlib.suppress(FileNotFoundError):
            files.append((path, status, os.readlink(f"{home}/{path}") if stat.S_ISLNK(status.st_mode) else None))
    return files


def fingerprint(files: Written) -> str:
    """A program can set a file's mtime back, but not its ctime."""
    return _hash([_facts(files), [status.st_ctime_ns for _, status, _ in files]]) + ".verified"


def _facts(files: Written) -> List[object]:
    return [[path, one.st_size, stat.S_IMODE(one.st_mode), one.st_mtime_ns, link] for path, one, link in files]


def _hash(facts: object) -> str:
    digest = store.new_hash()
    digest.update(json.dumps(facts).encode())
    return digest.hexdigest()


def _mark_path(batch: Batch, job: int, mark: str) -> str:
    return os.path.join(home_of(batch, job), f"fetched.format-1.{mark}")


def _row(home: str, path: str, status: os.stat_result, link: Optional[str]) -> File:
    """A link to the job's own files must hold in the copy too."""
    for top in (home, os.path.realpath(home)) if link else ():
        if link and link.startswith(top + "/"):
            link = os.path.relpath(link, os.path.dirname(f"{top}/{path}"))
    return path, status.st_size, status.st_mtime_ns, transfer.settled_ctime(status), link


def _strays(batch: Batch) -> placed.Found:
    """What jobs wrote to paths such as ../../results."""
    for entry in sorted(os.scandir(batch.path("jobs")), key=lambda entry: entry.name):
        if entry.is_file(follow_symlinks=False):
            yield f"jobs/{entry.name}", entry.stat()
        elif entry.is_dir(follow_symlinks=False) and not entry.name.isdecimal():
            yield from placed.walk(batch.path(), f"jobs/{entry.name}/")


def _start_of_tail(file: BinaryIO, size: int, lines: int) -> int:
    if not lines:
        return size
    end = size - 1  # The last byte may end a line, but cannot start one.
    while end > 0:
        start = max(0, end - 65536)
        file.seek(start)
        block = file.read(end - start)
        found = block.count(b"\n")
        if found >= lines:
            return start + len(block.rsplit(b"\n", lines)[0]) + 1
        lines -= found
        end = start
    return 0
