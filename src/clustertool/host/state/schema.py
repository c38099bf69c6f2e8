"""The shape of every record that says what a batch is and what became of its jobs. `records.read` checks them.

A record that only one file reads, such as a cache, is declared in that file. A new field needs `Annotated`, with its
value in older records. Tuples are lists in JSON.
"""

from typing import Any

from ..system.machine import Machine
from ..system.settings import Settings
from ..system.shapes import Annotated, Dict, List, Literal, NotRequired, Optional, Tuple, TypedDict, Union, one_of
from .codes import Blame, Cause, Ending, EndState, State, ending_in_first_release

Values = Dict[str, Any]  # Parameters or metrics, under names that the user chose.
Span = Tuple[int, int]  # The first number, and the one after the last.

MOST_PLACES = 1000  # Of a host's queue, that are told apart.

# What to run.


class Command(TypedDict, total=False):
    argv: List[str]
    shell: str
    template: List[str]
    program: Any  # Text or None, but see `Metric`.
    hydra_grammar: bool
    lines: List[str]  # Bash text for each job. `plan.command` makes a `shell` of one.
    # With `argv` or `shell`, it marks a command that takes a trial's values as for --grid. It has them as they were
    # typed, by the parameter's name and the value's JSON.
    spelling: Dict[str, Dict[str, str]]
    extra: List[str]  # Words that follow all the others, as they stand.


one_of(Command, "argv", "shell", "template program", "lines")


class _Named(TypedDict):
    path: List[str]  # More than one name if it is nested. With none, its values are mappings: a file's `trials`.


class Parameter(_Named, total=False):
    values: List[Any]
    probabilities: List[float]
    range: Tuple[float, float]  # The start and the step.
    count: int
    law: str
    min: float
    max: float
    mu: float
    sigma: float
    q: float
    a: float
    b: float


one_of(Parameter, "values", "range count", "law min max", "law mu sigma", "law a b")


class Space(TypedDict):
    method: Literal["grid", "random", "bayes"]
    parameters: List[Parameter]
    seed: NotRequired[Any]  # A grid has none.


class Hyperband(TypedDict):
    rungs: List[int]
    eta: float
    strict: bool


class Metric(TypedDict):
    name: Any  # Text, but the first release stored whatever a W&B server held.
    goal: Optional[str]
    target: NotRequired[Optional[float]]
    hyperband: NotRequired[Optional[Hyperband]]


class Need(TypedDict):
    gpus: int
    per_gpu: int
    force_gpus: bool
    gpu_memory_gb: float
    gpu_types: List[str]
    since: NotRequired[float]  # When it began to wait. That is not stored.


class Ranks(TypedDict):
    count: Optional[int]  # None is one process on each host.
    nodes: int
    is_even: bool


class Best(TypedDict):
    batch: str
    job: int


class After(TypedDict):
    """A parent."""

    id: str
    batch: str
    jobs: Span
    is_here: bool  # It is in this state folder alone.
    is_any: Annotated[bool, False]  # Any end will do.
    is_met: Annotated[bool, False]  # It had ended at submit. If it `gives_best`, `best` was known then.
    gives_best: Annotated[bool, False]
    best: Annotated[Optional[Best], None]
    is_followed: Annotated[bool, False]  # The jobs go to the folder of its best trial, or of its one job.
    promised: Annotated[List[str], list]  # On the first parent: the variables that the work uses, and is to get.


class Verdict(TypedDict):
    """How the parents ended. It is stored only if none `failed`."""

    at: float
    failed: Annotated[Optional[str], None]
    best: Annotated[Optional[Best], None]
    folder: Annotated[Optional[str], None]


class Git(TypedDict):
    commit: Optional[str]
    dirty: bool


class Tool(TypedDict):
    name: str
    python: List[int]


class Script(TypedDict):
    """A user's own sbatch script."""

    file: str
    options: List[Tuple[int, str]]  # For sbatch, each with its line. What ct's flags have added has line 0.
    own: Dict[str, str]  # The options that ct carries out itself, by name.
    time_line: int  # Where the time limit stands, or 0.
    variables: Dict[str, str]
    other_lines: List[str]  # #PBS and #BSUB, which sbatch reads too.


class SlurmRequest(TypedDict):
    flags: List[str]
    seconds: float
    most_seconds: Optional[float]
    cluster: Optional[str]
    pack: int
    most_tasks: Optional[int]
    out_dir: str
    signal: Optional[Tuple[str, int]]
    requeues: int
    script: Annotated[Optional[Script], None]
    sbatch: Annotated[List[str], list]  # They are among the `flags` too.
    srun: Annotated[List[str], list]


class WandbRun(TypedDict):
    run: str
    params: Values


class WandbSweep(TypedDict):
    sweep: str  # entity/project/id
    command: Command  # The sweep's own. The request's is the agent's.
    is_endless: bool
    runs: Optional[List[WandbRun]]  # Those to resume, one for each job.
    resume: List[str]  # The words that resume a run.
    checkpoints: str  # A pattern.


class Debug(TypedDict, total=False):
    """An order for the probe's debugging.py. Only a new job's has `ranks`, `seconds` and `takes_snippets`."""

    kind: str
    laptop: str  # The project's folder there.
    tool: Optional[str]
    python: List[int]  # The oldest that the tool runs on.
    ranks: List[int]
    seconds: float
    takes_snippets: bool
    work: str  # The job's folder, which the host adds.
    tracer: int  # The pid that may trace it, for cuda-gdb.


class Console(TypedDict, total=False):
    has_terminal: bool
    gdb: List[str]
    laptop: str
    project: str  # The host adds it.


class Environment(TypedDict):
    """`files` are all those of the project that it depends on, and `key` is their hash."""

    kind: Literal["lock", "pyproject", "requirements", "conda"]
    file: str
    files: List[str]
    key: str


class Code(TypedDict):
    """These fields take the request's place."""

    snapshot: str
    git: Optional[Git]
    project_files: int
    project_bytes: int
    environment: NotRequired[Environment]


class Changes(TypedDict, total=False):
    """What `retry` has changed for a job. They pass from each of its records to the next."""

    code: Code
    deleted: List[str]  # As in a `Member`, for that code.
    time_limit: float
    timed_at: float  # Of this and `ct set -t`, the later counts.
    arguments: List[str]
    hosts: List[str]  # No other may run it.


class Extension(TypedDict):
    """Further jobs, numbered from `first`. `picks` are their numbers in `space`. `jobs` is as in a `Deal`."""

    token: str
    first: int
    space: Optional[Space]
    picks: List[Span]
    command: Command
    jobs: Dict[str, Span]
    changes: Changes  # Those that its jobs begin with.


class Limit(TypedDict):
    """A new -r. Its slots have new numbers, and void all earlier ones. There are none if it limits nothing."""

    most: int
    slots: Optional[Dict[str, Span]]


class _Stamp(TypedDict):
    token: str
    at: float


class Steer(_Stamp, total=False):
    """See steering.py."""

    priority: int
    is_paused: bool
    limit: Limit
    time_limit: float
    dropped: Dict[str, bool]


class Notify(TypedDict, total=False):
    """The channels that its events go out by. All are secrets."""

    url: str
    command: str
    email: str


class Guard(TypedDict):
    """What the supervisor watches for, and which causes `retries` apply to: with none, all."""

    stall: Optional[float]
    fails_on_stall: bool
    stops_on_nan: bool
    retry_on: List[Cause]


def no_guard(_record: Any = None) -> Guard:
    return Guard(stall=None, fails_on_stall=False, stops_on_nan=False, retry_on=[])


def _parents(record: Any) -> List[After]:
    return [record["after"]] if record.get("after") else []


def _env_names(record: Any) -> List[str]:
    added = ("WANDB_API_KEY", "WANDB_BASE_URL", "WANDB_ERROR_REPORTING")
    return [name for name in record["env"] if name not in added] if isinstance(record.get("env"), dict) else []


class Summary(TypedDict):
    """The part of a request that the laptop gets back. It has no secret.

    A `Batch` fills in `extensions` and `steers`, and applies them to the other fields.
    """

    id: str
    name: str
    is_sweep: bool
    count: int
    submitted_at: float
    command: Command
    space: Optional[Space]
    metric: Optional[Metric]
    parents: Annotated[List[After], _parents]
    git: Optional[Git]
    snapshot: Optional[str]  # None for work that runs in place.
    ranks: Optional[Ranks]
    need: Need
    hosts: Annotated[Optional[List[str]], None]  # All that may have got the deal.
    project: Annotated[Optional[str], None]  # The laptop's folder.
    description: Annotated[Optional[str], None]
    env_names: Annotated[List[str], _env_names]  # Those that the user set.
    extensions: Annotated[List[Extension], list]
    steers: Annotated[List[Steer], list]
    is_steerable: Annotated[bool, False]  # The first release's dispatchers would not obey.
    priority: Annotated[int, 0]
    environment: Annotated[Optional[Environment], None]
    image: Annotated[Optional[str], None]
    max_running: Optional[int]


class Request(Summary):
    code: str  # The version of the host code that dispatches it.
    project_files: int
    project_bytes: int
    after: Optional[After]  # The first release's one parent.
    secret: Annotated[Optional[str], None]  # What its couriers know each other by. With none, there are none.
    notify: Annotated[Optional[Notify], None]
    time_limit: Optional[float]
    retries: int
    guard: Annotated[Guard, no_guard]
    env: Dict[str, str]
    defaults: Dict[str, str]  # Variables that yield to the host's own.
    tools: Dict[str, Tool]
    screen: Optional[str]
    slurm: Optional[SlurmRequest]
    wandb: Optional[WandbSweep]
    debug: Optional[Debug]
    console: Optional[Console]


# Where to run it.


class Login(TypedDict):
    """As much of a host as it takes to run a command there."""

    settings: Settings
    environment: Dict[str, str]


class Member(Login):
    """A host that may run a batch's jobs, as it was at submit."""

    name: str
    project: str
    is_laptop: bool
    machine: Machine
    umask: int
    platform: Annotated[str, ""]  # Environments are built for it.
    deleted: Annotated[List[str], list]  # Files in `project` that the laptop no longer has.


class Address(TypedDict):
    """How any laptop finds a member again."""

    name: str
    folder: str
    root: str
    hostname: str
    user: Optional[str]
    is_local: bool
    target_dir: Optional[str]


class Contact(TypedDict):
    """Where a courier listens."""

    addresses: List[str]
    port: int


class Deal(TypedDict):
    jobs: Dict[str, Span]  # By state folder.
    slots: Optional[Dict[str, Span]]
    members: Dict[str, Address]
    is_gang: Annotated[bool, False]
    watchers: Annotated[List[str], list]  # Members that run no job, and only tell of a parent.
    homes: NotRequired[List[List[str]]]  # For each job, the hosts that may run it.


# A job's turns.


def _past_ending(record: Any) -> Optional[Ending]:
    return ending_in_first_release(record.get("why"))


class _Requeued(TypedDict):
    ending: Annotated[Optional[Ending], _past_ending]


class Past(_Requeued, total=False):
    """What earlier attempts have left behind."""

    is_alone: bool  # It ran out of memory on a shared GPU, and shares none from then on.
    shuns: Tuple[str, float]  # The host or node that it last failed through, and until when it waits for another.
    # Of a scheduler's requeues: since which attempt, why, and how it ends if it is not back.
    since: int
    why: Optional[str]
    timeouts: int
    or_else: Optional[EndState]


class Ticket(TypedDict):
    attempt: int
    retries: int
    past: NotRequired[Past]
    changes: NotRequired[Changes]


class Allocation(TypedDict):
    """Where in Slurm a part runs. `offset` is the size of the allocation's `log` at its start."""

    id: str
    job: str
    node: str
    log: str
    offset: int
    memory_mb: int
    python: str
    is_squeezed: bool  # Less than its time limit is left of the allocation.
    keeps_time: bool


class Part(TypedDict):
    """One host's share of a run."""

    number: int
    host: str
    machine: Machine
    token: str
    gpus: List[int]
    uuids: NotRequired[List[str]]
    devices: NotRequired[List[str]]  # A scheduler chooses them itself.
    vendor: NotRequired[str]
    slurm: NotRequired[Allocation]


class Gang(TypedDict):
    """The hosts of a job on several, the leader first, and how the others find that."""

    hosts: List[str]
    folders: List[str]
    shares: List[int]
    token: str
    addresses: List[str]
    port: int


class Run(TypedDict):
    """What a leader's claim and a guest's have in common."""

    attempt: int
    retries: int
    parts: List[Part]  # Those in this state folder.
    params: Values
    gang: Optional[Gang]
    past: Past
    changes: NotRequired[Changes]


class RunClaim(Run):
    kind: Literal["run"]
    at: float
    releases: int
    is_probe: bool  # It was taken from elsewhere in the sweep, to see whether the host is at fault.


class GuestClaim(Run):
    job: int
    turn: int
    serial: int


class MoveClaim(TypedDict):
    kind: Literal["move"]
    at: float
    to: str  # A job that is changed while it waits may move to its own folder.
    attempt: int
    retries: int
    past: NotRequired[Past]
    changes: NotRequired[Changes]


def _ending(record: Any) -> Optional[Ending]:
    return ending_in_first_release(record["reason"])


def _why_over(record: Any) -> Optional[str]:
    return str(record["reason"]).partition(": ")[2] if record["ending"] == "needless" else None


class CancelClaim(TypedDict):
    """Many claims may be links to one of these, so it names neither a time nor an attempt."""

    kind: Literal["cancel"]
    state: EndState
    reason: Optional[str]
    ending: Annotated[Optional[Ending], _ending]
    why_over: Annotated[Optional[str], _why_over]  # For the trials of a sweep that needs no more.


Claim = Union[RunClaim, MoveClaim, CancelClaim]


class Borrowed(TypedDict):
    """What a job got from its host's `project` folder: each path's digest, and each link's stamp."""

    project: str
    added: Dict[str, str]
    stamps: Dict[str, str]


class Start(TypedDict):
    at: float
    uptime: float
    pid: int
    born: int
    oom_kills: Optional[int]
    machine_oom_kills: Optional[int]
    port: int
    interface: Optional[str]
    borrowed: Annotated[Optional[Borrowed], None]


class End(TypedDict):
    at: float
    state: EndState
    exit_code: Optional[int]
    reason: Optional[str]
    again: Optional[Ticket]
    blame: Optional[Blame]
    metrics: Values
    params: Optional[Values]  # If they were unknown at the claim.
    cause: Optional[Cause]  # As its logs tell.
    culprit: Optional[str]  # Another host, which kept it from starting.
    ending: Annotated[Optional[Ending], _ending]
    warnings: Annotated[List[str], list]
    written: Annotated[List[str], list]  # The links of `Borrowed` that were written through.
    has_all_metrics: Annotated[bool, False]  # Otherwise its files may hold names that `metrics` lacks.
    summaries: Annotated[Dict[str, str], dict]  # "min" or "max", by the name or pattern given to `define_metric`.


class Stop(TypedDict, total=False):
    """On a full disk it is empty, or in older releases a link to the batch's stop.json, and so has neither field."""

    at: float
    grace: float


class Moment(TypedDict):
    """A record that says enough by existing."""

    at: float


class Slot(TypedDict, total=False):
    """It serves a `job`'s `turn`, has left `to` another folder, or has just arrived."""

    job: int
    turn: int
    to: str


class Trial(TypedDict, total=False):
    """Values that were unknown at the claim: the sampler's, with its `point`, or a W&B agent's, with its `run`."""

    params: Values
    point: List[float]
    sampler: str
    run: str
    is_over: bool  # The agent got no trial.
    is_stopped: bool  # The server stopped it.


# What the ledger makes of them.


class FromHost(TypedDict):
    added: Dict[str, str]
    changed: List[str]


class _Turn(TypedDict):
    job: int
    turn: int
    state: State
    attempt: int
    retries: int


class Row(_Turn, total=False):
    """A job as its highest turn shows it. Which fields it has depends on how far it has come."""

    past: Past
    changes: Changes
    automatic: bool  # It waits, and no `retry` put it there.
    has_slot: bool
    is_probe: bool
    to: str
    host: str
    hosts: List[str]
    node: str
    slurm_id: str
    gpus: List[int]
    parts: List[Part]  # While it runs.
    params: Values
    releases: int
    started_at: Optional[float]
    from_host: FromHost
    ended_at: float
    exit_code: Optional[int]
    reason: Optional[str]
    ending: Optional[Ending]
    metrics: Values
    has_all_metrics: bool
    summaries: Dict[str, str]
    blame: Optional[Blame]
    cause: Optional[Cause]
    culprit: Optional[str]
    warnings: List[str]


class Handover(TypedDict):
    """A job's ticket or a slot on its way `to` another folder, which gets `record` under `name`."""

    to: str
    name: str
    record: Union[Ticket, Slot]
    receipt: str
    is_job: bool


class Peering(TypedDict):
    """What a host knows of a batch's couriers."""

    host: str
    contact: Contact
    known: Dict[str, Contact]
    is_on: bool
    hub: Optional[str]


class Alerts(TypedDict):
    """What seems wrong with a running job. Times are since when; in a `View`, for how long."""

    is_stalled: bool
    silent: Optional[float]
    stragglers: List[int]
    idle: Optional[float]
    idle_gpus: List[int]


class Pace(TypedDict):
    """How a sweep goes on one host. Times are lengths in seconds, so that no two clocks need agree."""

    ended: int  # The trials that tell how long others will take.
    lengths: List[float]  # A few that stand for theirs.
    ages: List[float]  # Of the running trials.
    seats: int  # How many can go on running at once.


class View(TypedDict, total=False):
    """What one host says of a batch."""

    unreadable: str  # Its id, in place of all else.
    request: Summary
    deal: Optional[Deal]
    member: Optional[str]
    progress: int  # How many records it has seen.
    counts: Dict[State, int]
    early: int
    diverged: int
    ended_at: Optional[float]
    running_on: List[str]
    all_told_to_stop: bool
    undelivered: List[Handover]
    held: Dict[str, str]  # Why, by host.
    is_being_submitted: bool
    guests: List[int]
    unused_slots: int
    is_awaiting: bool  # The end of a parent.
    verdict: Optional[Verdict]
    peering: Peering
    unsent: List[str]  # What is wrong with its notifications, if any have yet to go out.
    paces: Dict[str, Pace]  # By host.
    places: Dict[str, Dict[str, int]]  # In the queue, by host and job. Without `rows`, only the next job's.
    alerts: Dict[str, Alerts]  # By job.
    is_tied: bool  # Its jobs must stay in this folder.
    movable: int
    unwanted: int  # Of those, the ones that wait for another host.
    room: int
    reasons: Dict[str, Optional[str]]  # Why its jobs wait, by host. None while nothing is known to hold them up.
    own_reasons: Dict[str, Optional[str]]  # By job, where a scheduler gives another.
    soon: List[int]  # The jobs that a scheduler may be just about to start.
    asked: List[int]  # Set if `rows` are only some.
    rows: List[Row]


class Waiting(TypedDict):
    """The dispatcher's note on why a batch's jobs wait on its host."""

    reason: str
