"""What a job needs in order to be a W&B trial."""

import glob
import os
from shlex import quote
from typing import List, Optional, Tuple

from ..state import trial
from ..state.schema import Command, Member, Values, WandbSweep
from ..system import shell
from ..wandb import logins
from .attempt import Attempt

SERVICE = "wandb-core"
# A run that is killed would otherwise lose its last 15 s.
DEFAULTS = {"WANDB_X_TRANSACTION_LOG_FLUSH_INTERVAL": "0.2"}


def for_trial(home: str, member: Member) -> List[str]:
    """Bash that gives a script under `ct sweep` its values, and keeps it offline if there is no key."""
    lines = [f"export WANDB_SWEEP_PARAM_PATH={quote(os.path.join(home, trial.YAML))}"]
    if not logins.saved_keys(member["environment"]):
        lines.append('[ -n "$WANDB_API_KEY$WANDB_IDENTITY_TOKEN_FILE" ] || export WANDB_MODE="${WANDB_MODE:-offline}"')
    return lines


def for_agent(attempt: Attempt, sweep: WandbSweep, member: Member, rank: int) -> Tuple[Command, Values, List[str]]:
    """The command, its values, and bash to run first. A further attempt goes on with the same trial."""
    run, params = _taken(attempt, sweep)
    bare = resuming(sweep["command"], [])
    if run is None and rank:
        return bare, {}, []
    if run is None:
        os.makedirs(attempt.home, exist_ok=True)
        record = os.path.join(attempt.home, trial.RECORD)
        return attempt.batch.request["command"], {}, [f"export CT_AGENT_TRIAL_FILE={quote(record)}"]
    entity, project, sweep_id = sweep["sweep"].split("/")
    variables = {"ENTITY": entity, "PROJECT": project, "RUN_ID": run, "RESUME": "must" if sweep["runs"] else "allow"}
    saved = checkpoint(member["project"], sweep["checkpoints"], run)
    command = sweep["command"]
    if attempt.is_ranked and not sweep["runs"] and (rank or attempt.claim["past"].get("why")):
        command = bare  # As under the older ct, which left the rest to the program.
    elif saved or sweep["runs"]:
        command = resuming(command, [word.replace("${ckpt}", saved or "") for word in sweep["resume"]])
    variables.update(SWEEP_ID=sweep_id, SWEEP_PARAM_PATH=os.path.join(attempt.home, trial.YAML))
    if rank == attempt.ranks[0] and attempt.builds_folder:
        trial.write_values(attempt.home, command, params)
    return command, params, [f"export WANDB_{name}={quote(value)}" for name, value in variables.items()]


def resuming(command: Command, words: List[str]) -> Command:
    return {**command, "template": [*(item for item in command["template"] if not item.startswith("${args")), *words]}


def checkpoint(project: str, pattern: str, run: str) -> Optional[str]:
    """The newest file in any folder that fits the pattern, or the newest that fits it itself."""
    pattern = shell.expand(pattern.replace("${id}", glob.escape(run)), dict(os.environ))
    places = [one for above in ("", "save") for one in glob.glob(os.path.join(glob.escape(project), above, pattern))]
    files = [one for place in places for one in [place, *glob.glob(glob.escape(place) + "/*")] if os.path.isfile(one)]
    return max(files, key=lambda file: (os.path.getmtime(file), file), default=None)


def _taken(attempt: Attempt, sweep: WandbSweep) -> Tuple[Optional[str], Values]:
    """The run to go on with, if any, and its values."""
    if sweep["runs"]:
        resumed = sweep["runs"][attempt.job - 1]
        return resumed["run"], resumed["params"]
    if sweep["is_endless"] or attempt.number == 1:
        return None, {}
    taken = trial.read(attempt.home)
    return taken.get("run"), taken.get("params", {})
