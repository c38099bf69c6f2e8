"""The Python API, as its manual shows it."""

import json
import re
import subprocess
from pathlib import Path

import numpy
import pytest

import clustertool
from clustertool.queue.options import Options

MANUAL = (Path(__file__).parents[2] / "docs/api.md").read_text()


def test_the_manuals_examples_run(alice):
    alice.configure(hosts=["gpu1", "gpu2"])
    alice.write("train.py", "import sys; print('accuracy=%s' % len(sys.argv[-1]))")
    parameters = "{lr: {value: 0.1}, width: {values: [8, 32, 128]}}"
    alice.write(
        "sweep.yaml",
        f"program: train.py\nmethod: grid\nmetric: {{name: accuracy, goal: maximize}}\nparameters: {parameters}",
    )
    code = "\n".join(re.findall(r"(?s)```python\n(.*?)```", MANUAL))
    said = subprocess.check_output(
        alice.lab.laptop_argv([alice.lab.python, "-c", code], alice.project), env=alice.env, text=True
    )
    assert said.split() == (
        [
            "accuracy=10",
            "accuracy",
            "lr",
            "width",
            "0",
            "10.0",
            "0.1",
            "32",
            "1",
            "9.0",
            "0.1",
            "8",
            "gpu1",
            "0",
            "train.py",
            "gpu2",
            "0",
            "train.py",
            "['stopped']",
        ]
    )
    assert [key for key in Options.__annotations__ if f"`{key}`" not in MANUAL] == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gpu": 2}, 'Did you mean "gpus"?'),
        ({"gpus": "2"}, "gpus must be a whole number"),
        ({"time_limit": "2h"}, "a number of seconds"),
        ({"env": {"A B": 1}}, "letters, digits"),
        ({"pack": 2}, "are for Slurm"),
        ({"gpu_types": 3}, "a list of names"),
        ({"force_gpus": "no"}, "True or False"),
        ({"signal": ("USR1", "x")}, '("USR1", 120)'),
        ({"signal": "USR1"}, '("USR1", 120)'),
    ],
)
def test_a_wrong_option_is_a_usage_error(tmp_path, monkeypatch, options, message):
    monkeypatch.setenv("HOME", str(tmp_path))
    with pytest.raises(clustertool.Error, match=re.escape(message)) as caught:
        clustertool.Cluster(tmp_path).submit("true", **options)
    assert isinstance(caught.value, clustertool.UsageError)


def test_numbers_from_a_dataframe_are_numbers(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    spec = clustertool.Cluster(tmp_path).plan_job("true", {"count": numpy.int64(2), "time_limit": numpy.float32(90)})
    assert json.dumps([spec.time_limit, spec.total]) == "[90.0, 2]"


@pytest.mark.parametrize(
    "call",
    [
        "Cluster(hosts=['gpu1'])",
        "Cluster('~/absent')",
        "Cluster().run(['echo'])",
        "Cluster().wait('a', timeout='1m')",
        "Cluster().wait(['a', 'b'])",
        "Cluster().sweep({})",
        "Cluster().logs('a', tail='all')",
        "Cluster().logs('a', tail=-1)",
        "Cluster().submit('true', after=3)",
    ],
)
def test_a_wrong_argument_is_a_usage_error(tmp_path, monkeypatch, call):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    with pytest.raises(clustertool.UsageError, match=f"must be|no folder {tmp_path}/absent"):
        eval(call, {"Cluster": clustertool.Cluster})
