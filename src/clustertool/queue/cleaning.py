"""Delete ended work from the hosts, keeping whatever has not been fetched."""

import time
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from ..errors import HostError
from ..remote import calls, fanout
from ..remote.session import Session
from ..sync import fetched
from ..sync.mirror import some
from .repair import session_per_folder
from .survey import Survey
from .work import Target, Work

Result = TypeVar("Result")

_ABANDONED_AFTER = 24 * 3600


class Cleaned(NamedTuple):
    """`kept` says why the work is still there. `bytes` counts its output."""

    id: str
    name: str
    bytes: int
    kept: str | None


def clean(
    survey: Survey, works: list[Work], force: bool, dry_run: bool, is_named: bool, trial: int | None = None
) -> list[Cleaned]:
    """Of a `trial`, the files go and the record stays, so that its sweep's results are whole."""
    shown = {work.id: work.job_id(trial) if trial else work.id for work in works}
    reachable = survey.answered()
    unended = [work for work in survey.works().values() if not work.has_ended()]
    awaited = {after["batch"]: work.id for work in unended for after in work.request["parents"]}
    kept = {work.id: reason for work in works if (reason := _objection(work, survey, awaited, force, trial))}
    by_folder = {work.id: session_per_folder(work, reachable).values() for work in works}
    sizes = dict.fromkeys(by_folder, 0)

    def on_each_host(
        call: Callable[[Session, str], Callable[[], Result]], may_fail: bool = False
    ) -> list[tuple[str, Result]]:
        def run(session: Session) -> list[tuple[str, Result]]:
            replies = []
            asked = {key: call(session, key) for key in by_folder if session in by_folder[key] and key not in spared}
            for key, result in asked.items():
                try:
                    replies.append((key, result()))
                except HostError as error:
                    if not (may_fail and type(error) is HostError):
                        kept[key] = str(error)
            return replies

        spared = set(kept)
        return [reply for replies in fanout.each(reachable, run)[0].values() for reply in replies]

    unverified: set[str] = set()
    marks: dict[str, set[str]] = {key: set() for key in by_folder}
    # Ask every host before any deletes, so that a sweep goes whole or not at all.
    for key, reply in on_each_host(
        lambda session, key: session.later(calls.cleanup.inspect, key, trial), may_fail=force
    ):
        sizes[key] += reply["bytes"]
        marks[key].update(reply["marks"])
        if reply["unfetched"] and not force:
            kept[key] = f"it has output that was not fetched. Run `ct fetch {shown[key]}` first, or add --force"
        unverified |= {key} if reply["unverified"] else set()
    for key in [] if force else by_folder.keys() - kept.keys():
        damage, doubt = _look_at_copies(key, marks[key], key in unverified)
        if damage or (doubt and not is_named):
            way_out = "--force" if damage else f"`ct clean {shown[key]}`"
            kept[key] = (
                f"{damage or doubt}. `ct fetch {shown[key]}` brings a checked copy; {way_out} removes it all the same"
            )
        elif doubt:
            survey.fleet.notify(f"{key}: {doubt}")
    if not dry_run:
        on_each_host(lambda session, key: session.later(calls.cleanup.remove, key, force, trial))
        one_per_folder = {one.folder: one for one in reachable}.values()
        survey.errors.update(fanout.each(one_per_folder, lambda one: one.call(calls.cleanup.sweep_up))[1])
        gone = set() if trial else set(by_folder) - set(kept)
        survey.fleet.forget(gone)
        for key in gone:
            fetched.forget(key)
    return [Cleaned(shown[work.id], work.request["name"], sizes[work.id], kept.get(work.id)) for work in works]


def _look_at_copies(work_id: str, marks: set[str], is_unverified: bool) -> tuple[str | None, str | None]:
    """What is wrong with the fetched copy here, and else why ct cannot tell. A copy may have been moved on purpose."""
    copies = fetched.copies_of(work_id)
    damages = {folder: folder.damage() for folder in copies if folder.marks & marks}
    lacking = marks.difference(*(folder.marks for folder in damages if not any(damages[folder])))
    changed, gone = (
        [one for copy in damages if copy.marks & lacking for one in damages[copy][kind]] for kind in (0, 1)
    )
    if changed:
        return f"{some(changed)} has changed since it was fetched", None
    if is_unverified:
        text = "an earlier release of ct fetched it, and did not check the files"
        return (text, None) if any(folder.owner for folder in copies) else (None, text)
    if lacking and not gone:  # The folder is gone, or holds only what a later fetch has chosen.
        gone = [folder.path for folder in copies if not folder.marks] or [f"whole of {one.path}" for one in copies]
    return None, f"the fetched {some(gone)} is gone" if gone else None


def _objection(work: Work, survey: Survey, awaited: dict[str, str], force: bool, trial: int | None) -> str | None:
    if trial and not Target(work, [trial]).has_ended():
        return f"it has not ended, or its host was not heard. `ct stop {work.job_id(trial)}` ends it"
    if work.deal is None:
        if work.is_being_submitted:
            return "it is still being submitted"
        # A host that we did not hear may hold the deal, and with it the work.
        silent = sorted(set(work.request["hosts"] or []) - {one.host.name for one in survey.answered()})
        is_old = time.time() - work.request["submitted_at"] > _ABANDONED_AFTER
        is_abandoned = (
            not silent if work.request["hosts"] else is_old and not (survey.errors or survey.fleet.is_narrowed)
        )
        where = f"on {', '.join(silent)}, which was not heard" if silent else "on a host that was not heard"
        return (
            None if is_abandoned or force else f"its submit was cut short, but it may run {where}. --force removes it"
        )
    if work.unheard():
        # Leaving a host out by name, and forcing, is how to give it up for good.
        is_given_up = force and survey.fleet.is_narrowed and not survey.errors
        if not is_given_up or work.counts().keys() & {"queued", "running"}:
            hosts = ",".join(work.unheard())
            return f"part of it is on {hosts}, which was not heard. To give that up: --force -m '~{hosts}'"
        return None
    if not trial and not work.has_ended() and not (force and work.is_given_up() and not survey.fleet.is_narrowed):
        return f"it has not ended. `ct stop {work.id}` ends it"
    if work.id in awaited:
        return f"{awaited[work.id]} waits for it, or reads its files"
    return None
