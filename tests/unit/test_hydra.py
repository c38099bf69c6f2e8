"""The Hydra macros, judged by Hydra's own parser."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clustertool.errors import UsageError
from clustertool.host.job import command, overrides
from clustertool.sweep import file

hydra_errors = pytest.importorskip("hydra.errors")
PARSER = pytest.importorskip("hydra.core.override_parser.overrides_parser").OverridesParser.create()

PIECES = [*"ab1e0_.-+ \t\n\\'\",=:[]{}()$*#~é😀", "null", "True", "inf", "${a}", "${a:b,c}", "str("]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=7).map("".join)
KEYS = st.from_regex(r"[a-c][a-c1 ,:=.\\(\[{]{0,3}[a-c]", fullmatch=True)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)


def word(value, template=("${args_override_hydra}",)):
    return command.words({"template": template, "program": None, "hydra_grammar": True}, {"k": value}, [], "")[-1]


def received(text):
    """As JSON, which tells 1 from 1.0 and true, and in which NaN equals itself. None if Hydra would not run."""
    try:
        [override] = PARSER.parse_overrides([text])
    except hydra_errors.HydraException:
        return None
    return None if override.is_sweep_override() else json.dumps(override.value())


@settings(max_examples=400)
@given(VALUES.filter(lambda value: not isinstance(value, str)))
def test_any_value_comes_back_from_hydras_parser(value):
    assert received(word(value)) == json.dumps(value)


@settings(max_examples=1500)
@given(TEXTS)
def test_any_text_arrives_as_it_is_or_as_hydra_reads_it(text):
    as_text, unquoted = json.dumps(text), received(f"k={text}")
    assert received(word(text)) in {as_text, unquoted} - {None}
    if word(text) != f"++k={text}" and unquoted not in (None, as_text):
        assert text != text.strip() or "\\\\" in text  # Only these are taken from Hydra, which would drop a part.


@settings(max_examples=300)
@given(VALUES)
def test_a_value_written_in_hydras_syntax_is_left_alone(value):
    text = overrides.spell([value])
    assert word(text) == f"++k={text}"


@pytest.mark.parametrize(
    "text",
    [
        *("a,b", "1, 2", "x=1", "", " a ", "it's", '"', "'' ", "\\\\host\\a", "a\\", "é", "007"),
        *("{name}", "[1] ", "[a] b", "f(x)", "${a:${b}}"),
    ],
)
def test_a_text_arrives_as_text(text):
    assert received(word(text)) == json.dumps(text)


@pytest.mark.parametrize(
    "value",
    [
        *("'a,b'", '"x=1"', "a\\,b", "[1,2]", "{a:1,b:[x]}", "null", "false", "1e-5", "int(3.5)", "range(1,5,step=2)"),
        *("${oc.env:X,1}", "/data/${name}", "two words", "http://a/b", True, 1e-5, [1, "a", "it's"]),
    ],
)
def test_what_hydra_took_from_str_is_spelt_the_same(value):
    assert word(value) == f"++k={value}"


@pytest.mark.parametrize(
    ("words", "given"), [(["a.py", "-m"], "1,2"), (["--multirun"], "1,2"), (["python", "-m", "pkg.train"], "'1,2'")]
)
def test_commas_are_left_to_a_multirun(words, given):
    assert word("1,2", [*words, "${args_hydra}"]) == f"k={given}"


def test_other_macros_beside_hydras_are_spelt_as_ever():
    assert word([None, "a,b"], ["${args_hydra}", "${args_no_hyphens}"]) == "k=[None, 'a,b']"


HYDRA = "import hydra\n\n@hydra.main(config_name='a')\ndef main(cfg): ...\n"


@pytest.fixture
def notes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def notes(parameter, macro, source=HYDRA, read=file.read, program="'${program}'"):
        found = []
        (tmp_path / "train.py").write_text(source)
        head = f"program: train.py\nmethod: grid\ncommand: [python, {program}, '${{{macro}}}']\n"
        (tmp_path / "s.yaml").write_text(f"{head}parameters:\n  x: {parameter}\n")
        read("s.yaml", notify=found.append)
        return found

    return notes


@pytest.mark.parametrize("parameter", ["{values: [1, null]}", "{value: 'a,b'}", "{parameters: {a: {min: 1, max: 2}}}"])
def test_a_value_that_only_a_hydra_macro_gets_right_is_warned_of(notes, parameter):
    [note] = notes(parameter, "args_no_hyphens")
    assert 'parameter "x' in note and "Use ${args_hydra}" in note
    assert notes(parameter, "args_no_hyphens", program="-m, train") == [note]
    assert notes(parameter, "args_no_hyphens", "from hydra.utils import instantiate\n") == []
    assert notes(parameter, "args_hydra") == []
    [note] = notes(parameter, "args_override_hydra", "", file.for_server)
    assert "use `ct sweep`" in note


@pytest.mark.parametrize("macro", ["args_no_hyphens", "args_hydra"])
def test_values_that_arrive_well_get_no_warning(notes, macro):
    assert notes("""{values: [1, true, a b, [1, a], '1e-5', "'a,b'", "'3'", '${oc.env:X}']}""", macro) == []


@pytest.mark.parametrize(
    ("parameter", "fix"),
    [
        *((f"{{value: '{text}'}}", f"write \"'{text}'\"") for text in ("3.10", "true", "null", "[CLS]", "1234e56")),
        ("{values: [None, 1]}", "Write null"),
        ("{parameters: {a.b: {value: 1}}}", "Nest it further"),
    ],
)
def test_a_value_with_two_readings_is_warned_of(notes, parameter, fix):
    [note] = notes(parameter, "args_hydra")
    assert 'parameter "x' in note and fix in note


def test_wandbs_agent_is_not_given_a_macro_that_it_would_drop(notes):
    with pytest.raises(UsageError, match="agent does not know"):
        notes("{value: 1}", "args_hydra", read=file.for_server)
