"""AMD as a `Vendor`: ask amd-smi, or else the older rocm-smi. Their JSON differs from one ROCm to the next."""

import contextlib
import json
import os
import re
from typing import Any, Dict, List, Optional, Tuple

from ..system import shell
from ..system.settings import Settings
from .caller import Caller, Hung, Output
from .cards import App, Card, Inventory

NAME, TOOL = "AMD", "amd-smi"
ON_PCI_BUS = "0x1002 0x(0380|12)"  # Accelerators. Many a machine has an AMD chip just for its screen.
DEVICE_FILES = "/dev/kfd"
SERVICES = "rdcd|amd-"
VISIBLE = "ROCR_VISIBLE_DEVICES"
BRANDS: Tuple[str, ...] = ("AMD ", "Instinct ", "Radeon ")

_OLDER_TOOL, _FOLDER = "rocm-smi", "/opt/rocm/bin"
_NO_DRIVER = re.compile(r"(?i)driver.{0,20}not (loaded|initiali[sz]ed)|unable to (get|detect).{0,20}(devices|GPU)")
_MIB = {"B": 2**-20, "KB": 2**-10, "MB": 1, "GB": 2**10}


def discover(settings: Settings, environment: Dict[str, str]) -> Inventory:
    folders = [*shell.search_path(settings, environment).split(os.pathsep), _FOLDER]
    for tool, ask in ((TOOL, _ask), (_OLDER_TOOL, _ask_older)):
        if tool in settings["commands"] or any(os.path.exists(f"{folder}/{tool}") for folder in folders):
            try:
                with Caller(tool, _FOLDER, settings, environment) as caller:
                    return ask(caller)
            except Hung as error:
                return Inventory([], f"{error}. If it never answers, the driver needs a reboot", True)
    return Inventory([])


def variables(devices: List[str]) -> Dict[str, str]:
    """The other two count within what the first leaves."""
    within = ",".join(map(str, range(len(devices))))
    return {VISIBLE: ",".join(devices), "HIP_VISIBLE_DEVICES": within, "CUDA_VISIBLE_DEVICES": within}


def in_container(runtime: str, devices: List[str]) -> List[str]:
    return devices


def container_flags(runtime: str, devices: List[str]) -> List[str]:
    if runtime not in ("podman", "docker"):
        return ["--rocm"]
    return ["--device=/dev/kfd", "--device=/dev/dri", *["--group-add=keep-groups"] * (runtime == "podman")]


def parse(listing: Output, static: Output, metric: Output, process: Output) -> Inventory:
    listed, facts, loads, users = (_by_gpu(one.text) for one in (listing, static, metric, process))
    if not listed or not loads:
        return _without_cards(TOOL, metric if listed else listing)
    # The runtime counts in the order of the kernel's nodes, and amd-smi in that of the bus.
    nodes = sorted(row["node_id"] for row in listed.values() if isinstance(row.get("node_id"), int))
    names = [str(row.get("hip_uuid")) for row in listed.values()]
    cards = []
    for number, row in sorted(listed.items()):
        place = nodes.index(row["node_id"]) if len(nodes) == len(listed) else number
        load = loads.get(number)
        found = [
            one.get("process_info") for one in _at(users.get(number), "process_list") or [] if isinstance(one, dict)
        ]
        apps = tuple(
            App(_number(one.get("pid")), str(one.get("name")), _number(_at(one, "memory_usage", "vram_mem"), "B"))
            for one in [*found, _at(users.get(number), "process_info")]
            if isinstance(one, dict)
        )
        usage = _at(load, "usage", "gfx_activity")
        card = Card(
            number,
            f"AMD-{row.get('bdf', number)}-{_number(row.get('partition_id')) or 0}",
            str(_at(facts.get(number), "asic", "market_name") or "AMD GPU"),
            _number(_at(load, "mem_usage", "total_vram")),
            _number(_at(load, "mem_usage", "used_vram")),
            _number(_at(load, "usage", "gfx_usage") if usage is None else usage),
            apps,
        )
        cards.append(card._replace(vendor=NAME, alias=_unique(str(row.get("hip_uuid")), names) or str(place)))
    return Inventory(cards)


def parse_older(output: Output) -> Inventory:
    """It does not say which GPU a process is on, so only memory makes one busy."""
    found = _json(output.text)
    rows = {int(key[4:]): row for key, row in (found if isinstance(found, dict) else {}).items() if _is_card(key, row)}
    ids = {number: re.fullmatch(r"0x([0-9a-fA-F]+)", str(row.get("Unique ID"))) for number, row in rows.items()}
    names = {number: f"GPU-{int(match.group(1), 16):016x}" if match else "" for number, match in ids.items()}
    cards = [
        Card(
            number,
            f"AMD-card{number}",
            str(row.get("Card Series") or row.get("Card series") or "AMD GPU"),
            _number(row.get("VRAM Total Memory (B)"), "B"),
            _number(row.get("VRAM Total Used Memory (B)"), "B"),
            _number(row.get("GPU use (%)")),
            vendor=NAME,
            alias=_unique(names[number], list(names.values())),
        )
        for number, row in sorted(rows.items())
    ]
    return Inventory(cards) if cards else _without_cards(_OLDER_TOOL, output)


def _ask(caller: Caller) -> Inventory:
    queries = ("list -e", "list", "static -a", "metric -m -u", "process")
    fuller, listing, *others = caller.run(*(f"{query} --json" for query in queries))
    return parse(fuller if _by_gpu(fuller.text) else listing, *others)


def _ask_older(caller: Caller) -> Inventory:
    return parse_older(caller.run("--showuniqueid --showproductname --showmeminfo vram --showuse --json")[0])


def _without_cards(tool: str, output: Output) -> Inventory:
    if _NO_DRIVER.search(output.text) or (not output.status and not _json(output.text)):
        return Inventory([])
    said = "".join(output.text.strip().splitlines()[-1:])[:200]
    advice = "Check that you are in the groups render and video, and that the driver works"
    return Inventory([], f"{tool} lists no GPU, with status {output.status} ({said}). {advice}")


def _unique(name: str, names: List[str]) -> Optional[str]:
    """The partitions of one GPU share theirs."""
    return name if re.fullmatch(r"GPU-(?!0+$)[0-9a-f]{16}", name) and names.count(name) == 1 else None


def _is_card(key: str, row: object) -> bool:
    return bool(re.fullmatch(r"card[0-9]{1,4}", key)) and isinstance(row, dict)


def _json(text: str) -> Any:
    """Warnings may come before it."""
    for start in re.finditer(r"(?m)^[\[{]", text):
        with contextlib.suppress(ValueError):
            return json.JSONDecoder().raw_decode(text, start.start())[0]
    return None


def _by_gpu(text: str) -> Dict[int, Dict[str, Any]]:
    found = _json(text)
    found = found.get("gpu_data", [found]) if isinstance(found, dict) else found
    rows = (row for row in found if isinstance(row, dict)) if isinstance(found, list) else ()
    return {row["gpu"]: row for row in rows if isinstance(row.get("gpu"), int)}


def _at(value: Any, *keys: str) -> Any:
    """Any part may be "N/A"."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return None if value == "N/A" else value


def _number(value: Any, unit: str = "") -> Optional[int]:
    """An amount of memory comes in MiB."""
    text = f"{value.get('value')} {value.get('unit', unit)}" if isinstance(value, dict) else str(value)
    match = re.match(r"([0-9]{1,18})(?:\.[0-9]*)? *([KMG]?B)?", text)
    return int(int(match.group(1)) * _MIB.get(match.group(2) or unit, 1)) if match else None
