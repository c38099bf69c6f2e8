import csv
import os
import re
import sys
from argparse import Namespace
from collections.abc import Iterable
from typing import Any

from ...cluster import Cluster
from ...errors import FileError, UsageError
from ...jobs import Listing
from ...queue import manifest
from ...queue.manifest import Manifest
from ...queue.ranking import Column, cautions, direction, score
from ...report.reporter import page_from_hosts, page_of
from ...report.sheet import FIGURES, Query, Sheet
from ...report.values import ABSENT, exact, short
from .. import flags
from ..console import clear_status, note, print_json
from ..table import plural, print_table
from ..views import job_json, report_troubles, run_time, state_text

EXAMPLE = "ct results grid --where 'lr<0.01' --group-over seed"
API = None  # A folder needs neither a config nor a host.

_METRICS_IN_TABLE = 4
# What a spreadsheet would run. "-x" and "--flag" only look like it.
_FORMULA = re.compile(r"[\t\r]|\s*[=@]|\s*[+-].*[(|!]|\s*[+-][\d.]+[-+*/^&]", re.DOTALL)


def configure(parser: flags.Parser) -> None:
    parser.add_argument("id", metavar="ID", help="a sweep, or a folder that `ct fetch` filled, such as ./best")
    text = "only trials that meet it, such as 'lr<0.01' or state=failed; may be repeated"
    parser.flag("--where", action="append", default=[], metavar="CONDITION", help=text)
    text = "order by this parameter or metric, the lowest first; further ones break ties"
    parser.flag("--sort", action="append", default=[], metavar="NAME", help=text)
    parser.switch("--reverse", help="turn the order round")
    text = "the metric's mean and standard deviation over this parameter; may be repeated"
    parser.flag("--group-over", action="append", default=[], metavar="PARAM", help=text)
    parser.switch("--csv", help="print CSV, with every parameter and metric")
    parser.flag("--html", metavar="FILE", help="write a page with plots and failures, which works offline")


def run(args: Namespace) -> int:
    if args.csv and args.json:
        raise UsageError("choose --csv or --json, not both")
    form = "json" if args.json else "csv" if args.csv else "table"
    query = Query(args.where, args.sort, args.reverse, args.group_over)
    if args.html is not None:
        _check_destination(args.html)
    page, listing = "", Listing([], [], [])
    if manifest.is_folder(args.id):
        flags.note_unused(args, ("hosts", "slurm"), "a folder")
        record = manifest.read(args.id)
        sheet = Sheet.of([record], query)
        page = page_of(record, sheet) if args.html else ""
        listing = listing._replace(troubles=_gaps(record))
    else:
        with flags.connect(Cluster, args) as cluster:
            if args.html:
                page, sheet, listing = page_from_hosts(cluster, args.id, query)
            else:
                listing = cluster.work.list_jobs([args.id])
        record = Manifest.of(listing.targets[0])
        sheet = sheet if args.html else Sheet.of([record], query)
    if args.html:
        try:
            with open(args.html, "w", encoding="utf-8") as file:
                file.write(page)
        except OSError as error:
            raise FileError(args.html, None, f"cannot be written: {error.strerror}") from None
        note(f"wrote {args.html}, with {plural(len(sheet.trials), 'trial')}")
    if form != "table" or not args.html:
        _print(record, sheet, form, listing.unreachable)
    failed = sum(job.state == "failed" for job in record.jobs)
    if failed and form == "table" and listing.targets and not args.html:
        note(f"{failed:,} failed: `ct why {record.id}` tells why")
    return report_troubles(listing)


def _gaps(record: Manifest) -> list[str]:
    if going := sum(not job.has_ended for job in record.jobs):
        note(f"{going:,} had not ended when this was fetched. `ct fetch {record.id}` brings the folder up to date")
    unheard = record.total - len(record.jobs)
    verb, hosts = ("is", "its host") if unheard == 1 else ("are", "their hosts")
    return [f"{unheard:,} of the trials {verb} left out, since `ct fetch` did not hear {hosts}"] if unheard else []


def _check_destination(path: str) -> None:
    if not os.path.basename(path) or os.path.isdir(path):
        raise UsageError(f"--html takes a file's name, such as {os.path.join(path, 'report.html')}")
    stem, ending = os.path.splitext(path)
    if ending.lower() not in (".html", ".htm") and os.path.isfile(path) and os.path.getsize(path):
        raise UsageError(f"--html would overwrite {path}. Name another file, such as {stem}.html")


def show(listing: Listing, form: str) -> None:
    record = Manifest.of(listing.targets[0])
    _print(record, Sheet.of([record], Query()), form, listing.unreachable)


def _print(record: Manifest, sheet: Sheet, form: str, unreachable: list[str]) -> None:
    clear_status()
    name, warnings = record.metric, cautions(sheet.ranked)
    if unfinished := sum(group.unfinished for group in sheet.groups):
        text = f"the means take in {plural(unfinished, 'trial')} that did not succeed"
        warnings.append(f"{text}. --where state=succeeded leaves such trials out")
    if form == "json":
        groups = [
            {"params": group.params, "metric": sheet.metric, **group.figures(), "trials": group.trials}
            for group in sheet.groups
        ]
        trials = [job_json(job) for job in sheet.trials]
        head = {"sweep": record.sweep, "metric": name, "goal": record.goal}
        print_json({**head, "trials": trials, "groups": groups, "unreachable": unreachable, "warnings": warnings})
    elif form == "csv":
        csv.writer(sys.stdout).writerows(map(_cell, row) for row in _csv_rows(sheet))
    elif sheet.groups:
        _print_groups(sheet)
    elif sheet.trials:
        _print_trials(sheet, 1 if name else _METRICS_IN_TABLE)
    sys.stdout.flush()
    if form == "table" and sheet.trials and sheet.constant:
        note("the same in all: " + ", ".join(f"{key}={short(value)}" for key, value in sheet.constant.items()))
    if form != "json" and sheet.trials and (way := direction(sheet.metric if sheet.groups else name, record.goal)):
        note(way)
    for text in warnings:
        note(text)
    if sheet.total and not sheet.trials:
        note(f"no trial meets {' and '.join(sheet.query.where)}")
    has_succeeded = any(job.state == "succeeded" for job in sheet.trials)
    if name and has_succeeded and all(score(job, name) is None for job in record.jobs):
        note(f'no trial reported "{name}". Print {name}=0.25, wandb.log it, or append JSON lines to $CT_METRICS_FILE')


def _print_trials(sheet: Sheet, most_metrics: int) -> None:
    metrics = sheet.shown_metrics(most_metrics)
    rows = [
        [job.id, state_text(job), *(_number(job.metrics.get(key)) for key in metrics)]
        + [short(sheet.value(job, Column("param", key))) for key in sheet.varying]
        + [job.host or "", run_time(job)]
        for job in sheet.trials
    ]
    print_table(["ID", "STATE", *metrics, *sheet.varying, "HOST", "TIME"], rows)


def _print_groups(sheet: Sheet) -> None:
    keys = [key for key in sheet.varying if key not in sheet.over]
    rows = []
    for group in sheet.groups:
        mean, std, count, *apart = group.figures().values()
        params = [short(group.params.get(key, ABSENT)) for key in keys]
        rows.append([_number(mean), _number(std), str(count), *params, *(str(number or "") for number in apart)])
    print_table(
        [
            f"MEAN({sheet.metric})" if sheet.metric else "MEAN",
            "STD",
            "COUNT",
            *keys,
            "MISSING",
            "UNFINISHED",
            "DIVERGED",
        ],
        rows,
    )


def _csv_rows(sheet: Sheet) -> list[Iterable[Any]]:
    if not sheet.over:
        rows = ([sheet.value(job, column, None) for column in sheet.columns.values()] for job in sheet.trials)
        return [sheet.columns, *rows]
    keys = [key for key in sheet.params if key not in sheet.over]
    headings = [*FIGURES, *(f"param.{key}" if key in FIGURES else key for key in keys)]
    return [headings, *([*group.figures().values(), *map(group.params.get, keys)] for group in sheet.groups)]


def _number(value: Any) -> str:
    return "-" if value is None else short(value)


def _cell(value: Any) -> str:
    if isinstance(value, str) and _FORMULA.match(value):
        return "'" + value
    return "" if value is None else exact(value)
