"""List and read a folder of the user's, for `ct gather`."""

import os
import stat

from ..files import transfer
from ..files.uploads import Uploads, identity
from ..state.records import Record
from ..system import heartbeat, shell
from .context import Context


def listing(context: Context, place: str, project: str) -> Record:
    """Each entry is [path, mode, size, mtime in ns, a link's target, whether ct uploaded it, inode].

    Paths start at `root`, which is `place` if that is a folder, and otherwise the folder that holds it.
    """
    place, project = shell.locate(place), shell.locate(project)
    if not os.path.exists(place):
        return {"root": None}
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
                pending += [f"{path}/{name}" for name in os.listdir(full) if not name.startswith(transfer.DRAFT)]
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
        facts = [status.st_mode, status.st_size, status.st_mtime_ns]
        entries.append([path, *facts, target, is_ours, status.st_ino])
    return {
        "root": root,
        "is_folder": is_folder,
        "identity": identity(context.folder, root),
        "entries": sorted(entries),
        "unreadable": sorted(unreadable),
    }
