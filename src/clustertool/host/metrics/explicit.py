"""What a job reports on purpose: the rows of its metrics file, and of W&B's run file."""

import json
from typing import Dict, Iterator, Optional

from ..state.schema import Values
from ..system import heartbeat
from .reports import BLOCK, Report, Source, flat, of_row

_RUN_FILE_BYTES = 4 << 20  # It is slow to read, and holds the job's output too.
_SUMMARY, _STEP, _DEFINED = "_is_summary", "_at_step", "_defined"  # The probe's marks on a row.
_parse = json.JSONDecoder().decode


class MetricsFile(Source):
    def __init__(self, path: str) -> None:
        super().__init__(path)
        self.summaries: Dict[str, str] = {}  # As in an `End`.

    def new(self) -> Iterator[Report]:
        return map(_report, self._rows(is_whole=True))

    def unfinished(self) -> Iterator[Report]:
        return map(_report, self._rows(is_whole=False))

    def latest(self, limit: Optional[int]) -> Iterator[Report]:
        """Rows are merged, since there may be millions."""
        self._skip_to_tail(limit)
        merged: Values = {}
        for row in self._rows(is_whole=False):
            merged.update(row)
            if len(merged) > 1000:
                yield _report(merged)
                merged = {}
        yield _report(merged)

    def _rows(self, is_whole: bool) -> Iterator[Values]:
        with self._open() as file:
            file.seek(self._offset)
            for lines in iter(lambda: file.readlines(BLOCK), []):
                heartbeat.beat()
                for line in lines:
                    if is_whole:
                        if not line.endswith(b"\n"):
                            return
                        self._offset += len(line)
                    try:
                        row = _parse(line.decode(errors="replace").lstrip("\ufeff"))
                        if isinstance(row, dict):
                            self._define(row.pop(_DEFINED, None))
                            yield flat(row)
                    except (ValueError, RecursionError):
                        continue  # Cut short by a kill, or still being written.

    def _define(self, defined: object) -> None:
        if isinstance(defined, dict) and len(self.summaries) < 200:
            self.summaries.update({name: how for name, how in defined.items() if how in ("min", "max")})


class RunFile(Source):
    """The probe sees no run of `python -I`, and nothing that comes by way of TensorBoard."""

    def new(self) -> Iterator[Report]:
        from ..wandb import runfile

        with self._open() as file:
            for end, row, is_summary in runfile.rows(file, self._offset):
                self._offset = end
                yield of_row(flat(row), is_summary=is_summary)

    def latest(self, limit: Optional[int]) -> Iterator[Report]:
        return super().latest(min(limit or _RUN_FILE_BYTES, _RUN_FILE_BYTES))


def _report(row: Values) -> Report:
    step, is_summary = row.pop(_STEP, None), bool(row.pop(_SUMMARY, False))
    return of_row(row, "", step, is_summary)
