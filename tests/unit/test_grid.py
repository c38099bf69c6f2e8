"""`--grid`: its values, and how they get into a command."""

import json
import subprocess

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from clustertool.cli import flags
from clustertool.cli.verbs import sweep
from clustertool.errors import UsageError
from clustertool.host.job import command
from clustertool.host.state import space
from clustertool.sweep import forms, grid

# Each prints the value between < and >, and then a NUL.
SAY = "printf '%s\\0' "
SCRIPTS = [
    SAY + "\\<{v}\\>",
    SAY + "'<{v}>'",
    SAY + '"<{v}>"',
    SAY + "$'<{v}>'",
    SAY + '"<$unset{v}>"',
    SAY + "\\<$unset{v}\\>",
    SAY + '"<${unset:-{v}}>"',
    SAY + '"$(printf %s "<{v}>")"',
    SAY + "\"$(printf %s '<{v}>')\"",
    SAY + '"$(case a in a) printf %s \\<{v}\\>;; esac)"',
    SAY + '"`printf %s \\<{v}\\>`"',
    "x=`printf %s '<{v}>'`; " + SAY + '"$x"',
    SAY + "\"$(printf %s \\<${unset:-$'{v}'}\\>)\"",
    "x={v}; " + SAY + '"<$x>"',
    ": \"it's\" '\"' \\' $((1<<2)) ${#x} $# a#b # it's\n" + SAY + '"<{v}>"',
    "IFS= read -rd '' x <<END\n<{v}> it's\nEND\n" + SAY + '"${x% *}"',
    "IFS= read -rd '' x <<'END'\n<{v}> \"\nEND\n" + SAY + '"${x% *}"',
    "cat <<-A >&2\n\tit's\n\tA\n" + SAY + '"<{v}>"',
]
ODD = st.lists(
    st.sampled_from([*" \t\n'\"`$\\;&|<>(){}[]*?~#!=,-a1é", "$(echo ran)", "${HOME}", "{v}", "\\\n"]), max_size=8
).map("".join)


def planned(*words, notes=None):
    parser = flags.Parser("sweep", "-", "")
    sweep.configure(parser)
    args = parser.read(list(words))
    return forms.read(sweep._form(args), args.count, args.seed, ([] if notes is None else notes).append, ".")


def commands(*words):
    return list(sweep._first_commands(planned(*words)))


def bash(line, value):
    text = command.as_bash({**line, "spelling": {}}, {"v": value}, [], "", {})
    return subprocess.run(["bash", "-c", text], capture_output=True, text=True, check=True).stdout.split("\0")[:-1]


@settings(max_examples=60)
@given(ODD)
@example('a b\'s "c" $(echo ran) `echo ran` \\')
def test_real_bash_reads_a_value_as_one_word_wherever_it_stands(value):
    expected = [f"<{value}>"] * len(SCRIPTS)
    assert bash({"shell": "\n".join(SCRIPTS)}, value) == expected
    assert bash({"argv": ["bash", "-e", "-o", "pipefail", "-c", "\n".join(SCRIPTS[:3])]}, value) == expected[:3]
    assert bash({"argv": ["printf", "%s\\0", "{v}", "'{v}'"]}, value) == [value, f"'{value}'"]
    for line in ({"shell": SAY + "\n"}, {"argv": ["printf", "%s\\0"]}, {"argv": ["sh", "-c", SAY]}):
        assert bash(line, value) == [f"--v={value}"]


def test_a_plain_value_does_not_join_what_stands_beside_it():
    assert bash({"shell": SAY + "$(({v} * 3)) {v}>/dev/stdout"}, 2) == ["6", "2"]
    assert bash({"shell": "exec 3>&1; (: $(({v}))) || " + SAY + "refused"}, "$(printf ran >&3)") == ["refused"]
    assert bash({"shell": SAY + "{a,{v}}"}, "b,c") == ["a", "b,c"]


@pytest.mark.parametrize(
    "text", ["${v}", "${v:-1}", '{"a": {"b": 1}}', "{print $1}", "{print}", "{}", "{a,b}", "{ v }", "{vv}", "%{v:3}"]
)
def test_other_braces_stay_as_they_are(text):
    assert bash({"shell": f"{SAY}'{text}' {{v}}"}, 5) == [text, "5"]
    assert bash({"argv": ["printf", "%s\\0", text, '{"v": {v}}']}, 5) == [text, '{"v": 5}']


@pytest.mark.parametrize(
    "listed, values, words",
    [
        ("1e-3,007,1.10,-0.5,+2", [0.001, 7, 1.1, -0.5, 2], None),
        ("true,False,null,None,nan,1e999,1_0,1", [True, False, None, "None", "nan", "1e999", "1_0", 1], None),
        ("-1..1", [-1, 0, 1], ["-1", "0", "1"]),
        ("08..10, 42", [8, 9, 10, 42], ["08", "09", "10", "42"]),
        (",a b,../c,x=1", ["", "a b", "../c", "x=1"], None),
        ("[1,2],{a:(3,4)},0\\,1,(,]", ["[1,2]", "{a:(3,4)}", "0,1", "(", "]"], ["[1,2]", "{a:(3,4)}", "0,1", "(", "]"]),
    ],
)
def test_a_value_is_a_number_to_sort_by_and_reaches_the_program_as_typed(listed, values, words):
    spec = planned("--grid", f"v={listed}", "run", "{v}")
    line, search = json.loads(json.dumps([spec.command, spec.space]))
    params = [space.values(search, trial + 1) for trial in range(spec.total)]
    assert repr([one["v"] for one in params]) == repr(values)
    assert [command.words(line, one, [], "")[1] for one in params] == (words or listed.split(","))


@settings(max_examples=300)
@given(st.text("a01.,-e=[]{}\\ \n\u0663", max_size=14))
def test_any_text_gives_different_values_or_a_message(text):
    try:
        [parameter], _ = grid.read([f"v={text}"])
    except UsageError:
        return
    values = [json.dumps(one, allow_nan=False) for one in parameter.get("values", [])]
    assert space.choices(parameter) and len(set(values)) == len(values)


def test_the_last_name_varies_fastest_and_flags_end_at_the_commands_first_word():
    words = ["--grid", "lr=1e-3,2", "-c", "3", "--grid=a.b=0..1"]
    expected = [f"run -c 9 out/{lr} --a.b={b}" for lr in ("1e-3", 2) for b in (0, 1)][:3]
    assert commands(*words, "run", "-c", "9", "out/{lr}") == commands(*words, "--", "run -c 9 out/{lr}") == expected
    assert planned("--grid", "a=1..999999999999", "-c", "2", "run").total == 2


@pytest.mark.parametrize(
    "line, message",
    [
        ("", "give a sweep file, --grid or --commands"),
        ("--grid a=1", "needs a command"),
        ("--grid a run", "has no values"),
        ("--grid=--a=1 run", "no dash first"),
        ("--grid a=1, 2 run", "no space after a comma"),
        ("--grid a=1,1 run", 'the value "1" twice. Remove one'),
        ("--grid a=0..2,2 run", 'the value "2" twice'),
        ("--grid a=3.1,3.10 run", "twice, as 3.1 and 3.10"),
        ("--grid a=1 --grid a=2 run", "has a twice"),
        ("--grid a=4..0 run", "lower number first: 0..4"),
        ("--grid a=0.1..0.5 run", "is no range"),
        ("--grid a={0..4} run", "is no range"),
        ("--grid a=1,2,...,9 run", "is no range"),
        ("--grid a=0,1..999999999999 run", "from 1 to 100,000 values"),
        ("--grid a=1..1000 --grid b=1..1000 run", "1,000,000 trials"),
        ("--grid a=1 b=2 run", "a --grid of its own"),
        ("--grid a=1 s.yaml", "not a sweep file"),
        ("s.yaml --grid a=1", "two ways"),
        ("--commands c --grid a=1 run", "two ways"),
        ("--commands c --commands d", "one file"),
        ("python t.py --grid a=1", "flags come first"),
        ("python t.py", "needs --grid"),
        ("-- python t.py", "Put --grid"),
        ("s.yaml --epochs 3", "go after --"),
        ("--grid a=1 --goal max run", "Add --metric"),
        ("--grid a=1 --metric x --goal up run", "min or max"),
        ("--grid a=1 --metric x --metric y run", "one --metric"),
    ],
)
def test_a_mistake_gets_its_fix(line, message):
    with pytest.raises(UsageError, match=message):
        planned(*line.split())


@pytest.mark.parametrize(
    "script",
    [
        *("run | tee log", "run && echo done", "python a.py; python b.py", "run &", "run;", "run # note", "(run)"),
        *("for i in 1; do run; done", "{ run; }", "run <<E\nx\nE", "run 'open", "run \\", "case a in a) run;; esac"),
    ],
)
def test_a_value_is_not_added_where_the_program_might_not_get_it(script):
    for line in ([script], ["bash", "-c", script]):
        with pytest.raises(UsageError, match=r"Write \{a\} where"):
            planned("--grid", "a=1", *line)


@pytest.mark.parametrize(
    "script", ["cd x && A=1 run > log 2>&1", "source env/bin/activate\nrun 'a|b;#' $(x | y) <<< z", "run a#b \\\n c"]
)
def test_a_value_is_added_after_commands_that_only_prepare(script):
    assert commands("--grid", "a=1", script) == [f"{script} --a=1"]


@pytest.mark.parametrize(
    "line, note",
    [
        ("--grid seed=1 run out/{sead}", "Did you mean {seed}?"),
        ("--grid seed=1 run ${seed}", "write {seed}"),
        ("--grid seed=1 run --grid a=1", "flags come first"),
        ("--grid seed=1 python main.py", "Write seed={seed}"),
        ("--grid seed=1 --seed 1 run", "--seed has no effect"),
        ("--grid seed=1 --metric val_acc run", 'the highest "val_acc"'),
        ("--grid seed=1 --metric x run", 'the lowest "x"'),
        ("--grid seed=1 --metric val_loss awk {print} a{2} ${HOME}", None),
    ],
)
def test_a_likely_slip_gets_a_note(line, note, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "main.py").write_text("@hydra.main()\n")
    notes = []
    planned(*line.split(), notes=notes)
    assert [note in one for one in notes] == [True] * bool(note)
