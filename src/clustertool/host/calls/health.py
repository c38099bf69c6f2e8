"""The facts about a host that `ct doctor` judges."""

import os
import platform

from ..files import store
from ..gpu import vendor
from ..state import bugs
from ..state.folder import has_lost_sources
from ..state.schema import Login, Notify
from ..system import logind, shell
from ..system.settings import Settings
from ..system.shapes import Dict, List, Optional, TypedDict
from .context import Context


class Health(TypedDict):
    python: str
    gpus: int
    gpu_error: Optional[str]
    gpu_maker: Optional[str]  # Of a card on the PCI bus.
    disks: Dict[str, Optional[int]]  # Free bytes, by path.
    state_dir: str
    shm: Optional[int]
    logout_ends_jobs: bool
    removes_ipc: bool
    lingers: bool


def latest_bug(context: Context) -> Optional[str]:
    return bugs.latest(context.folder)


def purged(context: Context) -> List[str]:
    """What unfinished work has lost, and cannot be sent again."""
    found = []
    for batch in context.active():
        snapshot = store.read_snapshot(context.folder, batch.request["snapshot"])
        if batch.request["snapshot"] and (not snapshot or store.missing(context.folder, snapshot)):
            found.append(f"{batch.id} has lost files of its frozen code, as after a scratch purge")
        elif has_lost_sources(context.folder.path("code", batch.request["code"])):
            found.append(f"{batch.id} has lost files of the ct that it was submitted with, as after a scratch purge")
    return found


def notify(context: Context, where: Notify, settings: Settings) -> Dict[str, Optional[str]]:
    """Send a test by each channel. Returns what went wrong with each."""
    from ..notify import channels, events

    login = Login(settings=settings, environment=shell.login_environment())
    return {channel: channels.send(where, channel, events.test(context.me["name"]), login) for channel in where}


def measure(context: Context, settings: Settings, project: str) -> Health:
    maker, policy = vendor.on_pci_bus(), logind.policy()
    inventory = vendor.discover(settings, shell.login_environment())
    project = shell.locate(project)
    while not os.path.exists(project):
        project = os.path.dirname(project)
    disks = {os.stat(path).st_dev: path for path in (project, context.folder.root)}
    return {
        "python": platform.python_version(),
        "gpus": len(inventory.cards),
        "gpu_error": inventory.error,
        "gpu_maker": maker.NAME if maker else None,
        "disks": {path: _free(path) for path in disks.values()},
        "state_dir": context.folder.root,
        "shm": _free("/dev/shm"),
        "logout_ends_jobs": logind.ends_jobs(),
        "removes_ipc": policy.removes_ipc,
        "lingers": policy.lingers,
    }


def _free(path: str) -> Optional[int]:
    """None where the file system does not count."""
    try:
        usage = os.statvfs(path)
    except OSError:
        return 0
    return usage.f_bavail * usage.f_frsize if usage.f_blocks else None
