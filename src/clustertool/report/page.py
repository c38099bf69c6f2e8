"""One HTML file that needs no network. Users' text enters it only as JSON, which page.js shows as text."""

import html
import json
import time
from collections import Counter
from importlib import resources
from string import Template
from typing import Any

from ..errors import Error
from ..host.why.facts import Why
from ..queue.job import Job
from ..queue.ranking import Column
from ..queue.work import EARLY
from .axes import axis
from .sheet import FIGURES, Sheet
from .values import ABSENT, finite, short

Curves = dict[int, list[list[float]]]

MOST_DRAWN = 2000
_MOST_METRICS = 8


def render(name: str, work_id: str, sheet: Sheet, curves: Curves, failures: list[Why], notes: list[str]) -> str:
    data = {"name": name, "id": work_id, "notes": notes, **content(sheet, curves, failures)}
    folder = resources.files(__package__)
    frame, style, script = (folder.joinpath(f"page.{kind}").read_text("utf-8") for kind in ("html", "css", "js"))
    return Template(frame).substitute(
        title=html.escape("".join(filter(str.isprintable, name))),
        style=style,
        # With no "<", nothing in it can end the script element, or start a comment.
        data=json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"),
        plotly=_plotly(),
        script=script,
    )


def content(sheet: Sheet, curves: Curves, failures: list[Why]) -> dict[str, object]:
    """A cell is its text, or its text and the number to sort it by."""
    metric = Column("metric", sheet.metric or "")
    metrics = dict.fromkeys([*filter(None, [sheet.metric]), *sheet.shown_metrics(_MOST_METRICS)])
    columns = [*(Column("metric", key) for key in metrics), *(Column("param", key) for key in sheet.varying)]
    headings = {column: heading for heading, column in sheet.columns.items()}
    scored = [job for job in sheet.ranked if finite(sheet.value(job, metric)) is not None]
    if sheet.goal is None:
        scored.sort(key=lambda job: finite(sheet.value(job, metric)) or 0)
    ties: dict[tuple[bool, Any], int] = {}
    places = {
        job.number: ties.setdefault((job.state == "succeeded", sheet.value(job, metric)), place)
        for place, job in enumerate(scored, 1)
    }
    drawn = [job for job in sheet.ranked if job.number in places or job.has_ended][:MOST_DRAWN]
    axes = [axis(key, [sheet.value(job, Column("param", key)) for job in drawn]) for key in sheet.varying]
    if scored:
        scores = [finite(sheet.value(job, metric)) for job in drawn]
        axes.append(axis(metric.key, [ABSENT if value is None else value for value in scores]))
    rows = {job.number: row for row, job in enumerate(sheet.trials)}
    return {
        "made": time.strftime("%Y-%m-%d %H:%M %Z"),
        "metric": sheet.metric,
        "goal": sheet.goal,
        "where": list(sheet.query.where),
        "total": sheet.total,
        "states": list(Counter(map(_state, sheet.ranked)).items()),
        "constant": [[key, short(value)] for key, value in sheet.constant.items()],
        "headings": ["id", "state", *(headings[column] for column in columns), "host", "seconds"],
        "param_columns": list(range(2 + len(metrics), 2 + len(columns))),
        "trials": [
            {
                "id": job.id,
                "place": places.get(job.number),
                "cells": [
                    [job.id, job.number],
                    _state(job),
                    *(_cell(sheet.value(job, column)) for column in columns),
                    job.host or "-",
                    _cell(ABSENT if job.seconds is None else round(job.seconds)),
                ],
                "curve": [[step, float(f"{value:.6g}")] for step, value in curves.get(job.number, [])],
            }
            for job in sheet.trials
        ],
        "drawn": [rows[job.number] for job in drawn],
        "axes": [one._asdict() for one in axes] if drawn else [],
        "groups": _groups(sheet) if sheet.over else None,
        "failures": failures,
    }


def _groups(sheet: Sheet) -> dict[str, object]:
    keys = [key for key in sheet.varying if key not in sheet.over]
    rows = [
        [_cell(group.params.get(key, ABSENT)) for key in keys]
        + [_cell(ABSENT if value is None else value) for value in group.figures().values()]
        for group in sheet.groups
    ]
    return {"over": sheet.over, "headings": [*keys, *FIGURES], "rows": rows}


def _state(job: Job) -> str:
    return EARLY if job.stopped_early else job.state


def _cell(value: Any) -> Any:
    found = finite(value)
    return short(value) if found is None else [short(value), found]


def _plotly() -> str:
    try:
        from plotly.offline import get_plotlyjs  # type: ignore[import-untyped,unused-ignore]
    except ImportError:
        raise Error("--html needs plotly. Run `pip install plotly`") from None
    return str(get_plotlyjs()).replace("</script", "<\\/script")
