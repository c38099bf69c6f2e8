"""`ct sweep`, `results` and `retry`."""

import csv
import io
import json

import pytest

from bench import until

ECHO = """import json, os, sys
print(json.dumps(sys.argv[1:]))
"""
SCORED = """program: train.py
method: grid
metric: {name: val/acc, goal: maximize}
parameters:
  way: {values: [printed, file, nan, silent, crash]}
"""
TRAIN = """import json, os, sys
way = sys.argv[1].split("=")[1]
if way == "printed":
    print("epoch 1 val/acc=0.99\\nepoch 2 val/acc: 0.5, best_val/acc=0.99")
if way == "file":
    with open(os.environ["CT_METRICS_FILE"], "a") as file:
        file.write('{"val/acc": 0.1, "step": 1}\\n{"val/acc": 0.75}\\n{"val/acc": 0.')
if way == "nan":
    print("val/acc=nan")
if way == "crash":
    sys.exit(print("val/acc=0.9") or 1)
"""


def test_results_rank_trials_by_their_last_value(site):
    site.write("train.py", TRAIN)
    done = site.ct("sweep", site.write("scored.yaml", SCORED).name, "--wait", code=1)
    sweep, heading, best, *_ = done.stdout.splitlines()
    assert heading.split()[:4] == ["ID", "STATE", "val/acc", "way"] and best.split()[:3] == [
        f"{sweep}.2",
        "succeeded",
        "0.75",
    ]
    results = site.json("results", "scored")
    assert (results["sweep"], results["metric"], results["goal"]) == (sweep, "val/acc", "maximize")
    assert [(trial["params"]["way"], trial["metrics"]) for trial in results["trials"]] == [
        ("file", {"val/acc": 0.75, "step": 1}),
        ("printed", {"val/acc": 0.5, "best_val/acc": 0.99}),
        ("crash", {"val/acc": 0.9}),
        ("nan", {"val/acc": None}),
        ("silent", {}),
    ]
    assert {trial["sweep"] for trial in site.jobs()} == {sweep} and len(site.jobs()) == 5
    assert "5 trials: 4 succeeded, 1 failed" in site.ct("ps").stdout


def test_a_running_trial_shows_its_latest_value(site):
    site.write(
        "s.yaml",
        "method: grid\nmetric: {name: loss}\nparameters: {a: {value: 1}}\ncommand: [sh, -c, 'echo loss=2; sleep 600']",
    )
    site.ct("sweep", "s.yaml")
    until(lambda: site.json("results", "s")["trials"][0]["metrics"] == {"loss": 2})


def test_odd_values_reach_the_program_and_stay_text(site):
    values = ["a b", 'it\'s "x"', "$(touch pwned)", "one\ntwo", "żółć 猫", "\x1b[31mred", "=1+1", "-x"]
    site.write("echo.py", ECHO)
    site.write(
        "odd.yaml", json.dumps({"program": "echo.py", "method": "grid", "parameters": {"v": {"values": values}}})
    )
    sweep, *table = site.ct("sweep", "odd.yaml", "--wait").stdout.splitlines()
    logs = site.json("logs", sweep)["logs"]
    assert [json.loads(log["text"]) for log in logs] == [[f"--v={value}"] for value in values]
    assert len(table) == 1 + len(values) and "\x1b" not in "".join(table) + site.ct("ps", sweep).stdout
    rows = csv.DictReader(io.StringIO(site.ct("results", sweep, "--csv").stdout, newline=""))
    assert [row["v"] for row in rows] == [*values[:6], "'=1+1", "-x"]


def test_macros_are_filled_in_on_the_host(site):
    site.write("echo.py", ECHO + "print(open(sys.argv[-1]).read())")
    site.write(
        "macros.yaml",
        """program: echo.py
method: grid
parameters: {lr: {value: 3e-5}, amp: {value: true}}
command: ["${env}", "${interpreter}", "${program}", "${args_no_boolean_flags}", "x=${program}",
          "d=${envvar:SCRATCH}/${envvar:UNSET}", 007, "${args_json_file}"]
""",
    )
    sweep = site.ct("sweep", "macros.yaml", "--wait").stdout.split()[0]
    words, stored = map(json.loads, site.ct("logs", sweep + ".1").stdout.splitlines())
    assert words[:-1] == ["--amp", "--lr=3e-05", "x=${program}", f"d={site.scratch_on_host}/UNSET", "007"]
    assert stored == {"amp": True, "lr": 3e-5}


def test_r_and_c_hold_exactly(site):
    site.gpus.reset(4)
    sweep = site.sweep(50, "-r", "3", "-c", "11", "--env", "HOLD=go", "--env", "NAP=0.1")
    site.started(3)
    site.reason(sweep, "(-r 3)")
    site.release()
    site.ct("wait", sweep)
    site.assert_each_ran_once(11)
    assert (site.most_at_once(), site.most_on_one_gpu()) == (3, 1)


def test_a_seed_repeats_a_random_sweep_on_the_host_as_on_the_laptop(site):
    site.write(
        "r.yaml", "method: random\ncommand: [echo, '${args}']\nparameters: {x: {min: 0, max: 1.0}, n: {min: 1, max: 9}}"
    )
    planned = site.ct("sweep", "r.yaml", "-c", "4", "--seed", "7", "--dry-run").stdout.splitlines()[1:]
    sweep = site.ct("sweep", "r.yaml", "-c", "4", "--seed", "7", "--wait").stdout.split()[0]
    assert ["echo " + log["text"].strip() for log in site.json("logs", sweep)["logs"]] == planned
    assert (
        len(set(planned)) == 4 and planned != site.ct("sweep", "r.yaml", "-c", "4", "--dry-run").stdout.splitlines()[1:]
    )


def test_a_host_where_trials_fail_at_once_is_held_until_retry(site):
    site.gpus.reset(1)
    site.write("needy.sh", '#!/bin/sh\ncat "$SCRATCH/data" && exec ./job.sh\n', mode=0o755)
    done = site.ct("sweep", site.sweep_file(9, "./needy.sh"), "--wait", code=1)
    sweep = done.stdout.split()[0]
    assert "held back: trials keep failing at once" in done.stderr and "data was not found" in done.stderr
    assert site.states(sweep) == {"failed": 3, "queued": 6}
    site.reason(sweep, f"`ct retry {sweep}` releases the host")
    (site.scratch / "data").touch()
    assert "Would queue 3 jobs" in site.ct("retry", sweep, "--dry-run").stdout and site.events() == []
    assert site.json("retry", sweep)["released"] == [site.name]
    site.ct("wait", sweep)
    site.assert_each_ran_once(9)


@pytest.mark.parametrize("gpus", [1, 4])
def test_bad_values_at_the_start_of_a_grid_do_not_get_the_host_held(local, gpus):
    local.gpus.reset(gpus)
    local.write("picky.sh", '#!/bin/sh\n[ "${1#--n=}" -ge 5 ]\n', mode=0o755)
    sweep = local.ct("sweep", local.sweep_file(12, "./picky.sh"), "--wait", code=1).stdout.split()[0]
    assert [job["state"] for job in local.jobs(sweep)] == ["failed"] * 5 + ["succeeded"] * 7


def test_retry_runs_only_the_failed_with_the_same_code(site):
    site.write("flaky.sh", '#!/bin/sh\necho old; [ "$1" != --n=1 ] || [ $CT_ATTEMPT = 2 ]\n', mode=0o755)
    sweep = site.ct("sweep", site.sweep_file(3, "./flaky.sh"), "--wait", code=1).stdout.split()[0]
    site.write("flaky.sh", "#!/bin/sh\necho new\n", mode=0o755)
    assert [job["id"] for job in site.json("retry", sweep)["jobs"]] == [sweep + ".2"]
    site.ct("wait", sweep)
    assert [job["attempt"] for job in site.jobs(sweep)] == [1, 2, 1]
    assert site.ct("logs", sweep + ".2").stdout == "old\n"
    assert "no failed or lost job" in site.ct("retry", sweep).stderr


def test_a_single_job_does_not_wait_for_a_whole_sweep(local):
    local.write("gated.sh", "#!/bin/sh\nHOLD=gate${1#--n=} exec ./job.sh\n", mode=0o755)
    local.ct("sweep", local.sweep_file(9, "./gated.sh"))
    local.started(2)
    job_id = local.hold()
    local.reason(job_id, "waiting for a free GPU")
    local.release("gate0")
    assert local.started(3)[2].job == job_id


def test_the_largest_sweep_can_be_queued_listed_and_stopped(local):
    for index in (0, 1):
        local.gpus.use(index, local.colleague())
    sweep = local.sweep(100_000)
    assert "100,000 queued" in local.ct("ps").stdout
    assert local.job(sweep + ".100000")["params"] == {"n": 99_999}
    assert "100,000 stopped" in local.ct("stop", sweep).stdout


def test_a_host_with_many_gpus_is_held_back_too(local):
    local.gpus.reset(8)
    local.ct("submit", "-c", "200", "--wait", "exit 1", code=1)
    assert local.states()["failed"] <= 10 + 2 * 8
