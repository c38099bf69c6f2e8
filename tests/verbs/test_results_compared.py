"""`ct results` over a shell loop, sweeps and fetched folders, from the program's prints to a paper's table."""

import csv
import io
import json
import shutil
import sys
from pathlib import Path

import pytest

from clustertool import Cluster, UsageError

TRAIN = """import argparse
parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float), parser.add_argument("--seed", type=int), parser.add_argument("--out")
given = parser.parse_args()
for epoch, wobble in enumerate((4, 0, 2)):
    loss = float("nan") if (given.lr, given.seed, epoch) == (1, 2, 2) else given.lr + given.seed + wobble
    print(f"epoch={epoch} loss={loss} acc={(given.lr + given.seed - wobble) / 10}")
"""
DEFINING = """import wandb
with wandb.init(mode="offline") as run:
    run.define_metric("gain", summary="max")
    for gain in (1, 7, 2):
        run.log({"gain": gain})
"""


def cells(text):
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines() if "---" not in line]


def test_a_loop_and_a_sweep_make_one_table(local, monkeypatch):
    local.write("t.py", TRAIN)
    flags = ["-g", "0", "--env", "MODE=fast"]
    ids = [local.submit(*flags, f"python3 t.py --lr 1 --seed {seed} --out runs/s{seed}") for seed in (1, 2)]
    command = ["python3", "t.py", "--out", "runs/all", "${args}"]
    parameters = {"lr": {"values": [3, 5]}, "seed": {"values": [1, 2]}}
    file = {"method": "grid", "description": "wider", "metric": {"name": "loss"}, "parameters": parameters}
    name = local.write("s.yaml", json.dumps(file | {"command": command})).name
    ids.append(local.ct("sweep", name, *flags).stdout.split()[0])
    local.ct("wait", *ids)

    plain = local.ct("results", *ids)
    assert ids[1] in plain.stdout.splitlines()[-1] and "succeeded, diverged" in plain.stdout.splitlines()[-1]
    assert f'{ids[2]}: project {local.project}; "wider"; --env MODE' in plain.stderr
    assert "1 diverged" in plain.stderr and "ran different code" in plain.stderr
    found = local.json("results", *ids, "--group-over", "seed")
    assert [(one["params"]["lr"], one["mean"], one["diverged"]) for one in found["groups"]] == [
        (3, 6.5, 0),
        (5, 8.5, 0),
        (1, 4, 1),
    ]
    assert (found["sweep"], found["metric"], found["diverged"]) == (None, "loss", 1)
    both = local.ct("results", *ids[:2], "--group-over", "seed", "--metric", "acc", "--metric", "loss").stdout.split()
    assert both[3:7] == ["MEAN(loss)", "STD(loss)", "COUNT(loss)", "DIVERGED"] and both[-5:] == [
        "2",
        "4",
        "-",
        "1",
        "1",
    ]
    listed = csv.DictReader(io.StringIO(local.ct("results", *ids[:2], "--csv").stdout))
    assert [(row["seed"], row["diverged"]) for row in listed] == [("1", "False"), ("2", "True")]

    asked = ["--metric", "acc", "--metric", "loss", "--summary", "best", "--group-over", "seed", "--markdown"]
    table = local.ct("results", *ids, *asked)
    assert cells(table.stdout) == [
        ["lr", "out", "best acc ↑", "best loss ↓", "n", "note"],
        ["5", "runs/all", "**0.6500 ± 0.0707**", "6.500 ± 0.707", "2", ""],
        ["3", "runs/all", "0.4500 ± 0.0707", "**4.500 ± 0.707**", "2", ""],
        ["1", "runs/s{seed}", "0.2500 ± 0.0707", "2.500 ± 0.707", "2", "1 of 2 diverged"],
    ]
    assert "acc: higher is better, to judge by its name" in table.stderr
    assert "nearest names are: acc" in local.ct("results", *ids, "--metric", "accuracy", code=2).stderr
    assert "not both" in local.ct("results", *ids, "--markdown", "--latex", code=2).stderr

    local.ct("fetch", ids[2], local.home / "kept")
    local.ct("clean", ids[2])
    assert local.ct("results", *ids[:2], "../kept", *asked).stdout == table.stdout

    monkeypatch.setenv("HOME", str(local.home))
    with Cluster(local.project) as cluster:
        sources, choice = [*ids[:2], local.home / "kept"], {"metric": ["acc", "loss"], "summary": "best"}
        assert cluster.table(*sources, **choice, group_over="seed") == table.stdout
        assert [row["loss"] for row in cluster.results(*sources, **choice, where="seed=1")] == [6, 4, 2]
        with pytest.raises(UsageError, match="form must be"):
            cluster.table(ids[0], form="html")


def test_a_folder_that_the_first_release_fetched_gives_any_metric_from_its_logs(local):
    folder = shutil.copytree(Path(__file__).parents[1] / "stored/manifest1", local.project / "old")
    assert "neither the best values" in local.ct("results", "./old", "--summary", "best", code=2).stderr
    assert "nearest names are: " in local.ct("results", "./old", "--metric", "acc", code=2).stderr
    for number in range(1, 5):
        local.write(f"{folder}/{number}/logs/attempt-1.rank-0.log", f"acc: {number}\nacc: {10 - number}\nacc: 0\n")
    found = local.json("results", "./old", "--metric", "acc", "--summary", "best")
    assert [trial["metrics"]["acc"] for trial in found["trials"]] == [9, 8, 7, 6]


def test_the_programs_define_metric_gives_a_hint_and_a_goal(local):
    local.write("t.py", DEFINING)
    flags = ["-g", "0", "--env", "WANDB_ERROR_REPORTING=false"]
    job = local.ct("submit", "--wait", *flags, sys.executable, "t.py").stdout.split()[0]
    last = local.ct("results", job, "--metric", "gain", "--csv")
    assert f"{job},succeeded,2," in last.stdout and "define_metric asks for the best value of gain" in last.stderr
    assert f"{job},succeeded,7," in local.ct(
        "results", job, "--summary", "best", "--metric", "gain", "--csv"
    ).stdout.replace(".0,", ",")


def test_a_name_of_any_form_can_be_asked_for_afterwards(local):
    job = local.ct("submit", "--wait", "echo 'Error (%): 7.5'").stdout.split()[0]
    local.ct("fetch", job, "out")
    for source in (job, "./out"):
        assert local.json("results", source, "--metric", "Error (%)")["trials"][0]["metrics"] == {"Error (%)": 7.5}
