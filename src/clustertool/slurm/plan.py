"""Turn a job's needs and a target's config into sbatch flags. Nothing here acts.

What sinfo shows is no proof, since a site's plugins and QOS have a say. So a check raises a `Doubt`, for sbatch to
settle, and only explains sbatch's refusal.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from ..errors import UsageError
from ..queue.job import Spec
from . import arguments
from .arguments import Option
from .layers import Layers

if TYPE_CHECKING:
    from ..config.schema import SlurmTarget
    from ..host.calls.slurm import Description
    from ..host.slurm.formats import Node
    from ..host.state.schema import SlurmRequest

DEFAULT_SECONDS = 23 * 3600 + 59 * 60


class Doubt(UsageError):
    """By sinfo, the job cannot run."""

    def __init__(self, problem: str) -> None:
        super().__init__(f"{problem}. Nothing was queued")
        self.problem = problem


class Plan:
    """`excluded` are the target's machines that -m left out. A plan that `is_lenient` has no doubts."""

    def __init__(
        self,
        name: str,
        target: "SlurmTarget",
        spec: Spec,
        excluded: Sequence[str],
        site: "Description",
        notify: Callable[[str], None],
        is_lenient: bool = False,
    ) -> None:
        self._name, self._target, self._spec, self._notify = name, target, spec, notify
        self._script, self._all = spec.slurm.script, site["nodes"]
        self._is_lenient = is_lenient or not self._all or bool(self._script)
        is_daint = target.get("template", "daint") in ("daint", "cscs")
        self._gpu_flag = target.get("gpu_flag", "none" if is_daint else "gres")
        self._takes_whole_nodes = self._gpu_flag == "none"
        self._layers = layers = Layers(name, target, spec.slurm, notify)
        if problem := not arguments.last(layers.given, "account") and unknown_account(target, site):
            self._doubt(problem)
        self._partitions, is_chosen = self._choose_partitions()
        self._rows = [row for row in self._all if row["partition"] in self._partitions]
        self._excluded = {*excluded, *self._named_nodes(spec.slurm.excluded)}
        self.gpus = self._count_gpus()
        gres_type = self._choose_types()
        self.nodes, self._tasks = self._spread(gres_type.rstrip(":"))
        self.gpus *= self._tasks
        sizes = self._fit_sizes(gres_type.rstrip(":"))
        seconds, most_seconds = self._fit_time()
        if wall := site["most_seconds"]:  # Only a guess, so it limits packing and refuses nothing.
            most_seconds = min(most_seconds or math.inf, max(wall, math.ceil(seconds / 60) * 60))
        if spec.slurm.signal and spec.slurm.signal[1] >= seconds:
            raise UsageError("--signal would come before the job has started. Give it fewer seconds, or raise -t")
        self.record: SlurmRequest = {
            "flags": self._flags(sizes, gres_type, is_chosen),
            "seconds": seconds,
            "most_seconds": most_seconds,
            "cluster": site["cluster"],
            "pack": spec.slurm.pack,
            "most_tasks": site["most_tasks"],
            "out_dir": site["out_dir"],
            "signal": spec.slurm.signal,
            "requeues": spec.slurm.requeues,
            "script": layers.script,
            "sbatch": [one.word for one in layers.added if not self._script],
            "srun": list(spec.slurm.srun),
        }

    def _flags(self, sizes: list[Option], gres_type: str, is_chosen: bool) -> list[str]:
        spec, theirs = self._spec, [*self._layers.config, *self._layers.given]
        ours = [Option("nodes", str(self.nodes)), Option("ntasks-per-node", str(self._tasks)), *sizes]
        if self.gpus and not self._takes_whole_nodes:
            count = self.gpus * self.nodes if self._gpu_flag == "gpus" else self.gpus
            ours.append(Option(self._gpu_flag, "gpu:" * (self._gpu_flag == "gres") + f"{gres_type}{count}"))
        elif self.gpus and not {"template", "gpu_flag"} & set(self._target) and not arguments.last(theirs, "gpus"):
            advice = f'Unless {self._name} hands out whole nodes, set "template": "stanford"'
            if any(row["gpus"] for row in self._rows):
                self._notify(f"the default template, daint, asks for no GPUs. {advice}")
        ours += [Option("partition", ",".join(self._partitions))] if is_chosen else []
        kept_off = [one.value or "" for one in theirs if one.family == "exclude"]
        if self._excluded or kept_off[1:]:
            ours.append(Option("exclude", ",".join(sorted({*self._excluded, *kept_off}))))
        asked = {
            "nodes": spec.nodes,
            "ntasks-per-node": spec.ranks,
            "gpus": spec.gpus or spec.gpu_types or spec.ranks,
            "cpus-per-task": spec.slurm.cpus_per_gpu,
            "mem": spec.slurm.memory_gb,
            "partition": spec.slurm.partitions,
            "exclude": True,
        }
        if self._script:  # It gets what sbatch would give it, and none of ct's defaults.
            ours = [one for one in ours if asked[one.family] or one.family == "partition"]
        if spec.gpus == 0:
            self._layers.drop("gpus", "-g 0")
        return self._layers.flags(ours, [family for family, value in asked.items() if value])

    def _choose_partitions(self) -> tuple[list[str], bool]:
        """And whether anyone chose them. Otherwise the site's rules pick one."""
        given, flagged = (arguments.last(one, "partition") for one in (self._layers.given, self._layers.config))
        usual = self._target.get("default_partition") or (flagged and flagged.value) or ""
        wanted = self._spec.slurm.partitions or ([] if given else _items(usual))
        known = partition_names(self._all)
        chosen = list(dict.fromkeys(real for word in wanted for real in real_partitions(self._target, word)))
        chosen = chosen or _items((given and given.value) or "")
        for partition in (partition for partition in chosen if partition not in known):
            choices = ", ".join(dict.fromkeys([*sorted(known), *self._target.get("partition_map", {})]))
            self._doubt(f'there is no partition "{partition}". Use one of: {choices}')
        default = [] if self._is_lenient else partition_names(row for row in self._all if row["is_default"])
        return chosen or default or known, bool(chosen)

    def _named_nodes(self, words: Sequence[str]) -> list[str]:
        nodes = sorted({row["node"] for row in self._all})
        found = []
        for word in words:
            # Slurm reads ranges such as node[1-4] itself.
            fitting = [node for node in nodes if node.startswith(word)]
            fitting = [word] if word in nodes or "[" in word or not nodes else fitting
            if len(fitting) != 1:
                raise self._refusal(f'-e: "{word}" does not name one node. Use some of: {_some(fitting or nodes)}')
            found += fitting
        return found

    def _count_gpus(self) -> int:
        given = arguments.last(self._layers.given, "gpus")
        if self._spec.gpus is None and not self._spec.ranks and (given or (self._script and not self._spec.gpu_types)):
            return given.gpu_count if given else 0
        if (
            self._spec.gpus is None
            and self._rows
            and not self._takes_whole_nodes
            and not self._spec.gpu_types
            and not any(row["gpus"] for row in self._rows)
        ):
            self._notify(f"no node of {', '.join(self._partitions)} has a GPU, so this runs on CPU (-g 0)")
            return 0
        return 1 if self._spec.gpus is None else self._spec.gpus

    def _choose_types(self) -> str:
        """Rules out the nodes of other types. Returns the type for --gres, with its colon, if there is just one."""
        mapped = {kind.lower(): machines for kind, machines in self._target.get("gpu_map", {}).items()}
        real = sorted({kind for row in self._rows for kind in row["gpus"] if kind})
        kinds, machines = set[str](), set[str]()
        for word in (word.lower() for word in self._spec.gpu_types):
            fitting = [kind for kind in real if kind.lower() == word] or [one for one in real if word in one.lower()]
            featured = [row["node"] for row in self._rows if word in map(str.lower, row["features"])]
            if word not in mapped and not fitting and not featured:
                choices = ", ".join(sorted({*real, *mapped})) or "none: its GPUs have no types"
                self._doubt(f'{", ".join(self._partitions)} has no GPU type "{word}". The types are: {choices}')
                if self._takes_whole_nodes or len(self._spec.gpu_types) > 1:  # Then sbatch would not hear of it.
                    raise self._refusal(f'no node shows the GPU type "{word}". Add it to "gpu_map", or use: {choices}')
                fitting = [word]
            kinds.update(fitting or [""])
            machines.update(
                mapped.get(word) or [row["node"] for row in self._rows if set(fitting) & set(row["gpus"])] or featured
            )
        is_mapped = all(word.lower() in mapped for word in self._spec.gpu_types)
        is_typed = len(kinds) == 1 and "" not in kinds and not self._takes_whole_nodes
        is_typed = is_typed and (not is_mapped or self._target.get("template") == "kaust")
        if machines:
            known = set(self._target.get("machines", [])) if is_mapped else set()
            others = known or (set() if is_typed else {row["node"] for row in self._rows})
            self._excluded |= others - machines
            self._rows = [row for row in self._rows if row["node"] in machines or not is_typed]
        # sbatch refuses to exclude a node that the cluster no longer has.
        nodes = {row["node"] for row in self._all}
        self._excluded = {node for node in self._excluded if node in nodes or "[" in node or not nodes}
        return f"{kinds.pop()}:" if is_typed else ""

    def _spread(self, kind: str) -> tuple[int, int]:
        """How many nodes, and how many ranks on each."""
        ranks, rows = self._spec.ranks, [row for row in self._rows if row["node"] not in self._excluded]
        if not ranks:
            return self._spec.nodes or 1, 1
        most = max((sum(kind in ("", one) for one in row["gpus"]) for row in rows), default=0) if self.gpus else ranks
        nodes = self._spec.nodes or (ranks if self._takes_whole_nodes else math.ceil(ranks / (most or ranks)))
        return nodes, math.ceil(ranks / nodes)

    def _fit_sizes(self, kind: str) -> list[Option]:
        rows = [row for row in self._rows if row["node"] not in self._excluded]
        if not rows:
            self._doubt(f"-m, -e and -gt leave no node of {', '.join(self._partitions)}. Allow more")
        options, share = self._spec.slurm, max(self._tasks, self.gpus)
        cpus = math.ceil(share * float(options.cpus_per_gpu or self._target.get("default_cpus_per_gpu", 0)))
        memory = math.ceil(share * 1024 * float(options.memory_gb or self._target.get("default_mem_per_gpu", 0)))
        counts_gpus = not self._takes_whole_nodes or any(row["gpus"] for row in rows)
        needs: list[tuple[int, Callable[[Node], int], str, str]] = [
            (self.gpus * counts_gpus, lambda row: sum(kind in ("", one) for one in row["gpus"]), "GPUs", "-g"),
            (cpus, lambda row: row["cpus"], "CPUs", "-ncpu, which counts for each GPU"),
            # A site that does not manage memory reports 1.
            (
                memory,
                lambda row: row["memory_mb"] if row["memory_mb"] > 1 else memory,
                "MB of memory",
                "-mem, which counts for each GPU",
            ),
        ]
        for wanted, has, what, flag in needs:
            most = max(map(has, rows), default=0)
            if wanted > most:
                problem = f"the job needs {wanted:,} {what} on one node, and the most is {most:,}. Lower {flag}"
                if rows and what == "GPUs" and self._takes_whole_nodes:  # Then sbatch would not hear of it.
                    raise self._refusal(problem)
                self._doubt(problem)
            rows = [row for row in rows if has(row) >= wanted]
        if (fitting := len({row["node"] for row in rows})) < self.nodes:
            self._doubt(f"the job needs {self.nodes} nodes, and only {fitting} would do. Lower -mgpu or --nodes")
        self._rows = rows
        sizes = [Option("cpus-per-task", str(math.ceil(cpus / self._tasks)))] if cpus else []
        return sizes + [Option("mem", f"{memory}M")] * bool(memory)

    def _fit_time(self) -> tuple[float, float | None]:
        """The job's time, and the most that all its partitions allow. Those that allow too little are dropped."""
        limits = {row["partition"]: row["seconds"] or math.inf for row in self._rows}
        longest = max(limits.values(), default=math.inf)
        seconds = self._spec.time_limit or min(DEFAULT_SECONDS, longest)
        if seconds > longest:
            every = {row["partition"]: row["seconds"] for row in self._all}
            choices = ", ".join(f"{partition} {_clock(limit)}" for partition, limit in sorted(every.items()))
            problem = f"-t {_clock(seconds)} is above the limit of {', '.join(limits)}. The limits are: {choices}"
            self._doubt(f"{problem}. --requeue lets a job go on past its limit")
        if self._is_lenient:  # The site may allow no more than this, so trials do not share a longer allocation.
            return seconds, None if self._spec.total == 1 else math.ceil(seconds / 60) * 60
        if seconds < DEFAULT_SECONDS and not self._spec.time_limit:
            self._notify(f"with no -t, a job gets the partition's limit of {_clock(seconds)}")
        short = [partition for partition in self._partitions if 0 < limits.get(partition, 0) < seconds]
        if short and self._spec.slurm.partitions:
            self._notify(
                f"{', '.join(short)} allows less than {_clock(seconds)}, and is left out. A shorter -t keeps it"
            )
        self._partitions = [partition for partition in self._partitions if limits.get(partition, 0) >= seconds]
        most = min(limits[partition] for partition in self._partitions)
        return seconds, None if most == math.inf else most

    def _doubt(self, problem: str) -> None:
        if not self._is_lenient:
            raise Doubt(f"{self._name}: {problem}")

    def _refusal(self, problem: str) -> UsageError:
        return UsageError(f"{self._name}: {problem}. Nothing was queued")


def unknown_account(target: "SlurmTarget", site: "Description") -> str | None:
    account = target.get("account")
    if account and site["accounts"] and account.lower() not in map(str.lower, site["accounts"]):
        return f'you have no account "{account}". Set "account" to one of: {", ".join(site["accounts"])}'
    return None


def partition_names(rows: Iterable["Node"]) -> list[str]:
    return list(dict.fromkeys(row["partition"] for row in rows))


def real_partitions(target: "SlurmTarget", word: str) -> list[str]:
    return _items(target.get("partition_map", {}).get(word, word))


def _items(value: str | Sequence[str]) -> list[str]:
    texts = [value] if isinstance(value, str) else value
    return [item.strip() for text in texts for item in text.split(",") if item.strip()]


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:30]) + ", ..." * (len(names) > 30)


def _clock(seconds: float | None) -> str:
    if seconds is None:
        return "none"
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes // 60:02}:{minutes % 60:02}:{rest:02}"
