import gc
import sys
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Container

from ...cluster import Cluster
from ...queue.job import Job
from ...queue.work import Target, Work
from .. import flags
from ..console import note, plain
from ..table import plural, print_table, span
from ..views import print_jobs_json, report_troubles, run_time, state_text, tally

EXAMPLE = "ct ps grid"

_HEADINGS = ("ID", "NAME", "STATE", "HOST", "GPUS", "AGE", "TIME", "COMMAND")
_ENDED_SHOWN = 20
_MOST_TELLING = ("running", "queued", "unknown", "failed", "lost", "stopped", "succeeded")


def configure(parser: flags.Parser) -> None:
    parser.add_argument("ids", metavar="ID", nargs="*", help="list this job, or this sweep's trials")
    parser.switch("-a", "--all", help="also list work that ended long ago")


def run(args: Namespace, cluster: Cluster) -> int:
    gc.disable()  # Over thousands of jobs, looking for cycles would take a fifth of the time, and find none.
    folded = _Folded(args.all)
    listing = cluster.work.list_jobs(args.ids, args.all, details=args.json, early=None if args.json else folded.print)
    if args.json or args.ids:
        jobs = [job for job in listing.jobs() if args.hosts is None or {job.host, *job.hosts} & {None, *cluster.hosts}]
        if args.json:
            print_jobs_json(listing, jobs)
        else:
            works = {target.work.id: target.work for target in listing.targets}
            held = {job.reason for job in jobs if len(works[job.sweep or job.id].holds()) > 1 and job.state == "queued"}
            _print(
                [_job_row(job) for job in jobs],
                [(job.id, _remark(works[job.sweep or job.id], job)) for job in jobs],
                held,
            )
    elif listing.targets:
        folded.print(listing.targets)
    elif not listing.troubles:
        note("there are no jobs" if args.all else "there are no recent jobs. `ct ps -a` lists older ones")
    return report_troubles(listing)


class _Folded:
    """A line for each job or sweep. Called again after a slow host has answered, it prints only what is new."""

    def __init__(self, everything: bool) -> None:
        self._everything = everything
        self._shown: dict[str, Counter[str]] = {}

    def print(self, targets: list[Target]) -> None:
        ended = [] if self._everything else [target for target in targets if target.has_ended()]
        hidden = {target.id for target in sorted(ended, key=lambda target: target.times[1])[:-_ENDED_SHOWN]}
        rows, reasons, held = [], [], set[str | None]()
        for target in targets:
            if target.id not in hidden and self._shown.get(target.id) != target.counts():
                self._shown[target.id] = target.counts()
                jobs = [] if target.is_sweep else target.jobs()
                rows.append(_job_row(jobs[0]) if jobs else _folded_row(target))
                reasons.append((target.id, _remark(target.work, jobs[0]) if jobs else target.waiting_reason()))
                held.update([reasons[-1][1]] if len(target.work.holds()) > 1 else [])
        if rows:
            _print(rows, reasons, held)
            sys.stdout.flush()
        if rows and hidden:
            note(f"{len(hidden)} older ones are not shown. `ct ps -a` lists all")


def _job_row(job: Job) -> list[str]:
    state = state_text(job) + f" (attempt {job.attempt})" * (job.attempt > 1)
    gpus = ",".join(map(str, job.gpus))
    return [
        job.id,
        job.name,
        state,
        f"{job.host}:" * bool(job.node) + ("+".join(job.hosts[:3]) + "+..." * (len(job.hosts) > 3) or job.host or ""),
        gpus,
        span(time.time() - job.submitted_at),
        run_time(job),
        job.command,
    ]


def _remark(work: Work, job: Job) -> str | None:
    """Its reason, unless the state says as much."""
    return None if work.ending(job.number) in ("requested", "behind") else job.reason


def _folded_row(target: Target) -> list[str]:
    counts = target.details()
    state = next(state for state in _MOST_TELLING if state in target.outcomes())
    hosts = ",".join(target.hosts) if len(target.hosts) <= 3 else plural(len(target.hosts), "host")
    summary = f"{plural(counts.total(), target.noun)}: {tally(counts)}" if target.is_sweep else ""
    return [target.id, target.name, state, hosts, "", span(time.time() - target.times[0]), "", summary]


def _print(rows: list[list[str]], reasons: list[tuple[str, str | None]], held: Container[str | None]) -> None:
    """Reasons are long, and often the same for many jobs, so they stand below the table.

    Those in `held` tell of several hosts that are held back, and get a line for each.
    """
    print_table(_HEADINGS, rows)
    by_reason: dict[str, list[str]] = {}
    for job_id, reason in reasons:
        if reason:
            by_reason.setdefault(reason, []).append(job_id)
    if by_reason:
        print()
    for reason, ids in by_reason.items():
        more = f" and {len(ids) - 3:,} more" if len(ids) > 3 else ""
        for part in reason.split("; ") if reason in held else [reason]:
            print(plain(f"{', '.join(ids[:3])}{more}: {part}"))
