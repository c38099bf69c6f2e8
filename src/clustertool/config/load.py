"""Find the config files, merge them, and work out each host's settings."""

import contextlib
import os
import re
import stat
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from ..errors import FileError, suggestion
from . import jsonc, schema
from .schema import ConfigKeys, HostLogin
from .text import read_text

if TYPE_CHECKING:
    from ..host.system.settings import Settings

Value = TypeVar("Value")

CSCS_KEY = "~/.ssh/id_rsa_cscs"

_MOST_MISTAKES = 10  # Each compares its name with every host's.
DEFAULT_EXCLUDE = [".git*"]
_NAMES = (".cluster.json", "cluster.json")
_PER_HOST = [key for key, shape in schema.CONFIG.items() if isinstance(shape, schema.Table) and key != "slurm"]


class Host(NamedTuple):
    """All that it takes to reach a host and its state folder."""

    name: str
    is_local: bool = False
    user: str | None = None
    key: str | None = None
    state_dir: str = "~/.local/state/clustertool"
    timeout: float = 10.0
    path: tuple[str, ...] = ()
    python3: str | None = None
    target_dir: str | None = None  # Only a Slurm login node has one.
    renewal: tuple[tuple[str, str], ...] = ()  # How to renew its login. That may hold secrets.

    def place_of(self, path: str) -> str:
        """Where a local path lies there, for `shell.locate`: below the home or `target_dir` as it does here."""
        inside = None if self.is_local else _below_home(path)
        if self.target_dir and not self.is_local:
            return f"{self.target_dir}/./{inside or path.lstrip('/')}"
        return os.path.normpath(os.path.join("~", inside)) if inside else path


class Sync(NamedTuple):
    exclude: list[str]
    use_gitignore: bool
    extra: list[str]
    no_link: list[str]
    max_size_mb: float
    above: str = ""  # The way down from a config in a folder above. Its patterns start there.
    outer_exclude: Sequence[str] = ()
    outer_no_link: Sequence[str] = ()


class Mistake(NamedTuple):
    """One that need not stop a command."""

    problem: str
    fix: str


class Config:
    def __init__(
        self, values: ConfigKeys, mistakes: Sequence[Mistake] = (), files: dict[str, ConfigKeys] | None = None
    ) -> None:
        """`files` has each file's own values, by path."""
        self.values, self.mistakes, self.files = values, mistakes, files or {}
        self.warnings = [f"{problem}. {fix}" for problem, fix in mistakes]
        self.notes: list[str] = []
        self.folders: list[str] = []  # From the project's top down to the folder that ct runs in.
        self.slurm = values.get("slurm", {})
        self.host_names: list[str] = list(dict.fromkeys(values.get("hosts") or ["localhost"]))
        sync = values.get("sync", {})
        self.sync = Sync(
            DEFAULT_EXCLUDE + sync.get("exclude", []),
            sync.get("use_gitignore", True),
            sync.get("extra", []),
            sync.get("no_link", []),
            sync.get("max_size_mb", 500),
        )

    def for_host(self, table: Mapping[str, Value] | None, host: str) -> Value | None:
        """A per-host table's entry: under the exact name, else the longest prefix, else `all`."""
        table = table or {}
        # An entry for the host gpu1 is not one for gpu10.
        fitting = [
            name
            for name in table
            if name == host or (name != "all" and _is_prefix(name, host) and not self._names_another(name, host))
        ]
        return table[max(fitting, key=len)] if fitting else table.get("all")

    def host(self, name: str) -> Host:
        login = self.for_host(self.values.get("host_config"), name) or {}
        marker = self.for_host(self.values.get("nosync_if_exists"), name)
        own_name = os.uname().nodename
        is_here = name in ("localhost", own_name, own_name.partition(".")[0]) and not _is_another_user(login)
        defaults, paths = Host(name), self.for_host(self.values.get("paths"), name)
        return Host(
            name,
            is_local=is_here or bool(marker and os.path.exists(os.path.expanduser(marker))),
            user=login.get("user"),
            key=login.get("key"),
            state_dir=self.for_host(self.values.get("state_dir"), name) or defaults.state_dir,
            timeout=self.for_host(self.values.get("ssh_timeout"), name) or defaults.timeout,
            path=tuple(self.values.get("path", []) if paths is None else paths),
            python3=(self.for_host(self.values.get("commands"), name) or {}).get("python3"),
            renewal=(("command", command),)
            if (command := self.for_host(self.values.get("login_command"), name))
            else (),
        )

    def login_node(self, name: str) -> Host:
        """A Slurm target. Its state must lie where the compute nodes see it, so `state_dir.all` does not count."""
        host, target = self.host(name), self.slurm[name]
        folder = _from_home(target["target_dir"])
        state_dir = self.values.get("state_dir", {}).get(name, f"{folder}/.clustertool")
        if target.get("cscs_auth") and not host.renewal:
            host = host._replace(renewal=tuple(target["cscs_auth"].items()), key=host.key or CSCS_KEY)
        return host._replace(target_dir=folder, state_dir=state_dir)

    def out_dir(self, host: Host) -> str:
        folder = self.slurm[host.name].get("out_dir") or "out"
        return f"{folder}/./" if folder.startswith(("/", "~", "$")) else f"{host.target_dir}/{folder}/./"

    def carrier(self, host: Host) -> Host:
        """The host that files for this one are sent to."""
        node = None if host.is_local else self.for_host(self.values.get("data_transfer_nodes"), host.name)
        if not node:
            return host
        own = self.host(node)
        if host.target_dir:  # One login serves the whole site.
            own = own._replace(key=own.key or host.key, renewal=own.renewal or host.renewal)
        return own._replace(state_dir=host.state_dir, target_dir=host.target_dir)

    def job_settings(self, host: Host, only_gpus: list[int] | None = None) -> "Settings":
        """What the host code needs to find GPUs and to run a job."""
        name = host.name
        free_memory = self.for_host(self.values.get("gpu_free_memory_mib"), name)
        target = self.slurm.get(name, {}) if host.target_dir else {}
        return {
            "path": list(host.path),
            "modules": target.get("modules", []),
            "account": target.get("account"),
            "envs": self.for_host(self.values.get("envs"), name),
            "prefix_command": self.for_host(self.values.get("prefix_command"), name),
            "commands": self.for_host(self.values.get("commands"), name) or {},
            "python": self.for_host(self.values.get("python"), name),
            "prepare": self.for_host(self.values.get("prepare"), name),
            "blacklist": [int(index) for index in self.for_host(self.values.get("gpu_blacklist"), name) or []],
            "only_gpus": only_gpus,
            "free_memory_mib": 1024 if free_memory is None else free_memory,
            "query_timeout": self.for_host(self.values.get("gpu_query_timeout"), name) or 45,
            "ignored_processes": self.for_host(self.values.get("gpu_ignore_processes"), name) or [],
            "container": None,  # The host tells at submit.
            "max_gpus": None if host.target_dir else self.for_host(self.values.get("max_gpus"), name),
        }

    def _names_another(self, key: str, host: str) -> bool:
        meant = [name for name in self.host_names if name == key] or [
            name for name in self.host_names if name.startswith(key + ".")
        ]
        return bool(meant) and host not in meant


def _from_home(folder: str) -> str:
    folder = re.sub(r"/\.(?=/|$)", "", folder).rstrip("/") or "/"
    return folder if folder.startswith(("/", "~", "$")) else f"~/{folder}"


def _below_home(path: str) -> str | None:
    for home in (os.path.expanduser("~"), os.path.realpath(os.path.expanduser("~"))):
        if os.path.commonpath([home, path]) == home:
            return os.path.relpath(path, home)
    return None


def load(folder: str) -> Config:
    """Read the files that apply in this folder. Later ones win."""
    folders = _upwards(folder)
    configured = [one for one in folders if _has_config(one, one == folder)]
    # A repository is a project of its own.
    top = next((one for one in folders if os.path.lexists(os.path.join(one, ".git"))), folders[-1])
    folders = folders[: folders.index(top) + 1]
    nearest = next((one for one in configured if one in folders), folder)
    files = {os.path.expanduser("~/.cluster.json"): "~/.cluster.json"}
    files |= {os.path.join(nearest, name): os.path.relpath(os.path.join(nearest, name), folder) for name in _NAMES}
    values: ConfigKeys = {}
    notes: list[str] = []
    outer: dict[str, list[str]] = {"exclude": [], "no_link": []}
    trees, own = {}, {}
    for path, shown in files.items():
        if os.path.lexists(path):
            trees[shown] = jsonc.read_config(path, shown, notes.append)
            later = own[path] = schema.check(trees[shown], schema.CONFIG, shown)
            if shown.startswith("../"):
                outer = {key: outer[key] + later.get("sync", {}).pop(key, []) for key in outer}
                notes.append(_bring_down(later, shown, nearest))
            if "exclude" in later.get("sync", {}):
                later["sync"]["exclude"][:0] = values.get("sync", {}).get("exclude", [])
            values = _merge(values, later)
    why = "there is a nearer one" if nearest in configured else "this folder is in a repository of its own"
    notes += [
        f"the config in {os.path.relpath(one, folder)} is not read: {why}" for one in configured if one != nearest
    ]
    for shown, tree in trees.items():
        for name, node in tree.value.get("slurm", jsonc.Node({}, 0)).value.items():
            if "target_dir" not in values["slurm"][name]:
                raise FileError(shown, node.line, f'"slurm.{name}" needs a "target_dir", such as "$SCRATCH"')
    config = Config(values, _stray_hosts(trees), own)
    config.notes, config.folders = notes, folders[::-1]
    config.sync = config.sync._replace(
        above=os.path.relpath(folder, nearest) + "/", outer_exclude=outer["exclude"], outer_no_link=outer["no_link"]
    )
    return config


def _upwards(folder: str) -> list[str]:
    """Never as far as the home folder, or one that is another user's or everyone's."""
    folders, home, owner = [folder], os.path.realpath(os.path.expanduser("~")), os.stat(folder).st_uid
    while folders[-1] != home and (above := os.path.dirname(folders[-1])) not in (home, "/", ""):
        if os.stat(above).st_uid != owner or os.stat(above).st_mode & stat.S_IWOTH:
            break
        folders.append(above)
    return folders


def _has_config(folder: str, is_surely_ours: bool) -> bool:
    """Other programs use the name cluster.json too."""
    for path in (os.path.join(folder, name) for name in _NAMES if os.path.lexists(os.path.join(folder, name))):
        if is_surely_ours:
            return True
        try:
            keys = jsonc.read_config(path, path, lambda _: None).value
        except FileError:  # A broken one of ours must be reported.
            with contextlib.suppress(FileError):
                return '"hosts"' in read_text(path, path)
            continue
        if isinstance(keys, dict) and 2 * sum(key.lower() in schema.CONFIG for key in keys) > len(keys):
            return True
    return False


def _bring_down(values: ConfigKeys, shown: str, folder: str) -> str:
    """Fit the config of a folder above to this one, which is all that is sent. Returns what to tell the user."""
    if "extra" in values.get("sync", {}):
        values["sync"]["extra"] = [os.path.join(folder, os.path.expanduser(path)) for path in values["sync"]["extra"]]
    left_out = ["prepare"] if values.pop("prepare", None) else []
    left_out += ["environment"] if values.pop("environment", None) else []
    for host, python in list(values.get("python", {}).items()):
        if re.match(r"[^/~$\s]+/", python or ""):
            del values["python"][host]
            left_out.append("python")
    but = f", but for {' and '.join(dict.fromkeys(left_out))}, which is meant for that folder" if left_out else ""
    return f"using {shown}{but}. Only this folder is sent"


def _merge(earlier: Any, later: Any) -> Any:
    """Of two objects with one shape, at any depth."""
    merged = dict(earlier)
    for key, value in later.items():
        merged[key] = _merge(merged[key], value) if isinstance(value, dict) and key in merged else value
    return merged


def _stray_hosts(trees: dict[str, jsonc.Node]) -> list[Mistake]:
    """A misspelt host in a table such as `gpu_blacklist` would otherwise do nothing, in silence."""
    known = ["localhost", "all"]
    for tree in trees.values():
        known += [node.value for node in tree.value["hosts"].value] if "hosts" in tree.value else []
        known += tree.value["slurm"].value if "slurm" in tree.value else []
        transfer = tree.value.get("data_transfer_nodes")
        known += [node.value for node in transfer.value.values()] if transfer else []
    mistakes: list[Mistake] = []
    for shown, tree in trees.items():
        for key in _PER_HOST:
            table = tree.value[key].value if key in tree.value else None
            for name, node in table.items() if isinstance(table, dict) else []:
                if len(mistakes) < _MOST_MISTAKES and not any(name == host or _is_prefix(name, host) for host in known):
                    problem = f'"{key}.{name}" fits no host, so it has no effect'
                    mistakes.append(Mistake(f"{shown}, line {node.line}: {problem}", suggestion(name, known)))
    return mistakes


def _is_prefix(prefix: str, host: str) -> bool:
    """A prefix may not end inside a number. A host's `user@` may be left out."""
    host = host if "@" in prefix else host.rpartition("@")[2]
    rest = host[len(prefix) :]
    return bool(prefix) and host.startswith(prefix) and not (prefix[-1].isdigit() and rest[:1].isdigit())


def _is_another_user(login: HostLogin) -> bool:
    import pwd

    try:
        return "user" in login and login["user"] != pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return False
