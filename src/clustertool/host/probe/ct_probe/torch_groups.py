"""Hooks on torch.distributed: tell ct each process's rank, and keep ports, debug output and timeouts in order."""

import atexit
import contextlib
import datetime
import functools
import inspect
import os
import re
import sys
import time
from typing import Any, Callable, Dict

from . import ports, tell

_FOR_EVER = datetime.timedelta(days=14)


def follow(module: Any) -> None:
    """torch is only half imported by now, so nothing of it may be called yet."""

    def before(arguments: Dict[str, Any]) -> None:
        if os.environ.get("TORCH_DISTRIBUTED_DEBUG", "").upper() == "DETAIL":
            _mend_logger(module)
        if arguments.get("store") is None and "TORCHELASTIC_RUN_ID" not in os.environ:
            method = arguments.get("init_method") or "env://"
            port = os.environ.get("MASTER_PORT") if method.startswith("env:") else _port_of(method)
            _check_port(port, is_server=str(arguments.get("rank", os.environ.get("RANK"))) == "0")

    def after(arguments: Dict[str, Any]) -> None:
        usual = 600 if "nccl" in str(module.get_backend()) else 1800
        seconds = arguments["timeout"].total_seconds() if arguments.get("timeout") else usual
        tell("rank", [module.get_rank(), seconds if module.get_world_size() > 1 else None])
        tell("leaves", None)
        atexit.register(_leave, {})

    _wrap(module, "init_process_group", before, after)
    _wrap(module, "destroy_process_group", _leave, lambda _: None)
    for name in ("new_group", "split_group", "monitored_barrier") if os.environ.get("CT_DEBUGGABLE") else ():
        if hasattr(module, name):
            _wrap(module, name, lambda _: None, lambda _: None)


def follow_launcher(module: Any) -> None:
    launch = module.launch_agent

    @functools.wraps(launch)
    def launched(config: Any, *arguments: Any, **options: Any) -> Any:
        with contextlib.suppress(Exception):
            _settle(config)
        return launch(config, *arguments, **options)

    module.launch_agent = launched


def follow_deepspeed(module: Any) -> None:
    """Its launcher reads no MASTER_PORT."""
    module.TORCH_DISTRIBUTED_DEFAULT_PORT = int(os.environ["MASTER_PORT"])


def _leave(arguments: Dict[str, Any]) -> None:
    if arguments.get("group") is None:
        atexit.unregister(_leave)
        with contextlib.suppress(OSError):
            tell("leaves", time.monotonic())


def _settle(config: Any) -> None:
    address, is_first = os.environ["MASTER_ADDR"], os.environ["NODE_RANK"] == "0"
    if config.rdzv_backend == "c10d":
        config.rdzv_endpoint = config.rdzv_endpoint or f"{address}:{os.environ['MASTER_PORT']}"
        # It would go by the host's name, which may resolve to 127.0.1.1.
        if config.rdzv_endpoint.partition(":")[0] == address:
            config.rdzv_configs.setdefault("is_host", is_first)
            config.local_addr = getattr(config, "local_addr", None) or os.environ["CT_OWN_ADDRESS"]
    elif config.rdzv_endpoint == "127.0.0.1:29500" and "29500" not in " ".join(sys.argv):
        config.rdzv_endpoint = f"127.0.0.1:{os.environ['MASTER_PORT']}"
    _check_port(_port_of(config.rdzv_endpoint), is_first)


def _wrap(
    module: Any, name: str, before: Callable[[Dict[str, Any]], None], after: Callable[[Dict[str, Any]], None]
) -> None:
    function = getattr(module, name)
    signature = inspect.signature(function)

    @functools.wraps(function)
    def wrapped(*arguments: Any, **options: Any) -> Any:
        with contextlib.suppress(Exception):
            bound = signature.bind(*arguments, **options)
            if os.environ.get("CT_DEBUGGABLE") and "timeout" in signature.parameters:
                bound.arguments["timeout"] = _FOR_EVER
                arguments, options = bound.args, bound.kwargs
            before(dict(bound.arguments))
        result = function(*arguments, **options)
        with contextlib.suppress(Exception):
            after(dict(bound.arguments))
        return result

    setattr(module, name, wrapped)


def _port_of(address: str) -> Any:
    return "".join(re.findall(r":(\d+)(?:[/?]|$)", address)[:1])


def _check_port(port: Any, is_server: bool) -> None:
    """Two jobs on one port can merge, and then sum each other's gradients with no error."""
    if port and port not in ("0", os.environ["CT_MASTER_PORT"]) and is_server:
        held = ports.holder(int(port))
        who = held and held.user + f" (pid {held.pid}, {held.command})" * bool(held.pid)
        risk = f"which {who} holds" if who else "where another job may clash or merge with it"
        advice = f"Leave MASTER_PORT at {os.environ['CT_MASTER_PORT']}, which ct has reserved for this job"
        print(f"ct: this job hard-codes port {port}, {risk}. {advice}", file=sys.stderr)


@functools.lru_cache(None)
def _mend_logger(module: Any) -> None:
    """DDP's logger takes gloo's debug wrapper for gloo itself, and crashes. Let it see the real one for a moment."""
    torch = sys.modules["torch"]
    logger = torch._C._distributed_c10d.Logger
    log, cpu = logger.set_construction_data_and_log, torch.device("cpu")

    def logged(*arguments: Any, **options: Any) -> None:
        groups = [one for one in module._world.pg_map if one.name() == "gloo"] if hasattr(module, "_world") else []
        with contextlib.ExitStack() as undo:
            try:
                for group, wrapper in [(one, one._get_backend(cpu)) for one in groups]:
                    if hasattr(wrapper, "wrapped_pg"):
                        kinds = module.ProcessGroup.BackendType
                        group._set_default_backend(kinds.CUSTOM)
                        undo.callback(group._set_default_backend, kinds.GLOO)
                        group._register_backend(cpu, kinds.CUSTOM, wrapper.wrapped_pg)
                        undo.callback(group._register_backend, cpu, kinds.GLOO, wrapper)
            except Exception:  # Then do without its few lines.
                return
            log(*arguments, **options)

    logger.set_construction_data_and_log = logged
