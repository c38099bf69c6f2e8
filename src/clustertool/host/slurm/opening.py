"""What sbatch would have done for a user's own script before its first line: its variables, folder and streams."""

import os
import re
from shlex import quote
from typing import Dict, List

from ..state.schema import Script, Values
from ..system import processes

INDEX = "task_id"  # The parameter of the sweep that an array becomes.

_NO_INDEX = "4294967294"
# It outlives the signals that warn or end the script, so that the script's last words arrive.
_TEE = "(trap '' TERM INT HUP QUIT USR1 USR2 URG XCPU ALRM; exec tee -a -- {}{})"


def lines(script: Script, params: Values, work: str) -> List[str]:
    """Bash. What goes to the script's own log files goes to the job's log too."""
    own = script["own"]
    variables = {**script["variables"], "SLURM_SUBMIT_DIR": work, "SLURM_JOB_NAME": own["job-name"]}
    if INDEX in params:
        array = os.environ.get("SLURM_ARRAY_JOB_ID") or os.environ["SLURM_JOB_ID"]
        variables.update(SLURM_ARRAY_TASK_ID=str(params[INDEX]), SLURM_ARRAY_JOB_ID=array)
    found = [f"export {name}={quote(value)}" for name, value in variables.items()]
    if "chdir" in own:
        found.append(f"cd -- {quote(own['chdir'])} || exit")
    out, error, source = (file_name(own.get(name, ""), variables) for name in ("output", "error", "input"))
    for path in filter(None, dict.fromkeys([out, error])):
        found.append(f"mkdir -p -- {quote(os.path.dirname(path) or '.')} || exit")
        found.append(f": {'>>' if own.get('open-mode', '').lower().startswith('a') else '>'} {quote(path)} || exit")
    if error and error != out:
        found.append("exec 2> >" + _TEE.format(quote(error), " >&2"))
    if out:
        found.append("exec > >" + _TEE.format(quote(out), "") + " 2>&1" * (error in ("", out)))
    return found + [f"exec < {quote(source)} || exit"] * bool(source)


def file_name(pattern: str, variables: Dict[str, str]) -> str:
    if "\\" in pattern or pattern.lower() == "none":
        return "/dev/null" if pattern.lower() == "none" else pattern.replace("\\", "")
    job = os.environ["SLURM_JOB_ID"]
    numbers = {"j": job, "J": job, "A": variables.get("SLURM_ARRAY_JOB_ID", job), "n": "0", "t": "0"}
    numbers["a"] = variables.get("SLURM_ARRAY_TASK_ID", _NO_INDEX)
    texts = {"%": "%", "x": variables["SLURM_JOB_NAME"], "u": processes.user_name(os.getuid()), "s": "batch"}
    texts["N"] = os.environ.get("SLURMD_NODENAME", "")

    def fill(match: "re.Match[str]") -> str:
        width, letter = match.groups()
        return (
            numbers[letter].zfill(min(int(width or 0), 10)) if letter in numbers else texts.get(letter, match.group())
        )

    return re.sub(r"%([0-9]{0,9})(.)", fill, pattern)
