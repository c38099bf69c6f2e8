"""Find work on the hosts, finishing on the way what an interrupted ct left half done."""

import time
from typing import Any

from ..errors import Error, TimedOut, UsageError
from .fleet import Fleet
from .gangs import Starter
from .repair import repair
from .survey import Survey
from .work import Target

_RETRY_AFTER = 2.0


def look(fleet: Fleet, select: dict[str, Any], revive: bool = True, mend: bool = True, **options: Any) -> Survey:
    """Without `revive`, no job is set going. Without `mend`, nothing at all is changed."""
    options["revive"] = revive and mend
    survey = Survey(fleet, options.pop("early", None))
    references = select.get("references")
    sessions = fleet.likely(references) if references else fleet.everywhere()
    if references and fleet.remembers(references) and not fleet.is_narrowed:
        # Another laptop may have used the same name since, but that is not worth a dead host's whole timeout.
        survey.optional = set(sessions) - set(fleet.remembered(references))
    # Without -s, a Slurm target that this laptop never used gets a quick look, with no prompt, and may fail in silence.
    is_at_hand = references and fleet.remembers(references) and not fleet.is_narrowed
    others = [] if is_at_hand else fleet.other_targets(sessions)
    for session in others:
        session.allow_asking(False)
    survey.optional |= set(others)
    survey.ask([*sessions, *others], select, **options)
    for session in others:
        session.allow_asking(True)
    if references and others and not survey.knows(references):
        survey.ask(others, select, **options)
    waiting = [work.request["after"] for work in survey.works().values() if work.counts()["queued"]]
    parents = sorted({after["batch"] for after in waiting if after and not after["is_here"]})
    if references and parents:
        survey.ask([*fleet.likely(parents), *fleet.watched()], {"ids": parents}, **options)
    if mend and repair(survey.works(), survey.answered(), start=revive):
        survey.ask(survey.answered(), {"ids": list(survey.works())}, **options)
    if options["revive"] and Starter().advance(list(survey.works().values()), survey.answered()):
        survey.ask(survey.answered(), {"ids": list(survey.works())}, **options)
    return survey


def find(fleet: Fleet, references: list[str], revive: bool = True, mend: bool = True) -> tuple[Survey, list[Target]]:
    survey = look(fleet, {"references": references}, revive, mend, rows=True)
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


def look_again(survey: Survey, targets: list[Target], **options: Any) -> list[Target]:
    """The targets as they stand now, in full."""
    ids = list({target.work.id for target in targets})
    survey.ask(survey.answered(), {"ids": ids}, rows=True, follow_up=False, **options)
    works = survey.works()
    return [Target(works.get(target.work.id, target.work), target.numbers) for target in targets]
