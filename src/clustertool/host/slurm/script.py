"""What sbatch gets for an order. Nothing here acts."""

import math
import os
import re
import sys
from shlex import quote
from typing import List

from ..job import daemons
from ..state.schema import Request, SlurmRequest

_BETWEEN_JOBS = 60


def options(request: Request) -> SlurmRequest:
    assert request["slurm"]
    return request["slurm"]


def job_name(request: Request, number: int) -> str:
    """Unique, so that an order can be found by it."""
    return f"{_plain(request['name'])}-{request['id']}-{number}"


def log_stem(request: Request) -> str:
    return os.path.join(options(request)["out_dir"], f"{_plain(request['name'])}-{request['id']}_")


def at_once(request: Request) -> int:
    """How many jobs one task runs side by side."""
    if request["ranks"] and request["ranks"]["nodes"] > 1:
        return 1
    return int(min(request["need"]["per_gpu"], request["max_running"] or math.inf))


def throttle(request: Request) -> int:
    """How many tasks run at once. 0 is any number."""
    return (request["max_running"] or 0) // at_once(request)


def task_count(request: Request, jobs: int) -> int:
    slurm = options(request)
    return int(min(math.ceil(jobs / max(slurm["pack"], at_once(request))), slurm["most_tasks"] or math.inf))


def allocation_seconds(request: Request, jobs: int, tasks: int) -> int:
    """Enough for a task's jobs if the partition allows that. If not, the task requeues itself between two of them."""
    slurm = options(request)
    rounds = math.ceil(math.ceil(jobs / tasks) / at_once(request))
    # With no -t, the default is no estimate of how long a job takes.
    wanted = slurm["seconds"] * rounds + _BETWEEN_JOBS if rounds > 1 and request["time_limit"] else slurm["seconds"]
    return int(min(math.ceil(wanted / 60) * 60, slurm["most_seconds"] or math.inf))


def warning_signal(request: Request) -> str:
    """What Slurm sends the worker, which passes the user's signal on. TERM would mean the end."""
    name, _ = options(request)["signal"] or ("USR1", 0)
    return "USR1" if name == "TERM" else name


def arguments(request: Request, root: str, number: int, jobs: int, tasks: int) -> List[str]:
    """Arguments, since SBATCH_* variables would beat #SBATCH lines. Of two flags the later wins."""
    slurm = options(request)
    seconds = allocation_seconds(request, jobs, tasks)
    minutes, (days, hours) = seconds // 60 % 60, divmod(seconds // 3600, 24)
    log = log_stem(request).replace("%", "%%") + ("%A_%a.log" if request["is_sweep"] else "%j.log")
    words = ["sbatch", "--parsable", "--requeue", *slurm["flags"], f"--job-name={job_name(request, number)}"]
    if request["time_limit"] or not slurm["script"]:  # A script gets the site's default, as from sbatch.
        words.append(f"--time={f'{days}-' * bool(days)}{hours:02}:{minutes:02}:00")
    words += [f"--chdir={root}", f"--output={log}", f"--error={log}", "--open-mode=append"]
    if slurm["signal"] and slurm["seconds"] % 60 == 0:
        words.append(f"--signal=B:{warning_signal(request)}@{slurm['signal'][1]}")
    if request["is_sweep"]:
        words.append(f"--array=0-{tasks - 1}" + f"%{throttle(request)}" * bool(throttle(request)))
    return words


def text(request: Request, root: str, number: int) -> str:
    """It holds no setting, and so no secret: the worker reads those from the state folder."""
    own = options(request)["script"]
    head = ["#!/bin/bash", *(own["other_lines"] if own else [])]
    head.append(f"# Runs {request['id']}'s jobs under ct's supervisor. Their output is in `ct logs {request['id']}`.")
    return "\n".join([*head, starter(root, request["code"], "worker", request["id"], number)])


def starter(root: str, code: str, role: str, *arguments: object) -> str:
    """Bash that becomes the host code, on a node or in a container that may have another Python."""
    words = daemons.command_line(root, code, role, *arguments)[1:]
    locale = quote(os.environ.get("LC_ALL", "C.UTF-8"))
    return f"""state={quote(root)}
[ -d "$state" ] || {{ echo "ct: $HOSTNAME does not see $state. Choose a target_dir that it does"; exit 1; }}
for python in {quote(sys.executable)} /usr/bin/python3 python3 /usr/libexec/platform-python; do
    type -P "$python" >/dev/null && CT_USER_LC_ALL=$LC_ALL LC_ALL={locale} exec "$python" \\
        {" ".join(map(quote, words))}
done
echo "ct: $HOSTNAME has no python3"
exit 1
"""


def _plain(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]+", "_", name)[:40]
