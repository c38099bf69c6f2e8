"""Which trials an extension adds. Nothing here acts."""

import itertools
import json
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ..errors import UsageError, suggestion
from ..host.state import plan, space
from ..host.state.schema import Command, Parameter, Space, Span, Summary, Values
from ..queue.job import MOST_JOBS
from ..sweep import grid
from ..sweep.forms import Grid
from .values import identity, leaves, nested

_DRAWS_IN_VAIN = 20_000


class Wanted(NamedTuple):
    parameters: list[Parameter]
    spelling: dict[str, dict[str, str]]


class Trials(NamedTuple):
    """As in an `Extension`."""

    space: Space | None
    picks: list[Span]
    command: Command


def read(given: Grid) -> Wanted:
    if isinstance(given, Mapping):
        return Wanted(grid.from_mapping(given), {})
    return Wanted(*grid.read([given] if isinstance(given, str) else list(map(str, given))))


def by_grid(request: Summary, known: list[Values], wanted: Wanted, most: int | None) -> Trials:
    """Each setting that the sweep has of its other parameters, with each combination of these."""
    parameters, spelling = wanted
    trials = [leaves(params) for params in known if params]
    paths = {".".join(path): path for trial in trials for path in trial}
    chosen = []
    for parameter in parameters:
        name = ".".join(parameter["path"])
        if name not in paths:
            advice = suggestion(name, paths) if paths else "No trial of it has values"
            raise UsageError(f'--grid: {request["id"]} has no parameter "{name}". {advice}')
        parameter = {**parameter, "path": list(paths[name])}
        if "spelling" not in request["command"] and "values" in parameter:
            parameter["values"] = _like([trial.get(paths[name], "") for trial in trials], parameter, spelling)
        chosen.append(parameter)
    replaced = {tuple(parameter["path"]) for parameter in chosen}
    # They keep their places, and so the command keeps its order.
    blanked = ({path: None if path in replaced else one for path, one in trial.items()} for trial in trials)
    settings = {identity({path: one for path, one in each.items() if path not in replaced}): each for each in blanked}
    search = Space(method="grid", parameters=[Parameter(path=[], values=list(map(nested, settings.values()))), *chosen])
    command = (request["extensions"][-1] if request["extensions"] else request)["command"].copy()
    if "spelling" in command:
        earlier = command["spelling"]
        command["spelling"] = {name: spelling.get(name, {}) | earlier.get(name, {}) for name in earlier | spelling}
    numbers = range(1, space.grid_size(search) + 1)
    return Trials(search, _untried(search, numbers, known, most or MOST_JOBS + 1), command)


def by_count(request: Summary, known: list[Values], count: int) -> Trials:
    """Fewer if the sweep's own space has no more."""
    search = request["space"]
    if search and search["method"] == "bayes" and (size := space.grid_size(search)):
        tried = len({identity(leaves(params)) for params in known if params}) + known.count({})
        count = max(0, min(count, size - tried))
    if not search or search["method"] == "bayes":  # The sampler draws as each starts.
        return Trials(search, [(1, count + 1)], request["command"])
    numbers = range(1, space.grid_size(search) + 1) if search["method"] == "grid" else itertools.count(1)
    return Trials(search, _untried(search, numbers, known, count), request["command"])


def values_of(request: Summary, drawn: dict[int, Values]) -> list[Values]:
    """Every trial's. `drawn` has those that a Bayesian search has chosen."""
    return [params or drawn.get(job, {}) for job, params in enumerate(plan.every_value(request), 1)]


def _like(earlier: list[Any], parameter: Parameter, spelling: dict[str, dict[str, str]]) -> list[Any]:
    """Where a sweep file's values are text, so are the new ones: 1.10 is then a version, and no number."""
    if not all(isinstance(one, str) for one in earlier):
        return parameter["values"]
    typed = spelling.get(".".join(parameter["path"]), {})
    return [typed.get(json.dumps(one), str(one)) for one in parameter["values"]]


def _untried(search: Space, numbers: Iterable[int], known: list[Values], most: int) -> list[Span]:
    seen, picks = {identity(leaves(params)) for params in known}, list[Span]()
    total = last = 0
    for number in numbers:
        if total == most or (search["method"] == "random" and number > max(last, len(known)) + _DRAWS_IN_VAIN):
            break
        key = identity(leaves(space.values(search, number)))
        if key not in seen:
            seen.add(key)
            picks.append((picks.pop()[0] if picks and last == number - 1 else number, number + 1))
            total, last = total + 1, number
    return picks
