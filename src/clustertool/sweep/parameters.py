"""Turn a sweep file's `parameters` into the space that host/state/space.py draws from."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from ..host.state.schema import Parameter, Values
from ..host.system import shapes
from . import slips
from .document import Node

_KEYS = ("values", "value", "min", "max", "distribution", "probabilities", "q", "mu", "sigma", "a", "b", "parameters")
_ROUNDABLE = ("uniform", "log_uniform", "log_uniform_values", "normal", "log_normal", "beta")
_BOUNDS = {"min": None, "max": None}
# The keys of each distribution, with their defaults.
_TAKES: dict[str, Mapping[str, float | None]] = {
    "constant": {"value": None},
    "categorical": {"values": None},
    "categorical_w_probabilities": {"values": None, "probabilities": None},
    **dict.fromkeys(("int_uniform", "uniform", "log_uniform", "inv_log_uniform"), _BOUNDS),
    **dict.fromkeys(("log_uniform_values", "inv_log_uniform_values"), _BOUNDS),
    **dict.fromkeys(("normal", "log_normal"), {"mu": 0, "sigma": 1}),  # noqa: RUF024
    "beta": {"a": 1, "b": 1},
}
_TAKES.update({f"q_{name}": {**_TAKES[name], "q": 1.0} for name in _ROUNDABLE})
_LARGEST_EXPONENT = 709


def read(node: Node, is_grid: bool, notify: Callable[[str], None], above: tuple[str, ...] = ()) -> list[Parameter]:
    """Sorted by name, with nested parameters in their parent's place, as W&B orders a grid."""
    if not isinstance(node.value, dict) or not node.value:
        node.fail("`parameters` must list at least one name, each with `value`, `values`, or `min` and `max`")
    found = []
    for name, spec in sorted(node.value.items()):
        path = (*above, name)
        what = f'parameter "{".".join(path)}"'
        if not isinstance(spec.value, dict) or not spec.value:
            form = f"values: {spec.plain()}" if isinstance(spec.value, list) else f"value: {spec.text or '...'}"
            spec.fail(f"{what} must be a mapping. Write `{name}: {{{form}}}`")
        keys = spec.keywords(_KEYS, what)
        if "parameters" not in keys:
            found.append(_distribution(list(path), spec, keys, what, is_grid))
            for key in keys.keys() & {"value", "values"}:
                if slip := slips.find(keys[key], ".".join(path), key == "values"):
                    notify(slip)
        elif len(keys) > 1:
            spec.fail(f"{what} has nested `parameters`, so it takes no other key")
        else:
            found += read(keys["parameters"], is_grid, notify, path)
    return found


def for_server(node: Node) -> Values:
    """What `read` has accepted, spelt as W&B wants it. Its client infers less, so each distribution is named."""
    found: Values = {}
    for name, spec in node.value.items():
        keys = spec.keywords(_KEYS, name)
        if "parameters" in keys:
            found[name] = {"parameters": for_server(keys["parameters"])}
            continue
        named = keys.pop("distribution", None)
        found[name] = {
            key: one.plain() if key.startswith(("v", "p")) else number(one, key) for key, one in keys.items()
        }
        if named or "min" in keys:
            found[name]["distribution"] = named.word(tuple(_TAKES), "") if named else _inferred(spec, keys, name)
    return found


def _distribution(path: list[str], spec: Node, keys: dict[str, Node], what: str, is_grid: bool) -> Parameter:
    named = keys.pop("distribution", None)
    kind = named.word(tuple(_TAKES), "distribution") if named else _inferred(spec, keys, what)
    takes = _TAKES[kind]
    for key, node in keys.items():
        if key not in takes:
            node.fail(
                f"{what} is {kind}, which takes {' and '.join(takes)}, not `{key}`. "
                "Remove it, or name another `distribution`"
            )
    for key, default in takes.items():
        if default is None and key not in keys:
            spec.fail(f"{what} is {kind}, and needs `{key}`")
    if kind == "constant":
        return Parameter(path=path, values=[keys["value"].plain()])
    if kind.startswith("categorical"):
        return _categorical(path, keys, what, is_grid)
    numbers = {key: default for key, default in takes.items() if default is not None}
    numbers |= {key: number(node, f"`{key}` of {what}") for key, node in keys.items()}
    _check_numbers(kind, numbers, keys, what)
    low, high = numbers.get("min", 0), numbers.get("max", 0)
    if kind == "int_uniform":
        return Parameter(path=path, range=(int(low), 1), count=int(high) - int(low) + 1)
    if is_grid and kind == "q_uniform":
        # As in W&B, this grid stops short of `max`.
        count = max(1, math.ceil(min((high - low) / numbers["q"], 1e18) - 1e-9))
        return Parameter(path=path, range=(low, numbers["q"]), count=count)
    if is_grid:
        spec.fail(f"{what} is continuous ({kind}), so a grid cannot list it. Give it `values`, or use `method: random`")
    # Which numbers it has depends on the law.
    return shapes.check(Parameter, {"path": path, "law": kind.removeprefix("q_"), **numbers})


def _inferred(spec: Node, keys: dict[str, Node], what: str) -> str:
    if "value" in keys:
        return "constant"
    if "values" in keys:
        return "categorical_w_probabilities" if "probabilities" in keys else "categorical"
    if "min" not in keys or "max" not in keys:
        spec.fail(f"{what} needs `value`, `values`, both `min` and `max`, or a `distribution`")
    bounds = [number(keys[key], f"`{key}` of {what}") for key in _BOUNDS]
    return "int_uniform" if all(isinstance(bound, int) for bound in bounds) else "uniform"


def _categorical(path: list[str], keys: dict[str, Node], what: str, is_grid: bool) -> Parameter:
    values = keys["values"].plain()
    if not isinstance(values, list) or not values:
        keys["values"].fail(f"`values` of {what} must be a list with at least one item, such as [1, 2]")
    if "probabilities" not in keys:
        unique: dict[object, Any] = {}
        for value in values:  # 1 equals 1.0, but not true.
            unique.setdefault(value if type(value) in (int, float) else repr(value), value)
        return Parameter(path=path, values=list(unique.values()) if is_grid else values)
    node = keys["probabilities"]
    if is_grid:
        node.fail(
            f"a grid tries every value, so {what} can have no `probabilities`. Remove them, or use `method: random`"
        )
    weights = [number(item, "a probability") for item in node.value] if isinstance(node.value, list) else []
    if len(weights) != len(values) or min(weights) < 0 or not math.isclose(sum(weights), 1, abs_tol=1e-4):
        wanted = f"{len(values)} numbers, one for each value, that add up to 1" if values[1:] else "[1]"
        node.fail(f"`probabilities` of {what} must be {wanted}")
    return Parameter(path=path, values=values, probabilities=weights)


def _check_numbers(kind: str, numbers: dict[str, float], keys: dict[str, Node], what: str) -> None:
    for key in {"q", "sigma", "a", "b", *(["min"] if kind.endswith("_values") else [])} & set(keys):
        if numbers[key] <= 0:
            keys[key].fail(f"`{key}` of {what} must be above 0")
    if "min" in numbers and numbers["min"] >= numbers["max"]:
        keys["min"].fail(f"`min` of {what} must be below `max`. Swap them, or use `value` for a fixed one")
    for key, node in keys.items():
        if kind == "int_uniform" and numbers[key] != int(numbers[key]):
            node.fail(f"`{key}` of {what} must be a whole number. For fractions, use `distribution: uniform`")
        if kind.endswith("log_uniform") and key in _BOUNDS and abs(numbers[key]) > _LARGEST_EXPONENT:
            node.fail(f"{kind} takes exponents, and e^{numbers[key]} overflows. Use `distribution: {kind}_values`")
        if kind.endswith("log_normal") and numbers["mu"] + 9 * numbers["sigma"] > _LARGEST_EXPONENT:
            node.fail(f"{kind} raises e to its draw, which would overflow. Lower `mu` or `sigma`")


def number(node: Node, what: str) -> int | float:
    value = node.value
    if isinstance(value, str):  # Written in quotes, as people do to get 1e-5 past other YAML readers.
        try:
            value = int(value) if value.strip().lstrip("+-").isdecimal() else float(value)
        except ValueError:
            value = None
    if type(value) not in (int, float) or not abs(value) < 1e300:
        node.fail(f'{what} must be a number, such as 0.001 or 1e-3, not "{node.text}"')
    assert isinstance(value, int | float)
    return value
