"""Declare the shape of JSON once, for the type checker and for run time.

To mypy these names are `typing`'s. At run time they are small stand-ins, since Python 3.6 lacks most of them, and
`check` reads them. `Annotated[X, older]` marks a field that earlier releases did not write: `older` is its value in
their records, or a function that works it out from the record. `Unchecked[X]` is for the items of a list
that may have 100,000, where a look at each would delay every job.
"""

from typing import TYPE_CHECKING, Any, TypeVar

__all__ = ["Annotated", "Dict", "List", "Literal", "NotRequired", "Optional", "Tuple", "TypedDict", "Union"]

Shaped = TypeVar("Shaped")

if TYPE_CHECKING:
    from typing import Annotated, Dict, List, Literal, Optional, Tuple, TypedDict, Union

    from typing_extensions import NotRequired, TypeForm

    Unchecked = Annotated[Shaped, "unchecked"]
else:

    class _Form:
        def __init__(self, kind):
            self._kind, self._made = kind, {}

        def __getitem__(self, of):
            # A class, so that `typing` takes it in annotations.
            if of not in self._made:
                body = {"kind": self._kind, "of": of if isinstance(of, tuple) else (of,), "__slots__": ()}
                self._made[of] = type(self._kind, (), body)
            return self._made[of]

    class _Table(type):
        def __new__(cls, name, bases, body, total=True):
            table = super().__new__(cls, name, bases, body)
            own = table.__annotations__ if "__annotations__" in body or "__annotate_func__" in body else {}
            table.kind, table.of = "TypedDict", {key: one for base in bases for key, one in base.of.items()}
            table.of.update({key: one if total else NotRequired[one] for key, one in own.items()})
            return table

        def __init__(cls, *_, total=True):
            pass

        __call__ = staticmethod(dict)

    Annotated, Dict, List, Literal, NotRequired, Optional, Tuple, Union = map(_Form, __all__[:7] + __all__[8:])
    TypedDict = _Table("TypedDict", (), {})
    Unchecked = __import__("collections").defaultdict(lambda: Any)


class Misshapen(Exception):
    """`place` leads to the value at fault."""

    def __init__(self, is_missing: bool = False) -> None:
        self.is_missing, self.place = is_missing, ""

    def __str__(self) -> str:
        return f'it has no "{self.place[1:]}"' if self.is_missing else f'it has a wrong "{self.place[1:]}"'


def check(shape: "TypeForm[Shaped]", value: Any) -> Shaped:
    """Returns the value, with the fields of later releases filled in. Keys that the shape lacks are let be."""
    _checker(shape)(value)
    return value  # type: ignore[no-any-return]


def one_of(shape: Any, *choices: str) -> None:
    """The shape's optional keys come in sets, of which it must have one whole. A choice is keys with spaces between."""
    shape.choices = [choice.split() for choice in choices]


def only(shape: "TypeForm[Shaped]", value: Shaped) -> Shaped:
    """Without the keys that the shape lacks."""
    return {key: value[key] for key in shape.of}  # type: ignore


def members(literal: Any) -> Any:
    """The values of a closed set."""
    return literal.of


_PLAIN: Any = {str: (str,), int: (int,), float: (int, float), bool: (bool,), None: (type(None),)}
_checkers: Any = {}


def _checker(shape: Any) -> Any:
    if shape not in _checkers and hasattr(shape, "__args__"):  # `X | None`, as the laptop's code spells it.
        _checkers[shape] = _optional(_checker(shape.__args__[0]))
    if shape not in _checkers:
        kind = "Any" if shape is Any else "plain" if shape in _PLAIN else shape.kind
        _checkers[shape] = _MAKERS[kind](shape)
    return _checkers[shape]


def _test(holds: Any) -> Any:
    def checker(value: Any) -> None:
        if not holds(value):
            raise Misshapen

    return checker


def _each(kinds: Any, pairs: Any) -> Any:
    """`pairs` gives a key and a checker for each item."""

    def checker(value: Any) -> None:
        if not isinstance(value, kinds):
            raise Misshapen
        for key, inner in pairs(value):
            try:
                inner(value[key])
            except (Misshapen, LookupError) as error:
                fault = error if isinstance(error, Misshapen) else Misshapen(is_missing=True)
                fault.place = f".{key}{fault.place}"
                raise fault from None

    return checker


def _table(shape: Any) -> Any:
    kinds = {key: getattr(one, "kind", None) for key, one in shape.of.items()}
    required = [(key, _checker(one)) for key, one in shape.of.items() if kinds[key] not in ("NotRequired", "Annotated")]
    optional = [(key, _checker(one.of[0])) for key, one in shape.of.items() if kinds[key] == "NotRequired"]
    newer = [(key, _checker(one.of[0]), one.of[1]) for key, one in shape.of.items() if kinds[key] == "Annotated"]

    choices = vars(shape).get("choices")

    def pairs(value: Any) -> Any:
        yield from required
        yield from (pair for pair in optional if pair[0] in value)
        if choices:  # A check that passes anything, and so finds just the key that is missing.
            yield from (
                (key, id) for key in max(choices, key=lambda keys: sum(map(value.__contains__, keys)) / len(keys))
            )
        for key, inner, older in newer:
            if key not in value:
                value[key] = older() if older in (list, dict) else older(value) if callable(older) else older
            yield key, inner

    return _each(dict, pairs)


def _either(shapes: Any) -> Any:
    checkers = [_checker(one) for one in shapes]

    def checker(value: Any) -> None:
        faults = []
        for one in checkers:
            try:
                return one(value)  # type: ignore[no-any-return]
            except Misshapen as fault:
                faults.append(fault)
        # The shape that fits best is one whose `kind` was right.
        raise max(faults, key=lambda fault: fault.place not in ("", ".kind"))

    return checker


def _optional(inner: Any) -> Any:
    return lambda value: value is None or inner(value)


def _items(inner: Any) -> Any:
    return _each((list, tuple), lambda value: ((place, inner) for place in range(len(value))))


def _values(inner: Any) -> Any:
    return _each(dict, lambda value: ((key, inner) for key in value))


def _row(checkers: Any) -> Any:
    return _each((list, tuple), lambda _: enumerate(checkers))


_MAKERS: Any = {
    "Any": lambda _: id,
    "plain": lambda shape: _test(lambda value: type(value) in _PLAIN[shape]),
    "Literal": lambda shape: _test(lambda value: value in shape.of),
    "Optional": lambda shape: _optional(_checker(shape.of[0])),
    "Union": lambda shape: _either(shape.of),
    "List": lambda shape: (
        _test(lambda one: isinstance(one, list)) if shape.of[0] is Any else _items(_checker(shape.of[0]))
    ),
    "Dict": lambda shape: (
        _test(lambda one: isinstance(one, dict)) if shape.of[1] is Any else _values(_checker(shape.of[1]))
    ),
    "Tuple": lambda shape: _row([_checker(one) for one in shape.of]),
    "TypedDict": _table,
}
