"""Where built environments lie, and whether a batch has those that it needs. Below `environments/`:

NAME.json       says which folder is the environment. It is written last, so half a build passes for nothing
NAME.TOKEN/     a build. It is never moved or changed, since an environment holds its own path
NAME.lock       held during a build
NAME.packages/  what the laptop has fetched for a host with no network
"""

import fcntl
import glob
import os
import re
import shlex
import zlib
from operator import itemgetter
from typing import BinaryIO, Dict, List, Optional, Set

from ..state import records
from ..state.batch import Batch, file_name
from ..state.folder import StateFolder
from ..state.records import Refusal
from ..state.schema import Code, Environment, Member
from ..system.settings import Settings
from ..system.shapes import TypedDict


class Built(TypedDict):
    folder: str


class Kept(TypedDict):
    """In a batch's `snapshots/`."""

    at: float
    code: Code


def libc() -> str:
    """Such as "glibc 2.36"."""
    try:
        return os.confstr("CS_GNU_LIBC_VERSION") or "musl"
    except (OSError, ValueError):
        return "musl"


def this_platform() -> str:
    """Hosts that share a home share an environment only if this is the same."""
    return " ".join([os.uname().machine, libc(), os.path.realpath("/usr/bin/python3")])


def name_of(environment: Environment, host_platform: str, settings: Settings) -> str:
    rest = repr([host_platform, settings["python"], settings["modules"], settings["path"], *index_settings(settings)])
    return f"{environment['key']}-{zlib.crc32(rest.encode()):08x}"


def index_settings(settings: Settings) -> List[str]:
    """The assignments in the config's `envs` that may decide which packages are installed."""
    from . import requirements

    text = requirements.without_passwords(settings["envs"] or "")
    return re.findall(r"""\b(?:UV|PIP|CONDA|MAMBA)_(?!\w*(?:PASSWORD|TOKEN)=)\w+=(?:"[^"]*"|'[^']*'|\S*)""", text)


def name_for(batch: Batch, member: Member) -> Optional[str]:
    environment = batch.request["environment"]
    return name_of(environment, member["platform"], member["settings"]) if environment else None


def path(folder: StateFolder, name: str) -> str:
    return folder.path("environments", name)


def find(folder: StateFolder, name: str) -> Optional[str]:
    record = records.read_cache(path(folder, name + ".json"), Built)
    home = path(folder, record["folder"]) if record else None
    # The Python that it was built on may be gone. A conda file need not list one.
    is_fit = home and os.path.exists(home + "/bin" + "/python" * os.path.lexists(home + "/bin/python"))
    return home if is_fit else None


def lacking(batch: Batch, member: Member) -> List[Batch]:
    """A view of the batch for each environment that is yet to be built here."""
    if not batch.request["environment"]:
        return []
    views = _views(batch, member, only_waiting=True)
    return [view for name, view in views.items() if not find(batch.folder, name)]


def obstacle(batch: Batch, member: Member) -> Optional[str]:
    environment = next((one.request["environment"] for one in lacking(batch, member)), None)
    if environment is None:
        return None
    return f"building its environment from {environment['file']}. `ct logs {batch.job_id(1)}` shows how far"


def log_path(batch: Batch, member: Member) -> str:
    return batch.path(f"environment.{file_name(member['name'])}.log")


def equipped(batch: Batch, member: Member) -> Member:
    """With the environment's Python as the job's."""
    name = name_for(batch, member)
    if name is None:
        return member
    home = find(batch.folder, name)
    if home is None:
        raise Refusal(f"its environment is gone. `ct retry {batch.id}` builds it again")
    return {**member, "settings": {**member["settings"], "python": shlex.quote(home + "/bin/python")}}


def activation(batch: Batch, member: Member) -> List[str]:
    """Bash, for an `equipped` member. `uv run` then takes this environment as it is."""
    environment = batch.request["environment"]
    if environment is None:
        return []
    home = 'ct_home=$(dirname "$(dirname ' + f'{member["settings"]["python"]})")'
    if environment["kind"] != "conda":
        return [home, 'export VIRTUAL_ENV="$ct_home" UV_PROJECT_ENVIRONMENT="$ct_home" UV_NO_SYNC=1']
    scripts = 'for ct_one in "$ct_home"/etc/conda/activate.d/*.sh; do [ ! -e "$ct_one" ] || . "$ct_one"; done'
    return [home, 'export CONDA_PREFIX="$ct_home" PYTHONNOUSERSITE=1', scripts]


def try_lock(folder: StateFolder, name: str) -> Optional[BinaryIO]:
    os.makedirs(path(folder, ""), exist_ok=True)
    file = open(path(folder, name + ".lock"), "a+b")  # noqa: SIM115
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        return None
    except OSError:
        pass  # With no locks, two builds may run side by side, and the first to end counts.
    return file


def names_used(batch: Batch) -> Set[str]:
    """Ended jobs count too, since they may be retried."""
    if not batch.request["environment"]:
        return set()
    batch.refresh()
    return {name for member in batch.members() for name in _views(batch, member, only_waiting=False)}


def sweep_up(folder: StateFolder, used: Set[str]) -> None:
    """Move all others, and what killed builds have left, to the trash. The caller holds the store's lock alone."""
    entries = [os.path.basename(one) for one in glob.glob(glob.escape(path(folder, "")) + "*")]
    for name in {one.partition(".")[0] for one in entries} - ({"cache"} if used else set()):
        lock = try_lock(folder, name)
        if lock is None:
            continue
        with lock:
            home = find(folder, name) if name in used else None
            kept = [f"{name}.lock", f"{name}.json", os.path.basename(home or f"{name}.packages")] * (name in used)
            own = sorted({f"{name}.lock", *(one for one in entries if one.partition(".")[0] == name)} - set(kept))
            for entry in sorted(own, key=lambda one: not one.endswith(".json")):
                os.rename(path(folder, entry), folder.path("trash", records.token()))


def _views(batch: Batch, member: Member, only_waiting: bool) -> Dict[str, Batch]:
    views = [batch]
    if os.path.isdir(batch.path("snapshots")):  # `retry --new-code` may have brought another file.
        rows = list(batch.ledger.queue() if only_waiting else [*batch.ledger.rows.values(), *batch.ledger.queue()])
        changes = {repr(row.get("changes", {}).get("code")): row.get("changes") for row in rows}
        views = [batch.with_changes(one) for one in changes.values()]
        if batch.deal and batch.deal["is_gang"]:  # A guest has no row.
            found = (
                records.read_cache(batch.path("snapshots", one), Kept) for one in os.listdir(batch.path("snapshots"))
            )
            kept = [
                batch.with_changes({"code": one["code"]}) for one in sorted(filter(None, found), key=itemgetter("at"))
            ]
            views += kept[-1:] if only_waiting else [batch, *kept]
    return {str(name_for(view, member)): view for view in views}
