"""One conversation with the host code on one host."""

import contextlib
import os
import sys
import threading
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, cast

from ..config.load import Host
from ..errors import Error, HostError, NoPython, Unreachable, Vacant
from ..host.system import wire
from . import bootstrap, ssh
from .link import Ended, Link, NotStarted

if TYPE_CHECKING:
    from typing import Concatenate, ParamSpec, TypeVar

    from ..host.calls.context import Context
    from .stream import Stream

    P = ParamSpec("P")
    Result = TypeVar("Result")


# These may be repeated, so they can go out with the login. No other call ever is.
_HARMLESS = ("report.status", "intake.check", "intake.offer", "hardware.measure", "hardware.list_gpus")
_TELLING_SIZE, _RATE_OF_ZLIB = 2 << 20, 20e6  # Bytes, and bytes a second on a slow core.


class _Pending:
    def __init__(self, call: "wire.Call", payload: bytes) -> None:
        self.call, self.payload, self.size = call, payload, 0
        self.answer: tuple[wire.Answer, bytes] | Exception | None = None


class Session:
    """Connects on first use, and again after a failure. `timeout` limits silence, not the length of a call."""

    def __init__(self, host: Host, trace: Callable[[str], None] | None = None) -> None:
        self.host = host
        self._hello: wire.Hello | None = None
        self.trace = trace or (lambda _: None)
        self._lock = threading.Lock()
        self._link = Link(host, self.trace)
        self._mark = b""
        self._awaits_hello = False
        self._is_fast: bool | None = None  # Whether the link outruns zlib. None until it has been tried without.
        self.may_move_in = True  # Whether it may make a state folder.
        self._received = bytearray()
        self._unsent = memoryview(b"")
        self._waiting: list[_Pending] = []
        self._flying: list[_Pending] = []  # Sent, and not yet answered.

    @property
    def has_answered(self) -> bool:
        return self._hello is not None

    @property
    def hello(self) -> "wire.Hello":
        """What the host said of itself, once it has answered."""
        assert self._hello
        return self._hello

    @property
    def folder(self) -> str:
        """The id of the host's state folder, once it has answered."""
        return self.hello["folder"]

    def allow_asking(self, may_ask: bool) -> None:
        self._link.may_ask = may_ask

    def connect(self) -> None:
        with self._lock:
            self._connect()

    def connect_meanwhile(self) -> None:
        """Have the host start its agent while we do other work, unless that would take a login."""
        with self._lock, contextlib.suppress(HostError, OSError, Ended, NotStarted):  # The first call tries again.
            if not self._link.is_open and (self.host.is_local or ssh.has_master(self.host)):
                self._link.open(self._say_hello)
                self._awaits_hello = True

    def call(
        self, function: "Callable[Concatenate[Context, P], Result]", /, *arguments: "P.args", **keywords: "P.kwargs"
    ) -> "Result":
        """Run a function that `calls` names. Bytes travel as the keyword or field `payload`."""
        return self.later(function, *arguments, **keywords)()

    def later(
        self, function: "Callable[Concatenate[Context, P], Result]", /, *arguments: "P.args", **keywords: "P.kwargs"
    ) -> "Callable[[], Result]":
        """As `call`, but it waits until some result is asked for. Then all that wait go out in one round trip.

        The host runs each of them, even if one before it has failed.
        """
        payload, is_far = cast(bytes, keywords.get("payload", b"")), not (self.host.is_local or self._is_fast)
        named = keywords | {"payload": None} if "payload" in keywords else keywords
        pending = _Pending(
            {"call": cast(str, function), "on": list(arguments), "with": named, "is_far": is_far}, payload
        )
        self._waiting.append(pending)

        def result() -> "Result":
            with self._lock:
                if pending.answer is None:
                    self._flush(pending)
            assert pending.answer
            if isinstance(pending.answer, Exception):
                raise pending.answer
            return cast("Result", self._result(*pending.answer))

        return result

    def note_rate(self, size: int, seconds: float) -> None:
        """Of a message with files. A link that keeps up with zlib is tried without it, once."""
        if size >= _TELLING_SIZE and self._is_fast is not False:
            is_quick = size > seconds * _RATE_OF_ZLIB
            self._is_fast = True if is_quick else False if self._is_fast else None

    def stream(self) -> "Stream":
        """After a call that has joined the session to something else."""
        from .stream import Stream

        return Stream(self._link, bytes(self._received))

    def close(self) -> None:
        if self._lock.acquire(blocking=False):
            self._give_up_calls(None)
            self._lock.release()
        self._link.abort()

    def _flush(self, wanted: _Pending) -> None:
        """Send all calls that wait, and take in the answers up to that one's."""
        batch, is_idle = [self._waiting.pop(0) for _ in range(len(self._waiting))], not self._flying
        self._flying += batch
        try:
            is_sent = is_idle and self._connect(batch if all(one.call["call"] in _HARMLESS for one in batch) else [])
            for one in batch:
                self.trace(f"{self.host.name}: {one.call['call']}")
            frames = b"" if is_sent else self._frames(batch)
            while wanted.answer is None:
                self._flying[0].answer, frames = self._exchange(frames), b""
                del self._flying[0]
        except BaseException as error:
            self._give_up_calls(error)
            if not isinstance(error, Ended | Error | OSError):
                raise

    def _give_up_calls(self, error: BaseException | None) -> None:
        cause = ssh.last_line(self._link.hang_up()) or "no reason given"
        broken = Unreachable(self.host.name, f"the connection broke ({cause}). Try again")
        for one in self._flying:
            one.answer = error if isinstance(error, Error | OSError) else broken
        self._flying, self._awaits_hello = [], False

    def _frames(self, batch: Sequence[_Pending]) -> bytes:
        frames = [wire.pack(self._mark, one.call, one.payload, one.call["is_far"]) for one in batch]
        for one, frame in zip(batch, frames, strict=True):
            one.size = len(frame)
        return b"".join(frames)

    def _connect(self, ahead: Sequence[_Pending] = ()) -> bool:
        """True if the calls `ahead` have gone out with the login."""
        if self.host.is_local and not sys.platform.startswith("linux"):
            raise HostError(self.host.name, 'jobs run on Linux only. List your "hosts" in cluster.json')
        if self._awaits_hello:
            self._awaits_hello = False
            with contextlib.suppress(Ended):
                self._hear_hello(ahead)
                return bool(ahead)
        elif self._link.is_open:
            return False
        try:
            self._link.open(lambda: self._greet(ahead))
        except NotStarted as failure:
            if failure.status == bootstrap.NO_PYTHON:
                problem = 'found no Python 3.6 or later with a UTF-8 locale. Name one under "commands" as "python3"'
                raise NoPython(self.host.name, problem) from None
            problem = f"cannot start bash and python3 there ({failure.cause}). Check the shell's start-up files"
            raise Unreachable(self.host.name, problem) from None
        return bool(ahead)

    def _greet(self, ahead: Sequence[_Pending]) -> None:
        self._say_hello()
        self._hear_hello(ahead)

    def _say_hello(self) -> None:
        mark = "ct" + os.urandom(8).hex()
        self._mark, self._received = mark.encode(), bytearray()
        line = memoryview(bootstrap.first_line(self.host, mark, self.may_move_in))
        self._unsent = line[self._link.write(line) :]

    def _hear_hello(self, ahead: Sequence[_Pending]) -> None:
        frames = self._frames(ahead)
        message, _ = self._exchange(frames)
        if "vacant" in message:
            self._link.hang_up()
            raise Vacant(self.host.name, "it has no work of ct's")
        if "want_code" in message:
            message, _ = self._exchange(bootstrap.code_frame() + frames)
        if "error" in message:
            self._link.hang_up()
        self._hello = self._result(message, b"")

    def _result(self, message: "wire.Answer", payload: bytes) -> Any:
        if "error" in message:
            raise HostError(self.host.name, message["error"])
        result = message["result"]
        return result | {"payload": payload} if isinstance(result, dict) and "payload" in result else result

    def _exchange(self, data: bytes) -> tuple["wire.Answer", bytes]:
        """The next answer. What is left to send then goes out with the next exchange."""
        self._unsent = memoryview(bytes(self._unsent) + data) if data else self._unsent
        heard = time.monotonic()
        # What we have written may sit in buffers on a slow link for a good while.
        patience = (
            self.host.timeout
            + max(len(self._unsent), sum(one.size for one in self._flying)) / 50_000 * self.has_answered
        )
        while True:
            while frame := wire.unpack(self._mark, self._received):
                if "beat" not in frame[0]:
                    return frame
            if time.monotonic() - heard > patience:
                raise self._link.give_up(self.host.timeout)
            sent, more, _ = self._link.exchange(self._unsent)
            self._unsent = self._unsent[sent:]
            self._received += more
            if sent or (more and self._mark in self._received):
                heard = time.monotonic()
