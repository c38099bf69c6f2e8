"""Copy what a script gives to `wandb.log` and `run.summary` into the job's metrics file."""

import atexit
import contextlib
import functools
import json
import os
import signal
import sys
import time
from typing import Any, Dict

_WHOLE_BYTES, _MERGED_SECONDS = 4 << 20, 10.0
_COUNTERS = {"step", "global_step", "epoch"}


def follow_runs(module: Any) -> None:
    log = module.Run.log

    @functools.wraps(log)
    def logged(self: Any, *arguments: Any, **options: Any) -> Any:
        result = log(self, *arguments, **options)
        with contextlib.suppress(Exception):
            step = arguments[1] if len(arguments) > 1 else options.get("step")
            _append(arguments[0] if arguments else options["data"], **({} if step is None else {"_at_step": int(step)}))
            _exit_on_term()
        return result

    module.Run.log = logged
    define = module.Run.define_metric

    @functools.wraps(define)
    def defined(self: Any, *arguments: Any, **options: Any) -> Any:
        metric = define(self, *arguments, **options)
        with contextlib.suppress(Exception):
            ways = {"min", "max"}.intersection(metric.summary)
            if len(ways) == 1:
                _write({"_defined": {metric.name: ways.pop()}})
        return metric

    module.Run.define_metric = defined


def follow_summaries(module: Any) -> None:
    update = module.Summary._update

    def updated(self: Any, record: Any) -> None:
        update(self, record)
        with contextlib.suppress(Exception):
            _append({".".join(item.key): item.value for item in record.update}, _is_summary=True)

    module.Summary._update = updated


@functools.lru_cache(None)
def _exit_on_term() -> None:
    """Killed by TERM, a script would leave its run open, with its last rows not sent."""
    owner = os.getpid()

    def leave(number: int, _: Any) -> None:
        signal.signal(number, signal.SIG_DFL)
        sys.exit(128 + number) if os.getpid() == owner else os.kill(os.getpid(), number)

    if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, leave)


class _Writer:
    """Past some size, rows are merged: a million steps would fill the disk. The sweep's metric is never held back."""

    def __init__(self) -> None:
        self._pending: Dict[str, Any] = {}
        self._size, self._due = 0, 0.0
        atexit.register(self._flush)

    def append(self, data: Any, **marks: int) -> None:
        row, metric = _scalars(data), os.environ.get("CT_METRIC", "")
        counters = {name: value for name, value in row.items() if name in _COUNTERS}
        at_once = {
            name: row.pop(name)
            for name in list(row)
            if self._size < _WHOLE_BYTES or f"{metric}.".startswith(f"{name}.")
        }
        self._pending = {name: value for name, value in {**self._pending, **row}.items() if name not in at_once}
        if row and "_at_step" in marks:
            self._pending["_at_step"] = marks["_at_step"]
        self._size += _write(at_once and {**at_once, **counters, **marks})
        if time.monotonic() > self._due:
            self._flush()

    def _flush(self) -> None:
        with contextlib.suppress(OSError):
            self._size += _write(self._pending)
        self._pending, self._due = {}, time.monotonic() + _MERGED_SECONDS


def _write(row: Dict[str, Any]) -> int:
    if not row:
        return 0
    # One write, so that ranks do not cut into each other's lines.
    with open(os.environ["CT_METRICS_FILE"], "ab", 0) as file:
        return file.write(json.dumps(row).encode() + b"\n")


_append = _Writer().append


def _scalars(data: Any) -> Dict[str, Any]:
    row = {}
    for name, value in data.items():
        if isinstance(value, dict):
            value = _scalars(value) or None
        elif not isinstance(value, (int, float, str)):
            try:
                value = value.item()  # A tensor's or NumPy's number.
            except Exception:
                continue
        if isinstance(value, (int, float, dict)) or (isinstance(value, str) and len(value) <= 200):
            row[str(name)] = value
    return row
