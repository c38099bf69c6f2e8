"""Which files hold an attempt's metrics. One that ct brought, or that lies behind a link, is not the job's."""

import contextlib
import math
import os
import re
import zlib
from typing import Iterator, NamedTuple

from ..files import placed
from ..state import records
from ..state.batch import Batch
from ..state.schema import End, RunClaim, Start
from ..system import heartbeat
from ..system.shapes import Dict, List, Optional, Tuple, TypedDict

TABLE = "metrics.csv"
MOST_ENTRIES = 200_000

_EVENTS = ".tfevents."
_NOT_OF_A_RUN = ("__pycache__", "site-packages", "node_modules", ".git", ".cache")
_NUMBERED_RUN = re.compile(r"version_\d+|.*\d\d\D?\d\d\D?\d\d.*|work|output")  # Or one that is named for the time.


class Files(NamedTuple):
    """Where one attempt reports. The log is rank 0's, and the metrics file is every rank's.

    In `home`, the attempt's are the files that were last written between `since` and `until`.
    """

    metrics: str
    log: str
    home: Optional[str] = None
    since: float = 0.0
    until: float = math.inf
    inherited: Optional[str] = None  # The path of its `_Inherited`.


class Written(NamedTuple):
    """A metrics.csv or an event file. What lies before `start` came with the project."""

    path: str
    prefix: str  # Sets its names apart from those of other folders, as for Keras's "train" and "validation".
    start: int


class Search(NamedTuple):
    found: List[Written]  # The oldest first.
    is_whole: bool


class _Inherited(TypedDict):
    tables: Dict[str, Tuple[int, int]]  # By path, the size and the checksum before the job's code first ran.


def attempts(batch: Batch, job: int, turn: int) -> List[Tuple[Files, Optional[End]]]:
    """Those up to that turn that make one run, with the same code and values. The newest is first."""
    found: List[Tuple[Files, Optional[End]]] = []
    until, latest = math.inf, None
    for stem in (batch.ledger.path(f"{job}.{one}") for one in range(turn, 0, -1)):
        claim, start = records.read_cache(stem + ".claim", RunClaim), records.read_cache(stem + ".start.0", Start)
        if claim is None:
            continue
        latest = latest or claim
        if claim.get("changes", {}).get("code") != latest.get("changes", {}).get("code"):
            break  # What other code reported is not this code's result.
        if start:
            since, number = start["at"], claim["attempt"]
            with contextlib.suppress(OSError):  # A file server has its own clock.
                since = min(since, os.path.getmtime(stem + ".start.0"))
            logs = batch.metrics_path(job, number), batch.log_path(job, number)
            files = Files(*logs, batch.job_path(job), since, until, _inherited_path(batch, job))
            found.append((files, records.read_cache(stem + ".end.0", End)))
            until = since
    return found


def note_inherited(batch: Batch, job: int) -> None:
    """Call this before a job's code first runs, since it may add its rows to a table that is there already."""
    paths = (entry.path for entry in _walk(batch.job_path(job), MOST_ENTRIES) if entry and entry.name == TABLE)
    with contextlib.suppress(OSError):
        sizes = {path: os.path.getsize(path) for path in paths}
        if sizes:
            tables = {path: (size, _checksum(path, size)) for path, size in sizes.items()}
            records.replace(_inherited_path(batch, job), _Inherited(tables=tables))


def search(files: Files, most_entries: int = MOST_ENTRIES) -> Search:
    entries = list(_walk(files.home, most_entries)) if files.home else []
    brought = placed.load(files.home) if files.home and entries else {}
    found = []
    for entry in filter(None, entries):
        with contextlib.suppress(OSError):
            status, inside = entry.stat(), os.path.relpath(entry.path, f"{files.home}/work")
            if files.since <= status.st_mtime < files.until and brought.get(inside) != placed.stamp(status):
                prefix = _prefix(os.path.basename(os.path.dirname(entry.path)))
                start = _own_start(files, entry.path, status.st_size) if entry.name == TABLE else 0
                found.append((status.st_mtime, Written(entry.path, prefix, start)))
    return Search([one for _, one in sorted(found)], None not in entries)


def run_file(files: Files) -> Optional[str]:
    """W&B's, of the newest run."""
    if not files.home or not os.path.isdir(f"{files.home}/work/wandb"):
        return None
    from ..wandb import runfile

    path = runfile.latest(f"{files.home}/work/wandb")
    with contextlib.suppress(OSError):
        if path and os.path.realpath(path).startswith(os.path.realpath(files.home) + "/"):
            return path if files.since <= os.path.getmtime(path) < files.until else None
    return None


def _prefix(folder: str) -> str:
    """Of a folder such as "val_20260101-1200", only the split says anything."""
    if not _NUMBERED_RUN.fullmatch(folder):
        return folder + "/"
    split = re.search(r"(?i)(?<![a-z])(train(ing)?|val(id(ation)?)?|test|eval)(?![a-z])", folder)
    return split.group() + "/" if split else ""


def _walk(home: str, room: int) -> "Iterator[Optional[os.DirEntry[str]]]":
    """The nearest first. It follows no link. None says that it has given up."""
    pending = [path for path in (f"{home}/output", f"{home}/work") if not os.path.islink(path)]
    for folder in pending:
        heartbeat.beat()
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                room -= 1
                if room < 0:
                    yield None
                    return
                if entry.is_dir(follow_symlinks=False):
                    pending += [] if entry.name in _NOT_OF_A_RUN else [entry.path]
                elif (entry.name == TABLE or _EVENTS in entry.name) and entry.is_file(follow_symlinks=False):
                    yield entry


def _own_start(files: Files, path: str, size: int) -> int:
    record = records.read_cache(files.inherited, _Inherited) if files.inherited else None
    before, checksum = record["tables"].get(path, (0, 0)) if record else (0, 0)
    return before if 0 < before < size and _checksum(path, before) == checksum else 0


def _checksum(path: str, size: int) -> int:
    """Of the last rows."""
    with open(path, "rb") as file:
        return zlib.crc32(file.read(size - file.seek(max(0, size - 65536))))


def _inherited_path(batch: Batch, job: int) -> str:
    return batch.path("facts", f"{job}.tables")
