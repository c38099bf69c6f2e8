"""A researcher's desk for tests: a home, a project, and the real `ct` command."""

import contextlib
import fcntl
import json
import os
import select
import signal
import subprocess
import sys
import termios
import time
from collections import Counter, namedtuple
from pathlib import Path

from lab import Gpus
from lab.wandb import WandbServer

PYTHON36 = os.environ.get("CT_TEST_PYTHON36")

# Each line of `events` is one append, so the file orders the starts and ends on all hosts.
JOB = """#!/bin/bash
note() { echo "$1 $CT_JOB_ID $CT_ATTEMPT $HOSTNAME ${CUDA_VISIBLE_DEVICES:--} $$" >> "$SCRATCH/events"; }
note start
if [ -n "$HOLD" ]; then until [ -e "$SCRATCH/$HOLD" ]; do sleep 0.05; done; fi
sleep "${NAP:-0}"
note end
exit "${CODE:-0}"
"""

Event = namedtuple("Event", "kind job attempt host gpus pid")


def until(condition, seconds=120):
    """The condition's first true value. The limit only keeps a broken test from hanging."""
    began = asked = time.monotonic()
    while not (value := condition()):
        now = time.monotonic()
        assert now < began + seconds, "the awaited state never came"
        time.sleep(max(0.05, min(now - asked, 1)))  # Asking ct all the time would take a core from the other tests.
        asked = time.monotonic()
    return value


class Terminal:
    """A ct command whose three streams are a terminal."""

    def __init__(self, researcher, words):
        self._ours, theirs = os.openpty()
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        self._process = researcher.start(*words, **streams, preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0))
        os.close(theirs)
        self.screen, self._answered = "", 0

    def answer(self, prompt, text):
        try:
            until(lambda: self._read() or prompt in self.screen[self._answered :])
        except AssertionError:
            raise AssertionError(f"{prompt!r} never came after {self.screen[-2000:]!r}") from None
        self._answered = len(self.screen)
        os.write(self._ours, text.encode())

    def finish(self, code=0, has_traceback=False):
        until(lambda: self._read() or self._process.poll() is not None)
        self._read()
        os.close(self._ours)
        assert self._process.returncode == code and ("Traceback" in self.screen) == has_traceback, self.screen
        return self.screen

    def _read(self):
        with contextlib.suppress(OSError):
            while select.select([self._ours], [], [], 0)[0]:
                self.screen += os.read(self._ours, 65536).decode(errors="replace").replace("\r\n", "\n")


class Researcher:
    def __init__(self, home, lab, **config):
        self.home, self.lab = home, lab
        self.project = home / "project"
        self.project.mkdir(parents=True)
        self.scratch = lab.scratch if lab else home / "scratch"
        self.scratch.mkdir(exist_ok=True)
        self.scratch_on_host = "/scratch" if lab else str(self.scratch)
        (self.scratch / "events").touch()
        (self.scratch / "events").chmod(0o666)
        keep = {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH", "TMPDIR") if name in os.environ}
        self.env = {**keep, "HOME": str(home), "LANG": "C.UTF-8", "CT_TRACEBACK": "1"}
        self.settings = {"envs": {"all": f"SCRATCH={self.scratch_on_host}"}}
        self.configure(**config)
        self.write("job.sh", JOB, mode=0o755)

    def configure(self, **settings):
        self.settings.update(settings)
        (self.home / ".cluster.json").write_text(json.dumps(self.settings))

    def write(self, name, text, mode=0o644):
        path = self.project / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(mode)
        return path

    def argv(self, *words, cwd=None):
        argv = [sys.executable, "-m", "clustertool", *map(str, words)]
        return self.lab.laptop_argv(argv, cwd or self.project) if self.lab else argv

    def start(self, *words, cwd=None, **options):
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        argv = self.argv(*words, cwd=cwd)
        return subprocess.Popen(argv, cwd=cwd or self.project, env=self.env, start_new_session=True, **options)

    def ct(self, *words, code=0, cwd=None, text=True, stdin=None):
        with self.start(*words, cwd=cwd, stdin=subprocess.DEVNULL if stdin is None else subprocess.PIPE) as process:
            try:
                out, err = process.communicate(stdin, timeout=150)
            except BaseException:
                os.killpg(process.pid, signal.SIGKILL)
                raise
        err = err.decode(errors="replace")
        assert "Traceback" not in err and "a bug in ct" not in err, err
        assert code is None or process.returncode == code, (process.returncode, out, err)
        return subprocess.CompletedProcess(words, process.returncode, out.decode() if text else out, err)

    def at_terminal(self, *words):
        return Terminal(self, words)

    def json(self, *words, code=0):
        def refuse(constant):
            raise AssertionError(f"{constant} is not JSON")

        return json.loads(self.ct("--json", *words, code=code).stdout, parse_constant=refuse)

    def submit(self, *words):
        return self.ct("submit", *words).stdout.strip()

    def hold(self, *flags, gate="go"):
        """Submit a job that runs until `release`."""
        return self.submit("--env", f"HOLD={gate}", *flags, "./job.sh")

    def release(self, gate="go"):
        (self.scratch / gate).touch()

    def run(self, *words, code=0):
        """Run a job to its end, and return its log."""
        return self.ct("submit", "--wait", *words, code=code).stdout.partition("\n")[2]

    def sweep_file(self, trials, program="./job.sh"):
        text = f"method: grid\ncommand: [{program}, '${{args}}']\nparameters:\n  n: {{min: 0, max: {trials - 1}}}\n"
        return self.write("grid.yaml", text).name

    def sweep(self, trials, *flags):
        return self.ct("sweep", self.sweep_file(trials), *flags).stdout.split()[0]

    def jobs(self, *ids, code=0):
        return self.json("ps", *ids, code=code)["jobs"]

    def job(self, job_id):
        [job] = self.jobs(job_id)
        return job

    def states(self, *ids):
        return Counter(job["state"] for job in self.jobs(*ids))

    def reason(self, job_id, fragment):
        """Wait until a job gives this reason."""
        return until(lambda: next((job for job in self.jobs(job_id) if fragment in (job["reason"] or "")), None))

    def events(self, kind=None):
        rows = [line.split() for line in (self.scratch / "events").read_text().splitlines()]
        found = [Event(*row[:2], int(row[2]), *row[3:5], int(row[5])) for row in rows]
        return [event for event in found if kind in (None, event.kind)]

    def started(self, count=1):
        return until(lambda: len(starts := self.events("start")) >= count and starts)

    def ended(self, count):
        """Wait without calling ct, as with the laptop closed."""
        return until(lambda: len(ends := self.events("end")) >= count and ends)

    def most_at_once(self, key=lambda event: ["all"]):
        now, most = Counter(), 0
        for event in self.events():
            for place in key(event):
                now[place] += 1 if event.kind == "start" else -1
                most = max(most, now[place])
        return most

    def most_on_one_gpu(self):
        return self.most_at_once(lambda event: [(event.host, gpu) for gpu in event.gpus.split(",")])

    def assert_each_ran_once(self, count):
        starts = Counter((event.job, event.attempt) for event in self.events("start"))
        assert (len(starts), set(starts.values()), len(self.events("end"))) == (count, {1}, count)


class Site(Researcher):
    """One host, which is localhost or the lab's gpu1, behind the same methods."""

    def __init__(self, folder, lab):
        super().__init__(folder / "home", lab)
        self.host = lab["gpu1"] if lab else None
        self._own = []
        if lab:
            self.name, self.gpus, self.host_home = "gpu1", self.host.gpus, self.host.home()
            self.configure(hosts=["gpu1"], commands={"all": {"python3": PYTHON36} if PYTHON36 else {}})
        else:
            self.name, self.gpus, self.host_home = "localhost", Gpus(folder / "gpus"), self.home
            # The stand-in is named outright, so that a real nvidia-smi never takes its place.
            self.configure(commands={"all": {"nvidia-smi": str(self.gpus.bin / "nvidia-smi")}})
        self.state = self.host_home / ".local/state/clustertool"

    def write_on_host(self, name, text, mode=0o644):
        """`name` is relative to the host's project folder."""
        if self.host:
            self.host.write(f"project/{name}", text, mode=mode)
        else:
            self.write(name, text, mode)

    def on_host(self, script):
        """Run bash in the host's project folder."""
        if self.host:
            return self.host.run(f"mkdir -p project; cd project; {script}").stdout
        return subprocess.check_output(["bash", "-c", script], cwd=self.project, env=self.env, text=True)

    def colleague(self):
        """The pid of a process that ct did not start."""
        if self.host:
            return self.host.spawn("exec sleep 600", user="bob")
        self._own.append(subprocess.Popen(["sleep", "600"]))
        return self._own[-1].pid

    def proc(self, pid):
        return self.host.path(f"/proc/{pid}") if self.host else Path(f"/proc/{pid}")

    def is_alive(self, pid):
        try:
            return (self.proc(pid) / "stat").read_text().rpartition(")")[2].split()[0] != "Z"
        except OSError:
            return False

    def daemons(self, name):
        """The pids of this test's daemons. A fork bears its parent's name until it takes its own, and is left out."""
        return [pid for pid in self._named(name) if not self._is_child_of(name, pid)]

    def _is_child_of(self, name, pid):
        try:
            parent = self.proc((self.proc(pid) / "stat").read_text().rpartition(")")[2].split()[1])
            comm, words = (parent / "comm").read_text().strip(), (parent / "cmdline").read_text().split("\0")
            # A parent that starts afresh is named `exe` meanwhile, and the fork may have its own name by now.
            is_alike = comm == name or (comm == "exe" and (name.removeprefix("ct-") in words or words == [""]))
            return is_alike or (self.proc(pid) / "comm").read_text().strip() not in (name, "exe")
        except OSError:
            return not self.is_alive(pid)

    def _named(self, name):
        """On localhost, ours are those that name our state folder."""
        if self.host:
            return [process.pid for process in self.host.processes() if process.comm == name]
        found = []
        for folder in Path("/proc").glob("[0-9]*"):
            try:
                if (folder / "comm").read_text().strip() == name and bytes(self.state) in (
                    folder / "cmdline"
                ).read_bytes():
                    found.append(int(folder.name))
            except OSError:
                pass
        return found

    def kill(self, *pids, number=signal.SIGKILL):
        """For processes that this test started. All are stopped first, so none sees another die."""
        send = self.host.kill if self.host else os.kill
        for pid in pids if len(pids) > 1 else []:
            send(pid, signal.SIGSTOP)
        for pid in pids:
            send(pid, number)
        if number == signal.SIGKILL:
            until(lambda: not any(map(self.is_alive, pids)))

    def close(self):
        for process in self._own:
            process.kill()
            process.wait()
        if not self.host and list(self.state.glob("active/*")):
            self.gpus.recover()
            self.ct("stop", "--all", "--grace", "0", code=None, cwd=self.home)
        errors = self.state / "errors.log"
        assert not errors.exists() or errors.read_text() == ""


WANDB_SCRIPT = """import os, signal, sys, time, wandb
run = wandb.init(project=None if "WANDB_RUN_GROUP" in os.environ else "ignored", config={"x": 1})
print("arguments", sys.argv[1:], "config", dict(wandb.config))
os.system("./job.sh")
x = wandb.config["x"]
if "--restore" in sys.argv:
    wandb.log({"loss": float(open(sys.argv[-1]).read())})
    sys.exit()
for epoch in range(3):
    wandb.log({"loss": x - epoch, "val": {"size": epoch}})
run.summary["best"] = x
if os.environ.get("FATE"):
    os.makedirs(run.dir + "/checkpoint")
    open(run.dir + "/checkpoint/model 1.pt", "w").write(str(-x))
    print("saved")
    exec(os.environ["FATE"])
"""


def use_wandb(user, server_host):
    user.server = WandbServer(user.lab, server_host)
    user.server.key = "k3y" * 29
    user.env.update(user.server.env)
    user.configure(python=user.lab.python, wandb={"apikey": user.server.key, "project": "team/digits"})
    user.write("train.py", WANDB_SCRIPT)
    user.write(
        "s.yaml", "program: train.py\nMethod: Grid\nmetric: {name: loss}\nparameters: {x: {values: [10, 20, 30]}}"
    )
    return user


SUM_SCRIPT = """import os, sys, time, torch, torch.distributed as dist
def main(local=None):
    if local is None:
        dist.init_process_group("gloo")
    else:
        dist.init_process_group("gloo", rank=int(os.environ["NODE_RANK"]) + local, world_size=int(os.environ["NNODES"]))
    rank, total = dist.get_rank(), torch.tensor(int(os.environ.get("TERM_OF_SUM", 1)))
    exec(os.environ.get("FATE", ""))
    dist.all_reduce(total)
    print("sum", total.item(), flush=True)
    dist.destroy_process_group()  # Or gloo's threads now and then abort the exit.
if __name__ == "__main__":
    torch.multiprocessing.spawn(main, nprocs=1) if "spawn" in sys.argv else main()
"""


def use_torch(user):
    user.configure(python=user.lab.python if user.lab else sys.executable)
    user.write("sum.py", SUM_SCRIPT)
    return user
