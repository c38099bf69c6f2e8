"""`ct extend`: more trials in the same sweep."""

import json
import sys

import pytest

from bench import until


def pairs(user, sweep):
    return [(job["params"]["lr"], job["params"]["seed"]) for job in user.jobs(sweep)]


@pytest.mark.everywhere
def test_two_more_seeds_run_with_the_frozen_code_and_none_runs_twice(site, equip):
    sweep = equip(site).grid("--grid", "lr=1e-3,0.10", "--grid", "seed=0", "--wait").split()[0]
    site.write("note.txt", "later")
    dry = site.ct("extend", sweep, "--grid", "seed=0..2", "--dry-run").stdout
    assert "4 more trials" in dry and "train.py --lr=0.10 --seed=2" in dry and len(site.jobs(sweep)) == 2
    assert site.ct("extend", sweep, "--grid", "seed=0..2", "--wait").stdout.startswith(sweep + "\n")
    assert pairs(site, sweep) == [(0.001, 0), (0.1, 0), (0.001, 1), (0.001, 2), (0.1, 1), (0.1, 2)]
    assert site.said(f"{sweep}.3") == "--lr=1e-3 --seed=1 - first"
    assert "nothing was added" in site.ct("extend", sweep, "--grid", "seed=1,2.0").stderr
    assert site.json("extend", sweep, "--grid", "lr=3e-4,0.001")["total"] == 3
    site.ct("wait", sweep)
    assert site.said(f"{sweep}.9") == "--lr=3e-4 --seed=2 - first"
    site.assert_each_ran_once(9)
    site.ct("fetch", sweep, "out")
    assert len(site.json("results", "./out")["trials"]) == 9


def test_extensions_at_once_on_three_hosts_keep_the_limit_and_double_nothing(alice, equip):
    sweep = equip(alice).grid("--grid", "lr=1,2", "--grid", "seed=0", "-r", "3", "--env", "HOLD=go")
    alice.started(2)
    rivals = [alice.start("extend", sweep, "--grid", seeds) for seeds in ("seed=1,2", "seed=2,3", "seed=1..3")]
    assert [(one.communicate(), one.returncode)[1] for one in rivals] == [0, 0, 0]
    alice.started(3)
    alice.release()
    alice.ended(8)  # With no laptop.
    alice.ct("wait", sweep)
    assert sorted(pairs(alice, sweep)) == [(lr, seed) for lr in (1, 2) for seed in range(4)]
    alice.assert_each_ran_once(8)
    assert alice.most_at_once() == 3


def test_a_host_that_missed_an_extension_catches_up(alice, equip):
    sweep = equip(alice).grid("--grid", "lr=1..4", "--grid", "seed=0", "-m", "gpu1,gpu2", "--wait").split()[0]
    alice.ct("extend", sweep, "--grid", "seed=1", "--wait")
    folders = [alice.lab[name].home() / f".local/state/clustertool/batches/{sweep}" for name in ("gpu1", "gpu2")]
    arbiter = min(json.loads((folders[0] / "deal.json").read_text())["jobs"])
    [other] = [one for one in folders if arbiter not in (one.parents[1] / "folder.json").read_text()]
    request = (other / "request.json").read_text()
    (other / "request.json").write_text("{")
    alice.ct("extend", sweep, "--grid", "seed=2")
    assert not (other / "records/extension.2").exists()
    (other / "request.json").write_text(request)
    alice.ct("wait", sweep)
    assert (other / "records/extension.2").exists()
    alice.assert_each_ran_once(12)


def test_a_random_sweep_and_a_capped_grid_go_on_where_they_stopped(local, equip):
    head = (
        "program: train.py\nparameters: {lr: {values: [1, 2, 3]}, net: {parameters: {seed: {values: ['01', '02']}}}}\n"
    )
    for method in ("grid", "random"):
        equip(local).write("s.yaml", f"{head}method: {method}\ncommand: [python3, train.py, '${{args_json}}']")
        sweep = local.ct("sweep", "s.yaml", "-c", "2", "-g", "0", "--seed", "1").stdout.strip()
        assert local.json("extend", sweep, "-c", "1")["total"] == 1
        assert "combinations are left" in local.ct("extend", sweep, "-c", "9").stderr
        assert local.json("extend", sweep, "--grid", "net.seed=03")["total"] == 3
        local.ct("wait", sweep)
        found = [(job["params"]["lr"], job["params"]["net"]["seed"]) for job in local.jobs(sweep)]
        assert set(found) == {(lr, f"0{seed}") for lr in (1, 2, 3) for seed in (1, 2, 3)}
        assert len(set(found[2:]) - set(found[:2])) == len(found) - 2
        assert local.said(f"{sweep}.{len(found)}").startswith(json.dumps(local.jobs(sweep)[-1]["params"]))


def test_a_bayesian_sweep_draws_only_new_values(local, equip):
    equip(local).configure(python=sys.executable)
    local.write("src/torch.py", "raise ImportError")
    space = "parameters: {lr: {values: [1, 2, 3]}, seed: {value: 0}}"
    local.write("s.yaml", f"program: train.py\nmethod: bayes\nmetric: {{name: loss}}\n{space}")
    sweep = local.ct("sweep", "s.yaml", "-c", "1", "--wait").stdout.split()[0]
    assert "only 2 combinations" in local.ct("extend", sweep, "-c", "5", "--wait").stderr
    local.ct("extend", sweep, "--grid", "seed=1", "--wait")
    assert sorted(pairs(local, sweep)) == [(lr, seed) for lr in (1, 2, 3) for seed in (0, 1)]


def test_new_trials_get_only_the_mends_that_all_others_got(local, equip):
    sweep = equip(local, "--lr=1 --lr=2").grid("--grid", "lr=1,2", "--grid", "seed=0")
    local.ct("wait", sweep, code=1)
    local.write("bad.txt", "")
    local.write("note.txt", "mended")
    local.ct("retry", f"{sweep}.1", "--new-code", "--", "--small")
    local.ct("retry", sweep, "--new-code")
    notes = local.ct("extend", sweep, "--grid", "seed=1", "--wait").stderr
    assert "get the code that" in notes and "further arguments of some trials only" in notes
    assert local.said(f"{sweep}.3") == "--lr=1 --seed=1 - mended"
    assert len({job["code"] for job in local.jobs(sweep)}) == 1


def test_what_cannot_be_extended_is_refused_with_the_way_out(local, equip):
    sweep, job = equip(local).grid("--grid", "seed=0,1"), local.submit("true")
    listed = local.ct("sweep", "--commands", "-", stdin=b"true\n").stdout.strip()
    for words, fragment in [
        ([sweep], "say what to add"),
        ([sweep, "--grid", "sed=3"], "seed"),
        ([sweep, "--grid", "seed=0..200000"], "limit of 100,000"),
        ([f"{sweep}.1", "-c", "1"], "one trial"),
        ([job, "-c", "1"], "ct rerun"),
        ([listed, "-c", "1"], "--commands"),
    ]:
        assert fragment in local.ct("extend", *words, code=2).stderr
    assert len(local.jobs(sweep)) == 2


def test_on_slurm_a_running_sweep_grows_within_its_limit(user, equip):
    sweep = equip(user).grid("-s", "--grid", "lr=1,2", "--grid", "seed=0", "-r", "2", "--env", "HOLD=go")
    user.started(2)
    user.ct("extend", sweep, "--grid", "seed=1")
    until(lambda: len(user.queue()) == 4)
    user.release()
    user.ct("wait", sweep)
    user.assert_each_ran_once(4)
    assert user.said(f"{sweep}.4") == "--lr=2 --seed=1 - first" and user.most_at_once() == 2


def test_what_waits_for_a_sweep_waits_for_its_extension_too(local):
    local.write("t.sh", '#!/bin/bash\nHOLD=go$1 ./job.sh\necho "loss=$1"', 0o755)
    sweep = local.ct("sweep", "--grid", "n=2", "--metric", "loss", "./t.sh", "{n}").stdout.strip()
    child = local.submit("--after", sweep, "-g", "0", "printenv CT_BEST_DIR CT_PARENT_DIRS")
    local.ct("extend", sweep, "--grid", "n=1")
    local.started(2)
    local.release("go2")
    local.ct("wait", f"{sweep}.1")
    local.ct("wait", child, "--timeout", "2", code=124)
    local.release("go1")
    local.ct("wait", child)
    best, parents = local.ct("logs", child).stdout.split()
    assert parents.split(":")[1:] == [best]
