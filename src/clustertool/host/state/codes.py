"""The closed sets. Records store these codes, and only the edges make words of them."""

import re
from typing import Any

from ..system.shapes import Literal, Optional, members

EndState = Literal["succeeded", "failed", "stopped", "lost"]
# A job that is `moving` or `moved` waits in another state folder. Users never see those two.
State = Literal["queued", "running", "moving", "moved", "succeeded", "failed", "stopped", "lost"]
# A fault in the host's set-up, or a failure so soon after the start that it may be the host's.
Blame = Literal["host", "early"]

# fmt: off
Cause = Literal[
    "port-in-use", "rendezvous-timeout", "network-interface", "infiniband", "missing-module", "missing-library",
    "missing-file", "bad-arguments", "wandb-auth", "host-oom", "gpu-oom", "shm-too-small", "disk-full",
    "too-many-open-files", "collective-timeout", "collective-mismatch", "ddp-unused-parameters", "duplicate-gpu",
    "invalid-device", "gpu-busy", "driver-mismatch", "gpu-arch-mismatch", "cuda-assert", "cuda-illegal-access",
    "gpu-hardware", "time-limit", "preempted", "node-failure", "hangup", "logout-cleanup", "killed", "user-exception",
    "segfault", "peer-died", "unknown", "none", "version-mismatch", "env-setup", "script-error", "build-failed",
    "launch-mismatch", "cuda-fork", "no-internet", "hub-auth", "hub-rate-limit", "permission-denied",
    "stale-file-handle", "corrupt-data", "corrupt-checkpoint", "checkpoint-mismatch", "checkpoint-weights-only",
    "nan-loss", "dtype-mismatch", "device-mismatch", "stalled",
]
# What ended a job, if its own exit did not. `requested` is `ct stop`. `behind` and `needless` are a sweep's early
# stops: of a trial that trails the others, and of those left when it is over. `unfinished` exited with 0 too soon.
Ending = Literal[
    "time-limit", "preempted", "node-failure", "host-oom", "killed", "network-interface", "unfinished", "requested",
    "behind", "needless", "stalled", "nan-loss",
]
# The last word in the name of a turn's record. ledger.py describes them.
Kind = Literal["ticket", "claim", "start", "end", "stop", "delivered", "warn", "warned", "ending", "ranks"]
# fmt: on

ENDED: "tuple[EndState, ...]" = members(EndState)
# No fault of the program's. `--retry-on host` means these.
# fmt: off
OF_THE_HOST: "tuple[Cause, ...]" = (
    "node-failure", "gpu-hardware", "gpu-busy", "driver-mismatch", "gpu-arch-mismatch", "infiniband",
    "network-interface", "rendezvous-timeout", "port-in-use", "shm-too-small", "disk-full", "stale-file-handle",
    "logout-cleanup", "hangup", "preempted", "no-internet", "hub-rate-limit",
)
# fmt: on
# Of those, the ones that say nothing against trying the same host again.
PASSING: "tuple[Cause, ...]" = (
    "port-in-use",
    "rendezvous-timeout",
    "stale-file-handle",
    "hangup",
    "preempted",
    "hub-rate-limit",
)  # fmt: skip

# The first release stored words alone.
_FIRST_WORDS: "list[tuple[str, Ending]]" = [
    ("reached its time limit|its shared allocation ran out", "time-limit"),
    ("preempted", "preempted"),
    (r"node failure|the host restarted|its supervisor left no outcome.*node failure", "node-failure"),
    (r"\S+ stopped answering", "node-failure"),
    ("out of memory", "host-oom"),
    ("its supervisor was told to end|its processes and its supervisor were killed|requeued in Slurm", "killed"),
    ("could not start: its hosts cannot reach each other", "network-interface"),
    ("stopped (on|before)", "requested"),
    ("stopped early by", "behind"),
    ("stopped early", "needless"),
]


def is_early(ending: Optional[Ending]) -> bool:
    return ending in ("behind", "needless")


def is_retried(state: State, ending: Optional[Ending], stopped_too: bool) -> bool:
    """A trial that its sweep has stopped would only be stopped again."""
    return state in ("failed", "lost") or (stopped_too and state == "stopped" and not is_early(ending))


def as_awaited(state: State, ending: Optional[Ending]) -> State:
    """`wait` and `--after` take an early stop for a success."""
    return "succeeded" if state == "stopped" and is_early(ending) else state


def cause_of(ending: Optional[Ending]) -> Optional[Cause]:
    """In the words of `ct why`, if the job did not fail by itself."""
    if ending is None or ending in ("requested", "behind", "needless"):
        return None
    return "killed" if ending == "unfinished" else ending


def ending_in_first_release(reason: Any) -> Optional[Ending]:
    return next((ending for words, ending in _FIRST_WORDS if re.match(words, reason or "")), None)
