"""Scripts written for W&B under `ct sweep`, and the run folders that the client leaves."""

from bench import until

VALUES = "{x: {values: [10, 20]}, lr: {value: 3e-5}, o: {parameters: {name: {value: \"é😀: 'no'\"}, n: {value: null}}}}"


def run_script(team, name, fate="", mode="online"):
    variables = {**team.server.env, "WANDB_API_KEY": team.server.key, "WANDB_RUN_ID": name, "WANDB_MODE": mode}
    text = " ".join(f"{key}={value}" for key, value in variables.items())
    script = f"import os, time, wandb; run = wandb.init(project='p')\nfor i in range(3): wandb.log({{'a': i}})\n{fate}"
    team.lab["gpu1"].write(f"project/{name}.py", script)
    return team.lab["gpu1"].spawn(
        f"cd project; {text} WANDB_X_TRANSACTION_LOG_FLUSH_INTERVAL=0.1 exec {team.lab.python} {name}.py"
    )


def await_ends(team, *pids):
    until(lambda: not {one.pid for one in team.lab["gpu1"].processes()} & set(pids))


def folders(team):
    return sorted(path.name.rpartition("-")[2] for path in team.lab["gpu1"].home().glob("project/wandb/*run-*"))


def test_an_unchanged_script_runs_offline_keeps_what_it_logged_and_is_uploaded_later(team):
    account = team.settings["wandb"]
    team.configure(wandb={"project": account["project"]})
    team.write(
        "s.yaml", f"command: ['${{interpreter}}', train.py]\nmethod: grid\nmetric: {{name: loss}}\nparameters: {VALUES}"
    )
    sweep = team.ct("sweep", "s.yaml", "--env", "FATE=time.sleep(600 * (x == 20))").stdout.strip()
    until(lambda: team.ct("logs", sweep).stdout.count("saved\n") == 2)
    team.ct("wait", f"{sweep}.1")
    team.ct("stop", sweep)
    trials = team.json("results", sweep)["trials"]
    printed = [{"x": x, "lr": 3e-5} for x in (10, 20)]
    assert [job["metrics"] for job in trials] == [
        {"loss": one["x"] - 2, "val.size": 2, "best": one["x"]} | one for one in printed
    ]
    assert team.server.runs() == {}
    team.configure(wandb=account)
    team.ct("wandb", "sync", sweep)
    assert team.ct("wandb", "sync", sweep).stdout.count("has all of it already") == 2
    runs = sorted(team.server.runs().values(), key=lambda run: run["config"]["x"])
    assert [(run["config"], run["project"], len(run["history"])) for run in runs] == [
        (job["params"], "digits", 3) for job in trials
    ]
    assert runs[0]["config"] == {"x": 10, "lr": 3e-5, "o": {"name": "é😀: 'no'", "n": None}}


def test_with_a_key_it_runs_online_and_with_no_probe_its_file_is_read(team):
    stopped = team.ct("sweep", "s.yaml", "-c", "1", "-n", "other", "--env", "FATE=time.sleep(600)").stdout.strip()
    team.ct("sweep", "s.yaml", "-c", "1", "--env", "CT_PROBE=0", "--wait")
    until(lambda: "saved\n" in team.ct("logs", stopped).stdout)
    team.ct("stop", stopped)
    assert team.job("s.1")["metrics"] == {"loss": 8, "val.size": 2, "best": 10, "x": 10}
    runs = {run["state"]: (run["config"], len(run["history"])) for run in team.server.runs().values()}
    assert runs == dict.fromkeys(["finished", "failed"], ({"x": 10}, 3))


def test_cleanup_deletes_only_ended_runs_that_the_server_holds(team):
    saved = "open(run.dir + '/model.pt', 'w').write('x'); wandb.save('model.pt')"
    own = saved + "; run.finish(); open(run.dir + '/model.pt', 'w').write('y')"
    live = run_script(team, "live", "time.sleep(600)")
    await_ends(
        team,
        *(run_script(team, name, fate) for name, fate in [("held", saved), ("short", ""), ("own", own)]),
    )
    await_ends(team, run_script(team, "offline", mode="offline"))
    team.server.truncate_history("short", 2)
    team.server.set_state("live", "crashed")
    problems = {run["run"]: run["problem"] for run in team.json("wandb", "cleanup", "--dry-run")["runs"]}
    assert len(folders(team)) == 5 and problems == {
        "held": None,
        "live": "it has not ended",
        "offline": "the server does not have it",
        "short": "the server lacks its steps from 2 to 2",
        "own": "the server lacks its file model.pt. --force deletes that too",
    }
    assert "gpu1: held: deleted" in team.ct("wandb", "cleanup", "--force").stdout
    assert folders(team) == ["live", "offline", "short"] and live in {one.pid for one in team.lab["gpu1"].processes()}


def test_sync_crashed_believes_only_the_server_and_artifacts_can_be_removed(team):
    artifact = "a = wandb.Artifact('model', 'weights'); a.add_file('fine.py'); run.log_artifact(a)"
    await_ends(
        team, run_script(team, "dead", "time.sleep(1); os.kill(os.getpid(), 9)"), run_script(team, "fine", artifact)
    )
    until(lambda: not any("wandb" in one.comm for one in team.lab["gpu1"].processes()))
    team.server.truncate_history("dead", 0)
    team.server.set_state("dead", "crashed")
    team.server.refuse_uploads()
    assert "dead: the upload did not arrive" in team.ct("wandb", "sync_crashed", code=1).stderr
    team.server.refuse_uploads(False)
    assert team.ct("wandb", "sync_crashed").stdout == "gpu1: dead: uploaded\n"
    assert [len(run["history"]) for run in team.server.runs().values()] == [3, 3]
    assert team.ct("wandb", "remove_artifacts", "alice/p/fine").stdout == "model:v0\n"
    assert team.server.runs()["fine"]["artifacts"] == []
