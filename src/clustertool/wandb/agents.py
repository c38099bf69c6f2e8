"""Queue agents for a sweep on the W&B server, and jobs that resume its runs."""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

from ..cluster import Cluster
from ..errors import Error, UsageError
from ..host.job.wandb_trials import resuming
from ..host.state.schema import Command, Metric, WandbRun, WandbSweep
from ..queue.deal import apportion
from ..queue.fleet import Fleet
from ..queue.job import Receipt, Spec
from ..remote import calls, fanout
from ..remote.session import Session
from ..sweep.file import DEFAULT_COMMAND
from .queries import Document, Queries
from .server import Server

Order = tuple[Fleet, Spec]

_BROKEN = ("crashed", "failed", "preempted")
_OVER = ("FINISHED", "CANCELED", "CANCELLED", "KILLED")


class Sweep(NamedTuple):
    """`path` is entity/project/id. `left` is how many trials it still has, if it has an end."""

    path: str
    name: str
    config: Document
    left: int | None


class LeftOut(NamedTuple):
    """Why a run is not resumed. One that is still running is no fault."""

    text: str
    is_fault: bool


def create(
    cluster: Cluster,
    server: Server,
    config: Document,
    names: list[str],
    count: int | None,
    flags: Spec,
    dry_run: bool,
) -> Sweep:
    """`config` is from `file.for_server`. The hosts are asked first, so that a refusal leaves no empty sweep behind."""
    size, name = config.pop("size"), config.pop("stem")
    config["name"] = name = names[0] if names else config.get("name", name)
    settings = cluster.config.values.get("wandb", {})
    if settings.get("add_name_argument") or settings.get("add_name_argumet"):
        config["parameters"]["name"] = {"value": f"sweep_{name}"}
    project = server.account.project or "uncategorized"
    sweep = Sweep(f"{server.entity}/{project}/ID", str(name), config, size)
    if dry_run:
        return sweep
    list(place(cluster, for_agents(cluster, server, sweep, count, flags), dry_run=True))
    sweep_id = server.ask(
        Queries.create_sweep, f"the entity {server.entity}", config=config, entity=server.entity, project=project
    )
    return sweep._replace(path=f"{server.entity}/{project}/{sweep_id}")


def look_up(server: Server, reference: str, to_join: bool) -> Sweep:
    path, *namesakes = server.sweeps_called(reference)
    if namesakes:
        raise UsageError(f'several sweeps are called "{reference}". Choose one of: {", ".join([path, *namesakes])}')
    found = server.ask(Queries.sweep, f"the sweep {path}", path=path)
    config = found["config"]
    size = min(filter(None, [found["size"], config.get("run_cap")]), default=None)
    left = size - len(_states(server, path)) if size and to_join else None
    if to_join and (str(found["state"]).upper() in _OVER or (left is not None and left <= 0)):
        raise UsageError(f"{path} has no trials left. `ct wandb resume {path}` restarts its crashed runs")
    return Sweep(path, found["name"] or path.rpartition("/")[2], config, left)


def for_agents(cluster: Cluster, server: Server, sweep: Sweep, count: int | None, flags: Spec) -> list[Order]:
    """With an end in sight, each trial is a job, whose agent takes just that one. That keeps -c exact."""
    total = min(filter(None, [count, sweep.left]), default=None)
    if not total and flags.ranks:  # Each trial needs its other ranks started afresh.
        total = flags.max_running or 1
        cluster.fleet.notify(f"with -mgpu an agent takes one trial, so {total} will run. Ask for more with -c")
    command = Command(argv=["wandb", "agent", *["--count", "1"] * bool(total), sweep.path])
    spec = _spec(cluster, server, sweep, flags._replace(command=command), is_endless=not total)
    places = cluster.fleet.places()
    if not total and not flags.max_running and any(places):
        raise UsageError("this sweep has no end, so on Slurm say how many trials with -c, or how many agents with -r")
    places = places[: min(filter(None, [total, flags.max_running, len(places)]))]
    limits = _shares(flags.max_running, [1] * len(places))
    totals = _shares(total, [limit or 1 for limit in limits]) if total else limits
    return [
        (cluster.fleet.only(place), spec._replace(total=share or 0, max_running=limit if total else None))
        for place, limit, share in zip(places, limits, totals, strict=True)
        if share != 0
    ]


def for_resuming(
    cluster: Cluster, server: Server, sweep: Sweep, force: int, count: int | None, flags: Spec
) -> tuple[list[Order], list[LeftOut]]:
    """Also returns why some runs are left out. `force` 1 adds the runs that ended well, and 2 the running ones."""
    wanted = _BROKEN + ("finished", "killed") * (force > 0) + ("running", "preempting") * (force > 1)
    runs = sorted(run for run, state in _states(server, sweep.path).items() if state in wanted)
    spec = _spec(cluster, server, sweep, flags, is_endless=False)
    assert spec.wandb
    wandb = spec.wandb
    spec = spec._replace(command=resuming(wandb["command"], wandb["resume"]))
    homes, left_out = _homes(cluster, runs, wandb) if runs else ({}, [])
    by_place: dict[str | None, list[str]] = {}
    for run in sorted(list(homes)[:count], key=lambda run: homes[run][0].folder):
        host = homes[run][0].host
        by_place.setdefault(host.name if host.target_dir else None, []).append(run)
    if flags.max_running and flags.max_running < len(by_place):
        raise UsageError(f"the runs lie in {len(by_place)} places, which cannot share -r. Raise it, or choose with -m")
    spare = _shares(flags.max_running and flags.max_running - len(by_place), [len(own) for own in by_place.values()])
    orders = []
    for (place, own), more in zip(by_place.items(), spare, strict=True):
        names = [[session.host.name for session in homes[run]] for run in own]
        changed = spec._replace(total=len(own), homes=names, max_running=None if more is None else more + 1)
        resumed = wandb.copy()
        resumed["runs"] = [_values(server, sweep, run) for run in own]
        orders.append((cluster.fleet.only(place), changed._replace(wandb=resumed)))
    return orders, left_out


def place(cluster: Cluster, orders: list[Order], dry_run: bool) -> Iterator[Receipt]:
    """If one place refuses, none starts."""
    for fleet, spec in orders if len(orders) > 1 and not dry_run else []:
        cluster.work.queue(spec, True, fleet)
    return (cluster.work.queue(spec, dry_run, fleet) for fleet, spec in orders)


def _spec(cluster: Cluster, server: Server, sweep: Sweep, flags: Spec, is_endless: bool) -> Spec:
    values, config = cluster.config.values, sweep.config
    try:
        words = shlex.split(values.get("resume_command", "--restore ${ckpt}"))
    except ValueError:
        raise UsageError('"resume_command" in the config has a quote that is not closed. Close it') from None
    metric = config.get("metric") or {}
    # The server holds whatever its user wrote, and the hosts read only text here.
    template, program = list(map(str, config.get("command") or DEFAULT_COMMAND)), str(config.get("program") or "")
    wandb = WandbSweep(
        sweep=sweep.path,
        command=Command(template=template, program=program),
        is_endless=is_endless,
        runs=None,
        resume=words,
        checkpoints=values.get("wandb_ckpt_path", "wandb/*${id}*/files/checkpoint"),
    )
    return flags._replace(
        name=flags.name or sweep.name,
        in_place=True,
        env={**server.account.variables(), "WANDB_MODE": "online", **flags.env},
        metric=Metric(name=str(metric["name"]), goal=str(metric.get("goal") or "minimize"))
        if metric.get("name")
        else None,
        wandb=wandb,
    )


def _values(server: Server, sweep: Sweep, run: str) -> WandbRun:
    """Without them, a script's own defaults would replace the values that the run was trained with."""
    path = f"{sweep.path.rpartition('/')[0]}/{run}"
    config = server.ask(Queries.config, f"the run {path}", path=path)
    params = {name: config[name] for name in sweep.config.get("parameters", {}) if name in config}
    return WandbRun(run=run, params=params)


def _states(server: Server, path: str) -> dict[str, str]:
    project, _, sweep = path.rpartition("/")
    return server.ask(Queries.states, f"the sweep {path}", project=project, filters={"sweep": sweep})


def _homes(cluster: Cluster, runs: list[str], wandb: WandbSweep) -> tuple[dict[str, list[Session]], list[LeftOut]]:
    """For each run, the hosts of one state folder that see its newest checkpoint."""
    replies, errors = fanout.each(
        cluster.fleet.chosen(),
        lambda one: one.call(
            calls.wandb_runs.checkpoints,
            project=one.host.place_of(cluster.folder),
            pattern=wandb["checkpoints"],
            runs=runs,
        ),
    )
    if errors:  # A run may be alive there, or have a newer checkpoint.
        names = ",".join(session.host.name for session in errors)
        raise Error(f"{'; '.join(map(str, errors.values()))}. Nothing was started. To go on without: -m '~{names}'")
    sessions, homes, left_out = list(replies), {}, []
    for number, run in enumerate(runs):
        saved = {session: reply["saved"][run] for session, reply in replies.items() if run in reply["saved"]}
        if alive := [session.host.name for session, reply in replies.items() if run in reply["live"]]:
            left_out.append(LeftOut(f"{run} still runs, or waits to, on {alive[0]}", is_fault=False))
        elif not saved and any("${ckpt}" in word for word in wandb["resume"]):
            text = f'{run} has no checkpoint on the chosen hosts. Check "wandb_ckpt_path", -m and -s'
            left_out.append(LeftOut(text, is_fault=True))
        else:
            best = max(saved, key=lambda one: saved[one]) if saved else sessions[number % len(sessions)]
            homes[run] = [one for one in sessions if one.folder == best.folder and saved.get(one) == saved.get(best)]
    return homes, left_out


def _shares(total: int | None, weights: list[int]) -> list[int | None]:
    if total is None or not weights:
        return [None] * len(weights)
    return list(apportion(total, {str(place): weight for place, weight in enumerate(weights)}).values())
