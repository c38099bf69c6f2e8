"""Send files over a session. That needs no rsync on the host, and a chatty shell cannot disturb it."""

import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from ..errors import HostError, UsageError
from ..host.files import transfer
from ..host.files.basis import LARGE, Signature
from ..host.files.transfer import Destination
from ..remote import calls
from ..remote.session import Session
from . import rsync

if TYPE_CHECKING:
    from ..host.calls.intake import Offered
    from .snapshot import Snapshot

Progress = Callable[[int, int], None]  # Bytes so far, and in all.

_QUICK_PACE = 1 << 20


class Sent(NamedTuple):
    """`replaced` had changed on the host meanwhile, and were saved. `missed` has the causes, by path."""

    replaced: list[str]
    missed: dict[str, str]
    growing: list[str]


def offer(session: Session, snapshot: "Snapshot", project: str) -> "Callable[[], Offered]":
    """Store the snapshot's record in the session's state folder, with the session's next call."""
    return session.later(calls.intake.offer, name=snapshot.name, snapshot=snapshot.record, project=project)


def lacking(session: Session, carrier: Session, reply: "Offered") -> set[str]:
    """The keys of the files that are to go through `carrier`."""
    missing = set(reply["missing"])
    if missing and carrier is not session:
        carrier.connect()
        if carrier.folder != session.folder:
            problem = (
                f'its data transfer node {carrier.host.name} does not see the same "state_dir". Choose one that does'
            )
            raise HostError(session.host.name, problem)
    return missing


def freeze(carrier: Session, snapshot: "Snapshot", keys: set[str], progress: Progress | None) -> None:
    wanted = {key: (path, size) for path, key, size, _, _ in snapshot.record["files"] if key in keys}
    files = [(path, size, Destination(key=key, name=path)) for key, (path, size) in wanted.items()]
    for path, problem in send(carrier, snapshot.root, files, progress).missed.items():
        raise UsageError(f"cannot read {path}: {problem}. Mend that, or list it in .gitignore")


def send(session: Session, root: str, files: list[tuple[str, int, Destination]], progress: Progress | None) -> Sent:
    """Each file has its path, its size, and where it goes."""
    sent, done, sizes = Sent([], {}, []), 0, [size for _, size, _ in files]
    paths = [os.path.join(root, path) for path, _, _ in files]
    pace, known = transfer.Pace(), _known(session, paths, [(to.get("path"), size) for _, size, to in files])
    flying: list[tuple[Callable[[], list[str]], int, int]] = []  # With their sizes, and how much of the files they are.
    since = time.monotonic()

    def await_oldest() -> None:
        nonlocal done, since
        answer, size, extent = flying.pop(0)
        sent.replaced.extend(answer())
        pace.adapt(size, 2 * (time.monotonic() - since))  # Two may be on their way.
        session.note_rate(size, time.monotonic() - since)
        done, since = done + extent, time.monotonic()
        if progress:
            progress(min(done, sum(sizes)), sum(sizes))

    for pieces, data in transfer.messages(paths, sizes if files and "key" in files[0][2] else None, pace, known):
        addressed: list[transfer.Piece] = []
        for piece in pieces:
            path, _, target = files[piece.pop("file")]
            addressed.append({**piece, **target})
            if "problem" in piece:
                sent.missed[path] = piece["problem"]
            elif piece.get("growing") and "facts" in piece:
                sent.growing.append(path)
        answer = session.later(calls.mirror.write, payload=data, pieces=addressed)
        flying.append((answer, len(data), sum(map(transfer.extent, pieces))))
        # One keeps the link busy while the next is read and packed. On a slow link, two would hold up other commands.
        while len(flying) > (pace.most >= _QUICK_PACE):
            await_oldest()
    while flying:
        await_oldest()
    return sent


def _known(session: Session, sources: list[str], targets: list[tuple[str | None, int]]) -> dict[str, Signature]:
    """What the host has already of the large files."""
    large = {at: (path, size) for at, (path, size) in enumerate(targets) if path and size >= LARGE}
    if not large or session.host.is_local:
        return {}
    if any(size >= rsync.WORTHWHILE for _, size in large.values()):
        spares = session.call(calls.mirror.spares, list(large.values()))
        for at, (path, size) in large.items():
            if path in spares and size >= rsync.WORTHWHILE:
                rsync.draft(session, sources[at], rsync.REMOTE + path, rsync.REMOTE + spares[path])
    signatures = session.call(calls.mirror.signatures, list(large.values()))
    return {str(at): one for at, one in zip(large, signatures, strict=True) if one}
