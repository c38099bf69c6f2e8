"""Transfers and verbs over a link with delay and little bandwidth."""

import random

import pytest

from bench import until
from lab.link import Link

MB = 1 << 20
DATA = random.Random(0).randbytes(12 * MB)


@pytest.fixture
def link(alice, tmp_path):
    alice.configure(hosts=["gpu1"])
    found = Link(alice.lab, tmp_path / "link", rate=200e6)
    alice.ct("gpus")
    return found


def test_a_large_file_travels_only_where_it_differs_and_a_cut_copy_goes_on(alice, link):
    file, theirs = alice.project / "data.bin", alice.lab["gpu1"].home() / "project/data.bin"
    file.write_bytes(DATA)
    link.cut_after(9 * MB)
    alice.ct("copy", code=1)
    assert not theirs.exists()
    assert link.bytes_of(lambda: alice.ct("copy")) < 8 * MB and theirs.read_bytes() == DATA
    for changed in (DATA[:MB] + bytes(100) + DATA[MB + 100 :], b"shifted" + DATA):
        file.write_bytes(changed)
        assert link.bytes_of(lambda: alice.ct("copy")) < MB and theirs.read_bytes() == changed
    assert [path.name for path in theirs.parent.glob(".*draft*")] == []


def test_a_cut_fetch_goes_on_and_gather_brings_what_differs(alice, link):
    (alice.scratch / "model").write_bytes(DATA)
    job = alice.ct("submit", "--wait", "cp /scratch/model model.pt").stdout.split()[0]
    link.cut_after(9 * MB)
    alice.ct("fetch", job, "out", code=1)
    assert "not fetched" in alice.ct("clean", job, code=1).stderr
    assert link.bytes_of(lambda: alice.ct("fetch", job, "out")) < 8 * MB
    assert [path.read_bytes() == DATA for path in (alice.project / "out/work").iterdir()] == [True]
    alice.lab["gpu1"].run("mkdir -p project/runs; cp /scratch/model project/runs/m.bin")
    alice.ct("gather", "runs")
    alice.lab["gpu1"].run("{ echo new; cat /scratch/model; } > project/runs/m.bin")
    assert link.bytes_of(lambda: alice.ct("gather", "runs")) < MB
    assert (alice.project / "runs/m.bin").read_bytes() == b"new\n" + DATA


def test_text_is_compressed(alice, link):
    alice.write("table.csv", "".join(f"{n},cat,0.5\n" for n in range(200_000)))
    assert link.bytes_of(lambda: alice.submit("true")) < MB


def test_ps_answers_during_an_upload_on_a_very_slow_link(alice, tmp_path):
    alice.configure(hosts=["gpu1"], ssh_timeout=8)
    link = Link(alice.lab, tmp_path / "link", rate=1e6)
    alice.ct("ps")
    (alice.project / "data.bin").write_bytes(DATA)
    with alice.start("copy") as copying:
        until(lambda: list((alice.lab["gpu1"].home() / "project").glob(".ct-draft-*")))
        assert link.bytes_of(lambda: alice.ct("ps")) and copying.poll() is None
        alice.lab.kill_laptop()


def test_a_trials_log_does_not_wait_for_another_host(alice):
    alice.configure(ssh_timeout=600)
    sweep = alice.ct("sweep", "--grid", "n=1..6", "--wait", "echo", "{n}").stdout.split()[0]
    job = alice.jobs(sweep)[0]
    alice.lab[next(one for one in ("gpu1", "gpu2") if one != job["host"])].silence()
    assert alice.ct("logs", job["id"]).stdout == "1\n"
