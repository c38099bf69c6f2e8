"""What a user asks of `results`."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, TypedDict

from ..errors import UsageError, expect, suggestion
from ..queue.ranking import GOALS

SUMMARIES = ("last", "best")


class Query(NamedTuple):
    """The first of `metrics` ranks, and `goals` go with them in turn."""

    where: Sequence[str] = ()
    sort: Sequence[str] = ()
    reverse: bool = False
    group_over: Sequence[str] = ()
    metrics: Sequence[str] = ()
    goals: Sequence[str] = ()
    summary: str | None = None


class Choice(TypedDict, total=False):
    """The flags of `ct results`, for the API. One that may be repeated also takes a list."""

    metric: str | Sequence[str] | None
    goal: str | Sequence[str] | None
    summary: str | None
    where: str | Sequence[str] | None
    sort: str | Sequence[str] | None
    reverse: bool
    group_over: str | Sequence[str] | None


def read(choice: Choice) -> Query:
    for key in choice.keys() - Choice.__annotations__:
        raise UsageError(f'there is no option "{key}". {suggestion(key, Choice.__annotations__)}')
    expect("summary", choice.get("summary"), str | None, '"last" or "best"')
    return Query(
        where=_texts(choice, "where"),
        sort=_texts(choice, "sort"),
        reverse=bool(choice.get("reverse")),
        group_over=_texts(choice, "group_over"),
        metrics=_texts(choice, "metric"),
        goals=_texts(choice, "goal", GOALS),
        summary=next(iter(_texts(choice, "summary", SUMMARIES)), None),
    )


def _texts(choice: Choice, key: str, allowed: Collection[str] = ()) -> list[str]:
    given: Any = choice.get(key)
    texts = [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
    for text in texts:
        expect(key, text, str, "text, or a list of texts")
        if allowed and text not in allowed:
            raise UsageError(f'{key} cannot be "{text}". {suggestion(text, allowed)}')
    return texts
