"""Every config key, and the check that turns parsed nodes into plain values."""

import re
import shlex
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, TypedDict

from ..errors import FileError, suggestion
from .jsonc import Node


class Scalar(NamedTuple):
    described: str
    accepts: Callable[[Any], object]


class ListOf(NamedTuple):
    item: Scalar


class Table(NamedTuple):
    """An object whose keys the user chooses. With `or_one`, a bare value stands for {"all": value}."""

    item: Any  # A shape. Naming that ahead would make `typing` start the compiler, which takes 2 ms.
    or_one: bool = False


Shape = Scalar | ListOf | Table | dict[str, Any]


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and "\0" not in value


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value < 1e9


def _is_words(value: Any) -> bool:
    try:
        return _is_text(value) and bool(shlex.split(value))
    except ValueError:
        return False


TEXT = Scalar("text in double quotes", _is_text)
WORDS = Scalar("a command, with its quotes closed", _is_words)
PATH = Scalar("a path", lambda value: _is_text(value) and value.strip())
FLAG = Scalar("true or false", lambda value: isinstance(value, bool))
AMOUNT = Scalar("a number, 0 or more", _is_number)
COUNT = Scalar("a number", lambda value: re.fullmatch(r"[0-9]+(\.[0-9]+)?", str(value)))
WHOLE = Scalar("a whole number, 0 or more", lambda value: type(value) is int and value >= 0)
SECONDS = Scalar("a number of seconds above 0", lambda value: _is_number(value) and value > 0)
HOST = Scalar(
    'a host name in double quotes, with no space, comma or leading "-"',
    lambda value: _is_text(value) and re.fullmatch(r"[^-\s,{}][^\s,{}]*", value),
)
INDEX = Scalar("a GPU's index, such as 0", lambda value: re.fullmatch(r"[0-9]+", str(value).strip()))
TEMPLATE = Scalar(
    '"daint", "cscs", "stanford" or "kaust"', lambda value: value in ("daint", "cscs", "stanford", "kaust")
)
GPU_FLAG = Scalar(
    '"gres", "gpus", "gpus-per-node" or "none"', lambda value: value in ("gres", "gpus", "gpus-per-node", "none")
)
URL = Scalar(
    "an address that starts with https:// or http://, in ASCII and with no space",
    lambda value: _is_text(value) and re.fullmatch(r"(https?://(?![/?#:])[!-~]+)?", value),
)
EMAIL = Scalar(
    'mail addresses such as "ada@example.org", with commas between',
    lambda value: _is_text(value) and re.fullmatch(r"(?a)([\w.+=%'-]+(@[\w.-]+)?(, *(?!$)|\Z))*", value),
)
NAMES = Scalar("text or a list of texts", lambda value: _is_text(value) or isinstance(value, list))
TEXTS = ListOf(TEXT)
FLAGS = Scalar("text, with its quotes closed", lambda value: _is_text(value) and _is_words(value + " x"))


def _keys(section: type) -> dict[str, Shape]:
    """Below, each key has its type once checked, and then what the file may hold."""
    return {key: hint.__metadata__[0] for key, hint in section.__annotations__.items()}


class SlurmTarget(TypedDict, total=False):
    target_dir: Annotated[str, PATH]
    account: Annotated[str, TEXT]
    modules: Annotated[list[str], TEXTS]
    out_dir: Annotated[str, TEXT]
    slurm_flags: Annotated[str, FLAGS]
    default_partition: Annotated[str, TEXT]
    partition_map: Annotated[dict[str, str | list[str]], Table(NAMES)]
    machines: Annotated[list[str], TEXTS]
    gpu_map: Annotated[dict[str, list[str]], Table(TEXTS)]
    default_cpus_per_gpu: Annotated[float | str, COUNT]
    default_mem_per_gpu: Annotated[float | str, COUNT]
    cscs_auth: Annotated[dict[str, str], {"username": TEXT, "password": TEXT, "otp_secret": TEXT, "url": TEXT}]
    template: Annotated[str, TEMPLATE]
    gpu_flag: Annotated[str, GPU_FLAG]


class HostLogin(TypedDict, total=False):
    user: Annotated[str, TEXT]
    key: Annotated[str, TEXT]


class SyncKeys(TypedDict, total=False):
    exclude: Annotated[list[str], TEXTS]
    use_gitignore: Annotated[bool, FLAG]
    extra: Annotated[list[str], TEXTS]
    no_link: Annotated[list[str], TEXTS]
    max_size_mb: Annotated[float, AMOUNT]


class WandbKeys(TypedDict, total=False):
    apikey: Annotated[str, TEXT]
    project: Annotated[str, TEXT]
    add_name_argument: Annotated[bool, FLAG]
    add_name_argumet: Annotated[bool, FLAG]


class NotifyKeys(TypedDict, total=False):
    url: Annotated[str, URL]
    command: Annotated[str, TEXT]
    email: Annotated[str, EMAIL]
    always: Annotated[bool, FLAG]


SLURM = _keys(SlurmTarget)


class ConfigKeys(TypedDict, total=False):
    hosts: Annotated[list[str], ListOf(HOST)]
    host_config: Annotated[dict[str, HostLogin], Table(_keys(HostLogin))]
    path: Annotated[list[str], TEXTS]
    paths: Annotated[dict[str, list[str]], Table(TEXTS)]
    envs: Annotated[dict[str, str], Table(TEXT, or_one=True)]
    prefix_command: Annotated[dict[str, str], Table(TEXT, or_one=True)]
    commands: Annotated[dict[str, dict[str, str]], Table(Table(WORDS))]
    gpu_blacklist: Annotated[dict[str, list[int | str]], Table(ListOf(INDEX))]
    setup: Annotated[list[str], TEXTS]
    sync: Annotated[SyncKeys, _keys(SyncKeys)]
    bin_dir: Annotated[str, TEXT]
    nosync_if_exists: Annotated[dict[str, str], Table(TEXT)]
    data_transfer_nodes: Annotated[dict[str, str], Table(HOST)]
    wandb: Annotated[WandbKeys, _keys(WandbKeys)]
    wandb_ckpt_path: Annotated[str, TEXT]
    resume_command: Annotated[str, TEXT]
    slurm: Annotated[dict[str, SlurmTarget], Table(SLURM)]
    prepare: Annotated[dict[str, str], Table(TEXT, or_one=True)]
    python: Annotated[dict[str, str], Table(WORDS, or_one=True)]
    state_dir: Annotated[dict[str, str], Table(PATH, or_one=True)]
    gpu_free_memory_mib: Annotated[dict[str, float], Table(AMOUNT, or_one=True)]
    gpu_ignore_processes: Annotated[dict[str, list[str]], Table(TEXTS)]
    gpu_query_timeout: Annotated[dict[str, float], Table(SECONDS, or_one=True)]
    login_command: Annotated[dict[str, str], Table(TEXT, or_one=True)]
    ssh_timeout: Annotated[dict[str, float], Table(SECONDS, or_one=True)]
    max_gpus: Annotated[dict[str, int], Table(WHOLE, or_one=True)]
    environment: Annotated[str, PATH]
    image: Annotated[str, PATH]
    image_mounts: Annotated[list[str], TEXTS]
    peers: Annotated[bool, FLAG]
    notify: Annotated[NotifyKeys, _keys(NotifyKeys)]


CONFIG = _keys(ConfigKeys)


def check(node: Node, shape: Shape, file: str, where: str = "") -> Any:
    value = node.value
    subject = f'"{where}"' if where else "the file"
    if isinstance(shape, Scalar):
        if not shape.accepts(value):
            raise FileError(file, node.line, f"{subject} must be {shape.described}")
        return [check(item, TEXT, file, where) for item in value] if isinstance(value, list) else value
    if isinstance(shape, ListOf):
        if not isinstance(value, list):
            raise FileError(file, node.line, f"{subject} must be a list in [ ], each item {shape.item.described}")
        return [check(item, shape.item, file, f"{where}[{place}]") for place, item in enumerate(value)]
    if isinstance(shape, Table) and shape.or_one and not isinstance(value, dict):
        return {"all": check(node, shape.item, file, where)}
    if not isinstance(value, dict):
        keys = 'a host\'s name or "all"' if isinstance(shape, Table) else ", ".join(list(shape)[:3])
        raise FileError(file, node.line, f"{subject} must be an object in {{ }}, with keys such as {keys}")
    result = {}
    for key, member in value.items():
        if not isinstance(shape, Table) and key not in shape:
            raise FileError(file, member.line, _unknown(key, member, shape, where))
        inner = shape.item if isinstance(shape, Table) else shape[key]
        result[key] = check(member, inner, file, f"{where}.{key}" if where else key)
    return result


def _unknown(key: str, node: Node, shape: dict[str, Shape], where: str) -> str:
    problem = f'unknown key "{key}"' + (f' in "{where}"' if where else "")
    for parent, inner in CONFIG.items():
        if isinstance(inner, dict) and key in inner:
            return f'{problem}. It belongs in "{parent}".'
    if key in CONFIG:
        return f"{problem}. It belongs at the top level."
    known = [name for name in shape if name != "add_name_argumet"]
    # "pathz" is as near to "path" as to "paths". Its value tells which was meant.
    known = [name for name in known if name != ("paths" if isinstance(node.value, list) else "path")]
    return f"{problem}. {suggestion(key, known)}"
