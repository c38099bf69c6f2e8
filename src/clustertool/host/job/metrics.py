"""The one reader of the metrics that a job reports. Last values and curves both follow from its reports.

Each name is taken from the first kind of source that has it: the metrics file, W&B's run file, a metrics.csv,
TensorBoard's event files, and the log. The last value is kept as it came, even if it is NaN or text. A curve has the
values that stand for a number, and leaves out summaries.
"""

import copy
import math
import os
import time
from typing import Any, Iterator

from ..metrics import names, places
from ..metrics.events import Events
from ..metrics.explicit import MetricsFile, RunFile
from ..metrics.log import Log
from ..metrics.places import Files as Files
from ..metrics.reports import Key, Last, Progress, Report, Source, Summarised
from ..metrics.table import Table
from ..metrics.tracks import Track, Tracks, thin
from ..search.history import finite
from ..state.schema import Values
from ..system.shapes import Dict, List, Optional, Tuple

OWN, _RUN, TABLES, EVENTS, LOG = _KINDS = range(5)
LIVE_ENTRIES = 10_000
_TOO_MANY_FILES = f"ct looked for event files and {places.TABLE} among its first {places.MOST_ENTRIES:,} files only"


def last(files: Files, wanted: Optional[str], limit: Optional[int] = None) -> Last:
    """In haste, for a job's outcome. `wanted` is the sweep's metric. `limit` is how much to read of each file's end."""
    sources = Sources(files, wanted)
    sources.search(LIVE_ENTRIES if limit else places.MOST_ENTRIES)
    found: Values = {}
    is_full = False
    for kind in _KINDS:
        own: Dict[Key, object] = {}
        candidates = names.Candidates(wanted)
        for source in sources.of(kind, found):
            for report in sources.guarded(source, source.latest(limit)):
                for key, value in dict(report.pairs).items():
                    if kind != LOG if key in own else candidates.admit(key):  # The log's come backwards.
                        own[key] = value
        for label, key in sources.labels(kind, own, found).items():
            found.setdefault(label, own[key])
        is_full |= candidates.is_full
    warnings = sources.warnings + [names.TOO_MANY] * (is_full or len(found) > names.MOST)
    return Last(names.limited(found, wanted), sources.own.summaries, warnings, sources.is_whole())


class Reader:
    """All of one attempt's reports. Asked again, it reads only what is new."""

    def __init__(self, files: Files, wanted: Optional[str], most_points: int) -> None:
        self._sources = Sources(files, wanted)
        self._wanted, self._most = wanted, most_points
        self._known: Dict[int, Tracks] = {}

    def read(self) -> Tuple[Summarised, Dict[str, Track]]:
        sources, is_full = self._sources, False
        found: Values = {}
        tracks: Dict[str, Track] = {}
        for kind in sources.search(places.MOST_ENTRIES):
            self._known.pop(kind, None)
        for kind in _KINDS:
            known = self._known.setdefault(kind, Tracks(self._wanted, self._most))
            rest: List[Report] = []
            for source in sources.of(kind, tracks):
                known.add(sources.guarded(source, source.new()))
                rest += sources.guarded(source, source.unfinished())
            known = known.with_more(rest) if rest else known
            for label, key in sources.labels(kind, known.last, found).items():
                found.setdefault(label, known.last[key])
                if key in known.tracks:
                    tracks.setdefault(label, known.tracks[key])
            is_full |= known.candidates.is_full
        warnings = sources.warnings + [names.TOO_MANY] * (is_full or len(found) > names.MOST)
        found = names.limited(found, self._wanted)
        # A summary that has no curve is its own best.
        ends = {name: tracks[name].extremes() if name in tracks else [finite(found[name])] * 2 for name in found}
        low, high = ({name: one[at] for name, one in ends.items() if one and one[at] is not None} for at in (0, 1))
        summary = Summarised(last=found, min=low, max=high, summaries=sources.own.summaries, warnings=warnings)
        return summary, {name: tracks[name] for name in found if name in tracks}

    def is_whole(self) -> bool:
        return self._sources.is_whole()


def progress(readers: List[Reader], only: Optional[List[str]], most_points: int) -> Progress:
    """Of a run's attempts, the newest first. A metric is from the last that has it, and those that it resumed."""
    found = Progress(last={}, min={}, max={}, summaries={}, warnings=[], series={})
    axes: Dict[str, Optional[int]] = {}
    for reader in readers:
        summary, tracks = reader.read()
        for name in summary["last"]:
            points, axis = tracks[name].curve() if name in tracks else ([], None)
            if name in found["last"]:
                later = found["series"].get(name)
                if not later or axis is None or axis != axes[name] or points[0][0] >= later[0][0]:
                    continue
                points = [point for point in points if point[0] < later[0][0]] + later
            found["last"].setdefault(name, summary["last"][name])
            if points:
                found["series"][name], axes[name] = points, axis
            if name in summary["min"]:
                found["min"][name] = min(summary["min"][name], found["min"].get(name, math.inf))
                found["max"][name] = max(summary["max"][name], found["max"].get(name, -math.inf))
        found["summaries"] = {**summary["summaries"], **found["summaries"]}
        found["warnings"] += [text for text in summary["warnings"] if text not in found["warnings"]]
    asked = [name for name in found["series"] if only is None or name in only]
    found["series"] = {name: thin(found["series"][name], most_points) for name in asked}
    return found


class Curve:
    """Every finite value of the sweep's metric, for hyperband, from files that grow. It reads only what is new."""

    def __init__(self, files: Files, name: str) -> None:
        self._name, self._sources = name, Sources(files, name, is_named_only=True)
        self._known: Dict[int, Dict[Key, List[float]]] = {}
        self._search_at = 0.0
        self.is_from_a_file = False

    def search(self) -> None:
        """For new files. `values` does so too, but spends only a fiftieth of the time on it."""
        began = time.monotonic()
        for kind in self._sources.search(places.MOST_ENTRIES):
            self._known.pop(kind, None)
        self._search_at = began + 50 * (time.monotonic() - began)

    def values(self, only_whole_lines: bool = False) -> List[float]:
        sources = self._sources
        if time.monotonic() >= self._search_at or not only_whole_lines or sources.is_rewritten(TABLES):
            self.search()
        for kind in _KINDS:
            known = self._known.setdefault(kind, {})
            rest: List[Report] = []
            for source in sources.of(kind, {}):
                self._extend(known, sources.guarded(source, source.new()))
                rest += [] if only_whole_lines else sources.guarded(source, source.unfinished())
            if rest:
                known = self._extend(copy.deepcopy(known), iter(rest))
            key = names.labels(known, self._name).get(self._name)
            if key:
                self.is_from_a_file = kind in (TABLES, EVENTS)
                return known[key]
        return []

    def _extend(self, known: Dict[Key, List[float]], reports: Iterator[Report]) -> Dict[Key, List[float]]:
        for report in reports:
            for key, value in () if report.is_summary else report.pairs:
                if self._name in (key[1], "".join(key)):
                    number = finite(value)
                    known.setdefault(key, []).extend([] if number is None else [number])
        return known


class Sources:
    """An attempt's, by kind."""

    def __init__(self, files: Files, wanted: Optional[str], is_named_only: bool = False) -> None:
        self._files, self._wanted = files, wanted
        self.own = MetricsFile(files.metrics)
        self.warnings: List[str] = []
        self._log = Log(files.log, wanted, is_named_only)
        self._kinds: List[List[Source]] = [[self.own], [], [], [], [self._log]]

    def search(self, most_entries: int) -> List[int]:
        """Find the files that the job has written. Returns the kinds that are now read from their start."""
        run, search = places.run_file(self._files), places.search(self._files, most_entries)
        tables = [one for one in search.found if os.path.basename(one.path) == places.TABLE]
        now: Dict[int, List[Source]] = {
            _RUN: [RunFile(run)] if run else [],
            TABLES: [Table(*one) for one in tables],
            EVENTS: [Events(one.path, one.prefix) for one in search.found if one not in tables],
        }
        changed = [
            kind
            for kind, group in now.items()
            if {one.path for one in group} != {one.path for one in self._kinds[kind]} or self.is_rewritten(kind)
        ]
        for kind in changed:
            self._kinds[kind] = now[kind]
        self._warn(None if search.is_whole else _TOO_MANY_FILES)
        return changed

    def of(self, kind: int, found: Dict[str, Any]) -> List[Source]:
        """The run file is slow to read, and as a rule the probe has copied its rows to what is `found` so far."""
        return [] if kind == _RUN and (self._wanted in found if self._wanted else found) else self._kinds[kind]

    def labels(self, kind: int, keys: Dict[Key, object], found: Values) -> Dict[str, Key]:
        """In the log, the sweep's metric stands for every form of its name."""
        labels, forms = names.labels(keys, self._wanted), sorted(self._log.forms) if kind == LOG else []
        if forms[1:] and self._wanted not in found:
            problem = f'"{self._wanted}" is the last printed of: {", ".join(forms)}'
            self._warn(f"{problem}. Give --metric a name that means one of them alone")
        return {label: key for label, key in labels.items() if [label] != forms or label == self._wanted}

    def guarded(self, source: Source, reports: Iterator[Report]) -> Iterator[Report]:
        """Whatever a file holds, it must not cost the job its outcome, nor the other files their metrics."""
        try:
            yield from reports
            self._warn(source.remark)
        except (FileNotFoundError, NotADirectoryError):
            return
        except Exception as error:
            cause = error.strerror if isinstance(error, OSError) else type(error).__name__
            self._warn(f"ct could not read all the metrics in {os.path.basename(source.path)} ({cause})")
            source.is_whole = False

    def is_rewritten(self, kind: int) -> bool:
        return any(source.is_rewritten() for source in self._kinds[kind])

    def is_whole(self) -> bool:
        return all(source.is_whole for group in self._kinds for source in group)

    def _warn(self, text: Optional[str]) -> None:
        self.warnings += [text] if text and text not in self.warnings else []
