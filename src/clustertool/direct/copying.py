"""Mirror the project, and `sync.extra`, to every chosen host."""

from collections.abc import Callable
from typing import NamedTuple

from ..queue.fleet import Fleet
from ..remote import fanout
from ..sync import mirror, tree
from ..sync.origins import Origins
from ..sync.upload import Progress


class HostCopy(NamedTuple):
    """`sent` and `deleted` are paths. Those of `sync.extra` start with their folder."""

    host: str
    sent: list[str]
    bytes: int
    deleted: list[str]
    remarks: list[str]
    error: str | None


def copy(fleet: Fleet, project: str, dry_run: bool, progress: Callable[[str], Progress | None]) -> list[HostCopy]:
    config = fleet.config
    hosts = {session.host.name: session.host for session in fleet.chosen()}
    carriers = {name: fleet.session(config.carrier(host)) for name, host in hosts.items() if not host.is_local}
    sources = []
    if carriers:
        tree.check_not_home(project)
        sources = [mirror.Source(tree.scan(project, config.sync), deletes=True, gathered=Origins(project))]
        sources += mirror.extras(project, config.sync, fleet.notify)
        for text in sources[0].tree.remarks():
            fleet.notify(text)
    results = {name: HostCopy(name, [], 0, [], [], None) for name in hosts}

    def update(name: str) -> None:
        for source in sources:
            place = hosts[name].place_of(source.tree.root)
            copied = source.update(carriers[name], place, dry_run, progress(name))
            results[name] = _with(results[name], copied, "" if source is sources[0] else place + "/")

    for name, failure in fanout.each(carriers, update)[1].items():
        results[name] = results[name]._replace(error=failure.problem if failure.host == name else str(failure))
    return list(results.values())


def _with(result: HostCopy, copied: mirror.Copied, above: str) -> HostCopy:
    return HostCopy(
        result.host,
        result.sent + [above + path for path in copied.sent],
        result.bytes + copied.bytes,
        result.deleted + copied.deleted,
        [*result.remarks, *copied.remarks()],
        result.error or copied.problem(),
    )
