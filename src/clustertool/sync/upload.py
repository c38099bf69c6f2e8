"""Send files over a session. That needs no rsync on the host, and a chatty shell cannot disturb it."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from ..errors import HostError, UsageError
from ..host.files import transfer
from ..host.files.transfer import Destination
from ..remote import calls
from ..remote.session import Session

if TYPE_CHECKING:
    from .snapshot import Snapshot

Progress = Callable[[int, int], None]  # Bytes so far, and in all.


class Sent(NamedTuple):
    """`replaced` had changed on the host meanwhile, and were saved. `missed` has the causes, by path."""

    replaced: list[str]
    missed: dict[str, str]
    growing: list[str]


def offer(session: Session, carrier: Session, snapshot: "Snapshot", project: str) -> tuple[set[str], list[str]]:
    """Store the snapshot's record in the session's state folder. The files that it lacks go through `carrier`.

    Returns their keys, and the other files that ct once copied to the host's project folder.
    """
    reply = session.call(calls.intake.offer, name=snapshot.name, snapshot=snapshot.record, project=project)
    missing = set(reply["missing"])
    if missing and carrier is not session:
        carrier.connect()
        if carrier.folder != session.folder:
            problem = (
                f'its data transfer node {carrier.host.name} does not see the same "state_dir". Choose one that does'
            )
            raise HostError(session.host.name, problem)
    return missing, reply["copied"]


def freeze(carrier: Session, snapshot: "Snapshot", keys: set[str]) -> None:
    wanted = {key: (path, size) for path, key, size, _, _ in snapshot.record["files"] if key in keys}
    files = [(path, size, Destination(key=key, name=path)) for key, (path, size) in wanted.items()]
    for path, problem in send(carrier, snapshot.root, files, None).missed.items():
        raise UsageError(f"cannot read {path}: {problem}. Mend that, or list it in .gitignore")


def send(session: Session, root: str, files: list[tuple[str, int, Destination]], progress: Progress | None) -> Sent:
    """Each file has its path, its size, and where it goes."""
    sent, done, sizes = Sent([], {}, []), 0, [size for _, size, _ in files]
    paths = [os.path.join(root, path) for path, _, _ in files]
    for pieces, data in transfer.messages(paths, sizes if files and "key" in files[0][2] else None):
        addressed: list[transfer.Piece] = []
        for piece in pieces:
            path, _, target = files[piece.pop("file")]
            addressed.append({**piece, **target})
            if "problem" in piece:
                sent.missed[path] = piece["problem"]
            elif piece.get("growing") and "facts" in piece:
                sent.growing.append(path)
        sent.replaced.extend(session.call(calls.mirror.write, payload=data, pieces=addressed))
        done += len(data)
        if progress:
            progress(min(done, sum(sizes)), sum(sizes))
    return sent
