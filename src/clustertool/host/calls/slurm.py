"""What only a Slurm login node is asked."""

import glob
import os
import subprocess
from typing import List

from ..slurm import clients, formats, orders, script, site
from ..state import records
from ..state.batch import Batch
from ..state.folder import remove_tree
from ..state.records import Record
from ..system import heartbeat, shell
from . import intake
from .context import Context


def describe(context: Context, settings: Record, out_dir: str, wants_limits: bool) -> Record:
    return dict(site.describe(settings, wants_limits), out_dir=shell.locate(out_dir))


def preview(context: Context, request: Record) -> Record:
    root, count = context.folder.root, request["count"]
    arguments = script.arguments(request, root, 1, count, script.task_count(request, count))
    return {"arguments": arguments, "script": script.text(request, root, 1)}


def try_out(context: Context, settings: Record, flags: List[str]) -> None:
    """Fails unless sbatch would take these flags. Nothing is queued."""
    clients.call(settings, ["sbatch", "--test-only", *flags], "#!/bin/bash\ntrue\n")


def commit(context: Context, batch_id: str, deal: Record) -> Record:
    """If sbatch declines, nothing of the batch stays."""
    intake.commit(context, batch_id, deal, start=False)
    batch = context.batch(batch_id)
    objection = orders.place_new(batch)
    if objection:
        batch.retire()
        remove_tree(batch.path())
        return {"objection": objection}
    order = next(reversed(orders.every(batch)), None)
    if order is None:
        return {"objection": None, "id": None, "doubt": None, "tasks": 0}
    doubt = (order.read("doubt") or {}).get("said")
    return {"objection": None, "id": order.slurm_id(), "doubt": doubt, "tasks": order.record["tasks"]}


def list_gpus(context: Context, settings: Record) -> Record:
    """Slurm's view of each node, and which of its GPUs this user's ct jobs have."""
    jobs = [
        [part["machine"]["name"], index, batch.job_id(row["job"])]
        for batch in context.active()
        for row in batch.ledger.open_rows("running")
        for part in [*row["parts"], *_guest_parts(batch, row)]
        for index in (part["gpus"] if "slurm" in part else [])
    ]
    user = os.environ.get("USER", "")
    return {"nodes": formats.from_sinfo(clients.call(settings, formats.SINFO)), "jobs": jobs, "user": user}


def check(context: Context, settings: Record, target_dir: str, out_dir: str) -> Record:
    """For `ct doctor`: the modules that do not load, and the folders that cannot be written to."""
    failed: List[str] = []
    for count in range(1, len(settings["modules"]) + 1):
        heartbeat.beat()
        # One module may need those before it.
        wanted = dict(settings, modules=[one for one in settings["modules"][:count] if one not in failed])
        lines = [*shell.preamble(dict(settings, envs=None), prefix=False), *shell.load_modules(wanted)]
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


def _guest_parts(batch: Batch, row: Record) -> List[Record]:
    claims = map(records.read_cache, glob.glob(glob.escape(batch.path("guests", str(row["job"]))) + ".*.claim"))
    return [claim["parts"][0] for claim in claims if claim.get("turn") == row["turn"]]
