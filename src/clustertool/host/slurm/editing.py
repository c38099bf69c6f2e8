"""Change tasks that Slurm has already, with scontrol: all of the changes, or none."""

import contextlib
import re
from typing import Dict, Iterator, List, Sequence

from ..state.records import Refusal
from ..system import heartbeat
from ..system.settings import Settings
from . import clients, formats
from .formats import Entry
from .orders import Order

# scontrol fails if one task of many has started or ended meanwhile.
_HARMLESS = re.compile(r"No error|already finished|no longer pending|Invalid job id")


class Editor:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._undoing: List[List[str]] = []
        self._by_name: Dict[str, List[Entry]] = {}
        self.look()

    def look(self) -> None:
        self._by_name = {}
        for entry in formats.entries(clients.call(self._settings, formats.ENTRIES)):
            self._by_name.setdefault(entry.name, []).append(entry)

    def waiting(self, order: Order) -> List[Entry]:
        """A task that is completing may have requeued itself."""
        return [one for one in self._by_name.get(order.name, []) if one.state in (*formats.WAITING, "COMPLETING")]

    def running(self, order: Order) -> List[Entry]:
        others = (*formats.WAITING, *formats.FINAL, "COMPLETING")
        return [one for one in self._by_name.get(order.name, []) if one.state not in others]

    def live(self, order: Order) -> List[Entry]:
        return self.waiting(order) + self.running(order)

    def update(self, tasks: str, field: str, new: object, old: object) -> None:
        self._do(["update", f"JobId={tasks}", f"{field}={new}"], ["update", f"JobId={tasks}", f"{field}={old}"])

    def update_each(self, entries: Sequence[Entry], field: str, new: object, olds: Sequence[object]) -> None:
        """`olds` are the entries' values now."""
        for old in (one for one in dict.fromkeys(olds) if one != new):
            self.update(named([entry for entry, own in zip(entries, olds) if own == old]), field, new, old)

    def hold(self, order: Order) -> None:
        """With `hold`, an operator's own would be an administrator's."""
        tasks = named([one for one in self.waiting(order) if one.priority])
        if tasks:
            self._do(["uhold", tasks], ["release", tasks])

    def release(self, order: Order) -> None:
        tasks = named([one for one in self.waiting(order) if formats.HELD.search(one.reason)])
        if tasks:
            self._do(["release", tasks], ["uhold", tasks])

    def undo(self) -> None:
        for words in reversed(self._undoing):
            with contextlib.suppress(Refusal):
                scontrol(self._settings, words)

    def _do(self, words: List[str], undoing: List[str]) -> None:
        self._undoing.append(undoing)  # A call that fails may have changed some tasks.
        scontrol(self._settings, words)


@contextlib.contextmanager
def editing(settings: Settings) -> Iterator[Editor]:
    editor = Editor(settings)
    try:
        yield editor
    except (Refusal, OSError):
        editor.undo()
        raise


def scontrol(settings: Settings, words: List[str]) -> None:
    heartbeat.beat()
    try:
        clients.call(settings, ["scontrol", *words], harmless=_HARMLESS)
    except clients.Declined as error:
        what = words[-1] if words[0] == "update" else f"`scontrol {words[0]}`"
        raise clients.Declined(f"Slurm refused {what} ({error})") from None


def named(entries: Sequence[Entry]) -> str:
    """Tasks of one order, as scontrol takes them. Empty for none."""
    array, is_array, _ = entries[0].id.partition("_") if entries else ("", "", "")
    return f"{array}_[{formats.ranges([int(one.id.partition('_')[2]) for one in entries])}]" if is_array else array
