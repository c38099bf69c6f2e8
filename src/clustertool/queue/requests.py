"""The two records that describe new work: the request, and the deal that says who has which jobs."""

import os
import time
from collections.abc import Iterable

from ..host.state.schema import Address, Command, Deal, Git, Need, Request, Tool
from ..remote import bootstrap
from ..remote.session import Session
from ..sync.snapshot import Snapshot
from .deal import Ranges
from .job import Spec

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
    return Request(
        id=_LETTERS[random[0] % len(_LETTERS)] + "".join(SYMBOLS[byte % len(SYMBOLS)] for byte in random[1:]),
        name=spec.name or _default_name(spec.command),
        count=spec.total,
        is_sweep=spec.space is not None or spec.wandb is not None or "lines" in spec.command or spec.total > 1,
        submitted_at=time.time(),
        code=bootstrap.bundle()[0],
        snapshot=snapshot.name if snapshot else None,
        project_files=len(files),
        project_bytes=sum(file[2] for file in files),
        project=project,
        description=spec.description,
        env_names=list(spec.env_names),
        extensions=[],
        git=git,
        need=need,
        command=spec.command,
        space=spec.space,
        metric=spec.metric,
        max_running=spec.max_running,
        time_limit=spec.time_limit,
        retries=spec.retries,
        env=dict(spec.env),
        defaults=dict(spec.defaults),
        tools={tool.name.partition("-")[0]: Tool(name=tool.name, python=list(tool.python)) for tool in spec.tools},
        wandb=spec.wandb,
        debug=spec.debug,
        console=spec.console,
        # The caller sets these, once it knows the hosts.
        hosts=None,
        after=None,
        screen=None,
        ranks=None,
        slurm=None,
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
    return Deal(jobs=jobs, slots=slots, members=members, is_gang=is_gang)


def _default_name(command: Command) -> str:
    """The script's name, or else the program's."""
    words = command.get("argv") or (command.get("shell") or command["lines"][0]).split()
    word = next((word for word in words if word.endswith((".py", ".sh"))), words[0])
    return os.path.splitext(os.path.basename(word))[0][:40] or "job"
