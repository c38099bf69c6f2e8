"""The folders in which the wandb client keeps its runs."""

import base64
import contextlib
import glob
import hashlib
import os
import re
from typing import Set

from ..files import placed
from ..job import one_off, wandb_trials
from ..state import trial
from ..state.batch import Batch, Gone
from ..state.folder import remove_tree
from ..state.records import Refusal
from ..state.schema import Command
from ..system import heartbeat, shell
from ..system.settings import Settings
from ..system.shapes import Dict, List, Optional, TypedDict
from ..wandb import runfile
from .context import Context

# The client writes these itself, from what the run's file holds.
_DERIVED = re.compile(
    r"config\.yaml|output\.log|requirements\.txt|conda-environment\.yaml|diff.*\.patch|wandb-.*\.jsonl?"
)
_SYNC_SECONDS = 3600


class RunFolder(runfile.Progress):
    id: str
    path: str  # Of the run's file.
    is_live: bool
    is_marked: bool  # As synced.
    is_offline: bool
    own_files: Dict[str, int]  # The sizes of those that the program saved.
    stamp: List[int]  # The size of all files, and the time of the last change.


class Listing(TypedDict):
    runs: List[RunFolder]


class Checkpoints(TypedDict):
    saved: Dict[str, float]  # When, by run.
    live: List[str]  # The runs that are alive, or about to be.


class Uploaded(TypedDict):
    said: str


class Differing(TypedDict):
    names: List[str]


def listing(context: Context, project: str, folder: Optional[str], batch_id: Optional[str] = None) -> Listing:
    """The runs in a folder of the project, or else those that a batch's jobs wrote."""
    project = shell.locate(project)
    paths = _in_folder(os.path.join(project, os.path.expanduser(folder))) if folder else []
    with contextlib.suppress(Gone):
        if batch_id:
            batch = Batch(context.folder, batch_id)
            found = placed.walk(batch.path("jobs")) if batch.request["snapshot"] else ()
            paths = [batch.path("jobs", name) for name, _ in found if re.search(r"run-[^/]*/run-[^/]*\.wandb$", name)]
    runs, live = [], _live(context)
    for path in paths:
        with contextlib.suppress(OSError):
            runs.append(_describe(path, live))
    return {"runs": runs}


def checkpoints(context: Context, project: str, pattern: str, runs: List[str]) -> Checkpoints:
    found = {}
    for run in runs:
        heartbeat.beat()
        path = wandb_trials.checkpoint(shell.locate(project), pattern, run)
        found.update({run: os.path.getmtime(path)} if path else {})
    return {"saved": found, "live": sorted(_live(context).intersection(runs))}


def upload(context: Context, project: str, settings: Settings, variables: Dict[str, str], words: List[str]) -> Uploaded:
    command = Command(argv=["wandb", "sync", "--include-online", *words])
    variables = dict(variables, WANDB_MODE="online", WANDB_X_GRAPHQL_RETRY_MAX="3")
    status, text = one_off.run(settings, shell.locate(project), command, variables, _SYNC_SECONDS)
    lines = [line for line in text.splitlines() if line.strip()]
    return {"said": "`wandb sync` did not end" if status is None else "".join(lines[-1:])[:300]}


def differing(context: Context, path: str, digests: Dict[str, Optional[str]]) -> Differing:
    """The run's files whose MD5, in base64 or hex, is not the server's."""
    names = []
    for name, theirs in digests.items():
        digest = hashlib.md5()
        with open(os.path.join(os.path.dirname(path), "files", name), "rb") as file:
            for block in iter(lambda: file.read(1 << 20), b""):
                heartbeat.beat()
                digest.update(block)
        names += [name] * (theirs not in (digest.hexdigest(), base64.b64encode(digest.digest()).decode()))
    return {"names": names}


def remove(context: Context, path: str, stamp: List[int]) -> None:
    """`path` is the run's file, and `stamp` is from the listing."""
    if not os.path.exists(path):  # A host that shares the folder was quicker.
        return
    if _describe(path, set())["stamp"] != stamp:
        raise Refusal("it has changed meanwhile")
    folder = os.path.dirname(path)
    remove_tree(folder)
    for name in ("latest-run", "debug.log", "debug-internal.log"):
        link = os.path.join(os.path.dirname(folder), name)
        if os.path.islink(link) and not os.path.exists(link):
            os.unlink(link)


def _in_folder(folder: str) -> List[str]:
    """WANDB_DIR names the folder above `wandb`, and users name either."""
    found = (glob.glob(os.path.join(glob.escape(folder), below, "*run-*", "run-*.wandb")) for below in ("", "wandb"))
    return sorted(path for paths in found for path in paths if not os.path.islink(os.path.dirname(path)))


def _describe(path: str, live: Set[str]) -> RunFolder:
    folder, run = os.path.dirname(path), os.path.basename(path)[len("run-") : -len(".wandb")]
    files = [(name, status) for name, status in placed.walk(folder) if not os.path.islink(os.path.join(folder, name))]
    below = ((name[len("files/") :], status.st_size) for name, status in files if name.startswith("files/"))
    return RunFolder(
        **runfile.describe(path),
        id=run,
        path=path,
        is_live=run in live,
        is_marked=os.path.exists(path + ".synced"),
        is_offline=os.path.basename(folder).startswith("offline-"),
        own_files={name: size for name, size in below if not _DERIVED.fullmatch(name)},
        stamp=[sum(status.st_size for _, status in files), max(status.st_mtime_ns for _, status in files)],
    )


def _live(context: Context) -> Set[str]:
    """The runs whose file a process has open, and those of ct's waiting or running jobs, perhaps on other nodes."""
    found = set()
    for link in glob.glob("/proc/[0-9]*/fd/*"):
        with contextlib.suppress(OSError):
            found.update(re.findall(r"/run-([^/]*)\.wandb$", os.readlink(link)))
    for batch in context.active():
        if not batch.request["wandb"]:
            continue
        runs = batch.request["wandb"]["runs"]
        for job in batch.ledger.open_jobs | (batch.ledger.fresh if runs else set()):
            found.add(runs[job - 1]["run"] if runs else trial.read(batch.job_path(job)).get("run", ""))
    return found
