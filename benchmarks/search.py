"""Measure sweeps beside W&B's tools: `python benchmarks/search.py [agents] [bayes] [hyperband]`.

`agents` needs root, for the test cluster. docs/performance.md explains the method.
"""

import math
import os
import statistics
import sys
import tempfile
import warnings
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"

import numpy
from run import choose, report, seconds

from bench import Researcher, until, use_wandb
from clustertool.host.job import sampler
from clustertool.host.state import space
from lab import Lab

SEEDS, TRIALS, AT_ONCE = 20, 60, 4
WEIGHTS = [1, 1.2, 3, 3.2]
WIDTHS = [[10, 3, 17, 3.5, 1.7, 8], [0.05, 10, 17, 0.1, 8, 14], [3, 3.5, 1.7, 10, 17, 8], [17, 8, 0.05, 10, 0.1, 14]]
CENTRES = [
    [1312, 1696, 5569, 124, 8283, 5886],
    [2329, 4135, 8307, 3736, 1004, 9991],
    [2348, 1451, 3522, 2883, 3047, 6650],
    [4047, 8828, 8732, 5743, 1091, 381],
]


def branin(x, y):
    return (
        (y - 5.1 / (4 * math.pi**2) * x**2 + 5 / math.pi * x - 6) ** 2 + 10 * (1 - 1 / (8 * math.pi)) * math.cos(x) + 10
    )


def hartmann(*xs):
    return -float(WEIGHTS @ numpy.exp(-(WIDTHS * (xs - numpy.array(CENTRES) / 1e4) ** 2).sum(axis=1)))


def rosenbrock(x, y):
    return 100 * (y - x**2) ** 2 + (1 - x) ** 2


FUNCTIONS = {branin: [(-5, 10), (0, 15)], hartmann: [(0, 1)] * 6, rosenbrock: [(-2, 2)] * 2}


def ours(function, bounds, seed, kind):
    """When a trial is drawn, the three before it still run."""
    laws = [{"path": [f"x{at}"], "law": "uniform", "min": low, "max": high} for at, (low, high) in enumerate(bounds)]
    search, done = {"seed": seed, "parameters": laws}, []
    for job in range(1, TRIALS + 1):
        known = [
            [point, loss if at < job - AT_ONCE else None, at >= job - AT_ONCE] for at, (point, loss) in enumerate(done)
        ]
        is_informed = kind != "random" and sampler.is_ready(known, TRIALS)
        point = sampler.suggest(search, job, known, kind == "gp") if is_informed else space.random_point(search, job)
        done.append((point, function(*space.at_point(search, point).values())))
    return min(loss for _, loss in done)


def theirs(function, bounds, seed, _):
    import sweeps

    numpy.random.seed(seed)
    laws = {f"x{at}": {"min": float(low), "max": float(high)} for at, (low, high) in enumerate(bounds)}
    config, runs, losses = {"method": "bayes", "metric": {"name": "loss"}, "parameters": laws}, [], []
    for job in range(TRIALS):
        if job >= AT_ONCE:
            ended = runs[job - AT_ONCE]
            ended.state, ended.summary_metrics = sweeps.RunState.finished, {"loss": losses[job - AT_ONCE]}
        runs.append(sweeps.next_run(config, runs))
        runs[-1].state = sweeps.RunState.running
        losses.append(function(*(runs[-1].config[name]["value"] for name in laws)))
    return min(losses)


def bayes():
    warnings.simplefilter("ignore")
    for function, bounds in FUNCTIONS.items():
        kinds = {"random": ours, "tpe": ours, "gp": ours, "sweeps": theirs}
        best = {kind: [run(function, bounds, seed, kind) for seed in range(SEEDS)] for kind, run in kinds.items()}
        print(
            f"{function.__name__:<12}",
            *(f"{kind} {statistics.median(one):.4g} " for kind, one in best.items()),
            flush=True,
        )


def agents():
    with Lab(["gpu1", "gpu2"], gpus=4) as lab, tempfile.TemporaryDirectory() as folder:
        alice = use_wandb(Researcher(Path(folder) / "alice", lab, hosts=["gpu1"]), "gpu2")
        alice.write("nap.py", "import time; time.sleep(1)")
        text = alice.write("s.yaml", "program: nap.py\nmethod: grid\nparameters: {n: {min: 1, max: 48}}").read_text()
        alice.ct("copy")
        with_ct = seconds(lambda: alice.ct("sweep", "s.yaml", "--wait"))
        variables = {**alice.server.env, "WANDB_API_KEY": alice.server.key, "PATH": f"{Path(lab.python).parent}:$PATH"}
        agent = " ".join(f"{name}={value}" for name, value in variables.items())
        agent += f" wandb agent alice/project/{alice.server.add_sweep(text)}"
        plain = seconds(lambda: lab["gpu1"].run(f"cd project; for gpu in 0 1 2 3; do {agent} & done; wait"))
        assert len(alice.server.runs()) == 48
        report(
            "48 trials on 4 GPUs: ct sweep / four wandb agents",
            with_ct / plain,
            1 / 4,
            f"{with_ct:.1f} / {plain:.1f} s",
        )


def hyperband():
    example = Path(__file__).parents[1] / "examples/digits"
    pruned = (example / "hyperband.yaml").read_text()
    full = pruned[: pruned.index("early_terminate")] + pruned[pruned.index("parameters") :]
    with tempfile.TemporaryDirectory() as folder:
        alice = Researcher(Path(folder) / "alice", None, python=sys.executable)
        alice.write("train.py", (example / "train.py").read_text())
        for seed in range(3):
            found = []
            for text in (pruned, full):
                sweep = alice.ct("sweep", alice.write("s.yaml", text), "-g", "0", "--seed", seed).stdout.strip()
                until(lambda sweep=sweep: alice.ct("wait", sweep, "--timeout", "60", code=None).returncode != 124, 900)
                best = alice.json("results", sweep)["trials"][0]["metrics"]["accuracy"]
                found.append((best, alice.ct("logs", sweep).stdout.count("epoch ")))
            (best, epochs), (full_best, all_epochs) = found
            report(f"seed {seed}: points of accuracy lost", 100 * (full_best - best), 1, f"{best:.4f}, {full_best:.4f}")
            report(f"seed {seed}: share of the epochs", epochs / all_epochs, 0.5, f"{epochs} / {all_epochs}")


if __name__ == "__main__":
    for measure in choose(agents, bayes, hyperband):
        measure()
