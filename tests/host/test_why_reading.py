"""However a log is stored, and whatever surrounds the failure, the verdict is the same."""

import gzip
import json
import random

import pytest
from why_logs import CASES, OOM, STEPS, judge, raised, torchrun

from clustertool.host.system import heartbeat
from clustertool.host.why import reading

FAILURE = raised(OOM, 5) + torchrun((5, 1), first=4)
FORMS = {
    "colour": lambda text: text.replace("Error", "\x1b[1;31mError\x1b[0m").replace("\n", "\x1b[K\n").encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "utf-8 with a mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 with no mark": lambda text: text.encode("utf-16-be"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "gzip in two members": lambda text: gzip.compress(text[:50].encode()) + gzip.compress(text[50:].encode()),
    "gzip cut short": lambda text: gzip.compress(text.encode())[:-6],
    "gzip of utf-16": lambda text: gzip.compress(text.encode("utf-16")),
    "holes": lambda text: text.encode().replace(b"\n", b"\n" + b"\0" * 8, 1),
}
NOISE = [
    b"\xff\xfe\x80 caf\xe9\n",
    b"a1:5:6 [0] NCCL INFO NET/Plugin: libnccl-net.so: cannot open shared object file: No such file or directory\n",
    b"[W1 socket.cpp:1] [c10d] The server socket has failed to bind to [::]:1 (errno: 98 - Address already in use).\n",
    b"wandb: WARNING slow network\n",
    b"\n",
]


def brief(verdict):
    return verdict["cause"], verdict["rank"]


@pytest.mark.parametrize("form", FORMS)
def test_the_form_changes_nothing(form, tmp_path):
    for name in random.Random(form).sample(sorted(CASES), 15):
        logs = CASES[name][2:]
        verdict, expected = judge(tmp_path, *map(FORMS[form], logs)), judge(tmp_path, *logs)
        assert verdict == expected, name


def test_noise_between_lines_changes_nothing(tmp_path):
    chance = random.Random(1)
    for name, (cause, rank, *logs) in sorted(CASES.items()) * 2:
        lines = logs[0].encode().splitlines(True)
        for _ in range(2):
            lines.insert(chance.randrange(max(1, len(lines))), chance.choice(NOISE))
        if name not in ("rich", "torn"):  # Their messages run over two lines.
            assert brief(judge(tmp_path, b"\n" + b"".join(lines), *logs[1:])) == (cause, rank), (name, lines)


def test_ranks_may_interleave_in_any_way(tmp_path):
    chance = random.Random(2)
    for _ in range(30):
        ranks = [raised(OOM if rank == 2 else "RuntimeError: Broken pipe", rank).splitlines() for rank in range(4)]
        text = ""
        while any(ranks):
            text += chance.choice([lines for lines in ranks if lines]).pop(0) + chance.choice(["\n", "\n", ""])
        assert brief(judge(tmp_path, text)) == ("gpu-oom", 2)


def test_damaged_logs_raise_nothing(tmp_path):
    chance = random.Random(3)
    pool = "".join(log for _, case in sorted(CASES.items()) for log in case[2:]).encode()
    for _ in range(200):
        cuts = [chance.randrange(len(pool)) for _ in range(6)]
        junk = [b"", b"9" * 30, bytes(chance.randrange(256) for _ in range(5))]
        log = b"".join(pool[at : at + chance.randrange(500)] + chance.choice(junk) for at in cuts)
        log = chance.choice([b"", b"", b"", b"\x1f\x8b\x08", b"\xff\xfe"]) + log
        verdict = judge(tmp_path, log, facts=chance.choice([None, {"failed": True, "first": None, "gpus": None}]))
        assert len(verdict["summary"]) <= 120 and "\n" not in verdict["summary"] and json.dumps(verdict)


def test_a_progress_bar_is_one_line(tmp_path):
    bar = "".join(f"\r{done}%|#  | {done}/99 [2.0it/s]" for done in range(99))
    assert judge(tmp_path, f"start\n{bar}\n{raised(OOM)}")["evidence"][0]["line"] == 6


@pytest.mark.parametrize(
    "filler", [".", "error ", "warning: failed to read an image\n", "a1:5:6 [0] NCCL INFO rank 1\n"]
)
def test_a_failure_is_found_amid_much_else(filler, tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "BLOCK", 1 << 14)
    much = filler * (100_000 // len(filler))
    verdict = judge(tmp_path, much + FAILURE + much)
    assert brief(verdict) == ("gpu-oom", 5) and verdict["evidence"][0]["line"] == much.count("\n") + 4


def test_a_failure_inside_one_endless_line_is_found_and_shown_in_short(tmp_path):
    verdict = judge(tmp_path, "." * 2_200_000 + OOM + "." * 50_000)
    assert verdict["cause"] == "gpu-oom"
    assert "CUDA out of memory" in verdict["evidence"][0]["text"] and len(verdict["evidence"][0]["text"]) < 500


def test_no_cut_between_blocks_changes_the_verdict(tmp_path, monkeypatch):
    expected = judge(tmp_path, STEPS * 3 + FAILURE)
    for size in range(150, 400, 9):
        monkeypatch.setattr(reading, "BLOCK", size)
        assert judge(tmp_path, STEPS * 3 + FAILURE) == expected


def test_only_the_end_is_read_if_so_asked(tmp_path):
    verdict = judge(tmp_path, raised("KeyError: 1", 0) + STEPS * 50 + FAILURE, last_bytes=2000)
    assert brief(verdict) == ("gpu-oom", 5) and verdict["evidence"][0]["line"] is None


def test_long_reading_gives_signs_of_life(tmp_path, monkeypatch):
    beats = []
    monkeypatch.setattr(heartbeat, "beat", lambda: beats.append(1))
    monkeypatch.setattr(reading, "BLOCK", 1000)
    judge(tmp_path, STEPS * 100)
    assert len(beats) > 5
