"""`ct wandb sweep`, `agent` and `resume`, with the real client and a stand-in server."""

import json

import pytest

from bench import until

KILLED = "FATE=time.sleep(0.5); os.kill(os.getpid(), 9)"


def test_a_sweep_runs_exactly_c_trials_r_at_once_and_shows_its_key_to_nobody(team):
    key, settings = team.server.key, team.settings.pop("wandb")
    team.configure()
    team.write("cluster.json", json.dumps({"wandb": settings | {"add_name_argumet": True}}))
    done = team.ct("-d", "wandb", "sweep", "try", "s.yaml", "-m", "gpu1,gpu2", "-c", "2", "-r", "1", "--env", "HOLD=go")
    assert done.stdout.startswith("Using hosts:  gpu1 gpu2\n") and "cluster.json holds a secret" in done.stderr
    [first] = team.started()
    host = team.lab[first.host]
    assert [gpu["job"] for one in team.json("gpus")["hosts"] for gpu in one["gpus"] if gpu["job"]] == [first.job]
    assert key not in done.stderr + " ".join(process.cmdline for process in host.processes())
    team.release()
    team.ct("wait", "try")
    trials = team.json("results", "try")["trials"]
    assert [(job["params"], job["metrics"]["loss"]) for job in trials] == [
        ({"x": x, "name": "sweep_try"}, x - 2) for x in (10, 20)
    ]
    [sweep] = team.server.sweeps().values()
    assert (sweep["entity"], sweep["project"], sweep["name"], sweep["config"]["method"]) == (
        "team",
        "digits",
        "try",
        "grid",
    )
    assert [run["state"] for run in team.server.runs().values()] == ["finished"] * 2 and team.most_at_once() == 1
    assert host.run(f"grep -rls {key} /home/alice /scratch", user="bob", check=False).stdout == ""
    assert host.run(f"grep -rls {key} project", check=False).stdout == "" and key not in team.ct("logs", "try").stdout


def test_an_agent_fails_with_its_trial_and_a_retry_takes_no_new_one(team):
    config = {"program": "train.py", "method": "random", "parameters": {"x": {"min": 1, "max": 9}}}
    sweep = team.server.add_sweep(config, "digits", "team")
    team.write(
        "train.py",
        "import os, sys; print(os.environ['WANDB_RUN_ID'], sys.argv); sys.exit(os.environ['CT_ATTEMPT'] == '1')",
    )
    job_id = team.ct("wandb", "agent", f"https://wandb.example/team/digits/sweeps/{sweep}?x", "-c", "1").stdout.strip()
    team.ct("wait", job_id, code=1)
    team.ct("retry", job_id)
    team.ct("wait", job_id)
    [(run_id, run)] = team.server.runs().items()
    assert team.ct("logs", f"{job_id}.1").stdout == f"{run_id} ['train.py', '--x={run['config']['x']}']\n"


def test_a_bare_id_is_found_without_listing_the_projects_sweeps(team):
    config = {"program": "train.py", "method": "grid", "parameters": {"x": {"values": [1]}}}
    sweep = team.server.add_sweep(config, "digits", "team")
    asked = team.ct("wandb", "agent", sweep, "-d", "--dry-run").stderr
    assert "W&B: sweep " in asked and "W&B: sweeps " not in asked


def test_endless_agents_take_the_free_gpus_and_stop_ends_their_trials(team):
    team.write("s.yaml", "command: [./job.sh]\nmethod: random\nparameters: {x: {min: 1, max: 1.5}}")
    team.lab["gpu1"].gpus.use(0, team.lab["gpu1"].spawn("exec sleep 600", user="bob"))
    job_id = team.ct(
        "wandb", "sweep", "s.yaml", "-m", "gpu1", "-pg", "2", "-p", "other", "--env", "HOLD=go"
    ).stdout.split()[-1]
    assert [event.gpus for event in team.started(2)] == ["1", "1"]
    team.ct("stop", job_id)
    assert team.states(job_id) == {"stopped": 2} and not any(
        "job.sh" in one.cmdline for one in team.lab["gpu1"].processes()
    )
    assert [(one["entity"], one["project"]) for one in team.server.sweeps().values()] == [("team", "other")]


def test_agents_that_find_the_sweep_used_up_are_no_failure(team):
    team.write("s.yaml", "command: [./job.sh]\nmethod: grid\nparameters: {x: {min: 1, max: 4}}")
    late = team.ct("wandb", "sweep", "s.yaml", "-r", "1", "--after", team.hold("-g", "0")).stdout.strip()
    [sweep] = team.server.sweeps()
    team.ct("wandb", "agent", sweep, "--wait")
    team.release()
    assert "4 stopped early" in team.ct("wait", late).stderr and len(team.server.agents()) == 5
    assert "no trials left" in team.ct("wandb", "agent", sweep, code=2).stderr


def test_resume_restarts_crashed_runs_where_their_checkpoints_are(team):
    first = team.ct("wandb", "sweep", "s.yaml", "-m", "gpu1{0},gpu2{0}", "-c", "2", "--env", KILLED).stdout.split()[-1]
    hosts = {job["params"]["x"]: job["host"] for job in team.json("wait", first, code=1)["jobs"]}
    [sweep], runs = team.server.sweeps(), list(team.server.runs())
    until(lambda: not any("wandb" in one.comm for host in team.lab for one in host.processes()))
    team.server.set_state(runs[0], "crashed")
    team.server.set_state(runs[1], "running")
    assert team.json("wandb", "resume", sweep, "--dry-run")["queued"][0]["total"] == 1
    second = team.ct("wandb", "resume", sweep, "-ff", "--env", "HOLD=go").stdout.strip()
    assert team.ct("wandb", "resume", sweep, "-ff").stderr.count("still runs") == 2
    team.release()
    assert {-job["metrics"]["loss"]: job["host"] for job in team.json("wait", second)["jobs"]} == hosts
    assert "arguments ['--restore', '/home/alice/project/wandb/run-" in team.ct("logs", second).stdout
    assert {(run["state"], -run["config"]["x"]) for run in team.server.runs().values()} == {
        ("finished", -10),
        ("finished", -20),
    }


@pytest.mark.parametrize(
    ("fault", "words", "code", "message"),
    [
        ("key", ["sweep", "s.yaml"], 2, 'refused the key from "wandb.apikey" in the config'),
        ("stop", ["sweep", "s.yaml"], 1, "does not answer"),
        ("", ["agent", "team/digits/nosuchid"], 2, "does not know the sweep team/digits/nosuchid"),
        ("", ["sweep", "typo.yaml"], 2, "trian.py is neither among the files"),
    ],
)
def test_a_fault_gets_one_message_and_starts_nothing(team, fault, words, code, message):
    team.write("typo.yaml", (team.project / "s.yaml").read_text().replace("train", "trian"))
    if fault == "key":
        team.server.key = "another" * 9
    elif fault:
        team.server.stop()
    [line] = team.ct("wandb", *words, code=code).stderr.splitlines()
    assert message in line and team.jobs("-a") == [] and team.server.sweeps() == {}


def test_the_client_and_a_key_are_asked_for(local):
    assert "Run `wandb login`" in local.ct("wandb", "cleanup", code=2).stderr
    (local.home / ".netrc").write_text("machine localhost:1 login user password " + "k" * 40)
    local.write("absent/wandb.py", "raise ModuleNotFoundError('wandb')")
    local.env.update(PYTHONPATH=str(local.project / "absent"))
    local.write("wandb/settings", "[default]\nbase_url = http://localhost:1\n")
    assert "pip install wandb" in local.ct("wandb", "agent", "a/b/c", code=2).stderr
    local.ct("wait", local.sweep(2))


def test_a_trial_that_the_server_stops_is_no_failure(team):
    team.write("s.yaml", "command: [./job.sh]\nmethod: grid\nparameters: {x: {value: 1}}")
    job_id = team.ct("wandb", "sweep", "s.yaml", "--env", "HOLD=go").stdout.strip()
    team.started()
    team.server.stop_run(*team.server.runs())
    assert team.json("wait", job_id)["jobs"][0]["reason"] == "stopped early by the W&B server"
