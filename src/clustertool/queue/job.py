"""What to run, and what became of it."""

import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypedDict

from ..host.state.codes import ENDED, Cause, State
from ..host.state.schema import (
    Command,
    Console,
    Debug,
    Environment,
    FromHost,
    Git,
    Metric,
    Script,
    Space,
    Values,
    WandbSweep,
)

if TYPE_CHECKING:
    from ..sync.tools import Tool

MOST_JOBS = 100_000


class SlurmOptions(NamedTuple):
    """`excluded` are nodes. `signal` is a name such as USR1, and how many seconds before the time limit it comes."""

    partitions: Sequence[str] = ()
    excluded: Sequence[str] = ()
    cpus_per_gpu: int | None = None
    memory_gb: float | None = None  # For each GPU.
    pack: int = 1
    signal: tuple[str, int] | None = None
    requeues: int = 0
    sbatch: Sequence[str] = ()
    srun: Sequence[str] = ()
    script: Script | None = None


class Spec(NamedTuple):
    """New work, as the user asked for it. requests.py makes the stored record of it.

    A `total` of 0 means one for each free GPU. `defaults` are variables that yield to the host's own. `homes` names the
    hosts that may run each job, and `tools` are packages to bring.
    """

    command: Command
    name: str | None = None
    total: int = 1
    space: Space | None = None
    metric: Metric | None = None
    gpus: int | None = None
    per_gpu: int = 1
    force_gpus: bool = False
    gpu_memory_gb: float = 0
    gpu_types: Sequence[str] = ()
    max_running: int | None = None
    time_limit: float | None = None
    retries: int = 0
    env: Mapping[str, str] = {}
    after: Sequence[str] = ()
    after_any: Sequence[str] = ()
    priority: int = 0
    notify: bool | None = None  # None is as the config's "notify.always" says.
    in_place: bool = False
    slurm: SlurmOptions = SlurmOptions()
    ranks: int | None = None
    nodes: int | None = None
    defaults: Mapping[str, str] = {}
    homes: Sequence[Sequence[str]] = ()
    wandb: WandbSweep | None = None
    debug: Debug | None = None
    console: Console | None = None
    tools: Sequence["Tool"] = ()
    description: str | None = None
    env_names: Sequence[str] = ()
    environment: str | Environment | None = None  # As for the flag, or as an earlier job had it. None is the config's.
    image: str | None = None
    stall: float | None = None
    on_stall: str = "warn"
    stop_on_nan: bool = False
    retry_on: Sequence[Cause] = ()
    is_one_trial: bool = False  # Its space has one point, and it is no sweep.


class SlurmReceipt(TypedDict, total=False):
    """A dry run has sbatch's `arguments` and `script`. Work that was queued has Slurm's `id`, and its `tasks`."""

    arguments: list[str]
    script: str
    id: str | None
    tasks: int | None


class Receipt(NamedTuple):
    """`shares` counts the jobs of each host, or of each group of hosts that share a queue. A dry run has no id."""

    id: str | None
    name: str
    total: int
    gpus: int
    shares: dict[str, int]
    files: int
    bytes: int
    slurm: SlurmReceipt | None = None
    ranks: int | None = None
    nodes: int = 1


class Job(NamedTuple):
    """Times are seconds since the epoch. `number` is the job's place in its sweep, from 1.

    `warnings` say why its result may not be what it seems. `from_host` has the paths that its host `added`, each with a
    digest, and the links among them whose content `changed` while it ran. `code` names the frozen code of its latest
    attempt, and `project` is the folder that it was submitted from. `place` is in its host's queue, from 1.
    `alerts` are what seems wrong while it runs: "stalled", "silent" or "idle".
    """

    id: str
    name: str
    sweep: str | None
    number: int
    host: str | None
    state: State
    exit_code: int | None
    reason: str | None
    gpus: list[int]
    attempt: int
    command: str
    params: Values
    metrics: Values
    submitted_at: float
    started_at: float | None
    ended_at: float | None
    git: Git | None
    node: str | None
    slurm_id: str | None
    stopped_early: bool
    hosts: list[str]
    ranks: int
    cause: Cause | None
    warnings: Sequence[str] = ()
    from_host: FromHost | None = None
    diverged: bool = False
    code: str | None = None
    project: str | None = None
    description: str | None = None
    env_names: Sequence[str] = ()
    priority: int = 0
    paused: bool = False
    place: int | None = None
    stalled: bool = False
    alerts: Sequence[str] = ()

    @property
    def has_ended(self) -> bool:
        return self.state in ENDED

    @property
    def seconds(self) -> float | None:
        """How long the latest attempt has run."""
        return round((self.ended_at or time.time()) - self.started_at, 3) if self.started_at else None
