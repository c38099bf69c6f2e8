"""One HTML file that needs no network. Users' text enters it only as JSON, which the scripts in web/ show as text."""

import html
import json
import time
from importlib import resources
from string import Template
from typing import Any

from ..errors import Error
from ..host.why.facts import Why
from ..queue.job import Job
from ..queue.manifest import Manifest
from ..queue.ranking import Column, best_first
from ..queue.work import EARLY
from .axes import axis
from .packing import Packed
from .sheet import Sheet
from .values import ABSENT, finite, short

MOST_DRAWN = 2000

_MOST_METRICS, _MOST_VALUES, _METRICS_AT_LEAST = 200, 25_000, 24
_SCRIPTS = ("text", "model", "conditions", "choice", "tables", "curves", "parallel", "summary", "main")
_STATE, _SECONDS, _NAME, _DIVERGED = (Column("job", key) for key in ("state", "seconds", "name", "diverged"))


def render(sheet: Sheet, records: list[Manifest], curves: Packed, failures: list[Why], notes: list[str]) -> str:
    name = ", ".join(dict.fromkeys(record.name for record in records))
    runs = [_run(record) for record in records]
    data = {"name": name, "runs": runs, "failures": failures, "notes": notes + _limits(sheet), **curves}
    folder = resources.files(__package__) / "web"
    return Template((folder / "page.html").read_text("utf-8")).substitute(
        title=html.escape("".join(filter(str.isprintable, name))),
        style=(folder / "page.css").read_text("utf-8"),
        # With no "<", nothing in it can end the script element, or start a comment.
        data=json.dumps(data | content(sheet), separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"),
        plotly=_plotly(),
        script="\n".join((folder / f"{part}.js").read_text("utf-8") for part in _SCRIPTS),
    )


def metrics_of(sheet: Sheet) -> list[str]:
    """Those that the page has room for: the one that ranks, those asked about, and the likeliest of the others."""
    names = [*filter(None, [sheet.metric]), *sheet.shown_metrics(0), *sheet.likely, *sheet.metrics]
    most = max(_METRICS_AT_LEAST, min(_MOST_METRICS, _MOST_VALUES // max(1, len(sheet.trials))))
    return list(dict.fromkeys(names))[:most]


def in_rank(sheet: Sheet) -> list[Job]:
    """The plots need an order, even where no metric was named and the table keeps the jobs' own."""
    return best_first(sheet.ranked, sheet.metric, sheet.goals.of(sheet.metric))


def _limits(sheet: Sheet) -> list[str]:
    notes = [f"The plots show the best {MOST_DRAWN:,} trials"] if len(sheet.ranked) > MOST_DRAWN else []
    if (kept := len(metrics_of(sheet))) < len(sheet.metrics):
        notes.append(f"The page has {kept} of the {len(sheet.metrics):,} metrics. `--metric NAME` brings in another")
    return notes


def _run(record: Manifest) -> dict[str, object]:
    facts = [{"project": job.project, "description": job.description, "env": job.env_names} for job in record.jobs[:1]]
    return {"id": record.id, "name": record.name, **(facts[0] if facts else {})}


def content(sheet: Sheet) -> dict[str, object]:
    """A cell is its text, or its text and the number to sort it by."""
    metrics = [Column("metric", key) for key in metrics_of(sheet)]
    params = [Column("param", key) for key in sheet.varying]
    headings = {_DIVERGED: "diverged"} | {column: heading for heading, column in sheet.columns.items()}
    columns = [*metrics, *params, *(column for column in headings if column.kind == "job")]
    ranked = in_rank(sheet)
    places = _places(ranked, sheet.metric)
    drawn = [job for job in ranked if job.id in places or job.has_ended][:MOST_DRAWN]
    axes = {column: _axis(sheet, column, drawn) for column in (*metrics, *params, _NAME) if drawn}
    rows = {job.id: row for row, job in enumerate(sheet.trials)}
    return {
        "made": time.strftime("%Y-%m-%d %H:%M %Z"),
        "metric": sheet.metric,
        "goal": sheet.goals.of(sheet.metric),
        "direction": sheet.metric and sheet.goals.direction(sheet.metric),
        "summary": sheet.summary,
        "where": list(sheet.query.where),
        "is_sorted": bool(sheet.query.sort or sheet.query.reverse),
        "total": sheet.total,
        "constant": [[key, short(value)] for key, value in sheet.constant.items()],
        "columns": [{"name": headings[one], **one._asdict(), "axis": axes.get(one)} for one in columns],
        "trials": [
            {"id": job.id, "place": places.get(job.id), "cells": [_cell(sheet, job, column) for column in columns]}
            for job in sheet.trials
        ],
        "ranked": [rows[job.id] for job in ranked],
        "drawn": [rows[job.id] for job in drawn],
        "over": sheet.over,
        "groups": _groups(sheet, rows),
    }


def _groups(sheet: Sheet, rows: dict[str, int]) -> list[dict[str, object]]:
    """`diverged` also counts the trials that --where left out."""
    settings = sheet.alike(sheet.jobs.values(), [key for key in sheet.params if key not in sheet.over])
    diverged: dict[str, int] = {}
    for jobs in settings:
        diverged |= dict.fromkeys((job.id for job in jobs), len([job for job in jobs if job.diverged]))
    return [
        {"rows": [rows[job_id] for job_id in group.trials], "diverged": diverged[group.trials[0]]}
        for group in sheet.groups
    ]


def _places(ranked: list[Job], metric: str | None) -> dict[str, int]:
    """From 1, and the same for ties. A trial that diverged or has no value has none."""
    values = {job.id: finite(job.metrics.get(metric or "")) for job in ranked}
    scored = [job for job in ranked if values[job.id] is not None and not job.diverged]
    ties: dict[tuple[bool, float | None], int] = {}
    return {
        job.id: ties.setdefault((job.state == "succeeded", values[job.id]), place)
        for place, job in enumerate(scored, 1)
    }


def _axis(sheet: Sheet, column: Column, jobs: list[Job]) -> dict[str, object]:
    values = [sheet.value(job, column) for job in jobs]
    if column.kind == "metric":
        values = [ABSENT if value is None else value for value in map(finite, values)]
    return axis(values, is_setting=column.kind != "metric")._asdict()


def _cell(sheet: Sheet, job: Job, column: Column) -> Any:
    value = EARLY if column == _STATE and job.stopped_early else sheet.value(job, column)
    found = None if column.kind == "job" and isinstance(value, str) else finite(value)  # An id may look like a number.
    if found is None:
        return short(value)
    return [f"{found:.3g}" if column == _SECONDS and found < 100 else short(value), found]


def _plotly() -> str:
    try:
        from plotly.offline import get_plotlyjs  # type: ignore[import-untyped,unused-ignore]
    except ImportError:
        raise Error("--html needs plotly. Run `pip install plotly`") from None
    return str(get_plotlyjs()).replace("</script", "<\\/script")
