"""Tell this machine from the others that share its state folder."""

import contextlib
import os

from .shapes import TypedDict

_LOCAL = ("ext2", "ext3", "ext4", "xfs", "f2fs", "jfs", "reiserfs", "bcachefs", "btrfs", "zfs")


class Machine(TypedDict):
    name: str
    hostname: str
    machine_id: str
    boot: str
    network: int
    own_disk: bool


def identify(name: str, state_folder: str) -> Machine:
    """`name` is what the laptop calls this host."""
    return {
        "name": name,
        "hostname": os.uname().nodename,
        "machine_id": _first_line("/etc/machine-id"),
        "boot": boot(),
        "network": os.stat("/proc/self/ns/net").st_ino,
        "own_disk": is_own_disk(os.stat(state_folder).st_dev, "/proc/self/mountinfo"),
    }


def is_own_disk(device: int, mounts: str) -> bool:
    """Only the known local kinds count. Lustre and others show a device number too."""
    with contextlib.suppress(OSError), open(mounts, errors="replace") as file:
        for words in (line.split() for line in file):
            if words[2] == f"{os.major(device)}:{os.minor(device)}":
                return os.major(device) != 0 and words[words.index("-") + 1] in _LOCAL
    return False


def boot() -> str:
    return _first_line("/proc/sys/kernel/random/boot_id")


def same(one: Machine, other: Machine) -> bool:
    """No one field will do: host names change and repeat, images share a machine id, and containers a boot id.

    In doubt the answer is no. That leaves a job unjudged, where a wrong yes could start it twice.
    """
    equal = {key for key, value in one.items() if value == other.get(key)}
    if equal >= {"boot", "network"} or equal >= {"hostname", "name"}:
        return True
    has_restarted = "boot" not in equal and one["own_disk"] and other["own_disk"]
    return bool(has_restarted and ("name" in equal or equal >= {"hostname", "machine_id"}))


def _first_line(path: str) -> str:
    try:
        with open(path, errors="replace") as file:
            return file.readline().strip()
    except OSError:
        return ""
