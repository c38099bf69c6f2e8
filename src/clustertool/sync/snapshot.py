"""Describe the project as it is now, by the hashes of its files."""

import json
import os
import stat
import time
from typing import NamedTuple

from ..config.load import Sync
from ..host.files import store
from ..host.files.patterns import from_rsync
from ..host.state import records
from ..host.system.shapes import Dict, TypedDict, Unchecked
from .cache import cache_path
from .tree import NEVER_SENT, Tree, unreadable

# wandb/ stays apart for each job, as it would in separate checkouts.
NEVER_LINKED = [*NEVER_SENT, ".git", "/wandb/"]


class Snapshot(NamedTuple):
    name: str
    record: store.Snapshot
    root: str


class _Hashes(TypedDict):
    files: Dict[str, Unchecked[list[str | int]]]  # Each one's key and size, and then its stamp.


def take(tree: Tree, settings: Sync) -> Snapshot:
    cache_file = cache_path("hashes", _hash_of(tree.root) + ".json")
    cached = (records.read_cache(cache_file, _Hashes) or _Hashes(files={}))["files"]
    known: dict[str, list[str | int]] = {}
    files = []
    for path, status in sorted(tree.files.items()):
        stamp = [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]
        old = cached.get(path, [])
        key, size = (str(old[0]), int(old[1])) if old[2:] == stamp else _read(tree.root, path, status)
        # A file changed just now could change again within the same tick of the clock.
        if time.time() - status.st_ctime > records.SETTLED_SECONDS:
            known[path] = [key, size, *stamp]
        files.append((path, key, size, stat.S_IMODE(status.st_mode) & 0o777, status.st_mtime_ns))
    if known != cached:
        records.write_cache(cache_file, _Hashes(files=known))
    unlinked = from_rsync(settings.outer_no_link, settings.above) + from_rsync(NEVER_LINKED + settings.no_link)
    record = store.Snapshot(
        folders=tree.folders,
        files=files,
        links=sorted(tree.links.items()),
        partial=tree.partial,
        ignored=list(tree.ignored),
        excluded=list(tree.excluded),
        unlinked=list(unlinked),
    )
    return Snapshot(_hash_of(json.dumps(record)), record, tree.root)


def _read(root: str, path: str, status: os.stat_result) -> tuple[str, int]:
    digest, size = store.new_hash(), 0
    try:
        with open(os.path.join(root, path), "rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
                size += len(block)
    except OSError as error:
        raise unreadable(error) from None
    return store.key_of(digest, bool(status.st_mode & stat.S_IXUSR)), size


def _hash_of(text: str) -> str:
    digest = store.new_hash()
    digest.update(os.fsencode(text))
    return digest.hexdigest()
