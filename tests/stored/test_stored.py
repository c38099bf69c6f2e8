"""What each release stored opens whole, and a record that cannot be read is reported, passed over and kept."""

import json
import re
import tarfile
from pathlib import Path

import pytest

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/ssh.tar.gz"))


def unpack(archive, user, host, state):
    """Returns ct's answers from when it was stored."""
    host.write("stored.tar.gz", "")
    (host.home() / "stored.tar.gz").write_bytes(archive.read_bytes())
    host.run(f"tar xf stored.tar.gz state && mkdir -p $(dirname {state}) && mv state {state}")
    with tarfile.open(archive) as stored:
        stored.extractall(user.home / "stored", filter="data")
    (user.home / ".cache").mkdir()
    (user.home / "stored/cache").rename(user.home / ".cache/clustertool")
    return json.loads((user.home / "stored/answers.json").read_text())


def known_part(now, then):
    """A later release may add fields, and give better advice."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: known_part(now[key], then[key]) for key in now.keys() & then.keys() - {"fix"}}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(known_part, now, then))
    return now


def assert_same_answers(user, answers):
    assert len(answers) >= 7
    for words, then in answers:
        now = user.ct(*words).stdout if isinstance(then, str) else user.json(*words)
        assert known_part(now, then) == known_part(then, then), words


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def release(request):
    return request.param


@pytest.fixture
def heir(alice, release):
    alice.configure(hosts=["gpu1"])
    alice.answers = unpack(release / "ssh.tar.gz", alice, alice.lab["gpu1"], ".local/state/clustertool")
    alice.state = alice.lab["gpu1"].home() / ".local/state/clustertool"
    return alice


def test_an_ssh_hosts_folder_gives_the_same_answers_and_its_queue_goes_on(heir, release):
    assert_same_answers(heir, heir.answers)
    diff = heir.json("diff", "grid.1", "grid.2")
    assert (diff["parameters"][0]["b"], diff["code"]) == (2, [])
    if release.name == "format1":
        assert diff["packages"] is None and "An older ct ran it" in diff["unknown"][0]["reason"]
    assert heir.json("checkout", "broken", "../copy")["attempt"] == 2 and (heir.home / "copy/grid.yaml").exists()
    heir.ct("wait", "waiting")
    assert heir.json("results", "waiting")["trials"][0]["params"] == {"x": 1} and heir.job("running")["state"] == "lost"
    heir.release()
    heir.ct("retry", "running")
    heir.ct("wait", "running")
    if release.name != "format1":  # Its marks hold each file's ctime, which no archive keeps.
        heir.ct("fetch", "grid")
    heir.ct("clean", "grid")
    assert "fetch" in heir.ct("clean", "random", code=1).stderr
    heir.write("new.py", "")
    heir.ct("copy")
    assert (heir.state / "errors.log").read_text() == ""


def test_stored_work_can_be_extended_repeated_and_mended(heir):
    heir.ct("wait", "waiting")
    before = heir.jobs("waiting")
    heir.ct("extend", "waiting", "--grid", "x=3,9", "--wait")
    assert heir.jobs("waiting")[:3] == before and heir.job("waiting.4")["metrics"] == {"loss": 9 + 1 / 3}
    again = heir.ct("rerun", "grid.1", "--set", "x=5", "-m", "gpu1", "--wait").stdout.split()[0]
    assert heir.job(again)["metrics"] == {"loss": 5 + 1 / 3}
    heir.write("absent.py", "")
    heir.ct("retry", "broken", "--new-code")
    heir.ct("wait", "broken")
    assert (heir.state / "errors.log").read_text() == ""


@pytest.mark.parametrize("release", RELEASES[:1], ids=["format1"])
def test_results_reads_a_metric_that_the_release_did_not_keep(heir):
    sweep = heir.json("results", "random")["sweep"]
    for number, log in enumerate(sorted((heir.state / "batches" / sweep).rglob("*.rank-0.log"))):
        log.write_text(f"acc={number + 5}\n{log.read_text()}acc={number}\n")
    for summary, expected in {"last": [2, 1, 0], "best": [7, 6, 5]}.items():
        trials = heir.json("results", sweep, "--metric", "acc", "--summary", summary)["trials"]
        assert [trial["metrics"]["acc"] for trial in trials] == expected


def test_a_slurm_targets_folder_gives_the_same_answers(user, release):
    assert_same_answers(user, unpack(release / "slurm.tar.gz", user, user.lab["login"], "/scratch/alice/.clustertool"))
    user.ct("retry", "broken")
    assert "absent" in user.ct("wait", "broken", code=1).stderr and user.job("broken")["attempt"] > 2


@pytest.mark.parametrize(
    ("text", "fragment"),
    [('{"format": 99}', "later release"), ('{"form', "damaged"), ('{"format": 1}', "damaged")],
    ids=["newer", "cut", "hollow"],
)
def test_no_unreadable_record_hides_other_jobs_or_is_deleted(heir, text, fragment):
    heir.ct("wait", "waiting")
    batch, other = (heir.job(name)["id"] for name in ("broken", "ranks"))
    for name in ("request.json", "records/1.2.claim", "records/1.2.start.0", "records/1.2.end.0"):
        record = heir.state / "batches" / batch / name
        usual = record.read_text()
        record.write_text(text)
        listed = heir.ct("ps", "-a", code=None)
        assert other in listed.stdout and "Traceback" not in listed.stdout
        assert re.search(f"{name} .*{fragment}", heir.ct("ps", batch, code=None).stderr), name
        heir.ct("clean", "--force", batch, code=1)
        assert record.read_text() == text
        record.write_text(usual)
