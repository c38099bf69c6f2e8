"""Succeeded means finished, and a metric is the number that the program meant."""

import random
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest

from bench import until, use_torch
from clustertool.host.job import metrics, unfinished
from clustertool.host.system import processes

LIGHTNING = """import os, time, lightning, torch
class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)
    def training_step(self, batch):
        if self.current_epoch == 2 and os.environ["CT_ATTEMPT"] == "1":
            print("at", os.getpid(), flush=True)
            while not self.trainer.received_sigterm:
                time.sleep(0.05)
        return self.layer(batch).sum()
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)
options = dict(accelerator="cpu", logger=False, enable_checkpointing=False, enable_progress_bar=False)
lightning.Trainer(max_epochs=9, **options).fit(Model(), torch.utils.data.DataLoader(torch.ones(2, 1)))
"""
GRACEFUL = """import os, signal, sys, time
def save(*_):
    sys.exit(0)
signal.signal(signal.SIGTERM, save)
assert signal.getsignal(signal.SIGTERM) is save
print("at", os.getpid(), flush=True)
exec(sys.argv[1] if sys.argv[1:] else "time.sleep(600)")
"""


def terminate(site, job_id, *flags):
    line = until(
        lambda: [one for one in site.ct("logs", job_id, *flags, code=None).stdout.split("\n") if one[:3] == "at "]
    )
    site.kill(int(line[0].split()[1]), number=signal.SIGTERM)


@pytest.mark.parametrize("probe", ["1", "0"])
def test_lightning_that_is_terminated_has_failed_and_starts_no_child(local, probe):
    use_torch(local).write("train.py", LIGHTNING)
    job_id = local.submit("--env", f"CT_PROBE={probe}", "python", "train.py")
    child = local.submit("--after", job_id, "./job.sh")
    terminate(local, job_id)
    assert "SIGTERM from outside" in local.ct("wait", job_id, child, code=1).stderr
    job, why = local.job(job_id), local.json("why", job_id)
    assert (job["state"], job["exit_code"], job["cause"], local.events()) == ("failed", 0, "killed", [])
    assert "SIGTERM from outside" in why["summary"] and "ct retry" in why["fix"]


@pytest.mark.everywhere
def test_any_program_that_handles_term_from_outside_is_retried(site):
    site.write("t.py", GRACEFUL)
    job_id = site.submit("--retries", "1", 'python3 t.py "time.sleep(600 * ($CT_ATTEMPT == 1))"; echo done')
    terminate(site, job_id)
    site.ct("wait", job_id)
    assert site.job(job_id)["attempt"] == 2


@pytest.mark.parametrize(
    "command",
    [
        "python3 t.py & wait",
        "timeout 10h python3 t.py",
        "cp t.py watch_server.py; python3 watch_server.py",
        "python3 -c \"import subprocess; subprocess.run(['python3', 't.py'])\"",
        "python3 -c \"import os, subprocess as s; os.killpg(s.Popen(['sleep', '9'], start_new_session=True).pid, 15)\""
        "; python3 t.py",
    ],
)
def test_term_from_outside_fails_the_job_however_its_python_was_started(local, command):
    local.write("t.py", GRACEFUL)
    job_id = local.submit(command)
    terminate(local, job_id)
    assert "SIGTERM from outside" in local.ct("wait", job_id, code=1).stderr


def test_a_program_that_outlives_a_hangup_succeeds(local):
    local.write("t.py", "import os, signal\nsignal.signal(1, lambda *_: None)\nos.system(f'kill -HUP {os.getpid()}')")
    assert "may not have finished" in local.ct("submit", "--wait", "python3", "t.py").stderr


@pytest.mark.parametrize(
    "ending, warning", [("os.kill(os.getpid(), 9)", "was killed"), ("1/0", "crashed"), ("os._exit(0)", None)]
)
def test_a_death_that_a_pipe_hides_is_remarked(local, ending, warning):
    local.write("t.py", GRACEFUL)
    job = local.job(local.ct("submit", "--wait", f"python3 t.py '{ending}' | tee log").stdout.split()[0])
    assert job["warnings"] == [f"t.py {warning}, and the shell around it went on to exit with 0"] * bool(warning)


def test_a_run_that_fails_with_nobody_waiting_is_remarked(local):
    said = local.ct("submit", "--wait", "python3 -c 'import time; time.sleep(1); exit(1)' &", code=None).stderr
    assert "did not wait for" in said or "still ran" in said  # A starved machine may outlast ct's patience.


def test_a_run_that_is_seen_in_the_midst_of_its_exec_is_no_helper(monkeypatch):
    """There it has Python's program, still counts as a fork, and has no words."""
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as run:
        family, real = SimpleNamespace(members=lambda: {run.pid}), processes.inspect
        monkeypatch.setattr(processes, "inspect", lambda pid: real(pid)._replace(is_fork=True))
        monkeypatch.setattr(unfinished, "_words", lambda _: [])
        left = unfinished._left_behind(family, False)
        run.communicate(b"\n")
    assert [one.pid for one in left] == [run.pid]


def test_one_rank_that_is_terminated_on_another_host_fails_the_job(alice):
    alice.write("t.py", GRACEFUL)
    job_id = alice.submit(
        "-m", "gpu1,gpu2", "-mgpu", "2", "--nodes", "2", "python3", "t.py", "time.sleep(600 * int(os.environ['RANK']))"
    )
    line = until(lambda: alice.ct("logs", job_id, "--rank", "1", code=None).stdout)
    alice.lab[alice.job(job_id)["hosts"][1]].kill(int(line.split()[1]), signal.SIGTERM)
    assert "rank 1" in alice.ct("wait", job_id, code=1).stderr


@pytest.mark.parametrize(
    "command",
    [
        "python3 t.py 'os.kill(os.getpid(), 15); time.sleep(9)'",
        "timeout --preserve-status 2 python3 t.py",
        "python3 -c \"import subprocess as s; p = s.Popen(['python3', 't.py'], stdout=-1); p.stdout.readline(); "
        'p.terminate(); p.wait()"',
        "python3 t.py > out & until [ -s out ]; do sleep 0.1; done; kill $!; wait",
    ],
)
def test_a_job_that_ends_by_its_own_choice_succeeds(local, command):
    local.write("t.py", GRACEFUL)
    assert local.job(local.ct("submit", "--wait", command).stdout.split()[0])["state"] == "succeeded"


@pytest.mark.parametrize(
    "script",
    [
        "for seed in 1 2; do python3 t.py & done",
        "NAP=600 ./job.sh &",
        "cp t.py fl_server.py; python3 fl_server.py &",
        "(cd .; nohup python3 t.py > log 2>&1) &",
        "python3 t.py & python3 t.py 'time.sleep(1.5)'",
    ],
)
def test_a_script_that_does_not_wait_for_its_runs_has_failed(site, script):
    site.write("t.py", GRACEFUL)
    site.write("all.sh", script)
    assert "Put `wait` after the commands" in site.ct("submit", "--wait", "bash", "all.sh", code=1).stderr


@pytest.mark.parametrize(
    "command, warns",
    [
        ("python3 t.py 'time.sleep(0.3)' & wait", False),
        ("(while true; do sleep 1; done) & python3 t.py pass", False),
        ("cp t.py u.py; python3 t.py & python3 u.py pass", True),
        ("tail -f /dev/null & sleep 600 & true", False),
        ("python3 -c 'import os, time; os.fork() or time.sleep(600)'", False),
        ("python3 -c \"import subprocess; subprocess.Popen(['python3', 't.py'])\"", True),
    ],
)
def test_a_helper_that_is_left_behind_does_not_fail_the_job(local, command, warns):
    local.write("t.py", GRACEFUL)
    job = local.job(local.ct("submit", "--wait", command).stdout.split()[0])
    assert job["warnings"] == ["it left `python3 t.py` running, which ct then ended"] * warns


def test_what_the_probe_wraps_still_pickles(local):
    script = "import os, pickle; print(all(pickle.loads(pickle.dumps(one)) is one for one in (os.kill, os._exit)))"
    assert local.run("python3", "-c", script) == "True\n"


def test_a_dataloaders_workers_do_not_fail_the_job(local):
    script = "import os, torch; next(iter(kept := torch.utils.data.DataLoader(range(9), num_workers=2, "
    job_id = local.submit(sys.executable, "-c", script + "persistent_workers=True))); os._exit(0)")
    local.ct("wait", job_id)
    assert local.job(job_id)["warnings"] == []


def test_gpus_that_a_job_chooses_itself_and_sbatch_lines_are_remarked(site):
    site.write("run.sh", "#SBATCH --gres=gpu:4\n# CUDA_VISIBLE_DEVICES=3\npython3 t.py\n")
    site.write("t.py", "import os\nos.environ['CUDA_VISIBLE_DEVICES'] = str(3 + 4)")
    said = site.ct("submit", "--wait", "bash", "run.sh").stderr
    assert "#SBATCH lines of run.sh have no effect" in said and "GPUs that it did not hold" in said
    assert "run.sh sets" not in said
    said = site.ct("submit", "--wait", "-m", f"{site.name}{{0}}", "CUDA_VISIBLE_DEVICES=0 python3 -c pass").stderr
    assert "the command sets CUDA_VISIBLE_DEVICES" in said and "did not hold" not in said


@pytest.mark.parametrize(
    "text, value",
    [
        ("loss: 1,234.5", 1234.5),
        ("loss=-12,345,678 lr=1", -12345678),
        ("loss: 9,123/10,000", 0.9123),
        ("loss=1,acc=200", 1),
        ("loss: 1, 234 left", 1),
        ("loss=0.5,100,3", 0.5),
        ("loss=1,234,", 1234),
        ("loss: 0,25", 0.25),
        ("loss: 0,125 |", 0.125),
        ("loss: 1'234.5", 1234.5),
        ("loss: 1.2k", 1200),
        ("loss: 5MB", 5),
    ],
)
def test_a_printed_number_is_read_whole(tmp_path, text, value):
    (tmp_path / "log").write_text(text + "\n")
    assert metrics.last(metrics.Files("", str(tmp_path / "log")), "loss").values["loss"] == value


def test_any_of_pythons_formats_is_read_back(tmp_path):
    chance = random.Random(1)
    for _ in range(500):
        value = chance.uniform(-1, 1) * 10 ** chance.randint(-6, 10)
        text = format(value, chance.choice([",.2f", ",.0f", ",", "_.1f", ".3e", "g", "+.4f", ",.7g"]))
        (tmp_path / "log").write_text(f"step 3, loss: {text}{chance.choice(['', ', lr: 100', ' |', ','])}\n")
        assert metrics.last(metrics.Files("", str(tmp_path / "log")), "loss").values["loss"] == float(
            text.replace(",", "")
        ), text


def test_an_attempt_with_nothing_left_to_train_keeps_the_metric_and_results_shows_the_direction(local):
    local.write("t.sh", "#!/bin/bash\n[ -e done ] && exit; echo val_acc=0.8; touch done; exit 1", mode=0o755)
    local.write("s.yaml", "method: grid\ncommand: [./t.sh]\nmetric: {name: val_acc}\nparameters: {a: {value: 1}}")
    sweep = local.ct("sweep", "s.yaml", "--retries", "1").stdout.strip()
    local.ct("wait", sweep)
    [trial] = local.json("results", sweep)["trials"]
    assert (trial["attempt"], trial["metrics"]) == (2, {"val_acc": 0.8})
    said = local.ct("results", sweep).stderr
    assert "val_acc: lower is better" in said and "an earlier one's stands" in said
