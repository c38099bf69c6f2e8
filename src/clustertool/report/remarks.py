"""What a reader of a sheet must be told beside its figures."""

from collections.abc import Iterable

from ..queue import ranking, words
from ..queue.job import Job
from ..sync.mirror import some
from . import goals
from .sheet import Sheet
from .values import short

_MOST_SIDES = 3


def cautions(sheet: Sheet) -> list[str]:
    """Why the figures may not be what they seem, or not comparable."""
    found = ranking.cautions(sheet.ranked)
    if unfinished := sum(group.unfinished for group in sheet.groups):
        text = f"the means take in {unfinished:,} {'trial' if unfinished == 1 else 'trials'} that did not succeed"
        found.append(f"{text}. --where state=succeeded leaves such trials out")
    if diverged := [job for job in sheet.ranked if job.diverged]:
        found.append(f"{len(diverged):,} diverged, ending with a NaN or infinite value: {_ids(diverged)}")
    if sheet.is_ranked and sheet.metric in sheet.reported:
        silent = [job for job in sheet.ranked if job.state == "succeeded" and sheet.metric not in job.metrics]
        found += [f"{_ids(silent)} succeeded without reporting {sheet.metric}"] if silent else []
    shown = {job.id for job in sheet.ranked}
    settings = sheet.alike(sheet.jobs.values(), [key for key in sheet.params if key not in sheet.over])
    shown_in_part = [job for jobs in settings if sheet.over and any(one.id in shown for one in jobs) for job in jobs]
    if hidden := [job for job in shown_in_part if job.diverged and job.id not in shown]:
        found.append(f"--where leaves {_ids(hidden)}, which diverged, out of the groups")
    return found + _unlike(sheet) + _mixed(sheet)


def hints(sheet: Sheet, metrics: list[str]) -> list[str]:
    """How to read the figures of these metrics, and what else the user may want."""
    found = []
    if sheet.summary == "best":
        found.append("each metric is at its own best, so they may be of different steps")
        if unknown := [name for name in metrics if not sheet.goals.of(name)]:
            found.append(f"{some(unknown)}: the last value is shown, since no goal is known. Add --metric with --goal")
    elif not sheet.query.summary and (asked := [name for name in metrics if sheet.goals.programs(name)]):
        text = f"the program's define_metric asks for the best value of {some(asked)}, and this is the last"
        found.append(f"{text}. Add --summary best")
    if len(sheet.named) > 1 and not sheet.query.metrics:
        found.append(f"the sweeps name different metrics, and {sheet.metric} ranks. --metric chooses another")
    if len(sheet.groups) > 1 and all(len(group.trials) == 1 for group in sheet.groups):
        keys = some([key for key in sheet.varying if key not in sheet.over])
        found.append(f"each group has one trial. If one of {keys} only names a run, give it to --group-over too")
    has_succeeded = any(job.state == "succeeded" for job in sheet.trials)
    for name in (name for name in sheet.named if has_succeeded and name not in sheet.reported):
        found.append(f'no trial reported "{name}". {goals.nearest(name, sheet.reported)}')
    if any(job.has_ended and not job.metrics and ">" in words.split(job.command) for job in sheet.trials):
        found.append("ct reads no metrics from output that `>` sends to a file. Write `| tee FILE` in its place")
    if sheet.total and not sheet.trials:
        found.append(f"no trial meets {' and '.join(sheet.query.where)}")
    return found


def directions(sheet: Sheet, metrics: list[str]) -> list[str]:
    """Of the metric that ranks, and of those of `metrics` whose goal was only guessed."""
    first = [sheet.metric] if sheet.metric and sheet.is_ranked else []
    guessed = [name for name in metrics if sheet.goals.is_guessed(name)]
    return [sheet.goals.direction(name) for name in dict.fromkeys(first + guessed)]


def origins(sheet: Sheet) -> list[str]:
    """Each run's project, description and --env names."""
    works: dict[str, dict[str, None]] = {}
    for job in sheet.jobs.values():
        parts = [f"project {job.project}" if job.project else "", f'"{job.description}"' if job.description else ""]
        parts += [f"--env {', '.join(job.env_names)}" if job.env_names else ""]
        works.setdefault("; ".join(filter(None, parts)), {})[job.sweep or job.id] = None
    return [f"{some(list(ids))}: {text}" for text, ids in works.items() if text]


def constants(sheet: Sheet) -> list[str]:
    pairs = ", ".join(f"{key}={short(value)}" for key, value in sheet.constant.items())
    return [f"the same in all: {pairs}"] if pairs and sheet.trials else []


def _unlike(sheet: Sheet) -> list[str]:
    found = []
    by_code = _by((job.code, job) for job in sheet.ranked if job.code)
    if len(by_code) > 1:
        one, other = (jobs[0].id for jobs in list(by_code.values())[:2])
        sides = " / ".join(map(_ids, list(by_code.values())[:_MOST_SIDES])) + " / ..." * (len(by_code) > _MOST_SIDES)
        found.append(f"the trials ran different code: {sides}. `ct diff {one} {other}` shows how")
    added = {key: text for record in sheet.records for key, text in record.arguments.items()}
    for text, jobs in _by((added[job.id], job) for job in sheet.ranked if job.id in added).items():
        found.append(f"{_ids(jobs)} ran with further arguments from a retry: {text}")
    return found


def _mixed(sheet: Sheet) -> list[str]:
    """What was averaged, and may not belong together."""
    found = []
    for jobs in ([sheet.jobs[one] for one in group.trials] for group in sheet.groups):
        works = sorted({job.sweep or job.id for job in jobs})
        if len(works) > 1 and any(job.sweep for job in jobs):
            found.append(f"a mean takes in trials of {some(works)}, which were submitted apart")
        if len({frozenset(job.env_names or ()) for job in jobs}) > 1:
            found.append(f"a mean takes in trials of {some(works)}, whose --env names differ")
    repeats = sheet.alike(sheet.ranked, sheet.params) if sheet.over else []
    if again := [jobs for jobs in repeats if len({job.sweep or job.id for job in jobs}) > 1]:
        text = f"a mean takes in the same {' and '.join(sheet.over)} more than once, as with {_ids(again[0])}"
        found.append(f"{text}. ct does not see here what the values of --env were")
    return list(dict.fromkeys(found))


def _by(pairs: Iterable[tuple[str, Job]]) -> dict[str, list[Job]]:
    found: dict[str, list[Job]] = {}
    for key, job in pairs:
        found.setdefault(key, []).append(job)
    return found


def _ids(jobs: list[Job]) -> str:
    return some([job.id for job in sorted(jobs, key=lambda job: (job.sweep or job.id, job.number))])
