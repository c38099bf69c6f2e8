"""`ct rerun`: a new job from an earlier one."""

import shlex
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clustertool.again import setting
from clustertool.errors import UsageError
from clustertool.host.job import command
from clustertool.queue.job import Spec


def rerun(user, *words, **options):
    return user.ct("rerun", "--wait", *words, **options).stdout.split()[0]


@pytest.mark.everywhere
def test_it_repeats_code_command_and_settings_from_any_folder(site, equip):
    flags = ["-g", "2", "--env", "MODE=fast", "--description", "the baseline", "--wait"]
    first = equip(site).ct("submit", *flags, "python3", "train.py", "--lr", "0.1").stdout.split()[0]
    site.write("note.txt", "later")
    again = rerun(site, first, cwd=site.home)
    assert again != first and site.said(again) == "--lr 0.1 fast first"
    same = ("code", "command", "gpus", "project", "description", "env_names", "name", "sweep")
    assert [site.job(again)[key] for key in same] == [site.job(first)[key] for key in same]
    other = rerun(site, first, "--set", "lr=-2", "--set", "MODE=slow", "--set", "seed=3", "-g", "1")
    assert site.said(other) == "--lr -2 --seed=3 slow first" and len(site.job(other)["gpus"]) == 1
    table = site.ct("ps", first).stdout
    assert " project " in table and f"{first}: the baseline; --env MODE" in table
    site.ct("clean", "--force", first, cwd=site.home)
    assert site.said(rerun(site, again)) == "--lr 0.1 fast first"


def test_one_trial_runs_again_on_a_host_that_never_had_its_code(alice, equip):
    sweep = (
        equip(alice).grid("--grid", "lr=1e-3,2", "--grid", "seed=0", "-m", "gpu1", "-n", "grid", "--wait").split()[0]
    )
    alice.write("note.txt", "later")
    assert f"{sweep}.1" in alice.ct("rerun", sweep, code=2).stderr
    assert "--lr=1e-3 --seed=07" in alice.ct("rerun", "grid.1", "--set", "seed=07", "--dry-run").stdout
    job = alice.job(rerun(alice, "grid.1", "--set", "seed=07", "-m", "gpu3"))
    assert (job["host"], job["sweep"], job["params"]) == ("gpu3", None, {"lr": 0.001, "seed": 7})
    assert alice.said(job["id"]) == "--lr=1e-3 --seed=07 - first" and len(alice.jobs("grid")) == 2
    assert alice.job(rerun(alice, job["id"]))["host"] == "gpu3"


def test_on_slurm_it_asks_for_the_same_allocation(user, equip):
    flags = ["-s", "-g", "2", "-ncpu", "1", "-mem", "0.1", "-t", "7m"]
    first = equip(user).submit(*flags, "python3", "train.py")
    then = user.json("submit", "--dry-run", *flags, "true")["slurm"]["arguments"]
    now = user.json("rerun", first, "--dry-run")["slurm"]["arguments"]
    sizes = [word for word in then if word.startswith(("--gres", "--mem", "--cpus", "--time"))]
    assert len(sizes) == 4 and set(sizes) <= set(now)
    user.write("note.txt", "later")
    assert user.said(rerun(user, first, "--set", "a=1")) == "--a=1 - first"


def changed(line, params=None, **settings):
    spec, params = setting.apply(Spec(line), params or {}, settings, lambda _: None)
    return command.text(spec.command, params)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("t --batch-size 1 --x=batch_size", "t --batch-size 8 --x=batch_size"),
        ("t --batch_size=1 -batch_size -1", "t --batch_size=8 -batch_size 8"),
        ("t +batch_size=1 a.batch_size=1", "t +batch_size=8 a.batch_size=1"),
        ("t --batch_size --fast", "t --batch_size --fast --batch_size=8"),
        ("t --batch_sizes 1", "t --batch_sizes 1 --batch_size=8"),
    ],
)
def test_set_finds_a_name_in_each_usual_form(before, after):
    assert changed({"argv": before.split()}, batch_size="8") == changed({"shell": before}, batch_size="8") == after
    assert changed({"shell": f"cd a && {before}"}, batch_size="8") == f"cd a && {after}"


def test_set_beats_a_retrys_argument_and_never_unties_a_parameter():
    line = {"argv": ["t", "--rate", "{lr}"], "spelling": {}, "extra": ["--lr", "2"]}
    assert changed(line, {"lr": 1}, lr="3e-1") == "t --rate 3e-1 --lr 3e-1"
    with pytest.raises(UsageError, match="parameter lr"):
        changed(line, {"lr": 1}, rate="3")
    with pytest.raises(UsageError, match="no word can be added"):
        changed({"shell": "t --lr; u | v"}, lr="3")


@given(st.text(" '\"$`\\;a(){}*\n", max_size=6), st.sampled_from(["--v={}", "--v {}"]), st.text(" '\"$a", max_size=4))
def test_a_value_stays_one_word_in_bash_text(new, form, old):
    text = changed({"shell": "printf '%s\\0' " + form.format(shlex.quote(old)) + " end"}, v=new)
    said = subprocess.check_output(["bash", "-c", text], text=True).split("\0")[:-1]
    assert said == [*(["--v", new] if " " in form else [f"--v={new}"]), "end"]


@pytest.mark.parametrize("before", ['python -c "lr=0.1; go(lr)"', "t --opts 'lr=0.1 wd=2'", "t --lr 64 32"])
def test_set_overwrites_nothing_but_the_value(before):
    for line in ({"shell": before}, {"argv": shlex.split(before)}):
        with pytest.raises(UsageError, match="afresh"):
            changed(line, lr="3")
    assert changed({"shell": "t --lr 1 2>&1"}, lr="3") == "t --lr 3 2>&1"
