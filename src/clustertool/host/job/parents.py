"""`--after`: whether a batch's parents let it start, and what its jobs are told of them."""

import contextlib
import json
import os
import time
from shlex import quote
from typing import Dict, List, Mapping, Optional, Tuple
from weakref import WeakKeyDictionary

from ..search import tally
from ..search.tally import Tally
from ..state import records
from ..state.batch import Batch, Gone
from ..state.codes import ENDED
from ..state.schema import After, Best, Span, Summary, Verdict

_LONGEST_VARIABLE = 60_000  # With all others, it must fit the kernel's limit for one.
_TRUSTED_FOR = 20.0
_WHY_NOT = {
    "CT_BEST_DIR": "no trial of its parent succeeded with a value of the metric, or the best is cleaned or elsewhere",
    "CT_PARENT_DIRS": "a parent's folders have been cleaned, or are on another host, or are too many to list",
}

Tallies = Dict[str, Tally]  # By parent, as it was named.


class _Watched:
    """A dispatcher asks each second, and a large parent takes long to list and count."""

    def __init__(self, parent: Batch, jobs: Optional[Span]) -> None:
        self._parent, self._jobs = parent, jobs
        self._last: Optional[Tuple[int, float, Tally]] = None  # With the records' stamp, and until when it holds.

    def tally(self) -> Tally:
        stamp, now = 0, time.monotonic()
        with contextlib.suppress(OSError):
            stamp = os.stat(self._parent.ledger.folder).st_mtime_ns
        is_same = bool(stamp and self._last and self._last[0] == stamp)
        if not (is_same and self._last and now < self._last[1]):
            self._parent.refresh()
            # Two records may be written within one tick of the stamp, so it counts only at its second sight.
            self._last = stamp, now + _TRUSTED_FOR * is_same, tally.of(self._parent, self._jobs)
        return self._last[2]


_watched: "WeakKeyDictionary[Batch, Dict[str, _Watched]]" = WeakKeyDictionary()


def unmet(request: Summary) -> List[After]:
    """Those that had not yet ended at submit."""
    return [one for one in request["parents"] if not one["is_met"]]


def is_awaiting(batch: Batch) -> bool:
    return bool(unmet(batch.request)) and not os.path.exists(batch.path("after.json"))


def is_watching(batch: Batch) -> bool:
    """Whether a parent is under way in this folder, whose end others must hear of."""
    awaited = {one["batch"] for one in unmet(batch.request)} if is_awaiting(batch) else set()
    return bool(awaited and awaited.intersection(batch.folder.active_ids()))


def verdict_of(batch: Batch) -> Optional[Verdict]:
    return records.read(batch.path("after.json"), Verdict) if batch.request["parents"] else None


def describe(batch: Batch) -> str:
    awaited = unmet(batch.request)
    text = "waiting for " + " and ".join(f"{one['id']} to {'end' if one['is_any'] else 'succeed'}" for one in awaited)
    if batch.has_peers() or all(one["is_here"] for one in awaited):
        return text
    return f"{text}, which only the laptop can follow. Run `ct wait {batch.id}`"


def tallies(batch: Batch) -> Tallies:
    """Of the parents that this folder has a part of."""
    found, watched = {}, _watched.setdefault(batch, {})
    for after in unmet(batch.request):
        with contextlib.suppress(Gone):
            if after["id"] not in watched:
                watched[after["id"]] = _Watched(Batch(batch.folder, after["batch"]), span(after))
            found[after["id"]] = watched[after["id"]].tally()
    return found


def judge(request: Summary, by_folder: Mapping[str, Tallies]) -> Optional[Verdict]:
    """None while that is open, for all that these folders know."""
    verdict, is_open = Verdict(at=time.time(), failed=None, best=None, folder=None), False
    for after in unmet(request):
        parts = {folder: one[after["id"]] for folder, one in by_folder.items() if after["id"] in one}
        whole = tally.total(parts.values())
        if tally.bad(whole) and not after["is_any"]:
            return {**verdict, "failed": after["id"]}
        is_open |= tally.ended(whole) < max(whole["size"], len(range(*after["jobs"])))
        best = whole["best"]
        if after["gives_best"] and best:
            verdict["best"] = Best(batch=after["batch"], job=best[1])
        if after["is_followed"]:
            homes = (folder for folder, one in parts.items() if tally.ended(one) and tally.total([one])["best"] == best)
            verdict["folder"] = next(homes, None)
    return None if is_open else verdict


def variables(batch: Batch) -> Dict[str, str]:
    """A variable is set only if all that it stands for is here. A part could pass for the whole."""
    parents, verdict = batch.request["parents"], verdict_of(batch)
    best = (verdict["best"] if verdict else None) or next(filter(None, (one["best"] for one in parents)), None)
    folders: List[Optional[str]] = []
    found = {}
    for after in parents:
        parent = _open(batch, after)
        folders += [_folder(parent, job) for job in range(*after["jobs"])] if parent else [None]
        if parent and not span(after):
            added = range(after["jobs"][1], parent.request["count"] + 1)
            # An extension that came after the verdict may not have ended.
            rows = filter(None, map(parent.ledger.row, added))
            folders += [_folder(parent, row["job"]) for row in rows if row["state"] in ENDED]
        own = _folder(parent, best["job"]) if parent and best and best["batch"] == parent.id else None
        found.update({"CT_BEST_DIR": own} if own else {})
    joined = ":".join(dict.fromkeys(filter(None, folders)))
    if joined and None not in folders and len(joined) < _LONGEST_VARIABLE:
        found["CT_PARENT_DIRS"] = joined
    return found


def check(batch: Batch, found: Dict[str, str]) -> List[str]:
    """Bash for when a promised variable is not among those `found`. A source file may name one and not need it."""
    request, lines = batch.request, []
    for name in (name for after in request["parents"] for name in after["promised"] if name not in found):
        is_needed = name in json.dumps([request["command"], request["space"]])
        lines += [f"echo {quote(f'ct: {name} cannot be set: {_WHY_NOT[name]}')} >&2" + "; exit 1" * is_needed]
    return lines


def span(after: After) -> Optional[Span]:
    """None for a whole sweep, whose extensions count too."""
    return None if after["id"] == after["batch"] else after["jobs"]


def _open(batch: Batch, after: After) -> Optional[Batch]:
    try:
        parent = Batch(batch.folder, after["batch"])
        parent.refresh()
        return parent
    except Gone:
        return None


def _folder(parent: Batch, job: int) -> Optional[str]:
    """Empty for a job that ended without having run, and None for one that is elsewhere or has been cleaned."""
    row = parent.ledger.row(job)
    if row is None or row["state"] not in ENDED:
        return None
    if not parent.request["snapshot"]:
        return next((one["project"] for one in parent.members() if one["name"] == row.get("host")), "")
    work = parent.job_path(job, "work")
    if row.get("started_at") and not os.path.isdir(parent.job_path(job)):
        return None
    return work if os.path.isdir(work) else ""
