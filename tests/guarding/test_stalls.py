"""Jobs that hang or diverge, and jobs that only seem to."""

import json
import math
import os
import signal
import time

import pytest

from bench import until, use_torch
from clustertool.host.job.divergence import Divergence
from clustertool.host.job.progress import Silence
from clustertool.host.metrics.places import Files

HANGS = "FATE=print('step 1', flush=True); os.environ['CT_ATTEMPT'] == '1' and rank == {} and time.sleep(600)"
# torch's import is silent, and may take long here.
TICKING = "(until [ -e {}/events.$RANK ]; do echo; sleep 0.5; done) & exec python sum.py"


def hanging(user, straggler, *flags):
    use_torch(user)
    fate = HANGS.format(straggler).replace("FATE=", f"FATE=open('{user.scratch_on_host}/events.%d' % rank, 'w'); ")
    return user.submit("--stall", "4s", "--env", fate, *flags, TICKING.format(user.scratch_on_host))


def test_a_gloo_hang_on_another_host_is_flagged_with_its_straggler_and_nothing_is_ended(alice):
    job_id = hanging(alice, 2, "-mgpu", "3")
    job = alice.reason(job_id, "waiting for rank 2")
    assert (job["state"], job["stalled"], job["alerts"]) == ("running", True, ["stalled"])
    assert "running, stalled" in alice.ct("ps").stdout
    why = alice.json("why", job_id)
    assert (why["cause"], why["rank"], why["host"]) == ("stalled", 2, "gpu2")
    assert [proof["source"] for proof in why["evidence"]] == ["rank 2", "rank 0", "rank 1"]
    assert "sum.py:9 in main > torch/distributed/distributed_c10d.py" in why["evidence"][1]["text"]


def test_on_slurm_a_stalled_job_is_ended_and_restarts(user):
    job_id = hanging(user, 1, "-s", "-mgpu", "2", "--nodes", "2", "--on-stall", "fail", "--retries", "1")
    until(lambda: user.job(job_id)["attempt"] == 2)
    why = user.json("why", job_id)
    assert (why["cause"], why["rank"]) == ("stalled", 1)


@pytest.mark.everywhere
def test_a_job_that_is_ended_for_a_stall_keeps_its_stacks_and_frees_its_gpu(site):
    site.write("wait.py", "import time\nprint('ready')\ndef load():\n    time.sleep(600)\nload()")
    job_id = site.submit("--stall", "4s", "--on-stall", "fail", "python3", "-u", "wait.py")
    assert "stalled: it made no progress for 4 s" in site.ct("wait", job_id, code=1).stderr
    assert [site.job(job_id)[key] for key in ("state", "cause", "stalled")] == ["failed", "stalled", True]
    assert "wait.py:4 in load" in site.ct("stacks", job_id).stdout and "wait.py:4" in site.ct("why", job_id).stdout
    assert {gpu["state"] for gpu in site.json("gpus")["hosts"][0]["gpus"]} == {"free"}


def test_output_a_metric_a_file_or_another_hosts_rank_is_progress_and_wandbs_files_are_not(alice):
    loop = "for i in $(seq 16); do {}; sleep 0.5; done"
    signs = [
        "echo",
        "echo '{\"a\": 1}' >> $CT_METRICS_FILE",
        "echo > $CT_OUTPUT_DIR/a",
        "mkdir -p wandb; echo >> wandb/a",
    ]
    guard = ["-g", "1", "--stall", "3s", "--on-stall", "fail"]
    ids = [alice.submit(*guard, "--nodes", "2", loop.format("[ $NODE_RANK = 0 ] || echo"))]
    ids += [alice.submit(*guard, loop.format(sign)) for sign in signs]
    alice.ct("wait", *ids, code=1)
    assert [alice.job(one)["cause"] for one in ids] == [None, None, None, None, "stalled"]


def test_the_flag_goes_when_the_job_goes_on(site):
    sweep = site.submit("-c", "2", "--stall", "2s", "HOLD=go ./job.sh; while :; do echo; sleep 0.2; done")
    until(lambda: "2 running (2 stalled)" in site.ct("ps").stdout)
    site.release()
    until(lambda: [(job["stalled"], job["reason"]) for job in site.jobs(sweep)] == [(False, None)] * 2)


def test_a_long_silence_and_an_idle_gpu_show_in_ps(local):
    job_id = local.hold()
    local.started()
    alerts = {"format": 1, "is_stalled": False, "stragglers": [], "idle_gpus": [0]}
    alerts.update(dict.fromkeys(("silent", "idle"), local.state.stat().st_mtime - 1830))
    (local.state / "batches" / job_id / "alerts").mkdir(exist_ok=True)
    shown = until(
        lambda: (
            (local.state / "batches" / job_id / "alerts/1.1").write_text(json.dumps(alerts))
            and "running, silent, idle" in (text := local.ct("ps").stdout)
            and text
        )
    )
    assert "far longer than usual" in shown and "it has held GPU 0 idle for 3" in shown
    assert not local.job(job_id)["stalled"]


def test_a_silence_is_unusual_by_the_jobs_own_habits():
    def limit(*times):
        silence = Silence(0)
        for moment in times:
            silence.end(moment)
        return silence.unusual_after()

    assert limit(5, 10) == math.inf and limit(5000, 5005, 5010, 5015, 5020) == 300
    assert limit(5, 10, 910, 915, 920) == 9000


@pytest.mark.everywhere
def test_nan_frees_the_gpu_for_the_next_trial_and_a_single_one_stops_nothing(site):
    site.write("fit.sh", 'for loss in $1; do echo "step=$((++n)) loss=$loss"; done; sleep $2', 0o755)
    lines = ["bash fit.sh '1 nan nan inf' 600", "bash fit.sh '1 nan 2 nan nan 1' 4"]
    site.write("lines.txt", "\n".join([*lines, "bash fit.sh 'nan nan nan' 0"]))
    sweep = site.ct("sweep", "--commands", "lines.txt", "--stop-on-nan").stdout.strip()
    site.ct("wait", sweep, code=1)
    assert [job["cause"] for job in site.jobs(sweep)] == ["nan-loss", None, "nan-loss"]
    why = site.json("why", f"{sweep}.1")
    assert why["summary"] == "loss was NaN or infinite in three reports in a row" and "learning rate" in why["fix"]
    site.ct("submit", "--wait", "bash fit.sh 'nan nan nan' 0")


@pytest.mark.parametrize(
    ("log", "metric", "name"),
    [
        ("loss=nan\n" * 3, None, "loss"),
        ("".join(f"epoch {n} val_loss: inf acc: 0.1\n" for n in range(3)), None, "val_loss"),
        ("".join(f"epoch 1 batch={n} loss=nan\n" for n in range(3)), None, "loss"),
        ("".join(f"Train Epoch: 1 [{n}/60000] Loss: nan\n" for n in range(3)), None, "Train Loss"),
        ("step=1 loss=0.5\n" * 200_000 + "loss=nan\n" * 3, None, "loss"),
        ("".join(f"\rEpoch {n}: 5%|# | 5/100 [00:01<00:09, 9.00it/s, val_loss=nan]" for n in range(9)), None, None),
        ("{'loss': '0', 'grad_norm': 'nan', 'epoch': '1'}\n" * 3, None, "loss"),
        ("{'loss': '1.5', 'grad_norm': 'nan', 'epoch': '1'}\n" * 3, None, None),
        (
            "".join(f"Epoch {n}: 100%|#| 9/9 [00:01<00:00, 9.00it/s, train_loss=nan.0]\n" for n in range(3)),
            None,
            "train_loss",
        ),
        ("bleu=nan\n" * 3, "bleu", "bleu"),
        ("bleu=nan\n" * 3, None, None),
        ("step=7 loss=nan\n" * 8, None, None),  # Eight ranks.
        ("best_loss=inf grad_norm=nan loss_scale=inf\n" * 3, None, None),
        ("".join(f"\r{n}%|#  | {n}/100 [00:01<00:09, 9.00it/s, loss=nan]" for n in range(9)), None, None),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_counts_as_three_reports_in_a_row(log, metric, name, tmp_path):
    (tmp_path / "log").write_text(log)
    assert Divergence(Files(str(tmp_path / "none"), str(tmp_path / "log")), metric).look(False) == name


def test_a_loss_that_the_trainer_shows_as_0_has_diverged_and_a_program_that_never_ran_gets_a_warning(local):
    assert "diverged" in local.ct("submit", "--wait", "echo \"{'loss': '0', 'grad_norm': 'nan'}\"").stderr
    done = local.ct("submit", "--wait", "python3 trian.py; echo done")
    assert "did not run" in done.stderr and "trian.py" in local.ct("why", done.stdout.split()[0]).stdout


def test_one_nan_that_four_ranks_print_is_one(tmp_path):
    watch = Divergence(Files(str(tmp_path / "none"), str(tmp_path / "log")), None)
    for lines, name in [(8, None), (9, "loss")]:
        (tmp_path / "log").write_text("loss: nan\n" * lines)
        assert watch.look(False, in_log=4) == name


def test_files_in_place_are_progress_a_date_in_the_future_is_none_and_a_suspension_is_no_stall(local):
    guard = ["-g", "0", "--stall", "3s", "--on-stall", "fail"]
    in_place = local.submit(*guard[2:], "--in-place", "for i in $(seq 16); do echo > a; sleep 0.5; done")
    dated = local.submit(*guard, "touch -d tomorrow a; sleep 600")
    before = set(until(lambda: len(found := local.daemons("ct-supervisor")) == 2 and found))
    paused = local.submit(*guard[2:], "./job.sh; for i in $(seq 8); do sleep 1; echo; done")
    local.started()
    [supervisor] = set(local.daemons("ct-supervisor")) - before
    until(lambda: local.ct("logs", paused).stdout.count("\n") >= 5)
    [start] = local.state.glob(f"batches/{paused}/records/*.start.0")
    pids = [json.loads(start.read_text())["pid"], supervisor]
    for number in (signal.SIGSTOP, signal.SIGCONT):
        for pid in pids[::-1]:
            os.kill(pid, number)
        time.sleep(5 * (number == signal.SIGSTOP))
    local.ct("wait", in_place, dated, paused, code=1)
    assert [local.job(one)["cause"] for one in (in_place, dated, paused)] == [None, "stalled", None]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--on-stall", "fail"], "needs --stall"),
        (["--stall", "0s"], "a second or more"),
        (["--retry-on", "host"], "Add --retries"),
        (["--retries", "1", "--retry-on", "host,typo"], 'no cause "typo". It takes: host, port-in-use'),
    ],
)
def test_a_guard_that_cannot_work_is_refused(local, flags, message):
    assert message in local.ct("submit", *flags, "true", code=2).stderr
