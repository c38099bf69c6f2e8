"""Find work on the hosts, finishing on the way what an interrupted ct left half done."""

import math
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from ..errors import Error, TimedOut, UsageError
from ..remote.session import Session
from .fleet import Fleet
from .gangs import Starter
from .repair import repair
from .survey import Survey
from .work import Target

if TYPE_CHECKING:
    from ..host.calls.report import Select

_RETRY_AFTER = 2.0


def look(
    fleet: Fleet,
    select: "Select",
    revive: bool = True,
    mend: bool = True,
    rows: bool = False,
    deadline: float = math.inf,
    early: Callable[[Survey], None] | None = None,
    briefly: bool = False,
    for_a_log: bool = False,
) -> Survey:
    """Without `revive`, no job is set going. Without `mend`, nothing at all is changed. `briefly` allows `Brief`s."""
    survey = Survey(fleet, early)

    def ask(sessions: list[Session], select: "Select") -> None:
        survey.ask(sessions, select, deadline=deadline, rows=rows, revive=revive and mend, briefly=briefly)

    references = select.get("references")
    if references and for_a_log:
        survey.is_enough = lambda so_far: so_far.has_log_of(references[0])
    sessions = fleet.likely(references) if references else fleet.everywhere()
    is_at_hand = references and fleet.remembers(references) and not fleet.is_narrowed
    if references and is_at_hand:
        # Another laptop may have used the same name since, but that is not worth a dead host's whole timeout.
        survey.optional = set(sessions) - set(fleet.remembered(references))
    # Without -s, a Slurm target that this laptop never used gets a quick look, with no prompt, and may fail in silence.
    others = [] if is_at_hand else fleet.other_targets(sessions)
    for session in others:
        session.allow_asking(False)
    survey.optional |= set(others)
    ask([*sessions, *others], select)
    for session in others:
        session.allow_asking(True)
    if references and others and not survey.knows(references):
        ask(others, select)
    asked: set[str] = set()
    # A parent may wait for others in its turn.
    while parents := sorted(
        {one for work in survey.works().values() for one in work.awaited()} - {*survey.works(), *asked}
    ):
        asked.update(parents)
        ask([*fleet.likely(parents), *fleet.watched()], {"ids": parents})
    for _ in range(2):  # A host that has only now been given its share can be introduced to the others after that.
        if not (mend and repair(survey.works(), survey.answered(), start=revive)):
            break
        ask(survey.answered(), {"ids": list(survey.works())})
    if revive and mend and Starter().advance(list(survey.works().values()), survey.answered()):
        ask(survey.answered(), {"ids": list(survey.works())})
    return survey


def find(
    fleet: Fleet, references: list[str], revive: bool = True, mend: bool = True, for_a_log: bool = False
) -> tuple[Survey, list[Target]]:
    survey = look(fleet, {"references": references}, revive, mend, rows=True, for_a_log=for_a_log)
    return survey, [survey.take(reference) for reference in references]


def find_patiently(fleet: Fleet, references: list[str], deadline: float) -> tuple[Survey, list[Target]]:
    """If we know that the work exists, a host that is down is a reason to wait."""
    while True:
        survey = look(fleet, {"references": references}, rows=True, deadline=deadline)
        try:
            return survey, [survey.take(reference) for reference in references]
        except UsageError:
            raise
        except Error as error:
            if time.monotonic() >= deadline:
                raise TimedOut(f"the time ran out. {error}") from None
            if not survey.errors or not fleet.remembers(references):
                raise
            fleet.notify(f"{error}. Still trying")
        time.sleep(max(0.0, min(_RETRY_AFTER, deadline - time.monotonic())))


def look_again(survey: Survey, targets: list[Target], deadline: float = math.inf) -> list[Target]:
    """The targets as they stand now, in full."""
    ids = list({target.work.id for target in targets})
    survey.ask(survey.answered(), {"ids": ids}, rows=True, follow_up=False, deadline=deadline)
    works = survey.works()
    return [Target(works.get(target.work.id, target.work), target.numbers) for target in targets]
