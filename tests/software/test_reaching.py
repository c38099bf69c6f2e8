"""`forward`, `jupyter` and `tensorboard`, with the real programs."""

import json
import os
import re
import signal
import subprocess
import sys

from bench import until

GET = "import sys, urllib.request as r; print(r.urlopen(sys.argv[1], timeout=30).read().decode())"
BOARD = """import os, sys
from tensorboard.summary.writer.event_file_writer import EventFileWriter
from tensorboard.compat.proto import event_pb2, summary_pb2
writer = EventFileWriter("runs")
for step in (1, 2):
    summary = summary_pb2.Summary(value=[summary_pb2.Summary.Value(tag="loss", simple_value=step)])
    writer.add_event(event_pb2.Event(step=step, wall_time=1, summary=summary))
    writer.flush()
    os.system("./job.sh")
"""


def get(user, url):
    done = subprocess.run(user.lab.laptop_argv([sys.executable, "-c", GET, url]), capture_output=True, text=True)
    return done.stdout


def opened(user, *words):
    process = user.start(*words, text=True)
    url = process.stdout.readline().strip()
    assert url, process.stderr.read()
    return process, url


def serving(user, *flags):
    user.write("page.txt", "hello")
    job = user.submit(*flags, "./job.sh; python3 -m http.server --bind 127.0.0.1 7860")
    user.ended(1)
    return job


def test_a_port_is_forwarded_also_after_the_connection_broke(alice):
    job = serving(alice)
    (first, url), (second, other) = opened(alice, "forward", job, 7860), opened(alice, "forward", job, 7860)
    assert (url, other) == ("http://127.0.0.1:7860/", "http://127.0.0.1:7861/")
    assert "port 7860 cannot be used" in alice.ct("forward", job, 7860, "--port", 7860, code=2).stderr
    until(lambda: get(alice, url + "page.txt") == "hello\n")
    for pid in alice.lab.laptop_pids(r"^ssh"):
        os.kill(pid, signal.SIGKILL)
    until(lambda: get(alice, url + "page.txt") == "hello\n")
    alice.ct("stop", job)
    assert [(one.communicate(), one.returncode)[1] for one in (first, second)] == [0, 0]


def test_on_slurm_it_reaches_the_compute_node(user):
    process, url = opened(user, "forward", serving(user, "-s"), 7860)
    until(lambda: get(user, url + "page.txt") == "hello\n")
    user.ct("stop", "--all")
    process.communicate()


def test_a_notebook_holds_a_gpu_and_lets_no_other_user_in(alice):
    alice.configure(hosts=["gpu1"], python=sys.executable)
    process, url = opened(alice, "jupyter")
    host, [job], token = alice.lab["gpu1"], alice.jobs(), url.partition("token=")[2]
    assert job["gpus"] == [0] and "job.sh" in get(alice, url.replace("?", "api/contents?"))
    port = re.search(r"127.0.0.1:(\d+)", alice.ct("logs", job["id"]).stdout)[1]
    refused = host.run(f'python3 -c "{GET}" http://127.0.0.1:{port}/api/contents', user="bob", check=False)
    assert "403" in refused.stderr and not any(token in one.cmdline for one in host.processes())
    again, same = opened(alice, "jupyter", job["id"])
    assert same.endswith(token)
    os.killpg(process.pid, signal.SIGINT)
    assert "stopped" in process.communicate()[1] and "stopped" in again.communicate()[1]


def test_tensorboard_names_runs_by_their_parameters_and_follows_them(alice):
    alice.configure(python=sys.executable)
    alice.write("t.py", BOARD)
    sweep = alice.ct(
        "sweep", "--grid", "lr=1,2", "--grid", "seed=0", "--env", "HOLD=go", "python", "t.py"
    ).stdout.strip()
    alice.started(2)
    process, url = opened(alice, "tensorboard", sweep)
    until(lambda: json.loads(get(alice, url + "data/runs")) and len(json.loads(get(alice, url + "data/runs"))) == 2)
    assert sorted(json.loads(get(alice, url + "data/runs"))) == [f"lr={n} ({sweep}.{n})/runs" for n in (1, 2)]
    alice.release()
    scalars = f"{url}data/plugin/scalars/scalars?tag=loss&run=lr%3D2%20({sweep}.2)/runs"
    until(lambda: [point[1] for point in json.loads(get(alice, scalars) or "[]")] == [1, 2])
    os.killpg(process.pid, signal.SIGINT)
    process.communicate()
    assert not alice.lab.laptop_pids("tensorboard")
