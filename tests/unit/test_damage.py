"""Whatever is wrong with one record costs only its own batch, and a bug in a lasting process reaches the user."""

import json
import os
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import clustertool
from bench import until
from clustertool.host.calls import report
from clustertool.host.calls.context import Context
from clustertool.host.state import ended_views
from clustertool.queue.survey import Survey


class Heard:
    """A session, as far as a survey looks at one that has answered."""

    def __init__(self, context):
        self.host, self.folder = type("Host", (), {"name": "gpu1"}), context.folder.id
        self.hello = {"machine": context.me, "root": context.folder.root}


@pytest.fixture
def state(tmp_path):
    subprocess.run(["tar", "xf", Path(__file__).parents[1] / "stored/format1/ssh.tar.gz"], cwd=tmp_path, check=True)
    return tmp_path / "state"


def listed(state, rows=True):
    """The jobs by batch, as the laptop makes them of the host's answer, and the problems."""
    context, survey = Context(str(state), "gpu1"), Survey(None)
    reply = report.status(context, {"scope": "all"}, rows=rows, revive=False)
    payload = reply.pop("payload")
    survey.record(Heard(context), {**json.loads(json.dumps(reply)), "payload": payload}, [])
    works = survey.works().items()
    return {key: work.jobs() if rows else work.counts() for key, work in works}, survey.problems


def places(value):
    for key in range(len(value)) if isinstance(value, list) else list(value) if isinstance(value, dict) else []:
        yield value, key
        yield from places(value[key])


def test_a_key_that_is_missing_or_of_the_wrong_type_costs_no_other_batch(state):
    chance, (whole, problems) = random.Random(1), listed(state)
    paths = sorted(state.glob("batches/*/[rd]e*.json")) + sorted(state.glob("batches/*/records/*"))
    paths, refused = [path for path in paths if path.stat().st_nlink == 1 and path.name[0] != "."], 0
    assert len(whole) >= 5 and not problems
    for _ in range(600):
        path = chance.choice(paths[: chance.choice([2 * len(whole), len(paths)])])
        usual, batch = path.read_text(), path.relative_to(state / "batches").parts[0]
        record = json.loads(usual)
        holder, key = chance.choice(list(places(record)))
        holder[key] = chance.choice([None, "text", 7, [], {}])
        if chance.random() < 0.6:
            del holder[key]
        path.write_text(json.dumps(record))
        found, problems = listed(state)
        path.write_text(usual)
        assert {**found, batch: None} == {**whole, batch: None}, (path, key)
        assert batch in found or re.search(re.escape(batch) + r"\S* (is damaged|was written)", problems[0]), (path, key)
        refused += batch not in found
    assert refused > 200


def test_a_batch_whose_files_cannot_be_read_costs_no_other(state):
    whole = listed(state)[0]
    end = next(state.glob("batches/*/records/*.end.0"))
    for path in end.parent.glob("*.claim"):
        path.unlink()
        path.mkdir()
    found, [problem] = listed(state)
    assert found.keys() == whole.keys() - {end.parents[1].name} and "Is a directory" in problem


@pytest.mark.parametrize("name", ["members/localhost.json", "records/1.1.end.0", "deal.json"])
def test_ps_and_doctor_name_a_record_that_was_cut_short(local, name):
    job_id = local.ct("submit", "--wait", "true").stdout.split()[0]
    (local.state / "batches" / job_id / name).write_text('{"form')
    assert f"{name} is damaged" in local.ct("ps", code=1).stderr
    assert f"{name} is damaged" in local.ct("doctor", code=1).stdout


def test_the_cache_of_ended_batches_gives_the_same_answers_and_sees_a_change(state, monkeypatch):
    whole, counts = listed(state), listed(state, rows=False)
    monkeypatch.setattr(ended_views, "_WORTH_CACHING", 1)
    for _ in range(2):
        assert (listed(state, rows=False), listed(state)) == (counts, whole)
    cached = (state / "ended-views.gpu1.json").read_text()
    batch, job = next((key, jobs[0]) for key, jobs in whole[0].items() if key in cached and jobs[0].state == "failed")
    ticket = state / "batches" / batch / f"records/{job.number}.9.ticket"
    ticket.write_text('{"format": 1, "attempt": 9, "retries": 0}')
    os.utime(ticket.parent, (5, 5))
    assert listed(state, rows=False)[0][batch]["queued"] == 1


@pytest.mark.parametrize(
    "file, right, role",
    [("daemon/dispatcher.py", 'need["gpus"]', "dispatcher"), ("job/launch.py", 'request["snapshot"]', "supervisor")],
)
def test_a_misspelt_key_in_a_lasting_process_reaches_ps_and_doctor(local, tmp_path, file, right, role):
    path = shutil.copytree(clustertool.__path__[0], tmp_path / "copy/clustertool") / "host" / file
    path.write_text(path.read_text().replace(right, right.replace('"]', 'x"]')))
    local.env["PYTHONPATH"] = str(tmp_path / "copy")
    local.submit("true")
    until((local.state / "errors.log").read_text)
    for verb in ("ps", "doctor"):
        with local.start(verb) as process:
            said = b"".join(process.communicate()).decode()
        assert f"a bug in ct, in the {role}: KeyError" in said and "Traceback" not in said
    (local.state / "errors.log").write_text("")
    for pid in local.daemons("ct-dispatcher"):
        local.kill(pid)
    shutil.rmtree(local.state / "active")


def test_a_brief_says_what_the_whole_view_does(state, monkeypatch):
    jobs = {job.id: job for batch in listed(state)[0].values() for job in batch}
    monkeypatch.setattr(ended_views, "_WORTH_CACHING", 1)
    for _ in range(2):
        context, survey = Context(str(state), "gpu1"), Survey(None)
        reply = report.status(context, {"scope": "all"}, revive=False, briefly=True)
        survey.record(Heard(context), reply, [])
    briefs = survey.briefs()
    assert briefs and {*survey.works(), *(one.id for one in briefs)} == listed(state)[0].keys()
    for brief in briefs:
        job = jobs[brief.id]
        assert brief._replace(seconds=round(brief.seconds, 3)) == tuple(getattr(job, key) for key in brief._fields)
