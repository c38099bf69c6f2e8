"""A sweep file's `trials`: combinations that are no grid."""

from collections.abc import Callable, Iterator

from ..host.state.schema import Parameter
from . import grid, slips
from .document import Node

_FORM = "such as `- {model: small, lr: 1e-3}`"


def read(node: Node, others: list[Parameter], notify: Callable[[str], None]) -> Parameter:
    """One parameter, whose values are the combinations. It is crossed with `others`."""
    if not isinstance(node.value, list) or not node.value:
        node.fail(f"`trials` must list at least one combination, {_FORM}. To limit their number, use `run_cap`")
    taken = {one["path"][0] for one in others}
    lines: dict[object, int] = {}
    doubts: dict[str, str] = {}
    for trial in node.value:
        if not isinstance(trial.value, dict) or not trial.value:
            trial.fail(f"each of `trials` must give at least one name a value, {_FORM}")
        for name, one in trial.value.items():
            _check(name, one, taken)
            if name not in doubts and (slip := slips.find(one, name, False)):
                doubts[name] = slip
        key = grid.identity(trial.plain())
        if key in lines:
            trial.fail(f"this trial is already on line {lines[key]}. Remove one, or give each a seed")
        lines[key] = trial.line
    for doubt in doubts.values():
        notify(doubt)
    return Parameter(path=[], values=node.plain())


def by_name(parameters: list[Parameter]) -> Iterator[Parameter]:
    """With each name in `trials` as a parameter of its own."""
    for parameter in parameters:
        if parameter["path"]:
            yield parameter
            continue
        named: dict[str, list[object]] = {}
        for name, value in (pair for trial in parameter["values"] for pair in trial.items()):
            named.setdefault(name, []).append(value)
        yield from (Parameter(path=[name], values=values) for name, values in named.items())


def _check(name: str, node: Node, taken: set[str]) -> None:
    if name in taken:
        node.fail(f'"{name}" is in `parameters` too, which `trials` are crossed with. Keep it in one of the two')
    if node.value is None and not node.text:
        # {lr:0.1}, {lr=0.1} and {lr: 0,001} each hold a name with no value.
        node.fail(f'"{name}" has no value. Write `name: value`, with a space, a point in numbers, and null for none')
    if isinstance(node.value, dict) and node.value.keys() & {"value", "values", "distribution"}:
        node.fail(f'in `trials`, "{name}" takes its one value as it is. Move it to `parameters` to try several')
