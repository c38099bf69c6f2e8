"""Pick the few lines of a log that can matter, with hardly a step of Python for any other.

Lines are compared by shape: in lower case, with every digit as 0. A megabyte of a training log has few shapes, and only
those are searched. What a progress bar redraws counts as a line of its own, under the number of the line that holds it.
"""

import collections
import itertools
import re
from typing import Deque, Iterable, Iterator, List, NamedTuple, Sequence, Set, Tuple

from .rules import RULES

_SHAPE = bytes.maketrans(b"\r123456789" + bytes(range(65, 91)), b"\n000000000" + bytes(range(97, 123)))
# Every failure prints one of these. They alone are looked for where a log is long and has no two lines alike.
_FLOOD_ALARMS = (b"error: ", b"nccl warn", b"exitcode", b"l_rank")
_ALARMS = (*_FLOOD_ALARMS, b"traceback", b'file "', b"signal", b"watchdog", b"what():")
# The next lines may hold the rest of the message.
_OPENERS = (b'file "', b"error", b"exception", b"\xe2\x95\xb0")
_WORDS = (
    *(*_ALARMS, *_OPENERS, b"exit", b"terminat", b"kill", b"srun", b"fault", b"abort", b"hangup", b"interrupt"),
    *(
        b"rank",
        b"world",
        b"nodes",
        b"host ",
        b"time  ",
        b"cause",
        b"omp_num",
        b"resum",
        b"restor",
        b"finish",
        b"complet",
        b"process name",
    ),
)
_KNOWN = {text.encode().translate(_SHAPE) for rule in RULES if not rule.is_raised for text in rule.fragments}
_CUES = (*_WORDS, *(shape for shape in _KNOWN if not any(map(shape.__contains__, _WORDS))))
_PROGRESS_CUES = (b"loss", b"%|", b"step", b"epoch", b"iter", b"batch", b"it/s", b"s/it")
_PROGRESS = re.compile(
    rb"(?:step|epoch|iter|iteration|batch)['\"]?[ :=\[(#]{1,8}0|loss['\"]?[ :=]{1,4}0+\.00|0%\||0 ?it/s|0 ?s/it"
)
_NO_PROGRESS = (b'file "', b"error: ", b"\xe2\x94\x82", b"nccl", b"wandb: ")

_FOLLOWING = 6
_LAST_LINES = 40
_LONG_LINE = 3000
_VARIED = 30_000
# Each of the last blocks, where a failure nearly always is, may have so many lines looked at. The others share as many,
# and earn a few more each, so that a flood of errors costs little and a lone failure is still seen whole.
_BUDGET, _EARNED, _LAST_BLOCKS = 2000, 10, 3


class Line(NamedTuple):
    number: int
    text: str
    progress: int  # How many lines up to here showed the training going on.


def sift(blocks: Iterable[bytes]) -> Iterator[Line]:
    number, progress, follows, saved = 1, 0, False, _BUDGET
    for block, remaining in _with_remaining(blocks):
        shapes = block.translate(_SHAPE).split(b"\n")
        distinct = set(shapes)
        text = b"\n".join(distinct)
        is_late = remaining < _LAST_BLOCKS
        is_cheap = is_late or len(text) < _VARIED
        cued = _holding(text, _CUES if is_cheap else _ALARMS if saved > _BUDGET // 2 else _FLOOD_ALARMS)
        advancing = set(filter(_is_progress, _holding(text, _PROGRESS_CUES[: None if is_cheap else 2])))
        picked = _thinned(shapes, cued, _BUDGET if is_late else saved, is_late)
        saved = min(_BUDGET, max(0, saved - len(picked)) + _EARNED)
        wanted = set(picked).union(range(_FOLLOWING * follows))
        # In a flood, only the last messages are read to their end.
        for index in picked[-_BUDGET // 6 :]:
            if any(map(shapes[index].__contains__, _OPENERS)):
                wanted.update(range(index, index + _FOLLOWING + 1))
        follows = max(wanted, default=0) >= len(shapes)
        if remaining < 2:  # The very last block may be no more than an unfinished line.
            wanted.update(range(max(0, len(shapes) - _LAST_LINES), len(shapes)))
        done = offset = 0
        for index in sorted(index for index in wanted if index < len(shapes)):
            start = offset + sum(map(len, shapes[done:index])) + index - done
            number += block.count(b"\n", offset, start)
            progress += sum(map(advancing.__contains__, shapes[done:index]))
            done, offset = index, start
            for begin, end in _spans(shapes[index], _CUES if is_late else _ALARMS):
                words = block[start + begin : start + end].decode(errors="replace")
                yield Line(number, words, progress + (shapes[index] in advancing))
        number += block.count(b"\n", offset)
        progress += sum(map(advancing.__contains__, shapes[done:])) if advancing else 0


def _with_remaining(blocks: Iterable[bytes]) -> Iterator[Tuple[bytes, int]]:
    """Each block, and how many follow it, as far as that matters."""
    ahead: Deque[bytes] = collections.deque()
    for block in blocks:
        ahead.append(block)
        if len(ahead) > _LAST_BLOCKS:
            yield ahead.popleft(), _LAST_BLOCKS
    while ahead:
        yield ahead.popleft(), len(ahead)


def _holding(text: bytes, cues: Sequence[bytes]) -> Set[bytes]:
    """The lines of the text that hold one of the cues."""
    found = set()
    for cue in cues:
        at = text.find(cue)
        while at >= 0:
            end = text.find(b"\n", at)
            end = len(text) if end < 0 else end
            found.add(text[text.rfind(b"\n", 0, at) + 1 : end])
            at = text.find(cue, end)
    return found


def _is_progress(shape: bytes) -> bool:
    return bool(_PROGRESS.search(shape, 0, 300)) and not any(map(shape.__contains__, _NO_PROGRESS))


def _thinned(shapes: List[bytes], cued: Set[bytes], budget: int, is_late: bool) -> List[int]:
    """Where the cued lines are. If they are too many, those that repeat most give way, and then the less alarming."""
    if not is_late and len(cued) > 4 * budget:  # A flood with no repeats, of which a sample will do.
        return list(itertools.islice(itertools.compress(itertools.count(), map(cued.__contains__, shapes)), budget))
    picked = list(itertools.compress(itertools.count(), map(cued.__contains__, shapes))) if cued else []
    if len(picked) <= (budget if is_late else _EARNED):
        return picked
    counts = collections.Counter(map(shapes.__getitem__, picked))
    most = budget // 4 if is_late else 20
    # Each rank's timeout is needed, to tell which rank reported none.
    rare = {shape for shape, count in counts.items() if count <= most or (is_late and b"watchdog caught" in shape)}
    if len(rare) > budget and is_late:
        rare = _holding(b"\n".join(rare), _ALARMS)
    kept = [index for index in picked if shapes[index] in rare]
    if len(kept) > budget:
        kept = kept[: budget // 2] + kept[-budget // 2 :]
    return kept + picked[-(budget // 8 if is_late else 2) :]


def _spans(shape: bytes, cues: Sequence[bytes]) -> List[Tuple[int, int]]:
    """All of a line, or of an endless one its end and what surrounds each cue's first and last place."""
    if len(shape) <= _LONG_LINE:
        return [(0, len(shape))] if shape.strip() else []
    firsts = {cue: shape.find(cue) for cue in cues}
    places = [at for cue, first in firsts.items() if first >= 0 for at in (first, shape.rfind(cue))]
    spans: List[Tuple[int, int]] = []
    for at in sorted([*places, len(shape)]):
        begin, end = max(0, at - 300), min(len(shape), at + 1000)
        if spans and begin <= spans[-1][1]:
            begin = spans.pop()[0]
        spans.append((begin, end))
    return spans
