"""`--after`: whether a batch's parents let it start, and what its jobs are told of them."""

import os
import time
from typing import Dict, List, Mapping, Optional

from ..search import tally
from ..search.tally import Tally
from ..state import records
from ..state.batch import Batch, Gone
from ..state.codes import ENDED
from ..state.schema import After, Best, Span, Summary, Verdict

_LONGEST_VARIABLE = 60_000  # With all others, it must fit the kernel's limit for one.

Tallies = Dict[str, Tally]  # By parent, as it was named.


def unmet(request: Summary) -> List[After]:
    """Those that had not yet ended at submit."""
    return [one for one in request["parents"] if not one["is_met"]]


def is_awaiting(batch: Batch) -> bool:
    return bool(unmet(batch.request)) and not os.path.exists(batch.path("after.json"))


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
    found = ((after, _open(batch, after)) for after in unmet(batch.request))
    return {after["id"]: tally.of(parent, span(after)) for after, parent in found if parent}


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
            folders += filter(
                None, (_folder(parent, job) for job in range(after["jobs"][1], parent.request["count"] + 1))
            )
        own = _folder(parent, best["job"]) if parent and best and best["batch"] == parent.id else None
        found.update({"CT_BEST_DIR": own} if own else {})
    joined = ":".join(dict.fromkeys(filter(None, folders)))
    if joined and None not in folders and len(joined) < _LONGEST_VARIABLE:
        found["CT_PARENT_DIRS"] = joined
    return found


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
    """Empty for a job that ended without having run, and None for one that is elsewhere."""
    row = parent.ledger.row(job)
    if row is None or row["state"] not in ENDED:
        return None
    if not parent.request["snapshot"]:
        return next((one["project"] for one in parent.members() if one["name"] == row.get("host")), "")
    work = parent.job_path(job, "work")
    return work if os.path.isdir(work) else ""
