"""`ct submit`: what the job is given, and what is refused."""

import json
import os
import signal
import subprocess
import sys
from datetime import datetime

import pytest

from bench import until

ODD_WORDS = ["two words", "it's", 'say "hi"', "$(touch pwned)", "`id`", "a\nb", "żółć 猫", "", "*", "-m", "!x", "a;b\\"]
PS_FIELDS = {"id", "name", "sweep", "host", "state", "exit_code", "reason", "gpus", "attempt", "command", "params"}
PS_FIELDS |= {"metrics", "submitted_at", "started_at", "ended_at"}


@pytest.mark.everywhere
def test_submit_prints_the_id_alone_and_ps_reports_the_job(site):
    done = site.ct("submit", "-n", "first", "--", "echo", "hello")
    job_id = done.stdout.strip()
    assert done.stdout == job_id + "\n" and job_id.isalnum()
    assert site.ct("wait", job_id).stdout == ""
    job = site.job(job_id)
    assert set(job) >= PS_FIELDS
    expected = {"name": "first", "sweep": None, "host": site.name, "state": "succeeded", "exit_code": 0, "gpus": [0]}
    assert job.items() >= {**expected, "attempt": 1, "command": "echo hello"}.items()
    times = [datetime.fromisoformat(job[key]) for key in ("submitted_at", "started_at", "ended_at")]
    assert times == sorted(times) and times[0].tzinfo
    assert site.ct("logs", "first").stdout == "hello\n"
    assert site.state.stat().st_mode & 0o777 == 0o700


def test_several_words_reach_the_program_unchanged(site):
    assert site.run("printf", "%s|", *ODD_WORDS) == "".join(word + "|" for word in ODD_WORDS)


def test_one_word_is_bash_text(site):
    assert site.run("A=1; echo {a,b}$A > f && cat f; exit 3", code=1) == "a1 b1\n"
    assert site.jobs()[0].items() >= {"state": "failed", "exit_code": 3, "reason": "exit code 3: a1 b1"}.items()


def test_our_flags_stand_before_the_verb_too_and_end_at_the_command(local):
    done = local.ct("-g", "2", "-n", "ps", "submit", "--wait", "echo", "-g", "1", "--json", "--help")
    assert done.stdout.endswith("\n-g 1 --json --help\n")
    assert local.job("ps")["gpus"] == [0, 1]


@pytest.mark.everywhere
def test_a_job_gets_its_variables(site):
    log = site.run("-g", "2", "--env", "A=x y $HOME", "--env", "B==", "env")
    seen = dict(line.split("=", 1) for line in log.splitlines() if "=" in line)
    assert seen.items() >= {"CUDA_VISIBLE_DEVICES": "0,1", "CUDA_DEVICE_ORDER": "PCI_BUS_ID", "CT_ATTEMPT": "1"}.items()
    assert (seen["A"], seen["B"], seen["CT_JOB_ID"]) == ("x y $HOME", "=", site.jobs()[0]["id"])
    assert "LC_ALL" not in seen and "CT_SCRIPT" not in seen


def test_a_job_has_default_signals_and_no_input(site):
    assert site.run("cat; grep -E 'SigIgn|SigBlk' /proc/self/status | cut -f2") == "0000000000000000\n" * 2


def test_a_local_job_gets_the_variables_of_its_own_submit(local):
    local.hold("-g", "2")
    ids = {}
    for colour in ("red", "blue"):
        local.env["COLOUR"] = colour
        ids[colour] = local.submit("echo $COLOUR")
    local.release()
    local.ct("wait", *ids.values())
    assert [local.ct("logs", job_id).stdout for job_id in ids.values()] == ["red\n", "blue\n"]


@pytest.mark.everywhere
def test_config_keys_shape_the_job(site):
    site.write_on_host("../bin/tool", '#!/bin/sh\necho "tool $*"\n', mode=0o755)
    commands = {**site.settings["commands"]["all"], "train": "~/bin/tool --fast"}
    site.configure(
        path=["/nowhere"],
        paths={site.name[:3]: ["~/bin"]},
        envs={"all": "A=all", site.name: "A=1 B='2 3'"},
        prefix_command={site.name: "set -e; export C=4; false || true; no-such-module 2>/dev/null || :"},
        commands={site.name: commands},
    )
    text = "tool; train x; echo 'a; train'; sh -c 'echo $A $B $C'"
    assert site.run(text) == "tool \ntool --fast x\na; train\n1 2 3 4\n"
    assert site.run("train", "a b") == "tool --fast a b\n"
    site.configure(envs={"all": "export A=5;"}, prefix_command={site.name: "false"})
    assert site.run("--env", "B=6", "sh", "-c", "echo $A $B") == "5 6\n"


def test_secrets_reach_no_argument_list_and_no_debug_output(site):
    site.configure(envs={"all": f"SCRATCH={site.scratch_on_host} KEY=hunter2"}, wandb={"apikey": "hunter2"})
    done = site.ct("submit", "-d", "--env", "HOLD=go", "./job.sh; true")
    site.started()
    assert "intake.commit" in done.stderr and "hunter2" not in done.stderr + site.ct("ps", "-d", "--json").stdout
    assert site.on_host("cat /proc/[0-9]*/cmdline 2>/dev/null | grep -ac 'hunte[r]2' || true") == "0\n"


def test_a_failed_job_is_tried_again_and_keeps_its_output_folder(site):
    text = 'echo $CT_ATTEMPT >> "$CT_OUTPUT_DIR/seen"; echo x >> here; cat "$CT_OUTPUT_DIR/seen" here | xargs; '
    assert site.run("--retries", "5", text + "[ $CT_ATTEMPT = 3 ]") == "1 x\n1 2 x x\n1 2 3 x x x\n"
    [job] = site.jobs()
    assert (job["state"], job["attempt"]) == ("succeeded", 3)
    assert site.ct("logs", job["id"], "--attempt", "2").stdout == "1 2 x x\n"
    assert site.run("--retries", "1", "echo $CT_ATTEMPT; false", code=1) == "1\n2\n"


def test_the_time_limit_ends_a_job_and_counts_from_its_start(site):
    site.run("-t", "1s", "sleep", "600", code=1)
    assert site.jobs()[0].items() >= {"state": "failed", "reason": "reached its time limit of 1 s"}.items()
    site.submit("-g", "2", "sleep 4")
    assert site.run("-t", "3s", "echo in time") == "in time\n"


def test_after_waits_for_success(site):
    parent = site.hold()
    child = site.submit("--after", parent, "./job.sh")
    assert site.reason(child, f"waiting for {parent} to succeed")["state"] == "queued"
    site.release()
    site.ended(2)
    assert [(event.kind, event.job) for event in site.events()][1:3] == [("end", parent), ("start", child)]


def test_after_a_failure_the_child_fails_without_running_and_can_be_retried(site):
    parent = site.submit("--env", "HOLD=go", "./job.sh; [ $CT_ATTEMPT = 2 ]")
    child = site.submit("--after", parent, "echo child $CT_ATTEMPT")
    site.release()
    assert parent in site.ct("wait", child, code=1).stderr
    assert site.job(child)["started_at"] is None
    assert "did not succeed" in site.ct("submit", "--after", parent, "true", code=2).stderr
    site.ct("retry", parent)
    site.ct("retry", child)
    site.ct("wait", child)
    assert site.ct("logs", child).stdout == "child 1\n"


@pytest.mark.everywhere
def test_ctrl_c_only_detaches(site):
    with site.start("submit", "--wait", "--env", "HOLD=go", "./job.sh") as process:
        job_id = process.stdout.readline().decode().strip()
        site.started()
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait() == 130 and b"Traceback" not in process.stderr.read()
    site.release()
    site.ct("wait", job_id)


def test_dry_run_starts_and_stores_nothing(site):
    assert "Would queue 1 job" in site.ct("submit", "--dry-run", "./job.sh").stdout
    plan = json.loads(site.ct("submit", "--dry-run", "--json", "-c", "3", "./job.sh").stdout)
    assert (plan["id"], plan["shares"]) == (None, {site.name: 3})
    assert site.jobs("-a") == [] and not list(site.state.glob("files/*/*"))


def test_the_git_commit_and_dirtiness_are_recorded(local, program):
    def git(*words):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        return subprocess.check_output([program("git"), *identity, *words], cwd=local.project, env=local.env, text=True)

    assert local.job(local.submit("true"))["git"] is None
    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "first")
    commit = git("rev-parse", "HEAD").strip()
    assert local.job(local.submit("true"))["git"] == {"commit": commit, "dirty": False}
    local.write("new.py", "")
    assert local.job(local.submit("true"))["git"] == {"commit": commit, "dirty": True}


def test_a_missing_program_is_refused_or_explained(site):
    for words, fragment in [
        (["no-such-program", "x"], 'no program called "no-such-program"'),
        (["python3", "trian.py"], "trian.py is neither among the files"),
        (["./nope.sh"], "./nope.sh is neither"),
    ]:
        assert fragment in site.ct("submit", *words, code=2).stderr
    assert site.jobs("-a") == []
    site.run("true && no-such-program", code=1)
    assert site.jobs()[0]["exit_code"] == 127 and "was not found" in site.jobs()[0]["reason"]


@pytest.mark.bare
def test_home_root_and_large_projects_are_refused_before_anything_is_sent(site):
    assert "your home folder" in site.ct("submit", "true", cwd=site.home, code=2).stderr
    assert "cd into your project" in site.ct("submit", "true", cwd="/", code=2).stderr
    with site.write("data/big.bin", "").open("wb") as file:
        file.truncate(501_000_000)
    message = site.ct("submit", "true", code=2).stderr
    assert "larger than 500 MB" in message and "data alone" in message
    assert not site.state.exists()


@pytest.mark.parametrize(
    ("words", "fragment"),
    [
        (["submit"], "no command"),
        (["submit", "-t", "1:30", "true"], "1h30m"),
        (["submit", "-t", "90", "true"], "not a duration"),
        (["submit", "-g", "-1", "true"], "whole number"),
        (["submit", "-r", "0", "true"], "whole number"),
        (["submit", "-c", "100001", "true"], "above the limit"),
        (["submit", "--env", "A", "true"], "NAME=VALUE"),
        (["submit", "--env", "CUDA_VISIBLE_DEVICES=1", "true"], "use -m"),
        (["submit", "--retrys", "1", "true"], 'Did you mean "--retries"'),
        (["-s", "submit", "true"], "Slurm target"),
        (["submit", "-mem", "4", "true"], "Add -s"),
        (["submit", "--after", "nothing", "true"], "no job or sweep"),
        (["submit", "-m", "nowhere", "true"], "not among"),
        (["sumbit", "true"], 'Did you mean "submit"'),
        (["sweep", "absent.yaml"], "cannot read it"),
        (["stop"], "--all"),
        (["ps", "-m", "a", "-m", "b"], "-m a,b"),
        (["submit", "LR=1", "python", "x.py"], "--env"),
        (["submit", "job.sh"], "./job.sh"),
        (["-d"], "no verb"),
        *(
            ([verb, "zzz"], 'no job or sweep is called "zzz"')
            for verb in ["ps", "logs", "wait", "stop", "retry", "results", "fetch", "clean"]
        ),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_wrong_usage_gets_one_message_and_exit_code_2(local, words, fragment):
    done = local.ct(*words, code=2)
    assert done.stdout == "" and len(done.stderr.splitlines()) == 1 and fragment in done.stderr


def test_a_job_may_submit_work_that_outlives_it(local):
    inner = local.run(f"{sys.executable} -m clustertool submit --env HOLD=go ./job.sh 2>/dev/null").strip()
    local.started()
    local.release()
    until(lambda: local.job(inner)["state"] == "succeeded")


def test_broken_envs_are_refused_without_quoting_them(local):
    local.configure(envs={"all": "TOKEN=hunter2(x"})
    message = local.ct("submit", "true", code=1).stderr
    assert "not valid bash" in message and "hunter2" not in message


def test_a_child_whose_parent_was_cleaned_cannot_be_retried(local):
    parent = local.hold("--env", "CODE=1")
    child = local.submit("--after", parent, "true")
    local.release()
    local.ct("wait", child, code=1)
    local.ct("clean", parent, "--force")
    assert "has been cleaned" in local.ct("retry", child, code=2).stderr


def test_python_always_means_the_jobs_python(site):
    assert site.run("python", "-c", "print(1)") == site.run("python -c 'print(1)'; true") == "1\n"
    site.configure(python="/bin/echo mine")
    assert site.run("python", "x") == site.run("python x; true") == "mine x\n"
    site.configure(python="/no/such/python")
    assert '"python" names in the config' in site.ct("submit", "python3", "-V", code=2).stderr


def test_a_script_that_is_not_executable_is_refused(local):
    local.write("run.sh", "true")
    assert "chmod +x" in local.ct("submit", "./run.sh", code=2).stderr
