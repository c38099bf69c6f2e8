"""What each kind of failure prints. The first rule that fits a message gives its cause.

Fragments and patterns are in lower case. To start quickly, a pattern is compiled only when it is needed.
"""

import re
from typing import NamedTuple, Optional, Sequence, Tuple

from ..state.codes import Cause


class Rule(NamedTuple):
    name: str
    cause: Cause
    fragments: Tuple[str, ...]  # The message holds one of these,
    needs: str = ""  # and this pattern,
    unless: str = ""  # and not this one.
    is_fatal: bool = False  # It proves a failure by itself. Any other message does so only as an exception's.
    may_follow: bool = False  # Another failure can bring it about, and then comes first.
    explained_by: Tuple[Cause, ...] = ()  # Causes that replace it, if a warning near it shows one.


def _rule(
    name: str,
    cause: Cause,
    *fragments: str,
    needs: str = "",
    unless: str = "",
    flags: str = "",
    by: Sequence[Cause] = (),
) -> Rule:
    return Rule(name, cause, fragments, needs, unless, "fatal" in flags, "follows" in flags, tuple(by))


_GPU: Tuple[Cause, ...] = (
    "cuda-assert",
    "cuda-illegal-access",
    "gpu-hardware",
    "gpu-oom",
    "driver-mismatch",
    "gpu-arch-mismatch",
    "gpu-busy",
    "invalid-device",
)
_FABRIC: Tuple[Cause, ...] = ("infiniband", "network-interface", "gpu-hardware", "cuda-assert")
_NCCL: Tuple[Cause, ...] = (
    *_GPU,
    "duplicate-gpu",
    "shm-too-small",
    "infiniband",
    "network-interface",
    "too-many-open-files",
    "peer-died",
)
_WORKER: Tuple[Cause, ...] = (
    "shm-too-small",
    "segfault",
    "too-many-open-files",
    "host-oom",
    "logout-cleanup",
    "killed",
)
_DISTRIBUTED = r"gloo|nccl|c10d|store|runtimeerror|dist\w+error|socket\w*:|what\(\)"
_STATE = r"(^|job ?)state[:=]"  # As seff and scontrol print it, at the end of many sites' logs.
_NO_SPACE = ("no space left on device", "disk quota exceeded", "not enough free disk space", "not enough disk space")

# fmt: off
RULES = (
    # From outside
    _rule("slurm time limit", "time-limit", "due to time limit", needs="cancelled", flags="fatal"),
    _rule("other time limit", "time-limit", "this job is timed-out", "job killed: walltime", "term_runlimit",
          "time limit and its allocation has been revoked", flags="fatal"),
    _rule("report of a time limit", "time-limit", "state: timeout", "state=timeout", needs=_STATE, flags="fatal"),
    _rule("report of an oom", "host-oom", "state: out_of_memory", "state=out_of_memory", needs=_STATE, flags="fatal"),
    _rule("report of preemption", "preempted", "state: preempted", "state=preempted", needs=_STATE, flags="fatal"),
    _rule("slurm preemption", "preempted", "due to preemption", needs="cancelled", flags="fatal"),
    _rule("submitit preemption", "preempted", "this job is preempted", flags="fatal"),
    _rule("slurm node failure", "node-failure", "due to node failure", "error: node failure on", "node_fail",
          needs=r"cancelled at|error: node|state[ :=]+node_fail|[ |]node_fail[ |]+\d+:\d", flags="fatal"),
    _rule("slurm oom", "host-oom", "oom-kill event", "oom_kill event", "exceeded job memory limit",
          "exceeded step memory limit", "exceeded memory limit", unless="detected 0 |at some point", flags="fatal"),
    _rule("kernel oom", "host-oom", "out of memory: kill", "oom-kill:constraint", "oomkilled", "term_memlimit",
          "killed due to the node running low on memory", unless=r"oomkilled\W+false", flags="fatal"),
    _rule("shared memory removed", "logout-cleanup", "could not unlink the shared memory file",
          "unable to open shared memory object", needs="unlink|no such file", flags="follows"),
    _rule("semaphore removed", "logout-cleanup", "semlock._rebuild", needs="filenotfounderror", flags="follows"),

    # The GPU
    _rule("kernel assertion", "cuda-assert", "device-side assert triggered", "cudaerrorassert"),
    _rule("kernel assertion's text", "cuda-assert", "assertion `", needs=r"thread: ?\[\d|\.cuh?:\d", flags="fatal"),
    _rule("peer's memory", "gpu-hardware", "peer gpu memory over nvlink", flags="follows"),
    _rule("gpu fault", "gpu-hardware", "uncorrectable ecc error", "uncorrectable nvlink error", "gpu is lost",
          "fallen off the bus", "unable to determine the device handle", "gpu requires reset",
          unless=r"errors?\W+0\b"),
    _rule("illegal access", "cuda-illegal-access", "illegal memory access", "cudaerrorillegaladdress",
          "cuda_error_illegal_address", "misaligned address", flags="follows", by=["cuda-assert"]),
    _rule("gpu memory", "gpu-oom", "out of memory", "out_of_memory", "_status_alloc_failed", "failed to cuda calloc",
          "cudaerrormemoryallocation", "oom when allocating",
          needs=r"cuda|gpu|hip|cublas|cudnn|xla|resource.?exhausted|tried to allocate",
          unless="dataloader|shared memory|^srun|cpuallocator"),
    _rule("no room for cublas", "gpu-oom", "cublas_status_not_initialized", flags="follows", by=_GPU),
    _rule("duplicate gpu", "duplicate-gpu", "duplicate gpu detected"),
    _rule("gpu busy", "gpu-busy", "busy or unavailable", "cudaerrordevicesunavailable", "exclusive-thread device"),
    _rule("driver", "driver-mismatch", "driver on your system is too old", "forward compatibility was attempted",
          "driver/library version mismatch", "system not yet initialized", "driver version is insufficient",
          "unsupported display driver", "ptx was compiled with an unsupported toolchain", "found no nvidia driver",
          "requires a newer cuda driver", "nvmlerror_librmversionmismatch"),
    _rule("architecture", "gpu-arch-mismatch", "no kernel image is available", "invalid device function",
          "not compatible with the current pytorch", "only supports ampere gpus", "cudnn_status_arch_mismatch"),
    _rule("device number", "invalid-device", "invalid device ordinal", "invalid device id", "invalid device index",
          "device >= 0 && device < num_gpus", "but your machine only has", "but torch.cuda.device_count() is",
          "you requested gpu", "less than the number of accelerators"),
    _rule("no device", "invalid-device", "no cuda gpus are available", "no cuda-capable device", "no gpus found",
          "no supported gpu backend", by=["driver-mismatch", "gpu-hardware"]),

    # Resources
    _rule("shared memory", "shm-too-small", "bus error encountered in worker", "killed by signal: bus error",
          "unable to allocate shared memory", "while creating shared memory segment", "insufficient shared memory",
          "unable to write to file </torch_", "failed to extend /dev/shm", unless="too many open files"),
    _rule("no space in /dev/shm", "shm-too-small", *_NO_SPACE,
          needs=r"/dev/shm|posix_fallocate|</torch_|semlock|shared.memory"),
    _rule("no space", "disk-full", *_NO_SPACE, "database or disk is full", unless="inotify"),
    _rule("checkpoint cut short", "disk-full", "pytorchstreamwriter failed writing file", "unexpected pos "),
    _rule("open files", "too-many-open-files", "too many open files", "received 0 items of ancdata"),
    _rule("ib memory", "infiniband", "call to ibv_", "call to mlx5dv_", needs="failed"),
    _rule("ib transfer", "infiniband", "net/ib", needs="got completion|fatal", flags="follows"),
    _rule("allocation", "host-oom", "defaultcpuallocator", "memoryerror", "std::bad_alloc", "cannot allocate memory",
          unless="outofmemoryerror|static tls"),
    _rule("worker segfault", "segfault", "segmentation fault encountered in worker", "signal: segmentation fault",
          "fatal python error: segmentation fault", "caught signal 11", "windows fatal exception: access violation",
          flags="fatal"),
    _rule("worker hung up on", "hangup", "is killed by signal: hangup", flags="follows"),
    _rule("worker killed", "killed", "is killed by signal", flags="follows", by=["shm-too-small"]),

    # Collectives
    _rule("unused parameters", "ddp-unused-parameters", "expected to have finished reduction",
          "has parameters that were not used"),
    _rule("mismatch", "collective-mismatch", "detected mismatch between collectives", "op.preamble.length <= op.nbytes",
          "appears not to match sizes of the same param", "appears not to match strides", "collective mismatch",
          "message truncated : receiving", "mismatch in collective detected", "detected a disagreement",
          "forward order differs across ranks", "all shapes across devices must be valid"),
    _rule("models differ", "collective-mismatch", "ddp expects same model across all ranks",
          unless="inconsistent 0 params"),
    _rule("models not compared", "collective-mismatch", "inconsistent 0 params", flags="follows", by=_FABRIC),
    _rule("watchdog", "collective-timeout", "caught collective operation timeout", "watchdog got stuck",
          flags="fatal", by=_FABRIC),
    _rule("barrier's peer", "peer-died", "failed to pass monitoredbarrier", needs="connection (closed|reset)"),
    _rule("at the barrier", "peer-died", "successfully reached monitoredbarrier", by=["collective-timeout"]),
    _rule("collective", "collective-timeout", "operation to complete", "failed to pass monitoredbarrier",
          "timed out in monitoredbarrier", "milliseconds before timing out", "application timeout caused pair closure",
          needs="time|monitoredbarrier", by=_FABRIC),
    _rule("gloo's socket", "collective-timeout", "] read timeout [", "] write timeout [", needs="gloo", by=_FABRIC),
    _rule("rank 0 is late", "collective-timeout", "retrieving nccluniqueid from", needs="timeout|timed out"),

    # Start-up
    _rule("port", "port-in-use", "address already in use", "eaddrinuse", "only one usage of each socket address",
          "but another process is utilizing it"),
    _rule("listening", "port-in-use", "server socket has failed to listen", unless="permission denied|eacces"),
    _rule("interface", "network-interface", "no usable listening interface", "no socket interface found",
          "unable to find address for", "unable to find interface for", "no interface found"),
    _rule("gloo cannot connect", "network-interface", "connectfullmesh failed", "connect timeout", "] connect [",
          "timed out connecting", needs="gloo|pair.cc", unless="connection (closed|reset) by peer", flags="follows"),
    _rule("nccl cannot connect", "network-interface", "socketstartconnect", "socketpollconnect", "call to connect",
          "nccl warn connect to", "net : connect to", "socketconnectcheck", unless="retrying", flags="follows"),
    _rule("no route", "network-interface", "no route to host", "network is unreachable", needs=_DISTRIBUTED,
          unless="client socket|http", flags="follows"),
    _rule("rendezvous", "rendezvous-timeout", "rendezvoustimeouterror", "rendezvousconnectionerror", "clients joined",
          "client socket has timed out", "client socket has failed to connect to any", "timed out initializing process",
          "connect() timed out", "failed to connect to any network address", unless="keep-alive|failed to shutdown"),
    _rule("store", "rendezvous-timeout", "socket timeout", "wait timeout after", "timed out waiting for all members",
          needs=_DISTRIBUTED),
    _rule("wandb", "wandb-auth", "api_key not configured", "no api key configured", "api key must be",
          "api key must have", "wandb_api_key invalid"),
    _rule("wandb refuses", "wandb-auth", "401", "not logged in", "authenticationerror", "permission_error",
          "invalid api key", "relogin", "api key",
          needs=r"(wandb|w&b).*(\b401\b|not logged in|authenticationerror|permission_error|invalid.{0,12}api key)"),
    _rule("wandb denies", "wandb-auth", "forbidden", "permission denied", "not have permission",
          needs=r"(wandb\.|wandb: error|w&b|commerror).*(\b403\b|permission denied|not have permission)",
          unless=r"errno 13|permissionerror|\b404\b"),
    _rule("library", "missing-library", "cannot open shared object file", "undefined symbol", "dll load failed",
          "' not found (required by", "not defined in file lib", "could not load library", "library not loaded",
          unless="net/plugin|libnccl-|libibverbs|dso_loader|tf-trt"),
    _rule("loader", "missing-library", "error while loading shared libraries", "symbol lookup error", flags="fatal"),
    _rule("python -m", "missing-module", ": no module named", needs=r"^\S*python[\d.]*: no module", flags="fatal"),
    _rule("module", "missing-module", "no module named", "modulenotfounderror", "packagenotfounderror",
          "distributionnotfound"),
    _rule("advice to install", "missing-module", "importerror", needs="install|requires the",
          unless="cannot import name"),
    _rule("argparse", "bad-arguments", ": error: ", flags="fatal", needs=r"\S: error: (unrecognized arguments|argument "
          r"\S+: |the following arguments|ambiguous option|one of the arguments|no such option|too few arguments)"),
    _rule("jsonargparse", "bad-arguments", "error: parser key ", "error: validation failed: ",
          "error: configuration check failed", "error: unrecognized arguments", needs=r"^(\S+: )?error: ",
          flags="fatal"),
    _rule("other parsers", "bad-arguments", "no such option", "missing option '", "invalid value for '",
          "missing argument '", "got unexpected extra argument", "fatal flags parsing error", "could not override '",
          "could not consume arg", "error parsing override", "unrecognized options:",
          "no value for the required argument", "error: missing required flags", flags="fatal", unless="warn|pip"),
    _rule("unused arguments", "bad-arguments", "not used by the hfargumentparser", "overrideparseexception",
          "configcompositionexception"),
    _rule("script", "missing-file", "can't open file", needs="no such file", flags="fatal"),
    _rule("launcher", "missing-file", "not found", "no such file or directory", flags="fatal",
          needs=r"(line \d+|sh|sh: \d+): \S*(python[\d.]*|torchrun|deepspeed|accelerate|mpirun): (command )?no"),
    _rule("command", "missing-file", "command not found", "execve()", "no such file or directory", flags="follows",
          needs=r"^(\S+: line \d+|-?\S*sh(: \d+)?): .*(not found|no such file)|execve\(\).*no such file"),
    _rule("file", "missing-file", "filenotfounderror", "no such file or directory", unless="shared memory"),

    # Effects of a failure elsewhere
    _rule("peer", "peer-died", "connection closed by peer", "connection reset by peer", "ncclremoteerror",
          "ailed to recv, got 0 bytes", "retrieving nccluniqueid from", "connection closed by remote peer",
          "remote process exited", "broken pipe", "socket closed", "connection was likely closed",
          "rendezvousclosederror", "communicator was aborted", needs=f"{_DISTRIBUTED}|rendezvous",
          unless="http|ssl|s3://|gs://|broken pipe.*dataloader", by=_FABRIC),

    # Errors that name no cause of their own
    _rule("worker gone", "unknown", "exited unexpectedly", needs="dataloader|pin memory", flags="follows", by=_WORKER),
    _rule("nccl error", "unknown", "nccl error", "ncclsystemerror", "ncclinternalerror", "ncclunhandledcudaerror",
          "ncclinvalidusage", flags="follows", by=_NCCL),
    _rule("cuda error", "unknown", "cuda error", "cudnn error", "cuda unknown error", "cudagetdevicecount",
          "cuda driver error", "cuda driver initialization failed", "cuda runtime error", by=_GPU),
    _rule("no cudnn engine", "user-exception", "unable to find an engine", by=["missing-library"]),
    _rule("cuda is off", "user-exception", "cuda", "gpu", needs="available|support|require|need|no cuda",
          by=["driver-mismatch", "gpu-hardware"]),
    _rule("hydra", "user-exception", "error locating target", "error in call to target", needs="^error", flags="fatal"),
    _rule("wandb failed", "user-exception", "wandb", "exception: problem", by=["wandb-auth"]),
    _rule("pipe", "user-exception", "brokenpipeerror", "connectionreseterror", "eoferror", "calledprocesserror",
          "connectionrefusederror", flags="follows"),
    _rule("interrupt", "killed", "keyboardinterrupt"),
)
# fmt: on

_BY_FRAGMENT = [(fragment, rule) for rule in RULES for fragment in rule.fragments]
_FRAGMENTS = [fragment for fragment, _ in _BY_FRAGMENT]
OTHER = Rule("any other exception", "user-exception", ())


def match(message: str) -> Optional[Rule]:
    text = message.lower()
    if not any(map(text.__contains__, _FRAGMENTS)):
        return None
    for fragment, rule in _BY_FRAGMENT:
        if fragment in text and re.search(rule.needs, text) and not (rule.unless and re.search(rule.unless, text)):
            return rule
    return None
