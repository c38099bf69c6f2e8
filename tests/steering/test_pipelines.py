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
