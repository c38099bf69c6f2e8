"""The sessions that one ct command holds, and the laptop's memory of where it sent work."""

import contextlib
import functools
import json
import os
import time
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from ..config.load import Config, Host
from ..config.selection import Selection, Targets, select
from ..errors import UsageError
from ..host.state.records import FORMAT
from ..host.system import shapes
from ..host.system.shapes import List, TypedDict
from ..remote.session import Session
from ..sync.cache import cache_path
from . import advice

if TYPE_CHECKING:
    from ..host.calls.intake import Checked

_RECENT_SECONDS = 14 * 24 * 3600
_FEW_HOSTS = 16


class _SavedHost(TypedDict):
    """A `Host`, less its `renewal`, which may hold secrets."""

    name: str
    is_local: bool
    user: str | None
    key: str | None
    state_dir: str
    timeout: float
    path: List[str]
    python3: str | None
    target_dir: str | None


class _SubmitHead(TypedDict):
    format: int
    id: str
    name: str
    at: float


class Submit(_SubmitHead):
    """A line of submits.jsonl."""

    hosts: List[_SavedHost]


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
        self._choice = hosts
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
        # For a host's name, what hears how far a transfer has come.
        self.progress: Callable[[str], Callable[[int, int], None] | None] = lambda _: None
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
        wider.selection |= dict.fromkeys(self.selection)
        wider.is_narrowed = wider._names_targets = False
        return wider

    def aimed(self, selection: Selection, targets: Targets) -> "Fleet":
        """The same sessions, with these SSH hosts chosen, or else these Slurm targets."""
        import copy

        part = copy.copy(self)
        part.selection, part.targets = selection, targets
        part.uses_slurm = part._names_targets = bool(targets)
        return part

    def under(self, config: Config) -> "Fleet":
        """The same sessions and the same -m, with another project's config."""
        other = Fleet(config, self._choice, self.uses_slurm, self._notify, self.trace)
        other._sessions, other._said, other.progress = self._sessions, self._said, self.progress
        return other

    def places(self) -> list[str | None]:
        """The chosen Slurm targets, and None if SSH hosts are chosen."""
        return list(dict.fromkeys(host.name if host.target_dir else None for host in reversed(self.hosts())))

    def only(self, place: str | None) -> "Fleet":
        """The same sessions, with only one of `places` chosen."""
        return self.aimed({}, {place: self.targets[place]}) if place else self.aimed(dict(self.selection), {})

    def named(self) -> list[Host]:
        """The SSH hosts, and the Slurm targets that -s or -m asks for. Of two with one name, the target."""
        hosts = {name: self.config.host(name) for name in self.selection}
        targets = {name: self.config.login_node(name) for name in self.targets if self._names_targets}
        return list((hosts | targets if self.uses_slurm else targets | hosts).values())

    def hosts(self) -> list[Host]:
        """Those to act on."""
        hosts = self.named()
        if not self.uses_slurm and (not hosts or any(host.target_dir for host in hosts)):
            verb = "are" if len(self.targets) > 1 else "is"
            raise UsageError(f"-m chooses {', '.join(self.targets)}, which {verb} Slurm's. Add -s, or choose SSH hosts")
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

    def warn_of_logout(self, session: Session, checked: "Checked") -> None:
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
        since = time.time() - _RECENT_SECONDS
        hosts = _hosts_of(entry for entry in self._submits() if entry["at"] > since)
        if self.config.values.get("hosts"):
            hosts = [host for host in hosts if host["is_local"] or host["target_dir"]]
        return self._with_chosen(hosts)

    def likely(self, references: list[str]) -> list[Session]:
        """Where these ids or names may be. A whole id that this laptop made needs no search."""
        if self.is_narrowed:
            return self.watched()
        heads = {reference.partition(".")[0] for reference in references}
        entries = self._fitting(references)
        hosts = _hosts_of(entries)
        return self._sessions_of(hosts) if heads <= {entry["id"] for entry in entries} else self._with_chosen(hosts)

    def remember(self, batch_id: str, name: str, sessions: Iterable[Session]) -> None:
        hosts = [_saved(session.host) for session in sessions]
        entry = Submit(format=FORMAT, id=batch_id, name=name, at=time.time(), hosts=hosts)
        with contextlib.suppress(OSError), open(_submits_path(), "ab+") as file:
            file.seek(max(0, file.tell() - 1))
            is_cut_short = file.read(1) not in (b"", b"\n")  # That line must not spoil this one.
            file.write(b"\n" * is_cut_short + json.dumps(entry).encode() + b"\n")

    def remembers(self, references: list[str]) -> bool:
        return all(self._fitting([reference]) for reference in references)

    def remembered(self, references: list[str]) -> list[Session]:
        return self._sessions_of(_hosts_of(entry for one in references for entry in self._fitting([one])[-1:]))

    def newest_called(self, name: str) -> str | None:
        return next((entry["id"] for entry in reversed(self._submits()) if entry["name"] == name), None)

    def forget(self, batch_ids: set[str]) -> None:
        """Lines that cannot be read are kept."""
        path = _submits_path()
        kept = [line + b"\n" for line, entry in _lines() if isinstance(entry, str) or entry["id"] not in batch_ids]
        with contextlib.suppress(OSError):
            with open(f"{path}.{os.getpid()}", "wb") as file:
                file.writelines(kept)
            os.rename(file.name, path)

    def close(self) -> None:
        for session in list(self._sessions.values()):
            session.close()

    def _submits(self) -> list[Submit]:
        faults = [(number, entry) for number, (_, entry) in enumerate(_lines(), 1) if isinstance(entry, str)]
        for number, fault in faults[:1]:
            more = f". {len(faults):,} lines in all cannot be read" * (len(faults) > 1)
            self.notify(f"{_submits_path()}, line {number}: {fault}{more}")
        return submits()

    def _fitting(self, references: list[str]) -> list[Submit]:
        heads = tuple(filter(None, (reference.partition(".")[0] for reference in references)))
        names = {name for reference in references for name in (reference, reference.rpartition(".")[0])}
        return [entry for entry in self._submits() if entry["name"] in names or entry["id"].startswith(heads)]

    def _with_chosen(self, hosts: list[_SavedHost]) -> list[Session]:
        return self.watched() if self.is_narrowed else list(dict.fromkeys(self.watched() + self._sessions_of(hosts)))

    def _sessions_of(self, hosts: list[_SavedHost]) -> list[Session]:
        # One session for each state folder of each login, and today's config wins over the memory of an older one.
        found = []
        for place, saved in {(one["name"], one["user"], one["state_dir"]): one for one in hosts}.items():
            is_target = saved["target_dir"] and saved["name"] in self.config.slurm
            host = (self.config.login_node if is_target else self.config.host)(saved["name"])
            is_configured = is_target or host.name in self.config.host_names
            if not is_configured or (host.name, host.user, host.state_dir) != place:
                host = _restored(saved)._replace(renewal=host.renewal)
            found.append(self.session(host._replace(path=tuple(host.path))))
        return found


def _allow_more_files() -> None:
    """Each host takes several descriptors, and macOS starts a program with room for 256."""
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 10_000 if hard < 0 else min(hard, 10_000)), hard))


def submits() -> list[Submit]:
    """What this laptop has submitted, the oldest first."""
    return [entry for _, entry in _lines() if not isinstance(entry, str)]


def _submits_path() -> str:
    return cache_path("submits.jsonl")


def _lines() -> list[tuple[bytes, Submit | str]]:
    """Each line, with its entry or else what is wrong with it."""
    with contextlib.suppress(OSError), open(_submits_path(), "rb") as file:
        return _parse(file.read())
    return []


@functools.lru_cache(1)  # One command looks several times.
def _parse(data: bytes) -> list[tuple[bytes, Submit | str]]:
    found: list[tuple[bytes, Submit | str]] = []
    last: Submit | None = None
    for line in data.splitlines():
        try:
            entry = json.loads(line)
            if isinstance(entry, dict) and isinstance(entry.get("format"), int) and entry["format"] > FORMAT:
                found.append((line, "a later release of ct wrote it, so it is passed over. Upgrade ct to read it"))
                continue
            # Most lines have the hosts of the one before, and checking those is most of the cost.
            shapes.check(_SubmitHead, entry)
            last = entry if last and entry.get("hosts") == last["hosts"] else shapes.check(Submit, entry)
            found.append((line, entry))
        except (ValueError, RecursionError, shapes.Misshapen) as error:
            cause = error if isinstance(error, shapes.Misshapen) and error.place else "it is no JSON object"
            found.append((line, f"it is damaged ({cause}), so it is passed over. Delete it: that harms no job"))
    return found


def _hosts_of(entries: Iterable[Submit]) -> list[_SavedHost]:
    return [host for entry in entries for host in entry["hosts"]]


def _saved(host: Host) -> _SavedHost:
    return _SavedHost(
        name=host.name,
        is_local=host.is_local,
        user=host.user,
        key=host.key,
        state_dir=host.state_dir,
        timeout=host.timeout,
        path=list(host.path),
        python3=host.python3,
        target_dir=host.target_dir,
    )


def _restored(saved: _SavedHost) -> Host:
    return Host(
        name=saved["name"],
        is_local=saved["is_local"],
        user=saved["user"],
        key=saved["key"],
        state_dir=saved["state_dir"],
        timeout=saved["timeout"],
        path=tuple(saved["path"]),
        python3=saved["python3"],
        target_dir=saved["target_dir"],
    )
