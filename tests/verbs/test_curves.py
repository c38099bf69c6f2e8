"""Metrics of whole jobs, from the real programs that write them, and `ct curves`."""

import json
import math
import sys

import pytest

from bench import until
from clustertool import Cluster

LIBRARIES = """import json, os, lightning, torch, transformers
from lightning.pytorch.callbacks import TQDMProgressBar
from lightning.pytorch.loggers import CSVLogger
from torch.utils.tensorboard import SummaryWriter

with SummaryWriter() as writer:
    for step, value in [(0, 0.1), (50, float("nan")), (100, 0.3)]:
        writer.add_scalar("plain/auc", value, step)
        writer.add_scalar("plain/exact", value, step, new_style=True, double_precision=True)
        writer.add_scalars("gap", {"a": 1, "b": 2}, step)
        writer.add_histogram("weights", torch.arange(9), step)
        writer.add_text("remark", "loss=9", step)

class Net(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(2, 1)
    def training_step(self, batch, _):
        return self.layer(batch).square().mean()
    def validation_step(self, batch, _):
        self.log("val_loss", 1 / (self.current_epoch + 3), prog_bar=True)
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)
rows = torch.utils.data.DataLoader(torch.randn(8, 2), 4)
lightning.Trainer(max_epochs=3, logger=CSVLogger("logs"), callbacks=TQDMProgressBar()).fit(Net(), rows, rows)

config = transformers.BertConfig(
    vocab_size=20, hidden_size=8, num_hidden_layers=1, num_attention_heads=1, intermediate_size=8
)
data = [{"input_ids": torch.randint(20, (4,)), "labels": n % 2} for n in range(16)]
settings = transformers.TrainingArguments(
    "out", num_train_epochs=2, per_device_train_batch_size=4, logging_steps=2, eval_strategy="epoch",
    save_strategy="no", report_to="tensorboard", use_cpu=True,
)
model = transformers.BertForSequenceClassification(config)
trainer = transformers.Trainer(model, settings, train_dataset=data, eval_dataset=data)
trainer.train()
json.dump(trainer.state.log_history, open(os.environ["SCRATCH"] + "/history", "w"))
"""


def series(user, *words):
    found = user.json("curves", *words)["series"]
    return {name: [(point["step"], point["value"]) for point in points] for name, points in found.items()}


def test_torch_lightning_and_transformers_need_no_edit(local):
    local.write("train.py", LIBRARIES)
    job_id = local.ct("submit", "--wait", "--env", "HF_HUB_OFFLINE=1", sys.executable, "train.py").stdout.split()[0]
    found, job = series(local, job_id), local.job(job_id)
    assert found["plain/auc"] == found["plain/exact"] == [(0, 0.1), (50, None), (100, 0.3)]
    assert (found["gap_a/gap"][-1], found["gap_b/gap"][-1]) == ((100, 1), (100, 2))
    assert found["val_loss"] == [(2 * n + 1, pytest.approx(1 / (n + 3))) for n in range(3)]
    history = json.loads((local.scratch / "history").read_text())
    for printed, tag in [("loss", "train/loss"), ("eval_loss", "eval/loss")]:
        rows = [row for row in history if printed in row]
        assert found[printed] == [(row["epoch"], pytest.approx(row[printed], 1e-3)) for row in rows]
        assert found[tag] == [(row["step"], pytest.approx(row[printed])) for row in rows]
    assert {name: points[-1][1] for name, points in found.items()}.items() <= job["metrics"].items()
    logged = {name for row in history for name in row} | {"val_loss"}
    assert {name for name in job["metrics"] if "/" not in name} <= logged and not job["warnings"]


@pytest.mark.everywhere
def test_curves_draws_what_a_job_printed_and_wrote(site):
    site.write(
        "t.sh", "for n in 1 2 nan 8; do echo step=$((s += 5)) loss=$n; done; printf 'step,acc\\n20,.5\\n' > metrics.csv"
    )
    job_id = site.ct("submit", "--wait", "bash", "t.sh").stdout.split()[0]
    assert site.job(job_id)["metrics"] == {"acc": 0.5, "step": 20, "loss": 8}
    assert site.json("curves", job_id, "acc") == {"id": job_id, "series": {"acc": [{"step": 20, "value": 0.5}]}}
    assert series(site, job_id) == {"acc": [(20, 0.5)], "loss": [(5, 1), (10, 2), (15, None), (20, 8)]}
    title, top, *_, bottom, steps = site.ct("curves", job_id, "loss").stdout.splitlines()
    assert (title, steps.split()) == ("loss: 8 at 20 (first nan at 15)", ["5", "20"])
    assert (top[:2], len(top), top[2:].strip(), bottom[:2]) == ("8│", 80, "⠈", "1│") and bottom[2] != " "
    assert "nearest names are: loss" in site.ct("curves", job_id, "los", code=2).stderr


def test_the_api_has_a_running_jobs_curve_and_a_sweep_needs_a_trial(local, monkeypatch):
    job_id = local.submit("echo a=1; echo a=nan; sleep 600")
    until(lambda: "a" in local.job(job_id)["metrics"] and local.job(job_id)["metrics"]["a"] is None)
    for name, value in local.env.items():
        monkeypatch.setenv(name, value)
    with Cluster(local.project) as cluster:
        first, second = cluster.curves(job_id, "a")["a"]
    assert first == {"step": 1, "value": 1} and math.isnan(second["value"])
    sweep = local.sweep(2, "--wait")
    assert f"ct curves {sweep}.1" in local.ct("curves", sweep, code=2).stderr
    assert "no metric" in local.ct("curves", f"{sweep}.1").stderr


def test_files_that_came_with_the_project_or_lie_behind_a_link_are_not_the_jobs(local):
    for folder in ("old", "added_to", "replaced"):
        local.write(f"{folder}/metrics.csv", f"step,{folder}\n1,7\n2,7\n")
    script = """echo 3,1 >> added_to/metrics.csv; printf 'step,replaced\n1,2\n2,2\n3,2\n' > replaced/metrics.csv
    printf 'step,shared\n1,1\n' > $SCRATCH/metrics.csv; ln -s $SCRATCH link; mkdir x; ln -s $SCRATCH/metrics.csv x/"""
    job_id = local.ct("submit", "--wait", script).stdout.split()[0]
    assert series(local, job_id) == {"added_to": [(3, 1)], "replaced": [(1, 2), (2, 2), (3, 2)]}
    assert local.job(job_id)["metrics"].keys() == {"step", "added_to", "replaced"}


def test_a_resumed_attempt_goes_on_with_the_curve_and_new_code_begins_anew(local):
    script = """mkdir version_$CT_ATTEMPT; case $CT_ATTEMPT in
    1) printf 'step,a,b\n1,0.1,5\n2,9,5\n3,9,5\n' > version_1/metrics.csv;;
    2) echo step=3 a=3; echo step=4 a=4;;
    3) echo step=9 a=8;;
    esac; exit 1"""
    job_id = local.ct("submit", "--wait", "--retries", "1", script, code=1).stdout.split()[0]
    assert series(local, job_id, "a") == {"a": [(1, 0.1), (2, 9), (3, 3), (4, 4)]}
    assert local.job(job_id)["metrics"] == {"step": 4, "a": 4, "b": 5}
    local.write("mended.py", "")
    local.ct("retry", job_id, "--new-code")
    local.ct("wait", job_id, code=1)
    assert (series(local, job_id), local.job(job_id)["metrics"]) == ({"a": [(9, 8)]}, {"step": 9, "a": 8})


def test_endless_names_are_remarked_and_a_fetched_curve_keeps_its_nan(local):
    job_id = local.ct("submit", "--wait", "echo a=nan; echo a=1; seq -f 'n%g=1' 999").stdout.split()[0]
    assert len(local.job(job_id)["metrics"]) == 200
    assert "ct keeps 200" in local.ct("results", job_id).stderr and "ct keeps 200" in local.ct("curves", job_id).stderr
    local.ct("fetch", job_id, "got")
    record = json.loads((local.project / "got/ct-manifest.json").read_text())
    assert record["curves"][job_id]["a"] == [[1, {"$float": "nan"}], [2, 1]]
    assert record["extremes"][job_id]["min"]["a"] == 1


def test_wandbs_step_is_the_x_axis_and_define_metric_is_recorded(local):
    script = """import wandb
run = wandb.init(mode="offline")
wandb.define_metric("val/*", summary="max")
run.define_metric("loss", summary="mean")
for step, value in [(10, 0.9), (20, 0.5)]:
    wandb.log({"val/acc": value}, step=step)
"""
    local.write("t.py", script)
    job_id = local.ct("submit", "--wait", sys.executable, "t.py").stdout.split()[0]
    assert series(local, job_id) == {"val/acc": [(10, 0.9), (20, 0.5)]}
    [end] = local.state.glob("batches/*/records/1.1.end.0")
    assert json.loads(end.read_text())["summaries"] == {"val/*": "max"}


def test_hyperband_judges_by_a_file(local):
    script = """#!/bin/bash
    n=${1#*=}; printf 'step,loss\\n1,%s\\n' $n > metrics.csv; ((n)) && sleep 600; echo 2,$n >> metrics.csv"""
    local.write("t.sh", script, mode=0o755)
    rule = "metric: {name: loss}\nearly_terminate: {type: hyperband, min_iter: 1}\n"
    local.write("s.yaml", (local.project / local.sweep_file(2, "./t.sh")).read_text() + rule)
    sweep = local.ct("sweep", "s.yaml", "-r", "1", "--wait").stdout.split()[0]
    assert [(job["stopped_early"], job["metrics"]["loss"]) for job in local.jobs(sweep)] == [(False, 0), (True, 1)]


def test_the_best_values_are_read_ahead_and_follow_a_retry_and_outlast_a_damaged_cache(local):
    script = "for n in $(seq 300); do echo step=$n loss=$(( (n - 77) ** 2 + {k} * CT_ATTEMPT )); done; exit 1"
    sweep = local.ct("sweep", "--grid", "k=1,2", "--metric", "loss", "--", script).stdout.split()[0]
    facts = local.state / "batches" / sweep / "facts"
    until(lambda: len(list(facts.glob("*.digest"))) == 2)

    def best():
        found = local.json("results", sweep, "--summary", "best", code=None)
        return sorted(trial["metrics"]["loss"] for trial in found["trials"])

    log = local.state / "batches" / sweep / "jobs/1/logs/attempt-1.rank-0.log"
    whole = log.read_text()
    log.write_text("")
    assert best() == [1, 2]  # So the logs were not read again.
    log.write_text(whole)
    for path in facts.glob("*.digest"):
        path.write_text(path.read_text().replace("1.0", "0.5"))
    assert best() == [1, 2]
    local.ct("retry", sweep)
    local.ct("wait", sweep, code=1)
    assert best() == [2, 4]
