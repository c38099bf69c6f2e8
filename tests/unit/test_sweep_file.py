"""Sweep files."""

import itertools
import json
import math
import re
import statistics

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from clustertool.errors import UsageError
from clustertool.host.job.command import text as command_text
from clustertool.host.state import space
from clustertool.sweep import file

GRID = """# Two sizes, three corpora, five seeds.
program: Train.py
command:
  - ${env}
  - python3
  - ${program}
  - ${args}
method: grid
metric:
  name: Val/Acc
  goal: maximize
parameters:
  Size:
    distribution: categorical
    values: [Small, large]
  data.corpus:
    values: [café, two words, 2024-01-01]
  decay:
    value: 3e-5
  seed:
    min: 1
    max: 5
"""


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(text, encoding="utf-8", **options):
        (tmp_path / "s.yaml").write_bytes(text.encode(encoding))
        return file.read("s.yaml", **options)

    return read


def trials(spec):
    return [space.values(spec.space, number) for number in range(1, spec.total + 1)]


def one(parameter, method="grid"):
    return f"program: p\nmethod: {method}\nparameters:\n  x: {parameter}\n"


def test_a_grid_is_sorted_by_name_with_the_last_varying_fastest(read):
    spec = read(GRID)
    product = itertools.product(["Small", "large"], ["café", "two words", "2024-01-01"], [3e-5], range(1, 6))
    assert [tuple(trial.values()) for trial in trials(spec)] == list(product)
    assert (spec.total, spec.name, spec.metric["name"], spec.metric["goal"]) == (30, "s", "Val/Acc", "maximize")
    line = "python3 Train.py --Size=Small '--data.corpus=two words' --decay=3e-05 --seed=1"
    assert command_text(spec.command, trials(spec)[5]) == line


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", "\r\r\n"])
def test_a_file_means_the_same_however_it_was_saved(read, encoding, newline):
    assert read(GRID.replace("\n", newline), encoding) == read(GRID)


@pytest.mark.parametrize("case", [str.upper, str.title])
def test_keywords_may_be_in_any_letter_case(read, case):
    keywords = "program command env args method grid metric name goal maximize"
    keywords += " parameters distribution categorical values value min max"
    typed = re.sub(rf"\b({'|'.join(keywords.split())})\b", lambda match: case(match[0]), GRID)
    assert typed != GRID and read(typed) == read(GRID)


def test_pasted_and_decorated_yaml_reads_the_same(read):
    assert read(GRID.replace("  ", "\t")) == read(GRID.replace("grid", "\uff47rid")) == read(GRID)
    for text in (GRID.replace("  ", "\xa0\xa0"), f"---\n{GRID}...\n", f"{GRID}---\n", GRID.replace("\n", "  \n")):
        assert read(text) == read(GRID)


@pytest.mark.parametrize(
    ("parameter", "values"),
    [
        ("{values: [1, 1.0, true, '1', 1, null, [1]]}", [1, True, "1", None, [1]]),
        ("{distribution: q_uniform, min: 0.1, max: 0.4, q: 0.1}", [0.1, 0.2, 0.3]),
        ("{parameters: {b: {values: [1, 2]}, a: {value: {k: 1}}}}", [{"a": {"k": 1}, "b": 1}, {"a": {"k": 1}, "b": 2}]),
        ("{<<: {min: 1, max: 9}, max: '2'}", [1, 2]),
        ('{value: "\\ud83d\\ude00"}', ["😀"]),
    ],
)
def test_grid_values(read, parameter, values):
    assert json.dumps([trial["x"] for trial in trials(read(one(parameter)))]) == json.dumps(values)


@pytest.mark.parametrize(
    ("parameter", "low", "median", "high"),
    [
        ("{min: 1, max: 3}", 1, 2, 3),
        ("{min: 0, max: 1e-2}", 0, 5e-3, 1e-2),
        ("{distribution: log_uniform_values, min: 1e-5, max: 1e-1}", 1e-5, 1e-3, 1e-1),
        ("{distribution: log_uniform, min: 0, max: 2}", 1, math.e, math.e**2),
        ("{distribution: inv_log_uniform, min: 0, max: 2}", math.e**-2, 1 / math.e, 1),
        ("{distribution: q_log_uniform_values, min: 16, max: 256, q: 8}", 16, 64, 256),
        ("{distribution: normal, mu: 5, sigma: 0.5}", 2, 5, 8),
        ("{distribution: log_normal}", 0, 1, 500),
        ("{distribution: beta, a: 2, b: 2}", 0, 0.5, 1),
        ("{values: [1, 2, 3], probabilities: [0.2, 0, 0.8]}", 1, 3, 3),
    ],
)
def test_random_draws_follow_their_law(read, parameter, low, median, high):
    drawn = [trial["x"] for trial in trials(read(one(parameter, "random"), count=4000, seed=1))]
    assert low <= min(drawn) < max(drawn) <= high and statistics.median(drawn) == pytest.approx(median, rel=0.2)


def test_c_and_run_cap_cap_a_sweep_of_any_size(read):
    huge = one("{min: 0, max: 1000000000000000}")
    assert [read(huge, count=3).total, read(huge + "run_cap: 5", count=9).total, read(GRID, count=99).total] == [
        3,
        5,
        30,
    ]


def test_a_key_with_no_effect_is_named(read):
    notes = []
    read(GRID.replace("  goal", "  impute: best\n  goal") + "controller: {type: local}", notify=notes.append)
    assert ["`controller`" in notes[0], "line 11: `metric.impute`" in notes[1]] == [True, True]


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}, *a{n - 1}]\n" for n in range(1, 35))
MERGE_BOMB = "a0: &a0 {x: 1}\n" + "".join(f"a{n}: &a{n} {{<<: [*a{n - 1}, *a{n - 1}]}}\n" for n in range(1, 60))
BROKEN = [
    ("", "it is empty"),
    ("just text", "must be a mapping"),
    (
        GRID.replace("parameters", "paramters"),
        'line 12: unknown key "paramters" in a sweep file. Did you mean "parameters"?',
    ),
    (GRID.replace("maximize", "maximise"), 'line 11: unknown goal "maximise". Did you mean "maximize"?'),
    (GRID.replace("${args}", "${arg}"), 'line 7: unknown macro ${arg}. Did you mean "${args}"?'),
    (GRID.replace("method: grid", "method: custom"), "Use grid, random or bayes"),
    (GRID.replace("method: grid\n", ""), "no `method`"),
    (GRID.replace("program: Train.py\n", ""), "no `program`"),
    (GRID.replace("    max", "\tmax"), "not tabs"),
    (GRID + "  seed: {value: 1}", 'line 23: "seed" is already set on line 20'),
    (GRID + "---\n" + GRID, "second document"),
    (one("{value: 1}") + "command: [${env}, x]", "macro needs quotes"),
    (one("{value: 1}") + "command: python x.py", "must be a list"),
    (one("{value: 1}", "random"), "-c N"),
    (one("[1, 2]"), 'line 4: parameter "x" must be a mapping. Write `x: {values: [1, 2]}`'),
    (one("{values: []}"), "at least one item"),
    (one("{values: [1], min: 2}"), "not `min`"),
    (one("{min: 1}"), "both `min` and `max`"),
    (one("{min: 5, max: 1}"), "below `max`"),
    (one("{min: '0,1', max: 1}"), "must be a number"),
    (one("{min: 0.1, max: 1}"), "continuous"),
    (one("{distribution: log_uniform, min: 1, max: 1000}", "random"), "log_uniform_values"),
    (one("{distribution: log_uniform_values, min: 0, max: 1}", "random"), "above 0"),
    (one("{values: [1, 2], probabilities: [0.5, 0.6]}", "random"), "add up to 1"),
    (one("{min: 0, max: 100000}"), "100,001 trials"),
    (one("{value: !!python/object/apply:os.getpid []}"), "has no meaning here"),
    (one('{value: "a\\0b"}'), "NUL"),
    (one("{value: &loop [*loop]}"), "contains itself"),
    (one("\n      " + "- " * 2000), "nests too deeply"),
    (BOMB, "aliases"),
    (MERGE_BOMB, "aliases"),
]


@pytest.mark.parametrize(("text", "message"), BROKEN, ids=[message[:30] for _, message in BROKEN])
def test_a_broken_file_gets_one_message_with_the_fix(read, text, message):
    with pytest.raises(UsageError) as caught:
        read(text)
    assert str(caught.value).startswith("s.yaml") and message in str(caught.value) and "\n" not in str(caught.value)


def test_a_program_beside_the_file_but_not_here_says_where_to_go(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/Train.py").touch()
    (tmp_path / "sub/s.yaml").write_text(GRID)
    with pytest.raises(UsageError, match="lies in sub/"):
        file.read("sub/s.yaml")


NOISE = st.sampled_from(
    [*"[]{}:-#&*!|>'\"%@\n\t ,?", "<<: ", "!!int ", "0x", ".nan", "~", "1e999", '"\\ud800"', "%YAML 9.9\n"]
)


@settings(max_examples=400, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.integers(0, len(GRID)), st.integers(0, 9), NOISE), min_size=1, max_size=3))
def test_any_mangled_file_gives_trials_or_one_clear_error(read, edits):
    text = GRID
    for place, length, noise in edits:
        text = text[:place] + noise + text[place + length :]
    try:
        spec = read(text, count=3)
    except UsageError as error:
        assert str(error).startswith("s.yaml")
    else:
        assert all(command_text(spec.command, trial) for trial in trials(spec))


def test_likely_mistakes_get_a_note(read):
    notes = []
    text = one("{distribution: log_uniform, min: 1e-5, max: 0.1}", "random") + "command: [p, '--x=${x}']"
    read(text, count=1, notify=notes.append)
    assert [
        fragment in note for fragment, note in zip(["no ${args}", "no macro", "exponents"], notes, strict=True)
    ] == [True] * 3
