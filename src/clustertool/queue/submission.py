"""Store new work on the hosts, and set it going."""

import contextlib
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..config.schema import ConfigKeys
from ..errors import Error, HostError, UsageError
from ..host.state.schema import Contact, Deal, Environment, Notify, Request
from ..host.system.settings import Settings
from ..remote import calls, fanout
from ..remote.session import Session
from ..sync import tree
from . import advice, named, requests
from .deal import Offer, deal, deal_fixed
from .fleet import Fleet
from .job import Receipt, Spec
from .parcel import Frozen, Parcel
from .placement import Candidate, Placement

if TYPE_CHECKING:
    from ..host.calls.intake import NewMember, Staged
    from ..sync.tools import Tool
    from .pipeline import Parent


class Submission:
    placement_type = Placement

    def __init__(
        self, fleet: Fleet, spec: Spec, project: str, parents: "Sequence[Parent]", frozen: Parcel | None, dry_run: bool
    ) -> None:
        """`frozen` is an earlier job's code, in place of the project as it is now."""
        spec = _with_usual_software({} if frozen else fleet.config.values, spec)
        self._fleet, self._spec, self._project = fleet, spec, project
        channels = _channels(fleet, spec)
        sessions = self._sessions()
        self._pipeline = None
        if parents:
            from .pipeline import Pipeline

            self._pipeline = Pipeline(parents, spec, fleet.notify)
        is_all_local = all(session.host.is_local for session in sessions)
        words = named.words_of(spec)
        self._named: named.Named | None = None
        self._parcel = parcel = frozen or self._scan(words, is_all_local)
        self._tree = parcel.tree
        environment = self._environment()
        self._places = {one: one.host.place_of(project) for one in sessions}
        # One host is offered the files along with the first questions. Several answer those while we pack.
        if len(sessions) == 1:
            parcel.pack(fleet.config.sync, spec.in_place, is_all_local)
            if not dry_run:
                parcel.offer_ahead(sessions[0], self._places[sessions[0]])
        self._placement = self.placement_type(fleet, spec, self._tree, self._named, self._places)
        if len(sessions) != 1:
            parcel.pack(fleet.config.sync, spec.in_place, is_all_local)
        git = parcel.git
        self._request = requests.new(spec, self._placement.need, project, parcel.snapshot, git)
        may_link = fleet.config.values.get("peers", True) and not fleet.uses_slurm
        self._request["secret"] = os.urandom(32).hex() if may_link else None
        self._request["notify"], self._request["environment"] = channels, environment
        self._name = self._request["name"]
        self._candidates = self._placement.candidates()
        self._contacts: dict[str, Contact] = {}
        if self._pipeline:
            fit = [candidate.session for candidate in self._candidates]
            near = self._pipeline.narrow(fit, self._tree, self._placement.is_gang)
            self._candidates = [candidate for candidate in self._candidates if candidate.session in near]
            self._request["parents"] = self._pipeline.records
        self._request["ranks"] = self._placement.ranks
        differing = {path for found in list(self._placement.differing.values()) for path in found}
        if git and self._tree and not differing.isdisjoint(self._tree.kept_back):
            git["dirty"] = True  # What runs is not that commit.
        if not spec.total:
            offers = [candidate.offer for candidate in self._candidates]
            total = sum(offer.spare for offer in offers) or sum(offer.capacity for offer in offers) or 1
            self._spec, self._request["count"] = spec._replace(total=total), total
        for text in advice.on_scripts(spec, words, project, fleet.uses_slurm):
            fleet.notify(text)

    def _scan(self, words: list[str], is_all_local: bool) -> Parcel:
        project, in_place, sync = self._project, self._spec.in_place, self._fleet.config.sync
        tree.check_not_home(project)
        if in_place and is_all_local and not self._spec.environment:
            return Parcel(self._fleet, project, None)
        implied = named.implied_by(words, project)
        files = tree.scan(project, sync, has_limits=True, named=None if in_place else words + implied)
        self._named = named.Named(words, implied, files, in_place, sync.extra)
        return Parcel(self._fleet, project, files)

    def _environment(self) -> Environment | None:
        choice = self._spec.environment
        if choice and self._spec.image:
            raise UsageError("a job has an --environment or an --image, not both. Write `none` for one of them")
        if not isinstance(choice, str):
            return choice
        from . import definition

        assert self._tree
        if not isinstance(self._parcel, Frozen):
            return definition.read(choice, self._tree)
        import tempfile

        with tempfile.TemporaryDirectory() as folder:
            self._parcel.write(folder + "/code", None)
            thawed = tree.Tree(folder + "/code")
            thawed.files = self._tree.files
            return definition.read(choice, thawed)

    def preview(self) -> Receipt:
        chosen = self._worth_staging(self._candidates)
        return self._receipt(None, chosen, self._deal(chosen))

    def send(self) -> Receipt:
        request = self._request
        request["hosts"] = [candidate.session.host.name for candidate in self._candidates]
        try:
            staged = self._stage_all(request)
            dealt = self._deal(staged)
            watchers = self._stage_watchers(staged, dealt)
        except KeyboardInterrupt:
            raise KeyboardInterrupt("Nothing was started. `ct clean` removes what was sent") from None
        try:
            return self._start(staged, watchers, dealt)
        except KeyboardInterrupt:
            raise KeyboardInterrupt(f"It may have started: see `ct ps {request['id']}`") from None

    def _start(self, staged: list[Candidate], watchers: list[Session], dealt: Deal) -> Receipt:
        request = self._request
        sessions = [*(candidate.session for candidate in staged), *watchers]
        self._fleet.remember(request["id"], self._name, sessions)
        # From the first commit on, the work exists: any later ct call brings the deal to the remaining hosts.
        done, errors = fanout.each(sessions, lambda session: self._commit(session, dealt))
        if not done:
            causes = "; ".join(map(str, errors.values()))
            raise Error(
                f"{causes}. The work may have been stored: check `ct ps {request['id']}` before you submit again"
            )
        for error in errors.values():
            self._fleet.notify(f"{error}. Its share starts once `ct ps` or `ct wait` reaches it")
        return self._receipt(request["id"], staged, dealt)

    def _sessions(self) -> list[Session]:
        return self._fleet.chosen()

    def _commit(self, session: Session, dealt: Deal) -> None:
        places = self._contacts if len({one["folder"] for one in dealt["members"].values()}) > 1 else None
        session.call(calls.intake.commit, batch_id=self._request["id"], deal=dealt, start=True, places=places)

    def _worth_staging(self, candidates: list[Candidate]) -> list[Candidate]:
        """Every host gets the code, so that waiting jobs can move there. One job that can start now needs only one."""
        offers = _offers(candidates)
        is_waiting = not all(one["is_met"] for one in self._request["parents"])
        best = max(offers, key=lambda folder: offers[folder].spare)
        may_move = self._spec.homes or self._spec.retries or is_waiting
        if self._spec.total == 1 and offers[best].spare and not may_move:
            return [candidate for candidate in candidates if candidate.session.folder == best]
        return candidates

    def _stage_all(self, request: Request) -> list[Candidate]:
        candidates, failures = self._candidates, []
        while candidates:
            chosen = self._worth_staging(candidates)
            done, errors = fanout.each([one.session for one in chosen], lambda session: self._stage(session, request))
            for session, error in errors.items():
                failures.append(error)
                if type(error) is HostError and all(other.folder != session.folder for other in done):
                    with contextlib.suppress(HostError):
                        session.call(calls.intake.abandon, batch_id=request["id"])
            for session, reply in done.items():  # Of these, the job gets none.
                differing = self._placement.differing.get(session.host.name, {})
                for path in differing.keys() & reply["deleted"]:
                    del differing[path]
            if done:
                for error in failures:
                    self._fleet.notify(f"{error}. Going on without that host")
                for text in advice.on_additions({session.host.name: reply for session, reply in done.items()}):
                    self._fleet.notify(text)
                return [candidate for candidate in chosen if candidate.session in done]
            candidates = [candidate for candidate in candidates if candidate.session not in errors]
        raise Error("; ".join(map(str, failures)) + ". Nothing was started")

    def _stage(self, session: Session, request: Request) -> "Staged":
        reply = stage(self._fleet, session, request, self._parcel, self._placement.settings(session), self._spec.tools)
        self._contacts |= {session.host.name: reply["contact"]} if reply["contact"] else {}
        return reply

    def _stage_watchers(self, staged: list[Candidate], dealt: Deal) -> list[Session]:
        """They get the request alone, and join the deal with no share."""
        if not self._pipeline:
            return []
        request, config = self._request, self._fleet.config

        def watch(session: Session) -> "Staged":
            member = _member(session, self._project, config.job_settings(session.host), [])
            return session.call(calls.intake.stage, request, member, is_watcher=True)

        wanted = self._pipeline.watchers([one.session for one in staged], bool(request["secret"]))
        done, errors = fanout.each(wanted, watch)
        for error in errors.values():
            self._fleet.notify(f"{error}. So only `ct wait` or `ct ps` can start this")
        self._contacts |= {one.host.name: reply["contact"] for one, reply in done.items() if reply["contact"]}
        dealt["members"] |= requests.deal({}, None, done)["members"]
        dealt["watchers"] = [one.host.name for one in done]
        return list(done)

    def _deal(self, candidates: list[Candidate]) -> Deal:
        spec, sessions = self._spec, [candidate.session for candidate in candidates]
        if not spec.homes:
            jobs, slots = deal(spec.total, spec.max_running, _offers(candidates))
            return requests.deal(jobs, slots, sessions, self._placement.is_gang)
        folders = {session.host.name: session.folder for session in sessions}
        homes = [[name for name in names if name in folders] for names in spec.homes]
        if not all(homes):
            raise Error(
                f"a job needs {', '.join(spec.homes[homes.index([])])}, which cannot take it. Nothing was started"
            )
        if self._placement.is_gang:
            raise UsageError("a run resumes on its checkpoint's host, which has too few GPUs. Lower -mgpu")
        jobs, slots = deal_fixed([folders[names[0]] for names in homes], spec.max_running)
        dealt = requests.deal(jobs, slots, sessions)
        dealt["homes"] = homes
        return dealt

    def _receipt(self, batch_id: str | None, candidates: list[Candidate], dealt: Deal) -> Receipt:
        self._warn(candidates, dealt)
        shares = {
            "+".join(one.session.host.name for one in candidates if one.session.folder == folder): end - start
            for folder, (start, end) in dealt["jobs"].items()
        }
        nodes = self._placement.ranks["nodes"] if self._placement.ranks else 1
        if dealt["is_gang"]:
            hosts = ", ".join(candidate.session.host.name for candidate in candidates)
            shares = {f"{nodes} of {hosts}": self._spec.total}
        sizes = [status.st_size for status in self._tree.files.values()] if self._tree else []
        return Receipt(
            batch_id, self._name, self._spec.total, self._placement.need["gpus"], shares, len(sizes), sum(sizes)
        )._replace(ranks=self._spec.ranks, nodes=nodes)

    def _warn(self, candidates: list[Candidate], dealt: Deal) -> None:
        names, differing = [one.session.host.name for one in candidates], self._placement.differing
        for text in self._named.remarks({one: differing.get(one, {}) for one in names}) if self._named else []:
            self._fleet.notify(text)
        absent = {}
        for session, _, _, paths in candidates:
            settings = self._placement.settings(session)
            covered = {os.path.relpath(source.tree.root, self._project) + "/" for source in self._parcel.copies}
            covered |= (
                {".venv/"}
                if self._spec.environment
                or self._spec.image
                or settings["prepare"]
                or settings["python"]
                or settings["prefix_command"]
                or settings["modules"]
                else set()
            )
            absent[session.host.name] = [path for path in paths if path not in covered]
        for text in advice.on_missing(absent, self._places[candidates[0].session].replace("/./", "/")):
            self._fleet.notify(text)
        if not any(candidate.offer.room for candidate in candidates):
            for candidate in candidates:
                if candidate.shortage and candidate.session.folder in dealt["jobs"]:
                    self._fleet.notify(f"{candidate.session.host.name}: {candidate.shortage}")


def stage(
    fleet: Fleet, session: Session, request: Request, parcel: Parcel, settings: Settings, tools: "Sequence[Tool]"
) -> "Staged":
    place = session.host.place_of(parcel.project)
    deleted = parcel.send(session, place, [tool.bring for tool in tools])
    if request["environment"]:
        from . import provisions

        provisions.provide(fleet, session, request["environment"], settings, parcel)
    if request["image"]:
        mounts, is_slurms = fleet.config.values.get("image_mounts", []), bool(session.host.target_dir)
        container = session.call(calls.software.container, request["image"], settings, place, mounts, is_slurms)
        settings = {**settings, "container": container}
    return session.call(calls.intake.stage, request, _member(session, parcel.project, settings, deleted))


def _with_usual_software(values: ConfigKeys, spec: Spec) -> Spec:
    """A flag beats both of the config's keys. Empty text stands for `none`."""
    environment = spec.environment if spec.environment is not None or spec.image else values.get("environment")
    image = spec.image if spec.image is not None or spec.environment else values.get("image")
    return spec._replace(
        environment=None if environment in ("", "none") else environment, image=None if image in ("", "none") else image
    )


def _channels(fleet: Fleet, spec: Spec) -> Notify | None:
    """Whoever debugs a job or sits in its shell needs no telling."""
    is_usual = fleet.config.values.get("notify", {}).get("always") and not (spec.debug or spec.console)
    if not (is_usual if spec.notify is None else spec.notify):
        return None
    from ..config import notify

    return notify.require(fleet.config, "--notify" if spec.notify else '"notify.always"')


def _member(session: Session, project: str, settings: Settings, deleted: list[str]) -> "NewMember":
    host, place = session.host, session.host.place_of(project)
    return {"name": host.name, "project": place, "is_laptop": host.is_local, "settings": settings, "deleted": deleted}


def _offers(candidates: list[Candidate]) -> dict[str, Offer]:
    offers: dict[str, Offer] = {}
    for session, offer, _, _ in candidates:
        known = offers.get(session.folder, Offer(0, 0, 0))
        offers[session.folder] = Offer(
            known.capacity + offer.capacity, known.room + offer.room, max(known.backlog, offer.backlog)
        )
    return offers
