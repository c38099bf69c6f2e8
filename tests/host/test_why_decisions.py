"""Which failure came first, whose it was, and what the supervisor's facts add."""

import pytest
from why_logs import CASES, CLOSED, OOM, STEPS, WAITED, judge, raised, torchrun

from clustertool.host.why.diagnosis import Source, diagnose, taken_port

TAKEN = "RuntimeError: The server socket has failed to listen. port: 29500, name: EADDRINUSE"


@pytest.mark.parametrize("name", CASES)
def test_cause_and_rank(name, tmp_path):
    cause, rank, *logs = CASES[name]
    for order in (logs, logs[::-1]):
        verdict = judge(tmp_path, *order)
        assert (verdict["cause"], verdict["rank"]) == (cause, rank)
        assert list(verdict) == ["cause", "rank", "host", "summary", "evidence", "fix"]


def test_the_verdict_names_the_host_the_size_and_the_lines(tmp_path):
    verdict = judge(tmp_path, STEPS + raised(OOM) + torchrun((5, 1), first=4, host="a2"))
    assert (verdict["host"], verdict["summary"]) == ("a2", "rank 5: out of GPU memory when asking for 1.50 GiB")
    assert [found["line"] for found in verdict["evidence"]] == [10, 11]


@pytest.mark.parametrize(
    "message, words",
    [
        ("ModuleNotFoundError: No module named 'cv2'", "pip install opencv-python"),
        ("KeyError: 1", "/home/ada/fit.py:7"),
        ("ValueError: Attempting to unscale FP16 gradients.", "keep the trained weights in float32"),
        ("CondaError: Run 'conda init' before 'conda activate'", "conda.sh"),
        ("RuntimeError: socketStartConnect: Connect to 172.17.0.9<5> failed", "Docker"),
        (
            "RuntimeError: The server socket has failed to bind to [::]:1234 (errno: 98 - Address already in use)",
            ":1234",
        ),
    ],
)
def test_the_fix_fits_the_log(message, words, tmp_path):
    assert words in judge(tmp_path, raised(message))["fix"]


def test_an_unknown_exception_in_a_package_names_that_and_the_users_last_line(tmp_path):
    inside = '  File "/v/site-packages/timm/layers/a.py", line 3, in forward\n    b()\nIndexError: 9'
    verdict = judge(tmp_path, raised(inside))
    assert (verdict["cause"], verdict["summary"]) == ("user-exception", "in timm: IndexError: 9")
    assert "inside timm" in verdict["fix"] and "/home/ada/fit.py:7" in verdict["fix"]


def died(rank, signal=None, **facts):
    first = {"rank": rank, "host": f"h{rank}", "exit_code": None if signal else 1, "signal": signal, "log": rank}
    return dict(facts, failed=True, ranks=2, first=first)


@pytest.mark.parametrize(
    "logs, facts, cause, rank",
    [
        ([raised(CLOSED), STEPS], died(1, 9, oom_kills=1), "host-oom", 1),
        ([raised(CLOSED), STEPS], died(1, 9, oom_kills=0, machine_oom_kills=3), "killed", 1),
        ([raised(CLOSED), STEPS], died(1, 11), "segfault", 1),
        ([raised(CLOSED), STEPS], died(1), "unknown", 1),
        (["[rank: 0] Received SIGTERM: 15\n", STEPS], died(1), "unknown", 1),
        ([raised("RuntimeError: DataLoader worker is killed by signal: Terminated"), STEPS], died(1), "unknown", 1),
        ([raised(CLOSED), raised(OOM)], died(0), "gpu-oom", 1),
        ([raised(CLOSED), STEPS], died(0), "peer-died", None),
        ([raised(WAITED), STEPS], died(0), "collective-timeout", 1),
        ([STEPS, raised(OOM)], died(1, oom_kills=1), "gpu-oom", 1),
        ([STEPS, "Training done\n"], {"failed": True}, "unknown", None),
        ([STEPS, STEPS], died(0, 15, ending="time-limit"), "time-limit", None),
        ([STEPS, raised(OOM)], died(0, 15, ending="time-limit"), "time-limit", 1),
        ([raised(CLOSED), STEPS], died(1, ending="node-failure"), "node-failure", 1),
        ([raised(CLOSED), STEPS], died(1, 9, ending="host-oom"), "host-oom", 1),
        ([raised(OOM), STEPS], died(0, ending="preempted"), "preempted", None),
        ([STEPS, STEPS], died(0, 15, ending="logout-cleanup"), "logout-cleanup", None),
        ([STEPS, STEPS], died(0, disk_free=0), "disk-full", 0),
        ([STEPS, STEPS], died(0, 7, shm_size=1 << 26), "shm-too-small", 0),
        ([raised("RuntimeError: CUDA unknown error"), ""], died(0, gpu_error="GPU is lost"), "gpu-hardware", 0),
    ],
)
def test_facts_settle_what_logs_cannot(logs, facts, cause, rank, tmp_path):
    verdict = judge(tmp_path, *logs, facts=facts, are_ranks=True)
    assert (verdict["cause"], verdict["rank"]) == (cause, rank)
    assert rank is None or verdict["host"] == f"h{rank}"


def test_a_users_own_torchrun_knows_the_ranks_better(tmp_path):
    verdict = judge(tmp_path, STEPS + torchrun((3, -9), stopped=[2], first=2), facts=died(0, oom_kills=1))
    assert (verdict["cause"], verdict["rank"]) == ("host-oom", 3)


def test_the_fix_fits_the_job(tmp_path):
    verdict = judge(tmp_path, STEPS, facts=died(0, 9, oom_kills=1, memory_limit=1 << 32, has_scheduler=True))
    assert "4 GiB" in verdict["fix"] and " -mem" in verdict["fix"]
    assert {"source": "supervisor", "line": None, "text": "memory limit: 4 GiB"} in verdict["evidence"]
    facts = {"port": 41000, "port_holder": {"port": 29500, "pid": 12, "user": "bob", "command": None}}
    fix = judge(tmp_path, raised(TAKEN), facts=facts)["fix"]
    assert "hard-codes port 29500, which pid 12 of bob holds; ct reserved MASTER_PORT=41000" in fix
    gpus = [{"index": 1, "memory_used_mib": 9000, "users": ["bob"]}]
    assert "(bob) hold 9000 MiB of GPU 1" in judge(tmp_path, raised(OOM), facts={"gpus": gpus})["fix"]


def test_the_taken_port_is_told_only_if_it_was_the_cause(tmp_path):
    log = tmp_path / "log"
    for text, port in ((raised(TAKEN), 29500), (f"[W] {TAKEN}\n{STEPS}{raised(OOM)}", None)):
        log.write_text(text)
        assert taken_port([Source("log", str(log))]) == port


def test_a_missing_log_is_named_and_raises_nothing(tmp_path):
    verdict = diagnose([Source("gone", str(tmp_path / "gone"))], {"failed": True})
    assert verdict["cause"] == "unknown" and "could not be read" in verdict["evidence"][0]["text"]
