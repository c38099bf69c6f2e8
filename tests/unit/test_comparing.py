"""One sheet over several sweeps and jobs: the words of a command, goals, divergence, and tables for a paper."""

import math
import re
import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from clustertool.errors import UsageError
from clustertool.host.state import plan
from clustertool.queue import ranking, words
from clustertool.queue.job import Job
from clustertool.queue.manifest import Manifest
from clustertool.report import paper, remarks, rows
from clustertool.report.query import read
from clustertool.report.sheet import Sheet

quick = settings(max_examples=60, derandomize=True, deadline=None)


def job(id, command="train", params=(), diverged=False, state="succeeded", code="c0de", **metrics):
    sweep, _, number = id.partition(".")
    known = {
        "attempt": 1,
        "id": id,
        "name": sweep,
        "sweep": sweep if number else None,
        "number": int(number or 1),
        "state": state,
    }
    known |= {"command": command, "params": dict(params), "metrics": metrics, "diverged": diverged, "code": code}
    return Job(**dict.fromkeys(Job._fields) | known)


def record(*jobs, metric=None, goal=None, **more):
    first = jobs[0].sweep or jobs[0].id
    return Manifest(first, first, first, len(jobs), metric, goal, [], list(jobs), **more)


def grid(name, losses, first_seed=0, program="train", code="c0de", **more):
    """`losses` has each seed's, by the rate."""
    points = [(lr, seed, loss) for lr in losses for seed, loss in enumerate(losses[lr], first_seed)]
    jobs = [
        job(f"{name}.{number}", f"{program} --rate {lr} --seed={seed}", {"lr": lr, "seed": seed}, code=code, loss=loss)
        for number, (lr, seed, loss) in enumerate(points, 1)
    ]
    jobs = [one._replace(diverged=not math.isfinite(one.metrics["loss"])) for one in jobs]
    return record(*jobs, **{"metric": "loss", "goal": "minimize"} | more)


def loop(*commands):
    return [record(job(f"j{number}", command, loss=number)) for number, command in enumerate(commands)]


def sheet(*records, **choice):
    return Sheet.of(records, read(choice))


def groups(*records):
    return [(group.params, group.trials) for group in sheet(*records, group_over="seed").groups]


def rendered(text):
    """Each cell as a real Markdown reader sees it, with <b> for bold."""
    table = []
    for token in MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(text):
        table += [[]] * (token.type == "tr_open")
        if token.type == "inline":
            assert {child.type for child in token.children} <= {"text", "strong_open", "strong_close"}
            table[-1].append("".join("<b>" * (one.type == "strong_open") + one.content for one in token.children))
    return table


@pytest.mark.parametrize(
    "command, expected",
    [
        ("python t.py --lr 0.1 --lr=0.2 lr=0.3 +a.b=1", [("lr", "0.1"), ("lr", "0.2"), ("lr", "0.3"), ("a.b", "1")]),
        ("SEED=1 python -u -m pkg.t -s 2 --amp --x -1e-3", [("SEED", "1"), ("s", "2"), ("amp",), ("x", "-1e-3")]),
        ("torchrun --standalone t.py --config c.py", [("standalone",), ("config", "c.py")]),
        ("t --layers 64 32 data --set a=1 b='x y'", [("layers", "64", "32"), ("set",), ("a", "1"), ("b", "x y")]),
        ("t --amp>log 2>&1;u --n \\\n 3 # --no 1", [("amp",), ("n", "3")]),
        ('t --out "a \\" b" --when $(date +%s) --e=', [("out", 'a " b'), ("when", "$(date +%s)"), ("e", "")]),
        ("python -c 'x=1' --it's", []),
    ],
)
def test_settings_are_found_in_each_spelling(command, expected):
    found = words.settings(words.split(command))
    assert [(setting.name, *setting.values) for setting in found] == expected


@quick
@given(st.lists(st.text(st.sampled_from("a1 \t\n'\"\\$()#;&|<>=-é"), max_size=6), max_size=5))
def test_quoted_words_are_read_back(line):
    assert words.split(shlex.join(line)) == line


@quick
@given(st.text(st.sampled_from("a1 \n'\"\\$()#;=-"), max_size=30))
def test_any_text_has_settings_that_do_not_overlap(text):
    line = words.split(text)
    edges = [edge for setting in words.settings(line) for edge in (setting.start, setting.end)]
    assert edges == sorted(edges) and all(edge <= len(line) for edge in edges)


def test_a_loops_jobs_get_the_parameters_that_differ():
    jobs = loop("t --n 5 --lr 1e-3", "t --n 5 --lr=0.001 --amp", "bash -c 'u --n 5 lr=2 --lr 3'", "t --n 5")
    assert [one.params for one in sheet(*jobs).trials] == [
        {"command": "t", "lr": 0.001},
        {"command": "t", "lr": 0.001, "amp": True},
        {"command": "u", "lr": [2, 3]},
        {"command": "t"},
    ]


def test_a_seed_in_a_name_parts_no_group_but_another_program_does():
    commands = [f"{name}.py --seed {seed} --out l2-s{seed} > {name}{seed:02}.log" for name in "ab" for seed in (1, 2)]
    assert groups(*loop(*commands)) == [
        ({"command": "a.py", "out": "l2-s{seed}"}, ["j0", "j1"]),
        ({"command": "b.py", "out": "l2-s{seed}"}, ["j2", "j3"]),
    ]
    apart = sheet(*loop("t --seed 1 --out x", "t --seed 2 --out y"), group_over="seed")
    assert len(apart.groups) == 2 and "If one of out only names a run" in remarks.hints(apart, [])[0]


def test_more_seeds_of_the_same_command_join_their_group_with_a_caution():
    both = sheet(grid("a", {1: [1, 2], 2: [7, 8]}), grid("b", {1: [6]}, 2, code="new"), group_over="seed")
    assert [group.values for group in both.groups] == [[1, 2, 6], [7, 8]]
    said = "\n".join(remarks.cautions(both))
    assert "different code: a.1, a.2, a.3" in said and "`ct diff a.1 b.1`" in said


def test_sweeps_that_differ_only_in_their_seeds_are_averaged_and_it_is_said():
    both = sheet(grid("a", {1: [1, 2], 2: [7, 8]}), grid("b", {1: [6, 7], 2: [9, 9]}, 2), group_over="seed")
    assert [group.values for group in both.groups] == [[1, 2, 6, 7], [7, 8, 9, 9]]
    assert remarks.cautions(both) == ["a mean takes in trials of a, b, which were submitted apart"]


def test_a_trial_that_was_run_again_alone_joins_its_sweeps_group():
    def trial(key, net, seed):
        return job(key, f"t {net} --out runs/{net}-s{seed}", {"net": net, "seed": seed}, loss=seed)

    sweep = record(trial("a.1", "x", 1), trial("a.2", "y", 2))
    assert groups(sweep, record(trial("b", "x", 3)), record(job("c", "u", loss=9))) == [
        ({"net": "x", "command": "t"}, ["a.1", "b"]),
        ({"net": "y", "command": "t"}, ["a.2"]),
        ({"command": "u"}, ["c"]),
    ]


def test_other_flags_and_the_same_seeds_again_make_groups_of_their_own():
    first = grid("a", {1: [1, 2]})
    assert [params for params, _ in groups(first, grid("b", {1: [3, 4]}, 2, "train --wide"))] == [
        {"lr": 1},
        {"lr": 1, "wide": True},
    ]
    assert [params["sweep"] for params, _ in groups(first, grid("b", {1: [3, 4]}))] == ["a", "b"]
    old, new, again = (record(job(key, "t --seed 1", code=code, loss=1)) for key, code in ["xc", "yd", "zd"])
    other = record(job("w", "t --seed 2", code="c", loss=1))
    assert groups(old, other, new) == [({"code": "c"}, ["x", "w"]), ({"code": "d"}, ["y"])]
    assert (
        "the same seed more than once, as with y, z"
        in remarks.cautions(sheet(other, new, again, group_over="seed"))[-1]
    )


def test_a_trial_that_is_named_twice_counts_once_and_a_retrys_arguments_are_told():
    one = grid("a", {1: [1, 2]}, arguments={"a.2": "--batch 8"})
    twice = sheet(one, record(one.jobs[0]), group_over="seed")
    assert twice.groups[0].values == [1, 2]
    assert remarks.cautions(twice) == ["a.2 ran with further arguments from a retry: --batch 8"]


def test_what_diverged_never_wins():
    one = grid("a", {1: [0.1, math.nan], 2: [5, 7], 3: [-math.inf, 0.2]})
    found = sheet(one, group_over="seed")
    assert [job.id for job in found.trials] == ["a.1", "a.6", "a.3", "a.4", "a.2", "a.5"]
    assert rows.table(found) == [
        ["mean", "std", "count", "missing", "unfinished", "lr", "diverged"],
        [6, math.sqrt(2), 2, 0, 0, 2, 0],
        [0.1, None, 1, 1, 0, 1, 1],
        [0.2, None, 1, 1, 0, 3, 1],
    ]
    assert rendered(paper.table(found, "markdown")) == [
        ["lr", "loss ↓", "n", "note"],
        ["2", "<b>6.0000 ± 1.4142", "2", ""],
        ["1", "0.1000", "1", "1 of 2 diverged"],
        ["3", "0.2000", "1", "1 of 2 diverged"],
    ]
    assert (
        "--where leaves a.2, a.5, which diverged" in remarks.cautions(sheet(one, group_over="seed", where="loss>0"))[0]
    )


def test_a_metric_that_is_asked_for_may_diverge_too():
    one = record(job("a.1", loss=1, kl=math.inf), job("a.2", loss=2, kl=3), metric="loss", goal="minimize")
    assert [(job.id, job.diverged) for job in sheet(one, metric=["loss", "kl"]).trials] == [
        ("a.2", False),
        ("a.1", True),
    ]


def test_the_best_value_follows_each_metrics_goal():
    extremes = {
        "a.1": {"min": {"loss": 1, "acc": 0.1, "x": 0}, "max": {"loss": 9, "acc": 0.9, "x": 8}},
        "a.2": {"min": {"loss": 2, "acc": 0.2, "x": 1}, "max": {"loss": 8, "acc": 0.7, "x": 7}},
    }
    jobs = job("a.1", loss=5, acc=0.5, x=4), job("a.2", loss=3, acc=0.6, x=5), job("a.3", loss=0, x=6)
    one = record(*jobs, metric="loss", goal="minimize", extremes=extremes)
    best = sheet(one, summary="best")
    assert [job.metrics for job in best.trials] == [
        {"loss": 1, "acc": 0.9, "x": 4},
        {"loss": 2, "acc": 0.7, "x": 5},
        {"x": 6},  # Its files were not read, and its last loss is not its best.
    ]
    assert "x: the last value is shown" in remarks.hints(best, ["loss", "x"])[1]
    assert "to judge by its name" in remarks.directions(best, ["acc"])[1]
    with pytest.raises(UsageError, match="x: ct cannot tell whether higher or lower"):
        sheet(one, summary="best", metric="x")
    assert sheet(one, summary="best", metric=["acc", "x"], goal=["min", "max"]).trials[0].metrics["x"] == 8
    told = one._replace(summaries={"x*": "max"})
    assert sheet(told, summary="best", metric="x").trials[0].metrics["x"] == 8
    assert "asks for the best value of x" in remarks.hints(sheet(told), ["x"])[0]
    assert remarks.hints(sheet(told, summary="last"), ["x"]) == []


@pytest.mark.parametrize(
    "goal, names",
    [
        ("minimize", "val/loss valLoss train_loss_epoch top1_error"),
        ("maximize", "eval_accuracy val_f1 test/AUC"),
        (None, "lr neg_loss loss_scale error_score reward_std"),
    ],
)
def test_only_a_plain_name_gives_a_goal(goal, names):
    assert set(map(ranking.goal_by_name, names.split())) == {goal}


@pytest.mark.parametrize(
    "choice, message",
    [
        ({"metric": "los"}, 'no trial has reported "los". The nearest names are: loss'),
        ({"goal": ["min", "max"]}, "more often than --metric"),
        ({"goal": "up"}, 'goal cannot be "up"'),
        ({"summary": "bset"}, 'Did you mean "best"'),
        ({"metrics": "loss"}, 'Did you mean "metric"'),
        ({"metric": 3}, "metric must be text"),
        ({}, "one of these sweeps minimizes"),
    ],
)
def test_a_slip_is_refused(choice, message):
    with pytest.raises(UsageError, match=message):
        sheet(grid("a", {1: [1]}), grid("b", {1: [2]}, goal="maximize"), **choice)


def test_a_papers_table_hides_no_gap_and_bolds_only_what_it_knows():
    def trial(number, net, state="succeeded", **metrics):
        return job(f"a.{number}", params={"net": net, "seed": number}, state=state, **metrics)

    jobs = [
        trial(1, "a_b", acc=0.5, x=-1e-9),
        trial(2, "a_b", acc=0.7),
        trial(3, "[50%]", acc=0.9, x=2e-9),
        trial(4, "[50%]", "running", acc=0.8, x=4e-9),
        trial(5, "[50%]", "failed"),
    ]
    found = sheet(record(*jobs), metric=["acc", "x"], group_over="seed")
    assert [re.sub(" +", " ", line) for line in paper.table(found, "latex").splitlines()[1:]] == [
        r"\begin{tabular}{lrrrl}",
        r"\toprule",
        r"net & acc $\uparrow$ & x & n & note \\",
        r"\midrule",
        r"a\_b & \textbf{0.6000 $\pm$ 0.1414} & $-$1.000$\times 10^{-9}$ (n=1) & 2 & \\",
        r"{[}50\%{]} & 0.8500 $\pm$ 0.0707 & 3.000$\times 10^{-9}$ $\pm$ 1.414$\times 10^{-9}$ & 2 & "
        r"1 of 3 unfinished, 1 of 3 with no value \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]
    assert "x: ct cannot tell" in remarks.directions(found, paper.metrics(found))[1]


@quick
@given(st.text(st.sampled_from("a_*`|\\[]()<>&#~$!;"), min_size=1, max_size=8), st.floats(), st.floats())
def test_any_text_stays_text_and_any_number_is_near_its_value(text, one, other):
    jobs = job("a.1", params={text: text}, x=one), job("a.2", params={text: "-"}, x=other)
    head, *body = rendered(paper.table(sheet(record(*jobs), metric="x", sort="id"), "markdown"))
    assert head[:2] == [text, "x"] and body[0][0] == text
    for row, value in zip(body, (one, other), strict=True):
        assert float(row[1]) == pytest.approx(value, rel=0.01) if abs(value) < 1e308 else True
    latex = paper.table(sheet(record(*jobs), metric="x"), "latex").splitlines()[3]
    assert not set(re.sub(r"\\[&%$#_{}]|\\text\w+\{\}|\{[][*]\}|&.*", "", latex)) & set("_*`|\\[]<>#~${}")


def test_a_retrys_argument_that_sets_a_parameter_shows_in_its_place():
    found = sheet(grid("a", {1: [1, 2], 2: [3, 4]}, arguments={"a.1": "--lr 2.0"}), group_over="seed")
    assert [group.trials for group in found.groups] == [["a.2"], ["a.1", "a.3", "a.4"]]
    assert "1 of 3 retried with --lr 2.0" in paper.table(found, "markdown")


def test_of_two_records_of_a_job_the_later_counts():
    old, new = job("a", state="running", loss=9), job("a", loss=1)
    assert sheet(record(old), record(new)).trials == sheet(record(new), record(old)).trials == [new]


def test_where_the_output_goes_parts_no_group():
    assert len(groups(*loop("t --seed 1 > a.log 2>&1", "t --seed 2 | tee -a b.log"))) == 1


def test_a_mean_that_lacks_a_seed_is_not_bold_and_the_seed_is_named():
    whole = grid("a", {1: [1, 1], 2: [3, 4]})
    found = sheet(whole._replace(jobs=[whole.jobs[0]._replace(metrics={}), *whole.jobs[1:]]), group_over="seed")
    assert [row[1].startswith("<b>") for row in rendered(paper.table(found, "markdown"))[1:]] == [False, True]
    assert "a.1 succeeded without reporting loss" in remarks.cautions(found)


@pytest.mark.parametrize("name", ["loss", "discriminator_loss", "trainLoss", "loss/main", "D loss", "celoss"])
def test_any_loss_shows_divergence_but_no_best_or_scale(name):
    assert plan.has_diverged({"acc": 0.1, name: math.nan}, "acc")
    assert not plan.has_diverged({f"best_{name}": math.inf, f"{name}_scale": math.inf, "grad": math.nan}, "acc")


@pytest.mark.parametrize("choice", [{"where": "lr=1,seed=0"}, {"where": "lr<2 and seed=0"}, {"metric": "loss,loss"}])
def test_several_in_one_flag_are_refused_with_the_fix(choice):
    with pytest.raises(UsageError, match="of its own"):
        sheet(grid("a", {1: [1, 2]}), **choice)
