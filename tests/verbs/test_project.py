"""The job runs the code that the user sees, and secrets stay home."""

import json
import os
import random
import shutil
import stat
import subprocess
import sys

import pytest

from clustertool.config import secrets

TOKEN = "hf_" + "abc" * 12


def git(user, script, cwd=None):
    names = {f"GIT_{who}_{what}": "a@lab" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
    command = ["bash", "-ec", script]
    return subprocess.check_output(command, cwd=cwd or user.project, env=user.env | names, text=True)


def commit(user, cwd=None):
    git(user, "git init -q; git add -A; git commit -qm work --allow-empty", cwd)


def ran(user, *words, cwd=None):
    """The job's log, what ct said, and the job."""
    done = user.ct("submit", "--wait", *words, cwd=cwd)
    job_id, _, log = done.stdout.partition("\n")
    return log, done.stderr, user.job(job_id)


@pytest.fixture
def user(alice, program):
    program("git")
    alice.configure(hosts=["gpu1"])
    alice.host = alice.lab["gpu1"]
    return alice


def test_a_tracked_file_in_an_ignored_folder_is_sent_and_the_hosts_data_joins_it(user):
    user.write(".gitignore", "data/\n")
    user.write("src/data/load.py", "new")
    user.write("src/data/local.csv", "the laptop's")
    git(user, "git init -q; git add -f src/data/load.py")
    commit(user)
    user.host.write("project/src/data/load.py", "old")
    user.host.write("project/src/data/set/a", "the host's")
    log, _, job = ran(user, "cat src/data/load.py src/data/set/a; ls src/data")
    assert log == "newthe host'sload.py\nset\n" and job["git"]["dirty"] is False
    assert list(job["from_host"]["added"]) == ["src/data/set"]
    user.ct("copy")
    assert user.host.run("cat project/src/data/load.py").stdout == "new"


def test_a_recursive_listing_sees_the_hosts_data_beside_a_tracked_file(user):
    user.write(".gitignore", "data/\n")
    user.write("data/download.sh", "")
    git(user, "git init -q; git add -f data")
    user.host.write("project/data/train/cat/1.jpg", "")
    count = "python3 -c \"import os; print(sum(len(names) for _, _, names in os.walk('data')))\""
    assert ran(user, count)[0] == "2\n"
    user.host.run("cd project/data/train/cat; seq 5000 | xargs touch")
    assert "linked on gpu1: data/train. os.walk" in ran(user, count)[1]
    user.ct("copy")
    assert ran(user, count)[0] == "5002\n"


def test_an_ignored_folder_with_only_a_placeholder_stays_the_hosts_own(user):
    user.write(".gitignore", "data/\nout/\n")
    git(user, "git init -q; mkdir data out; touch data/.gitkeep out/.gitkeep; git add -f data out")
    user.host.write("project/data/a", "")
    assert ran(user, "[ -L data ] && ls -A data out")[0] == "data:\na\n\nout:\n.gitkeep\n"


def test_tracked_code_that_the_config_excludes_is_named_and_makes_the_job_dirty(user):
    user.configure(sync={"exclude": ["data"]})
    user.write("src/data/load.py", "new")
    commit(user)
    user.host.write("project/src/data/load.py", "old")
    log, said, job = ran(user, "cat src/data/*")
    assert log == "old" and "src/data/load.py is not sent" in said and job["git"]["dirty"]


@pytest.mark.parametrize("hide", ["git update-index --assume-unchanged a", "git config status.showUntrackedFiles no"])
def test_a_change_that_git_status_was_told_to_hide_is_dirty(local, hide):
    local.write("a", "1")
    commit(local)
    git(local, hide)
    assert ran(local, "true")[2]["git"]["dirty"] is False
    local.write("a" if "assume" in hide else "b", "2")
    assert ran(local, "true")[2]["git"]["dirty"] is True


def test_what_was_copied_or_tracked_and_then_deleted_never_comes_back(user):
    user.write("conf/old.yaml", "copied")
    user.ct("copy")
    os.rename(user.project / "conf/old.yaml", user.project / "conf/new.yaml")
    log, said, _ = ran(user, "ls conf")
    assert log == "new.yaml\n" and "deleted here, so jobs do not get it from gpu1: conf/old.yaml" in said
    user.write("gone/deep/a.yaml", "tracked")
    commit(user)
    git(user, "git rm -rq gone; git commit -qm less")
    user.host.write("project/gone/deep/a.yaml", "an old clone's")
    user.host.write("project/gone/deep/own.csv", "the host's")
    assert ran(user, "ls gone/deep")[0] == "own.csv\n"
    user.configure(sync={"exclude": ["/gone"]})
    assert ran(user, "ls gone/deep")[0] == "a.yaml\nown.csv\n"


def test_extra_data_that_this_laptop_lacks_is_still_the_hosts(user):
    user.configure(sync={"extra": ["data"]})
    user.write(".gitignore", "data/\n")
    user.write("data/a", "")
    user.ct("copy")
    shutil.rmtree(user.project / "data")
    assert ran(user, "ls data")[0] == "a\n"


def test_a_named_file_is_the_laptops_or_ct_says_that_it_is_not(user):
    user.write(".gitignore", "*.ckpt\n")
    for name, ours, theirs in [
        ("best", "new", "old"),
        ("same", "one", "one"),
        ("here", "x", None),
        ("there", None, "y"),
    ]:
        ours and user.write(f"{name}.ckpt", ours)
        theirs and user.host.write(f"project/{name}.ckpt", theirs)
    (user.home / "outside.yaml").write_text("")
    words = ["--init=best.ckpt", "same.ckpt", "model.path=here.ckpt", "there.ckpt", "../outside.yaml"]
    said = user.ct("submit", "--dry-run", "--", "echo", *words).stderr
    for name, how in [("best", "is another file there"), ("here", "is not there"), ("there", "is only there")]:
        assert f"{name}.ckpt is not sent, so the job reads it on gpu1, and it {how}" in said
    assert "same.ckpt" not in said and "../outside.yaml is outside the project" in said
    user.write("ev.sh", "cat $PWD/best.ckpt # here.ckpt")
    for command in ("cat b*.ckpt", "bash ev.sh"):
        assert "ct: best.ckpt is not sent" in user.ct("submit", "--dry-run", command).stderr
    user.write("s.yaml", "program: job.sh\nmethod: grid\nparameters: {init: {values: [same.ckpt, best.ckpt]}}")
    assert "best.ckpt is not sent" in user.ct("sweep", "s.yaml", "--dry-run").stderr


def test_a_fetched_file_that_the_command_names_is_sent(user):
    user.write(".gitignore", "*.ckpt\nct-runs/\n")
    job_id = ran(user, "echo weights > e3.ckpt; ln -s e3.ckpt last.ckpt; echo other > e2.ckpt")[2]["id"]
    user.ct("fetch", job_id)
    work = f"ct-runs/{job_id}/work"
    assert ran(user, f"cat {work}/last.ckpt; cd ct-runs/*/work; ls")[0] == "weights\ne3.ckpt\nlast.ckpt\n"


def test_the_users_files_in_a_fetch_folder_are_still_sent(user):
    user.write("exp/c.yaml", "")
    user.ct("fetch", ran(user, "touch made")[2]["id"], "exp")
    assert ran(user, "ls -A exp")[0] == "c.yaml\n"


def test_results_tells_when_hosts_gave_different_files_or_trials_shared_a_folder(alice):
    alice.write(".gitignore", "data/\ncache/\nsame/\n")
    for host in alice.lab:
        for name, text in [("data/train.csv", host.name), ("cache/old", "x"), ("same/a", "x")]:
            host.write(f"project/{name}", text)
    alice.write("t.sh", "#!/bin/bash\ntouch cache/$CT_JOB_ID; HOLD=go ./job.sh", mode=0o755)
    sweep = alice.ct("sweep", alice.sweep_file(6, "./t.sh")).stdout.strip()
    alice.started(6)
    alice.release()
    alice.ct("wait", sweep)
    said = alice.ct("results", sweep).stderr
    assert "same files from their hosts: data differs between gpu1 / gpu2 / gpu3" in said
    assert said.count("cache was written to meanwhile") == 3 and len(alice.json("results", sweep)["warnings"]) == 4


def test_a_subfolder_heeds_the_projects_config_and_every_ignore_file(alice):
    alice.write("cluster.json", json.dumps({"hosts": ["gpu3"], "sync": {"exclude": ["/exp/big"]}}))
    alice.write(".gitignore", ".env\n/exp/local/\n")
    commit(alice)
    alice.write(".git/info/exclude", "exp/notes\n")
    alice.write("../.config/git/ignore", "*.pem\n")
    for name in ("run.sh", ".env", "notes", "key.pem", "local/a", "big"):
        alice.write(f"exp/{name}", "")
    log, said, job = ran(alice, "ls -A", cwd=alice.project / "exp")
    assert (log, job["host"]) == ("run.sh\n", "gpu3") and "using ../cluster.json" in said
    alice.write("exp/local/cluster.json", '{"k": 8, "path": "another program"}')
    alice.write("exp/local/deep/a", "")
    assert "using ../../../cluster.json" in alice.ct("gpus", cwd=alice.project / "exp/local/deep").stderr
    alice.write("exp/cluster.json", '{"hosts": ["gpu2"]}')
    assert "the config in .. is not read" in alice.ct("gpus", cwd=alice.project / "exp").stderr


def test_a_submodule_a_worktree_and_no_git_program(user):
    user.write("../lib/data/x.py", "lib ")
    commit(user, user.home / "lib")
    user.write(".gitignore", "data/\n")
    git(
        user,
        "git init -q; git -c protocol.file.allow=always submodule -q add ../lib lib; echo .env > .git/info/exclude",
    )
    commit(user)
    assert ran(user, "cat lib/data/x.py; ls -A lib")[0] == "lib data\n"
    git(user, "git worktree add -q ../tree; touch ../tree/.env ../tree/own")
    log, _, job = ran(user, "ls -A", cwd=user.home / "tree")
    assert log.split() == [".gitignore", ".gitmodules", "job.sh", "lib", "own"] and job["git"]["dirty"]
    script = "import os, sys; from clustertool.config.load import load; from clustertool.sync import tree; "
    script += "found = tree.scan(os.getcwd(), load(os.getcwd()).sync); print(*found.files, *found.remarks())"
    said = subprocess.check_output([sys.executable, "-c", script], cwd=user.home / "tree", env={"PATH": ""}, text=True)
    assert said.startswith("job.sh own git could not tell") and "there is no git program" in said


def test_a_project_below_a_repository_that_ignores_everything_is_sent(user):
    git(user, "git init -q; printf '*\\n.env\\n' > .gitignore; git commit -qm dotfiles --allow-empty", user.home)
    user.write(".env", "")
    log, said, job = ran(user, "ls -A")
    assert (log, job["git"]) == ("job.sh\n", None) and "git ignores this whole folder" in said


@pytest.mark.parametrize("seed", range(3))
def test_after_any_history_the_job_has_what_git_lists_and_nothing_that_was_deleted(user, seed):
    chance, known, texts = random.Random(seed), set(), iter(range(10**6))
    places = [
        f"{folder}{name}" for folder in ("", "a/", "a/data/", "data/", "data/b/") for name in ("x.py", "y.yaml", "z")
    ]
    git(user, "git init -q")

    def present():
        return [place for place in places if (user.project / place).exists()]

    def edit():
        user.write(chance.choice(places), f"version {next(texts)}\n")

    def rename():
        user.write(chance.choice(places), (old := user.project / chance.choice(present())).read_text())
        old.unlink()

    def delete():
        path = user.project / chance.choice(present())
        shutil.rmtree(path.parent) if path.parent != user.project and chance.random() < 0.3 else path.unlink()

    def ignore():
        rules = chance.sample(["data/", "/a", "*.yaml", "!y.yaml", "b", "data/*", "z"], 2)
        user.write(chance.choice([".gitignore", ".git/info/exclude"]), "\n".join(rules))

    def commit_and_pull():
        git(user, f"git add -A; git add -f {chance.choice(present())}; git commit -qm work --allow-empty")
        tracked = git(user, "git ls-files").split()
        known.update(tracked)
        for path in tracked if chance.random() < 0.5 else []:
            user.host.write(f"project/{path}", (user.project / path).read_text())

    def copy():
        known.update(user.json("copy")["hosts"][0]["sent"])

    for _ in range(6):
        for _ in range(8):
            chance.choice([edit, edit, edit, rename, delete, ignore, commit_and_pull, copy] if present() else [edit])()
        there = json.loads(user.run("python3", "-c", _SHOW))
        listed = [
            path for path in git(user, "git ls-files -co --exclude-standard").split() if (user.project / path).exists()
        ]
        assert {path: there.get(path) for path in listed} == {
            path: (user.project / path).read_text() for path in listed
        }
        assert not [path for path in known if path in there and not (user.project / path).exists()]


_SHOW = """import json, os
paths = [os.path.join(top, name) for top, _, names in os.walk('.', followlinks=True) for name in names]
print(json.dumps({path[2:]: open(path).read() for path in paths}))"""


@pytest.mark.parametrize(
    "text",
    [
        '"envs": {"all": "A=1 HF_TOKEN=@"}',
        '"envs": "export GITHUB_TOKEN_RO=\\"@\\""',
        "AWS_SECRET_ACCESS_KEY='@' python t.py",
        '// "apikey": "@"',
        "train.py --api-key @ --lr 1",
        "logger.password=@",
        "hf_token_read=@",
        "pip install git+https://me:@@example.org/x",
    ],
)
def test_a_secret_is_known_in_any_spelling(text):
    filled = text.replace("@", "s3cr3t-value", 1)
    assert secrets.in_text(filled) == ["s3cr3t-value"] and secrets.hide(filled, []) == text.replace("@", "[secret]", 1)


def test_what_only_looks_like_a_secret_is_none():
    text = (
        "TOKENIZERS_PARALLELISM=false HF_TOKEN=$(cat t) HF_TOKEN_PATH=/a/token --max_tokens 100000 MAX_TOKENS=100000 "
    )
    assert (
        secrets.in_text(
            text + '--eos_token=<|endoftext|> TOKEN_MIXER=mlp pool_token=first_token --token word "apikey": ""'
        )
        == []
    )


def test_copy_keeps_what_doctor_calls_a_secret_at_home_and_keeps_folders_modes(user):
    user.write("cluster.json", json.dumps({"envs": {"all": f"HF_TOKEN={TOKEN}"}}))
    user.write("private/a", "")
    user.project.chmod(0o750)
    assert "cluster.json holds a secret" in user.ct("doctor", code=1).stdout
    assert "cluster.json holds a secret" in user.ct("copy").stderr
    there = user.host.home() / "project"

    def modes():
        return [stat.S_IMODE(path.stat().st_mode) for path in (there, there / "private")]

    assert not (there / "cluster.json").exists() and modes() == [0o750, 0o755]
    (user.project / "private").chmod(0o700)
    user.host.run("chmod 700 project")
    user.ct("copy")
    assert modes() == [0o700, 0o700]


def test_the_api_reads_the_projects_wandb_server_from_any_folder(local):
    local.write("wandb/settings", "[default]\nbase_url = https://wandb.lab.test\n")
    local.configure(wandb={"apikey": "k" * 40})
    script = f"from clustertool import Cluster; ct = Cluster({str(local.project)!r}); "
    script += "job = ct.submit('echo $WANDB_BASE_URL ${#WANDB_API_KEY}'); ct.wait(job); print(ct.logs(job))"
    said = subprocess.check_output([sys.executable, "-c", script], cwd=local.scratch, env=local.env, text=True)
    assert said.split() == ["https://wandb.lab.test", "40"]
