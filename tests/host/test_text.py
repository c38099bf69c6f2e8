"""Frames, metrics, command lines and draws."""

import io
import json
import math
import os
import random
import subprocess

import pytest

from clustertool.host.calls import outputs
from clustertool.host.job import command, metrics
from clustertool.host.metrics import log
from clustertool.host.state import space
from clustertool.host.system import wire


def test_frames_survive_noise_and_any_splitting():
    chance = random.Random(3)
    for _ in range(200):
        sent = [({"n": "é\n" * n}, b"mark 1 2\n" * chance.randrange(3)) for n in range(4)]
        stream = b"".join(b"Welcome\n\xff{}"[: chance.randrange(12)] + wire.pack(b"mark", *frame) for frame in sent)
        buffer, received = bytearray(), []
        while stream:
            cut = chance.randint(1, 30)
            buffer, stream = buffer + stream[:cut], stream[cut:]
            received += iter(lambda: wire.unpack(b"mark", buffer), None)  # noqa: B023
        assert received == sent


def test_a_call_that_is_cut_short_is_not_carried_out():
    whole = wire.pack(b"mark", {"call": "x"}, b"data")
    assert wire.receive(io.BytesIO(whole)) == ({"call": "x"}, b"data")
    assert {wire.receive(io.BytesIO(whole[:cut])) for cut in range(len(whole))} == {None}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("loss=0.25", 0.25),
        ("epoch 3 | loss: -1.5e-3, lr: 1", -1.5e-3),
        ("loss=1\rloss=.5\r", 0.5),
        ("{'loss': 2.0, 'eval_loss': 3.0}", 2.0),
        ('{"loss": "4"}', 4),
        ("loss=tensor(0.75, device='cuda:0')", 0.75),
        ("\x1b[32mloss\x1b[0m = \x1b[1m7\x1b[0m", 7),
        ("loss=1 val_loss=2 train/loss=3 val.loss=4 val-loss=5 losses=6", 1),
        ("loss=1. Done...loss=2.", 2),
        ("loss: 91/100 (91%)", 0.91),
        ("loss: 1/2.5", 1),
        ("loss=inf", math.inf),
        ("loss: information", None),
        ("the loss is 3", None),
    ],
)
def test_a_printed_metric_is_found(tmp_path, text, value):
    (tmp_path / "log").write_text(text)
    assert metrics.last(metrics.Files("", str(tmp_path / "log")), "loss").values.get("loss") == value


def test_the_last_value_is_found_wherever_a_block_ends(tmp_path, monkeypatch):
    monkeypatch.setattr(log, "BLOCK", 4096)
    chance = random.Random(4)
    for _ in range(400):
        filler = chance.choice([" ", "\n", "chatter\n"])
        tail = (filler * 9000)[: chance.choice([4096, 3584, 3072, 7168]) + chance.randint(-30, 10)]
        (tmp_path / "log").write_text("loss=1\n" + filler * 2000 + " loss=123.456 val_loss=9 " + tail)
        assert metrics.last(metrics.Files("", str(tmp_path / "log")), "loss").values.get("loss") == 123.456


def test_the_metrics_file_wins_and_its_bad_lines_are_skipped(tmp_path):
    (tmp_path / "log").write_text("val.loss=9")
    (tmp_path / "m").write_bytes(b'{"a": 1}\n[1]\n\xff\n{"val": {"loss": 2}, "curve": [1]}\r\n{"a": 3')
    assert metrics.last(metrics.Files(str(tmp_path / "m"), str(tmp_path / "log")), "val.loss").values == {
        "a": 1,
        "val.loss": 2,
    }


def test_tail_agrees_with_splitting_lines():
    chance = random.Random(5)
    for _ in range(300):
        data = b"".join(chance.choice([b"\n", b"x", b"y" * 40000]) for _ in range(chance.randrange(12)))
        count, lines = chance.randrange(5), io.BytesIO(data).readlines()
        start = outputs._start_of_tail(io.BytesIO(data), len(data), count)
        assert data[start:] == b"".join(lines[max(0, len(lines) - count) :])


@pytest.mark.parametrize(
    ("macro", "words"),
    [
        ("${args}", ["--t=True", "--f=False", "--l=[1, 'a']", "--o={'lr': 3e-05}"]),
        ("${args_no_equals}", ["--t", "True", "--f", "False", "--l", "[1, 'a']", "--o", "{'lr': 3e-05}"]),
        ("${args_no_boolean_flags}", ["--t", "--l=[1, 'a']", "--o={'lr': 3e-05}"]),
        ("${args_no_hyphens}", ["t=True", "f=False", "l=[1, 'a']", "o={'lr': 3e-05}"]),
        ("${args_append_hydra}", ["+t=True", "+f=False", "+l=[1, 'a']", "+o={'lr': 3e-05}"]),
        ("${args_override_hydra}", ["++t=True", "++f=False", "++l=[1, 'a']", "++o={'lr': 3e-05}"]),
        ("${args_json}", ['{"t": true, "f": false, "l": [1, "a"], "o": {"lr": 3e-05}}']),
    ],
)
def test_macros_expand_as_in_wandb(macro, words):
    params = {"t": True, "f": False, "l": [1, "a"], "o": {"lr": 3e-5}}
    assert command.words({"template": [macro], "program": None}, params, [], "") == words


def test_any_text_passes_through_bash_unchanged():
    chance = random.Random(6)
    words = ["".join(chance.choice(" '\"\\$`!(){}*~;#\n\ta") for _ in range(chance.randrange(8))) for _ in range(500)]
    what = {"template": ["${env}", "printf", "%s\\0", *words, "${args}"], "program": None}
    text = command.as_bash(what, {"k": "".join(words)}, [], "", {})
    output = os.fsdecode(subprocess.check_output(["bash", "-c", text]))
    assert output.split("\0")[:-1] == [*words, "--k=" + "".join(words)]


def test_every_python_draws_the_same_values():
    parameters = [
        {"path": ["n"], "range": [1, 1], "count": 1000},
        {"path": ["x"], "law": "uniform", "min": 0, "max": 1},
    ]
    assert space.values({"method": "random", "seed": 7, "parameters": parameters}, 3) == {
        "n": 44,
        "x": 0.41811758480954664,
    }


def test_the_sweeps_metric_outlasts_any_number_of_other_names_and_a_summary_is_no_report(tmp_path):
    rows = [{f"layer{n}": n for n in range(300)}, {"val": {"loss": 2}}, {"val.loss": 1, "_is_summary": True}]
    (tmp_path / "m").write_text("".join(json.dumps(row) + "\n" for row in rows) + '{"val.loss": 3')
    files = metrics.Files(str(tmp_path / "m"), str(tmp_path / "log")), "val.loss"
    found = metrics.last(*files).values
    assert (found["val.loss"], len(found), metrics.Curve(*files).values()) == (1, 200, [2])
