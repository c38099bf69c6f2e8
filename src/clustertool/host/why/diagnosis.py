"""From logs, and what the supervisor recorded if there was one, to the verdict that `ct why` prints."""

from typing import List, NamedTuple, Optional, Sequence

from . import fixes, recorded, rules
from .decision import Decision, decide
from .facts import Facts
from .facts import Why as Why
from .findings import Findings, Place
from .scan import scan

_MOST_EVIDENCE = 8
_WIDTH = 400


class Source(NamedTuple):
    name: str
    path: str  # `-` is the standard input.
    rank: Optional[int] = None
    host: Optional[str] = None
    last_bytes: Optional[int] = None


def diagnose(sources: Sequence[Source], facts: Optional[Facts] = None) -> Why:
    """A log that cannot be read counts as empty, and is named in the evidence if nothing else explains the failure."""
    facts = facts or {}
    decision = _decide(sources, facts)
    places = list(dict.fromkeys(decision.places))[:_MOST_EVIDENCE]
    return {
        "cause": decision.cause,
        "rank": decision.rank,
        "host": decision.host,
        "summary": fixes.summary(decision),
        "evidence": [{"source": place.source, "line": place.number, "text": _excerpt(place.text)} for place in places],
        "fix": fixes.fix(decision, facts),
    }


def taken_port(sources: Sequence[Source]) -> Optional[int]:
    """The port that the job found in use, if it died of that and its log names the port."""
    decision = _decide(sources, {"failed": True})
    port = fixes.detail(decision) if decision.cause == "port-in-use" else None
    return int(port) if port else None


def _decide(sources: Sequence[Source], facts: Facts) -> Decision:
    logs: List[Findings] = []
    for source in sources:
        logs.append(Findings(source.name, source.rank, source.host))
        try:
            scan(logs[-1], source.path, source.last_bytes)
        except OSError as error:
            logs[-1].last = Place(source.name, None, f"could not be read: {error.strerror}")
    has_failed = bool(facts.get("failed") or facts.get("ending"))
    return recorded.weigh(decide([*logs, recorded.first_death(facts, logs)], facts.get("ranks"), has_failed), facts)


def _excerpt(text: str) -> str:
    """Of a long line, the part that a rule knows."""
    text = text.strip()
    if len(text) <= _WIDTH:
        return text
    rule, lower = rules.match(text), text.lower()
    at = min(lower.find(fragment) for fragment in rule.fragments if fragment in lower) if rule else 0
    start = at - 100 if at > _WIDTH - 100 else 0
    return "..." * bool(start) + text[start : start + _WIDTH] + "..." * (start + _WIDTH < len(text))
