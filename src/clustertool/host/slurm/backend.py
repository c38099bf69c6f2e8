"""Slurm as a `Scheduler`: the one way into this package."""

import glob
import json
from typing import TYPE_CHECKING, Dict, List, NoReturn, Optional, Sequence, Tuple

from ..job.attempt import Attempt, Outcome
from ..job.scheduler import Scheduler, Watcher
from ..state import records
from ..state.records import Refusal
from ..state.schema import Row, Steer
from ..system.machine import Machine
from . import adjusting, drains, endings, entering, opening, orders, reconcile, script

if TYPE_CHECKING:
    from ..debug.stacks import Stack


class Backend(Scheduler):
    name = "Slurm"

    def watcher(self, me: Machine) -> Watcher:
        return reconcile.Reconciler(me)

    def submit(self) -> None:
        if orders.place_new(self.batch):
            raise Refusal(f"Slurm refused it. `ct ps {self.batch.id}` says why")
        adjusting.rank(self.batch)

    def withdraw(self, jobs: List[int]) -> None:
        orders.withdraw(self.batch, jobs)

    def steer(self, steers: List[Steer]) -> None:
        adjusting.steer(self.batch, steers)

    def enter_node(self, row: Row, node: str, role: List[str], needs_gpus: bool) -> NoReturn:
        entering.become(self.batch, row, node, role, needs_gpus)

    def take_stacks(self, row: Row) -> "List[Stack]":
        said = entering.run(self.batch, row, ["stacks", self.batch.id, str(row["job"])])
        return [rank for line in said.splitlines() if line.startswith("[") for rank in json.loads(line)]

    def release_faults(self) -> List[str]:
        old = drains.of(self.batch)
        own = [node for node, job in old["faults"].items() if job.partition(".")[0] == self.batch.id]
        if own:
            self._drain({**old, "nodes": [node for node in old["nodes"] if node not in own]})
        return own

    def set_aside(self, node: str, job: str) -> None:
        old = drains.of(self.batch)
        if node not in old["nodes"] and drains.can_avoid(self.batch, node):
            self._drain({**old, "nodes": sorted([*old["nodes"], node]), "faults": {**old["faults"], node: job}})

    def _drain(self, new: drains.Drain) -> None:
        cluster = script.options(self.batch.request)["cluster"]
        adjusting.drain(self.batch.folder, cluster, self.batch.members()[0]["settings"], new)

    def discard_logs(self) -> None:
        for path in glob.glob(glob.escape(script.log_stem(self.batch.request)) + "*.log"):
            records.discard(path)

    def main(self, role: str, arguments: Sequence[str]) -> int:
        from . import guest, worker

        numbers = [int(word) for word in arguments]
        if role == "worker":
            return worker.main(self.batch, *numbers)
        if role == "guest":
            guest.main(self.batch, *numbers)
        else:
            guest.print_stacks(self.batch, *numbers)
        return 0

    def variables(self, attempt: Attempt, rank: int) -> Dict[str, str]:
        """As if each rank were a task of srun. JAX looks for the first node in the step's list."""
        if not attempt.has_ranks:
            # By this name alone, Lightning starts its own ranks. Otherwise it wants a task of srun for each GPU.
            starts_ranks = attempt.is_ranked or attempt.batch.request["need"]["gpus"] > 1
            return {"SLURM_JOB_NAME": "interactive"} if starts_ranks else {}
        size = sum(attempt.shares)
        found = {
            "SLURM_PROCID": rank,
            "SLURM_LOCALID": rank - attempt.ranks[0],
            "SLURM_NODEID": attempt.part_number,
            "SLURM_NTASKS": size,
            "SLURM_NPROCS": size,
            "SLURM_STEP_NODELIST": ",".join(attempt.hosts),
            "SLURM_STEP_NUM_NODES": len(attempt.hosts),
        }
        return {name: str(value) for name, value in found.items()}

    @property
    def runs_a_script(self) -> bool:
        return bool(script.options(self.batch.request)["script"])

    def opening(self, attempt: Attempt, work: str) -> List[str]:
        own = script.options(self.batch.request)["script"]
        return opening.lines(own, attempt.claim["params"], work) if own else []

    def keeps_time(self, attempt: Attempt) -> bool:
        """`ct set -t` leaves a running allocation as long as it was."""
        return attempt.part["slurm"]["keeps_time"] and not attempt.is_retimed()

    def warning(self) -> Optional[Tuple[str, int]]:
        return script.options(self.batch.request)["signal"]

    def has_signalled(self, attempt: Attempt) -> bool:
        return endings.has_signalled(attempt)

    def record_end(self, attempt: Attempt, outcome: Outcome) -> None:
        endings.record(attempt, outcome)
