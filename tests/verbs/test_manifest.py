"""The record outlives the hosts, and a name hides nothing."""

import fcntl
import json
import os
import shutil
import signal
from pathlib import Path

import pytest

from bench import until
from browsing import curves_in
from clustertool import Cluster

TRAIN = """import json, os, sys
lr, seed = (float(word.split("=")[1]) for word in sys.argv[1:] if "key" not in word)
for epoch in range(3):
    print("loss:", lr + seed - epoch)
    print(json.dumps({"size": epoch, "odd": float("nan")}), file=open(os.environ["CT_METRICS_FILE"], "a"))
sys.exit(f"refused {os.environ['MY_TOKEN']} {os.environ['HF_TOKEN']}" if lr == 20 and seed == 2 else 0)
"""
SWEEP = """program: train.py
method: grid
metric: {name: loss, goal: maximize}
parameters: {lr: {values: [10, 20]}, seed: {values: [1, 2]}, api_key: {value: third-secret}}
command: [python3, train.py, "${args}"]
"""


def test_a_fetched_folder_gives_the_same_results_with_no_host_and_holds_no_secret(site):
    site.write("train.py", TRAIN)
    site.write("s.yaml", SWEEP)
    site.configure(envs="HF_TOKEN=first-secret")
    sweep = site.ct("sweep", "s.yaml", "--env", "MY_TOKEN=second-secret", "--env", "SEED=3").stdout.strip()
    site.ct("wait", sweep, code=1)
    queries = [[], ["--json"], ["--csv", "--sort", "seed"], ["--group-over", "seed", "--where", "lr>1", "--reverse"]]
    before = [site.ct("results", sweep, *query).stdout for query in queries]
    site.ct("fetch", sweep)
    site.ct("clean", sweep)
    folder = shutil.move(site.project / "ct-runs" / sweep, site.home / "paper")
    config = (site.home / ".cluster.json").read_text()
    (site.home / ".cluster.json").write_text("broken")
    for query, then in zip(queries, before, strict=True):
        for secret in ("first-secret", "second-secret", "third-secret"):
            then = then.replace(secret, "[secret]")
        assert site.ct("results", "../paper", *query).stdout == then
    assert "the means take in 1 trial that did not" in site.ct("results", "../paper", *queries[3]).stderr
    site.ct("results", "../paper", "--html", "r.html")
    assert [[1, 21], [2, 20], [3, 19]] in curves_in((site.project / "r.html").read_text())
    (site.home / ".cluster.json").write_text(config)
    text, table = (folder / "ct-manifest.json").read_text(), (folder / "ct-results.txt").read_text()
    manifest = json.loads(text, parse_constant=pytest.fail)
    assert "-secret" not in text + table and manifest["env"] == {"MY_TOKEN": None, "SEED": "3"}
    assert manifest["curves"][f"{sweep}.1"].pop("odd") == [[step, {"$float": "nan"}] for step in (1, 2, 3)]
    assert manifest["curves"][f"{sweep}.1"] == {"loss": [[1, 11], [2, 10], [3, 9]], "size": [[1, 0], [2, 1], [3, 2]]}
    assert "loss: higher is better" in table and table.splitlines()[-4].split()[:3] == [
        f"{sweep}.3",
        "succeeded",
        "19.0",
    ]


def test_a_host_that_is_away_does_not_take_its_trials_out_of_the_manifest(alice):
    sweep = alice.sweep(6)
    alice.ct("wait", sweep)
    alice.ct("fetch", sweep, "out")
    alice.ct("fetch", sweep, "out", "-m", "gpu1")
    assert len(alice.json("results", "./out")["trials"]) == 6
    alice.ct("fetch", sweep, "part", "-m", "gpu1")
    assert "left out, since `ct fetch` did not hear" in alice.ct("results", "./part", code=1).stderr


@pytest.mark.parametrize("folder", sorted(Path(__file__).parents[1].glob("stored/manifest*")), ids=lambda one: one.name)
def test_each_format_of_manifest_opens_whole(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    rows = Cluster(tmp_path).results(folder)
    assert [(row["lr"], row["seed"], row["loss"]) for row in rows] == [
        (20, 1, 19),
        (10, 2, 10),
        (10, 1, 9),
        (20, 2, 20),
    ]


@pytest.mark.parametrize(
    "text, cause",
    [
        (None, "has no ct-manifest.json"),
        ('{"format": 1, "jo', "damaged"),
        ('{"format": 9}', "later release"),
        ("[]", "damaged"),
    ],
)
def test_a_folder_with_no_good_manifest_is_refused(local, text, cause):
    local.write("out/ct-manifest.json" if text else "out/other", text or "")
    assert cause in local.ct("results", "out/", code=2).stderr


def test_a_name_says_which_work_it_means_and_which_it_hides(site):
    older, newer = (site.hold("-n", "slow", "-g", "0") for _ in range(2))
    said = site.ct("stop", "slow").stderr
    assert f'"slow" is {newer}' in said and f"not ended: {older}" in said
    assert f"ct stop {older}" in site.ct("stop", "slow", code=1).stderr and not site.job(older)["ended_at"]
    site.ct("stop", older)
    assert "nothing to stop" in site.ct("stop", "slow").stderr
    site.ct("clean", "slow", "--force")
    assert f'"slow" is {older}' in site.ct("results", "slow").stderr
    assert '"slow" is' not in site.ct("results", older).stderr


def test_retry_says_when_the_project_has_changed(site):
    site.write("t.sh", "exit 1")
    job_id = site.ct("submit", "--wait", "bash", "t.sh", code=1).stdout.split()[0]
    os.utime(site.project / "t.sh")
    assert site.ct("retry", job_id, "--dry-run").stderr == ""
    site.write("t.sh", "exit 0")
    assert f"has changed since {job_id} was submitted: t.sh" in site.ct("retry", job_id, cwd=site.home).stderr


def test_what_an_interrupted_submit_leaves_can_be_cleaned(alice):
    alice.configure(hosts=["gpu1", "gpu2"])
    alice.ct("gpus")
    batches, files = (alice.lab[name].home() / ".local/state/clustertool" for name in ("gpu1", "gpu2"))
    with (files / "files/lock").open("a") as lock:  # It holds up the second host.
        os.chmod(lock.name, 0o666)
        fcntl.flock(lock, fcntl.LOCK_EX)
        with alice.start("sweep", alice.sweep_file(4)) as submit:
            [request] = until(lambda: list(batches.glob("batches/*/request.json")))
            assert "still being submitted" in alice.ct("clean", request.parent.name, code=1).stderr
            os.killpg(submit.pid, signal.SIGINT)
            assert b"Nothing was started" in submit.communicate()[1]
    assert "gpu2, which was not heard" in until(
        lambda: (said := alice.ct("clean", "-m", "gpu1").stderr) and "still being" not in said and said
    )
    assert request.parent.name in alice.ct("clean").stdout and not request.exists() and alice.events() == []
