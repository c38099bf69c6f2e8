"""Let rsync draft a large file whose content may have shifted. Our own frames then check that draft and complete it.

So it does no harm if rsync is missing, fails, or reads a file that is being written.
"""

import contextlib
import os
import shlex

from ..remote import ssh
from ..remote.session import Session

REMOTE = "host:"
WORTHWHILE = 8 << 20  # It costs a login.


def draft(session: Session, source: str, old: str, spare: str) -> None:
    """Either `source` or the other two begin with `REMOTE`. `spare` gets the new content, with `old` as its basis."""
    import shutil

    if session.host.is_local or not shutil.which("rsync"):
        return
    import subprocess

    # A login of its own, since rsync would fill the shared connection's buffers.
    *login, _ = ssh.Route(session.host).unshared("", BatchMode="yes")
    old, place = old.removeprefix(REMOTE), spare.removeprefix(REMOTE)
    # The link gives rsync its basis. rsync replaces a file, and never writes into it.
    linking = f"[ -e {shlex.quote(place)} ] || ln -- {shlex.quote(old)} {shlex.quote(place)}"
    if spare == place:
        with contextlib.suppress(OSError):
            os.link(old, spare)
    program = "rsync" if spare == place else shlex.join(["sh", "-c", linking + '; exec rsync "$@"', "sh"])
    # rsync splits this itself, and puts its own word for the host first.
    shell = """sh -c 'shift; eval "exec $CT_SSH \\"\\$@\\""' sh"""
    environment = ssh.silent_environment() | {"RSYNC_RSH": shell, "CT_SSH": shlex.join(login)}
    flags = ["-szI", "--copy-links", "--partial", f"--timeout={int(6 * session.host.timeout)}"]
    words = ["rsync", *flags, f"--rsync-path={program}", "--", source, spare]
    session.trace(shlex.join(words))
    null = subprocess.DEVNULL
    subprocess.call(words, stdin=null, stdout=null, stderr=null, env=environment)
