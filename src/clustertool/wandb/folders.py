"""Upload the run folders on the hosts, and delete them. Nothing on disk proves an upload, so the server is asked."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from ..cluster import Cluster
from ..errors import HostError
from ..queue import lookup
from ..queue.repair import session_per_folder
from ..remote import calls, fanout
from ..remote.session import Session
from .queries import Document, FoundRun, Queries
from .server import Server, Unknown

if TYPE_CHECKING:
    from ..host.calls.wandb_runs import RunFolder

_ENDED = ("finished", "failed", "killed", "crashed", "preempted")


class Handled(NamedTuple):
    """`problem` says why a run was left as it was. That is a failure only with `is_fault`."""

    host: str
    run: str | None
    path: str | None
    bytes: int
    problem: str | None
    is_fault: bool = False


def clean(cluster: Cluster, server: Server, folder: str, force: bool, dry_run: bool) -> Iterator[Handled]:
    """`force` also deletes files that the script put in the run's folder, and that the server lacks."""
    found, failures = _list(cluster, cluster.fleet.chosen(), folder)
    yield from failures
    if not found and not failures:
        cluster.fleet.notify(f"no chosen host has a run in the project's {folder}/")
    live = {run["id"] for _, run in found if run["is_live"]}
    for session, run in found:
        try:
            problem = "it has not ended" if run["id"] in live else _objection(server, session, run, force)
            if not problem and not dry_run:
                session.call(calls.wandb_runs.remove, path=run["path"], stamp=run["stamp"])
            yield _handled(session, run, problem)
        except HostError as error:
            yield _handled(session, run, error.problem, is_fault=True)


def sync_crashed(cluster: Cluster, server: Server, reference: str | None, dry_run: bool) -> Iterator[Handled]:
    sweeps = server.sweeps_called(reference) if reference else []
    found, failures = _list(cluster, cluster.fleet.chosen(), "wandb")
    yield from failures
    projects = {_path(server, run).rpartition("/")[0] for _, run in found}
    crashed = set()
    for project, _, sweep in [path.rpartition("/") for path in sweeps] or [(one, "", "") for one in projects]:
        filters: Document = {"state": {"$in": ["crashed"]}, **({"sweep": sweep} if sweep else {})}
        with contextlib.suppress(Unknown):
            crashed |= {
                f"{project}/{run}" for run in server.ask(Queries.states, project, project=project, filters=filters)
            }
    found = [(session, run) for session, run in found if _path(server, run) in crashed]
    for path in sorted(crashed - {_path(server, run) for _, run in found}) if reference else []:
        yield Handled("", path.rpartition("/")[2], None, 0, "its files are on none of the chosen hosts")
    yield from _upload(cluster, server, found, dry_run)


def sync(cluster: Cluster, server: Server, reference: str, dry_run: bool) -> Iterator[Handled]:
    """Upload what the server lacks of a job's or sweep's runs. In a project folder, that means all offline runs."""
    survey, [target] = lookup.find(cluster.fleet, [reference], mend=not dry_run)
    yield from (Handled(error.host, None, None, 0, error.problem, True) for error in survey.errors.values())
    by_folder = session_per_folder(target.work, survey.answered()).values()
    found, failures = _list(cluster, by_folder, "wandb" if target.is_in_place else None, target.work.id)
    yield from failures
    homes = tuple(f"/{target.work.id}/jobs/{number}/" for number in target.numbers or [])
    chosen = [pair for pair in found if target.is_in_place or not homes or any(one in pair[1]["path"] for one in homes)]
    yield from _upload(
        cluster, server, [pair for pair in chosen if pair[1]["is_offline"] or not target.is_in_place], dry_run
    )


def _list(
    cluster: Cluster, sessions: Iterable[Session], folder: str | None, batch_id: str | None = None
) -> tuple[list[tuple[Session, RunFolder]], list[Handled]]:
    replies, errors = fanout.each(
        sessions,
        lambda one: one.call(
            calls.wandb_runs.listing,
            project=one.host.place_of(cluster.folder),
            folder=folder,
            batch_id=None if folder else batch_id,
        ),
    )
    # Hosts that share a home list the same runs, and only one of them can see that a run is alive.
    found: dict[object, tuple[Session, RunFolder]] = {}
    for session, run in ((session, run) for session, reply in replies.items() for run in reply["runs"]):
        if (session.folder, run["path"]) not in found or run["is_live"]:
            found[session.folder, run["path"]] = session, run
    failures = [Handled(error.host, None, None, 0, error.problem, True) for error in errors.values()]
    return sorted(found.values(), key=lambda pair: pair[1]["path"].rpartition("run-2")[2]), failures


def _objection(server: Server, session: Session, run: RunFolder, force: bool) -> str | None:
    if not run["has_ended"]:
        return "it has no recorded end. It may be running, or need `ct wandb resume` or `ct wandb sync_crashed`"
    files = {} if force else run["own_files"]
    held = _held(server, run, list(files))
    # Offline runs may share an id, and then the server's answer may be about another.
    if held is None or (run["is_offline"] and not run["is_marked"]):
        return "the server does not have it"
    if held["state"] not in _ENDED[:3]:
        return f"the server has it as {held['state']}"
    if lack := _lack(held, run):
        return lack
    missing = [name for name, size in files.items() if name not in held["files"] or held["files"][name][0] != size]
    if files and not missing:
        digests = {name: held["files"][name][1] for name in files}
        missing = session.call(calls.wandb_runs.differing, path=run["path"], digests=digests)["names"]
    return f"the server lacks its file {missing[0]}. --force deletes that too" if missing else None


def _upload(
    cluster: Cluster, server: Server, found: list[tuple[Session, RunFolder]], dry_run: bool
) -> Iterator[Handled]:
    """One run at a time, since `wandb sync` gives up on all for one bad file, and exits 0 whatever happens."""
    live = {run["id"] for _, run in found if run["is_live"]}
    for session, run in found:
        held = None if run["is_empty"] else _held(server, run, [])
        is_there = held and not _lack(held, run) and (held["state"] in _ENDED[:3] or not run["has_ended"])
        if run["id"] in live:
            yield _handled(session, run, "it is still running")
        elif run["is_empty"]:
            yield _handled(session, run, "it died before it wrote anything")
        elif is_there and (run["is_marked"] or not run["is_offline"]):  # A second upload would double its rows.
            yield _handled(session, run, "the server has all of it already")
        else:
            problem = None if dry_run else _send(cluster, server, session, run)
            yield _handled(session, run, problem, is_fault=bool(problem))


def _send(cluster: Cluster, server: Server, session: Session, run: RunFolder) -> str | None:
    entity, project, _ = _path(server, run).split("/")
    words = ["--include-synced", "--entity", entity, "--project", project, run["path"].rpartition("/")[0]]
    where = session.host.place_of(cluster.folder), cluster.config.job_settings(session.host)
    try:
        said = session.call(calls.wandb_runs.upload, *where, variables=server.account.variables(), words=words)["said"]
    except HostError as error:
        return error.problem
    for pause in (0, 1, 3):  # The server takes a moment to count what it got.
        time.sleep(pause)
        held = _held(server, run, [])
        if held and not _lack(held, run) and held["state"] in _ENDED[: 3 if run["has_ended"] else None]:
            return None
    return f"the upload did not arrive. `wandb sync` said: {said}"


def _path(server: Server, run: RunFolder) -> str:
    """An online run whose file names no place went to W&B's default one."""
    entity, project = (server.entity, server.account.project) if run["is_offline"] else (server.default_entity, None)
    return f"{run['entity'] or entity}/{run['project'] or project or 'uncategorized'}/{run['id']}"


def _held(server: Server, run: RunFolder, files: list[str]) -> FoundRun | None:
    try:
        return server.ask(Queries.run, _path(server, run), path=_path(server, run), files=files)
    except Unknown:
        return None


def _lack(held: FoundRun, run: RunFolder) -> str | None:
    last = -1 if held["last_step"] is None else held["last_step"]
    return f"the server lacks its steps from {last + 1} to {run['last_step']}" if last < run["last_step"] else None


def _handled(session: Session, run: RunFolder, problem: str | None, is_fault: bool = False) -> Handled:
    return Handled(session.host.name, run["id"], run["path"].rpartition("/")[0], run["stamp"][0], problem, is_fault)
