"""The files of a folder that go to the hosts."""

import functools
import os
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from ..config import secrets
from ..config.load import Sync
from ..errors import UsageError
from ..host.files.drafts import DRAFT
from ..host.files.patterns import Matcher, Rule, folders_above
from .git import Repository

if TYPE_CHECKING:
    from ..host.state.schema import Git

RUNS_FOLDER = "ct-runs"
NEVER_SENT = ["__pycache__/", f"/{RUNS_FOLDER}/", "*.ct-part", f"{DRAFT}*"]


class Tree:
    def __init__(self, root: str) -> None:
        self.root = root
        self.folders: list[str] = []
        self.files: dict[str, os.stat_result] = {}
        self.links: dict[str, str] = {}
        self.left_out: list[str] = []  # Folders only.
        self.partial: list[str] = []  # The folders that would be left out, but for some files in them.
        self.ignored: list[Rule] = []
        self.excluded: list[Rule] = []
        self.withheld: list[str] = []
        self.kept_back: list[str] = []  # Tracked, and excluded by the config.
        self.repositories: dict[str, Repository] = {}  # By their folder, which is empty or ends in a slash.
        self.own_rules = Matcher()  # The config's.
        self.elsewhere: tuple[str, ...] = ()  # The `sync.extra` paths that this machine lacks, each with a slash.
        self.is_ignored = False  # As a whole.

    def remarks(self, leaves_home: bool = True) -> list[str]:
        withheld = self.withheld if leaves_home else []
        found = [f"{path} holds a secret, and is not sent. Keep secrets in ~/.cluster.json" for path in withheld]
        found += ["git ignores this whole folder. It is sent all the same"] * self.is_ignored
        problems = (one.problem for one in self.repositories.values() if one.problem)
        return found + [
            f"git could not tell which files it tracks, so ignore files alone decide: {one}" for one in problems
        ]

    def git_state(self) -> "Git | None":
        repository = self.repositories.get("")
        state = repository.state() if repository and (repository.tracked or not self.is_ignored) else None
        return {**state, "dirty": True} if state and self.is_ignored and self._has_untracked() else state

    def once_tracked(self) -> list[str]:
        """What git has ever tracked, and is no longer here."""
        paths = (folder + path for folder, one in self.repositories.items() for path in one.ever_tracked())
        return self.gone(path for path in paths if path not in self.files)

    def gone(self, paths: Iterable[str]) -> list[str]:
        """`sync.exclude` is how to say that a file is meant to be on the hosts alone."""
        is_folder = functools.cache(lambda folder: os.path.isdir(f"{self.root}/{folder}"))
        absent = (
            one for one in paths if not (is_folder(one.rpartition("/")[0]) and os.path.lexists(f"{self.root}/{one}"))
        )
        return [
            path
            for path in absent
            if not _is_below(self.own_rules, path) and not (path + "/").startswith(self.elsewhere)
        ]

    def _has_untracked(self) -> bool:
        return not self.files.keys() <= {top + path for top, one in self.repositories.items() for path in one.tracked}


def check_not_home(root: str, advice: str = "cd into your project first") -> None:
    home = os.path.realpath(os.path.expanduser("~"))
    if os.path.commonpath([root, home]) == root:
        what = "your home folder" if root == home else "above your home folder"
        raise UsageError(f"{root} is {what}, and ct would send all of it to the hosts. {advice}")


def scan(
    root: str, settings: Sync, is_project: bool = True, has_limits: bool = False, named: Iterable[str] | None = None
) -> Tree:
    """In a `sync.extra` folder, which is no project, git has no say. `named` are the words of a job's command."""
    from .walk import Walk  # It imports this file.

    try:
        return Walk(root, settings, is_project, named).run(has_limits)
    except OSError as error:
        raise unreadable(error) from None


def is_withheld(path: str) -> bool:
    return "cluster.json" in os.path.basename(path) and secrets.is_in_config(path)


def _is_below(rules: Matcher, path: str) -> bool:
    if not rules.rules:
        return False
    return rules.excludes(path, False) or any(rules.excludes(one, True) for one in folders_above([path]))


def named_in_gitignore(root: str) -> list[str]:
    """The plain names in the top ignore file. Data is often among them, and only on the hosts."""
    try:
        with open(os.path.join(root, ".gitignore"), encoding="utf-8-sig", errors="replace") as file:
            return re.findall(r"(?m)^/?([\w.-]+)/?[ \t]*$", file.read())
    except OSError:
        return []


def unreadable(error: OSError) -> UsageError:
    return UsageError(f"cannot read {error.filename}: {error.strerror}. Mend that, or list it in .gitignore")
