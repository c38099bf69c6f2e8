import itertools

from hypothesis import given
from hypothesis import strategies as st

from clustertool.host.debug.stacks import stragglers
from clustertool.host.job.ranks import layout

ROOM = st.dictionaries(st.sampled_from("abcde"), st.integers(0, 5), min_size=1)


@given(ROOM, st.integers(1, 14), st.integers(1, 4), st.booleans(), st.booleans())
def test_ranks_fit_whenever_any_choice_of_hosts_would_hold_them(free, count, nodes, is_even, has_leader):
    leader = min(free) if has_leader else None
    shares = layout.fit({"count": count, "nodes": nodes, "is_even": is_even}, 1, free, leader)
    possible = any(
        sum(split) == count and (not is_even or max(split) - min(split) <= 1)
        for hosts in itertools.combinations(free, nodes)
        if leader in (None, *hosts)
        for split in itertools.product(*(range(1, free[host] + 1) for host in hosts))
    )
    assert bool(shares) == possible
    if shares:
        assert all(0 < shares[host] <= free[host] for host in shares) and leader in (None, next(iter(shares)))
        ranks = [rank for part in range(nodes) for rank in layout.own_ranks(list(shares.values()), part)]
        assert ranks == list(range(count))


def test_the_straggler_is_outside_the_collective_even_as_one_of_a_majority():
    def behind(*files):
        frames = [[{"file": file, "line": 1, "function": "f"}] if file else [] for file in files]
        return stragglers([{"rank": rank, "frames": one} for rank, one in enumerate(frames)])

    waiting = "/env/torch/distributed/distributed_c10d.py"
    assert behind(waiting, "load.py", "load.py") == [1, 2] and behind(waiting, None) == [1]
    assert behind("/a/train.py", "/b/train.py", "eval.py") == [2]
    assert behind("torch/autograd/graph.py", "train.py", "train.py") == [0]
    for may_wait in ("torch/amp/grad_scaler.py", "torch/_tensor_str.py"):
        assert behind(may_wait, "train.py") == [1]
    assert behind(waiting, waiting) == behind("a.py", "b.py") == behind("a.py") == []


def test_a_rank_that_reads_from_its_gpu_may_be_waiting_for_nccl():
    def behind(*lines):
        frames = [[{"file": "train.py", "line": lines.index(code), "function": "f", "code": code}] for code in lines]
        return stragglers([{"rank": rank, "frames": one} for rank, one in enumerate(frames)])

    reads, loads = "print(loss.item())", "batch = next(loader)"
    assert behind(reads, loads) == [1] and behind(None, "x = x.to(device)") == [0]
    assert behind(reads, "y = y.cuda()", loads) == [2]
    assert behind(reads, reads) == behind(reads, "y.cpu()") == behind(loads, "for k, v in d.items():") == []
