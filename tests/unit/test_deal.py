"""Dealing and moving, as pure decisions."""

from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from clustertool.host.peers.balance import Move, Queue, plan_moves
from clustertool.host.peers.node import is_worth_telling
from clustertool.queue.deal import Offer, deal

SMALL = st.integers(0, 8)
OFFERS = st.dictionaries(st.sampled_from("abcd"), st.builds(Offer, SMALL, SMALL, SMALL), min_size=1)


def numbers(ranges):
    return [number for bounds in ranges.values() for number in range(*bounds)]


@given(st.integers(1, 300), st.none() | st.integers(1, 20), OFFERS)
def test_every_job_and_slot_is_dealt_once_and_no_job_is_left_without_a_slot(count, limit, offers):
    jobs, slots = deal(count, limit, offers)
    assert numbers(jobs) == list(range(1, count + 1))
    if limit and limit < count:
        assert numbers(slots) == list(range(1, limit + 1)) and set(jobs) <= set(slots)
    if any(offer.spare for offer in offers.values()):
        assert all(offers[folder].spare for folder in jobs)


def test_with_nothing_free_a_sweep_goes_by_size_and_a_job_to_the_shortest_queue():
    offers = {"big": Offer(8, 0, 40), "small": Offer(2, 0, 1), "faulted": Offer(0, 0, 0)}
    assert deal(10, None, offers)[0] == {"big": (1, 9), "small": (9, 11)}
    assert deal(1, None, offers)[0] == {"small": (1, 2)}


@given(st.lists(st.tuples(st.integers(0, 200), SMALL, SMALL, SMALL, SMALL), min_size=1, max_size=5), st.booleans())
def test_moves_give_only_what_a_folder_has_and_cannot_use(rows, is_limited):
    queues = {
        str(place): Queue(str(place), waiting, max(0, waiting - stay), running, room, slots if is_limited else None)
        for place, (waiting, stay, running, room, slots) in enumerate(rows)
    }
    jobs, slots = Counter(), Counter()
    for move in plan_moves(list(queues.values())):
        taker = queues[move.destination]
        assert (taker.room or taker.running) and move.source != move.destination and move.jobs + move.slots > 0
        jobs[move.source] += move.jobs
        slots[move.source] += move.slots
    for name, queue in queues.items():
        assert jobs[name] <= min(queue.movable, max(0, queue.waiting - queue.startable))
        assert slots[name] <= max(0, (queue.slots or 0) - min(queue.room, queue.waiting))


def test_a_host_whose_queue_is_empty_takes_its_fair_share():
    slow = Queue("slow", waiting=10, movable=10, running=2, room=0)
    assert plan_moves([slow, Queue("fast", 0, 0, running=2, room=0)]) == [Move("slow", "fast", jobs=5)]
    for other in (Queue("b", 1, 1, 2, 0), Queue("b", 0, 0, 0, 0), Queue("b", 0, 0, 1, 0, is_held=True)):
        assert plan_moves([slow, other]) == []


def test_the_last_job_moves_only_to_a_gpu_that_is_free():
    slow = Queue("slow", waiting=1, movable=1, running=1, room=0)
    assert plan_moves([slow, Queue("fast", 0, 0, running=8, room=0)]) == []
    assert plan_moves([slow, Queue("fast", 0, 0, running=7, room=1)]) == [Move("slow", "fast", jobs=1)]


def test_jobs_follow_their_folders_last_slot_and_an_unused_slot_goes_to_jobs_that_must_stay():
    crowded, working = Queue("a", 30, 30, running=0, room=0, slots=1), Queue("b", 9, 9, running=1, room=1, slots=0)
    assert plan_moves([crowded, working]) == [Move("a", "b", slots=1), Move("a", "b", jobs=30)]
    assert plan_moves([Queue("a", 3, 0, 0, 2, slots=0), Queue("b", 0, 0, 0, 2, slots=2)]) == [Move("b", "a", slots=2)]


def test_a_taker_that_one_host_cannot_serve_gets_anothers_jobs():
    queues = [Queue("a", 20, 20, 2, 0), Queue("b", 10, 10, 2, 0), Queue("idle", 0, 0, 0, 2)]
    assert [move.source for move in plan_moves(queues)] == ["a"]
    assert [move.source for move in plan_moves(queues, {("a", "idle")})] == ["b"]


def test_a_long_queue_is_told_of_when_it_has_halved_or_something_else_has_changed():
    said = {"slots": None, "waiting": 100, "running": 2, "takes_none": False, "news": {"failed_at": None, "turns": 1}}
    quiet = [{"waiting": 51, "running": 1}, {"news": {"failed_at": None, "turns": 9}}]
    news = [
        {"waiting": 50},
        {"waiting": 101},
        {"slots": 1},
        {"takes_none": True},
        {"news": {"failed_at": 1, "turns": 1}},
    ]
    assert [is_worth_telling(said | one, said) for one in quiet + news] == [False] * 2 + [True] * 5
