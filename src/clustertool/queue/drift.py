"""Tell how the project has changed since work was submitted."""

import os

from ..config.load import load
from ..errors import Error
from ..host.files import store
from ..host.state.schema import Summary
from ..sync import snapshot, tree
from ..sync.mirror import some
from . import origin
from .repair import session_per_folder
from .survey import Survey
from .work import Work


def project_of(request: Summary, here: str) -> str:
    """The folder that it was submitted from, if this machine has that."""
    return request["project"] if request["project"] and os.path.isdir(request["project"]) else here


def as_it_is_now(project: str, then: store.Snapshot) -> store.Snapshot:
    tree.check_not_home(project)
    settings = load(project).sync
    return snapshot.take(tree.scan(project, settings, has_limits=True, named=store.contents(then)), settings).record


def describe(survey: Survey, work: Work, here: str, numbers: list[int] | None = None) -> str | None:
    """Advice for a retry of these jobs, or of all failed ones. None if they have the project's code."""
    numbers = [job.number for job in work.jobs() if job.state in ("failed", "lost")] if numbers is None else numbers
    sessions = list(session_per_folder(work, survey.answered()).values())
    first_with = {work.request_of(number)["snapshot"]: number for number in reversed(numbers)}
    whole = work.job_id(numbers[0]) if len(numbers) == 1 else work.id
    advice = f"A retry keeps the old code, unless you write `ct retry {whole} --new-code`"
    for name, number in first_with.items():
        if not name:
            continue
        try:
            record = origin.frozen(sessions, name)[0]
            then, now = map(store.contents, (record, as_it_is_now(project_of(work.request, here), record)))
        except Error as error:
            return f"the project cannot be compared with {work.id}'s ({error}). {advice}"
        if changed := sorted(path for path in {*now, *then} if now.get(path) != then.get(path)):
            job_id = work.job_id(number)
            since = f"{work.id} was submitted" if name == work.request["snapshot"] else f"{job_id} last got new code"
            return f"the project has changed since {since}: {some(changed)}. {advice}. `ct diff {job_id}` shows how"
    return None
