"""How a known message is described. Fragments and patterns are in lower case, and compiled only when needed."""

from typing import NamedTuple, Sequence, Tuple

from ..state.codes import Cause


class Rule(NamedTuple):
    name: str
    cause: Cause
    fragments: Tuple[str, ...]  # The message holds one of these,
    needs: str = ""  # and this pattern,
    unless: str = ""  # and not this one,
    within: str = ""  # and its traceback's trail holds this one. See `errors._Traceback.trail`.
    is_fatal: bool = False  # It proves a failure by itself. Any other message does so only as an exception's.
    may_follow: bool = False  # Another failure can bring it about, and then comes first.
    is_raised: bool = False  # It comes as an exception, so no log is searched for its fragments.
    explained_by: Tuple[Cause, ...] = ()  # Causes that replace it, if a warning near it shows one.


def rule(
    name: str,
    cause: Cause,
    *fragments: str,
    needs: str = "",
    unless: str = "",
    within: str = "",
    flags: str = "",
    by: Sequence[Cause] = (),
) -> Rule:
    is_raised = "raised" in flags or bool(within)
    return Rule(
        name, cause, fragments, needs, unless, within, "fatal" in flags, "follows" in flags, is_raised, tuple(by)
    )
