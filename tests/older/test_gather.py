"""`gather` never lets one host's file take the place of another's."""

import os
import signal
import stat

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench import until
from clustertool.sync import naming


def put(researcher, host, **files):
    for name, text in files.items():
        researcher.lab[host].write(f"project/out/{name.replace('__', '/')}", text)


def gathered(researcher):
    root = researcher.project / "out"
    return {str(path.relative_to(root)): path.read_text() for path in root.rglob("*") if path.is_file()}


@pytest.fixture
def clashing(pair):
    put(pair, "gpu1", res="1", runs__a="1", runs__log="1", only="1")
    put(pair, "gpu2", res="2", runs__b="2", runs__log="2")
    return pair


RENAMED = {"only": "1", "res_gpu1": "1", "res_gpu2": "2"} | {
    "runs_gpu1/a": "1",
    "runs_gpu1/log": "1",
    "runs_gpu2/b": "2",
    "runs_gpu2/log": "2",
}


def test_with_no_terminal_conflicts_are_renamed_and_a_second_run_brings_nothing(clashing):
    assert "res as res_gpu1" in clashing.ct("gather", "out/").stderr and gathered(clashing) == RENAMED
    assert [host["files"] for host in clashing.json("gather", "out")["hosts"]] == [0, 0]


def test_a_terminal_is_asked(clashing):
    terminal = clashing.at_terminal("gather", "out")
    terminal.answer("[rename/merge/cancel]", "c\n")
    assert "res, runs" in terminal.finish(code=1) and not (clashing.project / "out").exists()
    terminal = clashing.at_terminal("gather", "out")
    terminal.answer("[rename/merge/cancel]", "m\n")
    terminal.finish()
    merged = {"runs/a": "1", "runs/b": "2", "runs/log_gpu1": "1", "runs/log_gpu2": "2"}
    assert gathered(clashing) == {"only": "1", "res_gpu1": "1", "res_gpu2": "2", **merged}


def test_pf_renames_every_entry_and_the_host_is_cut_at_its_dot(clashing):
    clashing.lab.add_ssh_config("Host gpu1.lab.example\n HostName gpu1\n HostKeyAlias gpu1\nHost *\n")
    clashing.configure(hosts=["gpu1.lab.example"])
    clashing.ct("gather", "out", "--dry-run")
    assert not (clashing.project / "out").exists()
    clashing.ct("-pf", "gather", "out")
    assert set(gathered(clashing)) == {"only_gpu1", "res_gpu1", "runs_gpu1/a", "runs_gpu1/log"}


def test_a_later_gather_from_another_host_overwrites_nothing(clashing):
    clashing.lab["gpu1"].run("touch -d 2020-01-01 project/out/res")
    clashing.lab["gpu2"].run("touch -d 2020-01-01 project/out/res")
    for host in ("gpu1", "gpu2"):
        assert clashing.ct("gather", "out/res", "-m", host).stdout == f"Using hosts:  {host}\n"
    put(clashing, "gpu1", res="newer")
    clashing.ct("gather", "out/res", "-m", "gpu1")
    assert gathered(clashing) == {"res": "newer", "res_gpu2": "2"}


def test_of_a_local_file_and_the_hosts_the_newer_keeps_the_name_and_both_stay(pair):
    pair.write("out/old", "mine")
    put(pair, "gpu1", old="theirs", new="theirs", same="same")
    pair.write("out/new", "mine")
    pair.write("out/same", "same")
    assert "is kept as" in pair.ct("gather", "out").stderr
    files = {name.partition("-")[0]: text for name, text in gathered(pair).items()}
    assert files == {"old": "theirs", "old.edited": "mine", "new": "mine", "new_gpu1": "theirs", "same": "same"}
    assert "whole project" in pair.ct("gather", "", code=2).stderr


def test_hosts_with_one_home_and_a_disk_each_are_told_apart(pair):
    pair.configure(host_config={"all": {"user": "shared"}})
    for name in ("gpu1", "gpu2"):
        pair.lab[name].small_disk("/home/shared/project/out", 1)
        pair.lab[name].write("project/out/res", name, user="shared")
        pair.ct("gather", "out", "-m", name)
    assert gathered(pair) == {"res": "gpu1", "res_gpu2": "gpu2"}


def test_a_file_that_is_rewritten_meanwhile_does_not_arrive_torn(pair):
    pair.lab["gpu1"].run("mkdir project/out; head -c 200M /dev/zero > project/out/big")
    with pair.start("gather", "out") as process:
        until(lambda: list(pair.project.glob("out/.ct-draft-*")))
        with open(pair.lab["gpu1"].home() / "project/out/big", "r+b") as file:
            file.write(b"new")
            file.seek(-3, os.SEEK_END)
            file.write(b"end")
        assert process.wait() == 0
    data = (pair.project / "out/big").read_bytes()
    assert (data[:3], data[-3:], os.listdir(pair.project / "out")) == (b"new", b"end", ["big"])


def test_odd_names_links_and_times_arrive(pair):
    names = ["a b", "it's", "-rf", ".hidden", "*", os.fsdecode(b"caf\xe9")]
    for name in names:
        pair.lab["gpu2"].write(f"project/-my dir's/{name}/{name}", "x")
    pair.lab["gpu2"].run("cd project/-my*; ln -s /etc link; mkdir empty; touch -d @5 ./-rf/*")
    assert "gpu1: it has no" in pair.ct("gather", "--", "-my dir's").stderr
    root = pair.project / "-my dir's"
    assert [(root / name / name).read_text() for name in names] == ["x"] * 6 and (root / "empty").is_dir()
    assert os.readlink(root / "link") == "/etc" and (root / "-rf/-rf").stat().st_mtime == 5


def test_nothing_to_gather_and_unreadable_files_are_errors(pair):
    assert "there is no ~/project/out on gpu1, gpu2" in pair.ct("gather", "out", code=1).stderr
    put(pair, "gpu1", fine="1", closed="1")
    pair.lab["gpu1"].run("chmod 0 project/out/closed")
    assert "cannot read closed" in pair.ct("gather", "out", code=1).stderr and gathered(pair) == {"fine": "1"}


def test_a_shared_home_is_gathered_once(pair):
    pair.configure(host_config={"all": {"user": "shared"}})
    pair.lab["gpu1"].write("project/out/res", "1", user="shared")
    assert "shares that folder with gpu1" in pair.ct("gather", "out").stderr
    pair.ct("gather", "out", "-m", "gpu2")
    assert gathered(pair) == {"res": "1"}


def test_copy_after_gather_neither_rolls_back_nor_deletes_the_hosts_results(pair):
    put(pair, "gpu1", log="epoch 1", best="weights")
    pair.ct("gather", "out")
    put(pair, "gpu1", log="epoch 1, epoch 2")
    pair.ct("copy")
    pair.ct("gather", "out")
    assert gathered(pair) == {"log": "epoch 1, epoch 2", "best": "weights"}
    (pair.project / "out/best").unlink()
    pair.ct("copy")
    assert [(host.home() / "project/out/best").exists() for host in pair.lab] == [True, False, False]


def test_an_interrupted_gather_can_be_run_again(pair):
    put(pair, "gpu1", big="old")
    pair.ct("gather", "out")
    pair.lab["gpu1"].run("head -c 200M /dev/zero > project/out/big")
    with pair.start("gather", "out") as process:
        until(lambda: list(pair.project.glob("out/.ct-draft-*")))
        os.killpg(process.pid, signal.SIGKILL)
    assert (pair.project / "out/big").read_text() == "old"
    put(pair, "gpu1", big="new")
    pair.ct("gather", "out")
    assert gathered(pair) == {"big": "new"}


def test_hosts_whose_short_names_are_equal_keep_their_full_ones():
    suffixes = naming.suffixes(["me@a.x", "10.0.0.1", "10.0.0.2"])
    assert suffixes == {"me@a.x": "_a", "10.0.0.1": "_10.0.0.1", "10.0.0.2": "_10.0.0.2"}


NAMES = st.sampled_from(["a", "b", "a_g", "a_h", "a_g_g"])
TREES = st.dictionaries(NAMES, st.recursive(st.none(), lambda inner: st.dictionaries(NAMES, inner), max_leaves=6))


@given(st.fixed_dictionaries({"g": TREES, "h": TREES, "i": TREES}), st.booleans())
def test_no_two_files_ever_get_one_place(trees, renames):
    def entries(tree, above=""):
        for name, inner in sorted(tree.items()):
            yield naming.Entry(above + name, stat.S_IFREG if inner is None else stat.S_IFDIR, 0, 0, None, False, 0)
            yield from entries(inner or {}, f"{above}{name}/")

    listings = {host: list(entries(tree)) for host, tree in trees.items()}
    plan = naming.plan(listings, naming.suffixes(trees), naming.conflicts(listings) * renames, lambda *_: True)
    placed = [(plan[host][entry.path], entry.is_folder) for host in listings for entry in listings[host]]
    files, folders = (
        [path for path, is_folder in placed if not is_folder],
        {path for path, is_folder in placed if is_folder},
    )
    assert len(set(files)) == len(files) and not folders & set(files)
    assert all(os.path.dirname(path) in {"", *folders} for path, _ in placed)
