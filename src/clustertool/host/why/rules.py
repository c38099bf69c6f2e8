"""The first rule that fits a message gives its cause."""

import re
from typing import Optional

from . import machine_rules, model_rules, set_up_rules
from .rule import Rule as Rule

RULES = (*machine_rules.CAUSES, *set_up_rules.FIRST, *model_rules.CAUSES, *set_up_rules.LAST, *machine_rules.EFFECTS)
OTHER = Rule("any other exception", "user-exception", ())
# Native code often gives up while a process that has failed already is ending.
NATIVE = Rule("any other of C++", "user-exception", (), may_follow=True, explained_by=machine_rules.OF_THE_GPU)

_BY_FRAGMENT = [(fragment, rule) for rule in RULES for fragment in rule.fragments]
# A short fragment of an exception's message, such as "version", says nothing of any other line.
_FRAGMENTS = ["error:", *(text for text, rule in _BY_FRAGMENT if not rule.is_raised or len(text) > 17)]


def match(message: str, trail: str = "") -> Optional[Rule]:
    text = message.lower()
    for fragment, rule in _BY_FRAGMENT:
        is_met = fragment in text and re.search(rule.needs, text) and re.search(rule.within, trail)
        if is_met and not (rule.unless and re.search(rule.unless, text)):
            return rule
    return None


def match_line(text: str) -> Optional[Rule]:
    """Of a line that is no exception. Most fit nothing, which is quickly seen."""
    return match(text) if any(map(text.lower().__contains__, _FRAGMENTS)) else None
