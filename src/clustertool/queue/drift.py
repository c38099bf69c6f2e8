"""Tell how the project has changed since work was submitted."""

import os

from ..config.load import load
from ..errors import Error
from ..host.files import store
from ..remote import calls
from ..sync import snapshot, tree
from ..sync.mirror import some
from .repair import session_per_folder
from .survey import Survey
from .work import Work


def describe(survey: Survey, work: Work, here: str) -> str | None:
    """None if it has not."""
    old_code = "A retry runs the code as it was submitted. To run today's, submit again"
    for session in session_per_folder(work, survey.answered()).values():
        try:
            then = session.call(calls.control.frozen_files, batch_id=work.id)
            project = then["project"] if then["project"] and os.path.isdir(then["project"]) else here
            tree.check_not_home(project)
            settings = load(project).sync
            record = snapshot.take(tree.scan(project, settings, has_limits=True, named=then["files"]), settings).record
        except Error as error:
            return f"the project cannot be compared with {work.id}'s ({error}). {old_code}"
        now = store.contents(record)
        changed = sorted(path for path in {*now, *then["files"]} if now.get(path) != then["files"].get(path))
        return (
            f"the project has changed since {work.id} was submitted: {some(changed)}. {old_code}" if changed else None
        )
    return None
