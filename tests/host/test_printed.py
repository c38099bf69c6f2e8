"""What counts as a metric in a job's output, and at which step."""

import json
import math
import random

import pytest

from clustertool.host.job import metrics
from clustertool.host.metrics import log, names

TRACEBACK = """Traceback (most recent call last):
  File "/home/ada/train.py", line 88, in <module>
    loss = 5
           ^
  File "/home/ada/net.py", line 12, in forward
    return dropout(x, p=0.5)
KeyError: 3
"""


@pytest.fixture
def read(tmp_path):
    def read(text, wanted=None):
        """The last values and the series, once the quick way to the former has agreed with the full one."""
        (tmp_path / "log").write_bytes(text.encode())
        files = metrics.Files("", str(tmp_path / "log"))
        found, last = metrics.progress([metrics.Reader(files, wanted, 10**4)], None, 10**4), metrics.last(files, wanted)
        assert repr(sorted(found["last"].items())) == repr(sorted(last.values.items()))
        assert not last.warnings and not found["warnings"]
        return found["last"], found["series"]

    return read


@pytest.mark.parametrize(
    "text, values",
    [
        ("epoch=3 loss=0.25, val/acc: 91.5% | lr = 3e-4", {"epoch": 3, "loss": 0.25, "val/acc": 91.5, "lr": 3e-4}),
        ("{'loss': 0.5, 'grad_norm': '1.5', 'eval loss': '2e-05'}", {"loss": 0.5, "grad_norm": 1.5, "eval loss": 2e-5}),
        ('{"a": 1, "b": {"c": "2.5"}, "d": "text", "e": true, "f": [1], "time": 1.7e9}', {"a": 1, "b.c": 2.5}),
        ('12:00:01 INFO {"loss":1,"acc":0.5}', {"loss": 1, "acc": 0.5}),
        ("9/9 [======] - 1s 2ms/step - loss: 0.3 - val_accuracy: 0.9", {"loss": 0.3, "val_accuracy": 0.9}),
        ("\x1b[1m9/9\x1b[0m \x1b[32m━━━━\x1b[0m \x1b[1m1s\x1b[0m 2ms/step - loss: 1.2e-04", {"loss": 1.2e-4}),
        ("Training: 50%|██  | 5/10 [00:01<00:01, 4.2it/s, v_num=0, loss=0.31]", {"loss": 0.31}),
        ("step:7 loss:0.5 correct:91", {"step": 7, "loss": 0.5, "correct": 91}),
        ("Epoch: 3/10 Acc@1: 91/100 top5=0.99 F1: .5", {"Epoch": 3, "Acc@1": 0.91, "top5": 0.99, "F1": 0.5}),
        ("loss=tensor(0.75, device='cuda:0') auc=np.float64(0.5) 损失=2", {"loss": 0.75, "auc": 0.5, "损失": 2}),
        ("mem: 3.5GB psnr=30.1dB speed=512img/s", {"mem": 3.5, "psnr": 30.1, "speed": 512}),
        ("Test accuracy: 0.9", {"accuracy": 0.9}),
        ("train Loss: 1 Acc: 2\nval Loss: 3 Acc: 4", {"train Loss": 1, "train Acc": 2, "val Loss": 3, "val Acc": 4}),
        ("loss=1\nbest loss: 2 Top-1 acc: 3 Top-5 acc: 4", {"loss": 1, "best loss": 2, "Top-1 acc": 3, "Top-5 acc": 4}),
        ("m1=1\nm2=2\nm1=3\n\x1b[32mm3\x1b[0m=4\n\x1b[32mm4\x1b[0m=5\n", {"m1": 3, "m2": 2, "m3": 4, "m4": 5}),
        ("mAP@0.5: .61 mAP@0.5:0.95: .4", {"mAP@0.5": 0.61, "mAP@0.5:0.95": 0.4}),
        (
            "D loss: 1 G loss: 2\nINFO mean reward=3\nmax reward=4",
            {"D loss": 1, "G loss": 2, "mean reward": 3, "max reward": 4},
        ),
        ("step 9: train loss 1.1, val loss 1.2\nthe acc 0.5 is poor", {"train loss": 1.1, "val loss": 1.2}),
        ('{"loss": 1, "split": "val"}\nloss=2 split=train', {"val loss": 1, "train loss": 2}),
        ("loss=1\n50%|█| 5/10 [00:01, loss=0.31]", {"loss": 1, "bar loss": 0.31}),
        ("loss=0.25 ms/step=12 time=1,234 ms", {"loss": 0.25, "ms/step": 12}),
        ("\ufeffloss=1\r\n\r\nacc=2\r\n", {"loss": 1, "acc": 2}),
        (f"loss=1\n{TRACEBACK}acc=2", {"loss": 1, "acc": 2}),
    ],
)
def test_every_printed_pair_is_a_metric(read, text, values):
    assert read(text)[0] == values


@pytest.mark.parametrize(
    "text",
    [
        "time: 12:30:45 started=2024-01-05 at: 2024-01-05T12:30:45 date: 01/05/2024 elapsed=0:00:05 ETA: 3s",
        "took: 12.5s, wait=3 ms, timestamp=1700000000 time=1700000000.5",
        "saved to /runs/lr=0.1/seed=3 and ckpt/epoch=1-step=4.ckpt and model-val_loss=0.32.pt and ./a=1",
        "http://localhost:6006/?run=3&x=2 tcp://10.0.0.1:29500 master=10.0.0.1 node1:2222 on cuda:0 port=8080",
        "<Net object at: 0x7f3a2c> commit: 3fa9c1 version=2.1.0 size=3x224 id: 550e8400-e29b",
        "[train.py:42] INFO: 5 files, pid=12, LOCAL_RANK: 0 - CUDA_VISIBLE_DEVICES=0",
        "python train.py --lr=0.1\nNamespace(lr=0.1, epochs=3)\n  (fc): Linear(in_features=3, out_features=2)",
        "[W311 10:00:00.1 socket.cpp:207] [c10d] No hostname. err=-3\nslurmstepd: error: oom-kill in StepId=7.0",
        "a.py:3: UserWarning: only workers=2\n  warn(text, stacklevel=2)",
        "Downloading: 1.2MB [00:00, 3MB/s]\nLoading weights: 100%|███| 4/4 [00:00<00:00]",
        TRACEBACK,
        TRACEBACK.replace("\n", "\r\n"),
        "".join("[rank0]: " + line for line in TRACEBACK.splitlines(True)),
    ],
)
def test_times_paths_addresses_and_tracebacks_are_none(read, text):
    assert read(text)[0] == {}


def test_a_traceback_is_none_wherever_a_block_ends(read, monkeypatch):
    monkeypatch.setattr(log, "BLOCK", 4096)
    for size in range(4096 - len(TRACEBACK), 4096, 7):
        assert read("." * size + "\n" + TRACEBACK + "." * size + "\n", "loss")[0] == {}


@pytest.mark.parametrize(
    "name, text",
    [
        ("loss", "final loss: 2"),
        ("Error (%)", "Error (%): 2"),
        ("time", "time: 2s"),
        ("loss", "loss=2 best loss=1"),
        ("acc", "Best acc: 2"),
        ("val loss", "step 1: val loss 2.0, train loss 3.0"),
        ("AP@.5", "AP@.5: 2 AP@.5:.95: 1"),
    ],
)
def test_the_sweeps_metric_counts_wherever_it_stands(read, name, text):
    assert next(iter(read(text, name)[0].items())) == (name, 2)


@pytest.mark.parametrize(
    "text, steps",
    [
        ("loss=3\nloss=2\nloss=1", [1, 2, 3]),
        ("step=10 loss=3\nstep=20 loss=2\nloss=1 step=40", [10, 20, 40]),
        ("loss=3\nepoch 1 step 10: loss=2\nepoch 1 step 20: loss=1", [0, 10, 20]),
        (
            "Epoch [1/2], Step [9/9], loss: 3\nEpoch [2/2], Step [4/9], loss: 2\nEpoch [2/2], Step [9/9], loss: 1",
            [1, 2, 2],
        ),
        ("{'loss': '3', 'epoch': '0.5'}\n{'loss': 2, 'epoch': 1.0}\n{'loss': 1, 'epoch': 1.5}", [0.5, 1, 1.5]),
        ("".join(f"Epoch {n}/9\n\r1/2 - loss: 9\b\b\r2/2 - loss: {8 - n}\n" for n in (5, 6, 7)), [5, 6, 7]),
        ("".join(f"\r 5%| | {n}/9 [00:01, loss={8 - n}]" for n in (5, 5, 6, 7, 7)), [5, 6, 7]),
        ("step=0\nloss=3\nloss=2\nloss=1", [1, 2, 3]),
    ],
)
def test_a_logged_step_or_epoch_is_the_x_axis(read, text, steps):
    assert read(text)[1]["loss"] == [list(point) for point in zip(steps, [3, 2, 1])]


@pytest.mark.parametrize("text", ["train loss: 3 val loss: 2", "loss=3\nbest loss=2", "loss=3\nG loss=2\n"])
def test_a_metric_that_has_several_forms_is_the_last_of_them_with_a_warning(tmp_path, text):
    (tmp_path / "log").write_text(text)
    files = metrics.Files("", str(tmp_path / "log"))
    last, (full, _) = metrics.last(files, "loss"), metrics.Reader(files, "loss", 1).read()
    assert last.values["loss"] == full["last"]["loss"] == 2
    assert last.warnings == full["warnings"] and "is the last printed of" in last.warnings[0]


def test_a_nan_keeps_its_place(read):
    last, series = read('step=1 a=1\nstep=2 a=nan\n{"step": 3, "a": NaN}\nstep=4 a=2\nstep=5 a=-inf')
    assert repr(series["a"]) == "[[1, 1.0], [2, nan], [3, nan], [4, 2.0], [5, -inf]]" and last["a"] == -math.inf


@pytest.mark.parametrize("seed", range(3))
def test_whatever_was_printed_is_read_back(read, monkeypatch, seed):
    monkeypatch.setattr(log, "BLOCK", 4096)
    chance, lines, series = random.Random(seed), [], {}
    forms = [
        lambda row: " ".join(f"{name}={value}" for name, value in row.items()),
        lambda row: "[12:00:01] " + " - ".join(f"{name}: {value}" for name, value in row.items()),
        lambda row: repr({name: str(value) for name, value in row.items()}),
        repr,
        json.dumps,
    ]
    for step in range(1500):
        chosen = chance.sample(["loss", "val/loss", "f1", "f2", "l1.norm", "l2.norm", f"rare{step % 50}"], 2)
        row = {name: round(chance.uniform(-9, 9), chance.choice([1, 1, 9])) for name in chosen}
        lines += [chance.choice(forms)({"step": step, **row}), *chance.choice([[], [], [TRACEBACK], ["at 12:30"]])]
        for name, value in {"step": step, **row}.items():
            series.setdefault(name, []).append([step, value])
    assert read(chance.choice(["\n", "\r\n"]).join(lines)) == ({name: series[name][-1][1] for name in series}, series)


def test_no_text_makes_it_fail(read):
    chance = random.Random(7)
    pieces = ["loss", "step", "epoch ", "val ", "=", ": ", "1", "0", ",", ".", "/", "e", "k", "_", "'", '{"', '"', "}"]
    pieces += ["nan", "-", " ", "\r", "\n", "\x1b[0m", "٣", "9" * 400, "tensor(", "\0"]
    for _ in range(300):
        read("".join(chance.choice(pieces) for _ in range(60)), chance.choice([None, "loss"]))


def test_endless_new_names_hit_a_limit_and_spare_the_others(tmp_path):
    flood = "".join(f"sample_{n}=1\n" for n in range(5000))
    (tmp_path / "log").write_text(f"early=1\n{flood}middle=2\n{flood}late=3\n")
    files = metrics.Files("", str(tmp_path / "log"))
    last, (full, _) = metrics.last(files, "sample_2500"), metrics.Reader(files, "sample_2500", 1).read()
    for values, warnings in [(last.values, last.warnings), (full["last"], full["warnings"])]:
        assert len(values) == 200 and {"early", "middle", "late", "sample_2500"} < set(values)
        assert warnings == [names.TOO_MANY]


def test_in_haste_it_says_that_names_may_be_missing_but_finds_the_sweeps(tmp_path, monkeypatch):
    monkeypatch.setattr(log, "BLOCK", 4096)
    monkeypatch.setattr(log, "_MOST_SCANNED", 5000)
    (tmp_path / "log").write_text("a=1 b=2\n" + "c=3\n" * 5000)
    found = metrics.last(metrics.Files("", str(tmp_path / "log")), "a")
    assert (found.values, found.has_all) == ({"a": 1, "c": 3}, False)


def test_a_long_curve_keeps_its_ends_its_extremes_and_its_first_nan(tmp_path):
    odd = {777: -5, 1235: math.nan}
    (tmp_path / "log").write_text("".join(f"step={n} a={odd.get(n, n)}\n" for n in range(1, 30001)))
    found = metrics.progress([metrics.Reader(metrics.Files("", str(tmp_path / "log")), None, 10)], ["a"], 10)
    [points] = found["series"].values()
    assert (len(points), points[0], points[-1], repr(points[1])) == (10, [1, 1], [30000, 30000], "[1235, nan]")
    assert (found["min"]["a"], found["max"]["a"]) == (-5, 30000)
