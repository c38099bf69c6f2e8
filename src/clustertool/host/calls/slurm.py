"""What only a Slurm login node is asked."""

import glob
import os
import subprocess
from typing import List, Optional, Tuple

from ..slurm import adjusting, clients, drains, formats, orders, script, site
from ..state import records
from ..state.batch import Batch
from ..state.folder import remove_tree
from ..state.schema import Deal, GuestClaim, Part, Request, Row
from ..system import heartbeat, shell
from ..system.settings import Settings
from ..system.shapes import TypedDict
from . import intake
from .context import Context


class Description(site.Site):
    out_dir: str


class Preview(TypedDict):
    arguments: List[str]
    script: str


class Committed(TypedDict):
    objection: Optional[str]
    is_about_out_dir: bool  # Otherwise the objection is sbatch's.
    id: Optional[str]
    doubt: Optional[str]  # Why it is unknown whether sbatch has queued it.
    tasks: int
    unranked: Optional[str]  # Why priorities could not be applied.


class NodeGpus(TypedDict):
    nodes: List[formats.Node]
    jobs: List[Tuple[str, int, str]]  # A node, the index of a GPU there, and the ct job that has it.
    user: str


class Checked(TypedDict):
    modules: List[str]  # Those that do not load.
    closed: List[str]  # The folders that cannot be written to.
    target_dir: str


def describe(context: Context, settings: Settings, out_dir: str, wants_limits: bool) -> Description:
    return Description(**site.describe(settings, wants_limits), out_dir=shell.locate(out_dir))


def preview(context: Context, request: Request) -> Preview:
    root, count = context.folder.root, request["count"]
    arguments = script.arguments(request, root, 1, count, script.task_count(request, count))
    arguments += drains.flags(context.folder, request)
    return {"arguments": arguments, "script": script.text(request, root, 1)}


def try_out(context: Context, settings: Settings, flags: List[str]) -> Optional[str]:
    return clients.try_out(settings, flags)


def commit(context: Context, batch_id: str, deal: Deal) -> Committed:
    """If sbatch declines, nothing of the batch stays."""
    intake.commit(context, batch_id, deal, start=False)
    batch = context.batch(batch_id)
    objection = orders.place_new(batch)
    found = Committed(objection=None, is_about_out_dir=False, id=None, doubt=None, tasks=0, unranked=None)
    if objection:
        batch.retire()
        remove_tree(batch.path())
        return {**found, "objection": objection.text, "is_about_out_dir": objection.is_about_out_dir}
    found["unranked"] = adjusting.rank(batch)
    for order in orders.every(batch)[-1:]:
        doubt = order.read("doubt")
        found.update(
            {"id": order.slurm_id(), "doubt": doubt["said"] if doubt else None, "tasks": order.record["tasks"]}
        )
    return found


def drain(context: Context, settings: Settings, nodes: Optional[List[str]], undo: bool, dry_run: bool) -> drains.Drain:
    """None is the whole target."""
    cluster = site.configuration(settings).get("ClusterName")
    old = drains.read(context.folder, cluster)
    if nodes is None:
        new = drains.Drain(is_whole=not undo, nodes=[] if undo else old["nodes"], faults=old["faults"])
    else:
        kept = set(old["nodes"]).difference(nodes) if undo else set(old["nodes"]).union(nodes)
        new = drains.Drain(is_whole=old["is_whole"], nodes=sorted(kept), faults=old["faults"])
        present = {row["node"] for row in formats.from_sinfo(clients.call(settings, formats.SINFO))}
        for node in sorted(set(nodes) - present - set(old["nodes"])):
            raise records.Refusal(f'Slurm has no node {node}. Check "machines" in the config')
    if not dry_run:
        adjusting.drain(context.folder, cluster, settings, new)
    return new


def list_gpus(context: Context, settings: Settings) -> NodeGpus:
    """Slurm's view of each node, and which of its GPUs this user's ct jobs have."""
    jobs = [
        (part["machine"]["name"], index, batch.job_id(row["job"]))
        for batch in context.active()
        for row in batch.ledger.open_rows("running")
        for part in [*row["parts"], *_guest_parts(batch, row)]
        for index in (part["gpus"] if "slurm" in part else [])
    ]
    user = os.environ.get("USER", "")
    return {"nodes": formats.from_sinfo(clients.call(settings, formats.SINFO)), "jobs": jobs, "user": user}


def check(context: Context, settings: Settings, target_dir: str, out_dir: str) -> Checked:
    """For `ct doctor`."""
    failed: List[str] = []
    for count in range(1, len(settings["modules"]) + 1):
        heartbeat.beat()
        # One module may need those before it.
        wanted: Settings = {**settings, "modules": [one for one in settings["modules"][:count] if one not in failed]}
        lines = [*shell.preamble({**settings, "envs": None}, prefix=False), *shell.load_modules(wanted)]
        null, environment = subprocess.DEVNULL, shell.bash_environment(lines, settings, shell.login_environment())
        if subprocess.call(shell.BASH, env=environment, stdin=null, stdout=null, stderr=null):
            failed.append(settings["modules"][count - 1])
    closed = []
    for folder in map(shell.locate, (target_dir, out_dir)):
        above = folder
        while not os.path.exists(above):
            above = os.path.dirname(above)
        closed += [] if os.path.isdir(above) and os.access(above, os.W_OK) else [folder]
    return {"modules": failed, "closed": closed, "target_dir": shell.locate(target_dir)}


def _guest_parts(batch: Batch, row: Row) -> List[Part]:
    paths = glob.glob(glob.escape(batch.path("guests", str(row["job"]))) + ".*.claim")
    claims = (records.read_cache(path, GuestClaim) for path in paths)
    return [claim["parts"][0] for claim in claims if claim and claim["turn"] == row["turn"]]
