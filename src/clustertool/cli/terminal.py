"""This terminal, or an IDE's pipes, joined to a program in a job."""

import contextlib
import fcntl
import os
import signal
import sys
import termios
import time
import tty
from collections.abc import Iterator

from ..cluster import Cluster
from ..debug.target import Running
from ..errors import Error, Interrupted
from ..host.debug import console
from ..host.state.schema import Console
from ..queue.job import Job, Spec
from ..remote import calls
from ..remote.stream import Stream
from .console import note

_SIGN_OF_LIFE = 30


def is_there() -> bool:
    return os.isatty(0) and os.isatty(1)


@contextlib.contextmanager
def own_job(cluster: Cluster, spec: Spec) -> Iterator[Running]:
    """Queue a job and wait until it runs. It is stopped if anything goes wrong inside the `with`."""
    job_id = cluster.work.queue(spec).id
    assert job_id
    try:
        yield Running(cluster.fleet, job_id, is_new=True)
    except BaseException as error:
        try:
            cluster.stop(job_id, grace=1)
        except Error:
            raise error from None
        if isinstance(error, KeyboardInterrupt):
            raise Interrupted(f"interrupted, and stopped {job_id}") from None
        raise


def run_job(cluster: Cluster, spec: Spec, has_terminal: bool, for_ide: bool = False) -> int:
    """Returns the exit code of the job's program."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    spec = spec._replace(console=Console(has_terminal=has_terminal) | (spec.console or Console()))
    was_joined = False
    with own_job(cluster, spec._replace(env={"TERM": os.environ.get("TERM", "dumb"), **spec.env})) as running:
        if not running.job.has_ended:
            with running.session(running.job.hosts[0]) as session:
                while (
                    not (reply := session.call(calls.attaching.open_console, *running.place))["is_open"]
                    and not running.poll().has_ended
                ):
                    time.sleep(0.05)
                if reply["is_open"]:
                    job, was_joined = running.job, True
                    gpus = f", with GPU{'s' * (len(job.gpus) > 1)} {','.join(map(str, job.gpus))}"
                    note(f"{job.id} on {job.hosts[0]}" + gpus * bool(job.gpus))
                    for remark in reply["remarks"]:
                        note(remark)
                    join(session.stream(), has_terminal, (cluster.folder, reply["work"]) if for_ide else None)
        [job] = cluster.wait(running.job.id)
    if job.state != "succeeded" and not (was_joined and _has_just_exited(cluster, job)):
        note(f"{job.id} {job.state}: {job.reason}")
    return 1 if job.exit_code is None else job.exit_code


def _has_just_exited(cluster: Cluster, job: Job) -> bool:
    """Then the exit code says it all. 126 and 127 may mean that the program could not be run."""
    if job.state != "failed" or job.cause not in ("unknown", "killed") or job.exit_code in (None, 126, 127):
        return False
    return cluster.work.list_jobs([job.id]).targets[0].work.ending(job.number) is None


def join(stream: Stream, has_terminal: bool, folders: tuple[str, str] | None = None) -> None:
    """`folders` are the laptop's project and the job's, to be swapped in each line for an IDE."""
    here, there = map(os.fsencode, folders or ("", ""))
    unfinished, sent_at = {True: b"", False: b""}, 0.0
    due: list[bytes] = []

    def swapped(data: bytes, is_outward: bool) -> bytes:
        if here == there:
            return data
        whole, end, unfinished[is_outward] = (unfinished[is_outward] + data).rpartition(b"\n")
        return whole.replace(*((here, there) if is_outward else (there, here))) + end

    def give(data: bytes) -> bool:
        stream.send(console.frame(console.KEYS, swapped(data, True)) if data else console.frame(console.END, b""))
        return True

    def resize(*_: object) -> None:
        due.append(console.frame(console.SIZE, fcntl.ioctl(1, termios.TIOCGWINSZ, bytes(8)) if has_terminal else b""))

    def send_due() -> None:
        """Not from a signal's handler, which could split another frame."""
        nonlocal sent_at
        if due or time.monotonic() > sent_at + _SIGN_OF_LIFE:
            stream.send(due.pop(0) if due else console.frame(console.ALIVE, b""))
            sent_at = time.monotonic()

    sys.stdout.flush()
    resize()
    signal.signal(signal.SIGWINCH, resize)
    if folders:  # An IDE pauses the program by interrupting its debugger.
        signal.signal(signal.SIGINT, lambda *_: due.append(console.frame(console.INTERRUPT, b"")))
    with _raw() if has_terminal else contextlib.nullcontext():
        stream.pump(0, lambda data: console.write_all(1, swapped(data, False)), give, send_due)


@contextlib.contextmanager
def _raw() -> Iterator[None]:
    settings = termios.tcgetattr(0)
    tty.setraw(0, termios.TCSANOW)
    try:
        yield
    finally:
        with contextlib.suppress(termios.error):
            termios.tcsetattr(0, termios.TCSADRAIN, settings)
