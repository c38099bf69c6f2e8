"""What a job or sweep was and what came of it, in a form that needs no host. docs/files.md describes the file."""

import glob
import json
import math
import os
import shlex
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from ..config import secrets
from ..errors import FileError, UsageError
from ..host.files.drafts import Drafts
from ..host.state import plan
from ..host.state.codes import Cause, State
from ..host.state.schema import FromHost, Git, Values
from ..host.system import shapes
from ..host.system.shapes import Annotated, Dict, List, TypedDict
from . import ranking
from .curves import Summarised
from .job import Job
from .work import Target

FORMAT = 1
NAME, TABLE = "ct-manifest.json", "ct-results.txt"

Curves = dict[str, list[list[float]]]  # By metric: pairs of a step and its value.

_NOT_FINITE = "$float"


class _StoredJob(TypedDict):
    """The fields of a `Job`."""

    id: str
    name: str
    sweep: str | None
    number: int
    host: str | None
    state: State
    exit_code: int | None
    reason: str | None
    gpus: List[int]
    attempt: int
    command: str
    params: Values
    metrics: Values
    submitted_at: float
    started_at: float | None
    ended_at: float | None
    git: Git | None
    node: str | None
    slurm_id: str | None
    stopped_early: bool
    hosts: List[str]
    ranks: int
    cause: Cause | None
    warnings: Annotated[List[str], list]
    from_host: Annotated[FromHost | None, None]
    diverged: Annotated[bool, False]
    code: Annotated[str | None, None]
    project: Annotated[str | None, None]
    description: Annotated[str | None, None]
    env_names: Annotated[List[str], list]
    priority: Annotated[int, 0]
    paused: Annotated[bool, False]
    place: Annotated[int | None, None]
    stalled: Annotated[bool, False]
    alerts: Annotated[List[str], list]


class Extremes(TypedDict):
    """Of each metric of a job, over all its reports."""

    min: Values
    max: Values


class _Versioned(TypedDict):
    format: int


class _StoredManifest(_Versioned):
    """The fields of a `Manifest`."""

    id: str
    sweep: str
    name: str
    total: int
    metric: str | None
    goal: str | None
    parameters: List[str]
    jobs: List[_StoredJob]
    env: Dict[str, str | None]
    curves: Dict[str, Dict[str, List[Any]]]  # There may be millions of points, so those are not checked.
    summaries: Annotated[Dict[str, str], dict]
    arguments: Annotated[Dict[str, str], dict]
    extremes: Annotated[Dict[str, Extremes], dict]


class Manifest(NamedTuple):
    """`total` is how many jobs there are, heard of or not. `env` has only the values that are plain numbers.

    `summaries` are what the program told `define_metric`. By a job's id there are `curves`, the `arguments` that a
    retry added, and `extremes` once its files have been read.
    """

    id: str
    sweep: str
    name: str
    total: int
    metric: str | None
    goal: str | None
    parameters: list[str]
    jobs: list[Job]
    env: Mapping[str, str | None] = {}
    curves: Mapping[str, Curves] = {}
    summaries: Mapping[str, str] = {}
    arguments: Mapping[str, str] = {}
    extremes: Mapping[str, Extremes] = {}

    @classmethod
    def of(cls, target: Target) -> "Manifest":
        space = target.work.request["space"]
        parameters = [".".join(parameter["path"]) for parameter in space["parameters"]] if space else []
        total = len(target.numbers) if target.numbers else target.work.count
        jobs = target.jobs()
        rows = {job.id: target.work.locate(job.number)[1] for job in jobs}
        added = {key: row.get("changes", {}).get("arguments") for key, row in rows.items()}
        return cls(target.id, target.work.id, target.name, total, *target.metric, parameters, jobs)._replace(
            summaries={name: way for row in rows.values() for name, way in row.get("summaries", {}).items()},
            arguments={key: shlex.join(words) for key, words in added.items() if words},
        )

    def completed(self, read: Mapping[int, Summarised], only: str | None = None) -> "Manifest":
        """With what the files of some jobs hold, by their numbers. A value that was recorded at a job's end stays."""
        jobs, summaries, extremes = [], dict(self.summaries), dict(self.extremes)
        for job in self.jobs:
            if found := read.get(job.number):
                last, low, high = (_part(one, only) for one in (found["last"], found["min"], found["max"]))
                metrics = job.metrics | last | (job.metrics if job.has_ended else {})
                warnings = list(dict.fromkeys([*job.warnings, *found["warnings"]]))
                has_diverged = job.has_ended and plan.has_diverged(metrics, self.metric)
                job = job._replace(metrics=metrics, warnings=warnings, diverged=has_diverged)
                summaries |= found["summaries"]
                known = (extremes.get(job.id) if only else None) or Extremes(min={}, max={})
                extremes[job.id] = Extremes(min=known["min"] | low, max=known["max"] | high)
            jobs.append(job)
        return self._replace(jobs=jobs, summaries=summaries, extremes=extremes)


def _part(values: Values, only: str | None) -> Values:
    return {name: one for name, one in values.items() if only in (None, name)}


def is_folder(word: str) -> bool:
    """Whether a word that stands for results means a folder. Work may have a "/" in its name, too."""
    return word in (".", "..") or ("/" in word and (os.path.exists(word) or word[0] in "./" or word[-1] == "/"))


def left_out(count: int, whose: str = "the trials") -> str:
    if count == 1:
        return f"1 of {whose} is left out, since its host was not heard"
    return f"{count:,} of {whose} are left out, since their hosts were not heard"


def read(folder: str) -> Manifest:
    path = folder if os.path.basename(folder) == NAME else os.path.join(folder, NAME)
    if not os.path.isfile(path):
        inner = [os.path.dirname(one) for one in sorted(glob.glob(os.path.join(glob.escape(folder), "*", NAME)))]
        advice = f", such as {inner[0]}" if inner else ", or fetch into it again"
        raise UsageError(f"{folder} has no {NAME}. Name a folder that `ct fetch` filled{advice}")
    try:
        with open(path, "rb") as file:
            record = json.load(file, object_hook=lambda one: float(one[_NOT_FINITE]) if _NOT_FINITE in one else one)
        if shapes.check(_Versioned, record)["format"] > FORMAT:
            raise FileError(path, None, "a later release of ct wrote it. Upgrade ct to read it")
        stored = shapes.check(_StoredManifest, record)
    except (ValueError, TypeError, RecursionError, shapes.Misshapen) as error:
        cause = "it is no JSON object" if isinstance(error, shapes.Misshapen) and not error.place else error
        raise FileError(path, None, f"it is damaged ({cause}). `ct fetch` writes it anew") from None
    jobs = [Job._make(map(job.get, Job._fields)) for job in stored["jobs"]]
    jobs = [job._replace(diverged=job.has_ended and plan.has_diverged(job.metrics, stored["metric"])) for job in jobs]
    return Manifest._make(map(stored.get, Manifest._fields))._replace(jobs=jobs)


def write(folder: str, manifest: Manifest, known_secrets: list[str]) -> None:
    jobs = [Job(**_map(job._asdict(), lambda key, value: _hidden(key, value, known_secrets))) for job in manifest.jobs]
    arguments = {key: secrets.hide(text, known_secrets) for key, text in manifest.arguments.items()}
    manifest = manifest._replace(jobs=jobs, arguments=arguments)
    head = {"format": FORMAT, **manifest._asdict()}
    del head["jobs"], head["curves"], head["extremes"]
    # One line for each job and each job's curves, for grep and diff.
    lines = [json.dumps(head)[:-1] + ', "jobs": [']
    lines += [",\n".join(json.dumps(_map(job._asdict(), _as_json)) for job in jobs), '], "extremes": {']
    lines += [",\n".join(json.dumps({key: _map(one, _as_json)})[1:-1] for key, one in manifest.extremes.items())]
    lines += ['}, "curves": {']
    lines += [",\n".join(_curves_line(key, one) for key, one in manifest.curves.items()), "}}"]
    for name, text in {NAME: lines, TABLE: _table(manifest)}.items():
        drafts, path = Drafts(), os.path.join(folder, name)
        try:
            drafts.begin(path)
            drafts.write(memoryview("".join(line + "\n" for line in text).encode(errors="backslashreplace")))
            drafts.close(os.stat(folder).st_mode & 0o644, is_durable=True)
            drafts.move(path)
        finally:
            drafts.abandon()


def _curves_line(job_id: str, curves: Curves) -> str:
    try:
        return json.dumps({job_id: curves}, allow_nan=False)[1:-1]
    except ValueError:
        return json.dumps({job_id: _map(curves, _as_json)})[1:-1]


def _map(value: Any, change: Callable[[str, Any], Any], key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _map(one, change, name) for name, one in value.items()}
    return [_map(one, change, key) for one in value] if isinstance(value, list) else change(key, value)


def _hidden(key: str, value: Any, known: list[str]) -> Any:
    if not isinstance(value, str):
        return value
    return secrets.HIDDEN if secrets.is_secret(key, value) else secrets.hide(value, known)


def _as_json(_: str, value: Any) -> Any:
    return {_NOT_FINITE: str(value)} if isinstance(value, float) and not math.isfinite(value) else value


def _table(manifest: Manifest) -> Iterator[str]:
    jobs = ranking.best_first(manifest.jobs, manifest.metric, manifest.goal)
    yield _cell(f"{manifest.name} ({manifest.id})")
    for job in jobs[:1]:
        commit, is_dirty = (job.git["commit"], job.git["dirty"]) if job.git else (None, False)
        yield "submitted: " + time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(job.submitted_at))
        yield f"commit: {commit or 'none'}" + ", with changes that were not committed" * is_dirty
    yield from map(_cell, [*filter(None, [ranking.direction(manifest.metric, manifest.goal)]), *ranking.cautions(jobs)])
    if len(jobs) < manifest.total:
        yield left_out(manifest.total - len(jobs), "its jobs")
    rows = [
        row | {"  command": job.command} for row, job in zip(ranking.rows(jobs, manifest.metric), jobs, strict=True)
    ]
    lines = [[_cell(one).strip() for one in line] for line in [*rows[:1], *(row.values() for row in rows)]]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    yield ""
    yield from ("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def _cell(value: Any) -> str:
    text = "-" if value is None else str(value)
    return "".join(one if one.isprintable() else ascii(one)[1:-1] for one in text)
