"""The metric that a sweep is ranked by, as `--metric` and `--goal` give or change it."""

from collections.abc import Callable

from ..errors import UsageError, expect
from ..host.state.schema import Metric
from ..queue.ranking import GOALS, goal_by_name


def metric(own: Metric | None, name: str | None, goal: str | None, notify: Callable[[str], None]) -> Metric | None:
    """`own` is the sweep file's. Its goal and target are for its name alone."""
    expect("metric", name, str | None, "a name")
    if goal not in (None, *GOALS):
        raise UsageError(f"goal must be min or max, not {goal!r}")
    if name is not None and not name.strip():
        raise UsageError("--metric needs a name that is not empty")
    if name and not (own and own["name"] == name):
        if own and own.get("target") is not None:
            notify(f'the file\'s `target` is for "{own["name"]}", and has no effect with --metric {name}')
        guess = goal_by_name(name)
        if not goal and guess != "minimize":
            best, other = ("highest", "min if lower") if guess else ("lowest", "max if higher")
            notify(f'with no --goal, the {best} "{name}" counts as the best. Add --goal {other} is better')
        own = Metric(name=name, goal=guess or "minimize", target=None, hyperband=None)
    if goal and not own:
        raise UsageError("--goal needs a metric to rank by. Add --metric NAME")
    return {**own, "goal": GOALS[goal]} if own and goal else own
