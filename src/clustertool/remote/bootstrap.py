"""Start the host code on a machine where nothing is installed.

A line of bash finds a Python and gives it `_LOADER`. That asks for the code if the state folder lacks this version,
or a scratch purge has taken some of its files.
"""

import functools
import json
import os
import shlex
import sys
import zlib

from .. import host as host_package
from ..config.load import Host
from ..host.system.shell import in_double_quotes

NO_PYTHON = 93

_LOADER = """
import json, os, sys
if sys.version_info < (3, 6) or sys.getfilesystemencoding() != "utf-8":
    sys.exit(93)
source, sink = sys.stdin.buffer, sys.stdout.buffer
mark, root, code, count, name, may_move_in = sys.argv[1:]
def say(**message):
    body = json.dumps(message)
    sink.write(("%s %d %d 0\\n%s" % (mark, len(body), len(body), body)).encode())
    sink.flush()
root = os.path.normpath(os.path.join(os.path.expanduser("~"), os.path.expanduser(os.path.expandvars(root))))
home = os.path.join(root, "code", code)
if not may_move_in and not os.path.isdir(root):
    say(vacant=True)
    sys.exit()
if "$" in root:
    say(error='"state_dir" or "target_dir" uses a variable that is not set there: ' + root)
    sys.exit()
def is_whole():
    found = 0
    for _, folders, names in os.walk(home):
        folders[:] = set(folders) - {"__pycache__"}
        found += sum(one.endswith(".py") for one in names)
    return found >= int(count)
if not is_whole():
    import shutil, zlib
    say(want_code=True)
    while True:
        words = source.readline().split()
        data = source.read(int(words[1]))
        if words[0] == b"code":
            break
    files, draft = json.loads(zlib.decompress(data).decode()), home + "." + mark
    try:
        os.makedirs(root, 0o700, exist_ok=True)
        if not set(os.listdir(root)) - {"code", "lost+found"}:
            os.chmod(root, 0o700)
        elif len({"code", "active", "folder.json", "batches", "snapshots", "trash"} & set(os.listdir(root))) < 2:
            if os.listdir(root) != ["folder.json"]:
                raise OSError(0, "the folder holds other files")
        for path, text in files.items():
            os.makedirs(os.path.dirname(os.path.join(draft, "cthost", path)), exist_ok=True)
            with open(os.path.join(draft, "cthost", path), "w") as file:
                file.write(text)
        for path in files:
            with open(os.path.join(draft, "cthost", path)) as file:
                os.fsync(file.fileno())
        if os.path.isdir(home):
            for path in files:
                os.makedirs(os.path.dirname(os.path.join(home, "cthost", path)), exist_ok=True)
                os.rename(os.path.join(draft, "cthost", path), os.path.join(home, "cthost", path))
            shutil.rmtree(draft)
        else:
            os.rename(draft, home)
    except OSError as error:
        shutil.rmtree(draft, ignore_errors=True)
        if not is_whole():
            cause = "the disk is full (%s)" % error.strerror if error.errno in (28, 122) else error.strerror
            advice = 'Mend that, or set "state_dir" (on Slurm, "target_dir") to another folder'
            say(error="cannot use %s: %s. %s" % (root, cause, advice))
            sys.exit()
sys.path.insert(0, home)
from cthost.agent import serve
serve(root, name, mark.encode(), source, sink)
os._exit(0)
"""


@functools.cache
def version() -> str:
    """A checksum of the host code. Every command needs it, and hashlib takes longer to load than this to run."""
    data = b"\0".join(part for path, text in sorted(files().items()) for part in (os.fsencode(path), text))
    return f"{zlib.crc32(data):08x}{zlib.adler32(data):08x}"


@functools.cache
def files() -> dict[str, bytes]:
    root, found, folders = os.path.dirname(host_package.__file__), {}, [""]
    for folder in folders:
        for name in os.listdir(f"{root}/{folder}"):
            if name.endswith(".py"):
                with open(f"{root}/{folder}{name}", "rb", 0) as file:
                    found[folder + name] = file.read()
            elif name != "__pycache__" and os.path.isdir(f"{root}/{folder}{name}"):
                folders.append(f"{folder}{name}/")
    return found


@functools.cache
def code_frame() -> bytes:
    """The loader passes over any calls that were sent ahead of it."""
    data = zlib.compress(json.dumps({path: text.decode() for path, text in files().items()}).encode())
    return b"code %d\n%s" % (len(data), data)


def first_line(host: Host, mark: str, may_move_in: bool) -> bytes:
    # The system's Python comes before PATH's: it starts faster than a shim, and no one deletes it under a running job.
    pythons = [shlex.quote(sys.executable)] if host.is_local else ["/usr/bin/python3", "python3"]
    pythons = [*filter(None, [None if host.is_local else host.python3]), *pythons, "/usr/libexec/platform-python"]
    arguments = shlex.join([mark, host.state_dir, version(), str(len(files())), host.name, "yes" * may_move_in])
    loader = shlex.quote(f"exec({_LOADER!r})")
    search = "".join(in_double_quotes(folder) + ":" for folder in host.path)
    # Python 3.6 takes its file name encoding from the locale, and ignores -X utf8.
    attempts = [f"run {locale} {python}" for python in pythons for locale in ("C.UTF-8", "en_US.UTF-8")]
    run = (
        f'run() {{ local locale=$1; shift; local python=$(PATH="{search}$PATH" type -P "$1"); shift; '
        f'[ -n "$python" ] || return; CT_USER_LC_ALL=$LC_ALL LC_ALL=$locale "$python" "$@" -I -S -X utf8 -c {loader} '
        f"{arguments}; case $? in {NO_PYTHON}|2|126|127) ;; *) exit;; esac; }}"
    )
    return os.fsencode("; ".join([run, *attempts, f"exit {NO_PYTHON}"]).replace("\n", " ") + "\n")
