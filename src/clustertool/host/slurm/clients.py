"""Call Slurm's programs, free of whatever the user's shell or an enclosing job has set for them."""

import os
import re
from shlex import quote
from typing import Dict, List, Optional, Pattern

from ..job import one_off
from ..state.records import Refusal
from ..system import shell
from ..system.settings import Settings

_INHERITED = re.compile(
    r"SLURM_(?!CONF$|CONF_SERVER$|JWT$|NETWORK$)|(SLURMD|SBATCH|SQUEUE|SACCT|SINFO|SCANCEL|SCONTROL|SRUN|SALLOC|PMIX?)_"
    r"|((CUDA|ROCR|HIP)_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL)$"
)
_NO_ANSWER = re.compile(
    r"timed out|Unable to contact|Zero Bytes|onnection (refused|reset)|Unexpected message|temporarily|in standby|"
    r"Communication \w+ failure|Problem talking|persistent connection|rate limit",
    re.IGNORECASE,
)


class Declined(Refusal):
    """Slurm said no."""


class Silent(Refusal):
    """Slurm did not answer. What was asked may still happen."""


def clean(environment: Dict[str, str]) -> Dict[str, str]:
    return {name: value for name, value in environment.items() if not _INHERITED.match(name)}


def lines(settings: Settings, words: List[str]) -> List[str]:
    # `prefix_command` may take seconds, so it runs only where it is what provides Slurm.
    found = shell.preamble(settings, prefix=False)
    prefix = quote((settings["prefix_command"] or "") + "\n:")
    found.append(f"type {words[0]} >/dev/null 2>&1 || eval {prefix} >/dev/null 2>&1 </dev/null")
    found += [] if words[0] in ("sbatch", "srun") else ["export SLURM_TIME_FORMAT=%s SLURM_BITSTR_LEN=0"]
    return [*found, " ".join([words[0], *map(quote, words[1:])])]


def call(
    settings: Settings,
    words: List[str],
    stdin: str = "",
    environment: Optional[Dict[str, str]] = None,
    seconds: float = 12,
    harmless: Optional[Pattern[str]] = None,
) -> str:
    """Returns the program's output. It has not failed if all its complaints are `harmless`."""
    variables = shell.bash_environment(
        lines(settings, words), settings, clean(environment or shell.login_environment())
    )
    status, out, err = one_off.finish(variables, os.fsencode(stdin), seconds)
    if status is None:
        raise Silent(f"Slurm's controller does not answer ({words[0]} took over {seconds:g} s)")
    complaints = [line for line in err.strip().splitlines() if not (harmless and harmless.search(line))]
    if status == 1 and err.strip() and not complaints:
        return out
    said = "; ".join(re.sub(r"^(\w+: )?(error: )?", "", line) for line in complaints[-3:])[:400]
    if status == 127:
        raise Declined(f'{words[0]} is not found there. Check that this is a Slurm login node, or set "path"')
    if status < 0 or 128 < status < 160 or (status and _NO_ANSWER.search(err)):
        raise Silent(f"Slurm's controller does not answer ({words[0]}: {said})")
    if status:
        raise Declined(f"{words[0]}: {said or out.strip()[:200]}")
    return out


def try_out(settings: Settings, flags: List[str]) -> Optional[str]:
    """Why sbatch would not take these flags. Nothing is queued."""
    try:
        call(settings, ["sbatch", "--test-only", *flags], "#!/bin/bash\ntrue\n")
    except Declined as error:
        return str(error)
    return None
