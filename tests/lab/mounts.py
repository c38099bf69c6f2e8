"""Builds the file systems of the laptop and the hosts. Runs only in init.py, inside a private mount namespace."""

import contextlib
import ctypes
import os
import re
import stat

RDONLY, REMOUNT, BIND, RECURSIVE, UNBINDABLE = 1, 32, 0x1000, 0x4000, 0x20000
DETACH = 2
EMPTY_ON_HOSTS = ("etc", "home", "media", "mnt", "proc", "root", "run", "scratch", "srv", "tmp")
TEMPORARY = ("/tmp", "/var/tmp", "/dev/shm", "/run/screen")

libc = ctypes.CDLL(None, use_errno=True)


def checked(result, path):
    if result != 0:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code), path)


def mount(source, target, kind="", flags=0, options=""):
    names = map(os.fsencode, (source, target, kind))
    checked(libc.mount(*names, ctypes.c_ulong(flags), options.encode()), target)


def unmount(target):
    checked(libc.umount2(os.fsencode(target), DETACH), target)


def tmpfs(target, options="mode=755"):
    os.makedirs(target, exist_ok=True)
    mount("tmpfs", target, "tmpfs", options=options)


def bind(source, target, writable=True):
    if os.path.isdir(source):
        os.makedirs(target, exist_ok=True)
    elif not os.path.exists(target):
        os.mknod(target)
    mount(source, target, flags=BIND | RECURSIVE)
    if not writable:
        mount("", target, flags=REMOUNT | BIND | RDONLY)


def mirror(folder, target, without=()):
    """Show each entry of `folder`, read-only, in a new tmpfs: entries can then be added or left out."""
    tmpfs(target)
    fill(folder, target, without)


def fill(folder, target, without):
    for entry in os.scandir(folder):
        if entry.name in without:
            continue
        if entry.is_symlink():
            os.symlink(os.readlink(entry.path), f"{target}/{entry.name}")
        else:
            bind(entry.path, f"{target}/{entry.name}", writable=False)


def expose(folder, root):
    """Let every account read `folder` at its usual path, even if it lies in a private or hidden place."""
    path = root
    for part in folder.strip("/").split("/"):
        path += "/" + part
        if os.path.isdir(path) and not os.stat(path).st_mode & 0o001:
            tmpfs(path)
    if not os.path.isdir(path) or not os.listdir(path):
        mirror(folder, path)


def wipe(folder):
    """Empty a tmpfs folder. Stops at mount points, behind which lie the machine's real files."""
    device = os.stat(folder).st_dev
    for entry in os.scandir(folder):
        if not entry.is_dir(follow_symlinks=False):
            os.unlink(entry.path)
        elif entry.stat().st_dev == device:
            wipe(entry.path)
            if not os.listdir(entry.path):
                os.rmdir(entry.path)


def make_devices(folder):
    """A /dev of the host's own. Its GPU devices can be held open, and act like /dev/null."""
    tmpfs(folder)
    real = {name: name for name in ("null", "zero", "full", "random", "urandom", "tty")}
    for name, model in (real | dict.fromkeys(("nvidia0", "nvidia1", "nvidiactl"), "null")).items():
        os.mknod(f"{folder}/{name}", stat.S_IFCHR, os.stat(f"/dev/{model}").st_rdev)
        os.chmod(f"{folder}/{name}", 0o666)
    os.mkdir(f"{folder}/pts")
    mount("devpts", f"{folder}/pts", "devpts", options="newinstance,ptmxmode=666,mode=620,gid=5")
    streams = {name: f"/proc/self/fd/{number}" for number, name in enumerate(("stdin", "stdout", "stderr"))}
    for name, target in {"ptmx": "pts/ptmx", "fd": "/proc/self/fd", **streams}.items():
        os.symlink(target, f"{folder}/{name}")


def build_host(root, etc, boot_id, writable, readable, programs, hidden=()):
    """Switch to a root of the host's own, which lets it have a /scratch although the machine has none."""
    tmpfs(root)
    mount("", root, flags=UNBINDABLE)
    fill("/", root, without={*EMPTY_ON_HOSTS, "dev"})
    for name in EMPTY_ON_HOSTS:
        os.mkdir(f"{root}/{name}")
    make_devices(f"{root}/dev")
    mount("proc", f"{root}/proc", "proc")
    bind(boot_id, f"{root}/proc/sys/kernel/random/boot_id")
    for folder in TEMPORARY:
        tmpfs(root + folder, "mode=1777")
    tmpfs(f"{root}/var/log")
    os.mkdir(f"{root}/run/sshd")

    fill("/etc", f"{root}/etc", without=os.listdir(etc))
    fill(etc, f"{root}/etc", without=())
    mirror("/usr/local/bin", f"{root}/usr/local/bin", without=programs)
    for name, target in programs.items():
        os.symlink(target, f"{root}/usr/local/bin/{name}")
    hidden = ["nvidia-smi", *hidden]
    if any(os.path.exists(f"/usr/bin/{name}") for name in hidden):
        mirror("/usr/bin", f"{root}/usr/bin", without=hidden)
    for target, source in writable.items():
        bind(source, root + target)
    for folder in readable:
        expose(folder, root)

    os.chdir(root)
    checked(libc.pivot_root(b".", b"."), root)
    unmount(".")
    os.chdir("/")


class SharedTmp:
    """A private /tmp that shows the real one's folders, apart from ct's own /tmp/ct-UID.

    Mounting over /tmp/ct-UID alone would need that folder to be made on the real machine.
    """

    def __init__(self):
        self.real = f"/proc/self/fd/{os.open('/tmp', os.O_RDONLY)}"
        self.shown = set()
        tmpfs("/tmp", "mode=1777")
        self.refresh()

    def refresh(self):
        folders = {
            (entry.name, entry.inode())
            for entry in os.scandir(self.real)
            if entry.is_dir(follow_symlinks=False) and not re.match(r"ct-\d", entry.name)
        }
        for name, _ in self.shown - folders:
            with contextlib.suppress(OSError):
                unmount(f"/tmp/{name}")
                os.rmdir(f"/tmp/{name}")
        for name, _ in folders - self.shown:
            # Other programs delete their folders at any moment.
            with contextlib.suppress(FileNotFoundError):
                os.makedirs(f"/tmp/{name}", exist_ok=True)
                mount(f"{self.real}/{name}", f"/tmp/{name}", flags=BIND | RECURSIVE)
        self.shown = folders
