"""The records that the laptop keeps: its list of submits, and the manifest of a fetched folder."""

import json
from pathlib import Path

import pytest

from clustertool import Cluster, Job, UsageError
from clustertool.config.load import Host
from clustertool.queue import fleet, manifest

RELEASED = Path(__file__).parents[1] / "stored/manifest1"
OLD = Host("old.invalid", user="me", path=("/opt/bin",))


def line(batch_id, **changes):
    """As the first release wrote it."""
    return json.dumps({"format": 1, "id": batch_id, "name": "n", "at": 1.5, "hosts": [OLD._asdict()], **changes})


@pytest.fixture
def submits(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    return Path(fleet._submits_path())


@pytest.mark.parametrize(
    ("bad", "said"),
    [
        ('{"format": 1, "id', "damaged (it is no JSON object)"),
        ("[]", "damaged (it is no JSON object)"),
        (line("b", at="noon"), 'it has a wrong "at"'),
        (line("b", hosts=[{"name": "a"}]), 'it has no "hosts.0.is_local"'),
        ('{"format": 2}', "a later release"),
    ],
)
def test_a_bad_line_of_submits_is_named_kept_and_passed_over(submits, tmp_path, bad, said):
    submits.write_text(f"{line('a')}\n{bad}\n{line('c')}\n")
    notes = []
    with Cluster(tmp_path, notify=notes.append) as cluster:
        assert cluster.fleet.remembers(["a", "c"]) and not cluster.fleet.remembers(["b"])
        assert [session.host for session in cluster.fleet.likely(["c"])] == [OLD]
        cluster.fleet.forget({"a"})
    [note] = notes
    assert note.startswith(f"{submits}, line 2: ") and said in note
    assert submits.read_text() == f"{bad}\n{line('c')}\n"


def test_a_line_that_was_cut_short_does_not_spoil_the_next(submits, tmp_path):
    submits.write_text(line("a")[:20])
    with Cluster(tmp_path) as cluster:
        cluster.fleet.remember("b", "n", [cluster.fleet.session(OLD)])
        assert [session.host for session in cluster.fleet.remembered(["b"])] == [OLD]


def test_the_stored_shapes_have_every_field():
    assert set(fleet._SavedHost.of) == set(Host._fields) - {"renewal"}
    assert tuple(manifest._StoredJob.of) == Job._fields
    assert tuple(manifest._StoredManifest.of) == ("format", *manifest.Manifest._fields)


def test_a_manifest_is_read_back_as_it_was_written(tmp_path):
    first = manifest.read(str(RELEASED))
    manifest.write(str(tmp_path), first, [])
    assert repr(manifest.read(str(tmp_path))) == repr(first)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('"state": "failed"', '"state": "fine"', 'it has a wrong "jobs.3.state"'),
        ('"attempt"', '"try"', 'it has no "jobs.0.attempt"'),
        ('"total"', '"sum"', 'it has no "total"'),
    ],
)
def test_a_damaged_manifest_is_refused_with_the_place_at_fault(tmp_path, old, new, said):
    (tmp_path / manifest.NAME).write_text((RELEASED / manifest.NAME).read_text().replace(old, new))
    with pytest.raises(UsageError, match=f"ct-manifest.json: it is damaged .{said}"):
        manifest.read(str(tmp_path))


def test_a_manifest_stores_every_field():
    assert set(manifest._StoredJob.__annotations__) == set(manifest.Job._fields)
    assert set(manifest._StoredManifest.__annotations__) - {"format"} == set(manifest.Manifest._fields)
