"""What systemd-logind does to a user's processes and shared memory when their last login ends."""

import glob
import os
import pwd
import re
import subprocess
from typing import Dict, List, NamedTuple

_ROOTS = ("/usr/lib", "/usr/local/lib", "/run", "/etc")  # The weakest first.
_IN_A_SCOPE = ["systemd-run", "--user", "--scope", "--quiet", "--collect", "--"]


class Policy(NamedTuple):
    kills: bool
    removes_ipc: bool
    lingers: bool


def policy() -> Policy:
    try:
        user = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        user = str(os.getuid())
    main = [f"{root}/systemd/logind.conf" for root in _ROOTS if os.path.exists(f"{root}/systemd/logind.conf")][-1:]
    more = {os.path.basename(one): one for root in _ROOTS for one in glob.glob(f"{root}/systemd/logind.conf.d/*.conf")}
    texts = [_read(path) for path in [*main, *(more[name] for name in sorted(more))]]
    kills, removes_ipc = interpret(texts, user, is_running=os.path.isdir("/run/systemd/seats"))
    is_system_user = os.getuid() < 1000
    return Policy(kills, removes_ipc and not is_system_user, os.path.exists(f"/var/lib/systemd/linger/{user}"))


def interpret(texts: List[str], user: str, is_running: bool) -> List[bool]:
    """Whether it kills, and whether it removes IPC. The main file's comments show the distribution's defaults."""
    values: Dict[str, str] = {"RemoveIPC": "yes"} if is_running else {}
    for text in texts[:1] if is_running else []:
        values.update(re.findall(r"(?m)^#(KillUserProcesses|RemoveIPC)=(\w+)$", text))
    for text in texts:
        for key, value in re.findall(r"(?m)^[ \t]*(\w+)[ \t]*=[ \t]*(.*?)\s*$", text):
            values[key] = f"{values.get(key, '')} {value}" if value and key.endswith("Users") else value

    def is_on(key: str) -> bool:
        return values.get(key, "").lower() in ("1", "yes", "y", "true", "t", "on")

    only = values.get("KillOnlyUsers", "").split()
    kills = user in only if only else is_on("KillUserProcesses")
    return [kills and user not in values.get("KillExcludeUsers", "root").split(), is_on("RemoveIPC")]


def shelter() -> List[str]:
    """Words to put before a command so that it outlives the login. There are none if that is needless, or hopeless."""
    found = policy()
    if not found.kills or not found.lingers:
        return []
    null = subprocess.DEVNULL
    try:
        works = subprocess.call([*_IN_A_SCOPE, "true"], stdin=null, stdout=null, stderr=null, timeout=5) == 0
    except (OSError, subprocess.TimeoutExpired):
        works = False
    return _IN_A_SCOPE if works else []


def ends_jobs() -> bool:
    return policy().kills and not shelter()


def _read(path: str) -> str:
    try:
        with open(path, errors="replace") as file:
            return file.read()
    except OSError:
        return ""
