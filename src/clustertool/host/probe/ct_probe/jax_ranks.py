"""JAX reads no variable of torchrun's. Give a bare `jax.distributed.initialize()` what ct has set."""

import contextlib
import functools
import inspect
import os
from typing import Any, Dict

_OTHER_LAUNCHERS = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "JAX_COORDINATOR_ADDRESS")


def follow(module: Any) -> None:
    initialize = module.State.initialize
    signature = inspect.signature(initialize)

    @functools.wraps(initialize)
    def filled_in(*arguments: Any, **options: Any) -> Any:
        with contextlib.suppress(Exception):
            bound, ours = signature.bind(*arguments, **options), _arguments()
            given = [bound.arguments.get(name) for name in ours]
            if all(value is None for value in given) and not any(name in os.environ for name in _OTHER_LAUNCHERS):
                bound.arguments.update(ours)
                arguments, options = bound.args, bound.kwargs
        return initialize(*arguments, **options)

    module.State.initialize = filled_in


def _arguments() -> Dict[str, Any]:
    """A rank has one GPU. Without ranks, each host's one process has all of that host's."""
    names, has_ranks = os.environ, "LOCAL_RANK" in os.environ
    return {
        "coordinator_address": f"{names['MASTER_ADDR']}:{names['MASTER_PORT']}",
        "num_processes": int(names["WORLD_SIZE" if has_ranks else "NNODES"]),
        "process_id": int(names["RANK" if has_ranks else "NODE_RANK"]),
        "local_device_ids": [int(names["LOCAL_RANK"])] if has_ranks else None,
        # Or under Slurm it would take one GPU, by the task's number.
        "cluster_detection_method": "deactivate",
    }
