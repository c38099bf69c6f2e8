"""The panes about the selected line: its log, and its curve."""

from rich.cells import chop_cells
from textual.app import ComposeResult
from textual.containers import Horizontal

from ..queue.work import Target
from . import curve
from .feed import Feed
from .follower import Follower, Seen, metric_names
from .lines import Line, Lines, remark, spelled
from .queue import tally, time_left

_LONGEST_LINE = 2000
_NO_METRIC = "For a curve, print loss=0.25, or log to TensorBoard or W&B."


def _chopped(text: str, width: int) -> list[Line]:
    text = spelled(text)
    return [[(part, "")] for part in (chop_cells(text, width) if 2 * len(text) > width else [text])]


class Details(Horizontal):
    def __init__(self, feed: Feed) -> None:
        super().__init__()
        self._feed = feed
        self._log, self._curve = Lines("log"), Lines("curve")
        self._curve.can_focus = False
        self._follower: Follower | None = None
        self._following: object = None
        self._text = b""
        self._log_end = 0  # The top line in view, when the last is.
        self._metric: tuple[str, str] = ("", "")  # The one chosen by key, and for which batch.
        self._shown: dict[Lines, object] = {}
        self._wrapped: dict[tuple[str, int], list[Line]] = {}

    def compose(self) -> ComposeResult:
        yield self._log
        yield self._curve

    def on_unmount(self) -> None:
        self._follow(None)

    def take(self, target: Target | None) -> None:
        is_new = self._follow(target)
        seen = self._follower.seen if self._follower else Seen()
        job = target.work.job(target.numbers[0]) if target and target.numbers else None
        if target is None:
            title, remarks = "Log", []
        elif target.is_sweep:
            title = f"Sweep {target.id}"
            remarks = [tally(target), time_left(target), target.waiting_reason(), "Enter lists or hides its trials."]
        else:
            title = f"Log of {target.id}" + ", rank 0" * (target.work.logs_per_job > 1)
            is_silent = job is None or job.host in self._feed.picture.silent
            remarks = [job and job.reason, "its host has not answered" if is_silent else None]
        # Only the log's end is kept, so new lines would push out those that are being read.
        is_paused = not is_new and self._log.scroll_offset.y < min(self._log_end, self._log.max_scroll_y)
        self._text = self._text if is_paused else seen.log or b""
        self._log.set_title(title + " (paused until you scroll to its end)" * is_paused)
        if self._differs(self._log, self._text, remarks) or is_new:
            self._show_log(self._text, list(filter(None, remarks)), is_paused)
        self._curve.set_title(f"{seen.metric}: {seen.points[-1][1]:.5g}" if seen.points else seen.metric or "Metric")
        has_metric = bool(target and job and metric_names(target.work, job))
        if self._differs(self._curve, seen.points, bool(job), has_metric):
            room, height = self._curve.room, self._curve.size.height
            advice = remark(_NO_METRIC, room) if job else []
            self._curve.show(curve.lines(seen.points, room, height) if has_metric else advice)

    def next_metric(self, target: Target) -> bool:
        """False if there is no other."""
        job = target.work.job(target.numbers[0]) if target.numbers else None
        names = metric_names(target.work, job) if job else []
        if len(names) < 2:
            return False
        now = self._metric[0] if self._metric[1] == target.work.id and self._metric[0] in names else names[0]
        self._metric = names[(names.index(now) + 1) % len(names)], target.work.id
        return True

    def _follow(self, target: Target | None) -> bool:
        """True if it is another than before."""
        metric = self._metric[0] if target and self._metric[1] == target.work.id else None
        following = target and (target.id, metric)
        if following == self._following:
            return False
        if self._follower:
            self._follower.close()
        self._following, self._follower = following, None
        if target and target.numbers:
            self._follower = Follower(self._feed, target.work.id, target.numbers[0], metric)
        return True

    def _differs(self, pane: Lines, *content: object) -> bool:
        before, self._shown[pane] = self._shown.get(pane), (pane.size, content)
        return before != self._shown[pane]

    def _show_log(self, log: bytes, remarks: list[str], is_paused: bool) -> None:
        pane, width = self._log, self._log.room
        # Of a line that a progress bar writes over and over, the last version counts.
        rows = log.decode(errors="replace").removesuffix("\n").split("\n") if log else []
        keys = [(row.rstrip("\r").rpartition("\r")[2][:_LONGEST_LINE].expandtabs(), width) for row in rows]
        self._wrapped = {key: self._wrapped.get(key) or _chopped(*key) for key in keys}
        lines = [line for key in keys for line in self._wrapped[key]]
        lines += [line for text in remarks for line in remark(text, width)]
        self._log_end = max(0, len(lines) - pane.size.height)
        pane.show(lines)
        if not is_paused:
            pane.scroll_to(y=self._log_end, animate=False, force=True, immediate=True)
