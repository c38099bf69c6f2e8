"""Pieces to write logs from. The logs are invented, in the shapes that the launchers print, and model-labelled."""

from clustertool.host.why.diagnosis import Source, diagnose

OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 1.50 GiB."
CLOSED = "RuntimeError: [gloo/transport/tcp/pair.cc:1] Connection closed by peer [10.9.9.9]:5"
WAITED = "RuntimeError: [gloo/transport/tcp/unbound_buffer.cc:1] Timed out waiting 900ms for recv operation to complete"
STEPS = "".join(f"step {step} loss=0.{90 - step}\n" for step in range(6))
DURING = "\nDuring handling of the above exception, another exception occurred:\n\n"
BECAUSE = "\nThe above exception was the direct cause of the following exception:\n\n"


def labelled(label, text):
    return "".join(label + line for line in text.splitlines(True))


def raised(message, rank=None, path="/home/ada/fit.py"):
    text = f'Traceback (most recent call last):\n  File "{path}", line 7, in <module>\n    fit()\n{message}\n'
    return text if rank is None else labelled(f"[rank{rank}]: ", text)


def watchdog(rank, number=9):
    return f"[rank{rank}]:[E1 NCCL.cpp:1] Watchdog caught collective operation timeout: WorkNCCL(SeqNum={number})\n"


def cancelled(reason=""):
    return f"slurmstepd: error: *** JOB 7 ON a1 CANCELLED AT 2030-01-01T00:00:00 {reason}***\n"


def torchrun(*failed, stopped=(), first=0, host="a1", second=1):
    """`failed` holds pairs of a global rank and its exit code, with the root cause first. `first` is the node's."""
    text = "".join(f"W0101 api.py:1] Sending process {100 + rank} closing signal SIGTERM\n" for rank in stopped)
    rank, code = failed[0]
    text += (
        f"E0101 api.py:2] failed (exitcode: {code}) local_rank: {rank - first} (pid: {100 + rank}) of binary: python\n"
    )
    text += raised("torch.distributed.elastic.multiprocessing.errors.ChildFailedError: ", path="/v/distributed/run.py")
    entries = [
        f"  time      : 2030-01-01_00:00:0{second}\n  host      : {host}\n"
        f"  rank      : {rank} (local_rank: {rank - first})\n  exitcode  : {code} (pid: {100 + rank})\n"
        for rank, code in failed
    ]
    return (
        text + "Failures:\n" + "".join(entries[1:]) + "Root Cause (first observed failure):\n" + entries[0] + "======\n"
    )


def judge(folder, *logs, facts=None, **options):
    sources = []
    for number, log in enumerate(logs):
        path = folder / f"{number}.log"
        path.write_bytes(log if isinstance(log, bytes) else log.encode())
        rank = number if options.get("are_ranks") else None
        sources.append(
            Source(path.name, str(path), rank, None if rank is None else f"h{rank}", options.get("last_bytes"))
        )
    return diagnose(sources, facts)


def spawn(number, message):
    heading = f"spawn.ProcessRaisedException: \n\n-- Process {number} terminated with the following error:"
    return raised(heading) + raised(message)


def deepspeed(code):
    return f"[launch.py:9:sigkill_handler] ['fit.py', '--local_rank=3'] exits with return code = {code}\n"


CAUGHT = raised("ModuleNotFoundError: No module named 'apex'")
NCCL = "torch.distributed.DistBackendError: NCCL error in: x.hpp:1, unhandled system error"
SIGNALLED = "W0101 api.py:3] Received {} death signal, shutting down workers\n"
REFUSED = "fit.py: error: the following arguments are required: --data\n"
NO_CONDA = "CondaError: Run 'conda init' before 'conda activate'\n"
EXITED = "srun: error: a1: task 0: Exited with exit code 1\n"
TF_OOM = "OOM when allocating tensor with shape[9] on /device:GPU:0\n"
NO_ENGINE = "RuntimeError: Engine core initialization failed. See root cause above."
SLURM_OOM = "slurmstepd: error: Detected 1 oom_kill event in StepId=7.0.\n"
BOXED = (
    "\u256d\u2500 Traceback (most recent call last) \u2500\u256e\n"
    '\u2502 7 \u2502 raise OSError("No space left on device") \u2502\n\u2570\u2500\u256f\n'
    "RuntimeError: CUDA error: an illegal memory \naccess was encountered\n"
)

# What a case shows: its cause, its rank, and its logs.
CASES = {
    "victims print first": (
        "user-exception",
        2,
        raised(CLOSED, 0) + raised("KeyError: 1", 2) + torchrun((0, 1), (2, 1)),
    ),
    "second node": ("gpu-oom", 5, raised(OOM) + torchrun((5, 1), stopped=[4], first=4)),
    "other file": (
        "gpu-oom",
        3,
        raised(CLOSED, 0) + torchrun((0, 1)),
        raised(OOM) + torchrun((3, 1), first=2, host="a2"),
    ),
    "local rank of an unknown node": ("gpu-oom", None, "torchrun --nnodes 2\n" + labelled("[default1]:", raised(OOM))),
    "tee": ("gpu-oom", 5, labelled("[default1]:", raised(OOM)) + torchrun((4, -15), (5, 1), stopped=[4], first=4)),
    "all alike": ("gpu-oom", 0, raised(OOM, 1) + raised(OOM, 0) + torchrun((0, 1), (1, 1))),
    "only a survivor": ("peer-died", None, STEPS + raised(CLOSED, 0) + torchrun((0, 1))),
    "bare kill": ("killed", 1, STEPS + raised(CLOSED, 0) + torchrun((1, -9), stopped=[0])),
    "kill with proof": ("host-oom", 1, STEPS + torchrun((1, -9), stopped=[0]) + SLURM_OOM),
    "launcher's own kill": ("gpu-oom", 1, raised(OOM, 1) + torchrun((1, 1), (0, -9), stopped=[0])),
    "silent exit": ("unknown", 1, STEPS + raised(CLOSED, 0) + torchrun((1, 3), (0, 1))),
    "silent rank": ("collective-timeout", 1, watchdog(0) + watchdog(2) + torchrun((0, -6), stopped=[1, 2])),
    "silent last rank": ("collective-timeout", 2, watchdog(0) + watchdog(1) + torchrun((0, -6), stopped=[1, 2])),
    "two silent ranks": ("collective-timeout", None, watchdog(0) + torchrun((0, -6), stopped=[1, 2])),
    "all time out": ("collective-timeout", None, watchdog(0) + watchdog(1) + torchrun((0, -6), (1, -6))),
    "one is behind": ("collective-timeout", 1, watchdog(0) + watchdog(1, 8) + watchdog(2)),
    "silent on the second node": (
        "collective-timeout",
        5,
        watchdog(3) + watchdog(4) + torchrun((3, -6), stopped=[4, 5], first=3),
    ),
    "crash after the timeout": ("collective-timeout", 1, watchdog(0) + torchrun((0, -11), stopped=[1])),
    "earlier node": (
        "gpu-oom",
        2,
        raised(OOM, 0) + torchrun((0, 1), second=9),
        raised(OOM, 2) + torchrun((2, 1), first=2),
    ),
    "caught, and a survivor": ("peer-died", None, CAUGHT + raised(CLOSED, 0) + torchrun((0, 1))),
    "helper failed": ("none", None, "tool: error: unrecognized arguments: -x\n" + STEPS + "Done\n"),
    "code behind a logger": (
        "user-exception",
        None,
        labelled("[job] ", raised("    except MemoryError: f()\nKeyError: 1")),
    ),
    "quoted exception": ("missing-module", 0, raised("a.CompilerFailed: it raised:\nModuleNotFoundError: triton", 0)),
    "a setting": ("unknown", None, "config: {'catch': ['CUDA out of memory']}\nbuilding\n"),
    "unsigned timeout": ("collective-timeout", 0, raised(WAITED) + torchrun((1, 1), stopped=[0])),
    "named by the barrier": (
        "collective-timeout",
        3,
        raised("RuntimeError: Ranks 3 failed to pass monitoredBarrier", 0),
    ),
    "error, then timeout": ("gpu-oom", 1, raised(OOM, 1) + watchdog(0) + torchrun((0, -6), stopped=[1])),
    "error, then time limit": ("gpu-oom", 1, raised(OOM, 1) + cancelled("DUE TO TIME LIMIT ")),
    "time limit, then errors": ("time-limit", None, cancelled("DUE TO TIME LIMIT ") + STEPS + raised(CLOSED, 1)),
    "lost node": ("node-failure", None, raised(CLOSED, 0) + cancelled("DUE TO NODE FAILURE ")),
    "scancel": ("killed", None, STEPS + cancelled() + "srun: error: a1: tasks 0-3: Terminated\n"),
    "srun's task": ("segfault", 6, "srun: error: a2: task 6: Segmentation fault (core dumped)\n" + cancelled()),
    "srun's label": (
        "gpu-oom",
        3,
        labelled(" 3: ", raised(OOM)) + "srun: error: a1: task 3: Exited with exit code 1\n",
    ),
    "task is a launcher": ("gpu-oom", 6, labelled("1: ", raised(OOM) + torchrun((6, 1), first=4))),
    "hangup": ("hangup", None, STEPS + SIGNALLED.format(1), raised(CLOSED, 2)),
    "not a hangup": ("killed", None, STEPS + SIGNALLED.format(15)),
    "launcher's error": (
        "port-in-use",
        None,
        raised("RuntimeError: Address already in use", path="/v/distributed/run.py"),
    ),
    "spawn": ("missing-file", 2, spawn(2, "FileNotFoundError: [Errno 2] No such file or directory: 'a'")),
    "deepspeed names no rank": ("killed", None, STEPS + deepspeed(-9)),
    "pdsh": ("gpu-oom", 9, labelled("node-2: ", raised(OOM, 9) + deepspeed(1))),
    "lightning": ("segfault", 2, "[rank: 2] Child process with PID 5 terminated with code -11.\nKilled\n"),
    "shell": ("segfault", None, STEPS + "job.sh: line 4:  55 Segmentation fault      (core dumped) python fit.py\n"),
    "warning explains": (
        "shm-too-small",
        1,
        "a1:5:6 [1] NCCL WARN failed to extend /dev/shm/nccl-a\n" + raised(NCCL, 1),
    ),
    "last error explains": ("duplicate-gpu", 1, raised(NCCL + "\nLast error:\nDuplicate GPU detected", 1)),
    "nothing explains": ("unknown", 1, raised(NCCL, 1)),
    "warning is beside the point": (
        "user-exception",
        None,
        "UserWarning: the driver on your system is too old\n" + raised("KeyError: 1"),
    ),
    "error in clean-up": ("gpu-oom", None, raised(OOM) + DURING + raised("AttributeError: x")),
    "failed fallback": ("user-exception", None, CAUGHT + DURING + raised("KeyError: 1")),
    "reworded": ("missing-module", None, CAUGHT + BECAUSE + raised("RuntimeError: no optimizer")),
    "syntax error": (
        "user-exception",
        None,
        '  File "fit.py", line 3\n    def\n       ^\nSyntaxError: invalid syntax\n',
    ),
    "own class": ("user-exception", None, raised("nets.Diverged: too steep")),
    "rich": ("cuda-illegal-access", None, BOXED),
    "torn": (
        "gpu-oom",
        None,
        "Traceback (most recent call last):\n" * 2 + "RuntimeErrorRuntimeError\n: CUDA out of memory\n",
    ),
    "after a bar": ("gpu-oom", 1, " 5%|#  | 5/99 [2.0it/s]" + raised(OOM, 1)),
    "caught, and finished": ("none", None, CAUGHT + STEPS + "Training finished.\n"),
    "caught, and cut off": ("unknown", None, CAUGHT + STEPS),
    "caught, and killed": ("killed", 1, CAUGHT + torchrun((1, -9))),
    "caught, and silent": ("unknown", 1, CAUGHT + STEPS + torchrun((1, 1))),
    "ignored at exit": ("none", None, STEPS + "Training done\nException ignored in: <f>\n" + raised("OSError: x")),
    "script says done": ("gpu-oom", None, STEPS + raised(OOM) + "Job finished\n"),
    "skipped batch": ("none", None, "CUDA out of memory, skipping\n" + STEPS + "Done.\n"),
    "only an epoch is done": ("unknown", None, STEPS + "epoch 1 done\n"),
    "only loading is done": ("unknown", None, "Finished loading the data\n"),
    "bash quotes done": ("script-error", None, "a.sh: line 9: syntax error near token `done'\na.sh: line 9: `done'\n"),
    "dos line ends": ("script-error", None, "a.sh: line 2: $'\\r': command not found\n" + REFUSED),
    "continuation": ("script-error", None, REFUSED + "a.sh: line 3: --data: command not found\n"),
    "continuation after a whole run": ("script-error", None, STEPS + "Training done\na.sh: line 3: --lr: not found\n"),
    "continuation after a failure": ("gpu-oom", None, raised(OOM) + "a.sh: line 3: --lr: command not found\n"),
    "conda, then an import": ("env-setup", None, NO_CONDA + CAUGHT),
    "conda, then no python": ("env-setup", None, NO_CONDA + "a.sh: line 3: python: command not found\n"),
    "conda was not needed": ("none", None, NO_CONDA + STEPS + "Training done\n"),
    "conda, then a bug": ("user-exception", None, NO_CONDA + raised("KeyError: 1")),
    "rocm aborts": ("cuda-illegal-access", None, STEPS + "Memory access fault by GPU node-1\nAborted (core dumped)\n"),
    "abort in the aftermath": ("gpu-oom", None, raised(OOM) + "  what():  invalid device pointer: 0x1\n"),
    "lost node, error elsewhere": ("node-failure", None, cancelled("DUE TO NODE FAILURE "), raised("KeyError: 1", 1)),
    "lost node, later error": ("node-failure", None, "*** JOB 7 CANCELLED DUE TO NODE FAILURE ***\n" + raised(OOM, 1)),
    "hydra's grammar": ("bad-arguments", None, "no viable alternative at input '[a'\nSee the grammar\n" + EXITED),
    "rank with a zero": ("gpu-oom", 2, labelled("[Rank 02] ", raised(OOM))),
    "rank in a logger's prefix": ("gpu-oom", 6, "CRITICAL [util:1, rank=6] Uncaught exception\n" + raised(OOM)),
    "rank before a colon": ("user-exception", 3, raised("AssertionError: Rank 3: the shard is empty")),
    "on a rank": ("user-exception", 3, raised("RuntimeError: the shard is empty on rank 3")),
    "a local rank is none": ("user-exception", None, raised("RuntimeError: [local_rank=3] the shard is empty")),
    "nan to the end": ("nan-loss", None, STEPS + "step 7 loss=nan\n" * 3),
    "nan, then an exit": ("nan-loss", 1, STEPS + "step 7 loss=nan\n" + torchrun((1, 1))),
    "one nan": ("unknown", None, "step 0 loss=nan\n" * 3 + STEPS + "step 7 loss=nan\n"),
    "nan, then a kill": ("killed", 1, "step 7 loss=nan\n" * 3 + torchrun((1, -9))),
    "retried download": ("none", None, raised("URLError: <urlopen error timed out>") + STEPS + "Training done\n"),
    "old import, then a bug": (
        "user-exception",
        None,
        raised("AttributeError: _ARRAY_API not found") + raised("KeyError: 1"),
    ),
    "tensorflow's graph": ("gpu-oom", None, raised("UnknownError: Graph execution error:") + "\n" * 9 + TF_OOM),
    "vllm's engine": ("gpu-oom", None, labelled("ERROR [core.py:9] ", raised(OOM)) + raised(NO_ENGINE)),
    "empty": ("unknown", None, ""),
    "requeued and finished": ("none", None, cancelled("DUE TO PREEMPTION ") + "Resuming\n" + STEPS + "Training done\n"),
    "restarted and failed": (
        "gpu-oom",
        0,
        raised("KeyError: 1", 1) + "failed (exitcode: 1) local_rank: 1 (pid: 5)\n" + STEPS + raised(OOM, 0),
    ),
}
