"""A cache of what was said of the batches that have ended, so that listing thousands takes one stat for each."""

import contextlib
import json
import os
import time
from typing import Dict, List

from .. import VERSION
from ..system import heartbeat
from . import records
from .batch import file_name
from .folder import StateFolder
from .schema import View

_WORTH_CACHING = 200


class EndedViews:
    def __init__(self, folder: StateFolder, host: str, batch_ids: List[str], briefly: bool) -> None:
        self._path = folder.path(f"ended-{'briefs' if briefly else 'views'}.{file_name(host)}.json")
        self._ids = batch_ids
        self._stamps: Dict[str, str] = {}
        root, settled = folder.path("batches"), (time.time() - records.SETTLED_SECONDS) * 1e9
        for batch_id in batch_ids if len(batch_ids) >= _WORTH_CACHING else []:
            heartbeat.beat()
            with contextlib.suppress(OSError):
                changed_at = os.stat(f"{root}/{batch_id}/records").st_mtime_ns
                if changed_at < settled:
                    self._stamps[batch_id] = str(changed_at)
        # A line has an id, the time of its records' folder, whether the view has rows, and the view as JSON.
        lines = records.read_sealed(self._path, VERSION).splitlines() if self._stamps else []
        fields = (line.split(" ", 3) for line in lines)
        self._views = {one[0]: one for one in fields if self._stamps.get(one[0]) == one[1]}
        self._has_changed = len(self._views) != len(lines)
        self._served: Dict[str, str] = {}

    def others(self, needs_rows: bool) -> List[str]:
        """The batches that must be read afresh."""
        self._served = {key: text for key, _, has_rows, text in self._views.values() if has_rows or not needs_rows}
        return [batch_id for batch_id in self._ids if batch_id not in self._served]

    def keep(self, view: View, brief: object) -> None:
        """If there is a brief, that is served in the view's place."""
        batch_id, is_sweep = view["request"]["id"], view["request"]["is_sweep"]
        # A guest ends with no new record, and a sweep's rows would make the cache as large as the records.
        if batch_id in self._stamps and not view.get("guests") and not (is_sweep and "rows" in view):
            self._views[batch_id] = [
                batch_id,
                self._stamps[batch_id],
                "" if is_sweep else "rows",
                json.dumps(brief or view, separators=(",", ":")),
            ]
            self._has_changed = True

    def finish(self) -> bytes:
        """Returns the views of all but the others, as JSON."""
        if not self._stamps:
            records.discard(self._path)
        elif self._has_changed:
            records.write_sealed(self._path, VERSION, "\n".join(map(" ".join, self._views.values())))
        return f"[{','.join(self._served.values())}]".encode()
