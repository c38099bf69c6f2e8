"""A file that comes as its differences from older copies."""

import os
import random

import pytest

from clustertool.host.files import transfer
from clustertool.host.files.drafts import Drafts


def carry(source, target, between=lambda: None):
    drafts, sent = Drafts(), 0
    known = drafts.signature(str(target), source.stat().st_size)
    between()
    for pieces, data in transfer.messages([str(source)], None, transfer.Pace(), {"0": known} if known else {}):
        sent, view = sent + len(data), memoryview(data)
        for piece in pieces:
            if piece["first"]:
                drafts.begin(str(target))
            drafts.take(piece, view[: piece["length"]])
            view = view[piece["length"] :]
    drafts.close(0o600)
    drafts.move(str(target))
    return sent


def noise(chance, size):
    return chance.getrandbits(8 * size).to_bytes(size, "big")


@pytest.mark.parametrize("seed", range(8))
def test_it_arrives_whole_whatever_was_there(tmp_path, seed):
    chance, source, target = random.Random(seed), tmp_path / "a", tmp_path / "b"
    old = noise(chance, 2_000_000)
    new = bytearray(old[: chance.randrange(1_500_000, 2_000_001)] + noise(chance, chance.randrange(1, 9000)))
    for at in chance.sample(range(len(new)), 5):
        new[at] ^= 1
    source.write_bytes(new)
    target.write_bytes(old)
    if seed % 2:
        with open(Drafts().spare(str(target)), "wb") as file:
            file.write(new[: chance.randrange(1_100_000, 1_400_000)])
    assert carry(source, target) < 50_000
    assert target.read_bytes() == new and sorted(os.listdir(str(tmp_path))) == ["a", "b"]


def test_an_older_copy_that_changes_meanwhile_spoils_nothing(tmp_path):
    source, target = tmp_path / "a", tmp_path / "b"
    for path in (source, target):
        path.write_bytes(bytes(2_000_000))
    with pytest.raises(OSError, match="changed meanwhile"):
        carry(source, target, lambda: target.write_bytes(b"other"))
    assert target.read_bytes() == b"other"
