"""The sessions that one ct command holds, and the laptop's memory of where it sent work."""

import contextlib
import json
import os
import time
from collections.abc import Callable, Iterable
from typing import Any

from ..config.load import Config, Host
from ..config.selection import select
from ..errors import UsageError
from ..host.state.records import FORMAT
from ..remote.session import Session
from ..sync.cache import cache_path
from . import advice

_RECENT_SECONDS = 14 * 24 * 3600
_FEW_HOSTS = 16


class Fleet:
    def __init__(
        self,
        config: Config,
        hosts: str | None,
        uses_slurm: bool,
        notify: Callable[[str], None],
        trace: Callable[[str], None] | None,
    ) -> None:
        """`hosts` is the text of -m. With it, no others are to be asked. `uses_slurm` is -s."""
        self.config, self.uses_slurm, self.is_narrowed = config, uses_slurm, hosts is not None
        self.selection, self.targets = select(config, hosts)
        if uses_slurm and not config.slurm:
            raise UsageError(
                '-s needs a Slurm target. Add "slurm": {"LOGIN_NODE": {"target_dir": "$SCRATCH"}} to the config'
            )
        if uses_slurm and hosts is None and not config.values.get("hosts"):
            self.selection = {}
        if len(self.selection) > _FEW_HOSTS:
            _allow_more_files()
        # `-m '~a'` does not name the targets that it leaves.
        self._names_targets = uses_slurm or (hosts is not None and not hosts.lstrip().startswith(("~", "!")))
        self._notify, self.trace = notify, trace or (lambda _: None)
        self._sessions: dict[Host, Session] = {}
        self._said: set[str] = set()
        self.may_ask = True  # For a password. It holds for the sessions handed out from then on.

    def notify(self, text: str, topic: str | None = None) -> None:
        """Each text, or each topic, is said once."""
        if (topic or text) not in self._said:
            self._said.add(topic or text)
            self._notify(text)

    def session(self, host: Host) -> Session:
        session = self._sessions.setdefault(host, Session(host, self.trace))
        session.may_move_in = self.uses_slurm or not host.target_dir
        if not self.may_ask:
            session.allow_asking(False)
        return session

    def widened(self) -> "Fleet":
        """The same sessions, with leave to ask any host."""
        import copy

        wider = copy.copy(self)
        wider.selection, wider.targets = select(self.config, None)
        wider.is_narrowed = wider._names_targets = False
        return wider

    def places(self) -> list[str | None]:
        """The chosen Slurm targets, and None if SSH hosts are chosen."""
        return list(dict.fromkeys(host.name if host.target_dir else None for host in reversed(self.hosts())))

    def only(self, place: str | None) -> "Fleet":
        """The same sessions, with only one of `places` chosen."""
        import copy

        part = copy.copy(self)
        part.uses_slurm = part._names_targets = place is not None
        part.targets = {place: self.targets[place]} if place else {}
        part.selection = {name: gpus for name, gpus in self.selection.items() if not place}
        return part

    def named(self) -> list[Host]:
        """The SSH hosts, and the Slurm targets that -s or -m asks for. Of two with one name, the target."""
        hosts = {name: self.config.host(name) for name in self.selection}
        targets = {name: self.config.login_node(name) for name in self.targets if self._names_targets}
        return list((hosts | targets if self.uses_slurm else targets | hosts).values())

    def hosts(self) -> list[Host]:
        """Those to act on."""
        hosts = self.named()
        if not self.uses_slurm and (not hosts or any(host.target_dir for host in hosts)):
            raise UsageError(f"-m chooses {', '.join(self.targets)}, which is Slurm's. Add -s, or choose SSH hosts")
        return hosts

    def chosen(self) -> list[Session]:
        return [self.session(host) for host in self.hosts()]

    def watched(self) -> list[Session]:
        return [self.session(host) for host in self.named()]

    def one_target(self) -> Session:
        if len(self.targets) != 1:
            raise UsageError(f"-s sends work to one Slurm target. Choose with -m, from: {', '.join(self.config.slurm)}")
        return self.session(self.config.login_node(next(iter(self.targets))))

    def other_targets(self, besides: Iterable[Session]) -> list[Session]:
        """Those that may hold work, though neither the user nor this laptop's memory says so."""
        known = {session.host.name for session in besides if session.host.target_dir}
        return [self.session(self.config.login_node(name)) for name in self.targets if name not in known]

    def warn_of_logout(self, session: Session, checked: dict[str, Any]) -> None:
        """Once for each host, and again if its fault comes back after a repair."""
        mark = cache_path("warned", session.host.name.replace("/", "_"))
        with contextlib.suppress(OSError):
            if not checked["ends_jobs"]:
                os.unlink(mark)
            elif not os.path.exists(mark):
                self.notify(f"{session.host.name}: {advice.on_logout(checked['lingers'])}")
                os.close(os.open(mark, os.O_CREAT, 0o600))

    def everywhere(self) -> list[Session]:
        """The chosen hosts and this machine. Where no config names hosts, also those that lately got work from here."""
        entries = [entry for entry in submits() if entry["at"] > time.time() - _RECENT_SECONDS]
        if self.config.values.get("hosts"):
            entries = [
                {"hosts": [host for host in entry["hosts"] if host["is_local"] or host.get("target_dir")]}
                for entry in entries
            ]
        return self._with_chosen(entries)

    def likely(self, references: list[str]) -> list[Session]:
        """Where these ids or names may be. A whole id that this laptop made needs no search."""
        if self.is_narrowed:
            return self.watched()
        heads = {reference.partition(".")[0] for reference in references}
        entries = _fitting(references)
        return self._sessions_of(entries) if heads <= {entry["id"] for entry in entries} else self._with_chosen(entries)

    def remember(self, batch_id: str, name: str, sessions: Iterable[Session]) -> None:
        hosts = [session.host._replace(renewal=())._asdict() for session in sessions]
        entry = {"format": FORMAT, "id": batch_id, "name": name, "at": time.time(), "hosts": hosts}
        with contextlib.suppress(OSError), open(cache_path("submits.jsonl"), "a") as file:
            file.write(json.dumps(entry) + "\n")

    def remembers(self, references: list[str]) -> bool:
        return all(_fitting([reference]) for reference in references)

    def remembered(self, references: list[str]) -> list[Session]:
        return self._sessions_of([entry for reference in references for entry in _fitting([reference])[-1:]])

    def newest_called(self, name: str) -> str | None:
        return next((entry["id"] for entry in reversed(submits()) if entry["name"] == name), None)

    def forget(self, batch_ids: set[str]) -> None:
        path = cache_path("submits.jsonl")
        kept = [json.dumps(entry) + "\n" for entry in submits() if entry["id"] not in batch_ids]
        with contextlib.suppress(OSError):
            with open(f"{path}.{os.getpid()}", "w") as file:
                file.writelines(kept)
            os.rename(file.name, path)

    def close(self) -> None:
        for session in list(self._sessions.values()):
            session.close()

    def _with_chosen(self, entries: Iterable[dict[str, Any]]) -> list[Session]:
        return self.watched() if self.is_narrowed else list(dict.fromkeys(self.watched() + self._sessions_of(entries)))

    def _sessions_of(self, entries: Iterable[dict[str, Any]]) -> list[Session]:
        # One session for each state folder of each login, and today's config wins over the memory of an older one.
        hosts = {}
        for entry in entries:
            for fields in entry["hosts"]:
                hosts[fields["name"], fields["user"], fields["state_dir"]] = fields
        found = []
        for place, fields in hosts.items():
            is_target = fields.get("target_dir") and fields["name"] in self.config.slurm
            host = (self.config.login_node if is_target else self.config.host)(fields["name"])
            if (
                not (is_target or host.name in self.config.host_names)
                or (host.name, host.user, host.state_dir) != place
            ):
                host = Host(**{key: fields[key] for key in Host._fields if key in fields})._replace(
                    renewal=host.renewal
                )
            found.append(self.session(host._replace(path=tuple(host.path))))
        return found


def _allow_more_files() -> None:
    """Each host takes several descriptors, and macOS starts a program with room for 256."""
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 10_000 if hard < 0 else min(hard, 10_000)), hard))


def _fitting(references: list[str]) -> list[dict[str, Any]]:
    heads = tuple(filter(None, (reference.partition(".")[0] for reference in references)))
    names = {name for reference in references for name in (reference, reference.rpartition(".")[0])}
    return [entry for entry in submits() if entry["name"] in names or entry["id"].startswith(heads)]


def submits() -> list[dict[str, Any]]:
    entries = []
    with contextlib.suppress(OSError), open(cache_path("submits.jsonl"), "rb") as file:
        for line in file:
            with contextlib.suppress(ValueError):
                entries.append(json.loads(line))
    return [entry for entry in entries if isinstance(entry, dict) and entry.get("format") == FORMAT]
