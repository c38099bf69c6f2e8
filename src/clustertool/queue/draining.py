"""`ct drain`. For a host that does not answer, the laptop keeps the order until it does."""

import contextlib
import os
from typing import TYPE_CHECKING, TypedDict

from ..errors import HostError, Unreachable
from ..host.state import records
from ..host.state.batch import file_name
from ..host.system import shapes
from ..host.system.shapes import List
from ..remote import calls, fanout
from ..remote.session import Session
from ..sync.cache import cache_path
from .fleet import Fleet

if TYPE_CHECKING:
    from ..host.calls.steering import Drained


class HostDrain(TypedDict):
    """How a host stands now: `is_whole`, or these `gpus`. With an `error`, that is unknown."""

    host: str
    is_whole: bool
    gpus: list[int]
    error: str | None


class _Order(shapes.TypedDict):
    gpus: List[int] | None
    undo: bool


class _Kept(shapes.TypedDict):
    orders: List[_Order]


def drain(fleet: Fleet, undo: bool, dry_run: bool) -> list[HostDrain]:
    """The fleet's SSH hosts, or their chosen GPUs."""
    sessions = [fleet.session(fleet.config.host(name)) for name in fleet.selection]

    def tell(session: Session) -> "Drained":
        if not dry_run:
            catch_up(fleet, session)
        return _tell(fleet, session, _Order(gpus=fleet.selection[session.host.name], undo=undo), dry_run)

    done, errors = fanout.each(sessions, tell)
    found = []
    for session in sessions:
        name, reply, error = session.host.name, done.get(session), errors.get(session)
        problem = error.problem if error else None
        if isinstance(error, Unreachable) and not dry_run:
            orders = [*_kept(session), _Order(gpus=fleet.selection[name], undo=undo)]
            records.replace(_path(session), _Kept(orders=orders))
            problem = f"{problem}. The next ct command from here that reaches it passes this on"
        if reply and reply["unbound"] and not undo:
            ids = " ".join(reply["unbound"])
            fleet.notify(
                f"{name}: an earlier release of ct submitted {ids}, which knows no drain. `ct stop {ids}` ends it"
            )
        found.append(
            HostDrain(
                host=name,
                is_whole=bool(reply and reply["is_whole"]),
                gpus=reply["gpus"] if reply else [],
                error=problem,
            )
        )
    return found


def catch_up(fleet: Fleet, session: Session) -> None:
    """Call this before anything may be started there."""
    orders = [] if session.host.target_dir else _kept(session)
    for order in orders:
        try:
            _tell(fleet, session, order, dry_run=False)
        except Unreachable:
            raise
        except HostError as error:
            fleet.notify(f"{error}. That was an earlier `ct drain`")
    if orders:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(_path(session))


def _tell(fleet: Fleet, session: Session, order: _Order, dry_run: bool) -> "Drained":
    settings = fleet.config.job_settings(session.host)
    return session.call(calls.steering.drain, settings, order["gpus"], order["undo"], dry_run)


def _kept(session: Session) -> list[_Order]:
    kept = records.read_cache(_path(session), _Kept)
    return kept["orders"] if kept else []


def _path(session: Session) -> str:
    return cache_path("drains", file_name(session.host.name) + ".json")
