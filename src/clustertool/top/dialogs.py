"""The question before a stop, the forms for changes, and the answer to why."""

from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Footer, Input, Static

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


class Form(ModalScreen[list[str] | None]):
    """Its answer has each field's text, or is None if nothing was entered."""

    DEFAULT_CSS = """
    Form { align: center middle; }
    Form VerticalScroll { width: 90%; max-width: 90; height: auto; max-height: 100%; padding: 1 2;
                          border: round $accent; background: $surface; }
    Form Horizontal { height: 1; margin-top: 1; }
    Form Horizontal Static { width: 18; }
    Form Input { width: 1fr; background: $panel; }
    """
    AUTO_FOCUS = "Input"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "apply", "Apply", priority=True),
        Binding("down", "app.focus_next", "Field", key_display="↑↓", priority=True),
        Binding("up", "app.focus_previous", show=False, priority=True),
        Binding("escape", "dismiss", "Back"),
    ]

    def __init__(self, title: str, fields: dict[str, str]) -> None:
        """`fields` has labels, and the hints that stand in them while they are empty."""
        super().__init__()
        self._title, self._fields = title, fields

    def compose(self) -> ComposeResult:
        with VerticalScroll(can_focus=False):
            yield Static(Text(spelled(self._title)))
            for label, hint in self._fields.items():
                yield Horizontal(Static(Text(label)), Input(placeholder=spelled(hint), compact=True))
        yield Footer()

    def action_apply(self) -> None:
        texts = [field.value.strip() for field in self.query(Input)]
        self.dismiss(texts if any(texts) else None)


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
