"""A cache of what was said of the batches that have ended, so that listing thousands takes one stat for each."""

import contextlib
import json
import os
import time
from typing import Dict, List, Tuple

from .. import VERSION
from ..system import heartbeat
from . import records
from .batch import file_name
from .folder import StateFolder
from .schema import View

_WORTH_CACHING = 200
_SETTLED_NS = 2 * 10**9  # A further change this soon after one may leave the time as it is.


class EndedViews:
    def __init__(self, folder: StateFolder, host: str, batch_ids: List[str]) -> None:
        self._path, self._ids = folder.path(f"ended-views.{file_name(host)}.json"), batch_ids
        self._stamps: Dict[str, int] = {}
        root, settled = folder.path("batches"), int(time.time() * 1e9) - _SETTLED_NS
        for batch_id in batch_ids if len(batch_ids) >= _WORTH_CACHING else []:
            heartbeat.beat()
            with contextlib.suppress(OSError):
                changed_at = os.stat(f"{root}/{batch_id}/records").st_mtime_ns
                self._stamps.update({batch_id: changed_at} if changed_at < settled else {})
        # By id: the time of its records' folder, whether the view has rows, and the view as JSON text.
        views: Dict[str, Tuple[int, bool, str]] = (
            records.read_sealed(self._path, VERSION) if self._stamps else None
        ) or {}
        self._views = {key: one for key, one in views.items() if self._stamps.get(key) == one[0]}
        self._has_changed = len(self._views) != len(views)
        self._served: Dict[str, str] = {}

    def others(self, needs_rows: bool) -> List[str]:
        """The batches that must be read afresh."""
        self._served = {key: text for key, (_, has_rows, text) in self._views.items() if has_rows or not needs_rows}
        return [batch_id for batch_id in self._ids if batch_id not in self._served]

    def keep(self, view: View) -> None:
        batch_id, is_sweep = view["request"]["id"], view["request"]["is_sweep"]
        # A guest ends with no new record, and a sweep's rows would make the cache as large as the records.
        if batch_id in self._stamps and not view.get("guests") and not (is_sweep and "rows" in view):
            self._views[batch_id] = self._stamps[batch_id], not is_sweep, json.dumps(view, separators=(",", ":"))
            self._has_changed = True

    def finish(self) -> bytes:
        """Returns the views of all but the others, as JSON."""
        if not self._stamps:
            records.discard(self._path)
        elif self._has_changed:
            records.write_sealed(self._path, VERSION, self._views)
        return f"[{','.join(self._served.values())}]".encode()
