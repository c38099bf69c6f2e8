"""What a job ran: its frozen code, its settings and its packages."""

import os
import re
import tempfile
from typing import Dict, List, Optional

from ..files import additions, borrowed, prepared, pythons, store
from ..files.pythons import Python
from ..job import one_off, surroundings
from ..job.attempt import packages_path
from ..state import records, trial
from ..state.batch import Batch, file_name
from ..state.records import Refusal
from ..state.schema import Changes, Claim, Command, End, Member, RunClaim, Start, Values
from ..system import shell
from ..system.shapes import TypedDict
from .context import Context

_TO_START_PYTHON = 60.0


class Found(TypedDict):
    """What a job gets from its host."""

    environment: Dict[str, str]  # The login's.
    pythons: List[Python]
    added: Optional[Dict[str, str]]  # As in `Borrowed`.


class Ran(Found):
    claim: RunClaim
    turn: int
    params: Values
    member: Member
    has_started: bool


def attempt(context: Context, batch_id: str, job: int, number: int) -> Optional[Ran]:
    """None unless it was claimed in this state folder."""
    batch = Batch(context.folder, batch_id)
    claimed = (re.fullmatch(rf"{job}\.(\d+)\.claim", name) for name in os.listdir(batch.ledger.folder))
    for turn in sorted((int(match.group(1)) for match in claimed if match), reverse=True):
        claim = batch.ledger.read(f"{job}.{turn}.claim", Claim)
        if claim and claim["kind"] == "run" and claim["attempt"] == number:
            start, end = (
                batch.ledger.read(f"{job}.{turn}.start.0", Start),
                batch.ledger.read(f"{job}.{turn}.end.0", End),
            )
            member = _member(batch, claim["parts"][0]["host"])
            return Ran(
                claim=claim,
                turn=turn,
                params=(end["params"] if end else trial.read(batch.job_path(job)).get("params")) or claim["params"],
                member=member,
                has_started=start is not None,
                environment=member["environment"],
                pythons=pythons.read(packages_path(batch, job, number), batch.path()),
                added=start["borrowed"]["added"] if start and start["borrowed"] else None,
            )
    return None


def now(context: Context, batch_id: str, host: str, changes: Changes, then: List[Python]) -> Found:
    """What that job would get today. Of its Pythons, those that still start."""
    batch = Batch(context.folder, batch_id).with_changes(changes)
    member, added = _member(batch, host), None
    frozen = store.read_snapshot(context.folder, batch.request["snapshot"])
    if frozen:
        member["deleted"] += changes.get("deleted", [])
        chosen = additions.choose(member, frozen, {*additions.sent(member, frozen), *prepared.made(batch, member)})
        added = borrowed.describe(member["project"], {one: how == additions.COPY for one, how in chosen.items()})[
            "added"
        ]
    with tempfile.NamedTemporaryFile() as file:
        for python in then:
            variables = {"CT_PACKAGES_FILE": file.name, "PYTHONPATH": f"{surroundings.PROBE}:{python['search']}"}
            command = Command(argv=[python["executable"], "-c", ""])
            one_off.run(member["settings"], member["project"], command, variables, _TO_START_PYTHON)
        found = pythons.read(file.name, batch.path())
    return Found(environment=shell.login_environment(), pythons=found, added=added)


def snapshot(context: Context, name: str) -> store.Snapshot:
    found = store.read_snapshot(context.folder, name)
    if found is None:
        raise Refusal("the frozen code has been deleted from this host. Submit the job again from its project")
    return found


def stored_at(context: Context, keys: List[str]) -> List[str]:
    """The paths that `files.read` takes."""
    return [store.file_path(context.folder, key) for key in keys]


def _member(batch: Batch, host: str) -> Member:
    return records.require(batch.path("members", file_name(host) + ".json"), Member)
