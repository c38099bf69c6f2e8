"""Last values and curves follow from the same reports."""

import json
import math
import os
import random
import struct
import zlib

import pytest

from clustertool.host.job import metrics
from clustertool.host.metrics import events, log, table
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
    (tmp_path / "work/wandb/latest-run").mkdir(parents=True)
    return metrics.Files(str(tmp_path / "m"), str(tmp_path / "log"), str(tmp_path))


def paths(files):
    return files.metrics, os.path.join(files.home, "work/wandb/latest-run", "run-a.wandb"), files.log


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
    text = "".join(chance.choice(gaps) + chance.choice(forms).format(value) for value in printed)
    end = chance.choice(["", "\n"])
    return ((lines + end).encode(), run_file(rows), (text + end).encode()), written or logged or printed


@pytest.mark.parametrize("seed", range(4))
def test_a_curves_last_point_is_the_last_finite_value(files, monkeypatch, seed):
    monkeypatch.setattr(log, "BLOCK", 4096)
    chance = random.Random(seed)
    for _ in range(30):
        contents, reported = reports(chance)
        growing, reader = metrics.Curve(files, "val.loss"), metrics.Reader(files, "val.loss", 100)
        for share in [*sorted(chance.random() for _ in range(3)), 1]:
            write(files, *(data[: int(len(data) * share)] for data in contents))
            curve, last = growing.values(), metrics.last(files, "val.loss").values
            points = metrics.progress([reader], None, 100)["series"].get("val.loss", [])
            assert curve == [value for _, value in points if math.isfinite(value)] or not curve
            if finite(last.get("val.loss")) is not None:
                assert curve[-1] == finite(last["val.loss"])
        assert curve == [one for one in map(finite, reported) if one is not None]
        assert repr([last["val.loss"]] if last.keys() & {"val.loss"} else []) == repr(reported[-1:])


def test_a_summary_is_the_last_value_but_leaves_the_curve_alone(files):
    write(files, b'{"loss": 1, "_is_summary": true}\n', run_file([(SUMMARY, {"loss": 2})]), b"loss=4\nloss=3\n")
    assert (metrics.last(files, "loss").values, metrics.Curve(files, "loss").values()) == ({"loss": 1}, [4, 3])


def test_hyperband_waits_for_the_end_of_a_line(files):
    write(files, b"", b"", b"loss=4\nloss=3")
    curve = metrics.Curve(files, "loss")
    assert (curve.values(), curve.values(only_whole_lines=True)) == ([4, 3], [4])


def test_a_run_that_came_with_the_project_is_not_the_jobs(files):
    write(files, b"", run_file([(HISTORY, {"loss": 2})]), b"loss=3\n")
    os.utime(paths(files)[1], (1, 1))
    files = files._replace(since=2)
    assert (metrics.last(files, "loss").values, metrics.Curve(files, "loss").values()) == ({"loss": 3}, [3])


def test_a_limit_reads_only_the_ends(files):
    write(files, b'{"a": 1}\n{"b": 2}\n', b"", b"loss=3\n" + b"chatter\n" * 9)
    assert metrics.last(files, "loss", limit=12).values == {"b": 2}


def event(step, tag, value):
    """A record as PyTorch writes it. tests/verbs/test_curves.py has the real writers."""
    item = field(1, tag.encode()) + (b"\x15" + struct.pack("<f", value) if isinstance(value, float) else value)
    body = b"\t" + struct.pack("<d", 1.7e9) + b"\x10" + varint(step) + field(5, field(1, item))
    length = struct.pack("<Q", len(body))
    return length + events._checksum(length) + body + events._checksum(body)


def put(files, name, data):
    path = os.path.join(files.home, name)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "wb") as file:
        file.write(data)


def read(files, reader=None):
    found = metrics.progress([reader or metrics.Reader(files, None, 10**4)], None, 10**4)
    assert found["last"] == metrics.last(files, None).values and not found["warnings"]
    return found["series"]


def test_a_half_written_event_file_gives_what_is_whole_in_it(files):
    records = [event(100 * n, "loss", n / 10) for n in range(6)]
    data, growing = b"".join(records), metrics.Reader(files, None, 10**4)
    for cut in range(len(data) + 1):
        for tail, reader in [(bytes(99), None), (b"", growing)]:  # A power cut leaves zeros.
            count = sum((data[:cut] + tail).startswith(b"".join(records[: n + 1])) for n in range(6))
            put(files, "work/runs/events.out.tfevents.1", data[:cut] + tail)
            assert read(files, reader).get("loss", []) == [[100 * n, n / 10] for n in range(count)]


def test_damage_in_an_event_file_costs_only_its_record(files):
    chance, records = random.Random(2), [event(n, "loss", float(n)) for n in range(1, 10)]
    for _ in range(200):
        victim = chance.randrange(9)
        broken = bytearray(records[victim])
        broken[chance.randrange(len(broken))] ^= chance.randrange(1, 256)
        put(files, "output/events.out.tfevents.1", b"".join([*records[:victim], broken, *records[victim + 1 :]]))
        assert read(files) == {"loss": [[n, n] for n in range(1, 10) if n != victim + 1]}


def test_pictures_are_passed_over_and_folders_set_namesakes_apart(files):
    picture = event(1, "sample", field(4, os.urandom(400_000)))
    tensor = field(8, b"\x08\x01" + field(2, b"") + field(4, struct.pack("<f", 0.7)))
    put(files, "work/logs/train/events.out.tfevents.1", event(1, "loss", 0.5) + picture + event(2, "lr", 0.1))
    put(files, "work/logs/validation/events.out.tfevents.2", event(1, "loss", tensor) + picture[:-9])
    assert read(files) == {"train/loss": [[1, 0.5]], "validation/loss": [[1, 0.7]], "lr": [[2, 0.1]]}
    assert metrics.last(files, None, limit=1000).values == {"lr": 0.1}


def test_an_explicit_report_beats_a_file_and_a_file_a_print_name_by_name(files):
    write(files, b'{"a": 1}\n', b"", b"a=4 b=4 c=4 d=4\n")
    put(files, "work/x/metrics.csv", b"epoch,a,b\n1,2,2\n")
    put(files, "work/y/events.out.tfevents.1", b"".join(event(1, name, 3.0) for name in "abc"))
    assert read(files) == {"a": [[1, 1]], "epoch": [[1, 1]], "b": [[1, 2]], "c": [[1, 3]], "d": [[1, 4]]}
    assert [metrics.Curve(files, name).values() for name in "abcd"] == [[1], [2], [3], [4]]


@pytest.mark.parametrize(
    "text",
    [
        "step,a,b\r\n0,1,\r\n0,,2\r\n5,3,0.",
        "\ufeffstep,a,b\r\n\r\n0,1,\r\n0,,2\r\n5,3,\r\n\r\n",
        '\n"step", a ,b\n0,"1",n/a\n0,,2\n1,2\n5,3,',
    ],
)
def test_a_table_gives_its_whole_rows(files, text):
    put(files, "work/metrics.csv", text.encode())
    assert read(files) == {"step": [[0, 0], [0, 0], [5, 5]], "a": [[0, 1], [5, 3]], "b": [[0, 2]]}


def test_a_table_that_gains_a_column_is_read_anew(files):
    reader, curve = metrics.Reader(files, None, 10**4), metrics.Curve(files, "b")
    put(files, "work/metrics.csv", b"b,step\r\n1,1\r\n")
    assert (read(files, reader)["b"], curve.values()) == ([[1, 1]], [1])
    put(files, "work/metrics.csv", b"a,b,step\r\n,1,1\r\n7,2,2\r\n")
    assert (read(files, reader)["b"], curve.values(True)) == ([[1, 1], [2, 2]], [1, 2])


def test_a_table_with_no_steps_is_remarked_and_does_not_beat_a_print(files):
    write(files, b"", b"", b"accuracy=0.9\n")
    put(files, "work/metrics.csv", b"class,accuracy\n1,0.5\n2,0.4\n")
    found = metrics.last(files, None)
    assert found.values == {"accuracy": 0.9} and "no comma-separated column `step`" in found.warnings[0]


def test_nothing_in_a_file_costs_the_other_metrics(files, monkeypatch):
    chance = random.Random(3)
    write(files, b"[" * 10**5 + b"\n", os.urandom(99), b"loss=1\n")
    os.mkfifo(os.path.join(files.home, "work/events.out.tfevents.0"))
    for _ in range(50):
        for name in ("metrics.csv", "events.out.tfevents.1"):
            put(files, f"work/{name}", b"step,a\n" + bytes(chance.choice(b'\0\0\r\n,"1a\xff') for _ in range(300)))
        assert metrics.last(files, None).values["loss"] == 1
    monkeypatch.setattr(table, "_rows", lambda *_: 1 / 0)
    put(files, "work/metrics.csv", b"step\n1\n")
    found = metrics.last(files, None)
    assert found.values == {"loss": 1} and "metrics.csv" in found.warnings[0] and not found.has_all
