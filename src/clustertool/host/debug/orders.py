"""An order tells the probe which debugger to put into a process. `schema.Debug` is its shape."""

from ..state.folder import StateFolder
from ..state.schema import Debug


def complete(order: Debug, folder: StateFolder, work: str) -> Debug:
    """Add the paths that only the host knows."""
    tool = order.get("tool")
    return {**order, "tool": tool and folder.path("code", tool), "work": work}
