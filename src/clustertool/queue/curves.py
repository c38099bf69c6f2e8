"""Learning curves, from the hosts that ran the jobs."""

from collections.abc import Iterable
from typing import TypedDict

from ..host.state.schema import Values
from ..remote import calls, fanout
from .repair import session_per_folder
from .survey import Survey
from .work import Work


class Summarised(TypedDict):
    last: Values
    min: Values
    max: Values
    summaries: dict[str, str]
    warnings: list[str]


def summaries(survey: Survey, work: Work, numbers: Iterable[int]) -> dict[int, Summarised]:
    found = {}
    for number, curves in series(survey, work, numbers, None, 1 << 30).items():
        low, high = ({name: pick(y for _, y in points) for name, points in curves.items()} for pick in (min, max))
        last = work.locate(number)[1].get("metrics", {})
        found[number] = Summarised(last=last, min=low, max=high, summaries={}, warnings=[])
    return found


def series(
    survey: Survey, work: Work, numbers: Iterable[int], names: list[str] | None, most_points: int
) -> dict[int, dict[str, list[list[float]]]]:
    numbers = list(numbers)
    found: dict[int, dict[str, list[list[float]]]] = {}
    for name in {key for job in work.jobs(numbers) for key in job.metrics} if names is None else names:
        for number, points in read(survey, work, numbers, name, most_points).items():
            found.setdefault(number, {})[name] = points
    return found


def read(
    survey: Survey, work: Work, numbers: Iterable[int], name: str, most_points: int
) -> dict[int, list[list[float]]]:
    """By job, pairs of a report's number and its value, of the latest attempt. A host that fails is left out."""
    by_folder = session_per_folder(work, survey.answered())
    attempts: dict[str, list[tuple[int, int]]] = {}
    for number in numbers:
        folder, row = work.locate(number)
        attempt = row["attempt"] - (row["state"] == "queued")
        if attempt and folder in by_folder:
            attempts.setdefault(folder, []).append((number, attempt))
    replies, _ = fanout.each(
        attempts,
        lambda folder: by_folder[folder].call(
            calls.curves.read, batch_id=work.id, attempts=attempts[folder], name=name, most_points=most_points
        ),
    )
    return {job: points for reply in replies.values() for job, points in reply["curves"]}
