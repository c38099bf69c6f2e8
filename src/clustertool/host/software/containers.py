"""Run a job's bash inside an image. It shares the host's processes and network, so ct sees it as any other job."""

import os
import re
from shlex import quote
from typing import Dict, List

from ..system import processes, shell
from ..system.settings import Container, Settings

# A runtime's own processes. They would pass a TERM on once more, or die of it and lose the exit code.
CLIENTS = (
    *("podman", "conmon", "catatonit", "docker", "srun", "apptainer", "singularity", "starter", "starter-suid"),
    *("squashfuse", "squashfuse_ll", "fuse-overlayfs"),
)

_OF_THE_HOST = ("PATH", "LD_LIBRARY_PATH", "PYTHONPATH", "PYTHONHOME")
_PASSED = (shell.VARIABLE, processes.TOKEN_VARIABLE)


def wrap(
    settings: Settings, inner: List[str], work: str, folders: Dict[str, bool], name: str, gpus: List[str]
) -> List[str]:
    """`folders` says of each whether it may be written to. The variables travel inside the script, not as arguments."""
    container = settings["container"]
    assert container
    names = [
        one for one in re.findall(r"(?<![\w$-])([A-Za-z_]\w*)=", settings["envs"] or "") if one not in _OF_THE_HOST
    ]
    passed = f"$(declare -p {' '.join([*names, *_PASSED[1:]])} ${{!SLURM_@}} 2>/dev/null)"
    lines = [
        *shell.preamble(settings, modules=True),
        f'export {shell.VARIABLE}="{passed}"{quote(chr(10).join(["", *inner]))}',
    ]
    if is_apptainer(container):
        lines += [f'export {container["runtime"].upper()}ENV_{one}="${one}"' for one in _PASSED]
    return [*lines, "exec -- " + " ".join(map(quote, [*words(container, work, folders, name, gpus), *shell.BASH]))]


def is_apptainer(container: Container) -> bool:
    return container["runtime"] in ("apptainer", "singularity")


def words(container: Container, work: str, folders: Dict[str, bool], name: str, gpus: List[str]) -> List[str]:
    runtime, image = container["runtime"], container["image"]
    mounts = [f"{one}:{one}" + ":ro" * (not folders[one]) for one in sorted(folders) if os.path.exists(one)]
    if is_apptainer(container):
        own = ["--cleanenv", "--no-eval", "--no-home", f"--pwd={work}", *(f"--bind={one}" for one in mounts)]
        return [runtime, "exec", *own, *gpus, image]
    if runtime == "pyxis":
        step = ["--overlap", "--nodes=1", "--ntasks=1", f"--nodelist={os.environ.get('SLURMD_NODENAME')}", "--mpi=none"]
        own = [f"--container-image={image}", f"--container-mounts={','.join(mounts)}", f"--container-workdir={work}"]
        return ["srun", *step, "--unbuffered", "--cpu-bind=none", *own, "--no-container-mount-home"]
    own = ["--rm", "-i", f"--name={name}", "--pull=never", "--pid=host", "--ipc=host", "--network=host", "--uts=host"]
    own += ["--sig-proxy=false", "--log-driver=none", "--entrypoint=", "--security-opt=label=disable"]
    if runtime == "podman":
        own += ["--userns=keep-id"]
    else:  # The image may know neither the user nor a home.
        own += [f"--user={os.getuid()}:{os.getgid()}", *(f"--group-add={one}" for one in os.getgroups())]
        own += ["--env=HOME=/tmp", f"--env=USER={processes.user_name(os.getuid())}"]
    own += [f"--workdir={work}", *(f"--volume={one}" for one in mounts), *(f"--env={one}" for one in _PASSED)]
    return [runtime, "run", *own, *gpus, image]


def removal(container: Container, names: List[str]) -> List[str]:
    """For when the job's processes are gone. It may be empty."""
    return [container["runtime"], "rm", "--force", *names] if container["runtime"] in ("podman", "docker") else []
