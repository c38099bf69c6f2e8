"""The facts about a host that `ct doctor` judges."""

import os
import platform
from typing import Optional

from ..gpu import nvidia
from ..state.records import Record
from ..system import logind, shell
from .context import Context


def measure(context: Context, settings: Record, project: str) -> Record:
    inventory = nvidia.discover(settings, shell.login_environment())
    project = shell.locate(project)
    while not os.path.exists(project):
        project = os.path.dirname(project)
    disks = {os.stat(path).st_dev: path for path in (project, context.folder.root)}
    return {
        "python": platform.python_version(),
        "gpus": len(inventory.cards),
        "gpu_error": inventory.error,
        "has_gpu_device": _has_nvidia_card(),
        "disks": {path: _free(path) for path in disks.values()},
        "state_dir": context.folder.root,
        "shm": _free("/dev/shm"),
        "logind": dict(logind.policy()._asdict(), ends_jobs=logind.ends_jobs()),
    }


def _free(path: str) -> Optional[int]:
    """None where the file system does not count."""
    try:
        usage = os.statvfs(path)
    except OSError:
        return 0
    return usage.f_bavail * usage.f_frsize if usage.f_blocks else None


def _has_nvidia_card() -> bool:
    """As the PCI bus tells, with no driver."""
    root = "/sys/bus/pci/devices"
    for name in os.listdir(root) if os.path.isdir(root) else []:
        with open(f"{root}/{name}/vendor") as vendor, open(f"{root}/{name}/class") as kind:
            if vendor.read().strip() == "0x10de" and kind.read().startswith("0x03"):
                return True
    return False
