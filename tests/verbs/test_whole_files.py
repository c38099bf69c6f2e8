"""A file arrives whole or not at all, and `clean` trusts only what was verified."""

import hashlib
import json
import os
import random
import signal
import subprocess
import time

import pytest

from bench import until
from clustertool.host.files import transfer

MB = 1 << 20


def ended(site, text):
    return site.ct("submit", "--wait", text).stdout.split()[0]


def on_host(site, job_id, name):
    return site.state / "batches" / job_id / "jobs/1/work" / name


def received(path, meddle):
    """What a receiver ends up with, if `meddle` acts after each message."""
    data, ending, pace = b"", None, transfer.Pace()
    pace.most = transfer.CHUNK
    for pieces, payload in transfer.messages([str(path)], None, pace, {}):
        for piece in pieces:
            data = (b"" if piece.get("first") else data) + payload[: piece["length"]]
            payload, ending = payload[piece["length"] :], piece
        meddle()
    return data if "facts" in ending else ending["problem"]


@pytest.fixture
def hasty(monkeypatch):
    monkeypatch.setattr(transfer, "_PAUSES", (0, 0, 0))
    monkeypatch.setattr(transfer, "_BLOCK", 100)
    monkeypatch.setattr(transfer, "CHUNK", 100)


def test_whatever_a_writer_does_meanwhile_one_of_its_versions_arrives_or_none(tmp_path, hasty):
    chance, path, outcomes = random.Random(1), tmp_path / "last.pt", set()
    for _ in range(300):
        versions = [chance.randbytes(chance.choice([0, 450, 450, 700]))]
        path.write_bytes(versions[0])
        eagerness = chance.choice([0.1, 0.3, 1])

        def meddle(versions=versions, eagerness=eagerness):
            if chance.random() < eagerness:
                versions.append(chance.randbytes(chance.choice([450, 450, 700])))
                how, before = chance.choice(["replace", "overwrite", "keep its time"]), path.stat()
                target = tmp_path / "new" if how == "replace" else path
                target.write_bytes(versions[-1])
                target.rename(path)
                if how == "keep its time":
                    os.utime(path, ns=(before.st_mtime_ns, before.st_mtime_ns))

        got = received(path, meddle)
        assert got in [*versions, transfer.UNSTEADY]
        outcomes.add("none" if got == transfer.UNSTEADY else "first" if got == versions[0] else "later")
    assert outcomes == {"none", "first", "later"}


def test_a_log_comes_as_far_as_it_had_got_and_a_half_written_checkpoint_does_not(tmp_path, hasty):
    for name, expected in [("train.txt", b"line\n" * 50), ("last.pt", transfer.UNSTEADY)]:
        with open(tmp_path / name, "wb", 0) as file:
            file.write(b"line\n" * 50)
            assert received(tmp_path / name, lambda: None) == expected
    with open(tmp_path / "train.txt", "ab", 0) as file:
        assert received(tmp_path / "train.txt", lambda: file.write(b"more\n")) == b"line\n" * 50


def test_fetches_at_once_and_after_a_kill_leave_the_whole_checkpoint(site):
    job_id = ended(site, "head -c 120M /dev/urandom > last.pt")
    digest = hashlib.sha256(on_host(site, job_id, "last.pt").read_bytes()).digest()
    work = site.project / "ct-runs" / job_id / "work"
    with site.start("fetch", job_id) as killed:
        until(lambda: list(work.glob(".ct-draft-*")))
        os.killpg(killed.pid, signal.SIGKILL)
    assert "not fetched" in site.ct("clean", job_id, code=1).stderr
    racing = [site.start("fetch", job_id) for _ in range(3)]
    assert [(one.communicate(), one.returncode)[1] for one in racing] == [0, 0, 0]
    site.ct("clean", job_id)
    assert os.listdir(work) == ["last.pt"] and hashlib.sha256((work / "last.pt").read_bytes()).digest() == digest


def test_a_checkpoint_that_is_replaced_during_a_fetch_comes_as_one_version(site):
    job_id = site.submit("head -c 150M /dev/zero > last.pt; tr '\\0' b < last.pt > ~/next.pt; HOLD=go ./job.sh")
    site.started()
    work = site.project / "ct-runs" / job_id / "work"
    with site.start("fetch", job_id) as fetch:
        until(lambda: list(work.glob(".ct-draft-*")))
        (site.host_home / "next.pt").rename(on_host(site, job_id, "last.pt"))
        assert fetch.wait() == 0
    assert (work / "last.pt").read_bytes() == bytes(150 * MB)
    site.release()
    site.ct("wait", job_id)
    site.ct("clean", job_id, code=1)


def test_a_checkpoint_that_is_half_written_is_named_and_the_earlier_copy_stays(site):
    job_id = site.submit("echo one > m.pt; HOLD=a ./job.sh; exec 3> m.pt; echo tw >&3; echo x > f; HOLD=b ./job.sh")
    site.started()
    site.ct("fetch", job_id, "out")
    site.release("a")
    site.started(2)
    assert "did not bring work/m.pt (it was being written" in site.ct("fetch", job_id, "out", code=1).stderr
    assert [(site.project / "out/work" / name).read_text() for name in ("m.pt", "f")] == ["one\n", "x\n"]
    site.release("b")


def test_one_file_that_cannot_come_is_named_and_blocks_no_other(alice):
    long = "n" * 255
    job_id = ended(
        alice, f"echo 1 > {long}; echo 2 > shut; mkdir closed; touch closed/f; chmod 0 shut closed; echo 3 > z"
    )
    assert "did not bring work/closed, work/shut (Permission denied)" in alice.ct("fetch", job_id, "o", code=1).stderr
    assert sorted(os.listdir(alice.project / "o/work")) == [long, "z"]
    alice.ct("clean", job_id, code=1)
    alice.write(f"o/work/{long}", "my notes")
    assert "is kept as" in alice.ct("fetch", job_id, "o", code=1).stderr
    assert sorted(path.read_text() for path in alice.project.glob("o/work/n*")) == ["1\n", "my notes"]


def test_clean_looks_at_the_copy_before_it_deletes_the_original(local):
    job_id = ended(local, "echo weights > m.pt")
    local.ct("fetch", job_id, "out")
    copy = local.project / "out/work/m.pt"
    copy.write_text("wei")
    assert "m.pt has changed since it was fetched" in local.ct("clean", job_id, code=1).stderr
    local.ct("fetch", job_id, "out")
    assert copy.read_text() == "weights\n"
    (local.project / "out").rename(local.project / "moved")
    assert "is gone" in local.json("clean")["kept"][0]["reason"]
    assert "is gone" in local.ct("clean", job_id).stderr


def test_an_older_copy_does_not_vouch_for_a_damaged_one(local):
    job_id = local.submit("HOLD=go ./job.sh; echo weights > m.pt")
    local.started()
    local.ct("fetch", job_id, "early")
    local.release()
    local.ct("wait", job_id)
    local.ct("fetch", job_id, "late")
    (local.project / "late/work/m.pt").write_text("")
    assert "has changed" in local.ct("clean", job_id, code=1).stderr


def test_a_file_that_differs_in_content_alone_is_brought_again(local):
    job_id = ended(local, "echo right > m.pt")
    local.ct("fetch", job_id, "out")
    original, copy = on_host(local, job_id, "m.pt"), local.project / "out/work/m.pt"
    when = original.stat().st_mtime_ns
    for path, text in [(copy, "wrong\n"), (original, "later\n")]:
        path.write_text(text)
        os.utime(path, ns=(when, when))
        if path == copy:  # As the first release left its folders.
            (local.project / "out/.ct-fetched").write_text(json.dumps({"format": 1, "id": job_id}))
        else:
            local.ct("clean", job_id, code=1)
        assert local.json("fetch", job_id, "out")["files"] == 1 and copy.read_text() == original.read_text()


def test_links_to_the_jobs_own_files_hold_in_the_copy_and_replace_older_files(local):
    job_id = local.submit("echo 1 > last; HOLD=go ./job.sh; echo 2 > e2; ln -sf $PWD/e2 last")
    local.started()
    local.ct("fetch", job_id, "out")
    local.release()
    local.ct("wait", job_id)
    local.ct("fetch", job_id, "out")
    local.ct("clean", job_id)
    assert (local.project / "out/work/last").read_text() == "2\n"


def test_copy_sends_one_version_of_a_file_that_is_being_rewritten(alice):
    alice.configure(hosts=["gpu1"])
    big, there = alice.project / "big.bin", alice.lab["gpu1"].home() / "project"
    big.write_bytes(bytes(150 * MB))
    with alice.start("copy") as copy:
        until(lambda: list(there.glob(".ct-draft-*")))
        big.write_bytes(b"b" * 140 * MB)
        assert copy.wait() == 0
    assert (there / "big.bin").read_bytes() == b"b" * 140 * MB
    writer = subprocess.Popen(
        alice.lab.laptop_argv(["sh", "-c", "exec cat > big.bin"], alice.project), stdin=subprocess.PIPE
    )
    until(lambda: not big.stat().st_size)
    assert "did not send big.bin (it was being written" in alice.ct("copy", code=1).stderr
    writer.communicate()
    assert (there / "big.bin").stat().st_size == 140 * MB
    big.unlink()
    alice.ct("copy")
    assert not (there / "big.bin").exists()


def test_a_checkpoint_that_a_writer_is_just_opening_does_not_pass_for_an_empty_one(tmp_path, monkeypatch):
    """The writer has emptied it and shows nowhere yet. It gets its turn when the reader first sleeps."""
    path = tmp_path / "last.pt"
    path.touch()
    monkeypatch.setattr(time, "time", lambda: path.stat().st_ctime)
    monkeypatch.setattr(time, "sleep", lambda seconds: seconds and not path.read_bytes() and path.write_bytes(b"model"))
    [(pieces, data)] = transfer.messages([str(path)], None, transfer.Pace(), {})
    assert data == b"model" and pieces[-1]["facts"][0] == 5
