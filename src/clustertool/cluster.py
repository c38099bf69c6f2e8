"""The public API, which the verbs are built on too. docs/api.md says which names are there to stay."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, NamedTuple

from .errors import Error, TimedOut, UsageError, as_errors, expect
from .host.state.schema import Space, Values
from .hosts import Hosts, Progress
from .jobs import Jobs, Listing
from .queue import options as choices
from .queue.job import Job, Receipt, Spec
from .queue.options import Options, id_of
from .remote.execution import Finished
from .sweep import account

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

    from .again import steer as steering
    from .again.retry import Wishes
    from .debug.forwarding import Forward
    from .direct.copying import HostCopy
    from .queue.comparison import Diff
    from .queue.control import Retried
    from .queue.draining import HostDrain
    from .queue.origin import CheckedOut
    from .queue.usage import Usage
    from .report.board import Board
    from .report.course import Point
    from .report.query import Choice
    from .report.sheet import Sheet
    from .sweep.forms import Form, Grid

Id = str | Receipt | Job


class Ran(NamedTuple):
    """What a command did on one host. `error` says why ct could not run it, or had to end it."""

    host: str
    exit_code: int
    stdout: str
    stderr: str
    error: str | None


class Cluster:
    """`work` is the part that works the queue, and `direct` the one that acts on the hosts at once.

    To follow `ct submit`: `submit` makes a `Spec` of the options, `Jobs.queue` hands that to a `Submission`, and its
    `send` calls `stage` and then `commit` of host/calls/intake.py on each host.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str] = ".",
        hosts: str | None = None,
        *,
        notify: Callable[[str], None] = lambda _: None,
        trace: Callable[[str], None] | None = None,
        slurm: bool = False,
    ) -> None:
        """`folder` is the project. `hosts` is as for -m, and `slurm` as -s. `trace` hears of each command."""
        self.direct = Hosts(folder, hosts, notify=notify, trace=trace, slurm=slurm)
        self.work = Jobs(self.direct)
        self.folder, self.config, self.fleet = self.direct.folder, self.direct.config, self.direct.fleet

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *_: object) -> None:
        self.fleet.close()

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            """In the first release, the parts' methods were the Cluster's own."""
            for part in ("work", "direct"):
                if not name.startswith("_") and hasattr(vars(self).get(part), name):
                    return getattr(vars(self)[part], name)
            raise AttributeError(f"'Cluster' object has no attribute {name!r}")

    @property
    def hosts(self) -> list[str]:
        return self.direct.hosts

    def copy(self, *, dry_run: bool = False, progress: Progress = lambda _: None) -> list["HostCopy"]:
        return self.direct.copy(dry_run=dry_run, progress=progress)

    @as_errors
    def submit(
        self,
        command: str | Sequence[str] = (),
        *,
        script: str | os.PathLike[str] | None = None,
        dry_run: bool = False,
        **options: "Unpack[Options]",
    ) -> Receipt:
        """Text is for bash, and a list is passed unchanged. Returns once the hosts have stored the work.

        With an sbatch `script`, `command` is its arguments.
        """
        spec = self.plan_job(command, options) if script is None else self._plan_script(script, command, options)
        return self.work.queue(spec, dry_run)

    @as_errors
    def sweep(
        self,
        file: str | os.PathLike[str] | None = None,
        *,
        grid: "Grid | None" = None,
        command: str | Sequence[str] | None = None,
        commands: str | os.PathLike[str] | Iterable[str] | None = None,
        arguments: Sequence[str] = (),
        metric: str | None = None,
        goal: str | None = None,
        seed: int | None = None,
        dry_run: bool = False,
        **options: "Unpack[Options]",
    ) -> Receipt:
        """From a `file`, a `grid` and its `command`, or `commands`. Paths are relative to the project."""
        from .sweep.forms import Form

        form = Form(file, grid, command, commands, arguments, metric, goal)
        return self.work.queue(self.plan_sweep(form, seed, options), dry_run)

    @as_errors
    def jobs(self, *ids: Id, everything: bool = False) -> list[Job]:
        """With no ids: the waiting, running and recent ones. It fails rather than leave out a host's."""
        return _whole(self.work.list_jobs(list(map(id_of, ids)), everything)).jobs()

    @as_errors
    def eta(self, id: Id) -> float | None:
        """An estimate of a sweep's end, in seconds since the epoch. None if there is no basis, or it has ended."""
        from .queue import forecast

        return forecast.eta(self.work.list_jobs([id_of(id)]).targets[0])

    @as_errors
    def wait(self, *ids: Id, timeout: float | None = None) -> list[Job]:
        """Returns the jobs once they have ended, whether they succeeded or not."""
        expect("timeout", timeout, float | int | None, "a number of seconds")
        if not ids:
            raise UsageError("name the jobs to wait for")
        listing, is_late = self.work.await_ends(list(map(id_of, ids)), timeout)
        if is_late:
            raise TimedOut("the time ran out. The jobs go on")
        if held := next(filter(None, (target.waiting_reason() for target in listing.targets)), None):
            raise Error(held)
        return _whole(listing).jobs()

    @as_errors
    def logs(self, id: Id, *, tail: int | None = None, attempt: int | None = None, rank: int = 0) -> str:
        """For a sweep, its trials' in turn."""
        for name, value in {"tail": tail, "attempt": attempt, "rank": rank}.items():
            expect(name, value, int | None, "a whole number")
            if (value or 0) < 0:
                raise UsageError(f"{name} must be 0 or more, not {value}")
        outputs = self.work.stream_logs(id_of(id), False, tail, attempt, rank)
        return b"".join(chunk for output in outputs for chunk in output.chunks).decode(errors="replace")

    @as_errors
    def stop(self, *ids: Id, grace: float = 30.0) -> list[Job]:
        """Returns the jobs that had not ended, once their processes are gone."""
        expect("grace", grace, float | int, "a number of seconds")
        return _whole(self.work.halt(list(map(id_of, ids)), grace)).jobs() if ids else []

    @as_errors
    def results(
        self, id: Id | os.PathLike[str], *more: Id | os.PathLike[str], **choice: "Unpack[Choice]"
    ) -> list[Values]:
        """A flat row for each trial or group, the best first, as in `ct results --csv`. An id may be a folder."""
        from .report import rows

        headings, *found = rows.table(self._sheet([id, *more], choice, is_for_paper=False))
        return [dict(zip(headings, row, strict=True)) for row in found]

    @as_errors
    def table(
        self,
        id: Id | os.PathLike[str],
        *more: Id | os.PathLike[str],
        form: str = "markdown",
        **choice: "Unpack[Choice]",
    ) -> str:
        """What `ct results` prints with --markdown or --latex."""
        from .report import paper

        if form not in paper.FORMS:
            raise UsageError(f'form must be "markdown" or "latex", not {form!r}')
        return paper.table(self._sheet([id, *more], choice, is_for_paper=True), form)

    @as_errors
    def curves(self, id: Id, *names: str) -> dict[str, list["Point"]]:
        """One job's metrics, or those that are named, each as its steps and values."""
        from .report import course

        for name in names:
            expect("a metric's name", name, str, "text; a list of them takes a * before it")
        return course.of(self.fleet, id_of(id), names).series

    def _sheet(self, ids: list[Id | os.PathLike[str]], choice: "Choice", is_for_paper: bool) -> "Sheet":
        from .report import gather, paper, query, remarks

        sources = [one if isinstance(one, os.PathLike) else id_of(one) for one in ids]
        sheet, _, _, listing = gather.gather(sources, query.read(choice), (self.fleet, self.work))
        _whole(listing)
        metrics = paper.metrics(sheet) if is_for_paper else sheet.shown_metrics(1)
        is_guess = is_for_paper or sheet.goals.is_guessed(sheet.metric or "")
        for text in [
            *remarks.directions(sheet, metrics) * is_guess,
            *remarks.cautions(sheet),
            *remarks.hints(sheet, metrics),
        ]:
            self.fleet.notify(text)
        return sheet

    @as_errors
    def retry(
        self,
        id: Id,
        *,
        new_code: bool = False,
        stopped: bool = False,
        time_limit: float | None = None,
        arguments: Sequence[str] = (),
    ) -> list[Job]:
        """Returns the jobs that were queued again. The `Cluster`'s `hosts` are those to run them on."""
        from .again.retry import Wishes

        expect("time_limit", time_limit, float | int | None, "a number of seconds")
        expect("arguments", arguments, list | tuple, "a list of words")
        retried, listing = self.queue_again(
            id_of(id), Wishes(new_code, stopped, time_limit, tuple(map(str, arguments)))
        )
        if retried.errors:
            raise Error("; ".join(map(str, retried.errors)))
        again = set(retried.jobs)
        return [job for job in _whole(listing).jobs() if job.id in again]

    @as_errors
    def extend(self, id: Id, *, grid: "Grid" = (), count: int | None = None, dry_run: bool = False) -> Receipt:
        """The receipt's `total` counts the new trials."""
        return self.plan_and_extend(id_of(id), grid, choices.count({"count": count}), dry_run)[0]

    @as_errors
    def rerun(
        self, id: Id, *, set: Mapping[str, object] = {}, dry_run: bool = False, **options: "Unpack[Options]"
    ) -> Receipt:
        """An option that is left out stays as the job had it."""
        expect("set", set, Mapping, "a mapping of names to values")
        return self.plan_and_rerun(id_of(id), {name: str(one) for name, one in set.items()}, options, dry_run)[0]

    @as_errors
    def set(
        self,
        id: Id,
        *,
        priority: int | None = None,
        max_running: int | None = None,
        time_limit: float | None = None,
        add_hosts: str | None = None,
        drop_hosts: str | None = None,
    ) -> list[Job]:
        """Hosts are written as for -m. Returns the work's jobs, but for those of a host that gets the change later."""
        from .again.steer import Wishes

        for name, value in {"priority": priority, "max_running": max_running}.items():
            expect(name, value, int | None, "a whole number")
        for name, text in {"add_hosts": add_hosts, "drop_hosts": drop_hosts}.items():
            expect(name, text, str | None, 'text as for -m, such as "gpu1,gpu2"')
        expect("time_limit", time_limit, float | int | None, "a number of seconds")
        return self.steer(id_of(id), Wishes(priority, max_running, time_limit, add_hosts, drop_hosts)).jobs()

    @as_errors
    def pause(self, id: Id) -> list[Job]:
        from .again.steer import Wishes

        return self.steer(id_of(id), Wishes(is_paused=True)).jobs()

    @as_errors
    def resume(self, id: Id) -> list[Job]:
        from .again.steer import Wishes

        return self.steer(id_of(id), Wishes(is_paused=False)).jobs()

    @as_errors
    def drain(self, hosts: str, *, undo: bool = False, dry_run: bool = False) -> list["HostDrain"]:
        """`hosts` is written as for -m."""
        from .config.selection import named, select_as
        from .queue import draining
        from .slurm import draining as on_slurm

        expect("hosts", hosts, str, 'text as for -m, such as "gpu1,gpu2{0}"')
        selection, targets = select_as("drain", self.config, hosts)
        if selection and not named(self.config, hosts):  # `~a` does not reach Slurm, unless a is one of its machines.
            targets = {name: left_out for name, left_out in targets.items() if left_out}
        found = draining.drain(self.fleet.aimed(selection, {}), undo, dry_run)
        return found + on_slurm.drain(self.fleet, hosts, targets, undo, dry_run)

    def steer(self, reference: str, wishes: "steering.Wishes", dry_run: bool = False) -> Listing:
        from .again import earlier, steer

        found = earlier.Earlier(self.fleet, self.folder, reference, dry_run)
        target = steer.steer(found, wishes, dry_run)
        return self.work.listing(found.survey, [target])

    def queue_again(self, reference: str, wishes: "Wishes", dry_run: bool = False) -> tuple["Retried", Listing]:
        from .again import earlier, retry

        found = earlier.Earlier(self.fleet, self.folder, reference, dry_run)
        retried, target = retry.retry(found, wishes, dry_run)
        return retried, self.work.listing(found.survey, [target])

    def plan_and_extend(
        self, reference: str, grid: "Grid", count: int | None, dry_run: bool
    ) -> tuple[Receipt, list[str]]:
        """With the first of the new commands."""
        from .again import earlier, extend, trials

        wanted = trials.read(grid)
        return extend.extend(earlier.Earlier(self.fleet, self.folder, reference, dry_run), wanted, count, dry_run)

    def plan_and_rerun(
        self, reference: str, settings: Mapping[str, str], options: Options, dry_run: bool
    ) -> tuple[Receipt, str]:
        """With the new command."""
        from .again import earlier, rerun

        found = earlier.Earlier(self.fleet, self.folder, reference, dry_run)
        spec, fleet, code = rerun.prepare(found, settings, options)
        return self.work.queue(spec, dry_run, fleet, code), rerun.command_of(spec)

    @as_errors
    def diff(
        self, id: Id, other: Id | None = None, *, attempt: int | None = None, other_attempt: int | None = None
    ) -> "Diff":
        """As `ct diff --json`. With neither `other` nor `other_attempt`, the other side is the project as it is now."""
        attempts = _attempt("attempt", attempt), _attempt("other_attempt", other_attempt)
        diff, troubles = self.work.diff(id_of(id), None if other is None else id_of(other), *attempts)
        if troubles:
            raise Error("; ".join(troubles))
        return diff

    @as_errors
    def usage(self, id: Id) -> "Usage":
        """As `ct usage --json`."""
        usage, troubles = self.work.usage(id_of(id))
        if troubles:
            raise Error("; ".join(troubles))
        return usage

    @as_errors
    def checkout(
        self, id: Id, folder: str | os.PathLike[str], *, attempt: int | None = None, dry_run: bool = False
    ) -> "CheckedOut":
        """Write the code as it ran to a new or an empty folder."""
        expect("folder", folder, str | os.PathLike, "the path of a folder")
        return self.work.checkout(id_of(id), os.fspath(folder), _attempt("attempt", attempt), dry_run)

    @as_errors
    def forward(self, id: Id, job_port: int, *, port: int | None = None) -> "Forward":
        """Use it in a `with`. Meanwhile its `address` leads to that port of the job."""
        from .debug import forwarding, target

        running = target.Running(self.fleet, id_of(id), is_new=False)
        return forwarding.Forward(running, job_port, forwarding.listen(port, job_port), self.fleet.notify)

    @as_errors
    def jupyter(self, *, port: int | None = None, **options: "Unpack[Options]") -> "Forward":
        """As `forward`, to a new notebook server. That goes on until you stop its `running.job`."""
        from .debug import forwarding, notebook, target

        listener = forwarding.listen(port, notebook.USUAL_PORT)
        receipt = self.submit(notebook.COMMAND, **notebook.settled(options))
        return notebook.reach(target.Running(self.fleet, id_of(receipt), is_new=True), listener, self.fleet.notify)

    @as_errors
    def tensorboard(self, *ids: Id, port: int | None = None) -> "Board":
        """Use it in a `with`. Meanwhile TensorBoard is at its `address`."""
        from .debug import forwarding
        from .report import board

        with forwarding.listen(port, board.USUAL_PORT) as holder:
            port = int(holder.getsockname()[1])
        return board.Board(self.fleet, list(map(id_of, ids)), port)

    @as_errors
    def run(self, command: str, *, timeout: float | None = None) -> list[Ran]:
        """Bash text, on every chosen host at once, in the project folder."""
        expect("command", command, str, "text for bash")
        expect("timeout", timeout, float | int | None, "a number of seconds")
        said = {(host, stream): bytearray() for host in self.hosts for stream in (1, 2)}
        ran = {}
        with self.direct.execute(command, timeout=timeout) as execution:
            for event in execution:
                if isinstance(event, Finished):
                    out, err = (said[event.host, stream].decode(errors="replace") for stream in (1, 2))
                    ran[event.host] = Ran(event.host, event.outcome.exit_code, out, err, event.outcome.error)
                else:
                    said[event.host, event.stream] += event.data
        return [ran[host] for host in execution.hosts]

    def plan_job(self, command: str | Sequence[str], options: Options) -> Spec:
        words = [command] if isinstance(command, str) else list(map(str, command))
        if not words or not words[0].strip():
            raise UsageError("there is no command to run. For example: ct submit python train.py")
        spec = self.with_options(Spec({"shell": command} if isinstance(command, str) else {"argv": words}), options)
        return account.equip(spec._replace(total=choices.count(options) or 1), self.config)

    def _plan_script(self, file: str | os.PathLike[str], words: str | Sequence[str], options: Options) -> Spec:
        from .slurm import user_script

        expect("script", file, str | os.PathLike, "a path")
        if not self.fleet.uses_slurm:
            advice = f"Add -s, or on an SSH host run it without them: ct submit bash {os.fspath(file)}"
            raise UsageError(f"--script is for Slurm, which reads its #SBATCH lines. {advice}")
        own = user_script.spec(os.fspath(file), [words] if isinstance(words, str) else [*map(str, words)], self.folder)
        spec = user_script.overruled(own, self.with_options(own, options), self.fleet.notify)
        return account.equip(spec._replace(total=choices.count(options) or own.total), self.config)

    def plan_sweep(self, path: "str | os.PathLike[str] | Form", seed: int | None, options: Options) -> Spec:
        from .sweep import forms

        # A wrong option is named before the file is read.
        expect("seed", seed, Integral | None, "a whole number")
        self.with_options(Spec({}, space=Space(method="grid", parameters=[])), options)
        form = path if isinstance(path, forms.Form) else forms.Form(path)
        seed = None if seed is None else int(seed)
        spec = forms.read(form, choices.count(options), seed, self.fleet.notify, self.folder)
        if spec.space and spec.space["method"] == "bayes":
            from .sync import tools

            spec = spec._replace(tools=[tools.installed("optuna")])
        spec = self.with_options(spec, options)
        forms.check_variables(spec)
        return account.equip(spec, self.config)

    def with_options(self, spec: Spec, options: Options) -> Spec:
        if self.fleet.uses_slurm and options.get("force_gpus"):
            self.fleet.notify("-FGPU has no effect on Slurm")
        return choices.apply(spec, options, self.fleet.uses_slurm)


def _attempt(name: str, value: int | None) -> int | None:
    expect(name, value, Integral | None, "a whole number")
    if value is not None and value < 1:
        raise UsageError(f"{name} counts from 1, so it cannot be {value}")
    return None if value is None else int(value)


def _whole(listing: Listing) -> Listing:
    if listing.troubles:
        raise Error("; ".join(listing.troubles))
    return listing
