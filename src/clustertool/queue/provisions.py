"""Bring a host what it lacks to build an environment: uv or micromamba, and with no network the packages too."""

import functools
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping
from typing import TYPE_CHECKING

from ..config.text import read_text
from ..errors import HostError
from ..host.files.transfer import Destination
from ..host.software import recipes, requirements
from ..host.state.schema import Environment
from ..host.system.settings import Settings
from ..remote import calls
from ..remote.session import Session
from ..sync import upload
from .fleet import Fleet
from .parcel import Parcel

if TYPE_CHECKING:
    from ..host.calls.software import Offline, Stock

_OLDEST = {"uv": [0, 8], "micromamba": [1, 5]}
_CONDA_PLATFORMS = {"x86_64": "linux-64"}
_locks: dict[str, threading.Lock] = {}


def provide(fleet: Fleet, session: Session, environment: Environment, settings: Settings, parcel: Parcel) -> None:
    name, program = session.host.name, recipes.program_of(environment)
    stock = session.call(calls.software.stock, environment, settings, _OLDEST[program])
    if stock["is_built"]:
        return
    with _locks.setdefault(session.folder, threading.Lock()), tempfile.TemporaryDirectory() as folder:
        if stock["program"]:
            path = (_uv_for if program == "uv" else _micromamba_for)(name, stock, folder)
            _send(fleet, session, {path: stock["program"]})
        if program != "uv":
            return
        needs_all = any(os.path.basename(path) in requirements.PACKAGING for path in environment["files"])
        parcel.write(work := os.path.join(folder, "work"), environment["files"])
        text = _text(work, environment["file"])
        if re.search(r"(?m)^\s*--no-index", text):
            return
        where = session.call(
            calls.software.offline, environment, settings, requirements.index(text), _python(work, environment)
        )
        if where:
            fleet.notify(f"{name} reaches no package index, so this machine fetches the packages, and sends them")
            if needs_all:  # A setup.py may read any file.
                parcel.write(work := os.path.join(folder, "whole"), None)
            site = _fetch(name, environment, work, stock, where)
            paths = (os.path.join(parent, one) for parent, _, names in os.walk(site) for one in names)
            _send(fleet, session, {path: f"{where['folder']}/site/{os.path.relpath(path, site)}" for path in paths})
            session.call(calls.software.deliver, environment, settings, where)


def _send(fleet: Fleet, session: Session, places: dict[str, str]) -> None:
    files = [(path, os.path.getsize(path), Destination(path=place)) for path, place in places.items()]
    for path, problem in upload.send(session, "/", files, fleet.progress(session.host.name)).missed.items():
        raise HostError(session.host.name, f"cannot read {path} here: {problem}")


def _text(work: str, path: str) -> str:
    return read_text(os.path.join(work, path), path) if os.path.exists(os.path.join(work, path)) else ""


def _python(work: str, environment: Environment) -> str:
    """As uv's --python takes it."""
    folder = os.path.dirname(environment["file"])
    pinned = re.findall(r"(?m)^[^#\s]+", _text(work, os.path.join(folder, ".python-version")))
    text = "" if environment["kind"] == "requirements" else _text(work, environment["file"])
    return str([*pinned, *re.findall(r"""(?m)^requires-python *= *["'](.+?)["']""", text), ""][0])


def _own_uv() -> str:
    import uv

    return os.fsdecode(uv.find_uv_bin())


def _is_like_us(stock: "Stock") -> bool:
    return sys.platform == "linux" and stock["machine"] == os.uname().machine and stock["libc"] != "musl"


def _platform(stock: "Stock") -> str:
    """uv knows only some versions of glibc."""
    if stock["libc"] == "musl":
        return f"--python-platform={stock['machine']}-unknown-linux-musl"
    minor = int(stock["libc"].split(".")[1])
    known = min(minor, 40) if minor >= 31 else 28 if minor >= 28 else 17
    return f"--python-platform={stock['machine']}-manylinux_2_{known}"


def _uv_for(host: str, stock: "Stock", folder: str) -> str:
    if _is_like_us(stock):
        return _own_uv()
    words = ["pip", "install", "--python", sys.executable, _platform(stock), "--target", folder, "uv"]
    _run(host, [_own_uv(), *words], folder, "uv for its platform")
    return os.path.join(folder, "bin", "uv")


def _micromamba_for(host: str, stock: "Stock", folder: str) -> str:
    own = shutil.which("micromamba")
    if own and _is_like_us(stock):
        return own
    if not (conda := own or shutil.which("mamba") or shutil.which("conda")):
        advice = "Install micromamba on either, or use a requirements.txt"
        raise HostError(host, f"it has no micromamba, and this machine has none to bring. {advice}")
    words = ["create", "--yes", "--quiet", "--no-deps", "--override-channels", "--channel=conda-forge", "micromamba"]
    subdir = _CONDA_PLATFORMS.get(stock["machine"], f"linux-{stock['machine']}")
    variables = {"CONDA_SUBDIR": subdir, "CONDA_OVERRIDE_GLIBC": "2.17"}
    _run(host, [conda, *words, f"--prefix={folder}/mamba"], folder, "micromamba for its platform", variables)
    return os.path.join(folder, "mamba", "bin", "micromamba")


def _fetch(host: str, environment: Environment, work: str, stock: "Stock", where: "Offline") -> str:
    """Returns a folder with the wheels for that host, unpacked."""
    uv, file, site = _own_uv(), environment["file"], os.path.join(os.path.dirname(work), "site")
    run = functools.partial(_run, host, folder=work, what="its packages", variables=where["variables"])
    if environment["kind"] == "requirements":
        wanted = requirements.for_pip(work, environment["files"], file)
    else:
        project = ["--project", os.path.dirname(file) or "."]
        if environment["kind"] == "pyproject":
            run([uv, "lock", *project])
        wanted = ["-r", os.path.join(work, os.path.dirname(file), "pylock.ct.toml")]
        skipped = [f"--no-emit-package={name}" for name in recipes.own_packages(work, file)]
        run([uv, "export", "--frozen", *project, *skipped, "--output-file", wanted[1]])
    target = ["--python", sys.executable, f"--python-version={where['version']}", _platform(stock), "--target", site]
    run([uv, "pip", "install", *target, *wanted])
    return site


def _run(host: str, words: list[str], folder: str, what: str, variables: Mapping[str, str] = {}) -> None:
    done = subprocess.run(
        words,
        cwd=folder,
        env={**os.environ, **variables},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode:
        raise HostError(host, f"cannot fetch {what}: {recipes.reason(requirements.without_passwords(done.stderr))}")
