"""The screen, and its keys."""

import asyncio
import signal
import time
from collections.abc import Callable
from typing import ClassVar

from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.message import Message
from textual.widgets import Footer

from ..host.why.facts import Why
from ..queue.work import Target
from . import actions, gpus, threads
from .details import Details
from .dialogs import Confirmation, Dialog, Form, explanation
from .feed import Feed
from .lines import Lines, remark
from .queue import Queue, tally

_NOTE_SECONDS = 15.0
_MOST_NOTES = 3


class News(Message):
    def can_replace(self, message: Message) -> bool:
        return isinstance(message, News)


class Explained(Message):
    def __init__(self, target: Target, verdict: Why) -> None:
        super().__init__()
        self.target, self.verdict = target, verdict


class Dashboard(App[None]):
    TITLE = "ct top"
    ENABLE_COMMAND_PALETTE = False
    ALLOW_SELECT = False
    AUTO_FOCUS = "#queue"
    CSS = """
    Lines { border: round #505050; border-title-color: $text; background: $background; }
    Lines:focus { border: round $primary; }
    #gpus { height: 3; max-height: 40%; }
    #queue, Details { height: 1fr; }
    #log { width: 3fr; }
    #curve { width: 2fr; }
    #notes { height: 0; border: none; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("q", "quit", "Quit"),
        Binding("s", "stop", "Stop"),
        Binding("r", "retry", "Retry"),
        Binding("w", "why", "Why"),
        Binding("p", "pause", "Pause"),
        Binding("plus", "priority(1)", "Priority", key_display="+-"),
        Binding("minus", "priority(-1)", show=False),
        Binding("e", "set", "Set"),
        Binding("d", "drain", "Drain"),
        Binding("m", "metric", "Metric"),
        Binding("tab", "focus_next", "Pane", priority=True),
        Binding("ctrl+c", "leave(130)", show=False, priority=True),
    ]

    def __init__(self, feed: Feed) -> None:
        super().__init__()
        self._feed = feed
        self._gpus, self._queue, self._details, self._notes = (
            Lines("gpus"),
            Queue("queue"),
            Details(feed),
            Lines("notes"),
        )
        self._notes.can_focus = False
        self._hosts_drawn: object = None
        self._said: list[tuple[float, str]] = []
        self.failure: Exception | None = None

    def run_to_end(self) -> int:
        self.run()
        if self.failure:
            raise self.failure
        return self.return_code or 0

    def compose(self) -> ComposeResult:
        yield from (self._gpus, self._queue, self._details, self._notes, Footer(compact=True))

    def on_mount(self) -> None:
        self.animation_level = "none"
        if not self.is_headless:  # Or a kill would leave the terminal in raw mode.
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, self.action_leave, 143)
        self._feed.listener = self._announce
        self.on_resize()

    def on_unmount(self) -> None:
        self._feed.listener = lambda: None

    def on_resize(self) -> None:
        self.call_after_refresh(self._announce)

    def on_news(self) -> None:
        picture = self._feed.picture
        if self._hosts_drawn != (picture.hosts, self._gpus.room):
            self._hosts_drawn = picture.hosts, self._gpus.room
            self._gpus.set_title(gpus.title(picture.hosts))
            self._gpus.show(gpus.lines(picture.hosts, self._gpus.room))
            self._fit(self._gpus, self._gpus.count + 2)
        self._queue.take(picture)
        self._details.take(self._queue.selected)
        self._show_notes()

    def on_queue_changed(self) -> None:
        self._feed.open(self._queue.opened)
        self._details.take(self._queue.selected)

    def on_explained(self, message: Explained) -> None:
        # It must not land on a question, whose keys it would take.
        if not isinstance(self.screen, Dialog | Form):
            self.push_screen(Dialog(explanation(_label(message.target), message.verdict)))

    def action_stop(self) -> None:
        if not (target := self._unended(self._queue.selected)):
            return

        def answered(is_sure: bool | None) -> None:
            if is_sure:
                self._feed.say(f"stopping {target.id}...")
                self._act(actions.stop, target)

        whole = f", the whole sweep: {tally(target)}" if target.is_sweep else ""
        self.push_screen(Confirmation(f"Stop {_label(target)}{whole}?"), answered)

    def action_retry(self) -> None:
        if target := self._queue.selected:
            self._act(actions.retry, target)

    def action_pause(self) -> None:
        if target := self._selected_work():
            self._act(actions.pause, target)

    def action_priority(self, step: int) -> None:
        if target := self._selected_work():
            self._act(lambda feed, target: actions.shift_priority(feed, target, step), target)

    def action_set(self) -> None:
        if not (target := self._selected_work()):
            return

        def answered(texts: list[str] | None) -> None:
            if texts:
                self._act(lambda feed, target: actions.change(feed, target, *texts), target)

        fields = {
            "At once (-r)": f"now {target.work.max_running or 'no limit'}",
            "Time limit (-t)": "such as 90m or 4h, also for running jobs",
            "Add hosts": "written as for -m",
            "Drop hosts": f"of {','.join(target.work.hosts())}",
        }
        self.push_screen(Form(f"Change {_label(target)}. What you leave empty stays as it is.", fields), answered)

    def action_drain(self) -> None:
        def run(texts: list[str]) -> None:
            for hosts, undo in zip(texts, (False, True), strict=True):
                if hosts:
                    self._feed.say(actions.drain(self._feed, hosts, undo))

        def answered(texts: list[str] | None) -> None:
            if texts:
                threads.start(lambda: run(texts), self._feed.say)

        drained = ",".join(host["host"] for host in self._feed.picture.hosts if host["drained"])
        fields = {"Drain": "such as gpu1,gpu2{0;1}", "Open again": f"of {drained}" if drained else "none is drained"}
        title = "None of your jobs starts on a drained host or GPU. Those that run there go on."
        self.push_screen(Form(title, fields), answered)

    def action_why(self) -> None:
        def ask(target: Target) -> None:
            self.post_message(Explained(target, actions.why(self._feed, target)))

        if target := self._queue.selected:
            threads.start(lambda: ask(target), self._feed.say)

    def action_metric(self) -> None:
        if (target := self._queue.selected) and not self._details.next_metric(target):
            self._feed.say(f"{target.id} has no other metric")
        self._announce()

    def action_leave(self, code: int) -> None:
        self.exit(return_code=code)

    def _handle_exception(self, error: Exception) -> None:
        """Textual's own prints a traceback, with the values of all variables."""
        self.failure = self.failure or error
        self.exit(return_code=1)

    def _announce(self) -> None:
        self.post_message(News())

    def _unended(self, target: Target | None) -> Target | None:
        if target and target.has_ended():
            self._feed.say(f"{target.id} has ended already")
            return None
        return target

    def _selected_work(self) -> Target | None:
        """A sweep is steered as a whole."""
        return self._unended(Target(target.work)) if (target := self._queue.selected) else None

    def _act(self, action: Callable[[Feed, Target], str], target: Target) -> None:
        def run() -> None:
            self._feed.say(action(self._feed, target))
            self._feed.refresh(target.work)

        threads.start(run, self._feed.say)

    def _fit(self, pane: Lines, height: int) -> None:
        if not pane.styles.height or pane.styles.height.value != height:
            pane.styles.height = height
            self.on_resize()

    def _show_notes(self) -> None:
        now = time.monotonic()
        while self._feed.notes:
            self._said.append((now + _NOTE_SECONDS, self._feed.notes.pop(0)))
        self._said = [(until, text) for until, text in self._said[-_MOST_NOTES:] if until > now]
        lines = [line for _, text in self._said for line in remark(text, self.size.width)[:2]]
        self._notes.show(lines)
        self._fit(self._notes, len(lines))


def _label(target: Target) -> str:
    return f"{target.id} ({target.name})"
