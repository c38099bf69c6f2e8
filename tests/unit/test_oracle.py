"""The sweep language beside W&B's own `sweeps` package."""

import json
import random
import statistics

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from clustertool.errors import FileError
from clustertool.host.job import hyperband, sampler
from clustertool.host.state import space, trial
from clustertool.sweep import file

pytestmark = pytest.mark.filterwarnings("ignore")

LAWS = [
    {"min": 1, "max": 5},
    {"min": -1.0, "max": 5.0},
    {"values": [7, 5, 6]},
    {"values": [1, 2, 3], "probabilities": [0.7, 0.1, 0.2]},
    *({"distribution": name, "min": -3, "max": 1} for name in ("log_uniform", "uniform", "int_uniform")),
    *({"distribution": name, "min": 1e-4, "max": 3} for name in ("log_uniform_values", "inv_log_uniform_values")),
    {"distribution": "inv_log_uniform", "min": -3, "max": 1},
    *({"distribution": name, "mu": 1, "sigma": 2} for name in ("normal", "log_normal", "q_normal", "q_log_normal")),
    *({"distribution": "beta", "a": a, "b": b} for a, b in [(1, 1), (0.3, 0.5), (2, 5), (300, 40)]),
    {"distribution": "q_beta", "a": 2, "b": 2, "q": 0.25},
    *(
        {"distribution": f"q_{name}", "min": 1, "max": 6, "q": 2}
        for name in ("uniform", "log_uniform", "log_uniform_values")
    ),
]


@pytest.fixture
def read(tmp_path):
    def read(reader=file.read, **keys):
        config = {"program": "p.py", "method": "random", "run_cap": 5, "parameters": {"x": {"value": 1}}, **keys}
        (tmp_path / "s.yaml").write_text(json.dumps({key: one for key, one in config.items() if one}, indent=1))
        return reader(str(tmp_path / "s.yaml"))

    return read


@pytest.fixture
def sweeps():
    return pytest.importorskip("sweeps")


@pytest.mark.parametrize("law", LAWS, ids=str)
def test_each_distribution_has_the_oracles_quantiles(read, law):
    search = read(parameters={"x": law}).space
    theirs = pytest.importorskip("sweeps.params").HyperParameter("x", dict(law))
    shares = [(place + 0.43) / 23 for place in range(23)]
    ours = [space.at_point(search, [space._place(search["parameters"][0], u)])["x"] for u in shares]
    # The oracle's quantiles of inv_log_uniform rise where ours fall.
    shares = [1 - u for u in shares] if law.get("distribution") == "inv_log_uniform" else shares
    assert ours == pytest.approx([theirs.ppf(u) for u in shares], rel=1e-6)


def test_a_grid_has_the_oracles_order(read, sweeps):
    parameters = {
        "b": {"values": [3, 1, 1.0, True]},
        "a": {
            "parameters": {"z": {"min": 1, "max": 2}, "y": {"distribution": "q_uniform", "min": 1, "max": 7, "q": 2}}
        },
        "c.d": {"value": [1]},
    }
    spec = read(method="grid", run_cap=None, parameters=parameters)
    runs = sweeps.next_runs({"method": "grid", "parameters": parameters}, [], n=100)
    theirs = [{name: one["value"] for name, one in run.config.items()} for run in runs if run]
    assert [space.values(spec.space, number + 1) for number in range(spec.total)] == theirs and spec.total == 18


@pytest.mark.parametrize("seed", range(12))
def test_hyperband_stops_the_trials_that_the_oracle_does(read, sweeps, seed):
    chance = random.Random(seed)
    rule = chance.choice(
        [{"min_iter": 1}, {"min_iter": 3, "eta": 2}, {"max_iter": 27, "s": 2}, {"min_iter": 2, "eta": 1.5}]
    )
    rule = {"type": "hyperband", **rule, **chance.choice([{}, {"strict": False}])}
    curves = [
        [round(level + chance.random(), 1) for _ in range(chance.randrange(15))] for level in [0, 0.3, 0.6, 2] * 5
    ]
    runs = [
        sweeps.SweepRun(name=str(at), state="running", history=[{"m": one} for one in curve])
        for at, curve in enumerate(curves)
    ]
    config = {"method": "grid", "metric": {"name": "m"}, "early_terminate": rule, "parameters": {"x": {"value": 1}}}
    ours = read(**config).metric["hyperband"]

    def at_rung(rung):
        return [curve[rung - 1] for curve in curves if len(curve) >= rung]

    stopped = [str(at) for at, curve in enumerate(curves) if hyperband.behind_at(ours, curve, at_rung)]
    assert stopped == [run.name for run in sweeps.stop_runs(config, runs)] != []


def test_the_server_gets_a_file_that_the_oracle_accepts_however_it_was_typed(read, sweeps):
    parameters = {"a": {"Min": 1, "MAX": "1e1"}, "o": {"Parameters": {"b": {"Distribution": "Normal", "mu": 2}}}}
    typed = {"method": "Bayes", "metric": {"Name": "m", "goal": "Maximize", "impute": "best"}, "parameters": parameters}
    config = read(
        lambda path: file.for_server(path, print), **typed, early_terminate={"Type": "Hyperband", "min_iter": 2}
    )
    assert (config.pop("size"), config.pop("stem")) == (
        5,
        "s",
    ) and sweeps.config.schema_violations_from_proposed_config(config) == []
    assert config["parameters"]["a"] == {"min": 1, "max": 10.0, "distribution": "uniform"}
    assert config["metric"] == {"name": "m", "goal": "maximize", "impute": "best"}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"method": "bayes"}, "line 3: `method: bayes` needs a metric"),
        ({"early_terminate": {"type": "hyperband", "min_iter": 1}}, "`early_terminate` needs a metric"),
        ({"metric": {"name": "m", "target": "low"}}, "`target` must be a number"),
        ({"metric": {"name": "m"}, "early_terminate": {"type": "hyperband", "max_iter": 9}}, "both `max_iter` and `s`"),
        ({"metric": {"name": "m"}, "early_terminate": {"type": "hyperband", "min_iter": 1, "eta": 1}}, "above 1"),
        ({"metric": {"name": "m"}, "early_terminate": {"type": "hyperband", "max_iter": 2, "s": 1}}, "no point"),
        ({"metric": {"name": "m"}, "early_terminate": {"type": "median", "min_iter": 2}}, "hyperband"),
    ],
)
def test_a_rule_that_cannot_work_names_its_line(read, keys, message):
    with pytest.raises(FileError, match=r"line \d+") as caught:
        read(**keys)
    assert message in str(caught.value)


def test_the_sampler_learns_in_spite_of_diverged_and_failed_trials(read):
    laws = {"x": {"min": -5.0, "max": 5.0}, "k": {"values": ["a", "b", "never"], "probabilities": [0.5, 0.5, 0]}}
    search, trials, drawn = read(parameters=laws | {"n": {"value": 1}}).space | {"seed": 0}, [], []
    for job in range(1, 61):
        is_ready = sampler.is_ready(trials, 60)
        point = sampler.suggest(search, job, trials, use_gp=False) if is_ready else space.random_point(search, job)
        drawn.append(space.at_point(search, point))
        x = drawn[-1]["x"]
        trials.append([point, None if x > 4 else 1e30 if x < -4 else (x - 1) ** 2 + (drawn[-1]["k"] == "b"), False])
    assert statistics.median(abs(one["x"] - 1) for one in drawn[30:]) < 1 and {one["k"] for one in drawn} == {"a", "b"}


SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()


@given(st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=8))
def test_values_reach_the_wandb_clients_yaml_reader_unchanged(value):
    assert repr(yaml.safe_load(trial.as_yaml(value))) == repr(value)
