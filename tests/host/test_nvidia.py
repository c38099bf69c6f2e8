"""nvidia-smi's output in the wild."""

import random
from types import SimpleNamespace

import pytest

from clustertool.host.gpu import gpus, nvidia, vendor
from clustertool.host.gpu.cards import Card, Inventory
from clustertool.host.gpu.nvidia import FIELDS, Output

SETTINGS = {"free_memory_mib": 1024}
NO_APPS = Output(0, "")
LOST = "Unable to determine the device handle for GPU{}0000:0B:00.0: {}"


def row(index=0, total="40960", used="3", load="0", pstate="P0", mode="Default", name="NVIDIA A100"):
    return f"{index}, GPU-{index}, {total}, {used}, {load}, {pstate}, {mode}, {name}\n"


def uses(text, status=0, apps=NO_APPS):
    inventory = nvidia.parse(FIELDS, Output(status, text), apps)
    return [gpus.outside_use(card, [], SETTINGS) for card in inventory.cards], inventory.error


@pytest.mark.parametrize("placeholder", ["[N/A]", "[Not Supported]", "[Insufficient Permissions]", "[Unknown Error]"])
def test_unknown_is_not_zero(placeholder):
    assert uses(row(0, used=placeholder) + row(1, load=placeholder)) == (["unknown", "free"], None)
    assert uses(row(total=placeholder, used=placeholder)) == (["unknown"], None)


@pytest.mark.parametrize("between", ["", " ", "1: "])
@pytest.mark.parametrize("why", ["Unknown Error", "GPU is lost.  Reboot the system to recover this GPU"])
@pytest.mark.parametrize("status", [0, 15, 255])
def test_a_lost_gpu_faults_the_host_and_the_other_rows_are_kept(between, why, status):
    states, error = uses(LOST.format(between, why) + "\n" + row(0) + row(2), status)
    assert len(states) == 2 and "faulted" in error


def test_a_gpu_that_needs_a_reset_faults_the_host_even_with_sane_memory():
    assert "GPU 1 requires a reset" in uses(row(0) + row(1, pstate="[GPU requires reset]"))[1]


@pytest.mark.parametrize("status", [4, 8, 9, 10, 12, 13, 18, 255])
def test_a_failing_driver_is_an_error_not_an_absence_of_gpus(status):
    assert f"status {status} (It broke)" in uses("It broke\nmore", status)[1]


def test_no_devices_or_no_program_means_no_gpus():
    assert uses("No devices were found\n", 6) == uses("env: 'nvidia-smi': No such file", 127) == ([], None)


def test_a_corrupt_inforom_only_warns():
    warning = "WARNING: infoROM is corrupted at gpu 0000:0B:00.0\n"
    assert uses(warning + row() + warning, 14, Output(14, warning)) == (["free"], None)


def test_any_process_or_much_memory_means_busy_and_a_desktop_does_not():
    apps = Output(0, "GPU-0, 4999999\nGPU-1, [N/A]\n")
    text = row(0) + row(1) + row(2, used="9000") + row(3, used="600")
    assert uses(text, apps=apps) == (["busy", "busy", "busy", "free"], None)


def test_a_failed_process_list_is_not_an_empty_one():
    assert uses(row(), apps=Output(255, "Unknown Error"))[1]


def test_unified_memory_goes_by_processes():
    unified = row(total="[N/A]", used="[N/A]", name="NVIDIA GB10")
    assert uses(unified)[0] == ["free"] and uses(unified, apps=Output(0, "GPU-0, 12"))[0] == ["busy"]
    assert nvidia.parse(FIELDS, Output(0, unified), NO_APPS).cards[0].total > 0


def test_mig_slices_replace_their_parent():
    cards = nvidia.parse(
        FIELDS, Output(0, row(0, "[Insufficient Permissions]", "[N/A]", "[N/A]") + row(1)), NO_APPS
    ).cards
    listing = "GPU 0: A100 (UUID: GPU-0)\n  MIG 3g.20gb     Device  0: (UUID: MIG-a)\nGPU 1: A100 (UUID: GPU-1)\n"
    found = nvidia.split_into_slices(cards, listing)
    assert [(card.uuid, card.total) for card in found] == [("MIG-a", 20480), ("GPU-1", 40960)]
    assert gpus.outside_use(found[0], [], SETTINGS) == "free"


def test_mangled_output_never_raises_and_never_frees_a_gpu_that_has_a_process():
    chance = random.Random(1)
    for _ in range(2000):
        text = list(row(0) + row(1))
        for _ in range(chance.randrange(6)):
            text[chance.randrange(len(text))] = chance.choice(",\n[] 9²\xff")
        inventory = nvidia.parse(FIELDS, Output(chance.choice([0, 2, 14]), "".join(text)), Output(0, "GPU-0, 7"))
        assert all(gpus.outside_use(card, [], SETTINGS) != "free" for card in inventory.cards if card.uuid == "GPU-0")


def test_a_second_vendor_needs_only_to_be_listed(monkeypatch):
    card = Card(0, "X-1", "Other Big", 1024, 0, 0)
    other = SimpleNamespace(VISIBLE="X_GPUS", BRANDS=("Other ",), discover=lambda *_: Inventory([card]))
    monkeypatch.setattr(nvidia, "discover", lambda *_: Inventory([]))
    monkeypatch.setattr(vendor, "VENDORS", (nvidia, other))
    assert vendor.discover({"ignored_processes": []}, {}).cards == [card]
    assert vendor.shown_by({"X_GPUS": "0,1"}) == ["0", "1"]
    assert [vendor.short_name(name) for name in (card.name, "NVIDIA GeForce RTX 4090")] == ["Big", "RTX 4090"]
