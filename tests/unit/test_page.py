"""The page of `ct results` in a real browser: at a desk, on a phone, and by keys alone."""

import itertools
import math
import re

import pytest

import browsing
from bench import until
from clustertool.queue.job import Job
from clustertool.queue.manifest import Manifest
from clustertool.report import reporter
from clustertool.report.sheet import Query, Sheet

pytestmark = pytest.mark.slow

TAB, ENTER, SHIFT, DOWN = "\ue004", "\ue007", "\ue008", "\ue015"
MARKUP = "<b>x</b><a href=#>&amp;</a><img src=x>"
FLOORS = {0.0001: 4, 0.001: 2, 0.01: 1}
LR, OPTIMIZER, LOSS = (f"[aria-label={name}] button" for name in ("learning_rate", "optimizer", "loss"))


def record(sweep, runs, metric="loss", **fields):
    """Each run is its parameters and its curves."""
    jobs, curves = [], {}
    for number, (params, series) in enumerate(runs, 1):
        metrics = {name: points[-1][1] for name, points in series.items()}
        known = {"id": f"{sweep}.{number}", "name": sweep, "sweep": sweep, "number": number, "command": "train"}
        known |= {"state": "succeeded", "host": "gpu1", "attempt": 1, "started_at": 10, "ended_at": 10.042}
        known |= {"params": params, "metrics": metrics, "diverged": math.isnan(metrics.get(metric, 0))}
        jobs.append(Job(**dict.fromkeys(Job._fields) | Job._field_defaults | known | fields))
        curves[jobs[-1].id] = series
    return Manifest(sweep, sweep, sweep, len(jobs), metric, metric and "minimize", [], jobs, {}, curves)


def grid():
    """Trial 9 is the best, but trial 10, the other seed of its setting, diverges."""
    runs = []
    for rate, optimizer, seed in itertools.product(FLOORS, ["adam", "sgd"], [0, 1]):
        floor = FLOORS[rate] + (optimizer == "sgd") * 1.5 + seed / 4
        loss = [[100, floor + 2], [200, floor + 1], [300, math.nan if len(runs) == 9 else floor]]
        params = {"learning_rate": rate, "optimizer": optimizer, "weight_decay": rate * 10, "seed": seed}
        runs.append((params, {"loss": loss, "acc": [[150, 0.125], [300, len(runs) / 16]]}))
    return record("s", runs, project="/home/ada/vision", description="A first look", env_names=["DATA", "WORKERS"])


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with browsing.start(tmp_path_factory.mktemp("browser")) as started:
        yield started


@pytest.fixture
def show(browser, tmp_path):
    def show(*records, is_phone=False, **query):
        records, path = list(records or [grid()]), tmp_path / f"{len(list(tmp_path.iterdir()))}.html"
        path.write_text(reporter.page(Sheet.of(records, Query(**query)), records, None, []), "utf-8")
        return browser.open(path, is_phone)

    yield show
    assert browser.errors() == []


def chosen(page):
    return sorted(int(text.split(".")[1]) for text in page.texts("#trials td button"))


def conditions(page):
    return page.each(".condition", "one.firstChild.textContent")


def type_in(page, text):
    page.find("#where").clear()
    page.find("#where").send_keys(text, ENTER)


def traces(page):
    return page.run("return document.getElementById('curves').data")


def lines(page):
    """Those in colour, by their settings."""
    return {one["name"]: one for one in traces(page) if "name" in one and one["mode"] == "lines"}


def ranges(page):
    return page.run(
        "const {xaxis, yaxis} = document.getElementById('curves').layout; return [xaxis.range, yaxis.range]"
    )


def column(page, table, heading):
    return page.texts(f"#{table} td:nth-child({page.texts(f'#{table} th').index(heading) + 1})")


def test_the_header_tells_what_ran_and_diverged_trials_are_marked_and_counted(show):
    page = show()
    assert page.texts(".run > *") == ["s", "A first look", "project /home/ada/vision", "--env DATA, WORKERS"]
    assert page.texts(".tile b") == ["1", "12", "1"] and page.texts(".tile span")[::2] == [
        "best loss, by s.9",
        "diverged",
    ]
    assert page.texts("#trials tr:has(.badge) button") == ["s.10"] and len(page.texts("polyline.diverged")) == 1
    assert (traces(page)[-1]["x"][0], traces(page)[-1]["marker"]["symbol"]) == (200, "x")
    assert set(column(page, "trials", "seconds")) == {"0.042"}
    assert page.texts("#legend button")[0] == "1 learning_rate=0.01, optimizer=adam, weight_decay=0.1, seed=0 s.9"
    type_in(page, "diverged=true")
    assert chosen(page) == [10] and page.texts(".tile.best") == []
    assert [line["y"] for line in lines(page).values()] == [[3.25, 2.25, None, None]]


def test_the_chooser_brings_any_metric_into_the_plots_and_tables(show):
    many = {f"m{number}": [[1, 0], [2, number]] for number in range(12)}
    page = show(record("s", [({"n": n}, {"loss": [[1, n]]} | many) for n in (1, 2)]))
    assert page.texts("#metric option") == ["loss", *many] and "m11" not in page.texts("#trials th")
    assert len(page.texts("#curves .point")) == 2  # One report alone draws no line.
    page.find("#metric").send_keys("m11")
    assert [line["y"][:2] for line in lines(page).values()] == [[0, 11], [0, 11]]
    assert column(page, "trials", "m11") == ["11", "11"] and page.texts(".axis h3") == ["n", "loss", "m11"]


def test_a_narrow_drag_chooses_and_a_second_one_takes_its_place(show):
    page = show()
    page.middle(page.find("#parallel"))
    (x, low), (_, middle), (_, high) = (page.middle(page.find(LR, text)) for text in ("0.0001", "0.001", "0.01"))
    page.drag((x, high + 5), (x, middle - 5))
    assert conditions(page) == ["learning_rate>=0.001"] and chosen(page) == list(range(5, 13))
    assert page.texts(f"{LR}[aria-pressed=true]") == ["0.01", "0.001"]
    page.drag((x, low - 40), (x, low - 30))  # The axis has not moved. No value lies here, so the nearest counts.
    assert conditions(page) == ["learning_rate=0.0001"] and chosen(page) == [1, 2, 3, 4]
    page.press("#reset")
    page.middle(page.find("#parallel"))
    page.drag(page.middle(page.find(LOSS, "4")), page.middle(page.find(LOSS, "2")))
    assert conditions(page) == ["loss>=2", "loss<=4"] and chosen(page) == [1, 5, 6, 7, 8, 11, 12]


def test_a_label_chooses_a_second_joins_it_and_a_mark_goes_with_its_trial(show):
    page = show()
    page.press("#trials td button", "s.3")
    page.press(LR, "0.0001")
    assert chosen(page) == [1, 2, 3, 4] and page.texts("tr.marked button") == ["s.3"]
    page.press(LR, "0.01")
    page.press(OPTIMIZER, "adam")
    assert conditions(page) == ["learning_rate=0.0001,0.01", "optimizer=adam"] and chosen(page) == [1, 2, 9, 10]
    assert page.texts(".marked") == [] and len(lines(page)) == len(page.texts("polyline:not(.out)")) == 4
    page.press(LR, "0.0001")
    page.press("[aria-label='Drop optimizer=adam']")
    assert chosen(page) == [9, 10, 11, 12] and page.texts("#chosen") == ["4 of 12 trials chosen"]
    page.press(LOSS, "none")
    assert conditions(page) == ["learning_rate=0.01", "loss=nan"] and chosen(page) == [10]
    page.press("#reset")
    assert len(chosen(page)) == 12 and page.texts(".marked") == []


def test_typed_conditions_choose_as_where_does_and_a_slip_is_explained(show):
    page = show()
    for text in ("learning_rate<1e-2", " loss >= 3.5 ", "loss!=4", "optimizer==sgd", "acc=0.25", "metric.loss=NaN"):
        page.run("choose([])")
        type_in(page, text)
        assert chosen(page) == sorted(job.number for job in Sheet.of([grid()], Query(where=[text])).trials), text
    type_in(page, "loss>1 and loss<4, optimizer='adam' seed=0,1")
    assert conditions(page) == ["loss>1", "loss<4", "optimizer=adam", "seed=0,1"] and chosen(page) == [5, 6]
    slips = {"rate<1": "learning_rate", "loss<x": "not a number", "optimizer=adm": "adam, sgd", "loss": "Cannot read"}
    for text, advice in slips.items():
        type_in(page, text)
        assert advice in page.find("#slip").text and chosen(page) == [5, 6]
    type_in(page, "loss>9")
    assert chosen(page) == [] and page.texts("#chosen") == ["0 of 12 trials chosen"] and not page.find("#slip").text
    assert "No trial that meets the conditions" in page.find("#no-curves").text


def test_settings_have_mean_curves_follow_the_choice_and_are_never_best_with_a_diverged_seed(show):
    page, best = show(group_over=["seed"]), "learning_rate=0.001, optimizer=adam, weight_decay=0.01"
    assert page.texts(".tile.best > *") == ["2.125 \u00b1 0.18", "best setting: mean loss of 2 trials", best]
    assert column(page, "groups", "mean") == ["2.125", "2.625", "3.625", "4.125", "5.625", "1diverged"]
    assert lines(page)[best]["y"][:3] == [4.125, 3.125, 2.125] and len(lines(page)) == 6
    assert lines(page)["learning_rate=0.01, optimizer=adam, weight_decay=0.1"]["y"][:3] == [3.125, 2.125, None]
    band = next(one for one in traces(page) if one.get("fillcolor") == lines(page)[best]["line"]["color"])
    assert band["y"][2:4] == pytest.approx([2.125 + 0.25 / math.sqrt(2), 2.125 - 0.25 / math.sqrt(2)])
    page.press("#groups td button")
    assert page.texts("#trials .marked button") == ["s.5", "s.6"] and len(lines(page)) == 8
    type_in(page, "optimizer=adam and seed=0")
    assert column(page, "groups", "mean") == ["2", "4", "1diverged"] and page.texts(".tile.best p") == [best]
    page.find("#metric").send_keys("acc")
    assert column(page, "groups", "mean") == ["0.25", "0", "0.5diverged"]
    type_in(page, "learning_rate=0.01")
    assert page.texts(".tile.best b") == ["none"]
    assert show(group_over=["seed"], where=["seed=0"]).texts(".tile.best p") == [best]


def test_seeds_that_report_at_different_steps_have_one_mean(show):
    curves = [[[0, 8], [40, 0]], [[0, 6], [10, 2], [20, 2]]]
    page = show(record("s", [({"seed": n}, {"loss": curves[n]}) for n in (0, 1)]), group_over=["seed"])
    [mean] = lines(page).values()
    assert (mean["x"][:4], mean["y"][:4]) == ([0, 10, 20, 40], [7, 4, 3, 0])


def test_colours_and_the_zoom_outlast_choosing_and_marking(show):
    def colors():
        return {name: line["line"]["color"] for name, line in lines(page).items()}

    page = show()
    before, whole = colors(), ranges(page)
    x, y = page.middle(page.find("#curves"))
    page.drag((x - 200, y - 80), (x + 100, y + 60))
    until(lambda: page.find("#unzoom").is_displayed())
    zoomed = ranges(page)
    page.press("#trials td button", "s.11")
    page.press(OPTIMIZER, "sgd")
    kept = before.keys() & colors().keys()
    assert len(set(before.values())) == 8 and len(kept) == 4 and all(before[name] == colors()[name] for name in kept)
    assert ranges(page) == zoomed != whole and page.texts("#legend [aria-pressed=true] .quiet") == ["s.11"]
    page.press("#unzoom")
    assert ranges(page)[0] == whole[0]


def test_a_curve_that_explodes_does_not_flatten_the_others(show):
    curves = [[[1, 3], [2, 1]], [[1, 3], [2, 1e30], [3, math.nan]]]
    page = show(record("s", [({"n": n}, {"loss": curves[n]}) for n in (0, 1)]))
    assert 3 < ranges(page)[1][1] < 4


def test_keys_alone_reach_and_work_everything(show):
    def tab_to(name):
        for _ in range(25):
            page.keys(TAB)
            if page.focused() == name:
                return
        pytest.fail(f"Tab does not reach {name}")

    page = show()
    tab_to("where")
    page.keys("seed=0", ENTER)
    tab_to("0.01")
    page.keys(DOWN, " ")
    assert chosen(page) == [5, 7] and page.focused() == "0.001"
    tab_to("state")
    page.keys(TAB, ENTER)
    page.keys(" ")
    assert page.texts("#trials [aria-sort=descending]") == ["loss"] and column(page, "trials", "loss") == ["3.5", "2"]
    page.keys(SHIFT, TAB)
    assert page.focused() == "state"
    tab_to("s.7")
    page.keys(DOWN, ENTER)
    assert page.texts("tr.marked button") == ["s.5"]
    page.find("#legend button", "3.5").send_keys(ENTER)
    assert page.texts("tr.marked button") == ["s.7"] and page.focused().endswith("s.7")
    page.find("#reset").send_keys(ENTER)
    assert len(chosen(page)) == 12 and page.focused() == "where"


def test_on_a_phone_nothing_is_cut_off_or_overlaps(show):
    page = show(is_phone=True, group_over=["seed"])
    assert page.run("return [innerWidth, document.documentElement.scrollWidth]") == [390, 390]
    assert page.boxes("#curves .nsewdrag")[0]["width"] > 290
    [sheet], std = page.boxes("#groups"), page.texts("#groups th").index("std") + 1
    assert all(box["right"] <= sheet["right"] for box in page.boxes(f"#groups tr > :nth-child({std})"))
    assert page.texts(LR) == ["0.01", "0.001", "0.0001"]
    words = ".axis h3, .axis button"
    assert not any(page.each(words, "one.scrollWidth > one.clientWidth || one.scrollHeight > one.clientHeight"))
    [frame], boxes = page.boxes("#parallel"), page.boxes(words)
    assert all(frame["left"] <= box["left"] and box["right"] <= frame["right"] + 1 for box in boxes)
    for a, b in itertools.combinations(boxes, 2):
        across, down = (min(a[far], b[far]) - max(a[near], b[near]) for near, far in (("x", "right"), ("y", "bottom")))
        assert min(across, down) < 1


def test_on_a_phone_a_swipe_scrolls_and_a_tap_chooses(show):
    page = show(is_phone=True)
    page.press(LR, "0.001")
    page.press("#trials td button", "s.6")
    assert chosen(page) == [5, 6, 7, 8] and page.texts("tr.marked button") == ["s.6"]
    assert page.texts("#echo") == ["4 of 12 trials chosen: learning_rate=0.001"]
    whole = ranges(page)
    for plot in ("#parallel", "#curves"):
        assert page.swipe(plot) > 100 and ranges(page) == whole and chosen(page) == [5, 6, 7, 8]
    page.press("#finger")
    assert page.swipe("#curves") == 0
    until(lambda: ranges(page) != whole)


def test_several_sweeps_share_a_page(show):
    runs = [({"seed": n}, {"loss": [[1, 9], [2, n]]}) for n in (1, 2)]
    later = [(params, {"loss": [[1, 9], [2, params["seed"] / 4]]}) for params, _ in runs]
    records = record("old", runs, None, project="/a"), record("new", later, None, description="With warm-up")
    page = show(*records)
    assert page.texts(".run > *") == ["old (old)", "project /a", "new (new)", "With warm-up"]
    assert {name: line["y"][1] for name, line in lines(page).items() if "seed=1" in name} == {
        "name=old, seed=1": 1,
        "name=new, seed=1": 0.25,
    }
    assert page.texts(".tile.best span") == ["best loss, by new.1"] and "judge by its name" in page.texts("#about")[0]
    page.press(".axis button", "old")
    assert page.texts("#trials td button") == ["old.1", "old.2"]
    assert show(*records, group_over=["seed"]).texts(".tile.best p") == ["sweep=new"]


def test_markup_stays_text_everywhere(show):
    runs = [({"<i>k</i>": value}, {MARKUP: [[1, 2], [2, 1], [3, 0]]}) for value in (MARKUP, "\x1b\u202e")]
    page = show(record("<u>s</u>", runs, MARKUP, description=MARKUP, project=MARKUP, env_names=[MARKUP]))
    page.press(".axis button", MARKUP)
    assert conditions(page) == [f"<i>k</i>={MARKUP}"] and "\\u001b\\u202e" in page.texts(".axis button")
    page.hover(page.middle(page.find("#curves .nsewdrag")))
    until(lambda: page.texts(".hovertext"))
    assert re.search(f"<u>s</u>.1.*<i>k</i>={MARKUP}", page.texts(".hovertext")[0])
    assert page.texts("img, u, i, .hovertext a, td b, h2 b, .run span b") == []
    assert page.texts("#metric option") == [MARKUP] and page.texts("#curves-title") == [f"Curves of {MARKUP}"]


def test_a_page_with_nothing_to_plot_says_so(show):
    for page in map(show, [record("s", []), record("s", [({}, {})], None, state="queued", started_at=None)]):
        assert "No trial has a curve" in page.find("#no-curves").text and "nothing" in page.find("#parallel").text
