"""What is sent agrees with the real git and the real rsync."""

import random
import subprocess

import pytest

from clustertool.config.load import Sync
from clustertool.sync import tree

FILES = ["a.log", "b.py", "ab", "x y", "#c", "a/b.py", "a/a.log", "a/b/a", "a/b/c.log", "b/a/b", "b/ab/b.py", "c/a"]
PIECES = ["a", "b", "*", "**", "?", "*.log", "b.py", "[a-b]", "[!a]*", "a*", "[[:alpha:]]b", "x y", "\\#c", "ab"]


@pytest.fixture
def project(tmp_path):
    for name in FILES:
        (tmp_path / "p" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "p" / name).touch()
    return tmp_path / "p"


def pattern(chance, pieces):
    names = "/".join(chance.choice(pieces) for _ in range(chance.choice([1, 1, 2, 3])))
    return chance.choice(["", "", "/"]) + names + chance.choice(["", "", "/"])


def sent(project, exclude):
    return sorted(tree.scan(str(project), Sync(exclude, True, [], [], 500)).files)


def test_gitignore_files_mean_what_they_mean_to_git(project, program):
    git, chance = program("git"), random.Random(1)
    env = {"HOME": str(project.parent), "GIT_CONFIG_NOSYSTEM": "1"}
    subprocess.run([git, "init", "-q"], cwd=project, env=env, check=True)
    for _ in range(300):
        texts = {}
        for folder in (".", "a"):
            lines = [
                chance.choice(["", "", "!", "#"]) + pattern(chance, PIECES) + chance.choice(["", " "]) for _ in range(3)
            ]
            texts[folder] = chance.choice(["\n", "\r\n"]).join(lines)
            (project / folder / ".gitignore").write_bytes(texts[folder].encode())
        listed = subprocess.check_output(
            [git, "ls-files", "-oz", "--exclude-standard"], cwd=project, env=env, text=True
        )
        assert sent(project, [".git/"]) == sorted(listed.split("\0")[:-1]), texts


@pytest.mark.slow
def test_excludes_mean_what_they_mean_to_rsync(project, program):
    rsync, chance = program("rsync"), random.Random(2)
    for _ in range(150):
        patterns = [chance.choice(["", "", "+ "]) + pattern(chance, PIECES[:-2]) for _ in range(2)]
        command = [rsync, "-rn", "--out-format=%n", *(f"--exclude={one}" for one in patterns), "./", "../none/"]
        listed = subprocess.check_output(command, cwd=project, text=True).splitlines()
        assert sent(project, patterns) == sorted(set(listed) & set(FILES)), patterns
