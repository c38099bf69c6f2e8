"""Start a job's processes, or the `prepare` command before them."""

import contextlib
import functools
import os
import signal
import socket
import subprocess
from typing import Callable, Dict, List, NoReturn, Optional

from ..files import borrowed, frozen, prepared, workdir
from ..metrics import places
from ..software import environments
from ..state import bugs, records, trial
from ..state.folder import remove_tree
from ..state.records import Refusal
from ..state.schema import Member, Values
from ..system import processes, shell
from . import one_off, recipe, surroundings
from .attempt import Attempt, stacks_path
from .ranks import network
from .ranks.layout import Rendezvous
from .ranks.meeting import Meeting
from .ranks.ranker import Ranker
from .recipe import Site

_COPIER = 'until cat; do sleep 1; echo; echo "ct: output was lost here, since the log could not be written"; done'
_TO_DRAW = 600.0
_LOOPBACK = "127.0.0.1"


def prepare_log(attempt: Attempt) -> str:
    return os.path.join(
        os.path.dirname(attempt.log),
        f"attempt-{attempt.number}.prepare{f'-{attempt.part_number}' * attempt.is_guest}.log",
    )


def start_prepare(attempt: Attempt, member: Member) -> int:
    home = prepared.home(attempt.batch, member)
    remove_tree(home)  # What an interrupted run left.
    site = _fill(attempt, member, home, builds=True)
    return _start(
        attempt,
        site,
        recipe.contained(attempt, site, recipe.for_prepare(attempt, site), "prepare"),
        prepare_log(attempt),
        [],
        lambda pid: None,
    )


def start_job(attempt: Attempt, member: Member, meeting: Optional[Meeting]) -> None:
    request, site = attempt.batch.request, _fill(attempt, member, attempt.home, attempt.builds_folder)
    if not attempt.is_guest and not places.attempts(attempt.batch, attempt.job, attempt.turn):
        places.note_inherited(attempt.batch, attempt.job)
    # The job's own processes keep the port reserved.
    with network.reserve_port() as holder:
        params = attempt.claim["params"] or (_draw(attempt, site) if attempt.is_ranked and not attempt.is_guest else {})
        place = Rendezvous(
            address=_LOOPBACK,
            port=holder.getsockname()[1],
            id=f"ct-{attempt.part['token']}",
            params=params,
            own=_LOOPBACK,
            interface=None,
        )
        place = meeting.agree(place) if meeting else place
        if request["space"] and place["params"] and attempt.builds_folder:
            trial.write_values(attempt.home, request["command"], place["params"])
        os.close(os.open(stacks_path(attempt.batch, attempt.job, attempt.part), os.O_WRONLY | os.O_CREAT, 0o600))

        def record_start(pid: int) -> None:
            process = processes.inspect(pid)
            attempt.record_start(pid, process.born if process else 0, place["port"], place["interface"])
            if meeting:
                meeting.go(place)

        def start_rank(rank: int, before: Callable[[int], None] = lambda _: None) -> int:
            log = attempt.batch.log_path(attempt.job, attempt.number, rank)
            lines = recipe.contained(attempt, site, recipe.for_rank(attempt, site, rank, place), str(rank))
            return _start(attempt, site, lines, log, [holder], before)

        if attempt.is_ranked:
            _fork(attempt, record_start, functools.partial(_become_ranker, attempt, meeting, start_rank))
        else:
            start_rank(0, record_start)


def _fill(attempt: Attempt, member: Member, home: str, builds: bool) -> Site:
    batch = attempt.batch
    member = environments.equipped(batch, member)
    roots: List[str] = []
    if batch.request["snapshot"]:
        snapshot, work = frozen.snapshot_of(batch), os.path.join(home, "work")
        if builds:
            if "code" in attempt.changes:
                member = {**member, "deleted": member["deleted"] + attempt.changes.get("deleted", [])}
                workdir.make_way(batch, home, snapshot, f".before-attempt-{attempt.number}")
            attempt.borrowed = borrowed.describe(member["project"], workdir.build(batch, member, home, snapshot))
        roots = surroundings.import_roots(snapshot, work)
    else:
        work = member["project"]
        if not os.path.isdir(work):
            raise Refusal(f"the project folder {work} is missing")
    for folder in (os.path.join(attempt.home, "output"), os.path.dirname(attempt.log), batch.path("facts")):
        os.makedirs(folder, exist_ok=True)
    return Site(member, work, roots)


def _draw(attempt: Attempt, site: Site) -> Values:
    """All ranks of a Bayesian trial must get the same values."""
    if not attempt.batch.request["space"]:
        return {}
    environment = shell.bash_environment(
        recipe.contained(attempt, site, recipe.for_drawing(attempt, site), "draw"),
        site.member["settings"],
        site.member["environment"],
    )
    status, said, _ = one_off.finish(environment, b"", _TO_DRAW, subprocess.STDOUT)
    if status != 0:
        raise Refusal("".join(said.strip().splitlines()[-1:]) or "the sampler did not end")
    return trial.read(attempt.home)["params"]


def _start(
    attempt: Attempt, site: Site, lines: List[str], log: str, kept: List[socket.socket], before: Callable[[int], None]
) -> int:
    environment = shell.bash_environment(lines, site.member["settings"], site.member["environment"])
    environment[processes.TOKEN_VARIABLE] = attempt.part["token"]
    output = _start_copier(log, attempt.part["token"])
    try:
        # The lease then outlives even the supervisor and its guard.
        return _fork(
            attempt, before, functools.partial(_become_job, site, output, environment, [*attempt.lease, *kept])
        )
    finally:
        os.close(output)


def _fork(attempt: Attempt, before: Callable[[int], None], become: Callable[[], None]) -> int:
    """The child waits until its start is on disk. So a job with no start record has not run, and may wait again."""
    gate, opener = os.pipe()
    pid = os.fork()
    if not pid:
        try:
            os.close(opener)
            os.setsid()
            signal.set_wakeup_fd(-1)
            for number in set(signal.Signals) - {signal.SIGKILL, signal.SIGSTOP}:
                signal.signal(number, signal.SIG_DFL)
            if os.read(gate, 1):
                become()
        except (OSError, Refusal) as error:
            with contextlib.suppress(OSError), open(attempt.log, "a") as log:
                print("ct:", records.explain(error), file=log)
        except Exception as error:
            bugs.note(attempt.batch.folder, "first process of a job", error)
        finally:
            os._exit(126)
    try:
        before(pid)
        os.write(opener, b"!")
    finally:
        os.close(gate)
        os.close(opener)
    return pid


def _start_copier(log: str, token: str) -> int:
    """Returns a pipe that leads to the log. Given the file itself, a job would empty it with `> /dev/stderr`.

    The copier is a process of its own, so that output flows on if the supervisor is killed. It ends with the pipe.
    """
    reader, writer = os.pipe()
    file = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)
    if not os.fork():
        try:
            os.setsid()
            for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
                signal.signal(number, signal.SIG_IGN)
            os.dup2(reader, 0)
            os.dup2(file, 1)
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
            environment = {"PATH": f"/usr/bin:/bin:{os.environ.get('PATH', '')}", processes.TOKEN_VARIABLE: token}
            os.execve("/bin/sh", ["ct-log", "-c", _COPIER], environment)
        finally:
            os._exit(126)
    os.close(reader)
    os.close(file)
    return writer


def _become_ranker(attempt: Attempt, meeting: Optional[Meeting], start_rank: Callable[[int], int]) -> NoReturn:
    attempt.bell.close()
    signal.signal(signal.SIGPIPE, signal.SIG_IGN)
    os._exit(Ranker(attempt, meeting.links if meeting else {}).run(start_rank))


def _become_job(site: Site, log: int, environment: Dict[str, str], kept: List[socket.socket]) -> None:
    try:
        os.dup2(log, 1)
        os.dup2(log, 2)
        os.umask(site.member["umask"])
        os.chdir(site.work)
        for one in kept:
            one.set_inheritable(True)
        search = environment["PATH"].split(os.pathsep) + os.defpath.split(os.pathsep)
        bash = next((path for path in (f"{one}/bash" for one in search) if os.access(path, os.X_OK)), "/bin/bash")
        os.execve(bash, shell.BASH, environment)
    except (OSError, ValueError) as error:
        os.write(2, os.fsencode(f"ct: cannot start the command: {records.explain(error)}\n"))
