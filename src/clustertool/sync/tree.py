"""List the files of a folder that go to the hosts."""

import functools
import os
import re
import stat
from collections import Counter
from collections.abc import Iterable
from typing import Any

from ..config import secrets
from ..config.load import DEFAULT_EXCLUDE, Sync
from ..errors import UsageError
from ..host.files.patterns import Matcher, Rule, from_rsync
from ..host.files.placed import is_environment
from ..host.files.transfer import DRAFT
from ..host.state import records
from .git import Repository, read_rules

FETCH_MARK, RUNS_FOLDER = ".ct-fetched", "ct-runs"
NEVER_SENT = ["__pycache__/", f"/{RUNS_FOLDER}/", "*.ct-part", f"{DRAFT}*"]
_FETCHED = re.compile(r"\.ct-fetched|ct-(manifest\.json|results\.txt)|logs|work|output|\d+|(shared-|earlier-)?on-.*")
_MOST_FILES = 100_000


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

    def git_state(self) -> dict[str, Any] | None:
        repository = self.repositories.get("")
        state = repository.state() if repository and (repository.tracked or not self.is_ignored) else None
        return state | {"dirty": True} if state and self.is_ignored and self._has_untracked() else state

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
    try:
        return _Scan(root, settings, is_project, named).run(has_limits)
    except OSError as error:
        raise unreadable(error) from None


def is_withheld(path: str) -> bool:
    return "cluster.json" in os.path.basename(path) and secrets.is_in_config(path)


class _Scan:
    def __init__(self, root: str, settings: Sync, is_project: bool, named: Iterable[str] | None) -> None:
        self._tree, self._settings, self._is_project = Tree(root), settings, is_project
        self._uses_rules, self._is_for_jobs = is_project and settings.use_gitignore, named is not None
        usual = [one for one in DEFAULT_EXCLUDE if one in settings.exclude]
        own = from_rsync(settings.outer_exclude, settings.above if is_project else "") + from_rsync(
            [one for one in settings.exclude if one not in usual]
        )
        self._tree.own_rules, self._tree.excluded = Matcher(own), own + from_rsync(NEVER_SENT + usual)
        self._excluded = Matcher(self._tree.excluded)
        self._wanted: dict[str, set[str]] = {}  # By folder: the names that are sent whatever the ignore rules say.
        self._size = 0
        extra = (os.path.join(root, os.path.expanduser(path)) for path in settings.extra)
        self._tree.elsewhere = tuple(os.path.relpath(path, root) + "/" for path in extra if not os.path.lexists(path))
        for path in (path for word in named or [] for path in _fetched_files(root, word)):
            self._want(path)

    def run(self, has_limits: bool) -> Tree:
        tree = self._tree
        repository = Repository.around(tree.root) if self._is_project else None
        pending: list[tuple[str, Matcher | None]] = [("", Matcher(self._enter("", repository) if repository else []))]
        while pending:
            pending += self._list(*pending.pop())
            if has_limits and (self._size > self._settings.max_size_mb * 1e6 or len(tree.files) > _MOST_FILES):
                raise _too_large(tree, self._settings)
        tree.folders.sort()
        return tree

    def _list(self, folder: str, ignored: Matcher | None) -> list[tuple[str, Matcher | None]]:
        """Returns the folders to list next. With no rules, only what is wanted counts: the rest may be vast."""
        tree, full = self._tree, f"{self._tree.root}/{folder}"
        ignored = self._rules_in(folder, ignored)
        wanted, below = self._wanted.get(folder, set()), list[tuple[str, Matcher | None]]()
        if ignored:
            entries = {entry.name: entry for entry in os.scandir(full)}
            names = {name: entry.is_dir(follow_symlinks=False) for name, entry in entries.items()}
        else:
            names = {one: stat.S_ISDIR(os.lstat(full + one).st_mode) for one in wanted if os.path.lexists(full + one)}
        fetched = _fetched_names(full) if FETCH_MARK in names else set()
        for name, is_folder in sorted(names.items()):
            path = folder + name
            is_excluded = self._excluded.excludes(path, is_folder)
            is_barred = is_excluded and self._is_barred(path, is_folder)
            is_excluded = is_barred or (is_excluded and not (name == ".gitignore" and tree.repositories))
            is_out = is_excluded or not ignored or ignored.excludes(path, is_folder)
            if is_barred and name in wanted and tree.own_rules.excludes(path, is_folder):
                tree.kept_back += self._wanted_below(path)
            is_out = is_out or (is_folder and self._is_project and is_environment(full + name))
            if is_out and ignored and (is_folder or entries[name].is_dir()):
                tree.left_out.append(path)
            is_out = is_out or name in fetched or (is_folder and _is_all_fetched(full + name))
            if is_barred or (is_out and name not in wanted):
                continue
            if is_folder:
                tree.folders.append(path)
                tree.partial += [path] if is_out else []
                below.append((path + "/", None if is_out else ignored))
            else:
                self._add(path, full + name)
        return below

    def _rules_in(self, folder: str, ignored: Matcher | None) -> Matcher | None:
        """Those from above, those of a submodule or other repository that starts here, and the folder's own."""
        tree, full = self._tree, f"{self._tree.root}/{folder}"
        inner = Repository.around(full[:-1]) if folder and self._is_project and os.path.exists(full + ".git") else None
        rules = self._enter(folder, inner) if inner and inner.top == inner.root else []
        if ignored and self._uses_rules:
            own = read_rules(full + ".gitignore", folder, any(one.ignores_case for one in tree.repositories.values()))
            tree.ignored += own
            rules += own
        return Matcher(ignored.rules + rules) if ignored and rules else ignored

    def _is_barred(self, path: str, is_folder: bool) -> bool:
        """Even to a tracked file. `ct copy` leaves a clone's own .git* alone, as the older ct did."""
        is_gits = os.path.basename(path).startswith(".git") and not self._is_for_jobs
        return is_gits or self._tree.own_rules.excludes(path, is_folder)

    def _add(self, path: str, full: str) -> None:
        try:
            status = os.lstat(full)
        except FileNotFoundError:  # An editor's passing file.
            return
        if stat.S_ISLNK(status.st_mode):
            self._tree.links[path] = _link_target(self._tree.root, path)
        elif "cluster.json" in path and is_withheld(full):
            self._tree.withheld.append(path)
        elif stat.S_ISREG(status.st_mode):
            self._tree.files[path] = status
            self._size += status.st_size

    def _enter(self, folder: str, repository: Repository) -> list[Rule]:
        self._tree.repositories[folder] = repository
        for path in repository.tracked:
            self._want(folder + path)
        rules = repository.outer_rules(folder) if self._uses_rules else []
        if not folder and _ignore_the_project(rules):
            # As under a repository of dotfiles in the home folder, which ignores `*`.
            self._tree.is_ignored = True
            rules = [rule for rule in rules if repository.tracked or not Matcher([rule]).excludes("\0", False)]
        self._tree.ignored += rules
        return rules

    def _want(self, path: str) -> None:
        while path:
            cut = path.rfind("/") + 1
            is_known = path[:cut] in self._wanted
            self._wanted.setdefault(path[:cut], set()).add(path[cut:])
            path = "" if is_known else path[: max(0, cut - 1)]

    def _wanted_below(self, path: str) -> list[str]:
        names = sorted(self._wanted.get(path + "/", []))
        return [one for name in names for one in self._wanted_below(f"{path}/{name}")] if names else [path]


def _ignore_the_project(rules: list[Rule]) -> bool:
    way = max((rule.above for rule in rules), key=len, default="")
    for end in (place for place, letter in enumerate(way) if letter == "/"):
        rest = len(way) - end
        seen = [rule._replace(above=rule.above[:-rest]) for rule in rules if len(rule.above) > rest]
        if Matcher(seen).excludes("", True):
            return True
    return False


def _is_below(rules: Matcher, path: str) -> bool:
    folders = (path[:place] for place, letter in enumerate(path) if letter == "/")
    return bool(rules.rules) and (rules.excludes(path, False) or any(rules.excludes(one, True) for one in folders))


def _fetched_names(folder: str) -> set[str]:
    """What `fetch` put at the top of its folder, which may hold the user's files too."""
    listed = records.read_cache(f"{folder}/{FETCH_MARK}").get("files", {})
    usual = (name for name in os.listdir(folder) if _FETCHED.fullmatch(name))
    return {*usual, *(path.partition("/")[0] for path in listed)}


def _is_all_fetched(folder: str) -> bool:
    return os.path.exists(f"{folder}/{FETCH_MARK}") and _fetched_names(folder).issuperset(os.listdir(folder))


def _fetched_files(root: str, word: str) -> list[str]:
    """What `fetch` brought is on no host's project folder, so a command that names it needs it sent."""
    full, names = f"{root}/{word}", word.split("/")
    if names[0] in ("", ".", "..") or len(names) < 2 or not os.path.exists(full):
        return []
    marks = (os.path.join(root, *names[:depth], FETCH_MARK) for depth in range(1, len(names) + 1))
    if names[0] != RUNS_FOLDER and not any(map(os.path.exists, marks)):
        return []
    found = [word, *(f"{folder[len(root) + 1 :]}/{name}" for folder, _, files in os.walk(full) for name in files)]
    # A link such as last.ckpt needs what it leads to.
    return [*found, *(os.path.relpath(os.path.realpath(f"{root}/{path}"), root) for path in found)]


def named_in_gitignore(root: str) -> list[str]:
    """The plain names in the top ignore file. Data is often among them, and only on the hosts."""
    try:
        with open(os.path.join(root, ".gitignore"), encoding="utf-8-sig", errors="replace") as file:
            return re.findall(r"(?m)^/?([\w.-]+)/?[ \t]*$", file.read())
    except OSError:
        return []


def unreadable(error: OSError) -> UsageError:
    return UsageError(f"cannot read {error.filename}: {error.strerror}. Mend that, or list it in .gitignore")


def _link_target(root: str, path: str) -> str:
    """An absolute link into the project must lead into the frozen copy, not back to the live one."""
    target = os.readlink(os.path.join(root, path))
    if os.path.isabs(target) and os.path.commonpath([root, target]) == root:
        return os.path.relpath(target, os.path.join(root, os.path.dirname(path)))
    return target


def _too_large(tree: Tree, settings: Sync) -> UsageError:
    advice = 'List it in .gitignore or "sync.exclude" and keep it on the hosts'
    if len(tree.files) > _MOST_FILES:
        name, count = Counter(path.partition("/")[0] for path in tree.files).most_common(1)[0]
        return UsageError(f"the project has over {_MOST_FILES:,} files, at least {count:,} of them in {name}. {advice}")
    sizes: Counter[str] = Counter()
    for path, status in tree.files.items():
        sizes[path.partition("/")[0]] += status.st_size
    name, size = sizes.most_common(1)[0]
    return UsageError(
        f"the project is larger than {settings.max_size_mb:g} MB; {name} alone has {size / 1e6:,.1f} MB or more. "
        f'{advice}, or raise "sync.max_size_mb"'
    )
