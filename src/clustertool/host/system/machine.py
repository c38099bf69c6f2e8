"""Tell this machine from the others that share its state folder."""

import os

from .shapes import TypedDict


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
        # Network file systems have no block device.
        "own_disk": os.major(os.stat(state_folder).st_dev) != 0,
    }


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
