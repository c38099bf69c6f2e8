"""List and read a folder of the user's, for `ct gather`."""

import os
import stat

from ..files.drafts import DRAFT
from ..files.uploads import Uploads, identity
from ..system import heartbeat, shell
from ..system.shapes import List, Optional, Tuple, TypedDict
from .context import Context


class Listing(TypedDict):
    """Paths start at `root`, which is the place if that is a folder, and otherwise the folder that holds it."""

    root: str
    is_folder: bool
    identity: str
    # Path, mode, size, mtime in ns, a link's target, whether ct uploaded it, and inode.
    entries: List[Tuple[str, int, int, int, Optional[str], bool, int]]
    unreadable: List[str]


def listing(context: Context, place: str, project: str) -> Optional[Listing]:
    place, project = shell.locate(place), shell.locate(project)
    if not os.path.exists(place):
        return None
    is_folder = os.path.isdir(place)
    root = place if is_folder else os.path.dirname(place)
    uploads, inside = Uploads(context.folder, project), os.path.relpath(root, project)
    entries, unreadable = [], []
    pending = os.listdir(root) if is_folder else [os.path.basename(place)]
    while pending:
        heartbeat.beat()
        path = pending.pop()
        full = os.path.join(root, path)
        try:
            status = os.stat(full, follow_symlinks=not is_folder)
            target = os.readlink(full) if stat.S_ISLNK(status.st_mode) else None
            if stat.S_ISDIR(status.st_mode):
                if os.path.samefile(full, context.folder.root):
                    continue
                pending += [f"{path}/{name}" for name in os.listdir(full) if not name.startswith(DRAFT)]
            elif not target and not stat.S_ISREG(status.st_mode):
                continue
            elif not target and not os.access(full, os.R_OK):
                raise PermissionError
        except FileNotFoundError:
            continue
        except OSError:
            unreadable.append(path)
            continue
        is_ours = uploads.is_ours(os.path.normpath(os.path.join(inside, path)), status)
        entries.append((path, status.st_mode, status.st_size, status.st_mtime_ns, target, is_ours, status.st_ino))
    return {
        "root": root,
        "is_folder": is_folder,
        "identity": identity(context.folder, root),
        "entries": sorted(entries),
        "unreadable": sorted(unreadable),
    }
