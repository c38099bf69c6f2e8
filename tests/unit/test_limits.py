"""Input that is too large to read quickly."""

import json

import pytest

from clustertool import Cluster, UsageError
from clustertool.config.load import load
from clustertool.sweep import file

HEAD = "program: p\nmethod: grid\nparameters:\n  x:\n    values: "


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)


def refusal(read, *arguments):
    with pytest.raises(UsageError) as caught:
        read(*arguments)
    assert "\n" not in str(caught.value) and len(str(caught.value)) < 300
    return str(caught.value)


LARGE = {
    "a million values": (lambda: str(list(range(10**6))), "limit of 1,000 kB. Give a long list as `min` and `max`"),
    # The parser would complain of the end, if it came so far.
    "many short values": (lambda: "[" + "1," * 400_000 + "}", "it passes the limit of 120,000 keys"),
    "a long text, aliased": (lambda: f"[&a {'x' * 2000}{', *a' * 600}]", "1,000 kB, once its aliases are expanded"),
    "a list, aliased": (lambda: f"[&a {[0] * 400}{', *a' * 400}]", "120,000 keys and values, once its aliases"),
    "brackets": (lambda: "[" * 500_000, "past 40 levels"),
    "aliases in a chain": (lambda: "[&0 [], " + ", ".join(f"&{n + 1} [*{n}]" for n in range(99)) + "]", "40 levels"),
}


@pytest.mark.parametrize("case", LARGE)
def test_a_sweep_file_is_refused_by_the_limit_that_it_passes(tmp_path, case):
    values, message = LARGE[case]
    (tmp_path / "s.yaml").write_text(HEAD + values())
    assert message in refusal(file.read, "s.yaml")


def test_a_sweep_file_with_a_long_list_is_read(tmp_path):
    (tmp_path / "s.yaml").write_text(HEAD + str(list(range(30_000))))
    assert file.read("s.yaml").total == 30_000


def test_a_dict_in_the_place_of_a_sweep_file_is_refused_without_being_printed():
    sweep = {"method": "grid", "parameters": {"x": {"values": list(range(10**6))}}}
    with Cluster() as cluster:
        assert "must be the path of a sweep file" in refusal(cluster.sweep, sweep)


@pytest.mark.parametrize(("count", "limit"), [(600_000, "200 kB"), (4_998, "5,000 values")])
def test_a_config_is_refused_by_the_limit_that_it_passes(tmp_path, count, limit):
    (tmp_path / "cluster.json").write_text(json.dumps({"sync": {"exclude": [f"run{n}" for n in range(count)]}}))
    message = refusal(load, ".")
    assert message.startswith("cluster.json") and f"limit of {limit}" in message and "*.ckpt" in message


def test_a_config_at_the_limit_is_read(tmp_path):
    (tmp_path / "cluster.json").write_text(json.dumps({"sync": {"exclude": [f"run{n}" for n in range(4_997)]}}))
    assert load(".").sync.exclude[-1] == "run4996"


def test_a_config_of_stray_hosts_gets_only_the_first_warnings(tmp_path):
    config = {"hosts": [f"gpu{n}" for n in range(100)], "envs": {f"node{n}": "" for n in range(100)}}
    (tmp_path / "cluster.json").write_text(json.dumps(config))
    assert len(load(".").warnings) == 10
