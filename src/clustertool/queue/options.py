"""What a user may ask of a job. The flags of `submit` and the API's keywords both end here."""

import re
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, TypedDict

from ..errors import UsageError, expect, suggestion
from ..host.gpu import vendor
from ..host.gpu.leases import MAX_SHARING
from ..host.state.codes import OF_THE_HOST, Cause
from ..host.state.schema import Command
from ..host.state.steering import MOST_PRIORITY
from ..host.system.shapes import members
from .job import MOST_JOBS, Job, Receipt, SlurmOptions, Spec

MOST_RANKS = 4096
WARNINGS = ("USR1", "USR2", "TERM", "INT", "HUP", "QUIT", "URG", "XCPU", "ALRM")

_LAUNCHER = re.compile(r"(?:\S+ ){0,3}?(?:\S*/)?(torchrun|torch\.distributed\.(?:run|launch)|accelerate launch) ")
_DEBUG_DIST = {"TORCH_DISTRIBUTED_DEBUG": "DETAIL", "TORCH_CPP_LOG_LEVEL": "INFO", "NCCL_DEBUG": "INFO"}
# The probe lifts the timeouts that the script sets. This monitor would end a process that a native debugger has paused.
_DEBUGGABLE = {"CT_DEBUGGABLE": "1", "TORCH_NCCL_ENABLE_MONITORING": "0"}
_OURS = tuple(vendor.VENDORS[0].variables([]))
_LISTS = ("gpu_types", "partitions", "excluded", "sbatch", "srun", "retry_on")
_SWITCHES = ("force_gpus", "in_place", "debug_dist", "debuggable", "notify", "stop_on_nan")
_AMOUNTS = {"gpu_memory_gb": "GB", "memory_gb": "GB", "time_limit": "seconds", "stall": "seconds"}
_WHOLE = {
    **dict.fromkeys(("gpus", "retries", "requeues"), (0, 10**9)),
    **dict.fromkeys(("count", "max_running", "cpus_per_gpu", "pack"), (1, 10**9)),
    **dict.fromkeys(("ranks", "nodes"), (1, MOST_RANKS)),
    "per_gpu": (1, MAX_SHARING),
    "priority": (-MOST_PRIORITY, MOST_PRIORITY),
}


class Options(TypedDict, total=False):
    """None means the default. docs/api.md has each one's flag."""

    name: str | None
    description: str | None
    environment: str | None
    image: str | None
    gpus: int | None
    ranks: int | None
    nodes: int | None
    gpu_types: Sequence[str] | None
    gpu_memory_gb: float | None
    per_gpu: int | None
    force_gpus: bool | None
    count: int | None
    max_running: int | None
    time_limit: float | None
    env: Mapping[str, str] | None
    retries: int | None
    retry_on: Sequence[str] | None
    stall: float | None
    on_stall: str | None
    stop_on_nan: bool | None
    priority: int | None
    after: "str | Receipt | Job | Sequence[str | Receipt | Job] | None"
    after_any: "str | Receipt | Job | Sequence[str | Receipt | Job] | None"
    notify: bool | None
    in_place: bool | None
    debug_dist: bool | None
    debuggable: bool | None
    partitions: Sequence[str] | None
    excluded: Sequence[str] | None
    cpus_per_gpu: int | None
    memory_gb: float | None
    pack: int | None
    signal: tuple[str, int] | None
    requeues: int | None
    sbatch: Sequence[str] | None
    srun: Sequence[str] | None


def apply(spec: Spec, options: Options, is_slurms: bool) -> Spec:
    """`count` is left to the caller, since a sweep's file has a say in it."""
    given: dict[str, Any] = {key: _checked(key, value) for key, value in options.items() if value is not None}
    slurm = spec.slurm._replace(**{key: value for key, value in given.items() if key in SlurmOptions._fields})
    env = {**(_DEBUG_DIST if given.get("debug_dist") else {}), **(_DEBUGGABLE if given.get("debuggable") else {})}
    given |= {key: "" for key in ("environment", "image") if given.get(key) == "none"}
    given["env_names"] = list(dict.fromkeys([*spec.env_names, *given.get("env", {})]))
    given.update(slurm=slurm, env={**env, **spec.env, **given.get("env", {})})
    spec = spec._replace(**{key: value for key, value in given.items() if key in Spec._fields})
    launcher = _launcher(spec.command) if spec.ranks else None
    for is_wrong, problem in [
        (given.get("count", 0) > MOST_JOBS and not spec.space, f"-c is above the limit of {MOST_JOBS:,}"),
        (spec.time_limit == 0, "-t must be above 0. Leave it out for the default"),
        (spec.stall is not None and spec.stall < 1, "--stall must be a second or more. Leave it out for none"),
        (spec.on_stall == "fail" and not spec.stall, "--on-stall fail needs --stall T, which says what a stall is"),
        (given.get("retry_on") and not spec.retries, "--retry-on says what --retries is for. Add --retries N"),
        ("stalled" in spec.retry_on and spec.on_stall != "fail", "--retry-on stalled needs --stall T --on-stall fail"),
        (slurm.memory_gb == 0, "-mem must be above 0. Leave it out for the site's default"),
        (spec.name is not None and not spec.name.strip(), "-n needs a name that is not empty"),
        (
            spec.gpus == 0 and (spec.gpu_types or spec.gpu_memory_gb),
            "-g 0 runs on CPU, so -gt and --gpu-memory cannot apply. Drop one of them",
        ),
        (
            spec.ranks and (spec.gpus or 0) > 1,
            "-mgpu starts ranks with one GPU each, and -g one process with several. Keep one of them",
        ),
        (spec.ranks and (spec.nodes or 1) > spec.ranks, f"-mgpu is too few ranks for --nodes {spec.nodes}. Raise it"),
        (
            launcher,
            f"{launcher} starts its own ranks, so -mgpu would start it several times. Use -g N",
        ),
        (
            slurm != SlurmOptions() and not is_slurms,
            "-sp, -e, -ncpu, -mem, --pack, --signal, --requeue, --sbatch and --srun are for Slurm. "
            "Add -s, or leave them out",
        ),
        (slurm.script and spec.ranks, "a script starts its own ranks, so -mgpu cannot apply. Use -g and --nodes"),
        (slurm.script and slurm.srun, "a script calls srun itself, so --srun cannot apply. Write that into it"),
        (slurm.script and spec.space and given.get("count"), "the script's --array says how many run. Leave out -c"),
        (is_slurms and spec.gpu_memory_gb, "Slurm knows GPUs by type, not by memory. Use -gt in place of --gpu-memory"),
    ]:
        if is_wrong:
            raise UsageError(problem)
    return spec


def count(options: Options) -> int | None:
    given = options.get("count")
    return None if given is None else _checked("count", given)


def id_of(reference: str | Receipt | Job, what: str = "an id") -> str:
    expect(what, reference, str | Receipt | Job, "text, a Receipt or a Job; a list of them takes a * before it")
    text = reference if isinstance(reference, str) else reference.id
    if not text:
        raise UsageError("that is no id. A dry run has none")
    return text


def variable_problem(name: str) -> str | None:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        # The text is not shown, since it may be a secret.
        return "write it as NAME=VALUE, with letters, digits and _ in the name"
    return f"ct sets {name} itself. To choose GPUs, use -m 'HOST{{0;1}}'" if name in _OURS else None


def _launcher(line: Command) -> str | None:
    from ..host.job import command

    return next((match[1] for match in map(_LAUNCHER.match, command.outlines(line)) if match), None)


def _causes(names: list[str]) -> tuple[Cause, ...]:
    known: dict[str, Sequence[Cause]] = {"host": OF_THE_HOST, **{one: [one] for one in members(Cause) if one != "none"}}
    names = [name.strip().lower().replace("_", "-") for name in names]
    for name in (name for name in names or [""] if name not in known):
        raise UsageError(f'--retry-on knows no cause "{name[:40]}". It takes: {", ".join(known)}')
    return tuple(dict.fromkeys(cause for name in names for cause in known[name]))


def _checked(key: str, value: Any) -> Any:
    wanted = None
    if key not in Options.__annotations__:
        raise UsageError(f'there is no option "{key}". {suggestion(key, Options.__annotations__)}')
    if isinstance(value, Real) and not isinstance(value, bool):  # NumPy's too.
        value = int(value) if isinstance(value, Integral) else float(value)
    if key in _WHOLE and not (type(value) is int and _WHOLE[key][0] <= value <= _WHOLE[key][1]):
        wanted = "a whole number from {} to {:,}".format(*_WHOLE[key])
    elif key in _AMOUNTS and not (type(value) in (int, float) and 0 <= value < 1e12):
        wanted = f"a number of {_AMOUNTS[key]}"
    elif key == "on_stall" and value not in ("warn", "fail"):
        wanted = '"warn" or "fail"'
    elif key in ("name", "description", "environment", "image") and not isinstance(value, str):
        wanted = "text"
    elif key in _SWITCHES and not isinstance(value, bool):
        wanted = "True or False"
    elif key == "signal" and not (
        isinstance(value, tuple) and list(map(type, value)) == [str, int] and value[0] in WARNINGS and value[1] >= 0
    ):
        wanted = 'a name and seconds, such as ("USR1", 120)'
    elif key in ("after", "after_any"):
        is_list = type(value) in (list, tuple)  # A receipt and a job are tuples too.
        return tuple(id_of(one, key) for one in (value if is_list else [value]))
    elif key == "env" and not isinstance(value, Mapping):
        wanted = "a mapping of names to values"
    elif key == "env":
        if problem := next(filter(None, map(variable_problem, map(str, value))), None):
            raise UsageError(f"env: {problem}")
        return {name: str(one) for name, one in value.items()}
    elif key in _LISTS and not isinstance(value, Iterable):
        wanted = "a list of names"
    elif key == "retry_on":
        return _causes(value.split(",") if isinstance(value, str) else list(map(str, value)))
    elif key in _LISTS:
        return (value,) if isinstance(value, str) else tuple(map(str, value))
    if wanted:
        raise UsageError(f"{key} must be {wanted}, not {value!r}")
    return value
