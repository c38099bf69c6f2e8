"""Several hosts, several users."""

import json
import shutil
from collections import Counter
from pathlib import Path

import pytest

from bench import Researcher, until

EXAMPLE = Path(__file__).parents[2] / "examples" / "digits"


def by_host(alice):
    return Counter(event.host for event in alice.events("start"))


def share_a_home(alice):
    alice.configure(host_config={"all": {"user": "shared"}})


def occupy(host, *indices):
    for index in indices:
        host.gpus.use(index, host.spawn("exec sleep 600", user="bob"))


def test_the_example_runs_each_trial_once_after_the_laptop_is_killed_and_avoids_the_colleague(alice):
    shutil.copytree(EXAMPLE, alice.project, dirs_exist_ok=True, ignore=shutil.ignore_patterns("ct-runs"))
    noted = "import os; os.system('./job.sh')\n"
    alice.write("train.py", noted + (EXAMPLE / "train.py").read_text())
    alice.configure(python=alice.lab.python)
    occupy(alice.lab["gpu2"], 0)
    with alice.start("sweep", "sweep.yaml", "--wait") as process:
        process.stdout.readline()
        alice.lab.kill_laptop()
    alice.ended(12)
    shutil.rmtree(alice.home / ".cache")
    alice.ct("wait", "digits")
    alice.assert_each_ran_once(12)
    places = {(event.host, event.gpus) for event in alice.events()}
    assert places == {("gpu1", "0"), ("gpu1", "1"), ("gpu2", "1"), ("gpu3", "0"), ("gpu3", "1")}
    assert alice.json("results", "digits")["trials"][0]["metrics"]["accuracy"] > 0.95
    alice.ct("fetch", "digits", "out")
    assert len({path.read_bytes() for path in alice.project.glob("out/*/work/model.pkl")}) == 12
    alice.ct("clean", "digits")
    assert alice.jobs("-a") == []


def test_two_users_who_submit_at_once_never_share_a_gpu(alice, tmp_path):
    bob = Researcher(tmp_path / "bob", alice.lab, hosts=["gpu1", "gpu2"], host_config={"all": {"user": "bob"}})
    alice.configure(hosts=["gpu1", "gpu2"])
    flags = ("--wait", "--env", "NAP=0.15")
    runs = [one.start("sweep", one.sweep_file(24), *flags, *more) for one, more in [(alice, []), (bob, ["-g", "2"])]]
    for process in runs:
        process.communicate()
        assert process.returncode == 0
    alice.assert_each_ran_once(48)
    assert alice.most_on_one_gpu() == 1


def test_a_colleagues_ct_job_shows_as_theirs_and_is_not_joined_even_by_force(alice, tmp_path):
    bob = Researcher(tmp_path / "bob", alice.lab, hosts=["gpu1"], host_config={"all": {"user": "bob"}})
    theirs = bob.hold("-g", "2", "-pg", "4")
    alice.started()
    gpu = alice.json("gpus", "-m", "gpu1")["hosts"][0]["gpus"][0]
    assert (gpu["state"], gpu["users"], gpu["job"]) == ("leased", ["bob"], theirs)
    mine = alice.submit("-m", "gpu1", "-pg", "4", "-FGPU", "./job.sh")
    alice.reason(mine, "GPU 0 is leased (bob)")
    assert [job["id"] for job in alice.jobs()] == [mine]
    alice.release()
    alice.ended(2)


def test_trials_are_dealt_by_the_gpus_usable_now(alice):
    occupy(alice.lab["gpu1"], 0, 1)
    alice.configure(gpu_blacklist={"gpu2": [1]}, peers=False)
    assert alice.json("sweep", alice.sweep_file(30))["shares"] == {"gpu2": 10, "gpu3": 20}
    alice.ended(30)
    assert by_host(alice) == {"gpu2": 10, "gpu3": 20}


def test_m_limits_hosts_and_gpus(alice):
    alice.sweep(8, "-m", "gpu1{1},gpu3", "--env", "NAP=0.3", "--wait")
    assert {(event.host, event.gpus) for event in alice.events()} == {("gpu1", "1"), ("gpu3", "0"), ("gpu3", "1")}
    assert alice.run("-m", "~gpu1,gpu3", "hostname") == "gpu2\n"


def test_single_jobs_spread_over_the_hosts_and_m_narrows_ps_and_stop(alice):
    for _ in range(6):
        alice.hold()
    alice.started(6)
    assert by_host(alice) == {"gpu1": 2, "gpu2": 2, "gpu3": 2}
    assert {job["host"] for job in alice.jobs("-m", "gpu2")} == {"gpu2"}
    alice.ct("stop", "--all", "-m", "gpu2")
    assert {job["host"] for job in alice.jobs() if job["state"] == "stopped"} == {"gpu2"}
    assert alice.states() == {"running": 4, "stopped": 2}


@pytest.mark.parametrize("home", ["separate", "shared"])
@pytest.mark.parametrize("limit", [1, 4])
def test_r_holds_across_hosts(alice, home, limit):
    if home == "shared":
        share_a_home(alice)
    alice.sweep(14, "-r", limit, "--env", "HOLD=go", "--env", "NAP=0.1")
    alice.started(limit)
    alice.release()
    alice.ct("wait", "grid")
    alice.assert_each_ran_once(14)
    assert alice.most_at_once() == limit


def test_hosts_that_share_a_home_take_from_one_queue_with_no_laptop(alice):
    share_a_home(alice)
    alice.configure(prefix_command={"gpu1": "export HOLD=go"})
    sweep = alice.sweep(30, "--env", "NAP=0.1")
    alice.lab.kill_laptop()
    alice.ended(28)
    # Asked alone, another host must not take gpu1's jobs for dead.
    assert {job["host"] for job in alice.jobs(sweep) if job["state"] != "succeeded"} >= {"gpu1"}
    alice.ct("ps", "-m", "gpu2")
    until(lambda: alice.states(sweep) == {"succeeded": 28, "running": 2})
    alice.ct("stop", sweep)
    assert alice.states(sweep) == {"succeeded": 28, "stopped": 2} and by_host(alice)["gpu1"] == 2


def test_while_the_laptop_watches_waiting_trials_leave_a_slow_host(alice):
    alice.configure(prefix_command={"gpu1": "export HOLD=go"}, peers=False)
    with alice.start("sweep", alice.sweep_file(30), "--wait") as process:
        alice.ended(28)
        alice.release()
        process.communicate()
    assert process.returncode == 0 and by_host(alice)["gpu1"] == 2
    alice.assert_each_ran_once(30)
    alice.ct("fetch", "grid", "out")
    assert len(list(alice.project.glob("out/*/logs"))) == 30


def test_a_waiting_job_moves_to_the_host_that_comes_free(alice):
    for host in alice.lab:
        occupy(host, 0, 1)
    with alice.start("submit", "--wait", "hostname") as process:
        process.stdout.readline()
        alice.lab["gpu3"].gpus.vacate(1)
        assert process.communicate()[0] == b"gpu3\n"


@pytest.mark.parametrize("flags", [[], ["-r", "1"]], ids=str)
def test_a_broken_host_cannot_eat_the_sweep(alice, flags):
    alice.configure(prefix_command={"gpu1": "export CODE=1"})
    done = alice.ct("sweep", alice.sweep_file(30), "--wait", "--env", "NAP=0.2", *flags, code=1)
    assert 3 <= by_host(alice)["gpu1"] <= 6 and "gpu1: held back" in done.stderr
    alice.assert_each_ran_once(30)
    assert alice.most_at_once() <= (1 if flags else 6)


def test_a_missing_ignored_folder_or_program_is_named_at_submit(alice):
    alice.write(".gitignore", "data/\n.mypy_cache/\n")
    for name in ("data/x", ".mypy_cache/x"):
        alice.write(name, "")
    alice.lab["gpu1"].write("project/data/x", "")
    notes = alice.ct("sweep", alice.sweep_file(3)).stderr
    assert "missing on gpu2, gpu3: data/. " in notes and "mypy" not in notes
    alice.write(".gitignore", "/corpus\nvar/\n")
    alice.lab["gpu3"].write("project/corpus/x", "")
    notes = alice.ct("sweep", "grid.yaml").stderr
    assert "missing on gpu1, gpu2: corpus/. " in notes
    alice.lab["gpu2"].write("bin/tool", "#!/bin/sh\nhostname\n", mode=0o755)
    alice.configure(path=["~/bin"])
    done = alice.ct("submit", "--wait", "tool")
    assert done.stdout.endswith("\ngpu2\n") and 'gpu1 has no program called "tool"' in done.stderr


def test_stale_code_on_the_host_is_not_linked_in(alice):
    for name in ("deleted.py", "oldpkg/__init__.py", "corpus/a.txt", ".git/HEAD"):
        alice.lab["gpu1"].write(f"project/{name}", "")
    assert alice.run("-m", "gpu1", "ls -A") == "corpus\njob.sh\n"


def test_after_waits_on_its_parents_host_with_no_laptop(alice):
    parent = alice.hold("-m", "gpu3")
    alice.submit("--after", parent, "./job.sh")
    alice.lab.kill_laptop()
    alice.release()
    assert [event.host for event in alice.ended(2)] == ["gpu3", "gpu3"]


def test_a_second_laptop_finds_a_whole_sweep_from_one_of_its_hosts(alice, tmp_path):
    sweep = alice.sweep(9, "--wait")
    other = Researcher(tmp_path / "other", alice.lab, hosts=["gpu2"])
    assert other.states(sweep) == {"succeeded": 9}


def test_two_names_for_one_machine_count_once(alice):
    lab = alice.lab
    lab.add_ssh_config(f"Host twin\n HostName gpu1\n HostKeyAlias gpu1\n User alice\n IdentityFile {lab.key}\nHost *\n")
    alice.configure(hosts=["gpu1", "twin", "gpu2"])
    assert json.loads(alice.ct("sweep", alice.sweep_file(8), "--json").stdout)["shares"] == {"gpu1": 4, "gpu2": 4}


def test_retried_trials_get_an_r_slot_back_from_the_host_that_took_it(alice):
    alice.configure(hosts=["gpu1", "gpu2"], prefix_command={"gpu1": "[ -e /scratch/mended ] || export CODE=1"})
    alice.ct("sweep", alice.sweep_file(12), "-r", "2", "--wait", "--env", "NAP=0.3", code=1)
    assert alice.states() == {"failed": 3, "succeeded": 9}
    alice.release("mended")
    alice.ct("retry", "grid")
    alice.ended(15)
    assert alice.most_at_once() == 2
