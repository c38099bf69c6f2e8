"""What `ct ps` prints."""

import functools
import gc
import os
import sys
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Container, Sequence
from typing import NamedTuple

from ..host.job.brief import Brief
from ..hosts import Hosts
from ..jobs import Jobs, Listing
from ..queue import forecast
from ..queue.job import Job
from ..queue.work import Target, Work
from .console import note, plain
from .table import plural, print_table, span
from .views import counts_text, print_jobs_json, report_troubles, run_time, state_text, sweeps_json

_HEADINGS = ("ID", "NAME", "STATE", "PRIORITY", "PLACE", "HOST", "GPUS", "AGE", "TIME", "LEFT", "PROJECT", "COMMAND")
_ENDED_SHOWN = 20
_MOST_TELLING = ("running", "queued", "unknown", "failed", "lost", "stopped", "succeeded")


def show(args: Namespace, hosts: Hosts) -> int:
    gc.disable()  # Over thousands of jobs, looking for cycles would take a fifth of the time, and find none.
    folded = _Folded(args.all)
    listing = Jobs(hosts).list_jobs(args.ids, args.all, details=args.json, early=None if args.json else folded.print)
    if args.json or args.ids:
        jobs = [job for job in listing.jobs() if args.hosts is None or {job.host, *job.hosts} & {None, *hosts.hosts}]
        if args.json:
            print_jobs_json(listing, jobs, sweeps=sweeps_json(listing))
        else:
            works = {target.work.id: target.work for target in listing.targets}
            held = {job.reason for job in jobs if len(works[job.sweep or job.id].holds()) > 1 and job.state == "queued"}
            lines = [_job_line(job, _remark(works[job.sweep or job.id], job)) for job in jobs]
            _print(lines, held)
            _print_estimates(listing)
    elif listing.targets or listing.briefs:
        folded.print(listing)
    elif not listing.troubles:
        note("there are no jobs" if args.all else "there are no recent jobs. `ct ps -a` lists older ones")
    for work in {target.work.id: target.work for target in listing.targets if target.work.peerings}.values():
        if islands := " / ".join(map(", ".join, work.islands())):
            advice = f"So they share its work only under `ct wait {work.id}`"
            note(f"the hosts of {work.id} cannot reach each other ({islands}), as behind a firewall. {advice}")
    for work in {target.work.id: target.work for target in listing.targets}.values():
        for folder, view in work.views.items():
            for text in view.get("unsent", []):
                note(f"{work.id} on {'+'.join(work.hosts_of(folder))}: {text}")
    for host, drain in listing.drains.items():
        if drain["is_whole"] or drain["gpus"]:
            where = "" if drain["is_whole"] else f" on GPU {', '.join(map(str, drain['gpus']))}"
            note(f"{host} is drained{where}. `ct drain {host} --undo` opens it again")
        for gpu, job in drain["faults"].items():
            note(f"{job} found a hardware fault in GPU {gpu} of {host}. `ct retry {job}` also opens that again")
    return report_troubles(listing)


def _print_estimates(listing: Listing) -> None:
    for target in listing.targets:
        if (left := forecast.seconds_left(target)) is not None:
            when = time.strftime("%H:%M" if left < 43200 else "%Y-%m-%d %H:%M", time.localtime(time.time() + left))
            print(f"{target.id}: estimated to end in {forecast.about(left)}, near {when}")


class _Line(NamedTuple):
    """Notes are long, and often the same for many jobs, so they stand below the table."""

    cells: list[str]
    submitted_at: float
    reason: str | None
    about: tuple[str, str] | None  # The work's id, and its description and variables.


class _Folded:
    """A line for each job or sweep. Called again after a slow host has answered, it prints only what is new."""

    def __init__(self, everything: bool) -> None:
        self._everything = everything
        self._shown: dict[str, Counter[str] | None] = {}

    def print(self, listing: Listing) -> None:
        ended = [] if self._everything else [target for target in listing.targets if target.has_ended()]
        hidden = {target.id for target in sorted(ended, key=lambda target: target.times[1])[:-_ENDED_SHOWN]}
        lines, held = (
            [_job_line(one, one.reason) for one in listing.briefs if one.id not in self._shown],
            set[str | None](),
        )
        self._shown |= dict.fromkeys(line.cells[0] for line in lines)
        for target in listing.targets:
            if target.id not in hidden and self._shown.get(target.id, Counter()) not in (None, target.counts()):
                self._shown[target.id] = target.counts()
                jobs = [] if target.is_sweep else target.jobs()
                lines.append(_job_line(jobs[0], _remark(target.work, jobs[0])) if jobs else _folded_line(target))
                held.update([lines[-1].reason] if len(target.work.holds()) > 1 else [])
        if lines:
            _print(sorted(lines, key=lambda line: line.submitted_at), held)
            sys.stdout.flush()
        if lines and hidden:
            note(f"{len(hidden)} older ones are not shown. `ct ps -a` lists all")


def _job_line(job: Job | Brief, reason: str | None) -> _Line:
    state, work_id = (state_text(job), job.sweep or job.id) if isinstance(job, Job) else (job.state, job.id)
    state = "paused" if isinstance(job, Job) and job.paused else state
    state = ", ".join([state, *job.alerts]) if isinstance(job, Job) else state
    state += ", diverged" * job.diverged + f" (attempt {job.attempt})" * (job.attempt > 1)
    hosts = "+".join(job.hosts[:3]) + "+..." * (len(job.hosts) > 3) or job.host or ""
    turn = _turn(job.priority, job.place) if isinstance(job, Job) and not job.has_ended else ["", ""]
    where = [f"{job.host}:" * bool(job.node) + hosts, ",".join(map(str, job.gpus))]
    times = [span(time.time() - job.submitted_at), run_time(job), ""]
    cells = [job.id, job.name, state, *turn, *where, *times, _project(job.project), job.command]
    return _Line(cells, job.submitted_at, reason, _about(work_id, job.description, job.env_names))


def _remark(work: Work, job: Job) -> str | None:
    """Its reason, unless the state says as much."""
    return None if work.ending(job.number) in ("requested", "behind") else job.reason


def _folded_line(target: Target) -> _Line:
    request, state = target.work.request, next(state for state in _MOST_TELLING if state in target.outcomes())
    if target.work.steering.is_paused and not target.has_ended():
        state = "paused" if state == "queued" else f"{state}, paused"
    turn = ["", ""] if target.has_ended() else _turn(target.work.priority, target.work.place())
    left = "" if (seconds := forecast.seconds_left(target)) is None else forecast.about(seconds)
    hosts = ",".join(target.hosts) if len(target.hosts) <= 3 else plural(len(target.hosts), "host")
    summary = f"{plural(target.work.count, target.noun)}: {counts_text(target)}" if target.is_sweep else ""
    age, project = span(time.time() - target.times[0]), _project(request["project"])
    about = _about(target.id, request["description"], request["env_names"])
    cells = [target.id, target.name, state, *turn, hosts, "", age, "", left, project, summary]
    return _Line(cells, target.times[0], target.waiting_reason(), about)


def _turn(priority: int, place: int | None) -> list[str]:
    return [str(priority or ""), forecast.place_text(place) if place else ""]


@functools.cache
def _project(path: str | None) -> str:
    return os.path.basename(path or "")


def _about(work_id: str, description: str | None, env_names: Sequence[str]) -> tuple[str, str] | None:
    if not description and not env_names:
        return None
    return work_id, "; ".join(filter(None, [description, f"--env {', '.join(env_names)}" if env_names else None]))


def _print(lines: list[_Line], held: Container[str | None]) -> None:
    """The reasons in `held` tell of several hosts that are held back, and get a line for each."""
    print_table(_HEADINGS, [line.cells for line in lines])
    abouts = dict.fromkeys(line.about for line in lines if line.about)
    by_text: dict[str, list[str]] = {}
    for job_id, text in [*abouts, *((line.cells[0], line.reason) for line in lines if line.reason)]:
        by_text.setdefault(text, []).append(job_id)
    if by_text:
        print()
    for text, ids in by_text.items():
        more = f" and {len(ids) - 3:,} more" if len(ids) > 3 else ""
        for part in text.split("; ") if text in held else [text]:
            print(plain(f"{', '.join(ids[:3])}{more}: {part}"))
