"""A new job from an earlier one's frozen code, command and settings."""

from collections.abc import Mapping

from ..config import notify
from ..errors import UsageError
from ..host.job import command
from ..host.state import plan, space
from ..host.state.schema import Metric, Parameter, Space
from ..queue import lookup, requests
from ..queue import options as choices
from ..queue.fleet import Fleet
from ..queue.job import SlurmOptions, Spec
from ..queue.options import Options
from ..queue.parcel import Frozen
from . import setting
from .earlier import Earlier

_DECISIVE = ("python", "envs", "prepare", "prefix_command", "modules", "commands")


def prepare(earlier: Earlier, settings: Mapping[str, str], options: Options) -> tuple[Spec, Fleet, Frozen]:
    """What to run, where, and its code. `settings` are as for --set."""
    work, target = earlier.work, earlier.target
    if target.is_sweep and work.count > 1:
        problem = f"{work.id} has {work.count:,} {target.noun}s. Name one, such as {work.job_id(1)}"
        raise UsageError(f"{problem}, or add to them with `ct extend`")
    number = target.numbers[0] if target.numbers else 1
    folder, row = work.locate(number)
    changes, job = row.get("changes"), work.job(number)
    stored = earlier.described(folder)["request"].copy()
    stored.update({"steers": work.steers, "priority": work.priority})
    if work.steering.time_limit:
        plan.set_time(stored, work.steering.time_limit)
    stored = plan.changed(stored, changes)
    assert job
    for is_wrong, problem in [
        (not stored["snapshot"], "ran in place, so ct has no frozen code of it. Submit it afresh"),
        (stored["wandb"], "got its command from a W&B server. `ct wandb resume` takes up its run"),
        (stored["console"], "ran in a debugger's console. Use `ct debug` again"),
        (stored["space"] and not job.params, "has not drawn its values yet. Wait until it has started"),
    ]:
        if is_wrong:
            raise UsageError(f"{job.id} {problem}")
    spec = requests.spec_of(stored)._replace(command=plan.command(work.request, number, changes), is_one_trial=True)
    spec, params = setting.apply(spec, job.params, settings, earlier.fleet.notify)
    if spec.metric:
        spec = spec._replace(metric=Metric(name=spec.metric["name"], goal=spec.metric["goal"]))
    if spec.space:
        spec = spec._replace(space=Space(method="grid", parameters=[Parameter(path=[], values=[params])]))
    if stored["is_sweep"]:  # Its name must go on meaning the sweep.
        spec = spec._replace(name=f"{spec.name}-{number}")
    fleet = _where(earlier, folder)
    if stored["notify"] and notify.channels(fleet.config):
        spec = spec._replace(notify=True)
    if not fleet.uses_slurm:
        if spec.slurm.script:
            raise UsageError(f"{job.id} ran an sbatch script, which needs Slurm. Leave out -m, or name a target")
        spec = spec._replace(slurm=SlurmOptions())
    if options.get("in_place"):
        raise UsageError("`rerun` runs the job's frozen code, so --in-place cannot apply. Use `ct submit`")
    if options.get("gpus") == 0:
        spec = spec._replace(gpu_types=(), gpu_memory_gb=0)
    if any(one["promised"] for one in stored["parents"]) and not (options.get("after") or options.get("after_any")):
        options = {**options, **_same_parents(earlier)}
    spec = choices.apply(spec, options, fleet.uses_slurm)._replace(total=choices.count(options) or 1)
    return spec, fleet, earlier.code_of(number, folder)


def _same_parents(earlier: Earlier) -> Options:
    work, parents = earlier.work, earlier.work.request["parents"]
    try:
        lookup.find(earlier.survey.fleet, [one["id"] for one in parents], mend=False)
    except UsageError:
        ids = ", ".join(one["id"] for one in parents)
        raise UsageError(f"{work.id} reads the folders of {ids}, and they are gone. Name others with --after") from None
    if pair := earlier.outdone():
        earlier.fleet.notify(f"{work.id} read the best trial of its time, {pair[0]}. This reads today's, {pair[1]}")
    after, after_any = ([one["id"] for one in parents if one["is_any"] is flag] for flag in (False, True))
    return Options(after=after, after_any=after_any)


def command_of(spec: Spec) -> str:
    return command.text(spec.command, space.values(spec.space, 1) if spec.space else {})


def _where(earlier: Earlier, folder: str) -> Fleet:
    """On the same hosts, unless -m or -s says otherwise."""
    work, fleet = earlier.work, earlier.fleet
    then = {name: one for key in earlier.sessions for name, one in earlier.described(key)["settings"].items()}
    if earlier.is_on_slurm and not (fleet.is_narrowed and fleet.selection and not fleet.uses_slurm):
        name = work.hosts_of(folder)[0]
        if not fleet.is_narrowed and name not in fleet.config.slurm:
            raise UsageError(f'{work.id} ran on {name}, which "slurm" in the config lacks. Add it, or choose with -m')
        fleet = fleet.aimed({}, fleet.targets if fleet.is_narrowed else {name: []})
    elif not fleet.is_narrowed and not fleet.uses_slurm:
        fleet = fleet.aimed({name: one["only_gpus"] for name, one in then.items() if name in work.hosts()}, {})
    for one in (one for one in fleet.hosts() if one.name in then):
        now = dict(fleet.config.job_settings(one))
        changed = [key for key, old in then[one.name].items() if key in _DECISIVE and now[key] != old]
        if changed:
            keys = ", ".join(f'"{key}"' for key in changed)
            fleet.notify(f"the config's {keys} has changed since {work.id} was submitted. Today's counts")
    return fleet
