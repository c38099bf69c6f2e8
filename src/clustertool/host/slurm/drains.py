"""What `ct drain` has closed of a cluster, and so which nodes a batch keeps off."""

import math
import os
import re
from typing import Optional

from ..state import records
from ..state.batch import Batch, file_name
from ..state.folder import StateFolder
from ..state.schema import Request
from ..system.shapes import Annotated, Dict, List, TypedDict
from . import clients, script


class Drain(TypedDict):
    is_whole: bool
    nodes: List[str]
    faults: Annotated[Dict[str, str], dict]  # Those of them where a job found a GPU faulty, each with its id.


def read(folder: StateFolder, cluster: Optional[str]) -> Drain:
    return records.read(_path(folder, cluster), Drain) or Drain(is_whole=False, nodes=[], faults={})


def store(folder: StateFolder, cluster: Optional[str], drain: Drain) -> None:
    faults = {node: job for node, job in drain["faults"].items() if node in drain["nodes"]}
    records.replace(_path(folder, cluster), Drain(is_whole=drain["is_whole"], nodes=drain["nodes"], faults=faults))
    records.sync(_path(folder, cluster))


def of(batch: Batch) -> Drain:
    return read(batch.folder, script.options(batch.request)["cluster"])


def is_known(batch: Batch) -> bool:
    """Whether its cluster was ever drained."""
    return os.path.exists(_path(batch.folder, script.options(batch.request)["cluster"]))


def is_held(batch: Batch, drain: Optional[Drain] = None) -> bool:
    """Whether its tasks are to be on hold."""
    return batch.steering.is_paused or (drain or of(batch))["is_whole"]


def excluded(request: Request, drain: Drain) -> str:
    """With those that it was submitted to keep off."""
    own = re.findall(r"(?:^| )(?:--exclude[= ]|-x ?)(\S+)", " ".join(script.options(request)["flags"]))[-1:]
    return ",".join([*own, *drain["nodes"]])


def can_avoid(batch: Batch, node: str) -> bool:
    """Whether sbatch would take its jobs without that node."""
    options, drain = script.options(batch.request), of(batch)
    kept_off = excluded(batch.request, {**drain, "nodes": [*drain["nodes"], node]})
    words = [*options["flags"], f"--time={math.ceil(options['seconds'] / 60)}", f"--exclude={kept_off}"]
    return not clients.try_out(batch.members()[0]["settings"], words)


def flags(folder: StateFolder, request: Request, is_paused: bool = False) -> List[str]:
    """For sbatch, after all others."""
    drain = read(folder, script.options(request)["cluster"])
    found = [f"--exclude={excluded(request, drain)}"] if drain["nodes"] else []
    return [*found, "--hold"] if is_paused or drain["is_whole"] else found


def _path(folder: StateFolder, cluster: Optional[str]) -> str:
    """Clusters may share a folder."""
    return folder.path(f"drained-nodes.{file_name(cluster or '')}.json")
