"""Trials that are listed one by one: `--commands`, and a file's `trials`."""

import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clustertool.errors import UsageError
from clustertool.host.job import command
from clustertool.host.state import space
from clustertool.sweep import command_list, file, forms

LIST = """#!/bin/bash
# It's a comment. \\
python train.py --tag "café # 1"  # The baseline.
cd sub && A=1 python train.py \\
    # --lr 0.1 \\
    --lr 0.2 \\
    --seed $((1 + 1)) | tee log
if [ -e x ]; then run; fi; for i in 1 2; do echo done; done
"""
CLEAN = [
    'python train.py --tag "café # 1"',
    "cd sub && A=1 python train.py --lr 0.2 --seed $((1 + 1)) | tee log",
    "if [ -e x ]; then run; fi; for i in 1 2; do echo done; done",
]
TRIALS = "program: t.py\ntrials:\n  - {model: small, lr: 1e-3}\n  - model: big\n    net: {depth: 2}\n"


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(text, kind="commands", encoding="utf-8", notes=None, count=None, **form):
        (tmp_path / "s").write_bytes(text.encode(encoding))
        notify = ([] if notes is None else notes).append
        return forms.read(forms.Form(**{kind: "s"}, **form), count, None, notify, ".")

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", " \n\n", "\t\r\n \r\n"])
def test_a_list_gives_the_same_trials_however_it_was_saved(read, encoding, end):
    spec = read(LIST.replace("\n", end), encoding=encoding)
    assert (spec.command, spec.total, spec.name) == ({"lines": CLEAN}, 3, "s")


@pytest.mark.parametrize(
    "text, message",
    [
        ("S=1\nfor s in 1 2; do\n  run $s\ndone", r"line 2: a loop .*`echo`.*: bash s \| ct sweep --commands -$"),
        ("for s in 1 2; do run $s; done", "line 1: a loop"),
        ("cat x | while read s\ndo run $s\ndone", r"line 1: a loop .*--commands -$"),
        ("run\nif true; then\nrun\nfi", "line 2: `if` has no `fi`"),
        ("go() {\nrun\n}", "line 1: `{` has no `}`"),
        ("run 'a\nb'", "' is not closed"),
        ("python <<END\nprint(1)\nEND", "here-document"),
        ("run &&\nrun", "nothing follows &&"),
        ("run &\nrun", "ends in &"),
        *((f"{line}\nrun", "line 1: this would not reach") for line in ("cd x", "LR=0.1", "export A=1; set -e")),
        *((f"{line}\nrun", "would not reach") for line in (". .venv/bin/activate", "go() { run; }", "A=(1 2)")),
        ("run\n  --lr 1", "line 2: it starts with a flag"),
        ("run \\\n\nrun", "Indent line 3"),
        ("run \\\n", "no line follows"),
        ("run # why \\\nrun", "a comment hides"),
        ("# nothing\n", "no command"),
        (TRIALS, "line 1: this looks like YAML"),
        pytest.param("run\n" * 10_001, "the limit is 10,000", id="many"),
        pytest.param("run " * 6000, "limit of 20,000 characters", id="long"),
        pytest.param("#" * 2_000_001, "limit of 2,000 kB", id="large"),
    ],
)
def test_what_is_no_trial_a_line_is_refused(read, text, message):
    with pytest.raises(UsageError, match=message):
        read(text)


WORDS = ["a", "'b  # c'", '"d\'$x  "', "e#f", "\\#", "$(echo ')' \")\")", "done", "${x:-;}", "\\\\", "g\\ h", "$#"]


@settings(max_examples=40)
@given(st.lists(st.lists(st.tuples(st.sampled_from([" ", "\t", " \\\n  ", " \\\n", "\\\n "]), st.sampled_from(WORDS)))))
def test_the_lines_do_what_bash_does_with_the_whole_file(lines):
    def output(script):
        return subprocess.run(["bash", "-c", script], capture_output=True, check=True).stdout

    text = "".join(f"printf '<%s>' start{''.join(map(''.join, words))} # it's\n\n" for words in [[], *lines])
    found = command_list.parse(text, "s", lambda _: None, ["x y"])
    assert len(found) == len(lines) + 1 and "\n" not in "".join(found)
    assert output("\n".join(found)) == output(text.replace(" # it's", " 'x y'"))


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*"a \n\\'\"`#;&|(){}$<", "<<", "if ", "fi", "case a in ", "esac", "function "])))
def test_any_text_gives_commands_or_a_message(pieces):
    try:
        found = command_list.parse("".join(pieces), "s", lambda _: None, ["x"])
    except UsageError:
        return
    assert found and all(line.endswith(" x") and "\n" not in line for line in found)


def test_a_repeated_command_is_run_again_with_a_note(read):
    notes = []
    assert read("a\nb\na\nc", notes=notes, count=3).total == 3
    assert notes == ["s, line 3: this is the command of line 1 again. Each is run"]
    with pytest.raises(UsageError, match="line 2: the words after -- cannot be added"):
        read("a\nb | tee log", arguments=["-x"])


def test_trials_are_crossed_with_parameters_and_followed_by_further_words(read):
    spec = read(TRIALS + "parameters:\n  seed: {values: [0, 1]}\n", "file", arguments=["--tag", "${args} {seed}"])
    assert [command.text(spec.command, space.values(spec.space, trial + 1)) for trial in range(spec.total)] == [
        f"python t.py {words} --seed={seed} --tag '${{args}} {{seed}}'"
        for words in ("--model=small --lr=0.001", "--model=big '--net={'\"'\"'depth'\"'\"': 2}'")
        for seed in (0, 1)
    ]
    assert space.names(spec.space) == ["model", "lr", "net.depth", "seed"]
    assert read(TRIALS, "file").total == 2


def test_a_random_search_draws_whole_trials(read):
    spec = read(TRIALS + "method: random\nparameters:\n  x: {min: 0.0, max: 1.0}\n", "file", count=60)
    assert {tuple(space.values(spec.space, trial)) for trial in range(1, 61)} == {
        ("model", "lr", "x"),
        ("model", "net", "x"),
    }


@pytest.mark.parametrize(
    "more, message",
    [
        ("  - {lr: 0.001, model: small}", "line 6: this trial is already on line 3"),
        ("  - {}", "line 6: each of `trials` must give"),
        ("  - small", "line 6: each of `trials` must give"),
        ("  - {lr:0.1}", '"lr:0.1" has no value'),
        ("  - {lr: 0,001}", '"001" has no value'),
        ("  - {seed: {values: [1, 2]}}", "Move it to `parameters`"),
        ("parameters: {lr: {value: 1}}", 'line 3: "lr" is in `parameters` too'),
    ],
)
def test_a_wrong_trial_is_named_by_its_line(read, more, message):
    with pytest.raises(UsageError, match=message):
        read(TRIALS + more, "file")


def test_trials_get_the_checks_that_parameters_get(read):
    notes = []
    read(TRIALS + "  - {id: 007, x: None}\ncommand: [run, '${args_hydra}']", "file", notes=notes)
    assert len(notes) == 2 and "`007` is read as 7" in notes[0] and '"x" has None' in notes[1]
    with pytest.raises(UsageError, match="W&B's server does not know `trials`"):
        file.for_server("s", notes.append)
    with pytest.raises(UsageError, match="use `run_cap`"):
        read("program: t.py\ntrials: 20", "file")
    with pytest.raises(UsageError, match="takes --commands"):
        read("python t.py 1\npython t.py 2", "file")


def test_flags_change_a_files_metric(read):
    text = TRIALS + "description: why\nearly_terminate: {type: hyperband, min_iter: 3}\n"
    own = text + "metric: {name: x, goal: maximize, target: 1}\n"
    for source, form, expected in [
        (own, {"metric": "x"}, ("x", "maximize", 1)),
        (own, {"goal": "min"}, ("x", "minimize", 1)),
        (own, {"metric": "loss"}, ("loss", "minimize", None)),
        (text, {"metric": "y", "goal": "max"}, ("y", "maximize", None)),
    ]:
        spec = read(source, "file", **form)
        assert tuple(spec.metric.values())[:3] == expected and spec.metric["hyperband"] and spec.description == "why"
