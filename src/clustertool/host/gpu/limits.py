"""The limits that a user puts on all their work on one machine: `ct drain`, and `max_gpus`."""

import os

from ..state import records
from ..state.batch import file_name
from ..state.folder import StateFolder
from ..system.machine import Machine
from ..system.settings import Settings
from ..system.shapes import Annotated, Dict, List, Optional, TypedDict


class Drain(TypedDict):
    is_whole: bool
    gpus: List[int]
    faults: Annotated[Dict[str, str], dict]  # Those of them that a job found faulty, each with its id.


class _Cap(TypedDict):
    most: int
    batch: str  # The latest that was submitted with it.


def drain_of(folder: StateFolder, me: Machine) -> Drain:
    return records.read(_path(folder, me, "drain"), Drain) or Drain(is_whole=False, gpus=[], faults={})


def set_drain(folder: StateFolder, me: Machine, drain: Drain) -> None:
    faults = {gpu: job for gpu, job in drain["faults"].items() if int(gpu) in drain["gpus"]}
    _store(_path(folder, me, "drain"), Drain(is_whole=drain["is_whole"], gpus=drain["gpus"], faults=faults))


def note_cap(folder: StateFolder, me: Machine, most: Optional[int], batch_id: str) -> None:
    """A submit's `max_gpus` holds for earlier work too. One without it lifts it, once the work that had it is over."""
    path = _path(folder, me, "cap")
    if most is not None:
        _store(path, _Cap(most=most, batch=batch_id))
    elif not _cap(folder, me):
        records.discard(path)


def applied(folder: StateFolder, me: Machine, settings: Settings) -> Settings:
    """With the limits as they are now."""
    cap, drain = records.read_cache(_path(folder, me, "cap"), _Cap), drain_of(folder, me)
    return {**settings, "max_gpus": cap["most"] if cap else settings["max_gpus"], "drained": drain["gpus"]}


def at_submit(folder: StateFolder, me: Machine, settings: Settings) -> Settings:
    """As they will be once this work is stored."""
    cap = _cap(folder, me)
    most = settings["max_gpus"] if settings["max_gpus"] is not None or not cap else cap["most"]
    return {**applied(folder, me, settings), "max_gpus": most}


def _cap(folder: StateFolder, me: Machine) -> Optional[_Cap]:
    """Unless its work is over."""
    cap = records.read_cache(_path(folder, me, "cap"), _Cap)
    return cap if cap and os.path.exists(folder.path("active", cap["batch"])) else None


def _path(folder: StateFolder, me: Machine, kind: str) -> str:
    """Of the machines that share a folder, at most one has it on its own disk. That one may change its name."""
    return folder.path(f"{kind}.json" if me["own_disk"] else f"{kind}.{file_name(me['hostname'])}.json")


def _store(path: str, record: records.Stored) -> None:
    records.replace(path, record)
    records.sync(path)
