"""A bash on one host, started through ssh or directly, and the three pipes that lead to it."""

import contextlib
import os
import select
import shlex
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from ..config.load import Host
from ..errors import Denied, HostError, Unreachable
from . import mux, ssh

if TYPE_CHECKING:
    from subprocess import Popen

# The login shell, which may be tcsh or fish, parses only this. All else arrives on stdin, where `ps` cannot see it.
READ_A_LINE = 'IFS= read -r line; eval "$line"'
COMMAND = f"exec bash --norc -c '{READ_A_LINE}'"

# A cluster's $SCRATCH and `module` may exist only in a login shell.
_LOGIN_COMMAND = f"exec bash -l -c '{READ_A_LINE}'"

_TRIES = 6
_STDERR_KEPT = 8192
_TICK_MS = 50


class Ended(Exception):
    """The process has ended, and all its output has been read."""


class NotStarted(Exception):
    """The login worked, but what it was to start ended at once."""

    def __init__(self, status: int, stderr: str) -> None:
        self.status, self.cause = status, ssh.last_line(stderr) or f"exit code {status}"


class Link:
    def __init__(self, host: Host, trace: Callable[[str], None]) -> None:
        self._host, self._trace = host, trace
        self._process: Popen[bytes] | mux.Channel | None = None
        self._readable: set[int] = set()
        self._stderr = b""
        self._is_closed = False
        self.may_ask = True  # For a password, or a new login.

    @property
    def is_open(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def open(self, greet: Callable[[], None]) -> None:
        """`greet` holds the first exchange. It must change nothing, since it is repeated if the login fails."""
        self.hang_up()
        command = _LOGIN_COMMAND if self._host.target_dir else COMMAND
        if self._host.is_local:
            words = shlex.split(command)[1:]
            if self._host.target_dir:  # The profile may reset PATH.
                words[-1:] = [f"PATH=$1:$PATH; {READ_A_LINE}", "bash", os.environ.get("PATH", os.defpath)]
            try:
                return self._begin(self._spawn(words), greet)
            except Ended:
                raise NotStarted(self.status(), self.hang_up()) from None
        route = ssh.Route(self._host)
        if route.master:
            self._trace(f"{self._host.name}: {command} (on the shared connection {route.master})")
            with contextlib.suppress(OSError, Ended):
                return self._begin(mux.Channel(route.master, command), greet)
            self.hang_up()
        has_asked = has_renewed = not self.may_ask
        for attempt in range(_TRIES):
            try:
                with route.turn():
                    return self._begin(self._spawn(route.command(command)), greet)
            except Ended:
                status, stderr = self.status(), self.hang_up()
            if status != 255:
                raise NotStarted(status, stderr)
            if ssh.is_out_of_sessions(stderr):
                route.use_another_connection()
            elif self._host.renewal and ssh.is_denied(stderr) and not has_renewed:
                from . import renewal

                renewal.renew(self._host)
                route, has_renewed = ssh.Route(self._host), True
            elif ssh.needs_a_person(stderr) and not has_asked and route.log_in_at_terminal():
                has_asked = True
            elif ssh.was_dropped(stderr):
                time.sleep(attempt * (0.1 + os.urandom(1)[0] / 1000))
            else:
                break
        raise (Denied if ssh.is_denied(stderr) else Unreachable)(self._host.name, ssh.explain(self._host.name, stderr))

    def exchange(self, unsent: memoryview) -> tuple[int, bytes, bytes]:
        """Wait a moment for the pipes. Returns how much was written, and what came on stdout and stderr.

        A lasting ssh master may hold our pipes open, so this watches the process, and not for the end of file.
        """
        process = self._process
        assert process and process.stdin and process.stdout and process.stderr
        if not self._readable:
            process.pause(_TICK_MS / 1000) if isinstance(process, mux.Channel) else time.sleep(0.001)
        has_ended = process.poll() is not None
        poller = select.poll()
        for descriptor in self._readable:
            poller.register(descriptor, select.POLLIN)
        if unsent and not has_ended:
            poller.register(process.stdin, select.POLLOUT)
        ready = {descriptor for descriptor, _ in poller.poll(_TICK_MS if self._readable and not has_ended else 0)}
        if has_ended and not ready:
            raise Ended
        sent = _write(process.stdin.fileno(), unsent) if unsent and process.stdin.fileno() in ready else 0
        out, err = (
            self._read(one.fileno()) if one.fileno() in ready else b"" for one in (process.stdout, process.stderr)
        )
        self._stderr = (self._stderr + err)[-_STDERR_KEPT:]
        return sent, out, err

    def write(self, data: memoryview) -> int:
        """As much as the pipe takes at once."""
        return _write(self.descriptors()[0], data)

    def descriptors(self) -> tuple[int, int]:
        """To write to, and to read from."""
        assert self._process and self._process.stdin and self._process.stdout
        return self._process.stdin.fileno(), self._process.stdout.fileno()

    def close_input(self) -> None:
        assert self._process and self._process.stdin
        self._process.stdin.close()

    def status(self) -> int:
        """After `Ended`."""
        assert self._process
        return self._process.wait()

    def hang_up(self) -> str:
        """Returns the end of what the process said on stderr. What ct starts on a host ends with its pipes."""
        process, self._process = self._process, None
        if process:
            for stream in (process.stdin, process.stdout, process.stderr):
                assert stream
                stream.close()
            if not self._host.is_local:
                process.kill()  # Not its group: a jump host's ssh lives there, and carries the lasting connection.
                process.wait()
        return self._stderr.decode(errors="replace")

    def give_up(self, seconds: float) -> Unreachable:
        said = " ".join(self.hang_up().split())[-500:]  # It may name an address to visit, as Tailscale's banner does.
        advice = f'Check that `ssh {self._host.name}` works, or raise "ssh_timeout"'
        return Unreachable(
            self._host.name, f"no answer within {seconds:g} s{f' (it said: {said})' * bool(said)}. {advice}"
        )

    def abort(self) -> None:
        """For another thread than the one that uses the link, which then sees `Ended`."""
        self._is_closed = True
        if process := self._process:
            process.kill()

    def _spawn(self, command: list[str]) -> "Popen[bytes]":
        import subprocess

        self._trace(shlex.join(command))
        pipe = subprocess.PIPE
        try:
            # With no terminal, a jump host's ssh cannot prompt either. BatchMode does not reach it.
            return subprocess.Popen(
                command,
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                bufsize=0,
                start_new_session=True,
                env=None if self._host.is_local else ssh.silent_environment(),
            )
        except OSError as error:
            raise HostError(self._host.name, f"cannot start {command[0]} here: {error.strerror}") from None

    def _begin(self, process: "Popen[bytes] | mux.Channel", greet: Callable[[], None]) -> None:
        assert process.stdin and process.stdout and process.stderr
        for stream in (process.stdin, process.stdout, process.stderr):
            os.set_blocking(stream.fileno(), False)
        self._process, self._readable, self._stderr = process, {process.stdout.fileno(), process.stderr.fileno()}, b""
        if self._is_closed:
            self.hang_up()
            raise Unreachable(self._host.name, "its connection has been closed for good")
        greet()

    def _read(self, descriptor: int) -> bytes:
        try:
            data = os.read(descriptor, 1 << 16)
        except BlockingIOError:
            return b""
        if not data:
            self._readable.discard(descriptor)
        return data


def _write(descriptor: int, data: memoryview) -> int:
    try:
        return os.write(descriptor, data)
    except BlockingIOError:
        return 0
    except BrokenPipeError:
        return len(data)
