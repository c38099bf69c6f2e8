"""Put a decision into words: one line that says what happened, and what to do about it."""

import re
from typing import Callable, Dict, Optional, Tuple

from ..state.codes import Cause
from .decision import Decision
from .facts import Facts
from .findings import ABRT, BUS, INT, KILL, signal_name
from .recorded import size
from .words import KINDS, WORDS

_PACKAGES = {
    "cv2": "opencv-python",
    "PIL": "pillow",
    "sklearn": "scikit-learn",
    "skimage": "scikit-image",
    "yaml": "pyyaml",
}


# Where a message names the thing at fault, and how the summary shows it.
_DETAILS: Dict[Cause, Tuple[str, str]] = {
    "port-in-use": (r"(?:port:? |[\]\d]:|', )(\d{2,5})\b(?![:.]\d)", "{}"),
    "network-interface": (r"(?:onnect to |remote=|connect )(\[?[\da-f]+[.:][\w.:%]+\]?)", "at {}"),
    "missing-module": (r"No module named '?([\w.]+)", "{}"),
    "missing-library": (r"([\w.+-]{1,100}\.so[.\d]*)\b", "{}"),
    "missing-file": (
        r"(?:directory: |open file |repo_name': |model_id: )['\"]([^'\"]+)|([^\s:]+): (?:No such file|command not)",
        "{}",
    ),
    "bad-arguments": (r"(?:.*?[eE]rror: )?(.+)", "{}"),
    "gpu-oom": (r"Tried to allocate ([\d.]+ \w+)", "when asking for {}"),
    "disk-full": (r"(?:device|exceeded): '([^']+)", "at {}"),
    "cuda-assert": (r"Assertion (`[^`]+`)", "on {}"),
    "permission-denied": (r"(?:denied|system|permitted): '([^']+)|([^\s:]+): Permission denied", "for {}"),
    "stalled": (r"progress (.+)", "{}"),
}
_QUOTED: Tuple[Cause, ...] = ("version-mismatch", "env-setup", "script-error", "build-failed", "launch-mismatch")
_QUOTED += ("corrupt-data", "nan-loss", "dtype-mismatch")
_DETAILS.update(dict.fromkeys(_QUOTED, (r"(?:[\w.]+(?:Error|Exception): )?(.+)", "{}")))


def detail(decision: Decision) -> Optional[str]:
    if decision.cause not in _DETAILS:
        return None
    for text in (decision.message, *(place.text for place in decision.places if place.source != "supervisor")):
        found = re.search(_DETAILS[decision.cause][0], text[:2000])
        if found:
            return next(filter(None, found.groups()))
    return None


def summary(decision: Decision) -> str:
    cause, code, rank = decision.cause, decision.code, decision.rank
    named = detail(decision)
    filling = _DETAILS[cause][1].format(named) if named else ""
    if cause == "killed":
        filling = signal_name(-code) if code and code < 0 else "a signal"
        filling = "Ctrl-C" if "KeyboardInterrupt" in decision.message else filling
    elif cause in ("user-exception", "unknown"):
        filling = decision.message or (f"exit code {code}, with no error" if code else "the logs show no cause")
        filling = f"in {decision.package}: {filling}" if decision.package and cause != "unknown" else filling
    text = WORDS[cause][0].format(filling)
    if cause == "killed" and "DataLoader" in decision.message:
        text = "a DataLoader worker was killed"
    if cause == "peer-died" and code == 0:
        text = "it exited with code 0 while the others still needed it"
    if rank is not None:
        text = f"{text} waiting for rank {rank}" if cause == "collective-timeout" else f"rank {rank}: {text}"
    text = " ".join(text.split()).rstrip(":")
    return text if len(text) <= 120 else text[:117] + "..."


def fix(decision: Decision, facts: Facts) -> str:
    fitted = _FITTED[decision.cause](decision, facts) if decision.cause in _FITTED else None
    said = "\n".join([decision.message, *(place.text[:2000] for place in decision.places)])
    kind = next((text for sign, text in KINDS.get(decision.cause, {}).items() if re.search(sign, said)), "{}")
    return (fitted or "{}").replace("{}", kind).replace("{}", WORDS[decision.cause][1])


def _port(decision: Decision, facts: Facts) -> Optional[str]:
    holder, reserved = facts.get("port_holder"), facts.get("port")
    port = detail(decision) or (holder["port"] if holder else None)
    owner = "another process"
    if holder:
        owner = (f"pid {holder['pid']}" if holder["pid"] else "a process") + f" of {holder['user']}"
        owner += f" ({holder['command'][:60]})" if holder["command"] else ""
    if reserved and port and str(port) != str(reserved):
        return f"Your script hard-codes port {port}, which {owner} holds; ct reserved MASTER_PORT={reserved}. Use that."
    return f"Port {port} is held by {owner}; ss -ltnp 'sport = :{port}' shows it. {{}}" if port else None


def _module(decision: Decision, facts: Facts) -> Optional[str]:
    name = detail(decision) or ""
    if "." in name:
        return f"The installed {name.split('.')[0]} has no {name}. Check its version, and that its build is complete."
    return (
        f"python -m pip install {_PACKAGES.get(name, name)}, or mend PYTHONPATH if it is your own. {{}}"
        if name
        else None
    )


def _file(decision: Decision, facts: Facts) -> Optional[str]:
    path = detail(decision)
    if re.search(r"command not found|: not found|execve", decision.message):
        return "That command is not on the job's PATH. Install it, or write ./ before one that lies in the project."
    if facts and path and not path.startswith("/"):
        return (
            f"{path} is looked for in the job's copy of the project, which lacks ignored files and empty folders. {{}}"
        )
    return None


def _exception(decision: Decision, facts: Facts) -> Optional[str]:
    if any(re.search(sign, decision.message) for sign in KINDS["user-exception"]):
        return None
    if not decision.package:
        return f"Mend the exception at {decision.frame}." if decision.frame else None
    line = f"your line {decision.frame}" if decision.frame else "your code"
    return f"It was raised inside {decision.package}. Check what {line} passes to it, and {decision.package}'s version."


def _memory(decision: Decision, facts: Facts) -> Optional[str]:
    if not facts:
        return None
    most = facts.get("memory_limit")
    limit = f"The job may use {size(most)}. " if most else ""
    more = "Ask for more with -mem" if facts.get("has_scheduler") else "Choose a host with more memory with -m"
    return f"{limit}{more}, or use fewer DataLoader workers and keep less data in each rank."


def _gpu(decision: Decision, facts: Facts) -> Optional[str]:
    used = [gpu for gpu in facts.get("gpus") or [] if (gpu["memory_used_mib"] or 0) > 500]
    shared = "".join(
        f"Other processes ({', '.join(gpu['users'] or ['owner unknown'])}) hold "
        f"{gpu['memory_used_mib']} MiB of GPU {gpu['index']}. "
        for gpu in used[:4]
    )
    larger = " --gpu-memory GB asks for a larger GPU." if facts and decision.cause == "gpu-oom" else ""
    return f"{shared}{{}}{larger}"


def _shm(decision: Decision, facts: Facts) -> Optional[str]:
    return f"/dev/shm holds {size(facts['shm_size'])} on this host. {{}}" if facts.get("shm_size") else None


def _open_files(decision: Decision, facts: Facts) -> Optional[str]:
    return f"The job's limit is {facts['open_files_limit']} files. {{}}" if facts.get("open_files_limit") else None


def _infiniband(decision: Decision, facts: Facts) -> Optional[str]:
    limit = facts.get("locked_memory_limit")
    if "reg_mr" not in decision.message and "allocate memory" not in decision.message:
        return None
    now = f" It is {size(limit)} for this job." if limit and limit > 0 else ""
    return (
        f"Raise the limit on locked memory: ulimit -l unlimited.{now} NCCL_IB_DISABLE=1 falls back to slower sockets."
    )


def _interface(decision: Decision, facts: Facts) -> Optional[str]:
    address = detail(decision) or ""
    if facts.get("interface"):
        return (
            f"ct proved that the hosts meet on {facts['interface']}. "
            "Remove any NCCL_SOCKET_IFNAME or GLOO_SOCKET_IFNAME of your own, and check the firewall."
        )
    kinds = {"172.17.": "Docker's bridge", "127.": "the loopback", "fe80": "link-local"}
    return next((f"That address is {kind}. {{}}" for start, kind in kinds.items() if start in address[:8]), None)


def _killed(decision: Decision, facts: Facts) -> Optional[str]:
    if decision.code == -KILL or "signal: Killed" in decision.message:
        if facts.get("machine_oom_kills") == 0:
            return "The kernel killed nothing for memory while the job ran. {}"
        if facts.get("machine_oom_kills"):
            return "The host killed something for memory while the job ran, perhaps this job. Try with less memory."
        return "Lack of memory is the usual reason, but nothing here proves it. Look in dmesg -T, or sacct's step rows."
    return {
        BUS: "SIGBUS often means that /dev/shm is full, or that a mapped file was changed. Check df -h /dev/shm.",
        ABRT: "Native code gave up. Run with PYTHONFAULTHANDLER=1 to see where.",
        INT: "Someone pressed Ctrl-C, or sent SIGINT.",
    }.get(-(decision.code or 0))


def _unknown(decision: Decision, facts: Facts) -> Optional[str]:
    if re.search(r"(?i)nccl|cud", decision.message):
        return "This error names no cause. Run again with NCCL_DEBUG=WARN and CUDA_LAUNCH_BLOCKING=1."
    first = facts.get("first")
    log = first["log"] if first else 0
    which = f"{facts.get('job') or 'ID'}" + f" --rank {log}" * bool(log)
    return f"Read the whole output with ct logs {which}, or with ct fetch if it goes to a file." if facts else None


def _peer(decision: Decision, facts: Facts) -> Optional[str]:
    if decision.code == 0:
        return (
            "All ranks must make the same collective calls. Look for an early exit, or for uneven numbers of batches."
        )
    advice = "Look at the other ranks with ct logs JOB --rank N, and check the network between the hosts."
    return _for_ct(advice)(decision, facts)


def _for_ct(text: str) -> Callable[[Decision, Facts], Optional[str]]:
    def fit(decision: Decision, facts: Facts) -> Optional[str]:
        return text.replace("JOB", facts.get("job") or "ID") if facts else None

    return fit


def _time(decision: Decision, facts: Facts) -> Optional[str]:
    again = "submit with --requeue" if facts.get("has_scheduler") else "resume from them"
    return f"Ask for more time with -t, or save checkpoints in $CT_OUTPUT_DIR and {again}." if facts else None


_FITTED: Dict[Cause, Callable[[Decision, Facts], Optional[str]]] = {
    "port-in-use": _port,
    "missing-module": _module,
    "missing-file": _file,
    "host-oom": _memory,
    "gpu-oom": _gpu,
    "gpu-busy": _gpu,
    "shm-too-small": _shm,
    "too-many-open-files": _open_files,
    "infiniband": _infiniband,
    "network-interface": _interface,
    "killed": _killed,
    "unknown": _unknown,
    "peer-died": _peer,
    "time-limit": _time,
    "user-exception": _exception,
    "disk-full": _for_ct("{} ct clean removes what old jobs left."),
    "collective-timeout": _for_ct("{} While a job hangs, ct stacks shows where each rank is."),
    "collective-mismatch": _for_ct("{} --debug-dist sets that."),
    "gpu-arch-mismatch": _for_ct("{} -gt TYPE chooses it."),
    "preempted": _for_ct(
        "Save checkpoints in $CT_OUTPUT_DIR and submit with --requeue, or choose a partition with -sp."
    ),
    "node-failure": _for_ct("ct retry JOB runs it again. --retries N does so by itself."),
    "hangup": _for_ct("ct gives a job no terminal, so something sent it SIGHUP. ct retry JOB runs it again."),
}
