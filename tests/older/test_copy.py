"""`copy` mirrors the project, and loses nothing that was made on a host."""

import os
import random
import shutil
import signal

import pytest

from bench import until

ODD_NAMES = ["a b", "it's", "-rf", ".hidden", "new\nline", "$(x)", os.fsdecode(b"caf\xe9")]


@pytest.fixture
def there(alice):
    alice.configure(hosts=["gpu1"])
    return alice.lab["gpu1"].home() / "project"


def contents(root):
    found = {}
    for path in root.rglob("*"):
        status = path.lstat()
        facts = (path.read_bytes(), status.st_mode, status.st_mtime_ns) if path.is_file() else None
        found[str(path.relative_to(root))] = os.readlink(path) if path.is_symlink() else facts
    return found


def test_names_links_times_and_modes_arrive_on_every_host(alice):
    for name in ODD_NAMES:
        alice.write(f"{name}/{name}", "x", mode=0o600)
    (alice.project / "link").symlink_to("job.sh")
    (alice.project / "empty").mkdir()
    alice.ct("copy")
    (alice.project / "a b/a b").chmod(0o755)
    assert alice.ct("copy").stdout == ""
    assert [contents(host.home() / "project") for host in alice.lab] == [contents(alice.project)] * 3
    assert "mirror." not in alice.ct("copy", "-d").stderr
    for damage in ("rm link; ln -s job.SH link", "rmdir empty", "chmod 700 job.sh", "touch job.sh", "rm job.sh"):
        alice.lab["gpu2"].run(f"cd project; {damage}")
        remarks = alice.json("copy")["hosts"][1]["remarks"]
        assert (
            remarks if "link" in damage else contents(alice.lab["gpu2"].home() / "project") == contents(alice.project)
        )
        alice.lab["gpu2"].run("ln -sf job.sh project/link")


def test_ignore_rules_hold(alice, there):
    alice.configure(sync={"exclude": ["*.ckpt"]})
    alice.write(".gitignore", "*.log\n!keep.log\n")
    for name in ("a.log", "keep.log", "w.ckpt", ".git/config", "sub/secret", "sub/code.py"):
        alice.write(name, "")
    alice.write("sub/.gitignore", "secret\n")
    alice.ct("copy")
    assert set(contents(there)) == {"job.sh", "keep.log", "sub", "sub/code.py"}


def test_only_its_own_unchanged_uploads_are_deleted(alice, there):
    host = alice.lab["gpu1"]
    host.write("project/same", "same")
    for name in ("gone", "old/a", "mixed/a", "edited", "same", "ignored-later"):
        alice.write(name, "same")
    alice.ct("copy")
    for name in ("results/best.pt", "mixed/theirs", "edited"):
        host.write(f"project/{name}", "made there")
    for name in ("gone", "edited", "same"):
        (alice.project / name).unlink()
    for name in ("old", "mixed"):
        shutil.rmtree(alice.project / name)
    alice.write(".gitignore", "ignored-later\n")
    before = contents(there)
    assert sorted(alice.json("copy", "--dry-run")["hosts"][0]["deleted"]) == ["gone", "mixed/a", "old/a"]
    assert contents(there) == before and "left edited alone" in alice.ct("copy").stderr
    assert set(before) - set(contents(there)) == {"gone", "mixed/a", "old/a", "old"}


def test_a_file_changed_on_the_host_is_saved_before_it_is_replaced(alice, there):
    alice.write("notes", "mine")
    alice.ct("copy")
    alice.lab["gpu1"].write("project/notes", "theirs")
    attic = alice.ct("copy").stderr.partition("is in ")[2].split()[0]
    assert (there / "notes").read_text() == "mine" and alice.lab["gpu1"].run(f"cat {attic}/notes").stdout == "theirs"


def test_what_the_host_has_in_the_way_stays(alice, there):
    alice.lab["gpu1"].run("mkdir -p project/{data,clash} big; touch project/{data,clash}/x; ln -s ../big project/out")
    (alice.project / "data").symlink_to("/elsewhere")
    alice.write("out/readme", "")
    alice.write("clash", "")
    errors = alice.ct("copy", code=1).stderr
    assert "left data alone" in errors and "clash is a file on one side" in errors
    assert {"data/x", "clash/x", "job.sh"} <= set(contents(there)) and (there / "../big/readme").exists()


def test_random_edits_are_mirrored_and_the_hosts_own_file_survives(alice, there):
    generator = random.Random(7)
    alice.lab["gpu1"].write("project/theirs", "")
    for _ in range(12):
        for _ in range(6):
            path = alice.project.joinpath(*generator.choices("abc", k=generator.randint(1, 3)))
            for parent in reversed(path.parents[:-1]):
                if alice.project in parent.parents and (parent.is_symlink() or parent.is_file()):
                    parent.unlink()
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)
            kind = generator.choice(["file", "file", "link", "folder", "nothing"])
            if kind == "file":
                path.write_bytes(generator.randbytes(generator.randint(0, 2)))
            elif kind != "nothing":
                path.symlink_to(generator.choice("abc")) if kind == "link" else path.mkdir()
        assert alice.json("copy")["hosts"][0]["remarks"] == []
        mirrored = contents(there)
        del mirrored["theirs"]
        assert mirrored == contents(alice.project)


def test_the_home_folder_is_refused(alice):
    assert "your home folder" in alice.ct("copy", cwd=alice.home, code=2).stderr
    alice.configure(sync={"extra": ["~"]})
    assert '"sync.extra"' in alice.ct("copy", code=2).stderr
    assert not (alice.lab["gpu1"].home() / "project").exists()


def test_host_config_extras_and_a_shared_home(alice):
    (alice.home / "x").mkdir()
    (alice.home / "x/w.bin").write_text("w")
    alice.configure(host_config={"all": {"user": "shared"}}, sync={"extra": ["~/x", "~/absent"], "max_size_mb": 0})
    assert sorted(len(host["sent"]) for host in alice.json("copy")["hosts"]) == [0, 0, 2]
    assert alice.lab["gpu2"].run("cat x/w.bin; ls", user="shared").stdout == "wproject\nx\n"


def test_a_failed_host_gives_exit_1_and_the_others_are_served(alice):
    alice.write("big", "x" * 3_000_000)
    alice.lab["gpu1"].small_disk("/home/alice/project", 1)
    alice.configure(hosts=["gpu1", "nowhere", "gpu2"])
    errors = [host["error"] for host in alice.json("copy", code=1)["hosts"]]
    assert "project/big: No space left" in errors[0] and "unreachable" in errors[1] and errors[2] is None
    assert "ct-draft" not in alice.lab["gpu1"].run("ls -a project").stdout


def test_an_interrupted_copy_can_be_run_again(alice, there):
    alice.write("big", "old")
    alice.ct("copy")
    (alice.project / "big").write_bytes(bytes(200_000_000))
    with alice.start("copy") as process:
        until(lambda: list(there.glob(".ct-draft-*")))
        os.killpg(process.pid, signal.SIGKILL)
    until(lambda: not [one for one in alice.lab["gpu1"].processes() if "cthost" in one.cmdline])
    assert (there / "big").read_text() == "old"
    alice.write("big", "newer")
    alice.ct("copy")
    assert contents(there) == contents(alice.project)


def test_a_file_written_on_the_host_during_the_transfer_is_saved_too(alice, there):
    (alice.project / "big").write_bytes(bytes(200_000_000))
    alice.write("z.json", "mine")
    with alice.start("copy") as process:
        until(lambda: list(there.glob(".ct-draft-*")))
        alice.lab["gpu1"].write("project/z.json", "theirs")
        assert b"z.json had been made or changed there" in process.communicate()[1]
    assert alice.lab["gpu1"].run("cat .local/state/clustertool/replaced/*/z.json").stdout == "theirs"


def test_a_long_copy_shows_a_bar_only_at_a_terminal(alice, there):
    alice.lab["gpu1"].write(".bashrc", "sleep 0.6")
    alice.write("big", "x" * 9_000_000)
    assert "/9.0 MB" in alice.at_terminal("copy").finish()
    alice.write("big", "y" * 9_000_000)
    assert alice.ct("copy").stderr == "ct: gpu1: sent 1 file (9 MB), deleted 0\n"


def test_the_transfer_node_carries_it_and_nosync_copies_nothing(alice):
    alice.configure(hosts=["gpu1", "gpu2"], data_transfer_nodes={"gpu1": "gpu3"}, nosync_if_exists={"gpu2": "~"})
    alice.ct("copy")
    assert [(host.home() / "project/job.sh").exists() for host in alice.lab] == [False, False, True]
