"""Warnings about sweep files that are valid, but not what was meant."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from clustertool.sweep import file


@pytest.fixture
def notes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def notes(body="value: 1", more="", name="x"):
        found = []
        text = f"program: p\nmethod: grid\nparameters:\n  {name}:\n    {body}\n{more}".replace("\n-", "\n    -")
        (tmp_path / "s.yaml").write_text(text)
        file.read("s.yaml", notify=found.append)
        return found

    return notes


@pytest.mark.parametrize(
    ("body", "read_as", "fix"),
    [
        ("values: [0,001, 0,01]", "`0,001` is read as 0 and 1", "with a point"),
        ("values: [0,001,0,01]", "`0,001` is read as 0 and 1", "with a point"),
        ("values: [0,1, 0,2]", "`0,1` is read as 0 and 1", "with a point"),
        ("values: [0,5, 1, 2]", "`0,5` is read as 0 and 5", "with a point"),
        ("values: [1,5, 2,7]", "`1,5` is read as 1 and 5", "with a point"),
        ("values: [2,5e-4, 7,5e-4]", "`2,5e-4` is read as 2 and 0.0005", "with a point"),
        ("values: [1,000, 10,000]", "`1,000` is read as 1 and 0", "1000"),
        ("values: [512, 1,024]", "`1,024` is read as 1 and 24", "1000"),
        ("values: [500, 1,250]", "`1,250` is read as 1 and 250", "1000"),
        ("values: [[0,9, 0,099]]", "`0,099` is read as 0 and 99", "with a point"),
        ("values: [1 000, 10 000]", 'is read as the text "1 000"', "1000"),
        ("values: [1.000, 10.000]", "`10.000` is read as 10.0", "no point"),
        ("values:\n- 0,001\n- 0,01", 'is read as the text "0,001"', "with a point"),
        ("value: 0,5", 'is read as the text "0,5"', "with a point"),
        ("value: 1,000,000", 'is read as the text "1,000,000"', "1000"),
        ("value: {lr: [0,01]}", "`0,01` is read as 0 and 1", "with a point"),
        ("values: [3.9, 3.10, 3.1]", "`3.10` is read as 3.1. That is the same number as 3.1", "in quotes"),
        ("values: [3.9, 3.10, 3.11]", "`3.10` is read as 3.1", "in quotes"),
        ("value: {python: 3.10}", "`3.10` is read as 3.1", "in quotes"),
        ("values: [007, 010]", "`007` is read as 7", "in quotes"),
        ("values: [a1b2c3d, 1234e56]", "is read as 1.234e+59", "in quotes"),
        ("values: [(1,2), (3,4)]", '`(1,2)` is read as the text "(1" and "2)"', "Write a list in [ ]"),
        ("values: [(0.9, 0.99, 1)]", '"(0.9" and 0.99 and "1)"', "Write a list in [ ]"),
        ("values: [range(1, 5)]", '"range(1" and "5)"', "in quotes"),
        ("values: [0.1 0.2 0.3]", 'is read as the text "0.1 0.2 0.3"', "Put a comma"),
        ("values: [0.1, 0.2 0.3]", 'is read as the text "0.2 0.3"', "Put a comma"),
        ("values: [16, 32 64, 128]", 'is read as the text "32 64"', "Put a comma"),
        ("values: [1; 2; 3]", 'is read as the text "1; 2; 3"', "Put a comma"),
        ("values: [adam sgd]", 'is read as the text "adam sgd"', "Put a comma"),
        ("values: [[64 64], [128]]", 'is read as the text "64 64"', "Put a comma"),
        ("values:\n- 0.1, 0.2", 'is read as the text "0.1, 0.2"', '"- "'),
        ("values:\n- 1\n      - 2", 'is read as the text "1 - 2"', '"- "'),
        ("values:\n- 1\n-", "an empty item is read as null", "Remove it"),
        ("values: [1e\u22123, 0.1]", "is read as the text", "1e-3"),
        ("values: [10^-3, 1-e4]", 'is read as the text "10^-3"', "1e-3"),
        ("values: [1, 2, ..., 9]", 'is read as the text "..."', "`min` and `max`"),
    ],
)
def test_a_slip_gets_one_warning_with_its_reading_and_fix(notes, body, read_as, fix):
    [note] = notes(body)
    assert note.startswith("s.yaml, line ") and 'parameter "x"' in note and read_as in note and fix in note


@pytest.mark.parametrize(
    "body",
    [
        *("values: [1,2,3]", "values: [0,1]", "values: [0,100,200]", "values: [16,32, 64,128]", "values: [0,1, 2]"),
        *("values: [128,64, 32]", "values: [42,123, 7]", "values: [0.1,0.01, 0.001]", "values: [1,10,\n      100]"),
        *("values: [[64,64, 64], [0,1, 0,2]]", "values: [0.05, 0.10, 0.5]", "values: [1.00, 1.10, 1.25, 1.5]"),
        *(
            "values: [0.9, 0.10]",
            "values: [0.100, 1.000, 10.000]",
            "value: 2.50",
            "values: [1e3, 1e10, 1_000, 0x10, 0, -0.5]",
        ),
        *("values: ['3.10', '3.1', '007', '0,001', '(1', '2)', '1 2']", "values: ['0.1 0.2']", "value: a photo of"),
        *("values: [short, mixed length]", "values: [64, 64 64, 64 64 64]", "values: [64, 64 64]", "value: 0.9 0.99"),
        *("value: 64,128", "values:\n- (1,2)\n- (3,4)", "values: [f(x), g(y)]", "value:"),
        *("values: [null, ~, 2024-01-01, 1.2.3, 1-5, .., 3x3]", "values: [.inf, .nan,1, 2]"),
    ],
)
def test_ordinary_values_get_no_warning(notes, body):
    assert notes(body) == []


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sets(st.integers(-9, 2000) | st.floats(0, 99), min_size=1), st.booleans(), st.randoms())
def test_numbers_in_order_get_no_warning_however_they_are_spaced(notes, numbers, reverse, chance):
    text = "".join(f"{number}{chance.choice([',', ', '])}" for number in sorted(numbers, reverse=reverse))
    assert notes(f"values: [{text}]") == []


@pytest.mark.parametrize("name", ["gpu", "trainer.devices", "layers"])
def test_a_comma_may_part_the_items_of_one_text(notes, name):
    assert notes("values:\n- 0,1\n- 2,3", name=name) == []


def test_a_nested_parameter_is_named_in_full(notes):
    [note] = notes("parameters: {lr: {values: [0,01]}}", name="net")
    assert note.startswith('s.yaml, line 5: in parameter "net.lr"')


@pytest.mark.parametrize("name", ["val_acc", "eval/F1", "mAP", "neg_loss", "lossless_rate", "loss/top1_acc", "y"])
def test_a_metric_with_no_goal_is_warned_of(notes, name):
    [note] = notes(more=f"metric: {{name: {name}}}")
    assert f'line 6: the metric "{name}"' in note and "lowest" in note and "`goal: maximize`" in note
    assert file.read("s.yaml").metric["goal"] == "minimize"
    assert notes(more=f"metric: {{name: {name}, goal: minimize}}") == []


@pytest.mark.parametrize("name", ["loss", "val_loss", "Val/RMSE", "validLoss", "top1_error"])
def test_a_loss_needs_no_goal(notes, name):
    assert notes(more=f"metric: {{name: {name}}}") == []
