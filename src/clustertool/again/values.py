"""A trial's values by their dotted names, as --grid and --set give them."""

import json
from collections.abc import Mapping
from typing import Any

from ..host.state.schema import Values

Path = tuple[str, ...]


def leaves(params: Values, above: Path = ()) -> dict[Path, Any]:
    found: dict[Path, Any] = {}
    for key, value in params.items():
        found |= leaves(value, (*above, key)) if isinstance(value, dict) and value else {(*above, key): value}
    return found


def nested(values: Mapping[Path, Any]) -> Values:
    params: Values = {}
    for path, value in values.items():
        level = params
        for name in path[:-1]:
            level = level.setdefault(name, {})
        level[path[-1]] = value
    return params


def identity(values: Mapping[Path, Any]) -> str:
    """The same for what a program would take as the same: 1, 1.0 and "1"."""
    whole = {path: int(one) if isinstance(one, float) and one.is_integer() else one for path, one in values.items()}
    return json.dumps(sorted((path, str(one)) for path, one in whole.items()))
