"""Store new work below a Slurm target's folder, and have its login node call sbatch."""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from ..config.schema import SlurmTarget
from ..errors import Error, FileError, HostError, UsageError
from ..host.state.schema import Deal, Request, SlurmRequest
from ..host.system.settings import Settings
from ..queue.deal import Offer
from ..queue.job import Receipt, SlurmReceipt, Spec
from ..queue.placement import Candidate, Placement
from ..queue.submission import Submission
from ..remote import calls
from ..remote.session import Session
from .plan import Doubt, Plan

if TYPE_CHECKING:
    from ..host.calls.slurm import Description

_MOST_TRIES = 40


def settle(
    session: Session,
    settings: Settings,
    target: SlurmTarget,
    spec: Spec,
    excluded: Sequence[str],
    site: "Description",
    notify: Callable[[str], None],
) -> Plan:
    """Where ct has a doubt, sbatch decides."""
    notes: list[str] = []
    try:
        plan = Plan(session.host.name, target, spec, excluded, site, notes.append)
    except Doubt as doubt:
        notes = []
        plan = Plan(session.host.name, target, spec, excluded, site, notes.append, is_lenient=True)
        flags = [*plan.record["flags"], f"--time={math.ceil(plan.record['seconds'] / 60)}"]
        if session.call(calls.slurm.try_out, settings, flags):
            raise doubt from None
        notes.append(f"{doubt.problem}. sbatch takes it all the same: if it never starts, that is why")
    for text in notes:
        notify(text)
    return plan


class SlurmPlacement(Placement):
    record: SlurmRequest
    _site: "Description"

    def candidates(self) -> list[Candidate]:
        [(session, reply)] = self._tasks.collect()
        if isinstance(reply, HostError):
            raise Error(f"{reply}. Nothing was queued")
        if problem := self._lacks_program(session, reply):
            raise UsageError(f"{problem}. Nothing was queued")
        name, fleet = session.host.name, self._fleet
        if self._optuna and not self._spec.max_running and self._spec.slurm.pack == 1:
            fleet.notify("with no -r, Slurm may start every trial before the search has learnt from any")
        settings, target = self.settings(session), fleet.config.slurm[name]
        plan = settle(session, settings, target, self._spec, fleet.targets[name], self._site, fleet.notify)
        self.need["gpus"], self.record = plan.gpus, plan.record
        if self.ranks:
            self.ranks = {**self.ranks, "nodes": plan.nodes, "is_even": True}
        return [Candidate(session, Offer(1, 1, 0), None, self._inputs.missing(reply, [reply]))]

    def _measure(self, session: Session, settings: Settings) -> None:
        out_dir = self._fleet.config.out_dir(session.host)
        self._site = session.call(calls.slurm.describe, settings, out_dir, wants_limits=self._spec.total > 1)


class SlurmSubmission(Submission):
    placement_type = SlurmPlacement

    def preview(self) -> Receipt:
        reply = self._candidates[0].session.call(calls.slurm.preview, request=self._finished_request())
        return super().preview()._replace(slurm=SlurmReceipt(arguments=reply["arguments"], script=reply["script"]))

    def send(self) -> Receipt:
        self._finished_request()
        return super().send()._replace(slurm=self._ordered)

    def _sessions(self) -> list[Session]:
        return [self._fleet.one_target()]

    def _finished_request(self) -> Request:
        assert isinstance(self._placement, SlurmPlacement)
        self._request["slurm"] = self._placement.record
        return self._request

    def _deal(self, candidates: list[Candidate]) -> Deal:
        return {**super()._deal(candidates), "slots": None, "is_gang": False}  # The array's throttle keeps -r.

    def _commit(self, session: Session, dealt: Deal) -> None:
        batch_id, name, total = self._request["id"], session.host.name, self._spec.total
        reply = session.call(calls.slurm.commit, batch_id=batch_id, deal=dealt)
        if reply["objection"]:
            self._fleet.forget({batch_id})
            if not reply["is_about_out_dir"]:
                self._blame_a_line(session, reply["objection"])
            advice = "Choose another" if reply["is_about_out_dir"] else _advice(reply["objection"], self._spec)
            raise UsageError(f"{name}: {reply['objection']}. {advice}. Nothing was queued")
        self._ordered = SlurmReceipt(id=reply["id"], tasks=reply["tasks"])
        if reply["unranked"]:
            self._fleet.notify(f"{name}: {reply['unranked']}, so it is queued with no regard to --priority")
        if reply["doubt"] and not reply["id"]:
            advice = f"`ct wait {batch_id}` or `ct ps` looks for it, and sends it again only if it is not there"
            self._fleet.notify(f"{name}: {reply['doubt']}, so the job may be queued. Do not submit it again: {advice}")
        elif reply["tasks"] and reply["tasks"] * max(self._spec.slurm.pack, self._spec.per_gpu) < total:
            self._fleet.notify(
                f"to fit the site's limits, the {total:,} jobs take turns in {reply['tasks']:,} allocations"
            )
        if self._spec.slurm.script and reply["tasks"] and reply["tasks"] < total:
            advice = "Name their files and folders by %a or SLURM_ARRAY_TASK_ID, or they overwrite each other"
            self._fleet.notify(f"trials that share an allocation share its %j and SLURM_JOB_ID. {advice}")

    def _blame_a_line(self, session: Session, objection: str) -> None:
        """The directive without which sbatch would take the job, or else would refuse it for another reason."""
        record, settings = self._finished_request()["slurm"], self._placement.settings(session)
        if not record or not record["script"]:
            return
        limit = self._spec.time_limit
        timing = [f"--time={math.ceil(limit / 60)}"] if limit else []
        flags, lines = [*record["flags"], *timing], {word: line for line, word in record["script"]["options"] if line}
        lines |= dict.fromkeys(timing, record["script"]["time_line"])
        usual, answers = session.call(calls.slurm.try_out, settings, flags), {}
        for word in [word for word in lines if lines[word] and usual][::-1][:_MOST_TRIES]:
            answers[word] = session.call(calls.slurm.try_out, settings, [one for one in flags if one != word])
            if not answers[word]:
                break
        for word in sorted((word for word in answers if answers[word] != usual), key=lambda word: bool(answers[word])):
            problem = f"{session.host.name} refuses {word} ({objection}). Correct that line. Nothing was queued"
            raise FileError(record["script"]["file"], lines[word], problem)


def _advice(objection: str, spec: Spec) -> str:
    """For sbatch's own words."""
    if "ct drain" in objection:
        return "Undo that, or ask for what the other nodes have"
    if "submit limit" in objection or "MaxSubmit" in objection:
        return "You may be at the site's limit of queued jobs, or ask for more than it allows. Wait, or ask for less"
    if "account" in objection.lower():
        return 'Check "account" and the partition: `ct doctor -s` lists the choices'
    if spec.slurm.script or spec.slurm.sbatch:
        source = "the #SBATCH lines" if spec.slurm.script else "--sbatch"
        return f"Check {source}. --dry-run shows all of sbatch's arguments"
    return 'Check "template", "gpu_flag" and "slurm_flags" in the config. --dry-run shows all of sbatch\'s arguments'
