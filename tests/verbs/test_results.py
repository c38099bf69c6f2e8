"""`ct results`: its table, its groups, and its page in a real browser."""

import csv
import io
import json
import os

import pytest

from bench import until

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
def browser(program, tmp_path):
    webdriver = pytest.importorskip("selenium.webdriver")
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync disable-dev-shm-usage window-size=1300,2000" + " no-sandbox" * (os.geteuid() == 0)
    for flag in [*flags.split(), f"user-data-dir={tmp_path / 'browser'}"]:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    # With the driver's path given, selenium downloads none.
    with webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver"))) as driver:
        yield driver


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
    assert len(found["trials"]) == 3 and '"curve":[[1,0.75],[2,0.5],[3,0.25]]' in (site.project / "s.html").read_text()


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
    def texts(selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((one) => one.textContent)"
        return browser.execute_script(script, selector)

    def lines(plot):
        return len(texts(f"#{plot} .scatterlayer path.js-line"))

    sweep, start = run_sweep(local)
    sweep["parameters"]["<i>kind</i>"] = {"values": [MARKUP, "a&amp;\x1b"]}
    start("--wait", "-n", "<u>name</u>")
    local.ct("results", "<u>name</u>", "--html", "s.html", "--group-over", "seed")
    browser.get((local.project / "s.html").as_uri())
    until(lambda: lines("parallel") == 8)
    assert lines("curves") == 6 and texts("h1") == ["<u>name</u>"] and len(texts("#groups tbody tr")) == 4
    assert {"<i>kind</i>", MARKUP[:31] + "…", "a&amp;\\u001b"} <= set(texts("#parallel .annotation-text"))
    assert MARKUP in texts("#trials td") and texts("img, u, i, td b, .failure b") == []
    [failure] = texts(".failure")
    assert "user-exception · 2 trials" in failure and f"</script>{MARKUP}" in failure and "Fix: " in failure

    loss = browser.find_elements("css selector", "#trials th")[2]
    loss.click()
    loss.click()
    assert texts("#trials td:nth-child(3)") == ["1", "1", "0.5", "0.5", "0.25", "0.25", "-", "-"]

    plot = browser.find_element("id", "parallel")
    drag = pytest.importorskip("selenium.webdriver").ActionChains(browser, duration=0)
    drag.move_to_element_with_offset(plot, 400, -170).click_and_hold().move_by_offset(50, 30).move_by_offset(120, 40)
    drag.release().perform()
    until(lambda: texts("#trials td:nth-child(3)") == ["1", "1"])
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    assert [entry for entry in browser.get_log("browser") if entry["level"] == "SEVERE"] == []

    local.ct("results", "<u>name</u>", "--html", "part.html", "--where", "state=succeeded")
    browser.get((local.project / "part.html").as_uri())
    assert texts("#failures") == ["No trial that meets the conditions has failed."]
    assert browser.execute_script("return ranked.map((trial) => trial.place)") == [1, 1, 3, 3, 5, 5]
