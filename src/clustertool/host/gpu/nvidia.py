"""NVIDIA as a `Vendor`: ask nvidia-smi which GPUs there are and who uses them, whatever state the driver is in."""

import contextlib
import os
import re
import select
import signal
import socket
import subprocess
import time
import zlib
from typing import Dict, List, NamedTuple, Optional, Sequence, Tuple

from ..system import beacons, heartbeat, shell
from ..system.settings import Settings
from .cards import Card, CardKind, Inventory

NAME, TOOL, PCI_ID = "NVIDIA", "nvidia-smi", "0x10de"
DEVICE_FILES = "/dev/nvidia"
SERVICES = "nvidia-|nv-|dcgm"
VISIBLE = "CUDA_VISIBLE_DEVICES"
NUMBERING = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
BRANDS: Tuple[str, ...] = ("NVIDIA ", "GeForce ")

# The name comes last, since it may hold a comma.
FIELDS = ("index", "uuid", "memory.total", "memory.used", "utilization.gpu", "pstate", "compute_mode", "name")
_OPTIONAL = ("utilization.gpu", "pstate", "compute_mode")
_WSL_FOLDER = "/usr/lib/wsl/lib"
_UNIFIED_MEMORY = re.compile(r"\b(GB10|Thor|Orin|Tegra)\b")
_LOST = re.compile(r"Unable to determine the device handle|GPU is lost|fallen off the bus")
_BAD_ARGUMENT, _UNAVAILABLE, _NO_PERMISSION, _NO_DEVICES, _CORRUPT_INFOROM, _NOT_FOUND = 2, 3, 4, 6, 14, 127


class Output(NamedTuple):
    status: int
    text: str


class _Hung(Exception):
    pass


def discover(settings: Settings, environment: Dict[str, str]) -> Inventory:
    timeout = settings["query_timeout"]
    try:
        with _Caller(settings, environment, time.monotonic() + timeout) as caller:
            return _discover(caller)
    except _Hung:
        return Inventory([], f"nvidia-smi gave no answer within {timeout:g} s. The driver may need a reboot", True)


def container_flags(runtime: str, devices: List[str]) -> List[str]:
    if runtime == "docker":
        return [f'--gpus="device={",".join(devices)}"']
    return [f"--device=nvidia.com/gpu={one}" for one in devices] if runtime == "podman" else ["--nv"]


def parse(fields: Sequence[str], gpus: Output, apps: Output) -> Inventory:
    if gpus.status == _NOT_FOUND or (gpus.status in (0, _NO_DEVICES) and "No devices were found" in gpus.text):
        return Inventory([])
    pids: Dict[str, List[Optional[int]]] = {}
    for line in apps.text.splitlines():
        uuid, _, pid = line.partition(",")
        pids.setdefault(uuid.strip(), []).append(_number(pid))
    cards, remarks, faults = [], [], []
    for line in gpus.text.splitlines():
        values = [value.strip() for value in line.split(",", len(fields) - 1)]
        if len(values) == len(fields) and values[0].isdecimal():
            row = dict(zip(fields, values))
            cards.append(_card(row, tuple(pids.get(row["uuid"], ()))))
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


def _discover(caller: "_Caller") -> Inventory:
    fields = list(FIELDS)
    while True:
        gpus, apps = caller.run(
            f"--query-gpu={','.join(fields)} --format=csv,noheader,nounits",
            "--query-compute-apps=gpu_uuid,pid --format=csv,noheader,nounits",
        )
        unknown = [field for field in fields if field in _OPTIONAL and field in gpus.text]
        if gpus.status != _BAD_ARGUMENT or not unknown:
            break
        fields.remove(unknown[0])
    inventory = parse(fields, gpus, apps)
    if any(card.utilization is None for card in inventory.cards):
        return inventory._replace(cards=split_into_slices(inventory.cards, caller.run("-L")[0].text))
    return inventory


def _card(row: Dict[str, str], pids: Tuple[Optional[int], ...]) -> Card:
    total, used = _number(row["memory.total"]), _number(row["memory.used"])
    kind: CardKind = "whole"
    if total is None and _UNIFIED_MEMORY.search(row["name"]):
        total, kind = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20, "unified"
    mode = row.get("compute_mode", "").lower()
    if row["uuid"].startswith("[") or "Error" in row.get("pstate", "") or mode == "prohibited":
        kind = "doubtful"
    utilization = _number(row.get("utilization.gpu", ""))
    return Card(int(row["index"]), row["uuid"], row["name"], total, used, utilization, pids, kind, "exclusive" in mode)


def _number(text: str) -> Optional[int]:
    match = re.match(r"\s*(\d+)", text)
    return int(match.group(1)) if match else None


def _failure(status: int, lines: List[str]) -> str:
    said = f" ({lines[0][:200]})" if lines else ""
    return f"nvidia-smi failed with status {status}{said}. The driver needs repair or a reboot"


class _Caller:
    """Runs nvidia-smi against a deadline. On a wedged driver it cannot be killed, so each call inherits a lock."""

    def __init__(self, settings: Settings, environment: Dict[str, str], deadline: float) -> None:
        self._settings, self._environment, self._deadline = settings, environment, deadline
        self._program = settings["commands"].get(TOOL, TOOL)
        self._lock: Optional[socket.socket] = None

    def __enter__(self) -> "_Caller":
        program = zlib.crc32(os.fsencode(self._program))
        while True:
            self._lock = beacons.hold(f"nvidia-smi/{os.getuid()}/{program}")
            if self._lock:
                return self
            time.sleep(min(0.005, self._time_left()))

    def __exit__(self, *_: object) -> None:
        if self._lock:
            self._lock.close()

    def run(self, *queries: str) -> List[Output]:
        calls: List["subprocess.Popen[bytes]"] = []
        try:
            calls.extend(self._start(query) for query in queries)
            return [self._finish(call) for call in calls]
        finally:
            for call in calls:
                if call.returncode is None:
                    with contextlib.suppress(OSError):
                        os.killpg(call.pid, signal.SIGKILL)
                if call.stdout:
                    call.stdout.close()

    def _start(self, query: str) -> "subprocess.Popen[bytes]":
        assert self._lock
        lines = [*shell.preamble(self._settings, prefix=False), f'PATH="$PATH:{_WSL_FOLDER}"']
        lines.append(f"exec env {self._program} {query}")
        patience = int(self._time_left()) + 2
        return subprocess.Popen(
            shell.BASH,
            env=shell.bash_environment(lines, self._settings, self._environment),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=[self._lock.fileno()],
            start_new_session=True,
            preexec_fn=lambda: signal.alarm(patience),  # It ends even if we are killed first.
        )

    def _finish(self, call: "subprocess.Popen[bytes]") -> Output:
        assert call.stdout
        output = b""
        while True:
            if select.select([call.stdout], [], [], min(0.25, self._time_left()))[0]:
                more = os.read(call.stdout.fileno(), 65536)
                if not more:
                    break
                output += more
        while call.poll() is None:
            time.sleep(min(0.0005, self._time_left()))
        return Output(call.returncode, output.decode(errors="replace"))

    def _time_left(self) -> float:
        heartbeat.beat()
        left = self._deadline - time.monotonic()
        if left <= 0:
            raise _Hung
        return left
