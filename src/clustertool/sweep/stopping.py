"""A sweep file's `early_terminate`, as the rule that host/job/hyperband.py follows."""

from ..host.state.schema import Hyperband
from .document import Node
from .parameters import number

KEYS = ("type", "min_iter", "max_iter", "s", "eta", "strict")
_MOST_RUNGS, _LAST_RUNG = 100, 10**7


def read(node: Node) -> Hyperband:
    """`rungs` count a trial's reports of the metric."""
    keys = node.keywords(KEYS, "`early_terminate`")
    if "type" not in keys:
        node.fail("`early_terminate` needs `type: hyperband`")
    keys["type"].word(("hyperband",), "type")
    numbers = {key: number(keys[key], f"`{key}`") for key in KEYS[1:5] if key in keys}
    for key, value in numbers.items():
        if value <= 1 if key == "eta" else value < 1 or value != int(value):
            keys[key].fail(f"`{key}` must be {'above 1' if key == 'eta' else 'a whole number above 0'}")
    if "strict" in keys and not isinstance(keys["strict"].value, bool):
        keys["strict"].fail("`strict` must be true or false")
    eta = numbers.get("eta", 3)
    if "max_iter" in numbers and "s" in numbers:
        rungs = _steps(numbers["max_iter"] / eta, eta, int(numbers["s"]), is_rising=False)
    elif "min_iter" in numbers:
        rungs = [one for one in _steps(numbers["min_iter"], eta, _MOST_RUNGS) if one < numbers.get("max_iter", 1e99)]
    else:
        node.fail("hyperband needs `min_iter`, or both `max_iter` and `s`. Add `min_iter: 3`, for example")
    if not rungs:
        node.fail("these numbers leave hyperband no point at which to stop a trial. Raise `max_iter`, or lower `eta`")
    return Hyperband(rungs=rungs, eta=eta, strict=keys["strict"].value if "strict" in keys else True)


def _steps(rung: float, eta: float, count: int, is_rising: bool = True) -> list[int]:
    found = set()
    for _ in range(min(count, _MOST_RUNGS)):
        found.update([int(rung)] if 1 <= rung <= _LAST_RUNG else [])
        rung = min(rung * eta, 2 * _LAST_RUNG) if is_rising else rung / eta
    return sorted(found)
