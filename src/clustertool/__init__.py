"""Queue training jobs and sweeps on the free GPUs of SSH hosts, and on Slurm."""

__version__ = "0.1.0"
__all__ = ["Cluster", "Error", "Job", "Ran", "Receipt", "TimedOut", "UsageError"]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .cluster import Cluster, Ran
    from .errors import Error, TimedOut, UsageError
    from .queue.job import Job, Receipt
else:

    def __getattr__(name: str) -> object:
        """Late, since every `ct` command imports this file."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from . import cluster

        return getattr(cluster, name)
