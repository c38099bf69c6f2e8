"""Store what this version writes, as root: `python tests/stored/write.py NAME`. A stored folder is never written again.

Each NAME/SITE.tar.gz has a `state` folder, the laptop's `cache`, and ct's `answers.json` about them.
"""

import json
import sys
import tarfile
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from bench import Researcher
from lab import Lab, SlurmLab

TRAIN = """import os, sys
x = float(sys.argv[1].partition("=")[2])
for step in range(3):
    print(f"loss={x + 1 / (step + 1)}", flush=True)
open(os.environ["CT_OUTPUT_DIR"] + "/model", "w").write(str(x))
"""
SWEEP = "program: train.py\nmetric: {name: loss}\nmethod: %s\nrun_cap: 3\nparameters: {x: %s}\n"


def what_ends(user, *flags):
    user.write("new.py", "exit(1)")
    user.write("train.py", TRAIN)
    user.ct("sweep", user.write("grid.yaml", SWEEP % ("grid", "{values: [1, 2, 3]}")).name, "--wait", *flags)
    user.ct("sweep", user.write("random.yaml", SWEEP % ("random", "{min: 0.0, max: 1.0}")).name, "--wait", *flags)
    user.run("-n", "broken", "--retries", "1", *flags, "python3 -c 'import absent'", code=1)
    user.run("-n", "ranks", "-mgpu", "2", *flags, "echo rank $RANK")
    user.hold("-n", "stopped", "--stall", "1h", "--stop-on-nan", "--priority", "2", *flags)
    user.started()
    user.ct("stop", "stopped")
    user.ct("sweep", "-n", "grown", "--description", "mended", "--grid", "x=1e-1", *flags, "python3", "new.py")
    user.ct("wait", "grown", code=1)
    user.write("new.py", TRAIN)
    user.ct("retry", "grown", "--new-code", "-t", "9m", "--", "--more")
    user.ct("extend", "grown", "--grid", "x=2", "--wait")
    user.ct("fetch", "grid", user.home / "fetched")


def answers(user):
    names = ["grid", "random", "broken", "ranks", "stopped", "grown"]
    asked = [["ps", *names], ["results", "grid"], ["results", "random"], ["why", "broken"]]
    asked += [["results", "grown"], ["curves", "grown.2"], ["usage", "grid"], ["diff", "grown.1", "grid.1"]]
    logs = [["logs", "grid"], ["logs", "broken"], ["logs", "ranks", "--rank", "1"]]
    return [[words, user.json(*words)] for words in asked] + [[words, user.ct(*words).stdout] for words in logs]


def store(path, user, state, said):
    def plain(entry):
        entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
        source = sources[entry.name.partition("/")[0]] / entry.name.partition("/")[2]
        entry.pax_headers["mtime"] = "{}.{:09}".format(
            *divmod(source.lstat().st_mtime_ns, 10**9)
        )  # `clean` compares it.
        return None if "__pycache__" in entry.name else entry

    (user.home / "answers.json").write_text(json.dumps(said))
    sources = {"answers.json": user.home / "answers.json", "cache": user.home / ".cache/clustertool", "state": state}
    with tarfile.open(path, "x:gz") as archive:
        for name, source in sources.items():
            archive.add(source, name, filter=plain)


def on_ssh_host(home, path):
    with Lab() as lab:
        user = Researcher(home, lab, hosts=["gpu1"])
        what_ends(user)
        user.ct("copy")
        user.hold("-n", "running", "-g", "2")
        user.started(2)
        user.ct("sweep", "grid.yaml", "-n", "waiting", "-r", "1")
        store(path, user, lab["gpu1"].home() / ".local/state/clustertool", answers(user))


def on_slurm(home, path):
    with SlurmLab() as lab:
        user = Researcher(home, lab, slurm={"login": {"target_dir": "$SCRATCH", "template": "stanford"}})
        what_ends(user, "-s")
        [state] = lab.scratch.glob("alice/**/folder.json")
        store(path, user, state.parent, answers(user))


if __name__ == "__main__":
    release = Path(__file__).with_name(sys.argv[1])
    release.mkdir()
    for name, write in {"ssh": on_ssh_host, "slurm": on_slurm}.items():
        with tempfile.TemporaryDirectory() as folder:
            write(Path(folder) / "alice", release / f"{name}.tar.gz")
