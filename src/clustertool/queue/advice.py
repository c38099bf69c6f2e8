"""What to tell the user at submit about what may surprise their job."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from ..host.calls.intake import Staged
    from .job import Spec

SHELL_SCRIPTS = (".sh", ".bash", ".sbatch", ".slurm")

_SETS = r"""(?m)^[^#\n]*(?<![\w$])({})(=|["']\] *= *)["']?\d"""
_ADDITIONS: dict[Literal["shared", "code", "unlisted", "deleted"], str] = {
    "shared": "linked into each job's folder on {hosts}: {paths}. A job that writes there changes the original. "
    'To give each job its own, list it in "sync.no_link"',
    "code": "Python code that is not sent, and that jobs get from the project folder on {hosts}: {paths}. "
    "To run this machine's, `git add -f` it, and see that it is not excluded",
    "unlisted": "too large to rebuild beside the files that git tracks there, and so linked on {hosts}: {paths}. "
    "os.walk and rglob pass over such a link. `ct copy` makes the host's folder the same, and then it is linked whole",
    "deleted": "deleted here, so jobs do not get it from {hosts}: {paths}. "
    'If they need it from there, list it in "sync.exclude"',
}


def on_missing(absent: Mapping[str, list[str]], project: str) -> Iterator[str]:
    """`absent` has, by host, the ignored folders and the targets of links that it lacks."""
    for paths, hosts in _grouped(absent):
        yield (
            f"not sent, and missing on {hosts}: {paths}. "
            f'If the job needs that, put it in {project} there, or list it in "sync.extra"'
        )


def on_additions(staged: Mapping[str, "Staged"]) -> Iterator[str]:
    """`staged` is by host."""
    for key, text in _ADDITIONS.items():
        for paths, hosts in _grouped({host: reply[key] for host, reply in staged.items()}):
            yield text.format(hosts=hosts, paths=paths)


def on_scripts(spec: "Spec", words: list[str], project: str, uses_slurm: bool) -> Iterator[str]:
    """What the command, or a shell script that it names, holds for a life without ct."""
    from ..host.gpu.vendor import VENDORS  # `ct run` imports this file, and has no use for them.
    from ..host.job import command

    texts = {"the command": "\n".join(command.outlines(spec.command))}
    for word in words:
        if word.endswith((*SHELL_SCRIPTS, ".py")) or "." not in word[1:]:
            path = os.path.join(project, word)
            with contextlib.suppress(OSError):
                if os.path.isfile(path) and word[0] != "/":
                    with open(path, errors="replace") as file:
                        texts[word] = file.read(1 << 18)
    for name, text in texts.items():
        if re.search(r"(?m)^#SBATCH\b", text) and not spec.slurm.script:
            flags = "ct's flags, such as -g and -t" + f", or with `ct submit -s --script {name}`" * uses_slurm
            yield f"the #SBATCH lines of {name} have no effect here. Ask for what it needs with {flags}"
        if sets := re.search(_SETS.format("|".join(one.VISIBLE for one in VENDORS)), text):
            yield (
                f"{name} sets {sets[1]}, and so may use GPUs that the job does not hold. "
                "Take that out: ct sets it, and -m 'HOST{0;1}' chooses GPUs"
            )


def on_logout(lingers: bool) -> str:
    ask = "ask its administrator to list you in KillExcludeUsers"
    fix = f"`systemd-run --user` fails there, so {ask}" if lingers else f"Run `loginctl enable-linger` there, or {ask}"
    return f"logind's KillUserProcesses ends your jobs when ct's connection closes. {fix}"


def _grouped(by_host: Mapping[str, list[str]]) -> Iterator[tuple[str, str]]:
    groups: dict[str, list[str]] = {}
    for host, paths in by_host.items():
        if paths:
            groups.setdefault(", ".join(paths[:5]) + ", ..." * (len(paths) > 5), []).append(host)
    return ((paths, ", ".join(hosts)) for paths, hosts in groups.items())
