"""The question before a stop, and the answer to why."""

from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Footer, Static

from ..host.why.facts import Why
from ..sync.mirror import some
from .lines import GREY, spelled


class Dialog(ModalScreen[bool]):
    DEFAULT_CSS = """
    Dialog { align: center middle; }
    Dialog VerticalScroll { width: 90%; max-width: 120; height: auto; max-height: 80%; padding: 1 2;
                            border: round $accent; background: $surface; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q", "dismiss(False)", "Back")]

    def __init__(self, text: Text) -> None:
        super().__init__()
        self._text = text

    def compose(self) -> ComposeResult:
        with VerticalScroll():
            yield Static(self._text)
        yield Footer()


class Confirmation(Dialog):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("y", "dismiss(True)", "Yes"), Binding("n", "dismiss(False)", "No")]

    def __init__(self, question: str) -> None:
        super().__init__(Text(f"{spelled(question)} (y/n)"))


def explanation(name: str, verdict: Why) -> Text:
    text = Text(spelled(name), "bold")
    found = Text()
    for group in verdict.get("groups") or [verdict]:
        if "jobs" in group:
            found.append(f"\n\n{some(group['jobs'])}", GREY)
        where = f" (on {group['host']})" if group["host"] else ""
        cause = "" if group["cause"] == "none" else f"{group['cause']}: "
        found.append("\n" * (1 + ("jobs" not in group)) + spelled(f"{cause}{group['summary']}{where}"))
        for one in group["evidence"]:
            place = one["source"] if one["line"] is None else f"{one['source']}:{one['line']}"
            found.append(f"\n  {spelled(place)}: ", GREY).append(spelled(one["text"]))
        if group["cause"] != "none" and group["fix"]:
            found.append("\nFix: ", "bold").append(spelled(group["fix"]))
    return Text.assemble(text, found)
