"""A trial's values as a function of its number, so that a sweep of any size is one small record."""

import math
from typing import Any, Callable, Iterator, List, Optional

from .schema import Parameter, Space, Values


def choices(parameter: Parameter) -> Optional[int]:
    """How many values the parameter has, or None for a continuum."""
    return len(parameter["values"]) if "values" in parameter else parameter.get("count")


def names(space: Space) -> List[str]:
    """The parameters' names, with dots in nested ones."""
    found: List[str] = []
    for parameter in space["parameters"]:
        path = parameter["path"]
        found += [".".join(path)] if path else [name for one in parameter["values"] for name in _flat_names(one)]
    return list(dict.fromkeys(found))


def grid_size(space: Space) -> int:
    size = 1
    for parameter in space["parameters"]:
        size *= choices(parameter) or 0
    return size


def values(space: Space, trial: int) -> Values:
    """Trials count from 1. In a grid, the last parameter varies fastest. A Bayesian trial has none until it starts."""
    if space["method"] != "grid":
        return at_point(space, random_point(space, trial)) if space["method"] == "random" else {}
    point: List[float] = []
    rest = trial - 1
    for parameter in reversed(space["parameters"]):
        rest, place = divmod(rest, choices(parameter) or 1)
        point.insert(0, place)
    return at_point(space, point)


def random_point(space: Space, trial: int) -> List[float]:
    """A point has for each parameter the number of a value or, in a continuum, a quantile."""
    import random

    # Only `random()` is promised to give the same numbers in every Python.
    generator = random.Random(f"{space.get('seed')}/{trial}")
    return [_place(parameter, generator.random()) for parameter in space["parameters"]]


def at_point(space: Space, point: List[float]) -> Values:
    result: Values = {}
    for parameter, place in zip(space["parameters"], point):
        value = _nth(parameter, int(place)) if choices(parameter) else _rounded(parameter, place)
        level, path = result, parameter["path"]
        for name in path[:-1]:
            level[name] = dict(level.get(name, {}))  # It may be the space's own.
            level = level[name]
        level.update({path[-1]: value} if path else value)
    return result


def _flat_names(mapping: Values, above: str = "") -> Iterator[str]:
    for name, value in mapping.items():
        yield from _flat_names(value, f"{above}{name}.") if isinstance(value, dict) and value else [above + name]


def _nth(parameter: Parameter, place: int) -> Any:
    if "values" in parameter:
        return parameter["values"][place]
    start, step = parameter["range"]
    value = start + place * step
    return value if isinstance(value, int) else _tidy(value)


def _place(parameter: Parameter, u: float) -> float:
    if "probabilities" in parameter:
        possible = [pair for pair in enumerate(parameter["probabilities"]) if pair[1]]
        for place, probability in possible:
            u -= probability
            if u < 0:
                return place
        return possible[-1][0]
    count = choices(parameter)
    return u if count is None else min(int(u * count), count - 1)


def _rounded(parameter: Parameter, u: float) -> Any:
    value, q = _quantile(parameter, u), parameter.get("q")
    if q is None:
        return value
    return round(value / q) * q if isinstance(q, int) else _tidy(round(value / q) * q)


def _quantile(parameter: Parameter, u: float) -> float:
    law = parameter["law"]
    if law == "beta":
        return _inverse(lambda x: _beta(parameter["a"], parameter["b"], x), u, 0, 1)
    if law in ("normal", "log_normal"):
        # A sampler likes to try the very ends.
        gauss = _inverse(lambda x: math.erfc(-x / math.sqrt(2)) / 2, min(max(u, 1e-6), 1 - 1e-6), -5, 5)
        normal: float = parameter["mu"] + parameter["sigma"] * gauss
        return normal if law == "normal" else math.exp(normal)
    low: float = parameter["min"]
    high: float = parameter["max"]
    if law.endswith("log_uniform_values"):
        return min(max(math.exp(math.log(low) * (1 - u) + math.log(high) * u), low), high)
    uniform = low * (1 - u) + high * u
    if law == "uniform":
        return min(max(uniform, low), high)
    return math.exp(-uniform if law == "inv_log_uniform" else uniform)


def _inverse(share_below: Callable[[float], float], u: float, low: float, high: float) -> float:
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (middle, high) if share_below(middle) < u else (low, middle)
    return (low + high) / 2


def _beta(a: float, b: float, x: float) -> float:
    """The share of Beta(a, b) below x, by the hypergeometric series, which converges on the nearer side."""
    is_mirrored = x > (a + 1) / (a + b + 2)
    a, b, x = (b, a, 1 - x) if is_mirrored else (a, b, x)
    total = term = 1.0
    for n in range(10_000):
        term *= (a + b + n) / (a + 1 + n) * x
        total += term
        if term < 1e-13 * total:
            break
    scale = math.lgamma(a + b) - math.lgamma(a + 1) - math.lgamma(b)
    share = total * math.exp(a * math.log(x) + b * math.log1p(-x) + scale)
    return 1 - share if is_mirrored else share


def _tidy(value: float) -> float:
    """0.3, where arithmetic gives 0.30000000000000004."""
    return float(f"{value:.14g}")
