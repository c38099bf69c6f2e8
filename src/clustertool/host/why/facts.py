"""What goes into a diagnosis beside the logs, and what comes out."""

from ..state.codes import Cause
from ..system.shapes import Annotated, Dict, List, NotRequired, Optional, TypedDict, Union


class FirstDeath(TypedDict):
    """A `verdict.Death`, or just a `host` that fell silent."""

    exit_code: Annotated[Optional[int], None]
    signal: Annotated[Optional[int], None]
    rank: Annotated[Optional[int], None]
    log: Annotated[int, 0]
    host: str


class Absent(TypedDict):
    """A host that left its gang with no failure of its own."""

    host: str
    is_silent: Optional[bool]


class GpuUse(TypedDict):
    index: int
    name: str
    memory_total_mib: Optional[float]
    memory_used_mib: Optional[float]
    users: List[str]  # Of processes that are not ct's jobs.


class PortHolder(TypedDict):
    port: int
    pid: Optional[int]
    user: str
    command: Optional[str]


class Facts(TypedDict, total=False):
    """For logs that ct did not write, there are none. Sizes are in bytes."""

    # The host, when the job died.
    oom_kills: Optional[int]
    machine_oom_kills: Optional[int]
    memory_limit: Optional[int]
    memory_peak: Optional[int]
    disk_free: int
    shm_size: int
    shm_free: int
    open_files_limit: Optional[int]
    locked_memory_limit: Optional[int]
    port: Optional[int]
    port_holder: Optional[PortHolder]
    interface: Optional[str]
    gpus: List[GpuUse]
    gpu_error: Optional[str]
    # The job.
    job: str
    has_scheduler: bool
    failed: bool
    ending: Cause
    last_line: Optional[str]
    # Its ranks.
    has_ranks: bool
    ranks: Optional[int]
    hosts: Dict[str, str]  # By rank.
    first: Optional[FirstDeath]
    finished: List[int]  # They exited with 0.
    absent: Union[Absent, List[int], None]  # The first release wrote [] for None.
    above: Dict[str, Optional[int]]  # By rank, how many lines came before the end that was kept of its log.


class Evidence(TypedDict):
    source: str
    line: Optional[int]
    text: str


class Why(TypedDict):
    cause: Cause
    rank: Optional[int]
    host: Optional[str]
    summary: str
    evidence: List[Evidence]
    fix: str
    groups: NotRequired[List["Why"]]  # For a sweep, the laptop adds one for each failure, the commonest first,
    jobs: NotRequired[List[str]]  # and these to each.
