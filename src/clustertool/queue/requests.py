"""The two records that describe new work: the request, and the deal that says who has which jobs."""

import os
import re
import time
from collections.abc import Iterable

from ..host.state.schema import Address, Command, Deal, Git, Guard, Need, Request, SlurmRequest, Tool
from ..remote import bootstrap
from ..remote.session import Session
from ..sync.snapshot import Snapshot
from .deal import Ranges
from .job import SlurmOptions, Spec

# No letters that look like digits, and none first that could make an id look like a number.
_LETTERS = "abcdfghjkmnpqrstuvwxyz"
SYMBOLS = _LETTERS + "23456789"


def need_of(spec: Spec) -> Need:
    return Need(
        gpus=(1 if spec.gpus is None else spec.gpus) * (spec.ranks or 1),
        per_gpu=spec.per_gpu,
        force_gpus=spec.force_gpus,
        gpu_memory_gb=spec.gpu_memory_gb,
        gpu_types=list(spec.gpu_types),
    )


def new(spec: Spec, need: Need, project: str, snapshot: Snapshot | None, git: Git | None) -> Request:
    """`need` is kept, not copied, so the caller may still settle it."""
    files = snapshot.record["files"] if snapshot else []
    random = os.urandom(8)
    has_trials = (spec.space and not spec.is_one_trial) or spec.wandb or "lines" in spec.command
    return Request(
        id=_LETTERS[random[0] % len(_LETTERS)] + "".join(SYMBOLS[byte % len(SYMBOLS)] for byte in random[1:]),
        name=spec.name or _default_name(spec.command),
        count=spec.total,
        is_sweep=bool(has_trials) or spec.total > 1,
        submitted_at=time.time(),
        code=bootstrap.version(),
        snapshot=snapshot.name if snapshot else None,
        project_files=len(files),
        project_bytes=sum(file[2] for file in files),
        project=project,
        description=spec.description,
        env_names=list(spec.env_names),
        extensions=[],
        steers=[],
        is_steerable=True,
        priority=spec.priority,
        image=spec.image,
        git=git,
        need=need,
        command=spec.command,
        space=spec.space,
        metric=spec.metric,
        max_running=spec.max_running,
        time_limit=spec.time_limit,
        retries=spec.retries,
        guard=Guard(
            stall=spec.stall,
            fails_on_stall=spec.on_stall == "fail",
            stops_on_nan=spec.stop_on_nan,
            retry_on=list(spec.retry_on),
        ),
        env=dict(spec.env),
        defaults=dict(spec.defaults),
        tools=tools_of(spec),
        wandb=spec.wandb,
        debug=spec.debug,
        console=spec.console,
        # The caller sets these, once it knows the hosts.
        environment=None,
        hosts=None,
        parents=[],
        after=None,
        secret=None,
        notify=None,
        screen=None,
        ranks=None,
        slurm=None,
    )


def tools_of(spec: Spec) -> dict[str, Tool]:
    return {tool.name.partition("-")[0]: Tool(name=tool.name, python=list(tool.python)) for tool in spec.tools}


def spec_of(request: Request) -> Spec:
    """What would ask for one such job again."""
    need, ranks = request["need"], request["ranks"]
    count = ranks["count"] if ranks else None
    slurm = _slurm_options(request["slurm"], need["gpus"]) if request["slurm"] else SlurmOptions()
    return Spec(
        command=request["command"],
        name=request["name"],
        description=request["description"],
        space=request["space"],
        metric=request["metric"],
        gpus=None if slurm.script else min(1, need["gpus"]) if count else need["gpus"],
        per_gpu=need["per_gpu"],
        force_gpus=need["force_gpus"],
        gpu_memory_gb=need["gpu_memory_gb"],
        gpu_types=() if slurm.script else need["gpu_types"],
        ranks=count,
        nodes=ranks["nodes"] if ranks and ranks["is_even"] else None,
        time_limit=request["time_limit"],
        retries=request["retries"],
        stall=request["guard"]["stall"],
        on_stall="fail" if request["guard"]["fails_on_stall"] else "warn",
        stop_on_nan=request["guard"]["stops_on_nan"],
        retry_on=request["guard"]["retry_on"],
        priority=request["priority"],
        environment=request["environment"],
        image=request["image"],
        env=request["env"],
        env_names=request["env_names"],
        defaults=request["defaults"],
        wandb=request["wandb"],
        slurm=slurm,
    )


def _slurm_options(slurm: SlurmRequest, gpus: int) -> SlurmOptions:
    """From sbatch's flags, as slurm/plan.py wrote them."""
    warning = (slurm["signal"][0], slurm["signal"][1]) if slurm["signal"] else None
    found = SlurmOptions(signal=warning, requeues=slurm["requeues"], srun=slurm["srun"], script=slurm["script"])
    if slurm["script"]:
        return found
    flags = dict(word.partition("=")[::2] for word in slurm["flags"] if word not in slurm["sbatch"])
    tasks = int(flags.get("--ntasks-per-node", 1))
    share, cpus, memory = max(tasks, gpus), flags.get("--cpus-per-task", ""), flags.get("--mem", "")
    return found._replace(
        sbatch=slurm["sbatch"],
        partitions=flags["--partition"].split(",") if flags.get("--partition") else (),
        excluded=re.findall(r"(?:[^,\[]|\[[^\]]*\])+", flags.get("--exclude", "")),
        cpus_per_gpu=-(-int(cpus) * tasks // share) if cpus.isdecimal() else None,
        memory_gb=int(memory[:-1]) / 1024 / share if re.fullmatch(r"[1-9]\d*M", memory) else None,
    )


def deal(jobs: Ranges, slots: Ranges | None, sessions: Iterable[Session], is_gang: bool = False) -> Deal:
    members = {
        session.host.name: Address(
            name=session.host.name,
            folder=session.folder,
            root=session.hello["root"],
            hostname=session.hello["machine"]["hostname"],
            user=session.host.user,
            is_local=session.host.is_local,
            target_dir=session.host.target_dir,
        )
        for session in sessions
    }
    return Deal(jobs=jobs, slots=slots, members=members, is_gang=is_gang, watchers=[])


def _default_name(command: Command) -> str:
    """The script's name, or else the program's."""
    words = command.get("argv") or (command.get("shell") or command["lines"][0]).split()
    word = next((word for word in words if word.endswith((".py", ".sh"))), words[0])
    return os.path.splitext(os.path.basename(word))[0][:40] or "job"
