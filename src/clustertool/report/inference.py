"""Parameters for jobs that declare none, such as those of a shell loop: whatever differs between their commands."""

import re
from collections.abc import Collection, Sequence
from typing import Any

from ..host.state.schema import Values
from ..queue import words
from ..queue.job import Job
from ..queue.ranking import flat
from ..sweep import grid
from ..sweep.grid import identity
from .values import ABSENT, exact

_REST = ""  # In place of a name: the words that are no setting.
_A_NUMBER = re.compile(r"(\d+(?:\.\d+)?)")


def params(jobs: Sequence[Job]) -> dict[str, Values]:
    """By id, what each job has beyond its own parameters. What differs and has no name is called `command`."""
    sweeps: dict[str, list[Job]] = {}
    for job in (job for job in jobs if job.params):
        sweeps.setdefault(work_of(job), []).append(job)
    if len({job.command for job in jobs}) < 2 or [len(jobs)] == [len(trials) for trials in sweeps.values()]:
        return {}
    found = {job.id: _read(job.command) for job in jobs}
    own = {job.id: flat(job.params) for job in jobs}
    # What varies within a sweep follows from its parameters, under whatever name. So it may where they have one value.
    fixed = {sweep: _common([found[job.id] for job in trials]) for sweep, trials in sweeps.items()}
    filled = {name for job in jobs if job.params for name in found[job.id].keys() - fixed[work_of(job)].keys()}
    for job in (job for job in jobs if job.params):
        same, values = fixed[work_of(job)], list(own[job.id].values())
        taken = {*job.params, *own[job.id], *(name for name in filled & same.keys() if _shows(same[name], values))}
        found[job.id] = {name: value for name, value in same.items() if name not in taken}
        found[job.id][_REST] = [word for word in same[_REST] if grid.value(word) not in values]
    declared = {name for one in own.values() for name in one}
    names = dict.fromkeys(name for one in found.values() for name in one)
    differing = [
        name
        for name in sorted(names, key=lambda name: name != _REST)
        if name in declared or len({identity(one.get(name, ABSENT)) for one in found.values()}) > 1
    ]
    rest = free_name("command", {*declared, *names})
    return {
        key: {name or rest: one[name] if name else " ".join(one[name]) for name in differing if name in one}
        for key, one in found.items()
    }


def overridden(job: Job, arguments: str) -> Job:
    """With the values that a retry's further arguments give its parameters. Programs take the last of two."""
    own = {name.replace("-", "_"): name for name in flat(job.params)}
    given = {own[key]: one for name, one in _read(arguments).items() if (key := name.replace("-", "_")) in own}
    return job._replace(params=flat(job.params) | given) if given else job


def work_of(job: Job) -> str:
    return job.id.partition(".")[0]


def free_name(name: str, taken: Collection[str]) -> str:
    return free_name(name + "_", taken) if name in taken else name


def masked(texts: dict[str, str], over: str, values: Values) -> dict[str, str]:
    """`runs/s1` and `runs/s2` both become `runs/s{seed}`, if that number is the seed in all texts of their shape."""
    pieces = {key: _A_NUMBER.split(text) for key, text in texts.items()}
    alike: dict[tuple[str, ...], list[str]] = {}
    for key, one in pieces.items():
        alike.setdefault(tuple(one[::2]), []).append(key)
    for keys in alike.values():
        for at in range(1, len(pieces[keys[0]]), 2):
            follows = all(pieces[key][at].lstrip("0") == exact(values[key]).lstrip("0") for key in keys)
            for key in keys if follows and len({pieces[key][at] for key in keys}) > 1 else ():
                pieces[key][at] = f"{{{over}}}"
    return {key: "".join(one) for key, one in pieces.items()}


def _read(command: str) -> Values:
    line = words.without_output(words.split(command))
    if len(line) == 3 and line[0] in ("bash", "sh") and line[1].endswith("c"):
        return _read(line[2])
    given: dict[str, list[Any]] = {}
    for setting in reversed(words.settings(line)):
        values = [grid.value(text) for text in setting.values] or [True]
        given[setting.name] = values if given.get(setting.name, values) == values else values + given[setting.name]
        del line[setting.start : setting.end]
    return {_REST: line} | {name: one if one[1:] else one[0] for name, one in reversed(given.items())}


def _shows(setting: Any, values: list[Any]) -> bool:
    """Whether it is one of these, or a text such as `runs/adam-s3` with one in it."""
    parts = re.split(r"[/_=-]", setting) + _A_NUMBER.findall(setting) if isinstance(setting, str) else []
    return any(one in values for one in [setting, *map(grid.value, parts)])


def _common(found: list[Values]) -> Values:
    rest = [word for word in found[0][_REST] if all(word in one[_REST] for one in found)]
    same = {name: value for name, value in found[0].items() if all(one.get(name, ABSENT) == value for one in found)}
    return same | {_REST: rest}
