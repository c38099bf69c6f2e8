"""The user's W&B key and project, and what a job is told of them."""

import contextlib
import os
import re
from typing import Literal, NamedTuple

from ..config.load import Config
from ..errors import UsageError
from ..host.wandb.logins import saved_key
from ..queue.job import Spec

_SHORTEST_KEY = 40
# Where the server is, and whom to tell of faults.
_PASSED_ON = ("WANDB_BASE_URL", "WANDB_ERROR_REPORTING")

Source = Literal["config", "variable", "netrc"]
SOURCE_WORDS: dict[Source, str] = {
    "config": '"wandb.apikey" in the config',
    "variable": "WANDB_API_KEY",
    "netrc": "~/.netrc",
}


class Account(NamedTuple):
    """`source` says where the key is from."""

    key: str | None
    source: Source
    entity: str | None
    project: str | None
    environment: dict[str, str]

    def variables(self) -> dict[str, str]:
        passed = {name: self.environment[name] for name in _PASSED_ON if self.environment.get(name)}
        return passed | ({"WANDB_API_KEY": self.key} if self.key else {})


def find(config: Config, project: str | None = None, entity: str | None = None) -> Account:
    """`project` is a name or entity/name, and wins over the config's."""
    settings, environment = config.values.get("wandb", {}), _environment(config.folders)
    keys: dict[Source, str | None] = {
        "config": settings.get("apikey"),
        "variable": os.environ.get("WANDB_API_KEY"),
        "netrc": saved_key(environment),
    }
    source = max(keys, key=lambda one: bool((keys[one] or "").strip()))  # The first that has one.
    key = (keys[source] or "").strip() or None
    *above, name = (project or settings.get("project") or os.environ.get("WANDB_PROJECT", "")).strip().split("/")
    if len(above) > 1 or (above and not (above[0] and name)):
        raise UsageError(f'"{"/".join([*above, name])}" is no W&B project. Write PROJECT or ENTITY/PROJECT')
    team = settings.get("project", "").rpartition("/")[0] or os.environ.get("WANDB_ENTITY")
    entity = "".join(above) if above and project else entity or "".join(above) or team
    return Account(key, source, entity, name or None, environment)


def equip(spec: Spec, config: Config) -> Spec:
    """For `submit` and `sweep`. A plain job gets only the config's key, since it may have nothing to do with W&B."""
    account = find(config, spec.defaults.get("WANDB_PROJECT"), spec.defaults.get("WANDB_ENTITY"))
    is_sweep = bool(spec.space) or "lines" in spec.command
    # The client would refuse a shorter one, such as a placeholder, where it can run offline with none.
    if len(account.key or "") < _SHORTEST_KEY or not (is_sweep or account.source == "config"):
        account = account._replace(key=None)
    if not is_sweep and not account.key:
        return spec
    names = {
        "WANDB_ENTITY": account.entity,
        "WANDB_PROJECT": account.project,
        "WANDB_MODE": os.environ.get("WANDB_MODE"),
    }
    names["WANDB_RUN_GROUP"] = spec.name if is_sweep else None
    defaults = {**spec.defaults, **{name: value for name, value in names.items() if value}}
    return spec._replace(env={**account.variables(), **spec.env}, defaults=defaults)


def _environment(projects: list[str]) -> dict[str, str]:
    """`wandb login --host` saves a private server's address. Without it, hosts would send its key to the public one."""
    folder = os.environ.get("WANDB_CONFIG_DIR") or os.path.expanduser("~/.config/wandb")
    urls: list[str] = []
    for place in (folder, *(os.path.join(project, name) for project in projects for name in ("wandb", ".wandb"))):
        with contextlib.suppress(OSError), open(os.path.join(place, "settings"), errors="replace") as file:
            urls += re.findall(r"(?m)^base_url *[=:] *(\S+)", file.read())
    return ({"WANDB_BASE_URL": urls[-1]} if urls else {}) | dict(os.environ)
