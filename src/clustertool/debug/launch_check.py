"""Find what would stop the entries of a launch.json from working on this machine."""

import difflib
import os
import re
import shutil
import sys
from collections.abc import Iterator
from typing import NamedTuple

from ..config import jsonc
from ..config.jsonc import Node
from ..config.text import read_text
from .launch_file import entries_of
from .launch_keys import COMMON, CUDA_ADVICE, INSTEAD, KEYS, PLATFORMS

_TOOLKIT = "/usr/local/cuda/bin"
_PLATFORM = "osx" if sys.platform == "darwin" else "linux"
_CUDA_TYPES = ("cuda-gdb", "cuda-gdbserver")
_NATIVE_TYPES = ("cppdbg", *_CUDA_TYPES)
_DEBUGGERS = ("debuggerPath", "miDebuggerPath", "debugServerPath", "debugAdapterPath", "python", "pythonPath")
_COMMAND_LISTS = ("initCommands", "preRunCommands", "setupCommands", "customLaunchSetupCommands")
_VARIABLE = re.compile(r"\$\{([^}]*)\}")

_Keys = dict[str, Node]


class Finding(NamedTuple):
    line: int
    is_fault: bool
    text: str
    fix: str


def check(path: str) -> list[Finding]:
    """Faults and warnings, in line order."""
    root = jsonc.parse(read_text(path, path), path, as_vs_code=True)
    folder = os.path.dirname(os.path.abspath(path))
    workspace = os.path.dirname(folder) if os.path.basename(folder) == ".vscode" else folder
    findings = [finding for entry in entries_of(root, path) for finding in _check_entry(entry, workspace)]
    return sorted(findings, key=lambda finding: finding.line)


def _check_entry(entry: Node, workspace: str) -> Iterator[Finding]:
    keys = entry.value | _block(entry.value, _PLATFORM)
    kind, request = _text(keys, "type"), _text(keys, "request")
    if not kind:
        yield Finding(entry.line, True, "this configuration names no debugger", 'Set "type", as in "type": "debugpy".')
    elif kind in KEYS and request not in KEYS[kind]:
        text = f'{kind} has no request "{request}"' if request else "this configuration names no request"
        fix = 'Set "request" to ' + " or ".join(f'"{name}"' for name in KEYS[kind]) + "."
        yield Finding(keys.get("request", entry).line, True, text, fix)
    elif kind in KEYS:
        taken = KEYS[kind][request] + COMMON
        for block in (entry.value, *(_block(entry.value, platform) for platform in PLATFORMS)):
            yield from _check_keys(block, kind, request, taken)
        keys = {key: node for key, node in keys.items() if key in taken}
        if kind in _NATIVE_TYPES and request == "launch" and not _text(keys, "program"):
            fix = 'Set "program" to the path of the executable.'
            yield Finding(keys.get("program", entry).line, True, "this configuration names no program", fix)
    if kind == "cuda-gdbserver":
        keys.pop("miDebuggerPath", None)  # It takes the key, and ignores it.
    if kind in _CUDA_TYPES and not any(_text(keys, key) for key in _DEBUGGERS) and not _has_toolkit():
        fix = 'Install the CUDA toolkit or set "debuggerPath", unless this entry runs on another machine.'
        yield Finding(keys["type"].line, False, f"cuda-gdb is neither on PATH nor in {_TOOLKIT}", fix)
    yield from _check_paths(keys, kind, workspace)


def _text(keys: _Keys, key: str) -> str:
    value = keys[key].value if key in keys else ""
    return value if isinstance(value, str) else ""


def _block(keys: _Keys, key: str) -> _Keys:
    value = keys[key].value if key in keys else {}
    return value if isinstance(value, dict) else {}


def _has_toolkit() -> bool:
    return bool(shutil.which("cuda-gdb") or shutil.which("cuda-gdb", path=_TOOLKIT))


def _check_keys(block: _Keys, kind: str, request: str, taken: tuple[str, ...]) -> Iterator[Finding]:
    for key, node in block.items():
        breaks = list(_cuda_breaks(node)) if key in _COMMAND_LISTS else []
        if key in taken:
            yield from breaks
        else:
            fix = _key_fix(key, kind, taken) + "".join(f" Also, {one.text}. {one.fix}" for one in breaks)
            yield Finding(node.line, True, f'{kind} ({request}) does not take "{key}"', fix)


def _key_fix(key: str, kind: str, taken: tuple[str, ...]) -> str:
    if kind in _CUDA_TYPES and key in CUDA_ADVICE:
        return CUDA_ADVICE[key]
    for wrong, right, form in INSTEAD:
        if key == wrong and right in taken:
            return f'Use "{right}", {form}.'
    for request, keys in KEYS[kind].items():
        if key in keys:
            return f'Remove it: it belongs to "request": "{request}".'
    by_lower = {name.lower(): name for name in taken}
    nearest = difflib.get_close_matches(key.lower(), by_lower, n=1, cutoff=0.6)
    return f'Did you mean "{by_lower[nearest[0]]}"?' if nearest else "Remove it."


def _cuda_breaks(commands: Node) -> Iterator[Finding]:
    for item in commands.value if isinstance(commands.value, list) else []:
        command: Node = item.value["text"] if isinstance(item.value, dict) and "text" in item.value else item
        if isinstance(command.value, str) and (match := re.match(r"\s*cuda\s+break(?:\s+(.*)|$)", command.value)):
            fix = f'Write "break {match[1] or "NAME"}".'
            yield Finding(command.line, True, '"cuda break" is not a command', fix)


def _check_paths(keys: _Keys, kind: str, workspace: str) -> Iterator[Finding]:
    if "pipeTransport" in keys:
        return  # Its paths are those of the machine at the far end.
    is_remote = kind == "cuda-gdbserver" and _text(_block(keys, "target"), "host") not in ("", "localhost", "127.0.0.1")
    cwd = _expand(_text(keys, "cwd"), workspace)
    for key in ("program", *_DEBUGGERS) if is_remote else ("cwd", "program", *_DEBUGGERS):
        written = _text(keys, key)
        if key == "python" and key in keys and isinstance(keys[key].value, list) and keys[key].value:
            written = str(keys[key].value[0].value)
        path = _expand(written, workspace)
        if not path or (key == "program" and cwd is None and not os.path.isabs(path)):
            continue
        # Debuggers differ in where a relative path starts, so any of their choices will do.
        places = [os.path.join(workspace, path)]
        if key != "cwd":
            places.append(os.path.join(workspace, cwd or "", path))
        is_searched = os.sep not in path and (key in _DEBUGGERS or (key == "program" and kind not in KEYS))
        if is_searched and (found := shutil.which(path)):
            places.append(found)
        place, line = next(filter(os.path.exists, places), None), keys[key].line
        if place is None:
            yield _missing(keys, key, written, path if is_searched else places[0])
        elif key == "cwd" and not os.path.isdir(place):
            yield Finding(line, True, f'"cwd" is not a folder: {place}', "Name the folder that the program runs in.")
        elif key != "cwd" and kind in _NATIVE_TYPES and os.path.isdir(place):
            yield Finding(line, True, f'"{key}" is a folder: {place}', "Name the executable in it.")


def _missing(keys: _Keys, key: str, written: str, path: str) -> Finding:
    line, text = keys[key].line, f'"{key}" does not exist: {path}'
    for name in re.findall(r"\$\{env:([^}]*)\}", written):
        if name not in os.environ:
            return Finding(line, False, text, f"{name} is not set here. Check that it is set where VS Code starts.")
    if key in ("cwd", "program") and "preLaunchTask" in keys:
        return Finding(line, False, text, 'Check that the "preLaunchTask" makes it.')
    if not os.path.isabs(path):
        return Finding(line, True, f'"{key}" is not on PATH: {path}', "Install it, or give its full path.")
    action = {"cwd": "Create the folder", "program": "Build or create it"}.get(key, "Install it")
    return Finding(line, True, text, f"{_neighbour(path, key == 'cwd')}{action}, or correct the path.")


def _neighbour(path: str, is_folder: bool) -> str:
    folder, name = os.path.split(path.rstrip(os.sep))
    try:
        names = [one for one in os.listdir(folder) if os.path.isdir(os.path.join(folder, one)) == is_folder]
    except (OSError, ValueError):
        return ""
    return "".join(f'Did you mean "{one}"? ' for one in difflib.get_close_matches(name, names, n=1, cutoff=0.75))


def _expand(written: str, workspace: str) -> str | None:
    """None if the path has a variable that only VS Code can fill."""
    home = os.path.expanduser("~")
    values = {
        "workspaceFolder": workspace,
        "workspaceRoot": workspace,
        "workspaceFolderBasename": os.path.basename(workspace),
        "userHome": home,
        "pathSeparator": os.sep,
        "/": os.sep,
    }
    for name in _VARIABLE.findall(written):
        if name.startswith("env:"):
            values[name] = dict(os.environ).get(name.removeprefix("env:"), "")
        elif name not in values:
            return None
    return re.sub(r"^~(?=/|$)", lambda _: home, _VARIABLE.sub(lambda match: values[match[1]], written))
