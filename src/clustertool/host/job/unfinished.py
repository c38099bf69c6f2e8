"""Whether a job that exited with 0 had really finished, and what else could make its result mislead."""

import contextlib
import os
import re
import signal
import time
from typing import Dict, List, Optional

from ..debug import stacks
from ..software import containers
from ..state.verdict import tail
from ..system import processes
from ..system.processes import Process
from .attempt import Attempt, Outcome, stacks_path
from .family import Family

_BOOT_TIME_CLOCK = 7
_JUST_STARTED, _PATIENCE = 1.0, 2.0
_LOG_BYTES = 1 << 18
# For a Python that the probe does not reach.
_LIGHTNING = re.compile(rb"\[rank: \d+\] Received SIGTERM")
_NEVER_RAN = r"can't open file .*|\S+: command not found|\S+: error: (unrecognized arg|the following arg|argument ).*"
_HELPER = (
    r"(?i)(ct-log|cat|sleep|tail|tee|yes|ssh(-agent)?|socat|xvfb|nvidia-smi|[hnv]*top|\w*stat|wandb(-\w+)?|raylet)( |$)"
    r"|.*(multiprocessing|compile_worker|debugpy|(wandb|tensorboard)$)"
)
# These are helpers only if the job had another program to help.
_LIKE_A_HELPER = (
    r"(?i)(?!.*train).*(?<![a-z])(tensorboard|server?|monitor|helper|daemon|service|watch(er|dog)?|heartbeat)(?![a-z])"
)
_TRAINS = rb"libtorch|jaxlib|libtensorflow|libcuda"


def outside_signal(attempt: Attempt, is_doubtful: bool = False) -> Optional[int]:
    """One that the program handled, and that neither it nor ct had sent."""
    request, notes = attempt.batch.request, _notes(attempt)
    if request["console"] or request["debug"] or request["screen"] or attempt.has("warned"):
        return None
    for pid, (number, group) in notes["doubtful" if is_doubtful else "outside"].items():
        if number not in (notes["sent"].get(pid), notes["sent_group"].get(group)):
            return number
    if not (is_doubtful or notes["sent"] or notes["sent_group"] or notes["own"] or notes["doubtful"]):
        log = tail(attempt.log, _LOG_BYTES)
        return signal.SIGTERM if _LIGHTNING.search(log.rpartition(b"`Trainer.fit` stopped")[2]) else None
    return None


def judge(attempt: Attempt, family: Family) -> Optional[Outcome]:
    """None if the job has finished. Call this before its remaining processes are ended."""
    number = outside_signal(attempt)
    if number:
        name = signal.Signals(number).name
        problem = f"it got {name} from outside, and exited with 0 before its end"
        return Outcome("failed", f"{problem}. `ct retry` runs it again", "unfinished")
    if outside_signal(attempt, is_doubtful=True):
        attempt.warnings.append(
            "a Python of it handled a signal that may have come from outside, and may not have finished"
        )
    if attempt.batch.request["console"] or attempt.batch.request["screen"]:
        return None
    ended_at, notes = time.clock_gettime(_BOOT_TIME_CLOCK), _notes(attempt)
    over = {pid: script for pid, script in notes["began"].items() if not processes.inspect(pid)}
    for pid, script in over.items():
        if notes["unended"].get(pid) and script.endswith(".py") and not re.match(_LIKE_A_HELPER, script):
            text = f"{script.lstrip('&')} {notes['unended'][pid]}, and the shell around it went on to exit with 0"
            attempt.warnings += [text] if text not in attempt.warnings and len(attempt.warnings) < 5 else []
    family.await_copier()
    never_ran = re.search(_NEVER_RAN, "\n".join(tail(attempt.log, 4096).decode(errors="replace").splitlines()[-5:]))
    if never_ran:
        said = re.sub(r"/\S*/work/", "", never_ran[0])[:150]
        attempt.warnings.append(f"a command of it did not run, and the shell went on: {said}")
    left = _left_behind(family, bool(over))
    if not left:
        return None
    deadline, names = time.monotonic() + _PATIENCE, {one.pid: _name(one) for one in left if not family.status(one.pid)}
    while left and time.monotonic() < deadline:
        family.sleep(0.1)
        left = _left_behind(family, bool(over))
    failed = sorted({name for pid, name in names.items() if family.status(pid)})
    attempt.warnings += [f"it did not wait for `{name}`, which failed" for name in failed[:3]]
    notes = _notes(attempt)
    runs = [one for one in left if _is_a_run(one, notes["began"], ended_at)]
    if runs:
        problem = f"it exited while `{_name(runs[0])}` still ran, which ct then ended"
        advice = "Put `wait` after the commands that it starts with &, or `kill` a helper"
        return Outcome("failed", f"{problem}. {advice}", "unfinished")
    ended = sorted({_name(one) for one in left if not one.is_fork})
    attempt.warnings += [f"it left `{name}` running, which ct then ended" for name in ended[:3]]
    return None


def foreign_gpus(attempt: Attempt) -> List[str]:
    if not _notes(attempt)["devices"]:
        return []
    return ["it set CUDA_VISIBLE_DEVICES to GPUs that it did not hold, which another job may have been using"]


def _notes(attempt: Attempt) -> stacks.Notes:
    return stacks.notes(stacks_path(attempt.batch, attempt.job, attempt.part))


def _left_behind(family: Family, had_a_program: bool) -> List[Process]:
    """Less the known helpers, their children, and the workers that a Python forked."""
    table = [one for one in map(processes.inspect, sorted(family.members())) if one]
    helpers = {one.pid for one in table if re.match(_HELPER, _name(one)) or _is_forked_worker(one)}
    helpers |= {one.pid for one in table if had_a_program and re.match(_LIKE_A_HELPER, _name(one))}
    clients = {one.pid for one in table if one.name in containers.CLIENTS and one.name != "srun"}
    helpers |= processes.descendants(helpers, table)
    return [one for one in table if one.pid not in helpers | clients and not one.is_exiting]


def _is_forked_worker(process: Process) -> bool:
    """In this order, since a shell's fork may be turning into a Python just now. Meanwhile it has no words."""
    now = processes.inspect(process.pid) if process.is_fork and _is_python(process) and _words(process) else None
    return bool(now and now.is_fork)


def _is_a_run(process: Process, pythons: Dict[int, str], ended_at: float) -> bool:
    """It was started with &, and it trains, or else no other program came after it. `pythons` has their scripts."""
    script = pythons.get(process.pid)
    is_a_shells = script is not None and not processes.variable(process.pid, "CT_BELOW_PYTHON")
    if not (is_a_shells or (script or "")[:1] == "&" or processes.handles(process.pid, signal.SIGINT, ("SigIgn:",))):
        return False
    with contextlib.suppress(OSError), open(f"/proc/{process.pid}/maps", "rb") as file:
        if re.search(_TRAINS, file.read()):
            return True
    later = {
        name for pid, name in pythons.items() if pid > process.pid and name[:1] != "&" and not processes.inspect(pid)
    }
    if _is_python(process) and _name(process).endswith(".py"):
        return not later or (script or "").lstrip("&") in later
    is_young = ended_at - process.born / os.sysconf("SC_CLK_TCK") < _JUST_STARTED
    return is_young and process.parent == os.getpid() and not later


def _is_python(process: Process) -> bool:
    with contextlib.suppress(OSError):
        return os.path.basename(os.readlink(f"/proc/{process.pid}/exe")).startswith("python")
    return False


def _name(process: Process) -> str:
    """The program, and its script or module. Further words could hold a secret."""
    program, *rest = _words(process) or [process.name]
    scripts = [word for word in rest[:3] if re.fullmatch(r"[\w./-]+\.(py|sh)|.*/bin/[\w.-]+|serve\w*", word)]
    scripts = scripts or [word for before, word in zip(rest, rest[1:3]) if before == "-m"]
    scripts = scripts or [
        word for word in re.findall(r"multiprocessing|wandb", " ".join(rest[:4])) if _is_python(process)
    ]
    return " ".join(os.path.basename(word)[:60] for word in [program, *scripts[:2]])


def _words(process: Process) -> List[str]:
    with contextlib.suppress(OSError), open(f"/proc/{process.pid}/cmdline", "rb") as file:
        return os.fsdecode(file.read()).split("\0")[:-1]
    return []
