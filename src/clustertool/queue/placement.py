"""Find the chosen hosts that could run a job, and say why the others cannot."""

from typing import TYPE_CHECKING, NamedTuple

from ..errors import Error, HostError, UsageError
from ..host.job.ranks.layout import fit
from ..host.state.schema import Ranks
from ..host.system.settings import Settings
from ..remote import calls
from ..remote.fanout import Tasks
from ..remote.session import Session
from ..sync.tree import Tree
from . import draining, learning
from .deal import Offer
from .fleet import Fleet
from .inputs import Inputs
from .job import Spec
from .named import Named
from .requests import need_of

if TYPE_CHECKING:
    from ..host.calls.hardware import Supplies, Supply
    from ..host.calls.intake import Checked

_PATIENCE_WITH_ROOM_IN_HAND = 2.0
_AMPLE_BYTES = 10**9


class Candidate(NamedTuple):
    session: Session
    offer: Offer
    shortage: str | None
    absent: list[str]


class Placement:
    """Starts asking the hosts at once, so that the caller can hash files meanwhile."""

    def __init__(
        self, fleet: Fleet, spec: Spec, tree: Tree | None, named: Named | None, places: dict[Session, str]
    ) -> None:
        self._fleet, self._spec, self._places = fleet, spec, places
        self._named = named
        self.differing: dict[str, dict[str, str]] = {}  # By host, as `Named` tells.
        self.need = need_of(spec)
        is_ranked = spec.ranks or ((spec.nodes or 1) > 1 and not spec.slurm.script)
        self.ranks: Ranks | None = (
            {"count": spec.ranks, "nodes": spec.nodes or 1, "is_even": bool(spec.nodes)} if is_ranked else None
        )
        self._inputs = Inputs(spec.wandb["command"] if spec.wandb else spec.command, tree)
        if spec.wandb and "argv" in spec.command:
            self._inputs.program = "wandb"
        self._optuna = next((tool for tool in spec.tools if tool.name.startswith("optuna")), None)
        self._supplies: dict[Session, Supplies] = {}
        self._sampler_problems: dict[Session, str | None] = {}
        self._tasks: Tasks[Session, Checked] = Tasks()
        for session in places:
            self._tasks.start(session, self._ask)

    def settings(self, session: Session) -> Settings:
        return self._fleet.config.job_settings(session.host, self._fleet.selection.get(session.host.name))

    def candidates(self) -> list[Candidate]:
        replies, errors = self._collect()
        if self._spec.gpus is None and replies and not any(map(self._may_have_gpus, replies)):
            if self._spec.gpu_types or self._spec.gpu_memory_gb:
                pass  # Those flags ask for a GPU.
            elif errors:
                raise Error(
                    f"{'; '.join(map(str, errors))}. The hosts that answered have no GPU; -g 0 runs on their CPUs"
                )
            else:
                self.need["gpus"] = 0
                self._fleet.notify("no chosen host has a GPU, so this runs on CPU (-g 0)")
        self._spread([session for session, reply in replies.items() if not self._lacks_program(session, reply)], errors)
        found, unfit, lacking = [], [], []
        for session, reply in replies.items():
            offer = self._supply(session)
            if problem := self._lacks_program(session, reply):
                lacking.append(problem)
            elif offer.get("error") or offer["capacity"]:
                capacity = 0 if offer.get("error") or offer.get("is_drained") else offer["capacity"]
                drained = f"it is drained, so no job starts there until `ct drain {session.host.name} --undo`"
                shortage = drained if offer.get("is_drained") else offer.get("shortage")
                absent = self._inputs.missing(reply, replies.values())
                found.append(Candidate(session, Offer(capacity, offer["room"], offer["backlog"]), shortage, absent))
            else:
                unfit.append(f"{session.host.name} has {_inventory(offer['cards'], self.settings(session))}")
                unfit[-1] += "" if offer.get("max_gpus") is None else f' and a "max_gpus" of {offer["max_gpus"]}'
        if not found:
            raise self._refusal(errors, unfit, lacking)
        for text in [*map(str, errors), *lacking]:
            self._fleet.notify(f"{text}. Going on without that host")
        for candidate in found:
            self._fleet.warn_of_logout(candidate.session, replies[candidate.session])
            if not candidate.offer.capacity:
                self._fleet.notify(f"{candidate.session.host.name}: {candidate.shortage}")
        return found

    @property
    def is_gang(self) -> bool:
        return bool(self.ranks and self.ranks["nodes"] > 1)

    def _spread(self, sessions: list[Session], errors: list[HostError]) -> None:
        """Settle how many hosts the job takes. If several, each supply then says whether its host can be one."""
        ranks, on_gpus = self.ranks, bool(self.need["gpus"])
        supplies = {session.host.name: self._supply(session) for session in sessions}
        fits_no_host = not self._spec.nodes and not any(supply["capacity"] for supply in supplies.values())
        if not ranks or not supplies or not (self.is_gang or fits_no_host):
            return
        has = {name: supply.get("suitable", 10**6) for name, supply in supplies.items()}
        each = 1 if self._spec.gpus is None else max(1, self._spec.gpus)
        sizes = [self._spec.nodes] if self._spec.nodes else range(2, len(has) + 1)
        choices: list[Ranks] = [{**ranks, "nodes": nodes} for nodes in sizes]
        self.ranks = next((one for one in choices if fit(one, each, has)), None)
        if self.ranks is None:
            wanted = f"{ranks['count']} rank(s)" if ranks["count"] else f"{each} GPU(s) each" if on_gpus else "room"
            wanted += f" on {self._spec.nodes} hosts" * bool(self._spec.nodes)
            have = ", ".join(name + f" with {count} GPU(s)" * on_gpus for name, count in has.items())
            have += ', as far as "max_gpus" allows' * (on_gpus and "max_gpus" in self._fleet.config.values)
            problems = [
                *map(str, errors),
                f"the job needs {wanted}, but there is only {have}. Ask for less, or change -m",
            ]
            raise (Error if errors else UsageError)("; ".join(problems) + ". Nothing was started")
        if ranks["count"] and on_gpus:
            self.need["gpus"] = -(-ranks["count"] // self.ranks["nodes"])
        least = (ranks["count"] // self.ranks["nodes"] if ranks["is_even"] else 1) if ranks["count"] else each
        for name, supply in supplies.items():
            supply.update({"capacity": int(has[name] >= least), "room": 0, "shortage": None})

    def _supply(self, session: Session) -> "Supply":
        return self._supplies[session]["gpu" if self.need["gpus"] else "cpu"]

    def _may_have_gpus(self, session: Session) -> bool:
        supply = self._supplies[session]["gpu"]
        return bool(supply["cards"] or supply["error"])

    def _ask(self, session: Session) -> "Checked":
        settings = self.settings(session)
        draining.catch_up(self._fleet, session)
        paths, program = self._inputs.paths(), self._inputs.program
        files = self._named.asked if self._named and not session.host.is_local else {}
        brings_software = bool(self._spec.environment or self._spec.image)
        ask = session.later(
            calls.intake.check,
            project=self._places[session],
            settings=settings,
            paths=paths,
            program=program,
            files=files,
            brings_software=brings_software,
        )
        self._measure(session, settings)
        checked = ask()
        if self._named and files:
            self.differing[session.host.name] = self._named.differing(checked["compared"])
        if self._optuna and not (settings["prepare"] or brings_software):
            python = session.call(calls.learning.describe_python, project=self._places[session], settings=settings)
            self._sampler_problems[session] = learning.sampler_problem(session.host.name, python, self._optuna.python)
        return checked

    def _measure(self, session: Session, settings: Settings) -> None:
        """Learn what the host offers. This runs in the host's own thread."""
        self._supplies[session] = session.call(calls.hardware.measure, need=self.need, settings=settings)

    def _collect(self) -> tuple[dict[Session, "Checked"], list[HostError]]:
        results: dict[Session, Checked | HostError] = {}
        is_one = self._spec.total == 1 and not self._spec.homes and not self.is_gang
        for session, reply in self._tasks.collect():
            results[session] = reply
            # One job needs one place. With that in hand, a dead host is not worth its whole timeout.
            if is_one and not isinstance(reply, HostError) and not self._lacks_program(session, reply):
                offer = self._supply(session)
                if offer["room"] > offer["backlog"] and reply["free_bytes"] > _AMPLE_BYTES:
                    results.update(self._tasks.collect(_PATIENCE_WITH_ROOM_IN_HAND))
                    break
        replies: dict[Session, Checked] = {}
        errors, machines = [], set()
        for session in self._places:
            result = results.get(session, HostError(session.host.name, "it is slow to answer"))
            if isinstance(result, HostError):
                errors.append(result)
                continue
            machine = (session.folder, session.hello["machine"]["boot"], session.hello["machine"]["network"])
            if machine not in machines:  # Two names for one machine must not count its GPUs twice.
                machines.add(machine)
                replies[session] = result
        return replies, errors

    def _lacks_program(self, session: Session, reply: "Checked") -> str | None:
        name = session.host.name
        problem = self._inputs.lack(name, reply, bool(self.settings(session)["prepare"]))
        return problem or self._sampler_problems.get(session)

    def _refusal(self, errors: list[HostError], unfit: list[str], lacking: list[str]) -> Error:
        problems = [*map(str, errors), *lacking[:1]]
        if unfit:
            spec = self._spec
            wanted = f"{self.need['gpus']} GPU(s)"
            wanted += f" of type {' or '.join(spec.gpu_types)}" if spec.gpu_types else ""
            wanted += f" with {spec.gpu_memory_gb:g} GB" if spec.gpu_memory_gb else ""
            problems.append(f"the job needs {wanted} on one host, but {'; '.join(unfit)}. Ask for less, or change -m")
        return (Error if errors else UsageError)("; ".join(problems) + ". Nothing was started")


def _inventory(cards: list[tuple[int, str, int | None]], settings: Settings) -> str:
    only = settings["only_gpus"]
    allowed = [card for card in cards if card[0] not in settings["blacklist"] and (only is None or card[0] in only)]
    kinds = [f"{name} ({total * 2**20 / 1e9:.0f} GB)" if total else name for _, name, total in allowed]
    text = ", ".join(f"{kinds.count(kind)} x {kind}" for kind in dict.fromkeys(kinds)) or "no GPU"
    barred = len(cards) - len(allowed)
    return text + (f" ({barred} more are ruled out by gpu_blacklist or -m)" if barred else "")
