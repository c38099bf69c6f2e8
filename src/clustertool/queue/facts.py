"""What there is to compare of a run, or of the project as it is now."""

import json
import re
import shlex
from typing import TYPE_CHECKING, Literal, TypedDict

from ..config import secrets
from ..config.load import load
from ..errors import Error, HostError
from ..host.files.pythons import Python
from ..host.job import command
from ..host.state import plan
from ..host.state.schema import Command, Git, Request, Values
from ..host.system.settings import Settings
from ..remote import calls
from ..sync.git import state_of
from ..sync.mirror import some
from ..sync.patch import Code
from . import drift, ranking
from .origin import Origin
from .survey import Survey

if TYPE_CHECKING:
    from ..host.calls.origin import Found

Part = Literal["command", "parameters", "variables", "settings", "packages", "from_host", "code"]

_FROM_A_HOST: list[Part] = ["variables", "settings", "packages", "from_host"]
_OF_THE_CONFIG = ("python", "prepare", "prefix_command", "modules", "commands", "path")
# They say which terminal, login or machine it was, and nothing of the run.
_OF_A_SESSION = re.compile(
    r"(SSH|XDG|DBUS|TMUX|TERM|VSCODE|KITTY|ITERM|GNOME|KONSOLE|WT|WSL|VTE|LESS|HIST|MOTD|GPG|SYSTEMD|BASH_FUNC)(_.*|[A-Z]*)"
    r"|(WAYLAND_)?DISPLAY|XAUTHORITY|WINDOW(ID)?|STY|LS_?COLORS|COLORTERM|COLUMNS|LINES|PS\d|HOST(NAME)?|USER|LOGNAME"
    r"|HOME|MAIL|SHELL|KRB5CCNAME|INVOCATION_ID|JOURNAL_STREAM|SESSION_MANAGER"
)
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_NO_PACKAGES = (
    "{id} has no record of its packages. An older ct ran it, or it started no Python, or only one that ct cannot see: "
    "in a container, with -I, -E or -S, or with CT_PROBE=0 or a PYTHONPATH of its own"
)


class Side(TypedDict):
    """The project as it is now has no `id`, and a whole sweep no `attempt`."""

    id: str | None
    attempt: int | None
    host: str | None
    project: str | None
    git: Git | None


class Facts:
    """A part that is None is not known. `unknown` says why, and also what is missing of a part that is there."""

    def __init__(self, side: Side) -> None:
        self.side = side
        self.code: Code | None = None
        self.command: str | None = None
        self.parameters: Values | None = None
        self.variables: dict[str, str] = {}  # Those that the user gave to ct.
        self.settings: Values = {}
        # These come from a host.
        self.config: Values | None = None
        self.environment: dict[str, str] | None = None  # The login's, and `envs`.
        self.typed: set[str] = set()  # The names in it that the user gave to ct.
        self.pythons: list[Python] | None = None
        self.added: dict[str, str] | None = None
        self.unknown: list[tuple[Part, str]] = []
        self.remarks: list[str] = []
        self.troubles: list[str] = []  # Failures, which may pass.

    def take_from_host(self, request: Request, settings: Settings, found: "Found") -> None:
        envs = _assignments(settings["envs"] or "")
        self.config = {key: value for key, value in settings.items() if key in _OF_THE_CONFIG and value}
        self.config |= {"envs": settings["envs"]} if envs is None else {}
        login = {name: value for name, value in found["environment"].items() if not _OF_A_SESSION.fullmatch(name)}
        self.environment = request["defaults"] | login | (envs or {})
        self.typed = {*(request["defaults"].keys() - login.keys()), *(envs or {})}
        self.pythons, self.added = found["pythons"] or None, found["added"]

    def secrets(self) -> list[str]:
        pairs = [*self.variables.items(), *(self.environment or {}).items(), *(self.parameters or {}).items()]
        found = [value for name, value in pairs if isinstance(value, str) and secrets.may_be_secret(name, value)]
        texts = map(str, [self.command, *(self.config or {}).values()])
        return found + [one for text in texts for one in secrets.in_text(text, secrets.may_be_secret)]


def of_run(origin: Origin) -> Facts:
    target, job, ran = origin.target, origin.job, origin.ran
    request = _request(origin)
    attempt, host = None if target.is_sweep else origin.attempt, ran["member"]["name"] if ran else None
    facts = Facts(Side(id=target.id, attempt=attempt, host=host, project=request["project"], git=request["git"]))
    try:
        facts.code = Code(*origin.snapshot())
    except Error as error:
        facts.unknown.append(("code", str(error)))
        facts.troubles += [str(error)] if request["snapshot"] else []
    facts.variables, facts.settings = request["env"], _settings(request) | target.work.inputs()
    served = request["wandb"]["command"] if request["wandb"] else None
    if target.is_sweep:
        _take_sweep(facts, origin, served)
    else:
        params = (ran["params"] if ran else None) or plan.values(origin.request, job.number)
        facts.command = command.text(served or plan.command(origin.request, job.number, origin.changes), params)
        if params or not (request["space"] or request["wandb"]):
            facts.parameters = ranking.flat(params)
        else:
            facts.unknown.append(("parameters", f"{job.id} has not been given its values"))
    if not ran:
        facts.unknown += [
            (part, f"{target.id} has not started, so nothing is known of its host") for part in _FROM_A_HOST
        ]
        return facts
    facts.take_from_host(request, ran["member"]["settings"], ran)
    unstarted = None if ran["has_started"] else f"the command of {job.id} has not started"
    if not facts.pythons:
        facts.unknown.append(("packages", unstarted or _NO_PACKAGES.format(id=job.id)))
    if facts.added is None:
        how = "An older ct ran it" if request["snapshot"] else "It had all of the host's project folder"
        facts.unknown.append(("from_host", unstarted or f"{job.id} has no record of what {host} added. {how}"))
    if target.is_sweep and target.work.count > 1:
        facts.unknown += [
            (part, f"of the sweep {target.id}, only {job.id} was compared") for part in ("packages", "from_host")
        ]
    if (
        len(hosts := {name for one in target.jobs() for name in (one.hosts if one.ranks > 1 else [one.host]) if name})
        > 1
    ):
        why = f"{target.id} ran on {some(sorted(hosts))}, and was compared on one alone"
        facts.unknown += [(part, why) for part in _FROM_A_HOST]
    for python in (python for python in ran["pythons"] if python["changed"]):
        facts.remarks.append(f"{some(python['changed'])} changed while {job.id} ran. Its last Python's packages count")
    if attempt and job.code != request["snapshot"]:
        facts.remarks.append(f"attempt {job.attempt} of {job.id} has other code than attempt {attempt}")
    return facts


def of_project(survey: Survey, origin: Origin, then: Facts, here: str) -> Facts:
    """What the same command would get if it were submitted to the same host today."""
    request, ran = _request(origin), origin.ran
    project = drift.project_of(request, here)
    facts = Facts(Side(id=None, attempt=None, host=then.side["host"], project=project, git=state_of(project)))
    facts.variables, facts.settings = then.variables, then.settings
    if then.code:
        facts.code = Code(drift.as_it_is_now(project, then.code.record), project)
    if not ran:
        return facts
    host, work = ran["member"]["name"], origin.target.work
    sharing = [one for one in work.sessions[origin.sessions[0].folder] if one not in survey.errors]
    machine = ran["member"]["machine"]["hostname"]
    session = next(
        (one for one in sharing if host == one.host.name or machine == one.hello["machine"]["hostname"]), None
    )
    lasting = [python for python in ran["pythons"] if not python["is_private"]]
    try:
        if not session:
            raise HostError(host, "it was not heard")
        found = session.call(calls.origin.now, batch_id=work.id, host=host, changes=origin.changes, then=lasting)
    except HostError as error:
        facts.unknown += [(part, str(error)) for part in _FROM_A_HOST]
        facts.troubles.append(str(error))
        return facts
    config = load(project)
    is_target = session.host.target_dir and host in config.slurm
    facts.take_from_host(
        request, config.job_settings(config.login_node(host) if is_target else config.host(host)), found
    )
    if len(found["pythons"]) < len(ran["pythons"]):
        facts.pythons = None
        why = (
            f"the environment of {origin.job.id} was built in its own folder, so a new job's may be any"
            if len(lasting) < len(ran["pythons"])
            else f"{some([one['executable'] for one in lasting])} does not start on {host} now"
        )
        facts.unknown.append(("packages", why))
    return facts


def _request(origin: Origin) -> Request:
    """With its secrets, and without its extensions."""
    described = origin.sessions[0].call(calls.amending.describe, batch_id=origin.target.work.id)
    return plan.changed(described["request"], origin.changes)


def _take_sweep(facts: Facts, origin: Origin, served: Command | None) -> None:
    """Its commands, and all the values of each parameter."""
    work, jobs = origin.target.work, origin.target.jobs()
    commands = (command.text(served or work.request_of(job.number)["command"], {}) for job in jobs)
    facts.command = "\n".join(dict.fromkeys(commands))
    values: dict[str, dict[str, object]] = {}
    for name, value in (pair for job in jobs for pair in ranking.flat(job.params).items()):
        values.setdefault(name, {})[json.dumps(value)] = value
    facts.parameters = {name: list(found.values()) for name, found in values.items()}
    facts.settings["jobs"] = work.count
    if any(values or work.request["space"] for job in jobs if not job.params):
        facts.unknown.append(("parameters", f"some trials of {work.id} have not been given their values"))


def _settings(request: Request) -> Values:
    ranks, need, slurm = request["ranks"], request["need"], request["slurm"]
    found = {
        "gpus": need["gpus"],
        "gpu_types": need["gpu_types"],
        "per_gpu": need["per_gpu"] > 1 and need["per_gpu"],
        "ranks": ranks and ranks["count"],
        "nodes": ranks and ranks["nodes"],
        "time_limit": request["time_limit"],
        "sbatch": slurm and shlex.join(slurm["flags"]),
    }
    return {key: value for key, value in found.items() if value or key == "gpus"}


def _assignments(text: str) -> dict[str, str] | None:
    """None if the bash does more than set variables."""
    try:
        words = [word.removesuffix(";") for word in shlex.split(text)]
    except ValueError:
        return None
    matches = [_ASSIGNMENT.fullmatch(word) for word in words if word not in ("export", "")]
    found = {match[1]: match[2] for match in matches if match}
    return found if len(found) == len(matches) else None
