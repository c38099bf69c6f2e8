"""Random interleavings of hosts that share a folder and know only what they last read."""

import json
import os
import random
import tarfile

import pytest

from clustertool.host.state import records, slots
from clustertool.host.state.batch import Batch
from clustertool.host.state.folder import StateFolder
from clustertool.host.state.records import Stored
from clustertool.host.system import machine

JOBS, LIMIT = 60, 3
ADDRESS = dict(dict.fromkeys(["name", "folder", "root", "hostname", "user", "target_dir"], ""), is_local=True)
with tarfile.open(os.path.join(os.path.dirname(__file__), "../stored/format1/ssh.tar.gz")) as stored:
    REQUEST = json.loads(stored.extractfile(next(one for one in stored if "request.json" in one.name)).read().decode())


def new_batch(root):
    folder = StateFolder(str(root))
    os.makedirs(folder.path("batches", "b", "records"))
    records.publish(folder.path("batches", "b", "request.json"), dict(REQUEST, id="b", count=JOBS, retries=1))
    deal = {"jobs": {folder.id: [1, JOBS + 1]}, "slots": {folder.id: [1, LIMIT + 1]}, "members": {"host": ADDRESS}}
    records.publish(folder.path("batches", "b", "deal.json"), deal)
    return lambda: refreshed(Batch(folder, "b"))


def refreshed(batch):
    batch.refresh()
    return batch


@pytest.mark.parametrize("seed", range(8))
def test_each_attempt_starts_once_within_the_limit_and_none_is_lost(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    chance, open_batch = random.Random(seed), new_batch(tmp_path)
    hosts, running, started = [open_batch() for _ in range(3)], [], []
    me = machine.identify("host", str(tmp_path))
    for _ in range(20_000):
        place, action = chance.randrange(3), chance.choice(["read", "start", "start", "die", "end", "end", "cancel"])
        host = hosts[place]
        row = slots.next_job(host, {"name": "host"})
        if action == "read" and refreshed(host).ledger.is_over():
            break
        if action == "start":
            host.refresh(in_haste=True)
        if action == "die":  # Between taking a slot and claiming the job.
            if row:
                slots.take(host, row)
            hosts[place] = open_batch()
        elif action == "start" and row and slots.take(host, row):
            part = {"number": 0, "host": str(place), "gpus": [], "token": "t", "machine": me}
            if host.claim(row, part, {}):
                running.append(row)
                started.append((row["job"], row["attempt"]))
        elif action == "cancel" and row and chance.random() < 0.1:
            host.ledger.publish(
                "{job}.{turn}.claim".format(**row), {"kind": "cancel", "state": "stopped", "reason": ""}
            )
        elif action == "end" and running:
            row, state = running.pop(chance.randrange(len(running))), chance.choice(["succeeded", "failed"])
            again = {"attempt": row["attempt"] + 1, "retries": 0} if state == "failed" and row["retries"] else None
            end = {"at": 1, "state": state, "again": again, "exit_code": 0, "reason": "", "metrics": {}, "blame": None}
            end.update(params=None, cause=None, culprit=None)
            records.publish(host.ledger.path("{job}.{turn}.end.0".format(**row)), end)
        assert len(running) <= LIMIT
    final = open_batch().ledger
    assert final.is_over() and sorted(final.rows) == list(range(1, JOBS + 1)) and len(started) == len(set(started))
    assert all(row["attempt"] == 2 for row in final.rows.values() if row["state"] == "failed")
    # What was read bit by bit, what comes from the cache and what is read afresh all agree.
    assert (tmp_path / "batches/b/ended.json").exists()
    cached = open_batch().ledger.rows
    (tmp_path / "batches/b/ended.json").write_text("damaged")
    states = [{job: (row["state"], row["attempt"]) for job, row in rows.items()} for rows in (cached, final.rows)]
    for batch in [open_batch(), *map(refreshed, hosts)]:
        assert {job: (row["state"], row["attempt"]) for job, row in batch.ledger.rows.items()} == states[0] == states[1]


def test_a_record_is_written_once(tmp_path):
    path = str(tmp_path / "claim")
    assert [records.publish(path, {"by": name}) for name in "ab"] == [True, False]
    assert records.read(path, Stored) == {"by": "a", "format": 1} and os.listdir(str(tmp_path)) == ["claim"]
