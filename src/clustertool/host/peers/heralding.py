"""One "ended" and one first failure for a whole batch: the hub picks the folder that tells of each."""

from typing import Dict, Optional, Tuple

from ..notify import noticing
from ..search import tally
from ..state.batch import Batch
from .messages import Errand, News, Status


def news(batch: Batch) -> News:
    number, is_told = noticing.round_of(batch)
    failed_at = max((row["ended_at"] for row in noticing.failures(batch, number)), default=None)
    return News(round=number, is_told=is_told, failed_at=failed_at, turns=noticing.turns(batch))


def on_failure(heard: Dict[str, Status], is_partial: bool) -> Dict[str, Errand]:
    """By folder. Once one has told of it, the others note that, lest they do so later by themselves."""
    every = {folder: one["news"] for folder, one in heard.items() if one["news"]}
    number = max((one["round"] for one in every.values()), default=0)
    knowing = {folder for folder, one in every.items() if one["round"] == number and one["is_told"]}
    if knowing:
        return {folder: Errand(is_failure_told=number) for folder in every.keys() - knowing}
    failures = [(one["failed_at"], folder) for folder, one in every.items() if one["failed_at"]]
    first = min((pair for pair in failures if pair[0] * 1000 > number), default=None)
    return {first[1]: Errand(failed=(number, is_partial))} if first else {}


def on_end(heard: Dict[str, Status]) -> Optional[Tuple[str, Errand]]:
    """Any hub picks the same folder, so the end is told once. That of the best trial knows its values."""
    parts = {folder: tally.total([one["tally"]]) for folder, one in heard.items() if tally.ended(one["tally"])}
    whole, turns = tally.total(parts.values()), sum(one["news"]["turns"] for one in heard.values() if one["news"])
    folder = min((folder for folder, one in parts.items() if one["best"] == whole["best"]), default=None)
    return (folder, Errand(ended=(turns, whole))) if folder else None


def run(batch: Batch, errand: Errand, host: str) -> None:
    if "failed" in errand:
        noticing.post_failure(batch, *errand["failed"])
    if "is_failure_told" in errand:
        noticing.cover_failure(batch, errand["is_failure_told"])
    if "ended" in errand:
        noticing.post_end(batch, *errand["ended"])
    if errand.get("is_end_told"):
        noticing.cover_share(batch)
    noticing.send_off(batch, host)
