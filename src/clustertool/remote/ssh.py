"""Argument lists for the system's ssh, over connections that outlast one ct command."""

import contextlib
import functools
import os
import re
import stat
import threading
import zlib
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from ..config import ssh_config
from ..config.load import Host
from ..errors import Error, Unreachable

if TYPE_CHECKING:
    from subprocess import CompletedProcess

_PERSIST = 600
# sshd starts to drop connections when ten have not logged in yet.
_LOGINS_PER_JUMP = 6
_LONGEST_TURN = 3.0
_DROPPED = r"exchange_identification|Connection (closed|reset) by|master|mux_client|Broken pipe"
_FINAL = r"open failed|Could not resolve|Connection refused|timed out|No route|unreachable"
_NEEDS_A_PERSON = r"Permission denied|Host key verification failed"

_gates: dict[str, threading.Semaphore] = {}
_terminal = threading.Lock()
_first_look = threading.Lock()  # Or each host's thread would read the config files for itself.


def has_master(host: Host) -> bool:
    return bool(_target(_shortcut(host)))


def _shortcut(host: Host) -> str:
    """Asking ssh costs as much as a whole command, so a link leads to the connection while the config is unchanged."""
    with _first_look:
        stamp, folder = _config_stamp(), _socket_folder()
    return os.path.join(folder, f"{stamp:x} {host.name} {host.user} {host.key}".replace("%", "%%").replace("/", "%_"))


class Route:
    """The way to one host."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._login = [
            *(["-l", host.user] if host.user else []),
            *(["-i", os.path.expanduser(host.key)] if host.key else []),
        ]
        self._jump = self._socket = self._borrowed = ""
        self._persist = _PERSIST
        shortcut = _shortcut(host)
        self.master = _target(shortcut)  # The socket of a connection that was up a moment ago.
        if not self.master:
            self._resolve()
            with contextlib.suppress(OSError):
                if os.path.lexists(shortcut):
                    os.unlink(shortcut)
                os.symlink(self._borrowed or self._socket, shortcut)

    def settings(self) -> list[tuple[str, str]]:
        """What ssh makes of its config for this host."""
        resolved = self._ask("-G")
        if resolved.returncode:
            raise Unreachable(self._host.name, f"ssh cannot read its settings: {last_line(resolved.stderr)}")
        return [(key, value) for key, _, value in (line.partition(" ") for line in resolved.stdout.splitlines())]

    def unshared(self, remote: str, **options: object) -> list[str]:
        """A login of its own."""
        return self._words(remote, {"ControlPath": "none", **options})

    def command(self, remote: str, batch: bool = True) -> list[str]:
        if not self._socket:
            self._resolve()
        own = {"ControlMaster": "auto", "ControlPath": self._socket, "ControlPersist": self._persist}
        sharing = {"ControlMaster": "no"} if self._borrowed else own
        return self._words(remote, {"BatchMode": "yes" if batch else "no", **sharing})

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """Limit the logins that pass through one jump host at once. A dead host gives up its turn after a while."""
        if not self._jump or self._borrowed or os.path.exists(self._socket):
            yield
            return
        gate = _gates.setdefault(self._jump, threading.Semaphore(_LOGINS_PER_JUMP))
        gate.acquire()
        once = threading.Lock()

        def leave() -> None:
            if once.acquire(blocking=False):
                gate.release()

        timer = threading.Timer(_LONGEST_TURN, leave)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            leave()

    def use_another_connection(self) -> None:
        """For when sshd refuses one more session on this one."""
        self._borrowed = ""
        self._socket += "+"

    def log_in_at_terminal(self) -> bool:
        """Let ssh ask for a password or a host key, for one host at a time."""
        import subprocess

        try:
            terminal = os.open("/dev/tty", os.O_RDWR)
        except OSError:
            return False
        try:
            with _terminal:
                if os.tcgetpgrp(terminal) != os.getpgrp():
                    return False
                null = subprocess.DEVNULL
                # A banner, and a second factor's instructions, come on stderr.
                words = self.command("true", batch=False)
                return subprocess.call(words, stdin=null, stdout=null, stderr=terminal) == 0
        finally:
            os.close(terminal)

    def _resolve(self) -> None:
        import hashlib

        settings = self.settings()
        options = dict(settings)
        self._jump = options.get("proxyjump", options.get("proxycommand", "")).split(",")[0]
        # A connection of the user's own may have cost a two-factor login.
        if "controlpath" in options and self._ask("-O", "check").returncode == 0:
            self._borrowed = options["controlpath"]
        wish = options.get("controlpersist", "no")  # 0 is for ever.
        self._persist = 0 if wish in ("yes", "0") else max(_PERSIST, int(wish) if wish.isdecimal() else 0)
        # The name covers all the settings, so that an edit of ~/.ssh/config takes effect at once.
        digest = hashlib.blake2b(repr(settings).encode(), digest_size=8)
        self._socket = os.path.join(_socket_folder(), digest.hexdigest())

    def _words(self, remote: str, more: Mapping[str, object]) -> list[str]:
        options = {
            "ConnectTimeout": max(1, int(self._host.timeout)),
            "ServerAliveInterval": max(1, int(self._host.timeout / 2)),
            "ServerAliveCountMax": 4,
            "RemoteCommand": "none",
            "ClearAllForwardings": "yes",
            "PermitLocalCommand": "no",
            **more,
        }
        flags = [f"-o{key}={value}" for key, value in options.items()]
        return ["ssh", "-T", "-x", *flags, *self._login, "--", self._host.name, remote]

    def _ask(self, *flags: str) -> "CompletedProcess[str]":
        import subprocess

        try:
            return subprocess.run(
                ["ssh", *flags, *self._login, "--", self._host.name],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=self._host.timeout,
                check=False,
            )
        except FileNotFoundError:
            raise Unreachable(self._host.name, "ssh is not installed here. Install the OpenSSH client") from None
        except subprocess.TimeoutExpired:
            raise Unreachable(self._host.name, f"`ssh {' '.join(flags)}` hangs. Check ~/.ssh/config") from None


def silent_environment() -> dict[str, str]:
    """Under it, ssh opens no window to ask for a password."""
    return {**os.environ, "SSH_ASKPASS_REQUIRE": "never"}


def is_out_of_sessions(stderr: str) -> bool:
    return "Session open refused" in stderr


def is_denied(stderr: str) -> bool:
    return "Permission denied" in stderr


def needs_a_person(stderr: str) -> bool:
    return bool(re.search(_NEEDS_A_PERSON, stderr))


def was_dropped(stderr: str) -> bool:
    """The connection broke before the login, as under MaxStartups or after a host's restart. Another try may work."""
    return (
        not re.search(_FINAL, stderr)
        and not needs_a_person(stderr)
        and (not stderr or bool(re.search(_DROPPED, stderr)))
    )


def explain(name: str, stderr: str) -> str:
    if "HOST IDENTIFICATION HAS CHANGED" in stderr:
        return f"its host key has changed. If you know why, run `ssh-keygen -R {name}` and log in once"
    if "Host key verification failed" in stderr:
        return f"its host key is not known yet. Run `ssh {name}` once to check and accept it"
    if is_denied(stderr):
        advice = f'Run `ct setup login -m {name}`, or check "host_config". A password can be typed only at a terminal'
        return f"the login was refused (Permission denied). {advice}"
    telling = [line for line in stderr.splitlines() if re.search(_FINAL, line)]
    cause = telling[0].strip() if telling else last_line(stderr) or "the connection closed"
    return f"unreachable ({cause.removeprefix('ssh: ')}). Check that `ssh {name}` works"


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2].strip()[:300]


def _target(link: str) -> str | None:
    try:
        return os.readlink(link) if os.path.exists(link) else None
    except OSError:
        return None


@functools.cache
def _config_stamp() -> int:
    texts = [ssh_config.text_of(path) for path in (ssh_config.user_file(), ssh_config.SYSTEM_FILE)]
    return zlib.crc32(os.fsencode(repr([texts, os.environ.get("PATH"), os.environ.get("HOME")])))


@functools.cache
def _socket_folder() -> str:
    # Not under $HOME or $TMPDIR: a socket's whole path must fit in 104 bytes.
    folder = f"/tmp/ct-{os.getuid()}"
    try:
        os.makedirs(folder, 0o700, exist_ok=True)
        status = os.lstat(folder)
    except OSError as error:
        raise Error(f"cannot make {folder} for ssh's connections: {error.strerror}") from None
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or status.st_mode & 0o077:
        raise Error(f"{folder} holds ssh's connections, but is not a private folder of yours. Remove it")
    return folder
