"""Real debugpy, pydevd and pdb, in jobs on other hosts."""

import json
import os
import signal
import socket
import time

import pytest

from bench import until, use_torch
from clustertool.debug import tunnel

TRAIN = """import os, time
rank = int(os.environ.get("RANK", 0))
if os.fork() == 0:
    print("a worker"); breakpoint(); os._exit(0)
os.wait()
breakpoint() if os.environ.get("PAUSE") else None
print("rank", rank)
def fail(divisor):
    return 1 / divisor
fail(0 if os.environ.get("FAIL") == str(rank) else 1)
"""
LOOP = """import os, time
os.system("./job.sh")
step = 0
while not os.path.exists("/scratch/go"):
    step += 1
    time.sleep(0.02)
"""
BUSY = LOOP.replace("time.sleep(0.02)", "os.system('./job.sh'); time.sleep(0.1)")
TORCH = """import datetime, os, sys, torch, torch.distributed as dist
def main(rank):
    dist.init_process_group("gloo", rank=rank, world_size=2, timeout=datetime.timedelta(seconds=1))
    total = torch.tensor(1)
    dist.all_reduce(total, group=dist.new_group(timeout=datetime.timedelta(seconds=1)))
    assert rank == 0 or "spawn" not in sys.argv, total
    dist.destroy_process_group()
if __name__ == "__main__":
    torch.multiprocessing.spawn(main, nprocs=2) if "spawn" in sys.argv else main(int(os.environ["RANK"]))
"""
INTRUDER = """import re, socket
for name in re.findall(r"@(clustertool/door/.*)", open("/proc/net/unix").read())[:1]:
    door = socket.socket(socket.AF_UNIX); door.connect("\\0" + name); print(door.recv(1))
print(sum(row.split()[3] == "0A" and row.split()[7] != "0" for row in open("/proc/net/tcp")))"""


def test_f5_stops_two_ranks_at_the_laptops_breakpoints_and_at_a_crash(coder, debugging):
    coder.write("train.py", TRAIN)
    mine = '{\n  // mine\n  "configurations": [{"name": "own"}]\n}'
    launch = coder.write(".vscode/launch.json", mine)
    ct = debugging.start(
        coder, "--rank", "1,2", "-mgpu", "3", "--env", "FAIL=2", "--", "python", "train.py", until_said="nobody"
    )
    coder.lab["gpu1"].write("intruder.py", INTRUDER, user="bob")
    assert coder.lab["gpu1"].run("python3 intruder.py", user="bob").stdout == "b''\n0\n"
    code = """one = VsCode(1, [1, 4, 7]); see(one.stop("1")); one.go_on(); see(one.stop("rank")); one.ask("disconnect")
two = VsCode(2); see(two.stop("divisor")); two.go_on()"""
    assert debugging.ide(coder, code).seen() == [
        ["breakpoint", "./train.py", 1, "1"],
        ["breakpoint", "./train.py", 7, "1"],
        ["exception", "./train.py", 9, "0"],
    ]
    assert ct.wait() == 1 and "ZeroDivisionError" in ct.said() and "127.0.0.1:5679" in ct.said()
    assert "WARNING" not in ct.said()
    assert '// mine\n  "configurations": [{"name": "own"}' in launch.read_text()


def test_a_running_job_survives_a_dropped_connection_and_can_be_attached_again(coder, debugging):
    coder.write("train.py", LOOP)
    job_id = coder.submit("python", "train.py")
    coder.ended(1)
    ct = debugging.start(coder, job_id, "--port", "6000")
    assert "port 6000 cannot be used" in coder.ct("debug", "--port", "6000", job_id, code=2).stderr
    first = debugging.ide(coder, 'see(VsCode(0, [5]).stop("step")); time.sleep(600)')
    step = int(json.loads(first.stdout.readline())[3])
    coder.lab.kill_laptop()
    ct = debugging.start(coder, job_id)
    [[_, _, line, later]] = debugging.ide(
        coder, 'one = VsCode(0, [6]); see(one.stop("step")); one.ask("disconnect")'
    ).seen()
    assert line == 6 and int(later) > step + 1
    os.killpg(ct.pid, signal.SIGINT)
    assert ct.wait() == 130 and "the job goes on" in ct.said()
    coder.release()
    coder.ct("wait", job_id)
    assert "is succeeded" in coder.ct("debug", job_id, code=2).stderr


@pytest.mark.parametrize(
    "words",
    [["torchrun", "--nproc_per_node", "2", "train.py"], ["python", "train.py", "spawn"]],
    ids=["torchrun", "spawn"],
)
def test_the_other_rank_outwaits_its_own_timeouts(coder, debugging, words):
    use_torch(coder).write("train.py", TORCH)
    ct = debugging.start(coder, "--rank", "1", "-g", "2", "--", *words)
    code = 'one = VsCode(1, [5]); see(one.stop("rank")); time.sleep(3); one.go_on()\n'
    code += 'see(one.stop("int(total)")); one.go_on()' * ("spawn" in words)
    crash = [["exception", "./train.py", 6, "2"]] * ("spawn" in words)
    assert debugging.ide(coder, code).seen() == [["breakpoint", "./train.py", 5, "1"], *crash] and ct.wait() == len(
        crash
    )


def test_attaching_to_an_ordinary_job_says_how_long_it_may_pause(coder, debugging):
    job_id = use_torch(coder).submit(
        "-mgpu", "2", "--env", "FATE=os.system('./job.sh'); time.sleep(600)", "python", "sum.py"
    )
    until(lambda: len(coder.events("end")) == 2)
    debugging.start(coder, job_id, "--rank", "1", until_said="give up after a pause of 1800 s")
    assert "ranks 0 to 1" in coder.ct("debug", job_id, "--rank", "2", code=2).stderr


def test_pycharm_is_called_and_a_second_session_follows_the_first(pycharm, debugging):
    pycharm.write("train.py", LOOP + "1 / 0\n")
    assert (
        "python.debug.use.single.port" in pycharm.ct("debug", "--with", "pycharm", "python", "train.py", code=2).stderr
    )
    assert (
        'value="12345"' in (pycharm.project / ".idea/runConfigurations/ct_rank_0.xml").read_text()
        and pycharm.jobs() == []
    )
    code = """listener = socket.create_server(("127.0.0.1", 12345)); see("listening")
one = PyCharm(listener, [5]); see(one.stop("step")); one.socket.shutdown(2)
two = PyCharm(listener, [6]); see(two.stop("step > 1")); two.send(112, "python-line", sys.path[0] + "/train.py", 6)
two.send(106, two.thread); see(two.stop("step > 1")); two.send(106, two.thread); two.socket.recv(9999)"""
    ide = debugging.ide(pycharm, code)
    ide.stdout.readline()
    ct = debugging.start(pycharm, "--with", "pycharm", "python", "train.py", until_said="attached")
    assert [json.loads(ide.stdout.readline()) for _ in range(2)] == [["./train.py", 5, "0"], ["./train.py", 6, "True"]]
    pycharm.release()
    assert json.loads(ide.stdout.readline()) == ["./train.py", 7, "True"]
    pycharm.ct("wait", "train", code=1)
    assert ct.wait() == 1


@pytest.mark.parametrize("kind", ["vscode", "pycharm"])
def test_a_client_that_leaves_at_once_neither_starts_a_job_nor_freezes_one(pycharm, debugging, kind):
    pycharm.write("train.py", BUSY)
    leave = {
        "vscode": "import socket; socket.create_connection(('127.0.0.1', 5678)).sendall(b'x'); time.sleep(1)",
        "pycharm": "one = socket.create_server(('127.0.0.1', 12345)); see(1); held = one.accept(); time.sleep(1)",
    }[kind]

    def attach_and_leave(*words):
        ide = debugging.ide(pycharm, leave) if kind == "pycharm" else None
        ide and ide.stdout.readline()
        ct = debugging.start(pycharm, "--with", kind, *words, until_said="attached" if ide else "is ready at")
        (ide or debugging.ide(pycharm, leave)).seen()
        return ct

    ct = attach_and_leave("--attach-timeout", "4", "python", "train.py")
    assert ct.wait() == 1 and "no debugger attached" in ct.said() and pycharm.events() == []
    job_id = pycharm.submit("python", "train.py")
    pycharm.ended(1)
    attach_and_leave(job_id)
    pycharm.ended(len(pycharm.events("end")) + 5)


def test_each_python_of_a_command_gets_the_debugger_in_turn_but_no_wrapper_does(coder, debugging):
    coder.write("train.py", "print('trained')\n")
    coder.write("conda", "import subprocess, sys; subprocess.run(sys.argv[2:])")
    ct = debugging.start(coder, "--", "python train.py $(python -c pass) && python conda run python3 train.py")
    debugging.ide(coder, "VsCode(0).event('terminated')").seen()
    until(lambda: "next Python program waits" in ct.said())
    code = 'one = VsCode(0, [1]); see(one.stop("1")); one.go_on()'
    assert debugging.ide(coder, code).seen() == [["breakpoint", "./train.py", 1, "1"]] and ct.wait() == 0


def test_a_connection_whose_maker_has_gone_has_no_owner_and_is_turned_away():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with socket.create_connection(listener.getsockname()) as ours:
            assert tunnel.is_ours(ours, is_inbound=False)
            accepted = listener.accept()[0]
            assert tunnel.is_ours(accepted, is_inbound=True)
        with accepted:
            assert not tunnel.is_ours(accepted, is_inbound=True)


def test_pdb_stops_the_chosen_rank_at_its_breakpoint_and_its_crash(coder):
    coder.write("train.py", TRAIN)
    flags = ["--with", "pdb", "--rank", "1", "-mgpu", "2", "--env", "PAUSE=1", "--env", "FAIL=1"]
    terminal = coder.at_terminal("debug", *flags, "python", "train.py")
    for keys in ("rank = 7\x03", "p rank + 40\n", "\x1b[A0\n", "c\n", "p divisor - 7\n", "c\n"):
        terminal.answer("(Pdb) ", keys)
    screen = terminal.finish(code=1, has_traceback=True)
    assert (
        "train.py(7)<module>" in screen and "\n401\n" in screen and "train.py(9)fail" in screen and "\n-7\n" in screen
    )
    assert coder.ct("logs", "train").stdout == "a worker\nrank 0\n"


def test_a_job_that_a_debugger_has_paused_is_not_stalled(coder):
    coder.write("train.py", BUSY)
    job_id = coder.submit(
        "--stall",
        "4s",
        "--on-stall",
        "fail",
        "python3 train.py & sh -c 'until [ -e /scratch/hush ]; do echo; sleep 0.2; done'; wait",
    )
    coder.ended(1)
    terminal = coder.at_terminal("debug", job_id, "--with", "pdb")
    terminal.answer("(Pdb) ", "")
    coder.release("hush")
    time.sleep(7)
    assert coder.job(job_id)["state"] == "running"
    terminal.answer("", "quit\n")
    terminal.finish()
    coder.ct("wait", job_id, code=1)
    assert coder.job(job_id)["cause"] == "stalled"


def test_pdb_reaches_a_program_in_a_shell_that_holds_its_gpus(coder):
    coder.write("train.py", BUSY)
    coder.configure(hosts=["gpu1"])
    shell = coder.at_terminal("shell", "-g", "2", "--env", "A=set")
    shell.answer("$ ", "yes | cut -c1-9\n")
    shell.answer("y\ny\n", "\x03")
    shell.answer("$ ", "echo $A $CUDA_VISIBLE_DEVICES $PWD $(tty); python3 train.py; exit 3\n")
    coder.ended(1)
    assert {gpu["state"] for gpu in coder.json("gpus")["hosts"][0]["gpus"]} == {"leased"}
    terminal = coder.at_terminal("debug", "shell", "--with", "pdb")
    terminal.answer("(Pdb) ", "c\n")
    coder.ended(len(coder.events("end")) + 2)
    terminal.answer("", "\x03")
    for keys in ("p step > 0\n", "quit\n"):
        terminal.answer("(Pdb) ", keys)
    assert "\nTrue\n" in terminal.finish() and coder.job("shell")["state"] == "running"
    coder.release()
    assert "set 0,1 /home/alice/project /dev/pts/" in shell.finish(code=3)
    assert coder.ct("shell", stdin=b"echo piped $HOSTNAME").stdout == "piped gpu1\n"


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        (["--rank", "2", "-mgpu", "2", "python", "train.py"], 2, "ranks 0 to 1"),
        (["--rank", "1", "-g", "2", "RANK=0 WORLD_SIZE=1 python train.py"], 2, "only rank 0"),
        (["--rank", "1", "-g", "2", "--attach-timeout", "1", "python", "train.py"], 2, "has started as rank 1"),
        (["python", "-u", "-I", "train.py"], 2, "-I keeps ct's debugger out"),
        (["train.py"], 2, "ct debug -- python train.py"),
        (["--", "sleep", "600"], 2, "runs no Python program"),
        (["--attach-timeout", "1", "python", "train.py"], 1, "no debugger attached within 1 s"),
    ],
)
def test_what_cannot_be_debugged_leaves_no_gpu_held(coder, words, code, message):
    coder.write("train.py", LOOP)
    assert message in coder.ct("debug", *words, code=code).stderr and not {"running", "queued"} & set(coder.states())


def test_a_launch_json_is_checked_and_never_overwritten_if_broken(local):
    launch = local.write(".vscode/launch.json", '{"configurations": [')
    assert (
        "line 1" in local.ct("debug", "python", "x.py", code=2).stderr and launch.read_text() == '{"configurations": ['
    )
    launch.write_text(
        '{"configurations": [{"name": "a", "type": "debugpy", "request": "launch",\n"program": "no.py"}]}'
    )
    assert local.ct("debug", "--check", code=1).stdout.startswith(".vscode/launch.json:2: ") and local.jobs() == []
    assert local.ct("debug", "--check", local.write("a b.json", "{}").name, "--json").stdout.startswith("{")
