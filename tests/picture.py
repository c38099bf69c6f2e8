"""Draw docs/top.svg on the test cluster, as root: `python tests/picture.py`."""

import asyncio
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from verbs.test_top import dashboard

from bench import Researcher
from lab import Lab

TRAIN = """import json, os, random, sys, time
if "--batch-size=4096" in sys.argv:
    raise RuntimeError("CUDA out of memory. Tried to allocate 12.00 GiB")
random.seed(" ".join(sys.argv[1:]))
for epoch in range(1, 61):
    loss = round(0.22 + 2 * 0.92**epoch + random.uniform(0, 0.08), 4)
    print(f"epoch {epoch}  loss={loss:.4f}  accuracy={1 - loss / 3:.3f}")
    print(json.dumps({"loss": loss}), file=open(os.environ["CT_METRICS_FILE"], "a"))
time.sleep(0 if "--lr=0.1" in sys.argv else 600)
"""
SWEEP = """program: train.py
method: grid
metric: {name: loss}
parameters: {lr: {values: [0.1, 0.01, 0.001]}, width: {values: [64, 256]}}
"""


def set_the_scene(alice):
    alice.write("train.py", TRAIN)
    alice.lab["gpu3"].gpus.use(1, alice.lab["gpu3"].spawn("exec sleep 600", user="bob"), memory=31000)
    alice.run("-m", "gpu1", "-n", "big-batch", "python", "train.py", "--batch-size=4096", code=1)
    alice.ct("sweep", alice.write("lr-search.yaml", SWEEP), "-m", "gpu1,gpu2{0}")
    for name in ("baseline", "finetune"):
        alice.submit("-m", "gpu3", "-n", name, "python", "train.py", "--lr=0.01")
    alice.ct("wait", "lr-search", "--timeout", "5", code=124)
    for name, index, load in [("gpu1", 0, 97), ("gpu1", 1, 93), ("gpu2", 0, 99), ("gpu3", 0, 81)]:
        alice.lab[name].gpus.set(index, utilization=load, memory_used=200 * load)
    alice.lab["gpu3"].gpus.set(1, utilization=64)
    alice.lab["gpu4"].silence()


async def draw():
    async with dashboard(Path.cwd(), size=(112, 34)) as viewer:
        await viewer.sees("gpu4", "slow to answer")
        await viewer.press("home", "down", "down", "enter")
        await viewer.sees("lr=0.01 width=64")
        await viewer.press("down", "down", "down")
        await viewer.sees("epoch 60")
        await asyncio.sleep(3)
        picture = viewer.pilot.app.export_screenshot(simplify=True)
    # The picture must not fetch a font.
    picture = re.sub(r"@font-face \{.*?\}|<!--.*?-->", "", picture, flags=re.DOTALL)
    print(re.sub(r"\n\s+", "\n", picture.replace("Fira Code", '"DejaVu Sans Mono", Menlo, Consolas')), end="")


if __name__ == "__main__" and sys.argv[1:]:
    asyncio.run(draw())
elif __name__ == "__main__":
    with Lab(["gpu1", "gpu2", "gpu3", "gpu4"]) as lab, tempfile.TemporaryDirectory() as folder:
        alice = Researcher(Path(folder) / "alice", lab, hosts=[host.name for host in lab], ssh_timeout=60)
        set_the_scene(alice)
        argv = lab.laptop_argv([sys.executable, __file__, "on the laptop"], alice.project)
        (Path(__file__).parents[1] / "docs/top.svg").write_bytes(subprocess.check_output(argv, env=alice.env))
