"""Find the verb, run it, and turn every failure into one message and an exit code."""

import gc
import importlib
import os
import sys
from typing import NoReturn

from .. import __version__
from ..errors import Error, UsageError, from_system, suggestion
from .console import note

_GROUPS = {
    "Start work": {
        "submit": "queue a command on free GPUs",
        "sweep": "queue a grid, a list of commands, or a W&B sweep file",
        "extend": "add trials to a sweep",
        "rerun": "start a new job from an old one's code and settings",
        "retry": "run failed jobs again, as they were or mended",
    },
    "Follow it": {
        "ps": "list waiting, running and recent jobs",
        "logs": "print a job's output",
        "wait": "wait for jobs to end",
        "stop": "end jobs, with all their processes",
        "top": "watch GPUs, the queue and logs on one screen",
        "usage": "show what jobs used of the GPUs that they held",
        "gpus": "show every GPU, and who uses it",
    },
    "Steer it": {
        "set": "change the priority, limits or hosts of work under way",
        "pause": "start no further job of a sweep",
        "resume": "let paused work go on",
        "drain": "keep your jobs off a host, or off some of its GPUs",
    },
    "Use the results": {
        "results": "compare trials and jobs in one table",
        "curves": "draw a job's metrics over its steps",
        "tensorboard": "open TensorBoard here, on jobs' event files",
        "diff": "show how two runs differ",
        "fetch": "bring logs and files to this machine",
        "checkout": "write a job's code, as it ran, to a folder",
        "clean": "free the hosts' disks",
        "wandb": "run sweeps on Weights & Biases, resume their runs, and tidy up",
    },
    "Find a fault": {
        "why": "tell why a job died",
        "stacks": "show where each rank of a running job is",
        "debug": "attach a debugger to any rank of a job",
    },
    "Work by hand": {
        "shell": "open a shell that holds GPUs",
        "jupyter": "start a notebook server that holds GPUs",
        "forward": "bring a job's port to this machine",
    },
    "Act on the hosts": {
        "run": "run a command on every host",
        "sudo": "run a command on every host as root",
        "screen": "copy, then run a command in a GNU screen on every host",
        "copy": "mirror the project folder to the hosts",
        "gather": "merge a folder of every host into the local one",
        "info": "print each host's version of torch",
        "list_phantom": "list leftover processes that hold a GPU",
        "kill_phantom": "end leftover processes that hold a GPU",
    },
    "Set up": {
        "init": "write a first config",
        "setup": "install your key on the hosts, and run the config's setup list",
        "doctor": "check the config and the hosts",
        "completion": "print the script that completes ct in bash, zsh or fish",
    },
}
VERBS = {verb: text for group in _GROUPS.values() for verb, text in group.items()}


def main() -> NoReturn:
    gc.set_threshold(100_000)  # A large sweep is many small objects and hardly a cycle.
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        code = _run(sys.argv[1:])
        sys.stdout.flush()
    except Error as error:
        note(str(error))
        code = error.exit_code
    except KeyboardInterrupt as interruption:
        sys.stderr.write("\n" * sys.stderr.isatty())
        note(f"interrupted. {str(interruption) or 'What the hosts were already told to do goes on; `ct ps` shows it'}")
        code = 130
    except BrokenPipeError:
        code = 141  # As if SIGPIPE had ended us: the reader has seen enough.
    except OSError as error:
        note(str(from_system(error)))
        code = 1
    except Exception as error:
        if os.environ.get("CT_TRACEBACK"):
            raise
        note(f"a bug in ct: {error!r}. Please report it, with the output that CT_TRACEBACK=1 gives")
        code = 1
    _exit(code)


def _exit(code: int) -> NoReturn:
    """Threads may still wait for dead hosts, and a tidy shutdown of the interpreter takes as long as a call."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            code = code or 1
    os._exit(code)


def _run(words: list[str]) -> int:
    if words[:1] in (["--version"], ["-V"]):
        print(f"ct {__version__}")
        return 0
    if words[:1] == ["help"]:
        words = [*words[1:2], "--help"]
    if words in ([], ["-h"], ["--help"]):
        print(_overview(), file=sys.stdout if words else sys.stderr)
        return 0 if words else 2
    from . import flags

    verb, words = flags.take_verb(words, VERBS)
    if verb not in VERBS:
        raise UsageError(f'unknown verb "{verb}". {suggestion(verb, VERBS)}')
    module = importlib.import_module(f"{__package__}.verbs.{verb}")
    parser = flags.Parser(verb, VERBS[verb], module.EXAMPLE)
    module.configure(parser)
    args = parser.read(words)
    # A verb names the part of the API that it needs, if that is less than all.
    api = module.API if hasattr(module, "API") else importlib.import_module("..cluster", __package__).Cluster
    if api is None:
        return int(module.run(args))
    with flags.connect(api, args) as cluster:
        return int(module.run(args, cluster))


def _overview() -> str:
    verbs = "".join(
        f"{heading}\n" + "".join(f"  {verb:<14}{text}\n" for verb, text in group.items())
        for heading, group in _GROUPS.items()
    )
    return (
        "usage: ct VERB [flags]\n\nRun training jobs on the free GPUs of your SSH hosts, and on Slurm.\n\n"
        f"{verbs}\n`ct VERB --help` shows a verb's flags. `ct init` lists your hosts in ~/.cluster.json."
    )
