"""Run a vendor's program against a deadline."""

import contextlib
import os
import select
import signal
import socket
import subprocess
import time
import zlib
from typing import Dict, List, NamedTuple, Optional

from ..system import beacons, heartbeat, shell
from ..system.settings import Settings

NOT_FOUND = 127


class Output(NamedTuple):
    status: int
    text: str


class Hung(Exception):
    pass


class Caller:
    """On a wedged driver the program cannot be killed, so each call inherits a lock. `folder` is its usual place."""

    def __init__(self, tool: str, folder: str, settings: Settings, environment: Dict[str, str]) -> None:
        self._tool, self._folder, self._settings, self._environment = tool, folder, settings, environment
        self._program = settings["commands"].get(tool, tool)
        self._deadline = time.monotonic() + settings["query_timeout"]
        self._lock: Optional[socket.socket] = None

    def __enter__(self) -> "Caller":
        # No job's start may wait for a sample.
        program = zlib.crc32(os.fsencode(self._program + self._settings.get("sampling", "")))
        while True:
            self._lock = beacons.hold(f"{self._tool}/{os.getuid()}/{program}")
            if self._lock:
                return self
            time.sleep(min(0.005, self._time_left()))

    def __exit__(self, *_: object) -> None:
        if self._lock:
            self._lock.close()

    def run(self, *queries: str) -> List[Output]:
        calls: List["subprocess.Popen[bytes]"] = []
        try:
            calls.extend(self._start(query) for query in queries)
            return [self._finish(call) for call in calls]
        finally:
            for call in calls:
                if call.returncode is None:
                    with contextlib.suppress(OSError):
                        os.killpg(call.pid, signal.SIGKILL)
                if call.stdout:
                    call.stdout.close()

    def _start(self, query: str) -> "subprocess.Popen[bytes]":
        assert self._lock
        lines = [*shell.preamble(self._settings, prefix=False), f'PATH="$PATH:{self._folder}"']
        lines.append(f"exec env {self._program} {query}")
        patience = int(self._time_left()) + 2
        return subprocess.Popen(
            shell.BASH,
            env=shell.bash_environment(lines, self._settings, self._environment),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=[self._lock.fileno()],
            start_new_session=True,
            preexec_fn=lambda: signal.alarm(patience),  # It ends even if we are killed first.
        )

    def _finish(self, call: "subprocess.Popen[bytes]") -> Output:
        assert call.stdout
        output = b""
        while True:
            if select.select([call.stdout], [], [], min(0.25, self._time_left()))[0]:
                more = os.read(call.stdout.fileno(), 65536)
                if not more:
                    break
                output += more
        while call.poll() is None:
            time.sleep(min(0.0005, self._time_left()))
        return Output(call.returncode, output.decode(errors="replace"))

    def _time_left(self) -> float:
        heartbeat.beat()
        left = self._deadline - time.monotonic()
        if left <= 0:
            limit = self._settings["query_timeout"]
            raise Hung(f'{self._tool} gave no answer within {limit:g} s. If it is only slow, raise "gpu_query_timeout"')
        return left
