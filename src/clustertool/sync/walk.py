"""Walk a folder, and decide of each entry whether it goes to the hosts."""

import os
import re
import stat
from collections import Counter
from collections.abc import Iterable
from typing import Literal

from ..config.load import DEFAULT_EXCLUDE, Sync
from ..errors import UsageError
from ..host.files.patterns import Matcher, Rule, from_rsync
from ..host.files.placed import is_environment
from .git import Repository, read_rules
from .mark import FETCH_MARK, read_mark
from .tree import NEVER_SENT, RUNS_FOLDER, Tree, is_withheld

_FETCHED = re.compile(r"\.ct-fetched|ct-(manifest\.json|results\.txt)|logs|work|output|\d+|(shared-|earlier-)?on-.*")
_MOST_FILES = 100_000

_Pending = list[tuple[str, Matcher | None]]  # Folders to list, each with the ignore rules from above.


class Walk:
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
        pending: _Pending = [("", Matcher(self._enter("", repository) if repository else []))]
        while pending:
            pending += self._list(*pending.pop())
            if has_limits and (self._size > self._settings.max_size_mb * 1e6 or len(tree.files) > _MOST_FILES):
                raise _too_large(tree, self._settings)
        tree.folders.sort()
        return tree

    def _list(self, folder: str, ignored: Matcher | None) -> _Pending:
        """Returns the folders to list next. With no rules, only what is wanted counts: the rest may be vast."""
        tree, full = self._tree, f"{self._tree.root}/{folder}"
        ignored, wanted = self._rules_in(folder, ignored), self._wanted.get(folder, set())
        if ignored:
            entries = {entry.name: entry for entry in os.scandir(full)}
            names = {name: entry.is_dir(follow_symlinks=False) for name, entry in entries.items()}
        else:
            names = {one: stat.S_ISDIR(os.lstat(full + one).st_mode) for one in wanted if os.path.lexists(full + one)}
        fetched = _fetched_names(full) if FETCH_MARK in names else set()
        below: _Pending = []
        for name, is_folder in sorted(names.items()):
            path = folder + name
            verdict = self._judge(path, name, is_folder, ignored)
            if verdict != "sent" and ignored and (is_folder or entries[name].is_dir()):
                tree.left_out.append(path)
            if verdict == "barred":
                if name in wanted and tree.own_rules.excludes(path, is_folder):
                    tree.kept_back += self._wanted_below(path)
                continue
            is_out = verdict == "ignored" or name in fetched or (is_folder and _is_all_fetched(full + name))
            if is_out and name not in wanted:
                continue
            if is_folder:
                tree.folders.append(path)
                tree.partial += [path] if is_out else []
                below.append((path + "/", None if is_out else ignored))
            else:
                self._add(path, full + name)
        return below

    def _judge(
        self, path: str, name: str, is_folder: bool, ignored: Matcher | None
    ) -> Literal["sent", "ignored", "barred"]:
        """What is ignored is still sent if it is wanted. What is barred never is."""
        if self._excluded.excludes(path, is_folder):
            if self._is_barred(path, is_folder):
                return "barred"
            if name != ".gitignore" or not self._tree.repositories:
                return "ignored"
        if not ignored or ignored.excludes(path, is_folder):
            return "ignored"
        return "ignored" if is_folder and self._is_project and is_environment(f"{self._tree.root}/{path}") else "sent"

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


def _fetched_names(folder: str) -> set[str]:
    """What `fetch` put at the top of its folder, which may hold the user's files too."""
    listed = read_mark(folder)["files"]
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
