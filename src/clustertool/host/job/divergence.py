"""Watch for a job's metric, or a loss, to be NaN or infinite in three reports in a row."""

import re
import time
from typing import Dict, Optional, Set, Tuple

from ..metrics.places import Files
from ..metrics.reports import Key, Report
from ..state import plan
from .metrics import EVENTS, LIVE_ENTRIES, LOG, OWN, TABLES, Sources

_IN_A_ROW, _BAR_SECONDS = 3, 60
# The supervisor has other things to heed. A NaN that lasts shows at a log's end as well.
_MOST_BYTES = 1 << 18


class Divergence:
    def __init__(self, files: Files, wanted: Optional[str]) -> None:
        self._wanted, self._sources = wanted, Sources(files, wanted)
        self._streaks: Dict[Tuple[str, Key], Set[object]] = {}  # By file and name, the places of its last reports.
        self._search_at = 0.0

    def look(self, is_last: bool, ranks: int = 1, in_log: int = 1) -> Optional[str]:
        """Returns the name that has diverged. So many `ranks` may write to the metrics file, and so many `in_log`."""
        sources, began = self._sources, time.monotonic()
        if is_last or began >= self._search_at:
            anew = {source.path for kind in sources.search(LIVE_ENTRIES) for source in sources.of(kind, {})}
            self._streaks = {key: places for key, places in self._streaks.items() if key[0] not in anew}
            self._search_at = began + 200 * (time.monotonic() - began)
        for kind, writers in [(OWN, ranks), (TABLES, 1), (EVENTS, 1), (LOG, in_log)]:
            for source in sources.of(kind, {}):
                if kind in (OWN, LOG) and source.skip_to_last(_MOST_BYTES):
                    self._streaks = {key: places for key, places in self._streaks.items() if key[0] != source.path}
                for report in sources.guarded(source, source.new()):
                    name = None if report.is_summary else self._take_in(source.path, report, writers)
                    if name:
                        return name
        return None

    def _take_in(self, path: str, report: Report, writers: int) -> Optional[str]:
        names = {
            key: self._wanted if self._wanted in (key[1], "".join(key)) else "".join(key) for key, _ in report.pairs
        }
        norms = {key[1]: value for key, value in report.pairs if key[1] == "grad_norm"}
        spoilt = {
            key: plan.has_diverged({**norms, name: value}, name)
            for key, value in report.pairs
            for name in [names[key]]
            if name and (name == self._wanted or plan.is_loss(name))
        }
        for key, is_spoilt in spoilt.items():
            if not is_spoilt:
                self._streaks.pop((path, key), None)
                continue
            place: object = (report.epoch, report.step)
            most = _IN_A_ROW
            if report.is_redrawn:  # A bar goes on showing its last value, and a validation's for epochs.
                if not all(spoilt.values()) or re.search(r"(?i)val|test|dev", "".join(key)):
                    continue
                place = time.monotonic() // _BAR_SECONDS
            elif report.step is None:  # Each rank may repeat one value.
                place, most = object(), (_IN_A_ROW - 1) * writers + 1
            streak = self._streaks.setdefault((path, key), set())
            streak.add(place)
            if len(streak) >= most:
                return re.sub("^bar ", "", "".join(key))
        return None
