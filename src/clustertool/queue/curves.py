"""Learning curves, from the hosts that ran the jobs."""

from collections.abc import Iterable

from ..remote import calls, fanout
from .repair import session_per_folder
from .survey import Survey
from .work import Work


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
