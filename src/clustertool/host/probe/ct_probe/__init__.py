"""What ct adds to a job's own Python. It must stay tiny, and never raise: all else is imported when it is needed."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# When one of these has been imported, it goes to that function of ours.
_HOOKS = {
    "wandb.sdk.wandb_run": ("wandb_log", "follow_runs"),
    "wandb.sdk.wandb_summary": ("wandb_log", "follow_summaries"),
    "wandb.wandb_agent": ("wandb_agent", "follow"),
    "torch.distributed.distributed_c10d": ("torch_groups", "follow"),
    "torch.distributed.launcher.api": ("torch_groups", "follow_launcher"),
    "torch.multiprocessing.spawn": ("torch_spawn", "follow"),
    "deepspeed.constants": ("torch_groups", "follow_deepspeed"),
    "jax._src.distributed": ("jax_ranks", "follow"),
}
STACK_SIGNAL, ORDER_SIGNAL = 39, 40  # SIGRTMIN + 5 and 6, which nothing else is known to use.
_NOTES = os.environ.get("CT_STACKS_FILE", "")


def install() -> None:
    sys.meta_path.insert(0, _Finder())
    try:
        import faulthandler

        stacks = os.open(_NOTES, os.O_WRONLY | os.O_APPEND)
        faulthandler.register(STACK_SIGNAL, stacks, all_threads=True)
        __import__("_signal").signal(ORDER_SIGNAL, lambda _, frame: _debugging("on_signal", frame))
        __import__(__name__ + ".signals", fromlist=["follow"]).follow()
        _check_devices()
        __import__("atexit").register(_check_devices)
    except Exception:
        pass
    _run_other_sitecustomize()
    _note_packages()
    if "CT_DEBUG" in os.environ:
        _debugging("at_start")


def tell(what: str, value: object, pid: "int | None" = None) -> None:
    """Note something of a process for ct, in the file that the job's stacks go to."""
    if isinstance(value, str):  # Importing json would double what the probe costs.
        text = '"' + "".join(one for one in value if " " <= one <= "~" and one not in '"\\') + '"'
    else:
        text = __import__("json").dumps(value)
    with open(os.open(_NOTES, os.O_WRONLY | os.O_APPEND), "ab") as file:
        file.write(f"\nct-{what} {os.getpid() if pid is None else pid} {text}\n".encode())


def _check_devices() -> None:
    try:
        held, now = (set(os.environ[name].split(",")) for name in ("CT_HELD_GPUS", "CUDA_VISIBLE_DEVICES"))
        if any(one.strip().isdecimal() and one.strip() not in held for one in now):
            tell("devices", 1)
    except Exception:
        pass


def _note_packages() -> None:
    try:
        path = os.environ["CT_PACKAGES_FILE"]
        __import__(__name__ + ".packages", fromlist=["note"]).note(path)
    except Exception:
        pass


def _debugging(function: str, *arguments: object) -> None:
    try:
        getattr(__import__(__name__ + ".debugging", fromlist=[function]), function)(*arguments)
    except Exception as error:
        print(f"ct: the debugger failed: {error!r}", file=sys.stderr)


class _Finder:
    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if name not in _HOOKS:
            return None
        others = (one for one in sys.meta_path if one is not self and hasattr(one, "find_spec"))
        spec: Any = next(filter(None, (one.find_spec(name, path, target) for one in others)), None)
        try:
            execute = spec.loader.exec_module

            def exec_module(module: "Any") -> None:
                execute(module)
                if module.__name__ == name:  # A loader may serve several.
                    _apply(module)

            spec.loader.exec_module = exec_module
        except AttributeError:
            pass
        return spec


def _apply(module: "Any") -> None:
    ours, function = _HOOKS[module.__name__]
    try:
        getattr(__import__(__name__ + "." + ours, fromlist=[function]), function)(module)
    except Exception:  # A release that has moved its parts. The job matters more than the hook.
        return


def _run_other_sitecustomize() -> None:
    machinery = sys.modules["_frozen_importlib_external"]
    folders = list(sys.path)
    while folders:
        folder = folders.pop(0)
        spec = machinery.PathFinder.find_spec("sitecustomize", [folder])
        if spec and spec.origin and spec.loader and not os.path.isdir(os.path.join(folder, __name__)):
            module = sys.modules["sitecustomize"] = sys.modules["_frozen_importlib"].module_from_spec(spec)
            spec.loader.exec_module(module)
            return
