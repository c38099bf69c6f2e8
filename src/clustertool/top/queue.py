"""The queue: a line for each job or sweep, and under an open sweep its trials."""

import time
from typing import ClassVar

from rich.cells import cell_len, set_cell_size
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Region
from textual.message import Message

from ..host.state.space import choices
from ..queue import forecast
from ..queue.job import Job
from ..queue.ranking import flat
from ..queue.work import Target
from ..report.values import short
from .feed import Picture
from .lines import GREY, STATE_STYLES, Line, Lines, greyed, spelled

_MOST_TELLING = ("running", "queued", "unknown", "failed", "lost", "stopped", "succeeded")
_WIDE = 100  # Columns. With fewer, a line leaves out what tells least.
_CURSOR = "bold on #264f78"

Key = tuple[str, int]  # A batch, and a trial's number or else 0.


class Queue(Lines):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "move(-1)", show=False),
        Binding("down,j", "move(1)", show=False),
        Binding("pageup", "turn(-1)", show=False),
        Binding("pagedown", "turn(1)", show=False),
        Binding("home", "move(-1000000000)", show=False),
        Binding("end", "move(1000000000)", show=False),
        Binding("enter,space", "fold", "Trials"),
    ]

    class Changed(Message):
        """Another line is selected, or a sweep was opened or folded."""

    def __init__(self, id: str) -> None:
        super().__init__(id)
        self.opened: frozenset[str] = frozenset()
        self._picture = Picture([], [], frozenset(), True)
        self._targets: dict[str, Target] = {}
        self._keys: list[Key] = []
        self._shape: object = None
        self._longest_name = 0
        self._cursor, self._has_moved = 0, False

    @property
    def selected(self) -> Target | None:
        return self._target(self._cursor) if self._keys else None

    def take(self, picture: Picture) -> None:
        """The cursor stays with its job as lines come and go, so that a key cannot hit another."""
        is_settled = self._has_moved or not self._picture.is_starting
        key = self._keys[self._cursor] if self._keys and is_settled else None
        self._picture, self._targets = picture, {target.id: target for target in picture.targets}
        self._longest_name = max((cell_len(spelled(one.name)) for one in picture.targets), default=0)
        shape = [(one.id, one.work.count * (one.id in self.opened)) for one in picture.targets]
        if shape != self._shape:
            self._shape = shape
            self._keys = [(batch_id, number) for batch_id, count in shape for number in range(count + 1)]
            self._cursor = (
                self._keys.index(key) if key in self._keys else max(0, min(self._cursor, len(self._keys) - 1))
            )
            self.call_after_refresh(self._reveal)
        counts = [target.counts() for target in picture.targets]
        running, queued = (sum(one[state] for one in counts) for state in ("running", "queued"))
        self.set_title(f"Queue: {running:,} running, {queued:,} queued")
        self._redraw()

    def action_move(self, lines: int) -> None:
        self._cursor, self._has_moved = max(0, min(self._cursor + lines, len(self._keys) - 1)), True
        self._reveal()
        self._redraw()
        self.post_message(self.Changed())

    def action_turn(self, pages: int) -> None:
        self.action_move(pages * self.size.height)

    def action_fold(self) -> None:
        if (target := self.selected) and target.work.request["is_sweep"]:
            self.action_move(-self._keys[self._cursor][1])
            self.opened ^= {target.work.id}
            self.take(self._picture)

    def on_click(self, event: events.Click) -> None:
        if offset := event.get_content_offset(self):
            self.action_move(offset.y + self.scroll_offset.y - self._cursor)

    def _reveal(self) -> None:
        self.scroll_to_region(Region(0, self._cursor, 1, 1), animate=False, immediate=True)

    def _redraw(self) -> None:
        if self._keys:
            self.show_lazily(len(self._keys), self._row)
        else:
            self.show([[("asking..." if self._picture.is_starting else "there are no recent jobs", GREY)]])

    def _target(self, index: int) -> Target:
        batch_id, number = self._keys[index]
        target = self._targets[batch_id]
        return target if target.is_sweep and not number else Target(target.work, [number or 1])

    def _row(self, index: int) -> Line:
        target = self._target(index)
        work = target.work
        job = work.job(target.numbers[0]) if target.numbers else None
        if job:
            state: str = job.state
            hosts, detail = job.hosts or [job.host or ""], _detail(target, job)
            place = "+".join(hosts) if len(hosts) > 1 else job.node or hosts[0]
            place += f":{','.join(map(str, job.gpus))}" * bool(job.gpus)
            age = _roughly((job.ended_at or time.time()) - job.started_at) if job.started_at else ""
        else:
            state = next((state for state in _MOST_TELLING if state in target.outcomes()), "unknown")
            hosts, detail, age = (target.hosts, tally(target), "") if target.is_sweep else ([], "", "")
            place = ",".join(hosts) if len(hosts) < 3 else f"{len(hosts)} hosts"
        state = "paused" if state == "queued" and work.steering.is_paused else state
        mark = ("▾ " if work.id in self.opened else "▸ ") if target.is_sweep else "  "
        where = f"{_cell(place, 14)}{age:>6}  " if self.size.width >= _WIDE else _cell(place, 10) * bool(job)
        line = [
            (f"{mark}{target.id:<{len(work.id) + 7}} ", ""),
            (_cell("" if job and job.sweep else target.name, min(self._longest_name, self.size.width // 4)), "bold"),
            (_cell(state, 9), STATE_STYLES.get(state, "")),
            (where, ""),
            ("".join(f"({one}) " for one in _standing(target, job, state)), STATE_STYLES["queued"]),
            (detail, ""),
            (f"; {left}" if (left := time_left(target)) else "", ""),
        ]
        if hosts and set(hosts) <= self._picture.silent:
            line = greyed(line)
        if index == self._cursor:
            line = [(text, f"{style} {_CURSOR}") for text, style in [*line, (" " * self.size.width, "")]]
            line[0] = (">" + line[0][0][1:], line[0][1]) if mark == "  " else line[0]
        return line


def tally(target: Target) -> str:
    counts = (f"{count:,} {state}" for state, count in sorted(target.details().items(), key=_order) if count)
    return target.with_remarks(", ".join(counts))


def time_left(target: Target) -> str | None:
    seconds = forecast.seconds_left(target, is_watched=True)
    return None if seconds is None else f"{forecast.about(seconds)} left"


def _standing(target: Target, job: Job | None, state: str) -> list[str]:
    """What decides when it starts. A trial leaves to its sweep's line what holds for all."""
    work = target.work
    place = job.place if job else work.place() if target.is_sweep and state == "queued" else None
    found = [f"place {forecast.place_text(place)}"] if place else []
    if (target.is_sweep or not work.request["is_sweep"]) and not work.has_ended():
        found += [f"priority {work.priority}"] * bool(work.priority)
        found += ["paused"] * (work.steering.is_paused and state != "paused")
    return found


def _order(item: tuple[str, int]) -> int:
    return (*_MOST_TELLING, item[0]).index(item[0])


def _cell(text: str, width: int) -> str:
    text = spelled(text)
    return (set_cell_size(text, width) if cell_len(text) <= width else set_cell_size(text, width - 1) + "…") + " "


def _detail(target: Target, job: Job) -> str:
    """For a trial, the parameters that vary, and the sweep's metric."""
    request = target.work.request
    parameters = request["space"]["parameters"] if request["space"] and not request["extensions"] else []
    fixed = tuple(".".join(one["path"]) + "." for one in parameters if choices(one) == 1)
    pairs = [(name, value) for name, value in flat(job.params).items() if not f"{name}.".startswith(fixed)]
    metric, _ = target.metric
    pairs += [(metric, job.metrics[metric])] if metric in job.metrics else []
    what = " ".join(f"{name}={short(value)}" for name, value in pairs) or job.command
    marks = [f"attempt {job.attempt}"] * (job.attempt > 1) + ["diverged"] * job.diverged + list(job.alerts)
    return "".join(f"({mark}) " for mark in marks) + what


def _roughly(seconds: float) -> str:
    """In minutes, so that a quiet screen is not redrawn every second."""
    minutes = max(0, int(seconds // 60))
    if minutes < 60:
        return f"{minutes}m" if minutes else "<1m"
    return f"{minutes // 60}h{minutes % 60:02}m" if minutes < 1440 else f"{minutes // 1440}d{minutes // 60 % 24:02}h"
