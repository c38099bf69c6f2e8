"""A table for a paper, in Markdown or LaTeX: mean ± deviation, the best in bold, a note where a mean is not whole."""

import math
import re
from collections.abc import Callable
from typing import NamedTuple

from .sheet import Group, Sheet
from .values import ABSENT, short

MOST_METRICS = 4

_DIGITS = 4
_MOST_DECIMALS = 7
_IN_LATEX = {
    **{mark: "\\" + mark for mark in "&%$#_{}"},
    **{mark: f"{{{mark}}}" for mark in "[]*"},  # After \\, they would be its argument.
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", '"': r"\texttt{\char34}", "`": r"\textasciigrave{}"},
}


class _Style(NamedTuple):
    text: Callable[[str], str]
    number: Callable[[str], str]
    bold: str
    plus_minus: str
    arrows: dict[str | None, str]


def _in_markdown(text: str) -> str:
    """An underscore inside a word marks nothing."""
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def _in_latex(text: str) -> str:
    return re.sub(r"-(?=-)", "-{}", "".join(_IN_LATEX.get(letter, letter) for letter in text))


def _latex_number(text: str) -> str:
    return re.sub(r"e\+?(-?)0*(\d+)", r"$\\times 10^{\1\2}$", re.sub(r"^-", "$-$", text))


_STYLES = {
    "markdown": _Style(_in_markdown, str, "**{}**", " ± ", {"minimize": " ↓", "maximize": " ↑"}),
    "latex": _Style(
        _in_latex,
        _latex_number,
        r"\textbf{{{}}}",
        r" $\pm$ ",
        {"minimize": r" $\downarrow$", "maximize": r" $\uparrow$"},
    ),
}
FORMS = tuple(_STYLES)


def metrics(sheet: Sheet) -> list[str]:
    """The named ones, or else those that look like results."""
    likely = [name for name in sheet.likely if sheet.goals.of(name)] or sheet.likely
    return sheet.named or likely[:MOST_METRICS]


def table(sheet: Sheet, form: str) -> str:
    style = _STYLES[form]

    def text(value: object) -> str:
        return style.text("".join(one if one.isprintable() else ascii(one)[1:-1] for one in short(value)))

    rows = (
        sheet.groups
        if sheet.over
        else [sheet.group_of([job.id], sheet.metric, sheet.params_of(job)) for job in sheet.trials]
    )
    keys = [key for key in sheet.varying if key not in sheet.over]
    left = [[text(key), *(text(row.params.get(key, ABSENT)) for row in rows)] for key in keys]
    jobs = [] if sheet.over else sheet.trials
    names = [["run", *(text(job.name) for job in jobs)]] * (len({job.name for job in jobs}) > 1)
    for column in [*names, ["id", *(text(job.id) for job in jobs)]]:
        if len(set(zip(*(one[1:] for one in left), strict=True))) < len(jobs):  # Some rows would look alike.
            left.insert(0, column)
    right = []
    for name in metrics(sheet):
        goal = sheet.goals.of(name)
        heading = text(f"best {name}" if goal and sheet.summary == "best" else name) + style.arrows.get(goal, "")
        right.append([heading, *_cells(rows, [sheet.group_of(row.trials, name, {}) for row in rows], goal, style)])
    right += [["n", *(str(len(row.values)) for row in rows)]] * bool(sheet.over)
    notes = [text(_note(sheet, row)) for row in rows]
    last = [["note", *notes]] * any(notes)
    sides = "l" * len(left) + "r" * len(right) + "l" * len(last)
    columns = [[cell.ljust(max(3, *map(len, column))) for cell in column] for column in [*left, *right, *last]]
    head, *body = zip(*columns, strict=True)
    if form == "markdown":
        rule = [
            ("-" * len(cell) if side == "l" else ":".rjust(len(cell), "-"))
            for cell, side in zip(head, sides, strict=True)
        ]
        return "".join(f"| {' | '.join(line)} |\n" for line in [head, rule, *body])
    first, *rest = (" & ".join(line) + r" \\" for line in [head, *body])
    lines = [r"% Needs \usepackage{booktabs}", rf"\begin{{tabular}}{{{sides}}}", r"\toprule", first, r"\midrule", *rest]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def _cells(rows: list[Group], groups: list[Group], goal: str | None, style: _Style) -> list[str]:
    """One metric's. Only a mean of all its trials, each finished and not diverged, can be the best."""
    figures = [(one["mean"], one["std"]) for one in (group.figures() for group in groups)]
    spell = _speller(figures)
    whole = [
        None if group.diverged or group.unfinished or group.missing else mean
        for group, (mean, _) in zip(groups, figures, strict=True)
    ]
    pick = max if goal == "maximize" else min
    best = pick((mean for mean in whole if mean is not None), default=None) if goal else None
    cells = []
    for row, group, pair, mean in zip(rows, groups, figures, whole, strict=True):
        cell = style.plus_minus.join(style.number(spell(one)) for one in pair if one is not None) or "-"
        cell = style.bold.format(cell) if mean is not None and best is not None and spell(mean) == spell(best) else cell
        is_odd = len(row.trials) > 1 and group.values and len(group.values) != len(row.values)
        cells.append(f"{cell} (n={len(group.values)})" if is_odd else cell)
    return cells


def _speller(figures: list[tuple[float | None, float | None]]) -> Callable[[float], str]:
    """A column has the same decimals throughout: four digits of its middle mean, and none of its figures reads as 0."""
    sizes = sorted(abs(mean) for mean, _ in figures if mean) or [1.0]
    every = [abs(one) for pair in figures for one in pair if one]
    decimals = max(0, _DIGITS - 1 - _power(sizes[(len(sizes) - 1) // 2]))
    if decimals > _MOST_DECIMALS:
        return lambda value: f"{value:.{_DIGITS - 1}e}" if value else "0"
    decimals = min(max([decimals, *(-_power(one) for one in every)]), decimals + 2)
    decimals *= not all(one.is_integer() for one in every)
    return lambda value: (
        f"{value:.{decimals}f}" if not value or 10**-decimals / 2 < abs(value) < 1e9 else f"{value:.2e}"
    )


def _power(value: float) -> int:
    return math.floor(math.log10(value))


def _note(sheet: Sheet, row: Group) -> str:
    jobs = [sheet.jobs[one] for one in row.trials]
    added = [record.arguments[job.id] for record in sheet.records for job in jobs if job.id in record.arguments]
    counts = {f"retried with {text}": added.count(text) for text in added}
    if not sheet.over:
        [job] = jobs
        state = "diverged" if job.diverged else "stopped early" if job.stopped_early else job.state
        return ", ".join([state] * (state != "succeeded") + list(counts))
    calm = sheet.group_of([job.id for job in jobs if not job.diverged], sheet.metric, {})
    counts = {"diverged": row.diverged, "unfinished": calm.unfinished, "with no value": calm.missing} | counts
    return ", ".join(f"{count} of {len(jobs)} {what}" for what, count in counts.items() if count)
