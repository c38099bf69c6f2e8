"""Last values and curves follow from the same reports."""

import json
import math
import os
import random
import struct
import zlib

import pytest

from clustertool.host.job import metrics
from clustertool.host.search.history import finite

HISTORY, SUMMARY, OUTPUT = 2, 3, 4


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, data):
    return varint(number << 3 | 2) + varint(len(data)) + data


def run_file(rows):
    """As the client writes it, in blocks of 32 KiB."""
    data = b":W&B\xe1\xbe\x00"
    for kind, row in rows:
        items = (field(1, name.encode()) + field(16, json.dumps(value).encode()) for name, value in row.items())
        rest, is_first = field(kind, b"".join(field(1, item) for item in items)), True
        while rest:
            data += bytes(-len(data) % 32768 if -len(data) % 32768 < 7 else 0)
            room = 32768 - len(data) % 32768 - 7
            piece, rest = rest[:room], rest[room:]
            place = [[3, 4], [2, 1]][is_first][not rest]
            data += struct.pack("<IHB", zlib.crc32(bytes([place]) + piece), len(piece), place) + piece
            is_first = False
    return data


@pytest.fixture
def files(tmp_path):
    (tmp_path / "wandb" / "latest-run").mkdir(parents=True)
    return metrics.Files(str(tmp_path / "m"), str(tmp_path / "log"), str(tmp_path / "wandb"))


def paths(files):
    return files.metrics, os.path.join(files.wandb, "latest-run", "run-a.wandb"), files.log


def write(files, *contents):
    for path, data in zip(paths(files), contents):
        with open(path, "wb") as file:
            file.write(data)


def reports(chance):
    """The three files, and the values in the first that has any."""
    odd = [math.nan, math.inf, "0.25", "best", True, None, 10**400, 1.5e308]

    def values(others):
        count = chance.choice([0, 0, 1, 3, 20])
        return [chance.choice(others) if chance.random() < 0.3 else chance.uniform(-9, 9) for _ in range(count)]

    def row(value):
        return chance.choice([{"val.loss": value}, {"val": {"loss": value}, "step": 1}])

    written, logged, printed = values(odd), values(odd), values(odd[:2])
    noise = ["", "", "[1]\n", '{"val.loss": 7\n', json.dumps({"other": [0] * 2000}) + "\r\n"]
    lines = "\n".join(chance.choice(noise) + json.dumps(row(value)) for value in written)
    rows = [
        one for value in logged for one in [(OUTPUT, {"x": "y" * chance.choice([9, 40000])}), (HISTORY, row(value))]
    ]
    forms = ["val.loss={!r}", "\x1b[32mval.loss\x1b[0m: {!r}", "my_val.loss=7 val.loss = {!r}"]
    gaps = ["\n", "\r", " ", " " * chance.randrange(4060, 4100), " " * chance.randrange(1, 9000)]
    log = "".join(chance.choice(gaps) + chance.choice(forms).format(value) for value in printed)
    end = chance.choice(["", "\n"])
    return ((lines + end).encode(), run_file(rows), (log + end).encode()), written or logged or printed


@pytest.mark.parametrize("seed", range(4))
def test_a_curves_last_point_is_the_last_finite_value(files, monkeypatch, seed):
    monkeypatch.setattr(metrics, "_BLOCK", 4096)
    chance = random.Random(seed)
    for _ in range(100):
        contents, reported = reports(chance)
        growing = metrics.Curve(files, "val.loss")
        for share in [*sorted(chance.random() for _ in range(3)), 1]:
            write(files, *(data[: int(len(data) * share)] for data in contents))
            curve, last = growing.values(), metrics.last_in(files, "val.loss")
            assert curve == metrics.every_curve(files, "val.loss").get("val.loss", [])
            if finite(last.get("val.loss")) is not None:
                assert curve[-1] == finite(last["val.loss"])
        assert curve == [number for number in map(finite, reported) if number is not None]
        assert repr([last["val.loss"]] if last.keys() & {"val.loss"} else []) == repr(reported[-1:])


def test_a_summary_is_the_last_value_but_leaves_the_curve_alone(files):
    write(files, b'{"loss": 1, "_is_summary": true}\n', run_file([(SUMMARY, {"loss": 2})]), b"loss=4\nloss=3\n")
    assert (metrics.last_in(files, "loss"), metrics.Curve(files, "loss").values()) == ({"loss": 1}, [4, 3])


def test_hyperband_waits_for_the_end_of_a_line(files):
    write(files, b"", b"", b"loss=4\nloss=3")
    curve = metrics.Curve(files, "loss")
    assert (curve.values(), curve.values(only_whole_lines=True)) == ([4, 3], [4])


def test_a_run_that_came_with_the_project_is_not_the_jobs(files):
    write(files, b"", run_file([(HISTORY, {"loss": 2})]), b"loss=3\n")
    os.utime(paths(files)[1], (1, 1))
    files = files._replace(newer_than=files.metrics)
    assert (metrics.last_in(files, "loss"), metrics.Curve(files, "loss").values()) == ({"loss": 3}, [3])


def test_a_limit_reads_only_the_ends(files):
    write(files, b'{"a": 1}\n{"b": 2}\n', b"", b"loss=3\n" + b"chatter\n" * 9)
    assert metrics.last_in(files, "loss", limit=12) == {"b": 2}
