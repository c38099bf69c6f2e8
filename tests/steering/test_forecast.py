"""The estimate of a sweep's end, and a waiting job's place in the queue."""

import heapq
import math
import os
import random
import re
import time
from datetime import datetime
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clustertool import Cluster
from clustertool.host.daemon import lineup, pace
from clustertool.queue import forecast
from clustertool.queue.forecast import Seat
from clustertool.queue.work import Target, Work


def host(lengths=(), ages=(), seats=None):
    seats = len(ages) if seats is None else seats
    return {"ended": len(lengths), "lengths": pace.spread(list(lengths)), "ages": list(ages), "seats": seats}


def estimate(paces, waiting, most=None):
    return forecast.estimate(paces, waiting, most, paces)


def play(seats, count, length):
    """Each trial's host, start and end. `seats` names each seat's host."""
    free, runs = [(0.0, seat, name) for seat, name in enumerate(seats)], []
    for _ in range(count):
        began, seat, name = heapq.heappop(free)
        runs.append((name, began, began + length(name)))
        heapq.heappush(free, (runs[-1][2], seat, name))
    return runs


def error_at_a_quarter(runs):
    """As a share of the time that is left."""
    ends = sorted(end for _, _, end in runs)
    now, paces = ends[len(runs) // 4] + 1e-6, []
    for name in {name for name, _, _ in runs}:
        own = [(began, end) for one, began, end in runs if one == name and began <= now]
        paces.append(host([b - a for a, b in own if b <= now], [now - a for a, b in own if b > now]))
    return estimate(paces, sum(began > now for _, began, _ in runs)) / (ends[-1] - now) - 1


@pytest.mark.parametrize(
    ("paces", "waiting", "most", "seconds"),
    [
        ([host([100, 100], [30, 90])], 0, None, 70),
        ([host([100, 100], [30, 90])], 3, None, 210),
        ([host([100, 100], [30, 90])], 3, 1, 370),  # -r was lowered, so the next starts once both have ended.
        ([host([100, 100], [30, 90], seats=1)], 3, None, 370),
        ([host([100], [], seats=2)], 4, None, 200),  # Between two trials.
        ([host([100], [0]), host([300], [0])], 6, None, 600),
        ([host([100], [0]), host([300], [0], seats=0)], 6, None, 700),
        ([host([100], [0]), host([], [20])], 2, None, 200),
        ([host([100], [150])], 0, None, 50),
        ([host([], [30, 90])], 3, None, None),
        ([host([100], [])], 3, None, None),
        ([host([100], [10], seats=0)], 3, None, None),
    ],
)
def test_the_estimate(paces, waiting, most, seconds):
    assert estimate(paces, waiting, most) == (seconds and pytest.approx(seconds))


@given(st.lists(st.builds(Seat, st.integers(0, 400), st.integers(1, 90)), min_size=1, max_size=9), st.integers(1, 300))
def test_counting_turns_at_once_ends_as_taking_them_one_by_one(seats, waiting):
    free = sorted(seats)
    for _ in range(waiting):
        heapq.heapreplace(free, Seat(sum(free[0]), free[0].length))
    assert forecast.finish(seats, waiting) == max(free).free


def test_equal_trials_are_within_15_percent_after_a_quarter_on_hosts_of_any_speed():
    chance = random.Random(1)
    for _ in range(200):
        speeds = {name: chance.uniform(100, 250) for name in range(chance.randint(1, 4))}
        seats = [name for name in speeds for _ in range(chance.randint(1, 8))]
        runs = play(seats, len(seats) * chance.randint(10, 20), lambda name: speeds[name] * chance.uniform(0.98, 1.02))  # noqa: B023
        assert abs(error_at_a_quarter(runs)) < 0.15


def test_the_short_trials_that_end_first_do_not_stand_for_all():
    chance = random.Random(1)
    errors = [error_at_a_quarter(play([0] * 16, 160, lambda _: chance.choice([10, 10, 100]))) for _ in range(100)]
    assert abs(sum(errors) / len(errors)) < 0.25


@pytest.mark.parametrize(
    ("state", "ending", "blame", "tells"),
    [
        ("succeeded", None, None, True),
        ("stopped", "behind", None, True),
        ("failed", None, None, True),
        ("failed", "time-limit", None, True),
        ("failed", None, "early", False),
        ("failed", "preempted", None, False),
        ("stopped", "requested", None, False),
        ("lost", None, None, False),
    ],
)
def test_which_ends_tell_of_the_trials_to_come(state, ending, blame, tells):
    assert pace.is_telling({"state": state, "ending": ending, "blame": blame}) == tells


def test_an_estimate_is_no_finer_than_it_deserves():
    texts = [forecast.about(seconds)[6:] for seconds in (0, 41, 56, 3590, 7700, 86300, 200_000)]
    assert texts == ["5s", "45s", "1m", "1h00m", "2h10m", "1d00h", "2d08h"]


def test_trials_are_shared_out_only_if_something_moves_them_and_an_unheard_host_leaves_no_estimate():
    def sweep(heard, silent=()):
        request = {"id": "s", "count": 8, "steers": [], "extensions": [], "is_sweep": True, "max_running": None}
        work = Work(request, {"members": {name: {"folder": name} for name in "ab"}})
        for name, waiting in heard.items():
            view = {"request": request, "deal": work.deal, "undelivered": [], "running_on": [name]}
            view |= {"counts": {"succeeded": 1, "running": 1, "queued": waiting}, "paces": {name: host([100], [0])}}
            work.add(mock.Mock(folder=name), view)
        work.silent = set(silent)
        return Target(work)

    assert forecast.seconds_left(sweep({"a": 4, "b": 0})) == 500
    assert forecast.seconds_left(sweep({"a": 4, "b": 0}), is_watched=True) == 300
    assert forecast.seconds_left(sweep({"a": 4})) is None
    assert forecast.seconds_left(sweep({"a": 4, "b": 0}, silent="b")) is None


def test_a_wide_job_waits_for_enough_ends_and_a_limited_sweep_for_its_own():
    wide = lineup.Party("wide", (0, 0, 1), [], [1], 2, math.inf)
    limited = lineup.Party("limited", (-1, 1, 5), [5], [2, 3], 1, 1)
    other = lineup.Party("other", (0, 1, 4), [4], [2], 1, math.inf)
    assert [name for name, _ in lineup.order([wide, limited, other])] == ["limited", "limited", "wide", "other"]


@pytest.mark.parametrize("gpus", ["0", "0;1"])
def test_jobs_start_in_the_order_of_their_places(local, gpus):
    script = (local.project / "job.sh").read_text()
    local.write("job.sh", script.replace("note start", "HOLD=$CT_JOB_ID; note start"), 0o755)
    where, seats = ["-m", f"localhost{{{gpus}}}"], len(gpus.split(";"))
    sweep = local.sweep(seats + 3, *where)
    local.started(seats)
    low, _, high, paused = (local.submit(*where, f"--priority={one}", "./job.sh") for one in (-1, 0, 1, 2))
    local.ct("pause", paused)
    jobs = {job["id"]: job for job in local.jobs()}
    places = {job["place"]: name for name, job in jobs.items() if job["place"]}
    assert sorted(places) == [1, 2, 3, 4, 5, 6] and (places[1], places[6]) == (high, low)
    table = local.ct("ps").stdout
    assert re.search(rf"{low} .* queued +-1 +6 ", table) and re.search(rf"{paused} .* paused +2 +localhost", table)
    assert re.search(rf"{sweep} .* running +{jobs[f'{sweep}.{seats + 1}']['place']} ", table)
    running = sorted((name for name in jobs if jobs[name]["started_at"]), key=lambda name: jobs[name]["started_at"])
    for at, name in enumerate([*running, *map(places.get, range(1, 7))][:6], 1):
        local.release(name)
        assert local.started(seats + at)[-1].job == places[at]


def test_a_sweep_has_an_estimate_only_while_there_is_a_basis(local):
    # After a failure at once, the last trial is the next.
    local.write(
        "t.sh",
        "#!/bin/bash\ncase $1 in --n=0) exit 1;; --n=199) export HOLD=go;; *) export HOLD=never;; esac\n./job.sh",
        0o755,
    )
    sweep = local.ct("sweep", local.sweep_file(200, "./t.sh"), "-m", "localhost{0}").stdout.split()[0]
    local.started(1)
    assert local.json("ps")["sweeps"] == [{"id": sweep, "name": "grid", "eta": None}]
    local.release()
    local.started(2)
    began, listed = time.time(), local.json("ps", sweep)
    [good] = [job for job in listed["jobs"] if job["state"] == "succeeded"]
    length = (datetime.fromisoformat(good["ended_at"]) - datetime.fromisoformat(good["started_at"])).total_seconds()
    assert datetime.fromisoformat(listed["sweeps"][0]["eta"]).timestamp() > began + 150 * length
    assert re.search(r"LEFT.*\n.* about \d", local.ct("ps").stdout)
    assert f"{sweep}: estimated to end in about" in local.ct("ps", sweep).stdout
    waiting = local.at_terminal("wait", sweep)
    waiting.answer(" left", "\x03")
    assert re.search(r"1 failed; about \w+ left", waiting.finish(130))
    with mock.patch.dict(os.environ, local.env, clear=True), Cluster(local.project) as cluster:
        assert cluster.eta(sweep) > began + 150 * length
        cluster.pause(sweep)
        assert cluster.eta(sweep) is None and "running, paused" in local.ct("ps").stdout
        cluster.resume(sweep)
        cluster.drain("localhost{0}")
        assert cluster.eta(sweep) is None and "localhost is drained on GPU 0" in local.ct("ps").stderr
        cluster.stop(sweep, grace=0)
        assert cluster.eta(sweep) is None


def test_on_slurm_a_sweep_has_an_estimate_and_its_jobs_no_place(user):
    user.write("t.sh", '#!/bin/bash\n[ "$1" = --n=0 ] || HOLD=go ./job.sh', 0o755)
    sweep = user.ct("sweep", user.sweep_file(3, "./t.sh"), "-s", "--pack", "3").stdout.split()[0]
    user.started()
    listed = user.json("ps", sweep)
    assert listed["sweeps"][0]["eta"] and [job["place"] for job in listed["jobs"]] == [None] * 3
    user.ct("drain", "login")
    assert user.json("ps", sweep)["sweeps"][0]["eta"] is None
