"""Which names ct keeps, and what it calls them."""

import re
from collections import Counter
from typing import Dict, Iterable, Optional

from ..state.schema import Values
from .reports import Key

MOST = 200
TOO_MANY = f"it reported over {MOST} names of metrics, and ct keeps {MOST}. Put a counter in a value, not in a name"

_MOST_CANDIDATES, _LONGEST = 10 * MOST, 200


class Candidates:
    """Bounds the names of one source. An endless series, such as "sample_17", leaves room for the others."""

    def __init__(self, wanted: Optional[str]) -> None:
        self._wanted = wanted
        self._families: Dict[str, int] = Counter()
        self._count = 0
        self.is_full = False

    def admit(self, key: Key) -> bool:
        """For one that was not admitted before."""
        if self._wanted in (key[1], "".join(key)):
            return True
        if len(key[1]) > _LONGEST:
            return False
        family = _family(key[1])
        if self._count >= _MOST_CANDIDATES or self._families.get(family, 0) >= MOST:
            self.is_full = True
            return False
        self._families[family] += 1
        self._count += 1
        return True


def labels(keys: Iterable[Key], wanted: Optional[str]) -> Dict[str, Key]:
    """A name goes without its prefix, unless the source has it with another too, or the sweep names it so."""
    keys = list(keys)
    uses = Counter(name for _, name in keys)
    found: Dict[str, Key] = {}
    for key in keys:
        whole = "".join(key)
        label = whole if uses[key[1]] > 1 or whole == wanted else key[1]
        if label not in found or not key[0]:
            found[label] = key
    return found


def limited(values: Values, wanted: Optional[str]) -> Values:
    """The sweep's metric comes first. If some must go, it is those with the most look-alikes."""
    order = sorted(values, key=lambda name: name != wanted)
    if len(order) > MOST:
        sizes = Counter(map(_family, order))
        kept = set(sorted(order, key=lambda name: (name != wanted, sizes[_family(name)]))[:MOST])
        order = [name for name in order if name in kept]
    return {name: values[name] for name in order}


def _family(name: str) -> str:
    return re.sub(r"[\da-f]*\d[\da-f]*", "", name)
