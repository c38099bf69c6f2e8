"""Lay sbatch's options over each other: the config's, a script's, those of --sbatch, and ct's own."""

import shlex
from collections.abc import Callable, Collection, Sequence

from ..config.schema import SlurmTarget
from ..errors import UsageError
from ..host.state.schema import Script
from ..queue.job import SlurmOptions
from . import arguments
from .arguments import Option

_DAINT_FLAGS = "--constraint=gpu --switches=1"
_ALWAYS_OURS = {"time": "-t", "output": '"out_dir"', "error": '"out_dir"', "job-name": "-n"}
_FLAGS = {
    "nodes": "--nodes",
    "gpus": "-g and -gt",
    "cpus-per-task": "-ncpu",
    "mem": "-mem",
    "partition": "-sp",
    "ntasks-per-node": "-mgpu",
}


class Layers:
    """`given` are the options that came with the job: its script's, and those of --sbatch."""

    def __init__(self, name: str, target: SlurmTarget, options: SlurmOptions, notify: Callable[[str], None]) -> None:
        self._name, self._target, self._script, self._notify = name, target, options.script, notify
        is_daint = target.get("template", "daint") in ("daint", "cscs")
        usual = _DAINT_FLAGS if is_daint and not options.script else ""
        self.config = self._read(shlex.split(target.get("slurm_flags", usual)), '"slurm_flags"')
        self.added = self._read(options.sbatch, "--sbatch")
        ours = {**_ALWAYS_OURS, "chdir": "--in-place", "signal": "--signal", "nodes": "--nodes"}
        for one in (one for one in self.added if one.family in ours):
            raise self._refusal(f"--sbatch cannot give {one.typed[0]}, since ct sets it. Use {ours[one.family]}")
        lines = options.script["options"] if options.script else []
        self.given = self._yield(arguments.parse(lines), self.added, "--sbatch") + self.added

    def flags(self, ours: list[Option], asked: Collection[str]) -> list[str]:
        """`asked` are the families that the user's flags have set. The rest of `ours` are defaults, and yield."""
        ours = [one for one in ours if one.family in asked or not arguments.last(self.given, one.family)]
        for one in ours:
            self.given = self._yield(self.given, [one], _FLAGS.get(one.family, one.word))
        self.added = [one for one in self.added if one in self.given]
        taken = {one.family for one in self.given}
        config = [one for one in self.config if one.family not in taken or one.family == "exclude"]
        config = [one for one in config if self._stands(one, ours)]
        every = [*config, *self.given, *ours]
        # Of two such flags sbatch would heed only the later.
        gres = [one for one in every if one.name == "gres"]
        if gres[1:]:
            items = [*(item for one in gres[:-1] for item in one.other_resources), gres[-1].value or ""]
            ours = [*(one for one in ours if one.name != "gres"), Option("gres", ",".join(dict.fromkeys(items)))]
        if self._script:
            kept = [(one.line, one.word) for one in [*self.given, *ours]]
            self._script = {**self._script, "options": kept}
        account = [f"--account={self._target['account']}"] if self._target.get("account") else []
        return [*account, *(word for one in config for word in one.typed), *(one.word for one in [*self.given, *ours])]

    def drop(self, family: str, flag: str) -> None:
        self.given = self._yield(self.given, [Option(family, "0")], flag)

    @property
    def script(self) -> Script | None:
        """With all that the job has asked for, so that it alone asks for the same again."""
        return self._script

    def _stands(self, theirs: Option, ours: list[Option]) -> bool:
        """Whether an option of "slurm_flags" goes to sbatch. It is never overruled in silence."""
        shown, rival = theirs.typed[0].partition("=")[0], arguments.last(ours, theirs.family)
        instead = _ALWAYS_OURS.get(theirs.family) or (rival and _FLAGS.get(theirs.family))
        if rival and theirs.family == "gpus" and "gpu_flag" in self._target:
            raise self._refusal(
                f'"gpu_flag" and {shown} in "slurm_flags" both ask for GPUs. Take one out of the config'
            )
        if rival and theirs.family == "gpus" and theirs.name != rival.name:
            advice = 'Set "gpu_flag" to the form that the site wants, and take it out of "slurm_flags"'
            self._notify(f'{shown} in "slurm_flags" and ct\'s {rival.word} both ask for GPUs. {advice}')
        elif instead and theirs.family != "partition" and not (self._script and theirs.family == "time"):
            self._notify(f'{shown} in "slurm_flags" has no effect, since ct sets it. Use {instead}')
            return not rival or rival.name == theirs.name
        return True

    def _yield(self, lower: list[Option], higher: Sequence[Option], flag: str) -> list[Option]:
        kept = []
        for one in lower:
            rival = arguments.last(higher, one.family)
            if not rival or (one.name == "gres" and not one.gpu_count) or one.family == "exclude":
                kept.append(one)
                continue
            kept += [one._replace(value=",".join(one.other_resources))] if one.other_resources else []
            if rival.word != one.word:
                where = f"{self._script['file']}, line {one.line}" if self._script and one.line else "as given before"
                self._notify(f"{flag}: {rival.word} takes the place of {one.word} ({where})")
        return kept

    def _read(self, words: Sequence[str], source: str) -> list[Option]:
        try:
            found = arguments.parse((0, word) for word in words)
        except arguments.Stray as error:
            raise self._refusal(f'{source}: sbatch would not take "{error}". Write an option as --name=value') from None
        for one in (one for one in found if one.family in (*arguments.HIDING, "array")):
            problem = f"ct cannot follow a job that is submitted with {one.typed[0]}"
            instead = ". An #SBATCH --array line in a --script works" * (one.family == "array")
            raise self._refusal(f"{problem}. Take it out of {source}{instead}")
        return found

    def _refusal(self, problem: str) -> UsageError:
        return UsageError(f"{self._name}: {problem}. Nothing was queued")
