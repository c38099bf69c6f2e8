"""NVIDIA as a `Vendor`: ask nvidia-smi which GPUs there are and who uses them, whatever state the driver is in."""

import os
import re
from typing import Dict, List, Optional, Sequence, Tuple

from ..system.settings import Settings
from .caller import NOT_FOUND, Caller, Hung, Output
from .cards import App, Card, CardKind, Inventory

NAME, TOOL = "NVIDIA", "nvidia-smi"
ON_PCI_BUS = "0x10de 0x03"
DEVICE_FILES = "/dev/nvidia"
SERVICES = "nvidia-|nv-|dcgm"
VISIBLE = "CUDA_VISIBLE_DEVICES"
BRANDS: Tuple[str, ...] = ("NVIDIA ", "GeForce ")

# The name comes last, since it may hold a comma.
FIELDS = ("index", "uuid", "memory.total", "memory.used", "utilization.gpu", "pstate", "compute_mode", "name")
_OPTIONAL = ("utilization.gpu", "pstate", "compute_mode")
_APPS = "--query-compute-apps=gpu_uuid,pid,used_memory,process_name --format=csv,noheader,nounits"
_WSL_FOLDER = "/usr/lib/wsl/lib"
_UNIFIED_MEMORY = re.compile(r"\b(GB10|Thor|Orin|Tegra)\b")
# Linux manages these cards' memory, and keeps pages there after a process has ended.
_KEEPS_PAGES = re.compile(r"\bG[HB][23]00\b")
_LOST = re.compile(r"Unable to determine the device handle|GPU is lost|fallen off the bus")
_BAD_ARGUMENT, _UNAVAILABLE, _NO_PERMISSION, _NO_DEVICES, _CORRUPT_INFOROM = 2, 3, 4, 6, 14


def discover(settings: Settings, environment: Dict[str, str]) -> Inventory:
    try:
        with Caller(TOOL, _WSL_FOLDER, settings, environment) as caller:
            return _discover(caller, settings.get("sampling") != "load")
    except Hung as error:
        advice = "`nvidia-persistenced` makes it quick. If it never answers, the driver needs a reboot"
        return Inventory([], f"{error}. {advice}", True)


def variables(devices: List[str]) -> Dict[str, str]:
    return {VISIBLE: ",".join(devices), "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}


def in_container(runtime: str, devices: List[str]) -> List[str]:
    return [str(at) for at in range(len(devices))] if runtime in ("podman", "docker") else devices


def container_flags(runtime: str, devices: List[str]) -> List[str]:
    if runtime == "docker":
        return [f'--gpus="device={",".join(devices)}"']
    return [f"--device=nvidia.com/gpu={one}" for one in devices] if runtime == "podman" else ["--nv"]


def parse(fields: Sequence[str], gpus: Output, apps: Output) -> Inventory:
    if gpus.status == NOT_FOUND or (gpus.status in (0, _NO_DEVICES) and "No devices were found" in gpus.text):
        return Inventory([])
    running: Dict[str, List[App]] = {}
    for line in apps.text.splitlines():
        uuid, pid, memory, name = [*line.split(",", 3), "", "", ""][:4]
        running.setdefault(uuid.strip(), []).append(App(_number(pid), name.strip(), _number(memory)))
    cards, remarks, faults = [], [], []
    for line in gpus.text.splitlines():
        values = [value.strip() for value in line.split(",", len(fields) - 1)]
        if len(values) == len(fields) and values[0].isdecimal():
            row = dict(zip(fields, values))
            cards.append(_card(row, tuple(running.get(row["uuid"], ()))))
            if "requires reset" in line:
                faults.append(f"GPU {values[0]} requires a reset")
        elif line.strip() and "infoROM" not in line:
            remarks.append(line.strip())
    faults += [line.strip() for line in (gpus.text + "\n" + apps.text).splitlines() if _LOST.search(line)]
    if faults:
        return Inventory(cards, f"a GPU is faulted ({faults[0][:200]}), so the host takes no GPU jobs. Reboot it")
    if gpus.status not in (0, _CORRUPT_INFOROM) or (remarks and not cards):
        return Inventory(cards, _failure(gpus.status, remarks))
    # Where processes cannot be listed, used memory still tells.
    if apps.status not in (0, _CORRUPT_INFOROM, _BAD_ARGUMENT, _UNAVAILABLE, _NO_PERMISSION):
        return Inventory(cards, _failure(apps.status, apps.text.strip().splitlines()))
    return Inventory(cards)


def split_into_slices(cards: List[Card], listing: str) -> List[Card]:
    """Replace each GPU in MIG mode by its slices, as `nvidia-smi -L` lists them."""
    slices: Dict[str, List[Tuple[str, str]]] = {}
    parent = ""
    for kind, profile, uuid in re.findall(r"(?m)^\s*(GPU|MIG) (\S+).*\(UUID: ([^)\s]+)\)", listing):
        if kind == "GPU":
            parent = uuid
        else:
            slices.setdefault(parent, []).append((profile, uuid))
    result = []
    for card in cards:
        for profile, uuid in slices.get(card.uuid, []):
            size = re.search(r"(\d+)gb", profile)
            total = int(size.group(1)) * 1024 if size else None
            result.append(card._replace(uuid=uuid, name=f"{card.name} MIG {profile}", total=total, kind="slice"))
        if card.uuid not in slices:
            result.append(card)
    return result


def _discover(caller: Caller, lists_apps: bool) -> Inventory:
    fields = list(FIELDS)
    while True:
        gpus, *more = caller.run(f"--query-gpu={','.join(fields)} --format=csv,noheader,nounits", *[_APPS] * lists_apps)
        unknown = [field for field in fields if field in _OPTIONAL and field in gpus.text]
        if gpus.status != _BAD_ARGUMENT or not unknown:
            break
        fields.remove(unknown[0])
    inventory = parse(fields, gpus, more[0] if more else Output(0, ""))
    if any(card.utilization is None for card in inventory.cards):
        return inventory._replace(cards=split_into_slices(inventory.cards, caller.run("-L")[0].text))
    return inventory


def _card(row: Dict[str, str], apps: Tuple[App, ...]) -> Card:
    total, used = _number(row["memory.total"]), _number(row["memory.used"])
    kind: CardKind = "whole"
    if total is None and _UNIFIED_MEMORY.search(row["name"]):
        total, kind = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20, "unified"
    if _KEEPS_PAGES.search(row["name"]):
        kind = "unified"
    mode = row.get("compute_mode", "").lower()
    if row["uuid"].startswith("[") or "Error" in row.get("pstate", "") or mode == "prohibited":
        kind = "doubtful"
    utilization = _number(row.get("utilization.gpu", ""))
    return Card(int(row["index"]), row["uuid"], row["name"], total, used, utilization, apps, kind, "exclusive" in mode)


def _number(text: str) -> Optional[int]:
    match = re.match(r"\s*(\d+)", text)
    return int(match.group(1)) if match else None


def _failure(status: int, lines: List[str]) -> str:
    said = f" ({lines[0][:200]})" if lines else ""
    return f"nvidia-smi failed with status {status}{said}. The driver needs repair or a reboot"
