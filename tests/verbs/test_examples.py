"""The examples, run as their README says, with the real frameworks."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from bench import use_torch

EXAMPLES = Path(__file__).parents[2] / "examples"
COMMANDS = {
    folder: [shlex.split(line)[2:] for line in lines.splitlines()]
    for folder, lines in re.findall(r"cd (?:\.\./)?(\w+)\n((?:ct sweep .*\n)+)", (EXAMPLES / "README.md").read_text())
}

pytestmark = pytest.mark.slow


@pytest.fixture
def run(local):
    def run(folder, count, which=0):
        """The first trials, the best first."""
        shutil.copytree(EXAMPLES / folder, use_torch(local).project, dirs_exist_ok=True)
        flags = ["-c", count, "--env", "OMP_NUM_THREADS=1", "--env", "HF_HUB_OFFLINE=1"]
        sweep = local.ct("sweep", *flags, *COMMANDS[folder][which]).stdout.split()[0]
        return local.json("results", sweep)["trials"]

    return run


def last_printed(local, trial, name):
    return float(re.findall(rf"\b{name}'?[=:] ?'?([\d.e-]+)", local.ct("logs", trial["id"]).stdout)[-1])


def test_plain_pytorch(run, local):
    best, worst = run("pytorch", 2)
    assert best["params"] == {"seed": 0, "lr": 0.01} and best["metrics"]["val_acc"] > 0.9 > worst["metrics"]["val_acc"]
    assert best["metrics"].keys() - {"epoch"} == {"loss", "val_loss", "val_acc"}
    for name in ("loss", "val_loss", "val_acc"):
        assert best["metrics"][name] == last_printed(local, best, name)


def test_lightning(run, local):
    reader = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    [trial] = run("lightning", 1)
    assert trial["metrics"]["val_acc"] > 0.9 and "val_acc" not in local.ct("logs", trial["id"]).stdout
    [folder] = local.state.glob("**/lightning_logs/version_0")
    events = reader.EventAccumulator(str(folder)).Reload()
    for name in ("train_loss", "val_loss", "val_acc"):
        assert trial["metrics"][name] == pytest.approx(events.Scalars(name)[-1].value)


def test_hugging_faces_trainer(run, local):
    [trial] = run("huggingface", 1)
    assert trial["metrics"]["eval_accuracy"] > 0.9
    for name in ("loss", "eval_loss", "eval_accuracy"):
        assert trial["metrics"][name] == last_printed(local, trial, name)


@pytest.mark.parametrize("which, params", [(0, {}), (1, {"optimizer.lr": 0.05, "optimizer.momentum": 0.95, "seed": 0})])
def test_hydra(run, local, which, params):
    [trial] = run("hydra", 1, which)
    assert trial["params"] == {"optimizer": "momentum", **params} and trial["metrics"]["val_loss"] < 0.02
    assert trial["metrics"].keys() - {"step"} == {"train_loss", "val_loss"}
    assert trial["metrics"]["val_loss"] == last_printed(local, trial, "val_loss")
    assert last_printed(local, trial, "step") == (400 if which else 200)
