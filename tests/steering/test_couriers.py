"""Hosts with separate homes help each other while the laptop is closed."""

import json
import shutil
import signal

import pytest

import clustertool
from bench import until

KNOCK = """import os, socket
port = %d
quiet = [socket.create_connection(("gpu1", port)) for _ in range(300)]
said = b""
for data in (b"GET / HTTP/1.0\\r\\n\\r\\n" * 4, os.urandom(48), os.urandom(1 << 20)):
    with socket.create_connection(("gpu1", port)) as one:
        try:
            one.sendall(data)
            said += one.recv(100)
        except ConnectionError:
            pass
print(len(said), flush=True)
open("/scratch/go", "w")
"""


def couriers(lab):
    return [(host, one.pid) for host in lab for one in host.processes() if one.comm == "ct-courier"]


def listeners(host):
    return [line for line in host.run("ss -Hltn").stdout.splitlines() if ":22 " not in line]


def hosts_of(user):
    return sorted(event.host for event in user.events("start"))


def take_gpus(host):
    for gpu in range(2):
        host.gpus.use(gpu, host.spawn("exec sleep 600", user="bob"))


@pytest.fixture
def closed(alice):
    """Her sweeps start on all three hosts, and gpu1's trials then hang on."""
    alice.configure(prefix_command={"gpu1": "export HOLD=go"})
    yield alice
    for host in alice.lab:
        errors = host.home() / ".local/state/clustertool/errors.log"
        assert not errors.exists() or not errors.read_text()


def test_idle_hosts_take_a_slow_ones_share_and_nothing_listens_afterwards(closed):
    sweep = closed.sweep(18)
    closed.lab.kill_laptop()
    closed.ended(16)
    assert hosts_of(closed).count("gpu1") == 2 and len(dict(couriers(closed.lab))) == 3
    closed.release()
    until(lambda: not couriers(closed.lab))
    assert not any(map(listeners, closed.lab))
    closed.assert_each_ran_once(18)
    assert closed.states(sweep) == {"succeeded": 18} and not couriers(closed.lab)


def test_slots_and_jobs_leave_a_host_whose_gpus_a_colleague_has_taken(alice):
    alice.sweep(12, "-r", "3", "--env", "HOLD=go")
    alice.started(3)
    alice.lab.kill_laptop()
    take_gpus(alice.lab["gpu1"])
    alice.release()
    alice.ended(12)
    assert hosts_of(alice).count("gpu1") == 1 and alice.most_at_once() == 3
    alice.assert_each_ran_once(12)


def test_the_others_go_on_without_the_hub_and_it_joins_them_again(alice):
    alice.configure(prefix_command={"gpu1": "export HOLD=first", "gpu2": "export HOLD=go", "gpu3": "export HOLD=third"})
    alice.sweep(18)
    alice.started(6)
    alice.lab.kill_laptop()
    until(lambda: len(couriers(alice.lab)) == 3)
    alice.lab["gpu1"].silence()
    alice.release("third")
    alice.ended(10)
    alice.lab["gpu1"].unsilence()
    alice.ended(14)
    alice.release()
    alice.release("first")
    alice.ended(18)
    alice.assert_each_ran_once(18)


def test_a_killed_courier_comes_back_at_its_port(closed):
    closed.configure(prefix_command={"gpu1": "export HOLD=go", "gpu2": "export HOLD=later"}, hosts=["gpu1", "gpu2"])
    closed.sweep(12)
    closed.started(4)
    closed.lab.kill_laptop()
    for host, pid in until(lambda: len(found := couriers(closed.lab)) == 2 and found):
        host.kill(pid)
    closed.release("later")
    closed.ended(10)


@pytest.mark.parametrize("how", ["peers", "firewall"])
def test_hosts_that_cannot_talk_keep_their_shares_until_the_laptop_watches(closed, how):
    closed.configure(hosts=["gpu1", "gpu2"], peers=how != "peers")
    gpu1, gpu2 = closed.lab["gpu1"], closed.lab["gpu2"]
    gpu1.run(f"ip route add blackhole {gpu2.address}", user="root")
    try:
        sweep = closed.sweep(8)
        closed.ended(4)
        if how == "firewall":
            until(lambda: all(list(host.home().glob(".local/**/link.*.json")) for host in (gpu1, gpu2)))
            assert "cannot reach each other (gpu1 / gpu2)" in closed.ct("ps").stderr
        else:
            assert not couriers(closed.lab) and not listeners(gpu1)
        assert len(closed.events("start")) == 6
        with closed.start("wait", sweep) as waiting:
            closed.ended(6)
            closed.release()
            assert waiting.wait() == 0
    finally:
        gpu1.run(f"ip route del blackhole {gpu2.address}", user="root")


def test_a_stranger_on_the_port_hears_nothing_and_holds_nothing_up(alice):
    alice.configure(prefix_command={"gpu1": "export HOLD=never", "gpu2": "export HOLD=go"}, hosts=["gpu1", "gpu2"])
    sweep = alice.sweep(12)
    alice.lab.kill_laptop()
    gpu1 = alice.lab["gpu1"]
    port = int(until(lambda: listeners(gpu1))[0].split()[3].rpartition(":")[2])
    (alice.scratch / "knock.py").write_text(KNOCK % port)
    assert alice.lab["gpu3"].run("python3 /scratch/knock.py", user="bob").stdout == "0\n"
    alice.ended(10)
    secret = json.loads(next(gpu1.home().glob(f".local/**/{sweep}/request.json")).read_text())["secret"]
    assert not any(secret in one.cmdline for one in gpu1.processes())
    assert secret not in alice.ct("-d", "ps", "--json", sweep).stdout


def test_a_target_that_one_host_reaches_ends_the_sweep_on_all(closed):
    closed.write("train.sh", "#!/bin/bash\n./job.sh; echo loss=0.1", 0o755)
    closed.write(
        "s.yaml",
        "method: grid\ncommand: [./train.sh]\nmetric: {name: loss, target: 0.5}\nparameters: {n: {min: 1, max: 30}}",
    )
    sweep = closed.ct("sweep", "s.yaml").stdout.strip()
    closed.lab.kill_laptop()
    until(lambda: list(closed.lab["gpu1"].home().glob(".local/**/history/over.json")))
    closed.release()
    closed.ct("wait", sweep)
    assert hosts_of(closed).count("gpu1") <= 2


def test_mended_trials_move_too_and_keep_their_changes(closed):
    closed.configure(hosts=["gpu1", "gpu2"], prefix_command={"gpu1": "export HOLD=go", "gpu2": "export HOLD=later"})
    sweep = closed.sweep(12)
    closed.started(4)
    closed.ct("retry", sweep, "--", "--more")
    closed.lab.kill_laptop()
    closed.release("later")
    closed.ended(10)
    assert sum(job["command"].endswith("--more") and job["host"] == "gpu2" for job in closed.jobs(sweep)) == 8


def test_an_added_host_takes_jobs_that_a_retry_has_changed(closed):
    sweep = closed.sweep(14, "-m", "gpu1")
    closed.started(2)
    closed.ct("retry", sweep, "-t", "1h")
    closed.ct("set", sweep, "--add-hosts", "gpu2")
    closed.lab.kill_laptop()
    assert {one.host for one in closed.ended(12)} == {"gpu2"}


def hasten(user, folder, file, old, new):
    """Her couriers wait seconds where they would wait minutes."""
    package = shutil.copytree(clustertool.__path__[0], folder / "hasty/clustertool")
    path = package / "host/peers" / file
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    user.env["PYTHONPATH"] = str(package.parent)


def hub_of(host):
    return next((json.loads(path.read_text())["hub"] for path in host.home().glob(".local/**/link.*.json")), None)


def test_the_others_leave_a_hub_that_hangs(alice, tmp_path):
    hasten(alice, tmp_path, "hub.py", "LIFE = 120.0", "LIFE = 2.0")
    alice.configure(prefix_command="export HOLD=$HOSTNAME")
    alice.sweep(18)
    alice.started(6)
    alice.lab.kill_laptop()
    [hub] = until(lambda: len(hubs := set(map(hub_of, alice.lab))) == 1 and None not in hubs and hubs)
    alice.lab[hub].kill(dict(couriers(alice.lab))[alice.lab[hub]], signal.SIGSTOP)
    alice.release(taker := "gpu2" if hub == "gpu3" else "gpu3")
    assert {one.host for one in alice.ended(10)} == {taker}


def test_a_parents_host_waits_for_the_childs_for_as_long_as_the_parent_runs(alice, tmp_path):
    hasten(alice, tmp_path, "party.py", "= 120.0, 1800.0", "= 2.0, 1800.0")
    gpu1, gpu2 = alice.lab["gpu1"], alice.lab["gpu2"]
    gpu1.run(f"ip route add blackhole {gpu2.address}", user="root")
    try:
        alice.submit("-m", "gpu2", "--after", alice.hold("-m", "gpu1"), "./job.sh")
        alice.lab.kill_laptop()
        until(lambda: hub_of(gpu1))
    finally:
        gpu1.run(f"ip route del blackhole {gpu2.address}", user="root")
    until(lambda: hub_of(gpu1) == hub_of(gpu2))
    alice.release()
    assert alice.ended(2)[1].host == "gpu2"
