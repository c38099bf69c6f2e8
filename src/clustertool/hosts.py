"""The part of the API that needs no queue. It imports late, since imports are most of what a warm `ct run` costs."""

import os
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from .config.load import Host, load
from .direct import scripts
from .errors import UsageError, as_errors, expect
from .queue.fleet import Fleet
from .remote.command import Script
from .remote.execution import Execution

if TYPE_CHECKING:
    from .direct.checkup import Finding
    from .direct.copying import HostCopy
    from .direct.login import Login
    from .direct.phantoms import PhantomSearch
    from .host.calls.phantoms import Sudo
    from .sync.gather import Gathered

AskPassword = Callable[[], str | None]
Progress = Callable[[str], Callable[[int, int], None] | None]  # For a host, what hears of bytes so far and in all.


class Hosts:
    @as_errors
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
        expect("hosts", hosts, str | None, 'text as for -m, such as "gpu1,gpu2"')
        try:
            self.folder = os.path.realpath(os.path.expanduser(folder))
        except FileNotFoundError:
            raise UsageError("the current folder has been deleted. cd into one that exists") from None
        if not os.path.isdir(self.folder):
            raise UsageError(f"there is no folder {self.folder}. Name the project's folder")
        self.config = load(self.folder)
        self.fleet = Fleet(self.config, hosts, slurm, notify, trace)
        for warning in self.config.notes + self.config.warnings:
            notify(warning)

    def __enter__(self) -> "Hosts":
        return self

    def __exit__(self, *_: object) -> None:
        self.fleet.close()

    @property
    def hosts(self) -> list[str]:
        return [host.name for host in self.fleet.named()]

    def execute(
        self,
        text: str,
        stdin: int | None = None,
        timeout: float | None = None,
        sudo: AskPassword | None = None,
        is_password_on_stdin: bool = False,
    ) -> Execution:
        """Bash text, in the project folder. With `sudo` it runs as root, and that is called if a password is needed."""
        return self._execute(
            lambda host: scripts.command(self.config, host, text, self.folder, bool(sudo)),
            stdin,
            timeout,
            sudo,
            is_password_on_stdin,
        )

    def torch_versions(self, timeout: float | None = None) -> Execution:
        return self._execute(lambda host: scripts.torch_version(self.config, host, self.folder), timeout=timeout)

    def set_up_environment(self, timeout: float | None = None) -> Execution:
        return self._execute(lambda host: scripts.setup(self.config, host), timeout=timeout)

    def set_up_login(self, dry_run: bool = False) -> Iterator["Login"]:
        from .direct import login

        return login.set_up(self.fleet.hosts(), dry_run, self.fleet.notify)

    @as_errors
    def copy(self, *, dry_run: bool = False, progress: Progress = lambda _: None) -> list["HostCopy"]:
        from .direct import copying

        return copying.copy(self.fleet, self.folder, dry_run, progress)

    def gather(
        self,
        path: str,
        rename_all: bool = False,
        renames: Callable[[list[str]], bool] = lambda _: True,
        dry_run: bool = False,
        progress: Progress = lambda _: None,
    ) -> list["Gathered"]:
        """`renames` gets the top-level names that several hosts have. If it says no, they are merged."""
        from .sync import gather, naming

        if not path:
            raise UsageError('the folder to gather is empty text. Name it, or write "." for the whole project')
        local = os.path.normpath(os.path.join(self.folder, os.path.expanduser(path)))
        remote = [host for host in self.fleet.hosts() if not host.is_local]
        if not remote:
            return []
        places = {
            host.name: (
                self.fleet.session(self.config.carrier(host)),
                host.place_of(local),
                host.place_of(self.folder),
            )
            for host in remote
        }
        found = gather.Gathering(places, local, self.folder)
        renamed = None if rename_all else found.conflicts if found.conflicts and renames(found.conflicts) else []
        suffixes = naming.suffixes({*self.config.host_names, *self.hosts})
        return found.bring(suffixes, renamed, len(remote) < len(self.hosts), dry_run, progress)

    def find_phantoms(self, sudo: "Sudo" = "if needed", ask_password: AskPassword = lambda: None) -> "PhantomSearch":
        from .direct.phantoms import PhantomSearch

        return PhantomSearch(self.fleet, sudo, ask_password)

    def check_up(self, notify: bool = False) -> Iterator[tuple[str | None, list["Finding"]]]:
        """The config's findings, under None, and then each host's. With `notify`, each host sends a test."""
        from .config.notify import require
        from .direct import checkup

        channels = require(self.config) if notify else None
        yield None, list(checkup.check_config(self.config))
        yield from checkup.check_hosts(self.fleet, self.folder, channels)

    def _execute(
        self,
        script: Callable[[Host], Script],
        stdin: int | None = None,
        timeout: float | None = None,
        ask_password: AskPassword | None = None,
        is_password_on_stdin: bool = False,
    ) -> Execution:
        each = {host: script(host) for host in self.fleet.hosts()}
        return Execution(each, self.fleet.trace, stdin, timeout, ask_password or (lambda: None), is_password_on_stdin)
