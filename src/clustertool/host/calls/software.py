"""What the laptop must know and bring, so that a host can build an environment or run an image."""

import os
import re
import subprocess
from typing import Tuple

from ..job import one_off
from ..software import containers, environments, recipes, requirements
from ..state import records
from ..state.folder import remove_tree
from ..state.records import Refusal
from ..state.schema import Environment, Login
from ..system import shell
from ..system.settings import Container, Settings
from ..system.shapes import Dict, List, Optional, TypedDict
from .context import Context

_OFFLINE = re.compile(r"(?i)error sending request|dns error|timed out|connect(ion)? (error|refused)|unreachable")
_CHOOSING = re.compile(r"\bUV_(?:\w*INDEX\w*|TORCH_BACKEND|PRERELEASE|RESOLUTION|EXCLUDE_NEWER)(?==)")
_TO_PULL = 6 * 3600.0


class Stock(TypedDict):
    """`program` is the path for the laptop's, unless one that is new enough is here."""

    is_built: bool
    program: Optional[str]
    machine: str
    libc: str


class Offline(TypedDict):
    """The Python to fetch packages for, and the folder for those."""

    python: str
    version: str
    folder: str
    variables: Dict[str, str]  # The config's choice of an index, as it comes out here.


def stock(context: Context, environment: Environment, settings: Settings, oldest: List[int]) -> Stock:
    found = Stock(is_built=True, program=None, machine=os.uname().machine, libc=environments.libc())
    if environments.find(context.folder, _name(environment, settings)):
        return found
    program = recipes.program_of(environment)
    status, said = _run(context, settings, [program, "--version"], 60)
    version = re.search(r"(?m)^(?:uv )?(\d+)\.(\d+)", said) if status == 0 else None
    is_fit = version and list(map(int, version.groups())) >= oldest
    return {**found, "is_built": False, "program": None if is_fit else context.folder.path("programs", program)}


def offline(
    context: Context, environment: Environment, settings: Settings, index: Optional[str], python: str
) -> Optional[Offline]:
    """None if uv reaches its index from here, or the packages have come. `python` is the project's wish."""
    name = _name(environment, settings)
    if os.path.isdir(environments.path(context.folder, name + ".packages")):
        return None
    more = {"UV_HTTP_TIMEOUT": "8", "UV_HTTP_RETRIES": "1", **({"UV_DEFAULT_INDEX": index} if index else {})}
    words = ["uv", "pip", "compile", "--no-cache", "--no-deps", "--no-python-downloads", "-"]
    status, said = _run(context, settings, words, 40, more, b"pip\n")
    if status == 0 or (status is not None and not _OFFLINE.search(said)):
        return None
    wish = recipes.python_flags(_login(settings))[1:] or [python] * bool(python)
    status, said = _run(context, settings, ["uv", "python", "find", "--offline", "--no-project", "--system", *wish], 60)
    if status != 0:
        raise Refusal(f'it has no network, and no Python to build on ({recipes.reason(said)}). Name one with "python"')
    path = said.strip().splitlines()[-1]
    version = _run(context, settings, [path, "-c", "import sys; print('%d.%d' % sys.version_info[:2])"], 60)[1].split()[
        -1
    ]
    # While it fills, no other command may take it for a leftover: the caller holds the store's lock.
    folder = environments.path(context.folder, f"{name}.{records.token()}")
    values = {one: _run(context, settings, ["printenv", one], 60) for one in _CHOOSING.findall(settings["envs"] or "")}
    variables = {one: said.splitlines()[-1] for one, (status, said) in values.items() if status == 0}
    return Offline(python=path, version=version, folder=folder, variables=variables)


def deliver(context: Context, environment: Environment, settings: Settings, where: Offline) -> None:
    os.makedirs(where["folder"] + "/site", exist_ok=True)
    records.publish(where["folder"] + "/python.json", recipes.Fetched(python=where["python"]))
    packages = environments.path(context.folder, _name(environment, settings) + ".packages")
    try:
        os.rename(where["folder"], packages)
    except OSError:
        remove_tree(where["folder"])
        if not os.path.isdir(packages):  # Else another submit was quicker.
            raise


def container(
    context: Context, image: str, settings: Settings, project: str, mounts: List[str], is_slurms: bool
) -> Container:
    """Finds the runtime, pulls the image if it must, and proves that the two work. The result names one fixed image."""

    def run(*words: str, seconds: float = 120) -> Tuple[Optional[int], str]:
        return _run(context, settings, list(words), seconds)

    def has(program: str) -> bool:
        return run("bash", "-c", f"type -P {program}")[0] == 0

    login, project = _login(settings), shell.locate(project)
    path = os.path.join(project, shell.expand(image, login["environment"]))
    is_file = image.endswith((".sif", ".sqsh", ".simg")) or image[0] in "./~$" or os.path.exists(path)
    if is_file and not os.path.exists(path):
        raise Refusal(f'there is no image {path}. Put it there, or list it in "sync.extra"')
    found = Container(runtime="pyxis", image=os.path.realpath(path) if is_file else image, mounts=[])
    found["mounts"] = [os.path.join(project, shell.expand(one, login["environment"])) for one in mounts]
    for one in (one for one in found["mounts"] if not os.path.exists(one)):
        raise Refusal(f'"image_mounts" names {one}, which is not there')
    has_pyxis = is_slurms and not image.endswith((".sif", ".simg")) and "--container-image" in run("srun", "--help")[1]
    if has_pyxis and not os.path.isdir(path):
        return found
    problems = []
    for runtime in ("apptainer", "singularity") if is_file else ("apptainer", "singularity", "podman", "docker"):
        if not has(runtime):
            continue
        found["runtime"] = runtime
        try:
            if not is_file:
                found["image"] = _pulled(context, settings, found, image)
            trial = containers.words(found, "/", {}, "ct-" + records.token(), [])
            _must(run(*trial, "bash", "-c", "true"), "it does not run, or has no bash")
            return found
        except Refusal as error:
            problems.append(f"{runtime}: {error}")
    wanted = "Apptainer" if is_file else "Apptainer, Podman or Docker"
    lack = f'it has no container runtime. Have {wanted} installed, or name its folder in "path" or its "modules"'
    raise Refusal(f"cannot use the image {image} ({'; '.join(problems)}). Check its name" if problems else lack)


def _pulled(context: Context, settings: Settings, found: Container, image: str) -> str:
    runtime = found["runtime"]
    if containers.is_apptainer(found):
        path = context.folder.path("images", re.sub(r"[^\w.-]+", "_", image)[-200:] + ".sif")
        draft = context.folder.path("trash", records.token() + ".sif")
        if not os.path.exists(path):
            words = [runtime, "pull", draft, image if "://" in image else "docker://" + image]
            _must(_run(context, settings, words, _TO_PULL), "it cannot be pulled")
            os.makedirs(os.path.dirname(path), exist_ok=True)
            os.rename(draft, path)
        return path
    image = image.replace("docker://", "", 1)
    look = [runtime, "image", "inspect", "--format={{.Id}}", image]
    if _run(context, settings, look, 120)[0] != 0:
        _must(_run(context, settings, [runtime, "pull", image], _TO_PULL), "it cannot be pulled")
    return _must(_run(context, settings, look, 120), "it cannot be read").split()[-1]


def _must(outcome: Tuple[Optional[int], str], problem: str) -> str:
    status, said = outcome
    if status != 0:
        raise Refusal(f"{problem}: {requirements.without_passwords(''.join(said.strip().splitlines()[-1:]))[:300]}")
    return said


def _name(environment: Environment, settings: Settings) -> str:
    return environments.name_of(environment, environments.this_platform(), settings)


def _login(settings: Settings) -> Login:
    return Login(settings=settings, environment=shell.login_environment())


def _run(
    context: Context,
    settings: Settings,
    words: List[str],
    seconds: float,
    more: Optional[Dict[str, str]] = None,
    stdin: bytes = b"",
) -> Tuple[Optional[int], str]:
    variables = {**recipes.script(context.folder, _login(settings), words), **(more or {})}
    return one_off.finish(variables, stdin, seconds, subprocess.STDOUT)[:2]
