"""Start waiting jobs on this machine the moment they can run. It lives only while there are some that it could take."""

import contextlib
import json
import math
import os
import select
import socket
import time
from typing import Dict, List, Optional, Set, Tuple, Union

from ..files import frozen
from ..gpu import gpus, leases, vendor, wants
from ..gpu.cards import Card, Inventory
from ..gpu.leases import Lease
from ..job import daemons
from ..job.attempt import Attempt, beacon_name, new_part
from ..search import history
from ..state import bugs, plan, records, slots
from ..state.batch import Batch
from ..state.folder import StateFolder
from ..state.records import Refusal
from ..state.schema import Member, Need, Row, Waiting
from ..system import beacons, machine, processes
from ..system.settings import Settings
from . import admission, following, recovery, supervisor, telling

# Nothing rings when a colleague's process or another host's job ends.
_POLL = 1.0
_GPU_POLL = 2.0
_LONGEST_ROUND = 0.25
_REST_AFTER_A_BUG = 60.0
_QUICK_TO_UNPACK = (50, 2 << 20)  # Files and bytes.


class Dispatcher:
    def __init__(self, folder: StateFolder, code: str, host: str, beacon: socket.socket) -> None:
        self._folder, self._code, self._beacon = folder, code, beacon
        self._me = machine.identify(host, folder.root)
        self._batches: Dict[str, Batch] = {}
        self._notes: Dict[str, str] = {}
        self._inventories: Dict[str, Tuple[float, Inventory]] = {}
        self._fresh: Set[str] = set()
        self._shortages: Dict[str, str] = {}
        self._served: Dict[str, float] = {}
        self._wants: Dict[str, Lease] = {}
        self._set_aside: Dict[str, float] = {}  # Until when, for each batch that has met a bug.
        self._unpacker = 0

    def run(self) -> None:
        processes.set_name(processes.DISPATCHER)
        while True:
            for pause in iter(self._serve, None):
                rung = bool(select.select([self._beacon], [], [], pause)[0])
                beacons.drain(self._beacon)
                now = time.monotonic()
                self._inventories = {
                    key: (until, inventory)
                    for key, (until, inventory) in self._inventories.items()
                    if now < until and (inventory.hung or not rung)
                }
            # Let go first and look again second: work that comes in between then finds us or starts another.
            self._beacon.close()
            beacon = beacons.hold(daemons.dispatcher_beacon(self._folder, self._code)) if self._waiting() else None
            if beacon is None:
                return
            self._beacon = beacon

    def _serve(self) -> Optional[float]:
        """Start what can start. Returns the time to the next round, or None if there is nothing to stay for."""
        self._reap()
        self._fresh.clear()
        self._shortages.clear()
        pending = self._waiting(in_haste=True)
        for batch_id in set(self._wants) - {batch.id for batch, _ in pending}:
            leases.release(self._wants.pop(batch_id))
        if not pending:
            # Were we to leave a batch that is set aside, each look at it would start another dispatcher.
            return _POLL if self._set_aside else None
        first_start = math.inf
        while pending:
            batch, member = min(pending, key=lambda pair: admission.rank(pair[0], pair[1], self._since(pair[0])))
            try:
                reason = self._start_one(batch, member)
                self._unpack_ahead(batch, member, has_started=not reason)
                has_more = not reason and batch.has_work_for(member)
            except (OSError, Refusal) as error:
                reason, has_more = records.explain(error), False
            except Exception as error:
                reason, has_more = self._note_bug(batch.id, error), False
            if not has_more:
                pending.remove((batch, member))
            if reason:
                self._say_why(batch, member, reason)
            else:
                # What we know of holds and of colleagues is outdated once a job has ended, or time has passed.
                first_start = min(first_start, time.monotonic())
                if time.monotonic() - first_start > _LONGEST_ROUND or select.select([self._beacon], [], [], 0)[0]:
                    return 0.0
        return _POLL

    def _waiting(self, in_haste: bool = False) -> List[Tuple[Batch, Member]]:
        try:
            active = self._folder.active_ids()
        except FileNotFoundError:
            active = []
        for batch in (one for one in self._batches.values() if one.id not in active):
            # The first release's dispatcher retires a sweep without regard to its extensions.
            with contextlib.suppress(OSError, Refusal):
                batch.refresh()
                if batch.deal and not batch.ledger.is_over() and os.path.isdir(batch.path()):
                    batch.activate()
                    active.append(batch.id)
        now = time.monotonic()
        self._set_aside = {one: until for one, until in self._set_aside.items() if one in active and now < until}
        known, self._batches, found = self._batches, {}, []
        for batch_id in (one for one in active if one not in self._set_aside):
            member = None
            try:
                batch = known.get(batch_id) or Batch(self._folder, batch_id)
                if batch.scheduler or batch.request["code"] == self._code:  # Another version's may be handed to us.
                    self._batches[batch_id] = batch
                if batch.request["code"] != self._code or batch.scheduler:
                    continue
                member = batch.member(self._me)  # So that there is a place for the reason, should the next step fail.
                batch.refresh(in_haste)
                member = batch.member(self._me) if batch.deal else None
                has_work = member and self._tend(batch, member)
                batch.retire()
                if member and has_work:
                    found.append((batch, member))
            except Refusal:  # `ps` reports a damaged batch. The others must go on.
                pass
            except OSError as error:
                if member:
                    self._say_why(batch, member, records.explain(error))
            except Exception as error:
                reason = self._note_bug(batch_id, error)
                if member:
                    self._say_why(batch, member, reason)
        return found

    def _tend(self, batch: Batch, member: Member) -> bool:
        """Bring the batch up to date. True if this host may yet start a job of it."""
        recovery.recover(batch, self._me)
        following.follow_parents(batch)
        daemons.keep_courier(batch, self._me["name"])
        history.drop_needless(batch)
        telling.look(batch, member["name"])
        # A hold may lift while jobs run.
        is_hopeful = self._running(batch, member) or not admission.hold(batch, member["name"])
        if batch.has_work_for(member) and is_hopeful:
            daemons.keep_builder(batch, member)
            return True
        frozen.drop_spares(batch, member)
        return False

    def _note_bug(self, batch_id: str, error: Exception) -> str:
        """Set the batch aside for a while, and return why it waits."""
        bugs.note(self._folder, "dispatcher", error)
        self._set_aside[batch_id] = time.monotonic() + _REST_AFTER_A_BUG
        log = self._folder.path(bugs.NAME)
        return f"a bug in ct keeps it from starting ({error!r:.200}). Please report it with {log}"

    def _say_why(self, batch: Batch, member: Member, reason: str) -> None:
        if self._notes.get(batch.id) != reason:
            records.write_cache(batch.note_path(member), Waiting(reason=reason))
            self._notes[batch.id] = reason

    def _start_one(self, batch: Batch, member: Member) -> Optional[str]:
        """Start the batch's next job, or return why not. None also when another host was quicker."""
        leases.release(self._wants.pop(batch.id, []))
        reason = admission.hold(batch, member["name"]) or admission.obstacle(batch, member)
        if reason:
            return reason
        failures = len(admission.failures_in_a_row(batch, member["name"]))
        row = slots.next_job(batch, member, failures)
        if row is None and all(batch.is_shunned(member, one) for one in batch.queue(member)):
            return "it failed through this host, and waits up to 10 minutes for another"
        if row is None and not batch.ledger.open_rows("running"):
            advice = "" if batch.has_peers() else f". `ct wait {batch.id}` brings them and the jobs together"
            return f"its -r slots are on other hosts{advice}"
        if row is None:
            return f"waiting for one of its own jobs to end (-r {batch.request['max_running']})"
        row = {**row, "is_probe": failures > 0}
        # If a job found no room, a like job behind it must not slip into room that has come free this instant.
        need = batch.request["need"]
        need = {**need, "per_gpu": 1} if row["past"].get("is_alone") else need
        kind = json.dumps([need, batch.request["screen"], member["settings"]], sort_keys=True)
        if kind not in self._shortages:
            taken = self._lease(batch, member, need, batch.job_id(row["job"]))
            if not isinstance(taken, str):
                self._claim(batch, member, row, *taken)
                return None
            self._shortages[kind] = taken
        return self._shortages[kind]

    def _lease(self, batch: Batch, member: Member, need: Need, job: str) -> Union[Tuple[List[Card], Lease], str]:
        """The job's GPUs or core, or else why it cannot have them."""
        need = {**need, "since": admission.since(batch, self._since(batch))}
        settings = admission.settings(batch, member)
        if batch.request["screen"]:
            return [], []
        if not need["gpus"]:
            core = leases.take_core(self._folder.id)
            return ([], core) if core else f"waiting for a free core: all {leases.cores()} run ct jobs"
        inventory, is_fresh = self._inventory(member, need, settings)
        taken = gpus.take(inventory, need, settings, job) if is_fresh else None
        cards = gpus.attainable(inventory, need, settings) if not taken and need["gpus"] > 1 else []
        # While colleagues keep it from starting anyway, smaller jobs may as well run.
        if len(cards) >= need["gpus"]:
            self._wants[batch.id] = wants.hold(cards[: need["gpus"]], need["since"], batch.id)
        return taken or gpus.shortage(inventory, need, settings)

    def _inventory(self, member: Member, need: Need, settings: Settings) -> Tuple[Inventory, bool]:
        """A recent answer can say no. Only a fresh one, from this very round, can say yes."""
        key = vendor.way_of_asking(member)
        if key in self._inventories and (
            key in self._fresh or not gpus.room(self._inventories[key][1], need, settings)
        ):
            return self._inventories[key][1], key in self._fresh
        inventory = vendor.discover(settings, member["environment"])
        # While we wait for a hung call, CPU jobs wait too. So ask seldom.
        rest = 3 * settings["query_timeout"] if inventory.hung else _GPU_POLL
        self._inventories[key] = (time.monotonic() + rest, inventory)
        self._fresh.add(key)
        return inventory, True

    def _claim(self, batch: Batch, member: Member, row: Row, cards: List[Card], lease: Lease) -> None:
        part = new_part(0, member["name"], self._me, cards)
        bell = beacons.hold(beacon_name(part))
        assert bell
        try:
            if slots.take(batch, row) and batch.claim(row, part, plan.values(batch.request, row["job"])):
                attempt = Attempt(batch, row["job"], row["turn"], 0, bell, lease)
                if not os.fork():
                    self._let_go()
                    supervisor.run(attempt, member)
                self._served[batch.id] = time.time()
            else:
                batch.refresh()
        finally:
            leases.release([bell, *lease])

    def _let_go(self) -> None:
        """Of what a fork must not keep."""
        leases.release([self._beacon, *(beacon for held in self._wants.values() for beacon in held)])

    def _since(self, batch: Batch) -> float:
        """Since when the batch has been waiting for its turn."""
        return max(batch.request["submitted_at"], self._served.get(batch.id, 0))

    def _running(self, batch: Batch, member: Member) -> int:
        return sum(row["host"] == member["name"] for row in batch.ledger.open_rows("running"))

    def _unpack_ahead(self, batch: Batch, member: Member, has_started: bool) -> None:
        request = batch.request
        is_quick = request["project_files"] <= _QUICK_TO_UNPACK[0] and request["project_bytes"] <= _QUICK_TO_UNPACK[1]
        if self._unpacker or is_quick or not request["snapshot"]:
            return
        wanted = min(batch.ledger.waiting(), self._running(batch, member))
        if not wanted or self._folder.free_bytes() < 4 * wanted * request["project_bytes"]:
            return
        if not has_started and len(frozen.spares(batch, member)) >= wanted:
            return
        self._unpacker = os.fork()
        if not self._unpacker:
            try:
                self._let_go()
                time.sleep(supervisor.HEAD_START)  # The job that has just started also takes its spare meanwhile.
                for _ in range(wanted - len(frozen.spares(batch, member))):
                    frozen.make_spare(batch, member)
                batch.refresh()
                if not batch.ledger.waiting():
                    frozen.drop_spares(batch, member)
            except (OSError, Refusal):  # The job then unpacks for itself, and reports what is wrong.
                pass
            except Exception as error:
                bugs.note(self._folder, "unpacker", error)
            finally:
                os._exit(0)

    def _reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            for pid, _ in iter(lambda: os.waitpid(-1, os.WNOHANG), (0, 0)):
                if pid == self._unpacker:
                    self._unpacker = 0
