"""The bash that makes a process a job, or one rank of it."""

import json
import os
from shlex import quote
from typing import Dict, List, NamedTuple

from .. import VERSION
from ..debug import orders
from ..files import placed
from ..gpu import amd, vendor
from ..software import containers, environments
from ..state import trial
from ..state.schema import Command, Console, Member, Values
from . import daemons, parents, scheduler, screens, surroundings, wandb_trials
from .attempt import Attempt, packages_path, stacks_path
from .ranks import layout


class Site(NamedTuple):
    """Where a job runs: its host's `member`, its working folder, and the roots for PYTHONPATH."""

    member: Member
    work: str
    roots: List[str]


def for_prepare(attempt: Attempt, site: Site) -> List[str]:
    command = Command(shell=site.member["settings"]["prepare"] or "")
    return [*_surroundings(attempt, site, {}), surroundings.command_line(site.member, site.work, command)]


def for_sampler(attempt: Attempt, site: Site) -> List[str]:
    """It leaves the trial's command line in $ct_line."""
    place = [attempt.batch.folder.root, attempt.batch.id, str(attempt.job), site.member["name"]]
    return [surroundings.sampled_line(site.member, site.work, place)]


def for_drawing(attempt: Attempt, site: Site) -> List[str]:
    return [*_surroundings(attempt, site, {}), *for_sampler(attempt, site)]


def for_rank(attempt: Attempt, site: Site, rank: int, place: layout.Rendezvous) -> List[str]:
    request, part = attempt.batch.request, attempt.part
    if request["screen"]:
        return screens.script(attempt.batch, site.member, attempt.job, attempt.number, _variables(attempt, site.member))
    own = layout.for_rank(request, attempt.shares, attempt.part_number, rank)
    if own and request["wandb"] and part.get("devices"):  # As under the older ct.
        own.update(_vendor(attempt).variables([part["devices"][int(own["LOCAL_RANK"])]]), LOCAL_RANK="0")
    own.update(CT_STACKS_FILE=stacks_path(attempt.batch, attempt.job, part), CT_OWN_ADDRESS=place["own"])
    own.update({"CT_METRIC": request["metric"]["name"]} if request["metric"] else {})
    own.update({} if rank else {"CT_PACKAGES_FILE": packages_path(attempt.batch, attempt.job, attempt.number)})
    own.update(parents.variables(attempt.batch))
    backend = scheduler.of(attempt.batch)
    own.update(backend.variables(attempt, rank) if backend else {})
    is_script = bool(backend and backend.runs_a_script)
    defaults = {} if is_script else layout.for_job(attempt.shares, attempt.part_number, request["need"]["gpus"], place)
    # As under torchrun: ranks that each took every core would only hinder each other.
    defaults.update({"OMP_NUM_THREADS": "1"} if len(attempt.ranks) > 1 else {})
    defaults.update(wandb_trials.DEFAULTS, **request["defaults"])
    lines = [*_surroundings(attempt, site, own), *parents.check(attempt.batch, own), surroundings.probe()]
    lines += [] if is_script else [f'export CT_HELD_GPUS="{vendor.IN_BASH}"']
    lines += [f"export {name}=${{{name}-{quote(value)}}}" for name, value in defaults.items()]
    # On one host, torchrun finds a free port itself, and the probe helps those releases that do not.
    lines += [f'export PET_{name}="${{PET_{name}-${name}}}"' for name in ("MASTER_ADDR", "MASTER_PORT") if attempt.gang]
    lines += backend.opening(attempt, site.work) if backend else []
    return [*lines, f"export CT_MASTER_PORT={place['port']}", *_command(attempt, site, rank, place["params"])]


def contained(attempt: Attempt, site: Site, lines: List[str], role: str) -> List[str]:
    """The same lines, inside the job's image if it has one."""
    batch, member = attempt.batch, site.member
    container = member["settings"]["container"]
    if container is None:
        return lines
    home = os.path.dirname(site.work) if batch.request["snapshot"] else attempt.home
    links = (
        os.path.join(site.work, path)
        for path, how in placed.load(home).items()
        if len(how) == 1 and how != placed.FOLDER
    )
    written = [site.work, attempt.home, batch.path("facts"), batch.path("prepared"), member["project"]]
    written += [os.path.realpath(one) for one in links] + container["mounts"]
    written += [batch.folder.root] * bool(batch.request["space"] and batch.request["space"]["method"] == "bayes")
    read = [batch.folder.path("code"), *":".join(parents.variables(batch).values()).split(":")]
    folders = {**dict.fromkeys(filter(None, read), False), **dict.fromkeys(written, True)}
    name = container_name(attempt, role)
    devices = _devices(attempt, member)
    gpus = _vendor(attempt).container_flags(container["runtime"], devices) if devices else []
    return containers.wrap(member["settings"], lines, site.work, folders, name, gpus)


def container_name(attempt: Attempt, role: str) -> str:
    return f"ct-{attempt.part['token']}-{role}"


def _surroundings(attempt: Attempt, site: Site, more: Dict[str, str]) -> List[str]:
    variables, container = {**_variables(attempt, site.member), **more}, site.member["settings"]["container"]
    if container:
        maker = _vendor(attempt)
        variables.update(maker.variables(maker.in_container(container["runtime"], _devices(attempt, site.member))))
    lines = surroundings.script(site.member, site.work, site.roots, variables)
    return lines + environments.activation(attempt.batch, site.member)


def _vendor(attempt: Attempt) -> "vendor.Vendor":
    return vendor.of(attempt.part.get("vendor"))


def _devices(attempt: Attempt, member: Member) -> List[str]:
    if "devices" in attempt.part or not attempt.batch.request["need"]["gpus"]:
        return attempt.part.get("devices", [])
    return vendor.shown_by(member["environment"])


def _command(attempt: Attempt, site: Site, rank: int, params: Values) -> List[str]:
    request = attempt.batch.request
    command, lines = request["command"], wandb_trials.for_trial(attempt.home, site.member) if request["space"] else []
    if request["wandb"]:
        command, params, lines = wandb_trials.for_agent(attempt, request["wandb"], site.member, rank)
    elif request["space"] and not params:
        return [*lines, *for_sampler(attempt, site), 'eval "$ct_line"']
    if request["console"]:
        how = json.dumps(Console({**request["console"], "project": site.member["project"]}))
        own = daemons.command_line(attempt.batch.folder.root, VERSION, "console", how)
        command = {"argv": [*own, *(command.get("argv") or ["bash", "--norc", "-c", command["shell"]])]}
    if request["debug"]:
        order = orders.complete(request["debug"], attempt.batch.folder, os.path.realpath(site.work))
        lines.append(f"export CT_DEBUG={quote(json.dumps(order))}")
    params_file = os.path.join(attempt.home, trial.JSON)
    return [*lines, surroundings.command_line(site.member, site.work, command, params, params_file)]


def _variables(attempt: Attempt, member: Member) -> Dict[str, str]:
    request, settings = attempt.batch.request, member["settings"]
    # A scheduler has set the variable itself, and counts its own way.
    backend = scheduler.of(attempt.batch)
    devices = attempt.part.get(
        "devices", None if request["need"]["gpus"] or (backend and backend.runs_a_script) else []
    )
    if request["screen"]:  # It holds no lease, and sees all GPUs or those that -m names.
        only = settings["only_gpus"]
        devices = None if only is None else [str(one) for one in only if one not in settings["blacklist"]]
    gpus = _vendor(attempt).variables(devices or [])
    # Some sites' Slurm gives both of AMD's layers the node's indices, and so hides all GPUs but the first.
    by_scheduler = member["environment"].get(amd.VISIBLE) if devices is None and _vendor(attempt) is amd else None
    if by_scheduler and not (backend and backend.runs_a_script):
        devices = by_scheduler.split(",")
        gpus = amd.variables(devices)
    return dict(
        request["env"],
        **({} if devices is None else gpus),
        CT_JOB_ID=attempt.batch.job_id(attempt.job),
        CT_ATTEMPT=str(attempt.number),
        CT_OUTPUT_DIR=os.path.join(attempt.home, "output"),
        CT_METRICS_FILE=attempt.metrics_file,
    )
