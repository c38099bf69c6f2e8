"""Take in new work. `stage` stores it on every host first; nothing starts until `commit` brings the deal."""

import errno
import os
import re
import shlex
import subprocess
import time

from .. import VERSION
from ..daemon import admission
from ..files import additions, placed, store, uploads
from ..files.store import Snapshot
from ..gpu import limits
from ..job import daemons, screens, surroundings
from ..peers import contacts
from ..software import environments
from ..state import records
from ..state.batch import Batch, file_name, submitter_beacon
from ..state.folder import remove_tree
from ..state.records import Refusal
from ..state.schema import CancelClaim, Contact, Deal, Login, Member, Request
from ..system import beacons, heartbeat, logind, shell
from ..system.settings import Settings
from ..system.shapes import Dict, List, Optional, TypedDict
from .context import Context

_SCREEN_SECONDS = 30.0
_MOST_HASHED = 256 << 20


class Checked(TypedDict):
    absent: List[str]
    folders: List[str]
    compared: Dict[str, Optional[str]]  # As `_compare` says.
    free_bytes: int
    ends_jobs: bool  # At logout.
    lingers: bool
    unknown_python: Optional[str]  # Only if the host surely lacks it.
    unknown_program: Optional[str]


class Offered(TypedDict):
    missing: List[str]  # The keys of the files to send.
    copied: List[str]  # What else ct has ever copied to the project folder.


class NewMember(TypedDict):
    """The laptop's part of a `Member`. `project` is a place, as for `shell.locate`."""

    name: str
    project: str
    is_laptop: bool
    settings: Settings
    deleted: List[str]


class Staged(additions.Surprises):
    deleted: List[str]  # Those that are still here.
    contact: Optional[Contact]


class Screen(TypedDict):
    problem: Optional[str]


def check(
    context: Context,
    project: str,
    settings: Settings,
    paths: List[str],
    program: Optional[str],
    files: Dict[str, Optional[List[int]]],
    brings_software: bool,
) -> Checked:
    """Which of these project paths the host lacks, which are folders, and whether it surely lacks the program.

    `files` has the size and mtime of the laptop's, to compare with those here.
    """
    project = shell.locate(project)
    # At run time, bash would quote the broken text in the log, secrets and all.
    if settings["envs"]:
        text = os.fsencode(settings["envs"] + "\n:")
        if subprocess.run(["bash", "--norc", "-n"], input=text, stderr=subprocess.DEVNULL).returncode:
            raise Refusal('its "envs" entry is not valid bash. Put quotes around values that hold ( ) or such')
    reply: Checked = {
        "absent": [path for path in paths if not os.path.exists(os.path.join(project, path))],
        "folders": [path for path in paths if os.path.isdir(os.path.join(project, path))],
        "compared": {path: _compare(os.path.join(project, os.path.expanduser(path)), files[path]) for path in files},
        "free_bytes": context.folder.free_bytes(),
        "ends_jobs": logind.ends_jobs(),
        "lingers": logind.policy().lingers,
        "unknown_python": None,
        "unknown_program": None,
    }
    # Only running `prepare`, `prefix_command` or modules would tell what they provide.
    if brings_software or settings["prepare"] or settings["prefix_command"] or settings["modules"]:
        return reply
    member = Login(settings=settings, environment=shell.login_environment())
    python, leading = surroundings.interpreter(member, project)

    def exists(word: str) -> bool:
        mapped = shlex.split(settings["commands"].get(word, ""))[:1]
        if mapped and re.fullmatch(r"[\w.+-]+", mapped[0]):
            word = mapped[0]
        lines = [*shell.preamble(settings), f'PATH={shlex.quote(leading or "")}:"$PATH"' if leading else ""]
        environment = shell.bash_environment([*lines, f"type -- {shlex.quote(word)}"], settings, member["environment"])
        null = subprocess.DEVNULL
        return subprocess.call(shell.BASH, env=environment, stdin=null, stdout=null, stderr=null) == 0

    # A relative path may be one of the files to send.
    if settings["python"] and not python[0].startswith(os.path.realpath(project) + "/") and not exists(python[0]):
        reply["unknown_python"] = python[0]
    elif program and program not in ("python", "${interpreter}") and not exists(program):
        reply["unknown_program"] = program
    return reply


def offer(context: Context, name: str, snapshot: Snapshot, project: str) -> Offered:
    context.unlock_store()
    context.store_lock = store.lock(context.folder, exclusive=False)
    if not os.path.exists(store.snapshot_path(context.folder, name)):
        records.publish(store.snapshot_path(context.folder, name), snapshot)
    copied = set(uploads.ever_in(context.folder, shell.locate(project))) - set(store.contents(snapshot))
    return {
        "missing": store.missing(context.folder, snapshot, is_on_scratch="/./" in project),
        "copied": sorted(copied),
    }


def stage(context: Context, request: Request, member: NewMember, is_watcher: bool = False) -> Staged:
    if not is_watcher and context.folder.free_bytes() < admission.bytes_needed(request):
        raise OSError(errno.ENOSPC, "too little is left for a job's folder")
    path = context.folder.path("batches", request["id"])
    for name in ("records", "members"):
        os.makedirs(os.path.join(path, name), exist_ok=True)
    umask = os.umask(0o077)
    os.umask(umask)
    member["project"] = shell.locate(member["project"])
    member["deleted"] = additions.still_there(member["project"], member["deleted"])
    stored = Member(
        **member,
        machine=context.me,
        environment=shell.login_environment(),
        umask=umask,
        platform=environments.this_platform(),
    )
    records.publish(os.path.join(path, "members", file_name(member["name"]) + ".json"), stored)
    # Linking to this takes no space, so `stop` works on a full disk.
    stop = CancelClaim(
        kind="cancel", state="stopped", reason="stopped before it started", ending="requested", why_over=None
    )
    records.publish(os.path.join(path, "stop.json"), stop)
    context.submitting = beacons.hold(submitter_beacon(request["id"]))
    records.publish(os.path.join(path, "request.json"), request)
    for after in (one for one in request["parents"] if one["is_here"] and not one["is_met"]):
        # The parent must stay in this folder, where its files and its end can be seen.
        Batch(context.folder, after["batch"]).pin(request["id"])
    if not request["slurm"] and not is_watcher:
        limits.note_cap(context.folder, context.me, member["settings"]["max_gpus"], request["id"])
    for folder in (os.path.join(path, "members"), path, context.folder.path("batches")):
        records.sync(folder)
    context.unlock_store()
    snapshot = store.read_snapshot(context.folder, request["snapshot"])
    found = additions.surprises(stored, snapshot) if snapshot else additions.Surprises(shared=[], code=[], unlisted=[])
    contact = contacts.own(context.folder, VERSION) if request["secret"] else None
    return Staged(**found, deleted=member["deleted"], contact=contact)


def commit(
    context: Context, batch_id: str, deal: Deal, start: bool, places: Optional[Dict[str, Contact]] = None
) -> None:
    batch = context.batch(batch_id)
    batch.activate()
    records.publish(batch.path("deal.json"), deal)
    records.sync(batch.path())
    context.submitting = None
    if start:
        context.wake(batch)
    if places:
        batch.refresh()
        contacts.learn(batch, places)
        batch.share()
        daemons.keep_courier(batch, context.me["name"], has_news=True)


def await_screen(context: Context, batch_id: str, job: int) -> Screen:
    """Returns once `screen -r` would find the job, or else why it would not."""
    deadline = time.monotonic() + _SCREEN_SECONDS
    while True:
        heartbeat.beat()
        batch = context.batch(batch_id)
        row = batch.ledger.row(job)
        if os.path.exists(screens.status_path(batch, job, 1)):
            return {"problem": None}
        if row is None or row["state"] not in ("queued", "running"):
            return {"problem": f"screen did not start ({row and row.get('reason')})"}
        if time.monotonic() > deadline:
            return {"problem": f"screen has not started yet. See `ct ps {batch_id}`"}
        time.sleep(0.02)


def abandon(context: Context, batch_id: str) -> None:
    """Undo a `stage` that no deal will follow."""
    remove_tree(context.folder.path("batches", batch_id))


def _compare(path: str, theirs: Optional[List[int]]) -> Optional[str]:
    """`same`, `differs`, `unsure`, or else a hash to compare. None if there is no such file."""
    if not os.path.isfile(path):
        return None
    size, mtime = placed.stamp(os.stat(path))
    if not theirs or size != theirs[0]:
        return "differs"
    if size <= _MOST_HASHED and (size < 1 << 20 or mtime != theirs[1]) and os.access(path, os.R_OK):
        return store.hash_of_file(path)
    return "same" if mtime // 10**9 == theirs[1] // 10**9 else "unsure"
