"""What ct deletes, and what it keeps, when its records of files are damaged."""

import os
from pathlib import Path

import pytest

from clustertool.host.calls import cleanup, mirror
from clustertool.host.calls.context import Context
from clustertool.host.files import store, transfer
from clustertool.host.state import records

DAMAGED = ['{"format":1,"root":', '{"format":1}', '{"format":99}']


@pytest.fixture
def context(tmp_path):
    (tmp_path / "state").mkdir()
    return Context(str(tmp_path / "state"), "here")


def store_a_file(context, key):
    path = Path(store.file_path(context.folder, key))
    path.parent.mkdir(exist_ok=True)
    path.touch()
    return path


def copy(context, source, root, gone=()):
    files = [(one.name, one.stat().st_size, one.stat().st_mode & 0o777, one.stat().st_mtime_ns) for one in source]
    listing = {"folders": [], "files": files, "links": []}
    report = mirror.apply(context, str(root), listing, [0o755], list(gone), [], [], False)
    for pieces, data in transfer.messages([str(one) for one in source], None, transfer.Pace(), {}):
        mirror.write(context, [dict(one, path=str(root / source[one["file"]].name)) for one in pieces], data)
    return report


@pytest.mark.parametrize("text", DAMAGED)
def test_a_damaged_request_keeps_all_frozen_code(context, text):
    file, request = store_a_file(context, "abc"), Path(context.folder.path("batches", "b1", "request.json"))
    request.parent.mkdir()
    request.write_text(text)
    cleanup.sweep_up(context)
    assert file.exists() and request.read_text() == text


@pytest.mark.parametrize("text", DAMAGED)
def test_a_damaged_snapshot_keeps_all_frozen_code(context, text):
    file = store_a_file(context, "abc")
    Path(store.snapshot_path(context.folder, "s")).write_text(text)
    with pytest.raises(records.Unreadable):
        store.sweep_up(context.folder, {"s"})
    assert file.exists()
    store.sweep_up(context.folder, set())
    assert not file.exists()


@pytest.mark.parametrize("text", DAMAGED)
def test_a_damaged_list_of_uploads_is_named_once_and_kept_and_deletes_nothing(context, tmp_path, text):
    root, old, new = tmp_path / "root", tmp_path / "old.py", tmp_path / "new.py"
    old.write_text("old")
    new.write_text("new")
    copy(context, [old], root)
    [record] = Path(context.folder.path("copies")).iterdir()
    record.write_text(text)
    report = copy(context, [new], root, gone=["old.py"])
    assert str(record) in report["damage"] and report["kept"] == ["old.py"]
    report = copy(context, [], root, gone=["new.py"])
    assert (report["damage"], report["deleted"]) == (None, ["new.py"])
    assert os.listdir(root) == ["old.py"] and record.read_text() == text
