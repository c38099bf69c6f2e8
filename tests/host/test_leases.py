"""Leases under contention from real processes."""

import os
import random
import time

import pytest

from clustertool.host.gpu import gpus, leases
from clustertool.host.state import records
from clustertool.host.system import machine


@pytest.mark.parametrize("sharings", [(1, 1, 1, 1), (1, 2, 3, 3), (2, 2, 2, 2)])
def test_rivals_never_exceed_what_any_holder_agreed_to(tmp_path, sharings):
    uuid, log = "GPU-" + records.token(), str(tmp_path / "log")
    children = []
    for sharing in sharings:
        children.append(os.fork())
        if not children[-1]:
            try:
                with open(log, "ab", buffering=0) as file:
                    for _ in range(300):
                        lease = leases.take_gpu(uuid, sharing, str(os.getpid()))
                        if lease:
                            file.write(b"+%d\n" % sharing)
                            time.sleep(0.0005)
                            file.write(b"-%d\n" % sharing)
                            leases.release(lease)
            finally:
                os._exit(0)
    for child in children:
        os.waitpid(child, 0)
    present, lines = [], (tmp_path / "log").read_text().split()
    for line in lines:
        (present.append if line[0] == "+" else present.remove)(int(line[1:]))
        assert len(present) <= min(present, default=0)
    assert lines and leases.holders(uuid) == []


def test_jobs_that_fit_agrees_with_placing_them_one_by_one():
    chance = random.Random(2)
    for _ in range(500):
        seats, width = [chance.randrange(5) for _ in range(chance.randrange(6))], chance.randint(1, 4)
        left, placed = sorted(seats, reverse=True), 0
        while len(left) >= width and left[width - 1]:
            left, placed = sorted([one - 1 for one in left[:width]] + left[width:], reverse=True), placed + 1
        assert gpus.jobs_that_fit(seats, width) == placed


@pytest.mark.parametrize(
    ("change", "own_disk", "is_same"),
    [
        ({"hostname": "renamed", "name": "alias"}, False, True),
        ({"boot": "2", "machine_id": "made anew at boot"}, False, True),
        ({"boot": "2", "name": "alias"}, True, True),
        ({"boot": "2", "hostname": "pod-7", "machine_id": "new"}, True, True),
        ({"boot": "2", "name": "a clone"}, False, False),
        ({"boot": "2", "hostname": "the next login node"}, False, False),
        ({"boot": "2", "hostname": "b", "name": "b"}, True, False),
        ({"network": 5, "name": "another container"}, True, False),
    ],
)
def test_only_the_machine_that_ran_a_job_takes_it_for_its_own(change, own_disk, is_same):
    one = {"name": "a", "hostname": "a", "machine_id": "m", "boot": "1", "network": 4, "own_disk": own_disk}
    assert machine.same(one, dict(one, **change)) == is_same
