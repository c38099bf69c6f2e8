"""The public API, which the verbs are built on too. docs/api.md says which names are there to stay."""

import os
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, NamedTuple

from .errors import Error, TimedOut, UsageError, as_errors, expect
from .host.state.schema import Space, Values
from .hosts import Hosts, Progress
from .jobs import Jobs, Listing
from .queue import options as choices
from .queue.job import Job, Receipt, Spec
from .queue.options import Options
from .remote.execution import Finished
from .sweep import account

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

    from .direct.copying import HostCopy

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
    def submit(self, command: str | Sequence[str], *, dry_run: bool = False, **options: "Unpack[Options]") -> Receipt:
        """Text is for bash, and a list is passed unchanged. Returns once the hosts have stored the work."""
        return self.work.queue(self.plan_job(command, options), dry_run)

    @as_errors
    def sweep(
        self,
        file: str | os.PathLike[str],
        *,
        seed: int | None = None,
        dry_run: bool = False,
        **options: "Unpack[Options]",
    ) -> Receipt:
        """`file` is relative to the project."""
        expect("file", file, str | os.PathLike, "the path of a sweep file")
        return self.work.queue(self.plan_sweep(file, seed, options), dry_run)

    @as_errors
    def jobs(self, *ids: Id, everything: bool = False) -> list[Job]:
        """With no ids: the waiting, running and recent ones. It fails rather than leave out a host's."""
        return _whole(self.work.list_jobs(list(map(_text, ids)), everything)).jobs()

    @as_errors
    def wait(self, *ids: Id, timeout: float | None = None) -> list[Job]:
        """Returns the jobs once they have ended, whether they succeeded or not."""
        expect("timeout", timeout, float | int | None, "a number of seconds")
        if not ids:
            raise UsageError("name the jobs to wait for")
        listing, is_late = self.work.await_ends(list(map(_text, ids)), timeout)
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
        outputs = self.work.stream_logs(_text(id), False, tail, attempt, rank)
        return b"".join(chunk for output in outputs for chunk in output.chunks).decode(errors="replace")

    @as_errors
    def stop(self, *ids: Id, grace: float = 30.0) -> list[Job]:
        """Returns the jobs that had not ended, once their processes are gone."""
        expect("grace", grace, float | int, "a number of seconds")
        return _whole(self.work.halt(list(map(_text, ids)), grace)).jobs() if ids else []

    @as_errors
    def results(self, id: Id | os.PathLike[str]) -> list[Values]:
        """A flat row for each trial, the best first, with the columns of `ct results --csv`. `id` may be a folder."""
        from .queue import manifest, ranking

        if isinstance(id, os.PathLike) or (isinstance(id, str) and manifest.is_folder(id)):
            record = manifest.read(os.fspath(id))
            if len(record.jobs) < record.total:
                raise Error(f"{id} lacks the trials of a host that `ct fetch` did not hear. Fetch again")
        else:
            record = manifest.Manifest.of(_whole(self.work.list_jobs([_text(id)])).targets[0])
        for text in ranking.cautions(record.jobs):
            self.fleet.notify(text)
        return ranking.rows(ranking.best_first(record.jobs, record.metric, record.goal), record.metric)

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

    def plan_sweep(self, path: str | os.PathLike[str], seed: int | None, options: Options) -> Spec:
        from .sweep import file

        # A wrong option is named before the file is read.
        expect("seed", seed, Integral | None, "a whole number")
        self.with_options(Spec({}, space=Space(method="grid", parameters=[])), options)
        is_here = os.path.samefile(self.folder, ".")
        spec = file.read(
            os.fspath(path) if is_here else os.path.join(self.folder, path),
            choices.count(options),
            None if seed is None else int(seed),
            self.fleet.notify,
            self.folder,
        )
        if spec.space and spec.space["method"] == "bayes":
            from .sync import tools

            spec = spec._replace(tools=[tools.installed("optuna")])
        return account.equip(self.with_options(spec, options), self.config)

    def with_options(self, spec: Spec, options: Options) -> Spec:
        if self.fleet.uses_slurm and options.get("force_gpus"):
            self.fleet.notify("-FGPU has no effect on Slurm")
        if after := options.get("after"):
            expect("after", after, Id, "one id: text, a Receipt or a Job")
            options = options | {"after": _text(after)}
        return choices.apply(spec, options, self.fleet.uses_slurm)


def _text(reference: Id) -> str:
    expect("an id", reference, Id, "text, a Receipt or a Job; a list of them takes a * before it")
    text = reference if isinstance(reference, str) else reference.id
    if not text:
        raise UsageError("that is no id. A dry run has none")
    return text


def _whole(listing: Listing) -> Listing:
    if listing.troubles:
        raise Error("; ".join(listing.troubles))
    return listing
