"""What seems wrong with a running job, in words."""

from ..host.state.schema import Alerts


def names(alerts: Alerts) -> list[str]:
    first = ["stalled"] if alerts["is_stalled"] else ["silent"] if alerts["silent"] else []
    return first + ["idle"] * bool(alerts["idle"])


def text(alerts: Alerts, job: str) -> str:
    found = []
    if alerts["is_stalled"]:
        ranks = ", ".join(map(str, alerts["stragglers"]))
        behind = f", waiting for rank {ranks}" if ranks else ""
        found.append(f"stalled: no progress for {_length(alerts['silent'] or 0)}{behind}. `ct why {job}` shows where")
    elif alerts["silent"]:
        found.append(f"silent for {_length(alerts['silent'])}, far longer than usual. `ct stacks {job}` shows where")
    if alerts["idle"]:
        found.append(f"it has held GPU {', '.join(map(str, alerts['idle_gpus']))} idle for {_length(alerts['idle'])}")
    return "; ".join(found)


def _length(seconds: float) -> str:
    return (
        f"{seconds:.0f} s"
        if seconds < 120
        else f"{seconds / 60:.0f} min"
        if seconds < 7200
        else f"{seconds / 3600:.0f} h"
    )
