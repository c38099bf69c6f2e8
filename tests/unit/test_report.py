"""Choosing, ordering and grouping trials, and what the page is made of."""

import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from browsing import curves_in, page_data
from clustertool.errors import UsageError
from clustertool.queue.job import Job
from clustertool.queue.manifest import Manifest
from clustertool.report import page, reporter, rows
from clustertool.report.axes import axis
from clustertool.report.sheet import Query, Sheet
from clustertool.report.values import ABSENT

VALUES = st.one_of(
    st.floats(), st.integers(), st.just(10**400), st.booleans(), st.none(), st.text(max_size=3), st.just([1, "a"])
)


def trial(number, params, loss=ABSENT, state="succeeded", **fields):
    known = {"id": f"s.{number}", "number": number, "state": state, "host": "gpu1", "attempt": 1, "params": params}
    metrics = {} if loss is ABSENT else {"loss": loss}
    return Job(**dict.fromkeys(Job._fields) | known | {"metrics": metrics} | fields)


TRIALS = [
    trial(1, {"lr": 0.1, "seed": 1, "net": {"amp": True}, "epochs": 5}, 4),
    trial(2, {"lr": 0.1, "seed": 2, "net": {"amp": True}, "epochs": 5}, 6, host="gpu2"),
    trial(3, {"lr": 1 / 300, "seed": 1, "net": {"amp": False}, "epochs": 5}, 3),
    trial(4, {"lr": 1 / 300, "seed": 2, "net": {"amp": False}, "epochs": 5}, math.nan),
    trial(5, {"lr": 1e-5, "seed": 1, "net": {"amp": None}, "epochs": 5}, 1, "stopped", stopped_early=True),
    trial(10, {"lr": 2e-5, "seed": 2, "net": {"amp": [1, 2]}, "epochs": 5}, state="queued", host=None),
]


def sheet(trials=TRIALS, goal="minimize", **query):
    return Sheet(trials, "loss", goal, Query(**query))


def numbers(**query):
    return [job.number for job in sheet(**query).trials]


def test_only_parameters_that_vary_among_the_shown_trials_get_a_column():
    assert (sheet().varying, sheet().constant) == (["lr", "seed", "net.amp"], {"epochs": 5})
    assert sheet(where=["lr=0.1"]).varying == ["seed"]
    assert sheet(where=["loss=4"]).varying == ["lr", "seed", "net.amp"]
    assert sheet([trial(1, {"a": 1, "b": 2}), trial(2, {"a": True, "b": 2}), trial(3, {})]).varying == ["a"]


@pytest.mark.parametrize(
    "where, expected",
    [
        (["lr<0.01"], [3, 5, 4, 10]),
        ([" lr <= 1e-5 "], [5]),
        (["lr>0.001", "seed==2"], [2, 4]),
        (["lr=0.00333333"], [3, 4]),
        (["loss>=4"], [1, 2]),
        (["loss!=4"], [3, 2, 5, 4]),
        (["metric.loss=NaN"], [4]),
        (["net.amp=true"], [1, 2]),
        (["net.amp=null"], [5]),
        (["net.amp=[1,2]"], [10]),
        (["host!=gpu1"], [2]),
        (["state!=succeeded"], [5, 10]),
        (["state=stopped"], [5]),
        (["state=stopped early"], [5]),
    ],
)
def test_where_keeps_the_trials_that_meet_every_condition(where, expected):
    assert numbers(where=where) == expected


def test_names_and_values_may_hold_signs_or_be_taken():
    odd = [trial(1, {"a<b": "x=y", "state": "NY", "seed": 2**60}), trial(2, {"a<b": "z", "seed": 2**60 + 1})]
    for condition in ("a<b=x=y", "param.state=NY", f"seed={2**60}", f"seed<{2**60 + 1}"):
        assert numbers(trials=odd, where=[condition]) == [1]


@pytest.mark.parametrize(
    "query, message",
    [
        ({"where": ["los<1"]}, 'Did you mean "loss"'),
        ({"where": ["lr"]}, "in quotes"),
        ({"where": ["<1"]}, "in quotes"),
        ({"where": ["lr=<1"]}, "not a number"),
        ({"where": ["host<gpu"]}, "not a number"),
        ({"where": ["state=faild"]}, 'Did you mean "failed"'),
        ({"sort": ["epoch"]}, 'Did you mean "epochs"'),
        ({"group_over": ["sed"]}, 'Did you mean "seed"'),
        ({"group_over": ["seed"], "sort": ["meen"]}, 'Did you mean "mean"'),
        ({"group_over": ["seed"], "sort": ["seed"]}, "a group has no one"),
    ],
)
def test_a_slip_is_refused_with_advice(query, message):
    with pytest.raises(UsageError, match=message):
        sheet(**query)


def test_sorting_puts_trials_with_no_value_last_either_way():
    assert numbers(sort=["loss"]) == [5, 3, 1, 2, 4, 10]
    assert numbers(sort=["loss"], reverse=True) == [2, 1, 3, 5, 4, 10]
    assert numbers(sort=["id"]) == [1, 2, 3, 4, 5, 10]
    assert numbers(reverse=True) == numbers()[::-1]


def test_further_sorts_break_ties():
    assert numbers(sort=["seed", "lr"]) == [5, 3, 1, 10, 4, 2]
    assert numbers(sort=["lr", "seed"], reverse=True) == [2, 1, 4, 3, 10, 5]


def test_a_trials_run_time_is_a_column_and_a_metric_may_be_called_time():
    ran = [
        trial(1, {}, started_at=10, ended_at=12.5, metrics={"time": 1}),
        trial(2, {}, started_at=10, ended_at=11, metrics={"time": 2}),
    ]
    assert [row[-2] for row in rows.table(sheet([*ran, trial(3, {})]))[1:]] == [2.5, 1, None]
    assert [sheet(ran, sort=[name]).trials[0].number for name in ("seconds", "time")] == [2, 1]


def test_groups_count_trials_with_no_value_apart_and_rank_unfinished_ones_lower():
    groups = sheet(group_over=["seed"]).groups
    assert [(group.params["lr"], *group.figures().values()) for group in groups] == [
        (1 / 300, 3, None, 1, 1, 0, 0),
        (0.1, 5, math.sqrt(2), 2, 0, 0, 0),
        (1e-5, 1, None, 1, 0, 1, 0),
        (2e-5, None, None, 0, 1, 0, 0),
    ]
    assert sheet(goal="maximize", group_over=["seed"]).groups[0].trials == ["s.2", "s.1"]
    assert [group.params["lr"] for group in sheet(group_over=["seed"], sort=["lr"]).groups] == [
        1e-5,
        2e-5,
        1 / 300,
        0.1,
    ]
    assert sheet(group_over=["seed"], sort=["count"], reverse=True).groups[0].params["lr"] == 0.1


def test_a_sweep_with_no_metric_is_grouped_by_the_first_that_it_reported():
    reported = [trial(1, {"seed": 1}, metrics={"epoch": 9, "tag": "a", "acc": 0.5})]
    assert Sheet(reported, None, None, Query(group_over=["seed"])).groups[0].values == [0.5]


def test_a_sweep_with_no_rows_has_its_csv_header_and_knows_its_parameters():
    empty = Sheet([], "loss", "minimize", Query(where=["lr<1"]), declared=["lr"])
    assert list(map(list, rows.table(empty))) == [
        ["id", "state", "loss", "lr", "host", "exit_code", "attempt", "seconds"]
    ]


def test_an_axis_takes_the_scale_that_spreads_its_values():
    assert axis([1e-4, 1e-3, 1e-2, ABSENT])[:2] == ("log", [0, 0.5, 1, None])
    assert axis(list(range(1, 101))).scale == axis([0, 1e-3, 1]).scale == "linear"
    assert [text for _, text in axis([0, 1e-3, 1], is_setting=True).ticks] == ["0", "0.001", "1"]
    assert axis(["b", "a", "b"]) == ("categorical", [0.75, 0.25, 0.75], [(0.25, "a"), (0.75, "b")])
    assert [text for _, text in axis([n / 20 for n in range(21)]).ticks] == ["0", "0.2", "0.4", "0.6", "0.8", "1"]


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), max_size=12) | st.lists(VALUES, max_size=12))
def test_every_value_has_its_place_on_an_axis(values):
    found = axis(values)
    assert all(0 <= height <= 1 for height in [*found.heights, *(height for height, _ in found.ticks)])


@given(st.lists(st.tuples(VALUES, VALUES), max_size=6))
def test_any_values_give_a_page(pairs):
    trials = [trial(number, {"a": a, "seed": number}, loss) for number, (a, loss) in enumerate(pairs)]
    trials = [job._replace(metrics={}) if isinstance(job.metrics["loss"], list) else job for job in trials]
    for over in ("a", "seed"):
        arranged = Sheet(trials, "loss", "minimize", Query(group_over=[over], sort=["loss"]), ["a", "seed"])
        json.dumps(page.content(arranged), allow_nan=False)


def test_no_text_can_leave_the_pages_data():
    odd = "</script></title><!--<script>$data \udc80"
    trials = [trial(1, {odd: odd}, 1, description=odd), trial(2, {odd: 1}, 2, warnings=[odd])]
    text = reporter.page(sheet(trials), [Manifest("s", "s", odd, 2, "loss", None, [], trials)], None, [])
    assert text.encode().count(b"</script>") == 3 and "<title>&lt;/script&gt;&lt;/title" in text
    assert page_data(text)["name"] == odd


@pytest.mark.parametrize("is_shared", [True, False], ids=["the same steps", "steps of its own"])
def test_the_page_of_a_thousand_trials_with_twenty_metrics_is_under_10_mb(is_shared):
    names, trials, curves = ["loss", *(f"validation/metric_{n}" for n in range(19))], [], {}
    for number in range(1000):
        params = {f"parameter_{n}": math.sin(number + n) for n in range(8)}
        metrics = {name: math.cos(number + n) / 1000 for n, name in enumerate(names)}
        trials.append(trial(number, params, metrics=metrics, started_at=1, ended_at=2))
        curve = [[step * (1000 if is_shared else 1000 + number), 1 / step] for step in range(1, 129)]
        curves[f"s.{number}"] = dict.fromkeys(names, curve)
    record = Manifest("s", "s", "s", 1000, "loss", "minimize", [], trials, {}, curves)
    text = reporter.page(Sheet.of([record], Query()), [record], None, [])
    assert len(text.encode()) < 10**7 and sum(map(all, page_data(text)["curves"].values())) == 1000
    assert all(len(curve) >= 15 and (curve[0][1], curve[-1][1]) == (1, 1 / 128) for curve in curves_in(text))


def test_the_page_says_which_metrics_it_has_no_room_for():
    metrics = {f"m{n}": n for n in range(300)}
    chosen = Sheet([trial(1, {}, metrics=metrics)], None, None, Query(metrics=["m299"]))
    data = page_data(reporter.page(chosen, [], None, []))
    assert data["columns"][0]["name"] == "m299" and "has 200 of the 300 metrics" in data["notes"][-1]
