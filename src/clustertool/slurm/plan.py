"""Turn a job's needs and a target's config into sbatch flags, or refuse with the valid choices. Nothing here acts."""

import math
import re
import shlex
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from ..errors import UsageError
from ..queue.job import Spec

if TYPE_CHECKING:
    from ..config.schema import SlurmTarget
    from ..host.calls.slurm import Description
    from ..host.slurm.formats import Node
    from ..host.state.schema import SlurmRequest

DEFAULT_SECONDS = 23 * 3600 + 59 * 60
_DAINT_FLAGS = "--constraint=gpu --switches=1"
# These would send the job, or its answer, where ct does not look.
_NOT_FOR_US = r"--clusters?\b|-M|--array\b|-a|--wrap\b|--wait$|-W$|--test-only"


class Plan:
    """`excluded` are the target's machines that -m left out."""

    def __init__(
        self,
        name: str,
        target: "SlurmTarget",
        spec: Spec,
        excluded: Sequence[str],
        site: "Description",
        notify: Callable[[str], None],
    ) -> None:
        self._name, self._target, self._spec, self._notify = name, target, spec, notify
        self._is_daint = target.get("template", "daint") in ("daint", "cscs")
        self._extra = shlex.split(target.get("slurm_flags", _DAINT_FLAGS if self._is_daint else ""))
        for word in (word for word in self._extra if re.match(_NOT_FOR_US, word)):
            raise self._refusal(f'ct cannot follow a job that is submitted with {word}. Take it out of "slurm_flags"')
        if problem := unknown_account(target, site):
            raise self._refusal(problem)
        self._all = site["nodes"]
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
        self._settle_extra(sizes)
        flags = [f"--account={target['account']}"] if target.get("account") else []
        flags += [*self._extra, f"--nodes={self.nodes}", f"--ntasks-per-node={self._tasks}", *sizes]
        flags += [f"--gres=gpu:{gres_type}{self.gpus}"] if self.gpus and not self._is_daint else []
        flags += [f"--partition={','.join(self._partitions)}"] if is_chosen else []
        flags += [f"--exclude={','.join(sorted(self._excluded))}"] if self._excluded else []
        if spec.slurm.signal and spec.slurm.signal[1] >= seconds:
            raise UsageError("--signal would come before the job has started. Give it fewer seconds, or raise -t")
        self.record: SlurmRequest = {
            "flags": flags,
            "seconds": seconds,
            "most_seconds": most_seconds,
            "cluster": site["cluster"],
            "pack": spec.slurm.pack,
            "most_tasks": site["most_tasks"],
            "out_dir": site["out_dir"],
            "signal": spec.slurm.signal,
            "requeues": spec.slurm.requeues,
        }

    def _settle_extra(self, sizes: list[str]) -> None:
        """Of two flags the later wins, which is ct's. Say so, but join the lists of nodes to keep off."""
        text = " ".join(self._extra)
        if self._excluded:
            self._excluded |= set(re.findall(r"(?:^| )(?:--exclude[= ]|-x ?)(\S+)", text))
        ours = {
            "--time|-t": "-t",
            "--nodes|-N": "--nodes",
            "--output|--error|-o|-e": '"out_dir"',
            "--job-name|-J": "-n",
        }
        ours |= {"--gres": "-g and -gt"} if self.gpus and not self._is_daint else {}
        ours |= {"--cpus-per-task|-c": "-ncpu"} if any("cpus" in word for word in sizes) else {}
        if any("mem" in word for word in sizes):
            ours["--mem|--mem-per-cpu|--mem-per-gpu"] = "-mem"
            self._extra = shlex.split(re.sub(r"--mem-per-[cg]pu[= ]\S+", "", shlex.join(self._extra)))
        for pattern, instead in ours.items():
            if found := re.search(rf"(?:^| )({pattern})(?=[= \d])", text):
                self._notify(f'{found[1]} in "slurm_flags" has no effect, since ct sets it. Use {instead}')
        if (
            self.gpus
            and "template" not in self._target
            and "gres" not in text
            and any(row["gpus"] for row in self._rows)
        ):
            advice = f'Unless {self._name} hands out whole nodes, set "template": "stanford"'
            self._notify(f"the default template, daint, asks for no GPUs. {advice}")

    def _choose_partitions(self) -> tuple[list[str], bool]:
        """And whether anyone chose them. Otherwise the site's rules pick one."""
        flagged = re.findall(r"(?:^| )(?:--partition[= ]|-p ?)(\S+)", " ".join(self._extra))[-1:]
        wanted = self._spec.slurm.partitions or _items(self._target.get("default_partition") or flagged)
        known = partition_names(self._all)
        chosen = list(dict.fromkeys(real for word in wanted for real in real_partitions(self._target, word)))
        for partition in (partition for partition in chosen if partition not in known):
            choices = ", ".join(dict.fromkeys([*sorted(known), *self._target.get("partition_map", {})]))
            raise self._refusal(f'there is no partition "{partition}". Use one of: {choices}')
        return chosen or partition_names(row for row in self._all if row["is_default"]) or known, bool(chosen)

    def _named_nodes(self, words: Sequence[str]) -> list[str]:
        nodes = sorted({row["node"] for row in self._all})
        found = []
        for word in words:
            # Slurm reads ranges such as node[1-4] itself.
            fitting = [word] if word in nodes or "[" in word else [node for node in nodes if node.startswith(word)]
            if len(fitting) != 1:
                raise self._refusal(f'-e: "{word}" does not name one node. Use some of: {_some(fitting or nodes)}')
            found += fitting
        return found

    def _count_gpus(self) -> int:
        if (
            self._spec.gpus is None
            and not self._is_daint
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
                raise self._refusal(f'{", ".join(self._partitions)} has no GPU type "{word}". The types are: {choices}')
            kinds.update(fitting or [""])
            machines.update(
                mapped.get(word) or [row["node"] for row in self._rows if set(fitting) & set(row["gpus"])] or featured
            )
        is_mapped = all(word.lower() in mapped for word in self._spec.gpu_types)
        is_typed = len(kinds) == 1 and "" not in kinds and not self._is_daint
        is_typed = is_typed and (not is_mapped or self._target.get("template") == "kaust")
        if machines:
            known = set(self._target.get("machines", [])) if is_mapped else set()
            others = known or (set() if is_typed else {row["node"] for row in self._rows})
            self._excluded |= others - machines
            self._rows = [row for row in self._rows if row["node"] in machines or not is_typed]
        # sbatch refuses to exclude a node that the cluster no longer has.
        nodes = {row["node"] for row in self._all}
        self._excluded = {node for node in self._excluded if node in nodes or "[" in node}
        return f"{kinds.pop()}:" if is_typed else ""

    def _spread(self, kind: str) -> tuple[int, int]:
        """How many nodes, and how many ranks on each."""
        ranks, rows = self._spec.ranks, [row for row in self._rows if row["node"] not in self._excluded]
        if not ranks:
            return self._spec.nodes or 1, 1
        most = max((sum(kind in ("", one) for one in row["gpus"]) for row in rows), default=0) if self.gpus else ranks
        nodes = self._spec.nodes or (ranks if self._is_daint else math.ceil(ranks / max(most, 1)))
        return nodes, math.ceil(ranks / nodes)

    def _fit_sizes(self, kind: str) -> list[str]:
        rows = [row for row in self._rows if row["node"] not in self._excluded]
        if not rows:
            raise self._refusal(f"-m, -e and -gt leave no node of {', '.join(self._partitions)}. Allow more")
        options, share = self._spec.slurm, max(self._tasks, self.gpus)
        cpus = math.ceil(share * float(options.cpus_per_gpu or self._target.get("default_cpus_per_gpu", 0)))
        memory = math.ceil(share * 1024 * float(options.memory_gb or self._target.get("default_mem_per_gpu", 0)))
        counts_gpus = not self._is_daint or any(row["gpus"] for row in rows)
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
            most = max(map(has, rows))
            if wanted > most:
                raise self._refusal(
                    f"the job needs {wanted:,} {what} on one node, and the most is {most:,}. Lower {flag}"
                )
            rows = [row for row in rows if has(row) >= wanted]
        if (fitting := len({row["node"] for row in rows})) < self.nodes:
            raise self._refusal(
                f"the job needs {self.nodes} nodes, and only {fitting} would do. Lower -mgpu or --nodes"
            )
        self._rows = rows
        return [f"--cpus-per-task={math.ceil(cpus / self._tasks)}"] * bool(cpus) + [f"--mem={memory}M"] * bool(memory)

    def _fit_time(self) -> tuple[float, float | None]:
        """The job's time, and the most that all its partitions allow. Those that allow too little are dropped."""
        limits = {row["partition"]: row["seconds"] or math.inf for row in self._rows}
        seconds = self._spec.time_limit or min(DEFAULT_SECONDS, max(limits.values()))
        if seconds > max(limits.values()):
            every = {row["partition"]: row["seconds"] for row in self._all}
            choices = ", ".join(f"{partition} {_clock(limit)}" for partition, limit in sorted(every.items()))
            problem = f"-t {_clock(seconds)} is above the limit of {', '.join(limits)}. The limits are: {choices}"
            raise self._refusal(f"{problem}. --requeue lets a job go on past its limit")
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
