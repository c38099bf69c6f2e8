"""`ct why` and `ct stacks` on jobs that need no torch, and the probe that serves them."""

import sys

from bench import until

FATES = """import os, sys
fate = int(sys.argv[1][4:])
if fate == 3: import numpyy
if fate == 4: os.kill(os.getpid(), 11)
if fate < 3: open("data%d.csv" % fate)
"""


def test_a_sweeps_failures_are_grouped_by_cause(local):
    local.write("t.py", FATES)
    local.write("s.yaml", "program: t.py\nmethod: grid\nparameters: {n: {min: 0, max: 5}}")
    assert "`ct why" in local.ct("sweep", "s.yaml", "--wait", code=1).stderr
    why = local.json("why", "s")
    groups = [(group["cause"], len(group["jobs"])) for group in why["groups"]]
    assert groups == [("missing-file", 3), ("missing-module", 1), ("segfault", 1)] and why["cause"] == "missing-file"
    assert "numpyy" in local.job("s.4")["reason"] and local.ct("why", "s").stdout.startswith("3 trials: ")
    assert local.json("why", "s.6")["cause"] == "none"


def test_what_ct_itself_saw_is_told_too(site):
    timed, killed = site.hold("-t", "1s"), site.submit("kill -9 $$")
    site.ct("wait", timed, killed, code=1)
    assert [site.json("why", one)["cause"] for one in (timed, killed)] == ["time-limit", "killed"]
    assert "--log" in site.ct("why", "job.sh", code=2).stderr


def test_stacks_of_a_plain_job_leave_out_its_workers_and_spare_other_programs(site):
    site.write("t.py", "import os, time\ndef nap():\n    os.system('./job.sh'); time.sleep(600)\nos.fork(); nap()\n")
    job_id = site.submit("sleep 600 & python3 t.py; wait")
    site.ended(2)
    [rank] = until(lambda: site.json("stacks", job_id)["ranks"])
    assert [(frame["function"], frame["line"]) for frame in rank["frames"]] == [("nap", 3), ("<module>", 4)]
    assert site.job(job_id)["state"] == "running" and site.ct("logs", job_id).stdout == ""
    only_bash = site.hold("-g", "0")
    site.started(3)
    assert "no Python process" in site.ct("stacks", only_bash, code=1).stderr
    assert "is queued" in site.ct("stacks", site.hold("-g", "2"), code=2).stderr


def test_the_probe_runs_the_users_own_sitecustomize_and_can_be_turned_off(local):
    local.write("sitecustomize.py", "print('mine')")
    look = [
        sys.executable,
        "-c",
        "import sys, sitecustomize; print('ct_probe' in sys.modules, sitecustomize.__file__[-22:])",
    ]
    assert local.run(*look) == "mine\nTrue /work/sitecustomize.py\n"
    assert local.run("--env", "CT_PROBE=0", *look).startswith("mine\nFalse")
