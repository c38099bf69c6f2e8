"""The part of the API that works the queue, in the detail that the verbs need. Notes go to `notify`.

Each method imports what only it needs, since imports are a third of what a warm submit costs.
"""

import math
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from .errors import Error, HostError, UsageError, Vacant
from .host.job.brief import Brief
from .hosts import Hosts, Progress
from .queue import lookup
from .queue.fleet import Fleet
from .queue.job import Job, Receipt, Spec
from .queue.survey import Survey
from .queue.work import Target
from .remote import calls, fanout
from .remote.session import Session

if TYPE_CHECKING:
    from .host.calls.hardware import HostGpus
    from .host.calls.report import Select
    from .host.debug.stacks import Stack
    from .host.gpu.limits import Drain
    from .host.why.facts import Why
    from .queue.cleaning import Cleaned
    from .queue.comparison import Diff
    from .queue.fetching import Fetched
    from .queue.origin import CheckedOut
    from .queue.parcel import Parcel
    from .queue.screens import Screens
    from .queue.usage import Usage


class Listing(NamedTuple):
    """What the hosts said. `troubles` are messages about those that did not answer, and unreadable records.

    A listing without details may have `briefs` in place of the targets of ended jobs.
    """

    targets: list[Target]
    unreachable: list[str]
    troubles: list[str]
    briefs: Sequence[Brief] = ()
    drains: Mapping[str, "Drain"] = {}

    def jobs(self) -> list[Job]:
        return list({job.id: job for target in self.targets for job in target.jobs()}.values())


class Output(NamedTuple):
    id: str
    chunks: Iterator[bytes]
    is_one_of_many: bool


class Jobs:
    def __init__(self, hosts: Hosts) -> None:
        self._hosts, self._fleet = hosts, hosts.fleet

    def queue(
        self, spec: Spec, dry_run: bool = False, within: Fleet | None = None, frozen: "Parcel | None" = None
    ) -> Receipt:
        """Returns once the hosts have stored the work. `within` is a part of the fleet, and `frozen` earlier code."""
        chosen, named = within or self._fleet, [*spec.after, *spec.after_any]
        parents = []
        if named:
            from .queue.pipeline import Parent

            fleet = self._fleet.widened()
            survey = Survey(fleet)
            survey.ask(dict.fromkeys([*self._fleet.watched(), *fleet.likely(named)]), {"references": named}, rows=True)
            parents = [Parent(survey.take(one), at >= len(spec.after)) for at, one in enumerate(named)]
        for session in [] if chosen.uses_slurm else chosen.chosen():
            session.connect_meanwhile()
        from .queue.submission import Submission

        kind = Submission
        if chosen.uses_slurm:
            from .slurm.submission import SlurmSubmission

            kind = SlurmSubmission
        submission = kind(chosen, spec, frozen.project if frozen else self._hosts.folder, parents, frozen, dry_run)
        receipt = submission.preview() if dry_run else submission.send()
        if receipt.id and receipt.nodes > 1 and not chosen.uses_slurm:
            self._start_gang(receipt.id, spec)
        return receipt

    def why(self, reference: str) -> tuple["Why", Listing]:
        from .queue import insight

        survey, [target] = lookup.find(self._fleet, [reference])
        return insight.why(survey, target), self.listing(survey, [target])

    def stacks(self, reference: str) -> tuple[list["Stack"], list[str]]:
        """Each rank's Python stack, the innermost frame first, and messages about hosts that did not answer."""
        from .queue import insight

        survey, [target] = lookup.find(self._fleet, [reference], revive=False)
        ranks, errors = insight.stacks(survey, target)
        return ranks, list(map(str, [*survey.errors.values(), *errors]))

    def usage(self, reference: str) -> tuple["Usage", list[str]]:
        """With messages about hosts that did not answer, whose jobs are missing."""
        from .queue import usage

        survey, [target] = lookup.find(self._fleet, [reference], revive=False)
        found, errors = usage.of(survey, target)
        return found, [*self.listing(survey, [target]).troubles, *map(str, errors)]

    def run_in_screen(
        self, text: str, name: str | None = None, dry_run: bool = False, progress: Progress = lambda _: None
    ) -> "Screens":
        """Copy the project, and start bash text in a detached screen on each host where that worked."""
        from .queue import screens

        if self._fleet.uses_slurm:
            raise UsageError("a screen would stay on Slurm's login node. Use `ct submit -s`, or leave out -s")
        failed = {}
        for copied in self._hosts.copy(dry_run=dry_run, progress=progress):
            failed.update({copied.host: copied.error} if copied.error else {})
            for remark in copied.remarks:
                self._fleet.notify(f"{copied.host}: {remark}")
        sessions = [session for session in self._fleet.chosen() if session.host.name not in failed]
        started = screens.start(self._fleet, sessions, self._hosts.folder, text, name, dry_run)
        return started._replace(errors=failed | started.errors)

    def gpus(self) -> Iterator["HostGpus"]:
        """Each chosen host's GPUs, in config order, as soon as it answers."""
        for session, reply in fanout.in_order(self._fleet.watched(), self.gpus_of):
            if isinstance(reply, HostError):
                problem = "add -s to see its GPUs" if isinstance(reply, Vacant) else reply.problem
                yield {"host": session.host.name, "error": problem, "gpus": []}
            else:
                yield from reply

    def gpus_of(self, session: Session) -> list["HostGpus"]:
        """One host's entry of `gpus`, or one for each node of a Slurm target."""
        name, settings = session.host.name, self._fleet.config.job_settings(session.host)
        if session.host.target_dir:
            from .slurm import gpus as slurm_gpus

            nodes = session.call(calls.slurm.list_gpus, settings)
            return list(slurm_gpus.describe(nodes, name, self._fleet.targets[name]))
        reply = session.call(calls.hardware.list_gpus, settings)
        only = self._fleet.selection[name]
        rows = [row for row in reply["gpus"] if only is None or row["index"] in only]
        if reply["gpus"] and not rows:
            count = len(reply["gpus"])
            many = f"none of {name}'s {count} GPUs, which count from 0"
            self._fleet.notify(
                f"-m leaves {many}" if count > 1 else f"-m leaves out {name}'s one GPU. GPUs count from 0"
            )
        return [{"host": name, "error": reply["error"], "gpus": rows, "drained": reply["drained"]}]

    def list_jobs(
        self,
        ids: list[str],
        everything: bool = False,
        details: bool = True,
        early: Callable[[Listing], None] | None = None,
    ) -> Listing:
        """With no ids: waiting, running and recent work. Without `details`, a sweep's jobs are only counted.

        `early` gets what the other hosts said, if some are slow.
        """

        def targets(survey: Survey) -> list[Target]:
            return [Target(work) for work in survey.works().values()]

        def show_early(survey: Survey) -> None:
            if early:
                early(Listing(targets(survey), [], [], survey.briefs()))

        if ids:
            return self.listing(*lookup.find(self._fleet, ids))
        select: Select = {"scope": "all" if everything else "recent"}
        survey = lookup.look(self._fleet, select, rows=details, early=show_early, briefly=not details)
        return self.listing(survey, targets(survey))._replace(briefs=survey.briefs())

    def await_ends(
        self, ids: list[str], timeout: float | None = None, progress: Callable[[list[Target]], None] = lambda _: None
    ) -> tuple[Listing, bool]:
        """Returns the jobs as they stand then, and whether the time ran out. Meanwhile it balances their queues."""
        from .queue import control
        from .queue.watch import Watch

        deadline = math.inf if timeout is None else time.monotonic() + timeout
        survey, targets = lookup.find_patiently(self._fleet, ids, deadline)
        watch = Watch(survey, targets)
        has_ended = control.wait(watch, deadline, progress)
        return self.listing(survey, lookup.look_again(survey, watch.targets, deadline=deadline)), not has_ended

    def stream_logs(
        self, reference: str, follow: bool = False, tail: int | None = None, attempt: int | None = None, rank: int = 0
    ) -> Iterator[Output]:
        """Each job's output. Of a sweep's trials, those that have started, or with `follow` all in turn."""
        from .queue import logs

        survey, [target] = (
            lookup.find_patiently(self._fleet, [reference], math.inf)
            if follow
            else lookup.find(self._fleet, [reference], for_a_log=not (attempt or rank))
        )
        work = target.work
        if rank >= work.logs_per_job:
            has = f"ranks 0 to {work.logs_per_job - 1}" if work.logs_per_job > 1 else "one log, that of rank 0"
            raise UsageError(f"there is no rank {rank}: {target.id} has {has}")
        for number in target.numbers or range(1, work.count + 1):
            job = work.job(number)
            if follow and not (target.is_sweep and job and job.has_ended):
                yield Output(
                    work.job_id(number), logs.follow(survey, work, number, rank, tail, attempt), target.is_sweep
                )
            elif not target.is_sweep or (job and (job.started_at or job.attempt > 1 or job.state == "failed")):
                yield Output(work.job_id(number), logs.read(survey, work, number, rank, attempt, tail), target.is_sweep)
        if target.is_sweep and not follow and survey.errors:
            raise Error("; ".join(map(str, survey.errors.values())))

    def halt(self, ids: list[str] | None, grace: float, dry_run: bool = False) -> Listing:
        """None stands for all. Returns the jobs that had not ended, once their processes are gone."""
        from .queue import control

        if ids is None:
            survey = lookup.look(self._fleet, {"scope": "active"}, rows=True, revive=False, mend=not dry_run)
            found = [Target(work) for work in survey.works().values()]
        else:
            survey, found = lookup.find(self._fleet, ids, revive=False, mend=not dry_run)
        alive = [Target(one.work, [job.number for job in one.jobs() if self.is_ours_to_stop(job)]) for one in found]
        for reference, target in zip(ids or [], alive, strict=False):
            others = [work.id for work in survey.namesakes(reference) if all(work.id != one.work.id for one in found)]
            if others and not target.numbers:
                problem = f'"{reference}" is {target.work.id}, which has ended. Other work of that name has not'
                survey.problems.append(f"{problem}. To end that too: ct stop {' '.join(others)}")
        if dry_run:
            return self.listing(survey, alive)
        control.stop(survey, alive if self._fleet.is_narrowed else found, grace)
        return self.listing(survey, lookup.look_again(survey, alive))

    def diff(
        self, reference: str, other: str | None, attempt: int | None, other_attempt: int | None
    ) -> tuple["Diff", list[str]]:
        """Also returns the failures that kept something from being compared."""
        from .queue import comparison

        references = [reference, other or reference] if other or other_attempt else [reference]
        survey, targets = lookup.find(self._fleet, references, revive=False, mend=False)
        return comparison.of(survey, list(zip(targets, [attempt, other_attempt], strict=False)), self._hosts.folder)

    def checkout(self, reference: str, folder: str, attempt: int | None, dry_run: bool) -> "CheckedOut":
        from .queue import origin

        survey, [target] = lookup.find(self._fleet, [reference], revive=False, mend=False)
        return origin.check_out(survey, target, attempt, folder, dry_run)

    def fetch(
        self,
        reference: str,
        folder: str | None = None,
        dry_run: bool = False,
        only: Sequence[str] = (),
        best: int | None = None,
    ) -> tuple["Fetched", Listing]:
        from .queue.fetching import fetch
        from .sync.tree import RUNS_FOLDER

        survey, [target] = lookup.find(self._fleet, [reference], mend=not dry_run)
        fetched = fetch(survey, target, folder or os.path.join(RUNS_FOLDER, target.id), dry_run, only, best)
        return fetched, self.listing(survey, [target])

    def fetch_all(
        self, folder: str | None = None, dry_run: bool = False, only: Sequence[str] = (), best: int | None = None
    ) -> tuple[list["Fetched"], Listing]:
        """All ended work, each into a folder of its own. The listing has them in the same order."""
        from .queue.fetching import fetch
        from .sync.tree import RUNS_FOLDER

        survey = lookup.look(self._fleet, {"scope": "all"}, mend=not dry_run, rows=True)
        found, targets = [], []
        for target in [Target(work) for work in survey.works().values() if work.has_ended()]:
            try:
                found.append(fetch(survey, target, os.path.join(folder or RUNS_FOLDER, target.id), dry_run, only, best))
                targets.append(target)
            except Error as error:
                survey.problems.append(str(error))
        return found, self.listing(survey, targets)

    def clean(
        self, reference: str | None = None, older_than: float = 0, force: bool = False, dry_run: bool = False
    ) -> tuple[list["Cleaned"], Listing]:
        from .queue.cleaning import clean

        if reference:
            survey = lookup.look(self._fleet, {"references": [reference]}, mend=not dry_run, rows=True)
            target = survey.take(reference, staged=True)
            if target.numbers and target.work.count > 1:
                survey.ask(survey.answered(), {"scope": "active"})
                is_old = all((job.ended_at or 0) <= time.time() - older_than for job in target.jobs())
                works = [target.work] if is_old or not older_than else []
                return clean(survey, works, force, dry_run, True, target.numbers[0]), self.listing(survey, [])
            survey.ask(survey.answered(), {"scope": "active"})
            works = [survey.works().get(target.work.id, target.work)]
        else:
            survey = lookup.look(self._fleet, {"scope": "all"}, mend=not dry_run)
            works = [work for work in survey.works(staged=True).values() if work.has_ended() or not work.deal]
        works = [work for work in works if not older_than or work.ended_at() < time.time() - older_than]
        return clean(survey, works, force, dry_run, bool(reference)), self.listing(survey, [])

    def _start_gang(self, batch_id: str, spec: Spec) -> None:
        work = lookup.look(self._fleet, {"references": [batch_id]}).works().get(batch_id)
        if not work or work.counts()["queued"] or spec.retries:
            what = "is retried" if work and not work.counts()["queued"] else "starts"
            self._fleet.notify(f"a job on several hosts {what} only while the laptop watches. Run `ct wait {batch_id}`")

    def is_ours_to_stop(self, job: Job) -> bool:
        return not job.has_ended and (
            not self._fleet.is_narrowed or job.host is None or bool({job.host, *job.hosts} & set(self._hosts.hosts))
        )

    def listing(self, survey: Survey, targets: list[Target]) -> Listing:
        for target in targets:
            unasked = [host for host in target.work.unheard() if host not in survey.unreachable()]
            if unasked and target.work.counts()["unknown"]:
                self._fleet.notify(f"{target.work.id} also has jobs on {', '.join(unasked)}, which ct did not ask")
        troubles = [*map(str, survey.errors.values()), *survey.problems]
        return Listing(targets, survey.unreachable(), troubles, drains=survey.drains)
