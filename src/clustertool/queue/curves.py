"""Learning curves and their extremes, from the files on the hosts that ran the jobs."""

from collections.abc import Iterable

from ..host.metrics.reports import Progress
from ..host.metrics.reports import Summarised as Summarised
from ..remote import calls, fanout
from .repair import session_per_folder
from .survey import Survey
from .work import Work

_JOBS_AT_ONCE = 200


def summaries(survey: Survey, work: Work, numbers: Iterable[int], wanted: str | None = None) -> dict[int, Summarised]:
    return dict(read(survey, work, numbers, [], 1, wanted))


def series(
    survey: Survey, work: Work, numbers: Iterable[int], names: list[str] | None, most_points: int
) -> dict[int, dict[str, list[list[float]]]]:
    return {number: one["series"] for number, one in read(survey, work, numbers, names, most_points).items()}


def read(
    survey: Survey,
    work: Work,
    numbers: Iterable[int],
    names: list[str] | None,
    most_points: int,
    wanted: str | None = None,
) -> dict[int, Progress]:
    """By job, with a series for each of `names`, or with None for all. A host that fails goes into `survey.errors`.

    A point's x is the logged step or epoch, or else the report's number.
    """
    by_folder = session_per_folder(work, survey.answered())
    turns: dict[str, list[tuple[int, int]]] = {}
    for number in numbers:
        folder, row = work.locate(number)
        if row["turn"] and folder in by_folder:
            turns.setdefault(folder, []).append((number, row["turn"]))

    def ask(folder: str) -> list[tuple[int, Progress]]:
        shares = (turns[folder][at : at + _JOBS_AT_ONCE] for at in range(0, len(turns[folder]), _JOBS_AT_ONCE))
        replies = (
            by_folder[folder].call(calls.curves.read, work.id, one, names, most_points, wanted) for one in shares
        )
        return [pair for reply in replies for pair in reply["jobs"]]

    found, errors = fanout.each(turns, ask)
    survey.errors.update({by_folder[folder]: error for folder, error in errors.items()})
    return {number: one for pairs in found.values() for number, one in pairs}
