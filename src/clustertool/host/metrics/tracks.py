"""How each metric of a source went, in bounded memory."""

import copy
import math
from operator import le
from typing import Dict, Iterable, List, Optional, Sequence, Tuple, TypeVar

from . import names
from .reports import Key, Points, Report, number

Place = Tuple[float, float, int, bool]  # A step and an epoch, which of them the report itself had, and `is_redrawn`.
Point = Tuple[int, float, Place]  # With the report's number.
Pair = TypeVar("Pair", bound=Sequence[float])

_NONE = -math.inf
_STEP, _EPOCH = 0, 1
_AT_ONCE = 20_000


class Track:
    """One metric's reports. Of many it keeps every second, then every fourth, and so on.

    It changes no list in place, so a shallow copy is a whole one.
    """

    def __init__(self, most_points: int) -> None:
        self._most, self._stride = most_points, 1
        self._points: List[Point] = []
        self._first_bad: Optional[Point] = None  # Where it was first NaN or infinite.
        self._count, self._own, self._is_rising = 0, 0, [True, True]
        self._extremes: List[float] = []
        self._previous: List[Place] = []
        self._last: List[Tuple[float, Place]] = []  # It is held back, since a progress bar may yet redraw it.

    def extend(self, reports: List[Tuple[float, Place]]) -> None:
        reports = self._last + reports
        self._last = reports[-1:]
        settled = [one for one, later in zip(reports, reports[1:]) if not (one[1][3] and one[1][:2] == later[1][:2])]
        if not settled:
            return
        values, places = zip(*settled)
        columns = list(zip(*self._previous, *places))
        self._is_rising = [so_far and _is_rising(column) for so_far, column in zip(self._is_rising, columns)]
        for own in set(columns[2]):
            self._own |= own
        finite = list(filter(math.isfinite, values))
        if self._first_bad is None and len(finite) < len(values):
            at = next(at for at, value in enumerate(values) if not math.isfinite(value))
            self._first_bad = self._count + at + 1, values[at], places[at]
        self._extremes = _ends(self._extremes + finite)
        while (self._count + len(values)) // self._stride > 2 * self._most:
            self._stride, self._points = 2 * self._stride, self._points[::2]
        kept = range(-self._count % self._stride, len(values), self._stride)
        self._points = self._points + [(self._count + at + 1, values[at], places[at]) for at in kept]
        self._count, self._previous = self._count + len(values), [places[-1]]

    def extremes(self) -> List[float]:
        """The lowest and the highest of the finite values, if there are any."""
        return _ends(self._extremes + [value for value, _ in self._last if math.isfinite(value)])

    def curve(self) -> Tuple[Points, Optional[int]]:
        """With the counter that x is. That must rise, or else x is the report's number."""
        points = self._points + [(self._count + 1, value, place) for value, place in self._last]
        if self._first_bad and (self._first_bad[0] - 1) % self._stride:
            points = sorted([*points, self._first_bad], key=lambda point: point[0])
        for axis in (_STEP, _EPOCH):
            logged = [place[axis] for _, _, place in points]
            known = [x for x in logged if x != _NONE]
            is_own = (self._own | points[-1][2][2]) >> axis & 1
            is_spread = len(set(known)) > 1 or len(points) == 1 or (is_own and len(known) == 1 and len(points) == 2)
            if known and self._is_rising[axis] and is_spread and (is_own or len(known) == len(points)):
                found, x = [], min(0.0, known[0])
                for given, (_, value, _) in zip(logged, points):
                    x = x if given == _NONE else given
                    found.append([x if x % 1 else int(x), value])
                return found, axis
        return [[count, value] for count, value, _ in points], None


class Tracks:
    """A report with no step or epoch is at the one that came last, as under a heading."""

    def __init__(self, wanted: Optional[str], most_points: int) -> None:
        self.last: Dict[Key, object] = {}
        self.tracks: Dict[Key, Track] = {}
        self.candidates = names.Candidates(wanted)
        self._most = max(1, most_points)
        self._step = self._epoch = _NONE

    def add(self, reports: Iterable[Report]) -> None:
        last, count = self.last, 0
        pending: Dict[Key, List[Tuple[float, Place]]] = {}
        for pairs, step, epoch, is_summary, is_redrawn, _ in reports:
            has_step, has_epoch = step is not None and math.isfinite(step), epoch is not None and math.isfinite(epoch)
            if has_step or has_epoch:
                self._step = step if step is not None and has_step else _NONE
                self._epoch = epoch if epoch is not None and has_epoch else self._epoch
            is_placed = self._step != _NONE or self._epoch != _NONE
            place = self._step, self._epoch, has_step + 2 * has_epoch, is_redrawn and is_placed
            for key, value in pairs:
                if key in last or self.candidates.admit(key):
                    last[key] = value
                    value = value if type(value) is float else number(value)
                    if value is not None and not is_summary:
                        pending.setdefault(key, []).append((value, place))
            count += len(pairs)
            if count > _AT_ONCE:
                self._settle(pending)
                count = 0
        self._settle(pending)

    def with_more(self, reports: List[Report]) -> "Tracks":
        """A copy, for reports that may yet change."""
        other = copy.copy(self)
        other.last, other.candidates = dict(self.last), copy.deepcopy(self.candidates)
        other.tracks = {key: copy.copy(track) for key, track in self.tracks.items()}
        other.add(reports)
        return other

    def _settle(self, pending: Dict[Key, List[Tuple[float, Place]]]) -> None:
        for key, reports in pending.items():
            if key not in self.tracks:
                self.tracks[key] = Track(self._most)
            self.tracks[key].extend(reports)
        pending.clear()


def thin(points: List[Pair], most_points: int) -> List[Pair]:
    """Evenly spread ones. The last is among them, and so is the first that is NaN or infinite."""
    if len(points) <= most_points:
        return points
    last = len(points) - 1
    places = [step * last // (most_points - 1) for step in range(most_points)] if most_points > 1 else [last]
    bad = next((at for at, (_, value) in enumerate(points) if not math.isfinite(value)), last)
    if bad not in places and most_points > 2:
        places[min(range(1, most_points - 1), key=lambda at: abs(places[at] - bad))] = bad
    return [points[place] for place in places]


def _is_rising(counts: Iterable[float]) -> bool:
    known = [x for x in counts if x != _NONE]
    return all(map(le, known, known[1:]))


def _ends(values: List[float]) -> List[float]:
    return [min(values), max(values)] if values else []
