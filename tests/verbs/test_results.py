"""`ct results`: its table, its groups, and its page in a real browser."""

import csv
import io
import json

import pytest

import browsing

MARKUP = "<b>x</b><img src=x onerror=alert(1)>"
TRAIN = """import json, sys
given = json.loads(sys.argv[1])
if given["lr"] == 1 and given["seed"] == 2:
    raise ValueError(sys.argv[2])
for epoch in (3, 2, 1):
    print("loss=%s" % (given["lr"] * given["seed"] * epoch))
"""


def run_sweep(user):
    user.write("train.py", TRAIN)
    parameters = {"lr": {"values": [1, 0.25]}, "seed": {"values": [1, 2]}, "epochs": {"value": 3}}
    command = ["${interpreter}", "train.py", "${args_json}", f"</script>{MARKUP}"]
    sweep = {"method": "grid", "metric": {"name": "loss"}, "parameters": parameters, "command": command}
    return sweep, lambda *flags: user.ct("sweep", user.write("s.yaml", json.dumps(sweep)).name, *flags, code=None)


@pytest.fixture
def browser(tmp_path):
    with browsing.start(tmp_path / "browser") as started:
        yield started


def test_results_filter_sort_and_group_in_every_form(site):
    _, start = run_sweep(site)
    done = start("--wait")
    assert done.stdout.splitlines()[1].split() == ["ID", "STATE", "loss", "lr", "seed", "HOST", "TIME"]
    assert "the same in all: epochs=3" in done.stderr
    assert [line.split() for line in site.ct("results", "s", "--group-over", "seed").stdout.splitlines()] == [
        ["MEAN(loss)", "STD", "COUNT", "lr", "MISSING"],
        ["0.375", "0.176777", "2", "0.25"],
        ["1", "-", "1", "1", "1"],
    ]
    assert "1 failed: `ct why " in site.ct("results", "s").stderr
    text = site.ct("results", "s", "--csv", "--where", "lr<0.5", "--sort", "seed", "--reverse").stdout
    assert [(row["seed"], row["epochs"]) for row in csv.DictReader(io.StringIO(text))] == [("2", "3"), ("1", "3")]
    found = site.json("results", "s", "--group-over", "seed", "--where", "state=succeeded", "--html", "s.html")
    assert [(group["params"]["lr"], group["count"]) for group in found["groups"]] == [(0.25, 2), (1, 1)]
    assert len(found["trials"]) == 3
    assert [[1, 0.75], [2, 0.5], [3, 0.25]] in browsing.curves_in((site.project / "s.html").read_text())


def test_slips_are_refused_and_a_sweep_with_no_finished_trial_is_no_error(local):
    sweep = local.sweep(2, "--env", "HOLD=go")
    assert local.ct("results", sweep, "--html", "empty.html").stdout == ""
    assert '"failures":[]' in (local.project / "empty.html").read_text()
    assert (
        local.ct("results", sweep, "--csv", "--where", "n>5").stdout.strip()
        == "id,state,n,host,exit_code,attempt,seconds"
    )
    assert 'Did you mean "state"' in local.ct("results", sweep, "--sort", "stat", code=2).stderr
    assert "cannot be written" in local.ct("results", sweep, "--html", "no/such.html", code=2).stderr
    kept = local.write("grid.yaml", "method: grid")
    assert "such as grid.html" in local.ct("results", sweep, "--html", "grid.yaml", code=2).stderr
    assert kept.read_text() == "method: grid" and local.ct("results", sweep, "--html", "empty.html")


def test_the_page_draws_offline_and_keeps_markup_as_text(local, browser):
    sweep, start = run_sweep(local)
    sweep["parameters"]["<i>kind</i>"] = {"values": [MARKUP, "a&amp;\x1b"]}
    start("--wait", "-n", "<u>name</u>", "--env", "DATA=1")
    local.ct("results", "<u>name</u>", "--html", "s.html", "--group-over", "seed")
    texts = browser.open(local.project / "s.html").texts
    assert len(texts("polyline")) == 8 and len(texts("#legend button")) == len(texts("#groups tbody tr")) == 4
    assert texts("h1") == ["<u>name</u>"] and texts(".run .quiet") == [f"project {local.project}", "--env DATA"]
    assert {"<i>kind</i>", MARKUP, "a&amp;\\u001b"} <= set(texts(".axis h3, .axis button"))
    assert MARKUP in texts("#trials td") and texts("img, u, i, td b, .failure b") == []
    [failure] = texts(".failure")
    assert "user-exception · 2 trials" in failure and f"</script>{MARKUP}" in failure and "Fix: " in failure
    browser.press("#trials th", "loss")
    browser.press("#trials th", "loss")
    assert texts("#trials td:nth-child(3)") == ["1", "1", "0.5", "0.5", "0.25", "0.25", "-", "-"]
    assert browser.run("return performance.getEntriesByType('resource')") == browser.errors() == []

    local.ct("results", "<u>name</u>", "--html", "part.html", "--where", "state=succeeded")
    browser.open(local.project / "part.html")
    assert texts("#failures") == ["No trial that meets the conditions has failed."]
    assert browser.run("return ranked.map((trial) => trial.place)") == [1, 1, 3, 3, 5, 5]
