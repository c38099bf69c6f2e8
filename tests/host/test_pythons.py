"""The probe's note of a Python's packages, and its reader."""

import os
import subprocess
import sys

import pytest

from clustertool.host.files import pythons
from clustertool.host.job.surroundings import PROBE


def start(note, *folders):
    env = dict(os.environ, PYTHONPATH=":".join([PROBE, *map(str, folders)]), CT_PACKAGES_FILE=str(note))
    said = subprocess.check_output([sys.executable, "-B", "-c", "print('ran')"], env=env, stderr=subprocess.STDOUT)
    assert said == b"ran\n"
    return pythons.read(str(note), str(note.parent / "batch"))


def install(folder, *names):
    for name in names:
        (folder / name).mkdir(parents=True)
    return folder


def test_each_way_to_install_gives_its_version(tmp_path):
    names = ["Zope.Event-5.0.dist-info", "old-1.2-py3.6.egg-info", "bare.egg-info", "odd.egg-info", "~orch-2.dist-info"]
    first = install(tmp_path / "a \"b'\n", *names, "twice-1.dist-info", "twice-2.dist-info")
    (first / "bare.egg-info/PKG-INFO").write_text("Metadata-Version: 2.1\r\nName: bare\r\nVersion: 0.3\r\n")
    second = install(tmp_path / "second", "zope_event-4.0.dist-info")
    project = install(tmp_path / "batch/jobs/1/work/src", "own-1.egg-info")
    [python] = start(tmp_path / "note", first, second, project, tmp_path / "egg-7-py3.6.egg")
    wanted = {"zope-event": "5.0", "old": "1.2", "bare": "0.3", "odd": "of no version", "twice": "1 and 2", "egg": "7"}
    assert wanted.items() <= python["packages"].items() and not {"own", "~orch"} & set(python["packages"])
    assert python["packages"]["pytest"] == pytest.__version__ and not python["is_private"]
    assert python["version"] == sys.version.split()[0]


def test_a_further_start_adds_a_line_only_if_something_has_changed(tmp_path):
    note, folder = tmp_path / "note", install(tmp_path / "batch/prepared/gpu1/work/deps", "x-1.dist-info")
    start(note, folder)
    once = note.read_bytes()
    assert start(note, folder)[0]["changed"] == [] and note.read_bytes() == once
    (folder / "x-1.dist-info").rename(folder / "x-2.dist-info")
    [python] = start(note, folder)
    assert (python["packages"]["x"], python["changed"], python["is_private"]) == ("2", ["x"], True)
    whole = note.read_bytes()
    for size in {*range(0, len(whole), 97), len(whole) - 1} - {len(once), len(once) + 1}:
        note.write_bytes(whole[:size])
        assert pythons.read(str(note), "/none") == []


def test_a_note_that_cannot_be_written_does_not_disturb_the_program(tmp_path):
    assert start(tmp_path / "absent/note") == start(install(tmp_path, "folder") / "folder") == []
