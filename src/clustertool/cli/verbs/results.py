import csv
import os
import re
import sys
from argparse import Namespace
from typing import Any

from ...cluster import Cluster
from ...errors import FileError, UsageError
from ...jobs import Listing
from ...queue.manifest import Manifest
from ...queue.ranking import GOALS, Column
from ...report import gather, paper, remarks, rows
from ...report.query import SUMMARIES, Query
from ...report.sheet import Sheet
from ...report.values import ABSENT, exact, short
from .. import flags
from ..console import clear_status, note, print_json
from ..table import plural, print_table
from ..views import job_json, report_troubles, run_time, state_text

EXAMPLE = "ct results grid baseline --metric val_acc --goal max --group-over seed --markdown"
API = None  # A folder needs neither a config nor a host.

_FORMS = ("json", "csv", *paper.FORMS)
_METRICS_IN_TABLE = 4
# What a spreadsheet would run. "-x" and "--flag" only look like it.
_FORMULA = re.compile(r"[\t\r]|\s*[=@]|\s*[+-].*[(|!]|\s*[+-][\d.]+[-+*/^&]", re.DOTALL)


def configure(parser: flags.Parser) -> None:
    text = "sweeps, single jobs, or folders that `ct fetch` filled, such as ./best"
    parser.add_argument("ids", metavar="ID", nargs="+", help=text)
    text = "a column, in place of the sweep's metric; may be repeated, and the first ranks"
    parser.flag("--metric", action="append", default=[], metavar="NAME", help=text)
    text = "whether lower or higher is better; further ones go with further metrics"
    parser.flag("--goal", action="append", default=[], choices=GOALS, metavar="min|max", help=text)
    text = "take each metric's last value, as by default, or its best"
    parser.flag("--summary", choices=SUMMARIES, metavar="last|best", help=text)
    text = "only trials that meet it, such as 'lr<0.01' or state=failed; may be repeated"
    parser.flag("--where", action="append", default=[], metavar="CONDITION", help=text)
    text = "order by this parameter or metric, the lowest first; further ones break ties"
    parser.flag("--sort", action="append", default=[], metavar="NAME", help=text)
    parser.switch("--reverse", help="turn the order round")
    text = "the metric's mean and standard deviation over this parameter; may be repeated"
    parser.flag("--group-over", action="append", default=[], metavar="PARAM", help=text)
    parser.switch("--csv", help="print CSV, with every parameter and metric")
    parser.switch("--markdown", help="print a table for a paper, with the best in bold")
    parser.switch("--latex", help="print the same in LaTeX")
    parser.flag("--html", metavar="FILE", help="write a page with plots and failures, which works offline")


def run(args: Namespace) -> int:
    form, *others = [one for one in _FORMS if getattr(args, one)] or ["table"]
    if others:
        raise UsageError(f"choose --{others[0]} or --{form}, not both")
    query = Query(args.where, args.sort, args.reverse, args.group_over, args.metric, args.goal, args.summary)
    if args.html is not None:
        _check_destination(args.html)
    if all(map(gather.is_folder, args.ids)):
        flags.note_unused(args, ("hosts", "slurm"), "a folder")
        return _present(gather.gather(args.ids, query, None), form, args.html)
    with flags.connect(Cluster, args) as cluster:
        return _present(gather.gather(args.ids, query, (cluster.fleet, cluster.work)), form, args.html)


def show(listing: Listing, form: str) -> None:
    _print(Sheet.of([Manifest.of(listing.targets[0])], Query()), form, listing.unreachable)


def _present(found: gather.Gathered, form: str, html: str | None) -> int:
    sheet, listing = found.sheet, found.listing
    for record in found.fetched:
        if going := sum(not job.has_ended for job in record.jobs):
            note(f"{going:,} had not ended when this was fetched. `ct fetch {record.id}` brings the folder up to date")
    if html:
        listing = _write_page(found, html)
    if form != "table" or not html:
        _print(sheet, form, listing.unreachable)
    if form == "table" and not html:
        for text in remarks.origins(sheet):
            note(text)
        for target in listing.targets:
            if failed := target.counts()["failed"]:
                note(f"{failed:,} failed: `ct why {target.id}` tells why")
    return report_troubles(listing)


def _write_page(found: gather.Gathered, path: str) -> Listing:
    """Returns the listing with the hosts that failed meanwhile."""
    from ...report import reporter

    sheet, survey, listing = found.sheet, found.survey, found.listing
    page = reporter.page(sheet, list(sheet.records), survey, listing.targets)
    try:
        with open(path, "w", encoding="utf-8") as file:
            file.write(page)
    except OSError as error:
        raise FileError(path, None, f"cannot be written: {error.strerror}") from None
    note(f"wrote {path}, with {plural(len(sheet.trials), 'trial')}")
    late = [*map(str, survey.errors.values()), *survey.problems] if survey else []
    return listing._replace(troubles=list(dict.fromkeys(listing.troubles + late)))


def _check_destination(path: str) -> None:
    if not os.path.basename(path) or os.path.isdir(path):
        raise UsageError(f"--html takes a file's name, such as {os.path.join(path, 'report.html')}")
    stem, ending = os.path.splitext(path)
    if ending.lower() not in (".html", ".htm") and os.path.isfile(path) and os.path.getsize(path):
        raise UsageError(f"--html would overwrite {path}. Name another file, such as {stem}.html")


def _print(sheet: Sheet, form: str, unreachable: list[str]) -> None:
    clear_status()
    warnings, before = remarks.cautions(sheet), remarks.directions(sheet, [])
    metrics = sheet.shown_metrics(1 if sheet.named or sheet.over else _METRICS_IN_TABLE)
    if form in paper.FORMS:
        metrics = paper.metrics(sheet)
    if form in paper.FORMS or sheet.summary == "best":
        before = remarks.directions(sheet, metrics)
    if form == "json":
        print_json(_json(sheet) | {"unreachable": unreachable, "warnings": warnings})
        before = before if sheet.goals.is_guessed(sheet.metric or "") else []
    elif form == "csv":
        csv.writer(sys.stdout).writerows(map(_cell, row) for row in rows.table(sheet))
    elif form in paper.FORMS and sheet.trials:
        sys.stdout.write(paper.table(sheet, form))
        if "seed" in sheet.varying and not sheet.over:
            before.append("this has a row for each trial. --group-over seed gives the mean and deviation")
    elif sheet.groups:
        _print_groups(sheet)
    elif sheet.trials:
        _print_trials(sheet, metrics)
    sys.stdout.flush()
    constants = [] if form in ("json", "csv") else remarks.constants(sheet)
    for text in [*constants, *(before if sheet.trials else []), *warnings, *remarks.hints(sheet, metrics)]:
        note(text)


def _json(sheet: Sheet) -> dict[str, object]:
    groups = [
        {"params": group.params, "metric": sheet.metric, **group.figures(), "trials": group.trials}
        | {"metrics": {name: one.figures() for name, one in sheet.further(group).items()}}
        for group in sheet.groups
    ]
    works = list(dict.fromkeys(record.sweep for record in sheet.records))
    is_chosen = sheet.named or sheet.query.goals or sheet.summary == "best"
    return {
        "sweep": None if works[1:] else works[0],
        "ids": [record.id for record in sheet.records],
        "metric": sheet.metric if is_chosen else None,
        "goal": sheet.goal if is_chosen else None,
        "summary": sheet.summary,
        "diverged": sum(job.diverged for job in sheet.trials),
        "trials": [job_json(job) for job in sheet.trials],
        "groups": groups,
    }


def _print_trials(sheet: Sheet, metrics: list[str]) -> None:
    has_names = Column("job", "name") in sheet.columns.values()
    lines = [
        [job.id, job.name * has_names, state_text(job) + ", diverged" * job.diverged]
        + [_number(job.metrics.get(key)) for key in metrics]
        + [short(sheet.value(job, Column("param", key))) for key in sheet.varying]
        + [job.host or "", run_time(job)]
        for job in sheet.trials
    ]
    print_table(["ID", "NAME", "STATE", *metrics, *sheet.varying, "HOST", "TIME"], lines)


def _print_groups(sheet: Sheet) -> None:
    keys = [key for key in sheet.varying if key not in sheet.over]
    others = [sheet.further(group) for group in sheet.groups]
    further = [
        (name, figure)
        for name in sheet.named[1:]
        for figure in ("mean", "std", "count")
        if figure != "count"
        or any(len(one[name].values) != len(group.values) for one, group in zip(others, sheet.groups, strict=True))
    ]
    lines = []
    for group, other in zip(sheet.groups, others, strict=True):
        mean, std, count, *apart = group.figures().values()
        figures = {name: one.figures() for name, one in other.items()}
        lines.append(
            [_number(mean), _number(std), str(count), *(_number(figures[name][figure]) for name, figure in further)]
            + [short(group.params.get(key, ABSENT)) for key in keys]
            + [str(number or "") for number in apart]
        )
    first = f"MEAN({sheet.metric})" if sheet.metric else "MEAN"
    headings = [first, "STD", "COUNT", *(f"{figure.upper()}({name})" for name, figure in further), *keys]
    print_table([*headings, "MISSING", "UNFINISHED", "DIVERGED"], lines)


def _number(value: Any) -> str:
    return "-" if value is None else short(value)


def _cell(value: Any) -> str:
    if isinstance(value, str) and _FORMULA.match(value):
        return "'" + value
    return "" if value is None else exact(value)
