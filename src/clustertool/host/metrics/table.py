"""A metrics.csv, as Lightning writes it: a heading, and a row for each report, in which most cells may be empty."""

import contextlib
import csv
import itertools
from typing import BinaryIO, Dict, Iterator, List, Optional, Tuple

from ..system import heartbeat
from .reports import BLOCK, Report, Source, counter, number, of_row

_LONGEST_LINE = 1 << 20


class Table(Source):
    def __init__(self, path: str, prefix: str, start: int) -> None:
        """The rows before `start` are left out."""
        super().__init__(path)
        self._prefix, self._start, self._heading = prefix, start, b""

    def new(self) -> Iterator[Report]:
        return (self._report(names, row) for names, rows in self._blocks() for row in rows)

    def unfinished(self) -> Iterator[Report]:
        """Python's csv ends each row with CRLF, so there the last cell of a row with no end may be half written."""
        names = self._names()
        with self._open() as file:
            file.seek(self._offset)
            for row in _rows([file.readline(_LONGEST_LINE)], len(names)) if names else []:
                yield self._report(names, row[:-1] if self._heading.endswith(b"\r\n") else row)

    def latest(self, limit: Optional[int]) -> Iterator[Report]:
        self._skip_to_tail(limit)
        for names, rows in self._blocks():
            cells = (next(filter(_is_number, reversed(column)), "") for column in zip(*rows))
            yield self._report(names, list(cells))
        yield from self.unfinished()

    def is_rewritten(self) -> bool:
        """For a new name, Lightning writes it all anew."""
        with contextlib.suppress(OSError), self._open() as file:
            return bool(self._heading) and (_heading(file) != self._heading or file.seek(0, 2) < self._offset)
        return True

    def _blocks(self) -> Iterator[Tuple[List[str], List[List[str]]]]:
        with self._open() as file:
            if not self._heading:
                self._heading = _heading(file)
                if max(self._offset, self._start) > file.tell():
                    file.seek(max(self._offset, self._start) - 1)
                    file.readline(_LONGEST_LINE)
                self._offset = file.tell() if self._heading else 0
            names = self._names()
            file.seek(self._offset)
            while names:
                heartbeat.beat()
                block = file.read(BLOCK) + file.readline(_LONGEST_LINE)
                end = block.rfind(b"\n") + 1
                if not end:
                    return
                self._offset = file.seek(self._offset + end)
                yield names, _rows(block[:end].splitlines(), len(names))

    def _names(self) -> List[str]:
        """With no counter, its rows may be classes or samples. Then the last one must not pass for the result."""
        names = [name.strip() for name in next(csv.reader([self._heading.decode("utf-8-sig", "replace")]), [])]
        if names and not any(map(counter, names)):
            self.remark = "ct did not read a metrics.csv, since it has no comma-separated column `step` or `epoch`"
            return []
        return names

    def _report(self, names: List[str], row: List[str]) -> Report:
        values: Dict[str, Optional[float]] = {name: _number(cell) for name, cell in zip(names, row) if name and cell}
        return of_row({name: value for name, value in values.items() if value is not None}, self._prefix)


def _heading(file: BinaryIO) -> bytes:
    lines = itertools.islice(iter(lambda: file.readline(_LONGEST_LINE), b""), 100)
    line = next((line for line in lines if line.strip(b"\xef\xbb\xbf \t\r\n")), b"")
    return line if line.endswith(b"\n") else b""


def _rows(lines: List[bytes], width: int) -> List[List[str]]:
    texts = (line.decode(errors="replace") for line in lines if b"\0" not in line)
    rows = (next(csv.reader([text]), []) if '"' in text else text.split(",") for text in texts)
    return [row for row in rows if len(row) == width]


def _is_number(cell: str) -> bool:
    return bool(cell) and _number(cell) is not None


def _number(cell: str) -> Optional[float]:
    return number(cell.rstrip("% \r"))
