"""`ct ps`, `logs` and `wait`, and what an ID may be."""

import json
import os
import shutil
import time

import pytest

from bench import until


def test_logs_are_byte_for_byte(site):
    job_id = site.submit(
        r"printf 'a\r\n\xff\x00\x1b[1m'; printf 'err\n' >&2; head -c 9000000 /dev/zero; printf '\nx\ny'"
    )
    site.ct("wait", job_id)
    assert site.ct("logs", job_id, text=False).stdout == b"a\r\n\xff\x00\x1b[1merr\n" + bytes(9_000_000) + b"\nx\ny"
    assert [site.ct("logs", job_id, "--tail", count).stdout for count in (0, 1, 2)] == ["", "y", "x\ny"]
    assert "no rank 1" in site.ct("logs", job_id, "--rank", "1", code=2).stderr


def test_follow_waits_for_a_queued_job_and_ends_with_it(site):
    site.hold("-g", "2", gate="first")
    job_id = site.submit(
        "--env", "HOLD=go", "python3 -c \"print('early'); import os; os.system('./job.sh'); print('late')\""
    )
    assert "has no log. It is queued" in site.ct("logs", job_id).stderr
    with site.start("logs", "-f", job_id) as process:
        site.release("first")
        assert process.stdout.readline() == b"early\n"
        site.release()
        assert (process.stdout.read(), process.wait()) == (b"late\n", 0)


def test_a_reader_that_leaves_early_gets_no_complaint(local):
    job_id = local.submit("seq 1000000")
    local.ct("wait", job_id)
    with local.start("logs", job_id) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_wait_exit_codes(site):
    good, bad, slow = site.submit("true"), site.submit("kill -SEGV $$"), site.hold()
    site.ct("wait", good)
    assert "killed by SIGSEGV" in site.ct("wait", good, bad, code=1).stderr
    site.started()
    assert [job["state"] for job in site.json("wait", good, slow, "--timeout", "1", code=124)["jobs"]] == [
        "succeeded",
        "running",
    ]


@pytest.mark.everywhere
def test_an_id_is_a_prefix_or_the_newest_name_from_any_folder(site):
    site.write("cluster.json", json.dumps(site.settings))
    (site.home / ".cluster.json").unlink()
    site.submit("-n", "v1.2", "echo older")
    newer = site.submit("-n", "v1.2", "echo newer")
    site.ct("wait", newer)
    for reference in (newer, newer[:5], "v1.2"):
        assert site.ct("logs", reference, cwd="/").stdout == "newer\n"
    assert newer in site.ct("ps", cwd="/").stdout


def test_a_trial_has_an_id_of_its_own(local):
    sweep = local.sweep(3, "--wait")
    assert [local.job(reference)["id"] for reference in (f"{sweep}.2", f"{sweep[:4]}.2", "grid.2")] == [
        f"{sweep}.2"
    ] * 3
    assert "trials are 1 to 3" in local.ct("ps", "grid.4", code=2).stderr


def test_a_prefix_that_fits_two_is_refused(local):
    job_id = local.submit("true")
    local.ct("wait", job_id)
    twin = local.state / "batches" / (job_id[:-1] + "0")
    shutil.copytree(local.state / "batches" / job_id, twin)
    (twin / "request.json").write_text((twin / "request.json").read_text().replace(job_id, twin.name))
    assert "Type more of the id" in local.ct("logs", job_id[:-1], code=2).stderr


def test_the_hosts_hold_the_truth(site):
    job_id = site.hold("-n", "kept")
    site.started()
    shutil.rmtree(site.home / ".cache")
    assert site.job("kept").items() >= {"id": job_id, "state": "running"}.items()


def test_ps_leaves_out_old_work_unless_asked(local):
    old, new = local.submit("true"), local.submit("true")
    local.ct("wait", old, new)
    until(lambda: not list(local.state.glob("active/*")))
    os.utime(local.state / "batches" / old / "records", (time.time() - 90_000,) * 2)
    assert [[job["id"] for job in local.jobs(*flags)] for flags in ([], ["-a"])] == [[new], [old, new]]


def test_every_record_carries_its_format_and_an_unreadable_one_is_reported_and_kept(local):
    sweep, other = local.sweep(3, "-r", "1", "--wait"), local.submit("true")
    local.ct("wait", other)
    until(lambda: not local.daemons("ct-guard"))  # They tidy up after their jobs.
    stored = [*local.state.rglob("*.json"), *local.state.glob("batches/*/records/[0-9s]*")]
    assert len(stored) > 20 and {json.loads(path.read_text())["format"] for path in stored} == {1}
    record = local.state / "batches" / sweep / "records" / "2.1.end.0"
    for text, fragment in [('{"format": 3}', "later release"), ("{", "damaged")]:
        record.write_text(text)
        done = local.ct("ps", code=1)
        assert other in done.stdout and fragment in done.stderr
        local.ct("clean", "--force", "--dry-run", code=1)
    local.ct("clean", "--force", code=1)
    assert record.read_text() == "{"


def test_writing_to_dev_stderr_does_not_empty_the_log(site):
    assert site.run("echo one; echo two > /dev/stderr; echo three | tee /dev/stdout") == "one\ntwo\nthree\nthree\n"
