"""sbatch's options, as getopt reads them. Plugins add more, so one that is unknown here is passed on."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

_LETTERS = dict(
    pair.split("=")
    for pair in """a=array A=account b=begin B=extra-node-info c=cpus-per-task C=constraint d=dependency D=chdir e=error
    F=nodefile G=gpus H=hold i=input J=job-name k=no-kill L=licenses M=clusters m=distribution n=ntasks N=nodes o=output
    O=overcommit p=partition q=qos Q=quiet s=oversubscribe S=core-spec t=time v=verbose W=wait w=nodelist x=exclude
    h=help V=version""".split()  # noqa: SIM905
)
# These take a value only after "=", if at all.
_SWITCHES = """contiguous exclusive get-user-env help hold ignore-pbs no-kill no-requeue nice overcommit oversubscribe
    parsable propagate quiet reboot requeue spread-job test-only usage use-min-nodes verbose version wait""".split()  # noqa: SIM905
_OTHERS = """cluster cluster-constraint comment cpu-freq cpus-per-gpu deadline export export-file gres gres-flags
    gpu-bind gpu-freq gpus-per-node gpus-per-socket gpus-per-task mail-type mail-user mem mem-bind mem-per-cpu
    mem-per-gpu ntasks-per-core ntasks-per-gpu ntasks-per-node ntasks-per-socket open-mode reservation signal
    sockets-per-node tasks-per-node time-min wait-all-nodes wrap""".split()  # noqa: SIM905
_NAMES = {*_LETTERS.values(), *_SWITCHES, *_OTHERS}
# sbatch takes one of each family at most.
_FAMILIES = {
    **dict.fromkeys(("gpus-per-node", "gpus-per-socket", "gpus-per-task"), "gpus"),
    **dict.fromkeys(("mem-per-cpu", "mem-per-gpu"), "mem"),
    "cpus-per-gpu": "cpus-per-task",
    "tasks-per-node": "ntasks-per-node",
    "cluster": "clusters",
}
# These would send the job, or its answer, where ct does not look.
HIDING = ("clusters", "wrap", "wait", "test-only", "help", "usage", "version")


class Stray(Exception):
    """A word that is neither an option nor the value of one, or an option that lacks its value."""

    def __init__(self, word: str, line: int) -> None:
        super().__init__(word)
        self.line = line


class Option(NamedTuple):
    name: str  # The long one.
    value: str | None
    typed: Sequence[str] = ()
    line: int = 0  # In a script.

    @property
    def word(self) -> str:
        return f"--{self.name}" + ("" if self.value is None else f"={self.value}")

    @property
    def family(self) -> str:
        return "gpus" if self.name == "gres" and self.gpu_count else _FAMILIES.get(self.name, self.name)

    @property
    def gpu_count(self) -> int:
        items = (self.value or "").split(",")
        items = [one for one in items if _is_gpu(one)] if self.name == "gres" else items
        return sum(int(end) if (end := one.rpartition(":")[2]).isdecimal() else 1 for one in items)

    @property
    def other_resources(self) -> list[str]:
        """What a --gres asks for beside GPUs."""
        return [one for one in (self.value or "").split(",") if self.name == "gres" and not _is_gpu(one)]


def parse(words: Iterable[tuple[int, str]]) -> list[Option]:
    """Each word comes with its line."""
    found, rest = [], list(words)[::-1]
    while rest:
        line, word = rest.pop()
        typed, value = [word], None
        if match := re.fullmatch(r"(?s)--(\w[\w-]*)(?:=(.*))?", word):
            longer = [name for name in _NAMES if name.startswith(match[1])]
            name, value = longer[0] if len(longer) == 1 else match[1], match[2]
        elif word[:1] == "-" and word[1:2] in _LETTERS:
            name, value = _LETTERS[word[1]], word[2:] or None
            if value and name in _SWITCHES and name != "no-kill":
                rest.append((line, "-" + value))
                typed, value = [word[:2]], None
        else:
            raise Stray(word, line)
        if value is None and name not in _SWITCHES:
            if rest and (name in _NAMES or not rest[-1][1].startswith("-")):
                value = rest.pop()[1]
                typed.append(value)
            elif name in _NAMES:
                raise Stray(word, line)
        found.append(Option(name, value, typed, line))
    return found


def last(options: Iterable[Option], family: str) -> Option | None:
    return next((one for one in reversed(list(options)) if one.family == family), None)


def _is_gpu(item: str) -> bool:
    return bool(re.match(r"(gres[:/])?gpu(:|$)", item))
