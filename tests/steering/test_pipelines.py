"""`--after` and `--after-any`, and what a child is told of its parents."""

import pytest

# The best seed is whichever the test names.
TRAIN = '#!/bin/bash\n./job.sh; echo "model ${1#*=}" > model; echo "loss=$(( (${1#*=} - BEST) ** 2 ))"\n'
EVALUATE = 'cat "$CT_BEST_DIR/model" > /scratch/chosen; ./job.sh'


def training(user, best, *flags):
    user.write("train.sh", TRAIN, 0o755)
    flags = ["--grid", "n=1..6", "--metric", "loss", "--env", f"BEST={best}", *flags]
    return user.ct("sweep", *flags, "./train.sh").stdout.split()[0]


@pytest.mark.everywhere
def test_preprocess_sweep_and_evaluate_the_best(site):
    first = site.submit("--env", "HOLD=go", "./job.sh; echo rows > data.txt")
    sweep = training(site, 4, "--after", first)
    failed = site.submit("--after", first, "exit 1")
    show = 'cat "$CT_BEST_DIR/model"; IFS=:; for d in $CT_PARENT_DIRS; do cat "$d"/{data.txt,model} 2>&-; done; true'
    last = site.submit("--after", first, "--after", sweep, "--after-any", failed, show)
    doomed = site.submit("--after", first, "--after", failed, "true")
    assert f"{first} to succeed and {sweep} to succeed and {failed} to end" in site.job(last)["reason"]
    site.release()
    site.ct("wait", last)
    assert site.ct("logs", last).stdout.splitlines() == ["model 4", "rows", *(f"model {n}" for n in range(1, 7))]
    assert f"{failed}, which it waited for" in site.ct("wait", doomed, code=1).stderr
    assert site.run("--after", sweep, 'cat "$CT_BEST_DIR/model"') == "model 4\n"


@pytest.mark.parametrize("best", [1, 6])
def test_with_the_laptop_closed_the_child_goes_to_the_best_trials_host(alice, best):
    sweep = training(alice, best, "--env", "HOLD=go")
    child = alice.submit("--after", sweep, EVALUATE)
    alice.submit("--after", child, 'ls "$CT_PARENT_DIRS" && ./job.sh')
    alice.lab.kill_laptop()
    alice.release()
    hosts = {event.job: event.host for event in alice.ended(8)}
    assert (alice.scratch / "chosen").read_text() == f"model {best}\n"
    assert {event.host for event in alice.events("end")[6:]} == {hosts[f"{sweep}.{best}"]}
    assert alice.job(alice.ct("submit", "--wait", "--after", sweep, EVALUATE).stdout.split()[0])["host"] == hosts[child]


def test_without_couriers_the_laptop_takes_the_child_there(alice):
    alice.configure(peers=False)
    sweep = training(alice, 6, "--env", "HOLD=go")
    submitted = alice.ct("submit", "--after", sweep, EVALUATE)
    assert "only `ct wait`" in submitted.stderr
    alice.ct("wait", submitted.stdout.strip(), "--timeout", "1", code=124)
    alice.release()
    alice.ct("wait", submitted.stdout.strip())
    assert (alice.scratch / "chosen").read_text() == "model 6\n"


def test_a_child_on_another_host_hears_of_its_parents_and_is_told_what_it_lacks(alice):
    good, bad = alice.hold("-m", "gpu1"), alice.hold("-m", "gpu2", "--env", "CODE=1")
    flags = ["-m", "gpu3", "--after", good, "--after-any", bad]
    refusal = alice.ct("submit", *flags, "ls $CT_PARENT_DIRS", code=2).stderr
    assert f"{good} is on gpu1; {bad} is on gpu2" in refusal
    submitted = alice.ct("submit", *flags, "env | grep -q ^CT_PARENT || ./job.sh")
    assert "CT_PARENT_DIRS will not be set" in submitted.stderr and "only `ct wait`" not in submitted.stderr
    doomed = alice.submit("-m", "gpu3", "--after", bad, "./job.sh")
    alice.lab.kill_laptop()
    alice.release()
    assert alice.ended(3)[2].host == "gpu3"
    alice.ct("wait", doomed, code=1)
    alice.ct("wait", submitted.stdout.strip())
    alice.ct("clean", "--force")
    assert not any(list(host.home().glob(".local/state/clustertool/batches/*")) for host in alice.lab)


def test_a_sweep_that_only_waits_its_turn_keeps_all_hosts(alice):
    first = training(alice, 1, "--env", "HOLD=go")
    assert len(alice.json("sweep", alice.sweep_file(6), "--after", first)["shares"]) == 3
    alice.lab.kill_laptop()
    alice.release()
    assert {event.job.partition(".")[0] for event in alice.ended(12)[:6]} == {first}


def test_a_child_does_not_run_without_the_folders_that_its_command_names(local):
    silent = local.ct("sweep", "--grid", "n=1,2", "--metric", "loss", "--env", "HOLD=go", "./job.sh").stdout.split()[0]
    needy = local.submit("--after", silent, 'echo "[$CT_BEST_DIR]"')
    local.write("evaluate.sh", 'echo "[$CT_BEST_DIR]"')
    wary = local.submit("--after", silent, "bash evaluate.sh")
    local.release()
    assert "CT_BEST_DIR cannot be set: no trial" in local.ct("wait", needy, code=1).stderr
    local.ct("wait", wary)
    assert local.ct("logs", wary).stdout.startswith("ct: CT_BEST_DIR cannot be set")

    whole = local.ct("submit", "--wait", "--after", silent, "echo $CT_PARENT_DIRS").stdout.split()
    assert whole[1].count(":") == 1 and local.ct("rerun", whole[0], "--wait").stdout.split()[1] == whole[1]
    local.ct("clean", f"{silent}.1", "--force")
    assert "have been cleaned" in local.run("--after", silent, "echo $CT_PARENT_DIRS", code=1)


def test_a_host_that_was_dropped_still_counts_for_the_trials_that_it_has(alice):
    sweep = training(alice, 6, "--env", "HOLD=go")
    alice.started(6)
    alice.ct("set", sweep, "--drop-hosts", "gpu2,gpu3")
    alice.submit("--after", sweep, EVALUATE)
    alice.lab.kill_laptop()
    alice.release()
    alice.ended(7)
    assert (alice.scratch / "chosen").read_text() == "model 6\n"


def test_hosts_change_only_while_no_child_would_be_stranded(alice):
    sweep = training(alice, 1, "--env", "HOLD=go", "-m", "gpu1")
    child = alice.submit("--after", sweep, EVALUATE)
    assert f"`ct stop {child}`" in alice.ct("set", sweep, "--add-hosts", "gpu2", code=2).stderr
    assert "its parents' folders" in alice.ct("set", child, "--add-hosts", "gpu2", code=2).stderr
    flags = ["--add-hosts", "gpu2", "--drop-hosts", "gpu1"]
    assert "cannot move" in alice.ct("set", sweep, *flags, code=2).stderr
    alice.ct("stop", child)
    alice.ct("set", sweep, *flags)
    assert {one.host for one in alice.started(4)[2:]} == {"gpu2"}


def test_a_later_and_better_trial_is_told_of_and_only_a_rerun_takes_it(local):
    sweep = training(local, 9)
    read = 'cat "$CT_BEST_DIR/model"; exit {seed}'
    child = local.ct("sweep", "--after", sweep, "--grid", "seed=1", "--wait", read, code=1).stdout.split()[0]
    local.ct("extend", sweep, "--grid", "n=9", "--wait")
    stays = f"stays the folder of {sweep}.6, although {sweep}.7"
    assert stays in local.ct("retry", child).stderr and stays in local.ct("extend", child, "--grid", "seed=2").stderr
    local.ct("wait", child, code=1)
    assert [local.ct("logs", f"{child}.{n}").stdout for n in (1, 2)] == ["model 6\n"] * 2
    again = local.ct("rerun", f"{child}.1", "--wait", code=1)
    assert f"today's, {sweep}.7" in again.stderr and again.stdout.endswith("model 9\n")
    [change] = local.json("diff", f"{child}.1", again.stdout.split()[0], code=None)["settings"]
    assert set(change.values()) == {"changed", "CT_BEST_DIR", f"{sweep}.6", f"{sweep}.7"}
    assert "Quote the whole command" in local.ct("submit", "--dry-run", "--after", sweep, "ls", "$CT_BEST_DIR/a").stderr
    local.ct("clean", sweep, "--force")
    assert f"folders of {sweep}, and they are gone" in local.ct("rerun", f"{child}.1", code=2).stderr
