"""Ask git which files belong to the project, and which once did. With no git program, its ignore files still count."""

import contextlib
import os
import re
import subprocess
import zlib
from functools import cached_property
from typing import TYPE_CHECKING

from ..host.files.patterns import Rule, from_gitignore
from ..host.state import records
from ..host.system.shapes import List, Tuple, TypedDict, Unchecked
from .cache import cache_path

if TYPE_CHECKING:
    from ..host.state.schema import Git

_PATIENCE = 20
_INSTALLED = re.compile(r"(^|/)(site-packages|node_modules|__pycache__)/")  # Once committed by mistake, and vast.


class _Tracked(TypedDict):
    of: Tuple[str, int]  # The root, and the inode of git's folder.
    tips: List[str]
    moves: int  # The size of HEAD's log.
    paths: List[Unchecked[str]]


class Repository:
    """As seen from `root`, which lies at or below its `top`. Paths start at `root`."""

    def __init__(self, root: str, top: str) -> None:
        self.root, self.top = root, top
        self.problem: str | None = None
        listing = self._start("ls-files", "-z", "-v", "--stage")
        settings = self._start("config", "-z", "--get-regexp", r"^core\.(excludesfile|ignorecase)$")
        rows = (row.partition("\t") for row in self._finish(listing).split("\0")[:-1])
        self.tracked = {path: facts for facts, _, path in rows}  # A letter, the mode, the content's hash, a stage.
        self._settings = dict(row.partition("\n")[::2] for row in self._finish(settings, True).split("\0"))
        self.ignores_case = self._settings.get("core.ignorecase", "no").lower() in ("true", "yes", "on", "1", "")

    @classmethod
    def around(cls, root: str) -> "Repository | None":
        top = root
        while not (os.path.isfile(f"{top}/.git") or os.path.exists(f"{top}/.git/HEAD")):
            if top == os.path.dirname(top):
                return None
            top = os.path.dirname(top)
        return cls(root, top)

    def outer_rules(self, folder: str = "") -> list[Rule]:
        """The rules that do not lie in `root` or below, the weakest first. `folder` is `root` in the project."""
        usual = os.path.join(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "git/ignore")
        own = os.path.join(self.top, os.path.expanduser(self._settings.get("core.excludesfile", usual)))
        way = [] if self.root == self.top else os.path.relpath(self.root, self.top).split("/")
        files = [(own, 0), (os.path.join(self._git_folders[1], "info/exclude"), 0)]
        files += [(os.path.join(self.top, *way[:depth], ".gitignore"), depth) for depth in range(len(way))]
        rules = []
        for path, depth in files:
            above = "".join(name + "/" for name in way[depth:])
            rules += [rule._replace(above=above) for rule in read_rules(path, folder, self.ignores_case)]
        return rules

    def state(self) -> "Git | None":
        """The commit, and whether the project differs from it."""
        flags = ["--porcelain=v2", "--branch", "--no-ahead-behind", "-unormal", "--ignore-submodules=none"]
        lines = self._run("status", *flags, "--", ".", ":!ct-runs").splitlines()
        commit = next((line.split()[2] for line in lines if line.startswith("# branch.oid ")), None)
        if commit is None:
            return None
        is_dirty = any(not line.startswith("#") for line in lines) or self._hides_a_change()
        return {"commit": None if commit == "(initial)" else commit, "dirty": is_dirty}

    def ever_tracked(self) -> set[str]:
        """In any commit that this clone has. The cache spares a look at the commits that were seen before."""
        path = cache_path("tracked", f"{zlib.crc32(os.fsencode(self.root)):08x}.json")
        cached = records.read_cache(path, _Tracked)
        log = os.path.join(self._git_folders[0], "logs/HEAD")
        repository = self.root, os.stat(self._git_folders[1]).st_ino
        tips = sorted(set(self._run("rev-parse", "--revs-only", "--all", "HEAD").split()))
        moves = os.path.getsize(log) if os.path.exists(log) else 0
        if cached is None or tuple(cached["of"]) != repository:
            cached = _Tracked(of=repository, tips=[], moves=-1, paths=[])
        paths = set(cached["paths"])
        is_current = (cached["tips"], cached["moves"]) == (tips, moves)
        if not is_current or not all(map(_INSTALLED.search, self.tracked.keys() - paths)):
            seen = "".join(f"^{tip}\n" for tip in cached["tips"])
            commits = self._run("rev-list", "--ignore-missing", "--all", "--reflog", "--stdin", given=seen)
            flags = ["-r", "-z", "--root", "--relative", "--name-only", "--no-commit-id", "--no-renames"]
            paths.update(self._run("diff-tree", "--stdin", *flags, given=commits).split("\0")[:-1], self.tracked)
            paths = {one for one in paths if not _INSTALLED.search(one)}
            records.write_cache(path, _Tracked(of=repository, tips=tips, moves=moves, paths=sorted(paths)))
        return paths

    def _hides_a_change(self) -> bool:
        """`git status` passes over the files that are marked assume-unchanged or skip-worktree."""
        marked = [path for path, facts in self.tracked.items() if facts[0] != "H" and facts[2:5] == "100"]
        marked = [path for path in marked if os.path.isfile(os.path.join(self.root, path))][:1000]
        now = self._run("hash-object", "--", *marked).split() if marked else []
        return now != [self.tracked[path].split()[2] for path in marked]

    @cached_property
    def _git_folders(self) -> tuple[str, str]:
        """Its own, and the one that it shares with other worktrees."""
        own = os.path.join(self.top, ".git")
        own = os.path.join(self.top, _text(own).removeprefix("gitdir:").strip()) if os.path.isfile(own) else own
        return own, os.path.join(own, _text(os.path.join(own, "commondir")).strip())

    def _run(self, *words: str, given: str = "") -> str:
        return self._finish(self._start(*words), given=given)

    def _start(self, *words: str) -> "subprocess.Popen[bytes] | None":
        environment = {name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_INDEX_FILE")}
        environment |= {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1"}
        pipe = subprocess.PIPE
        try:
            return subprocess.Popen(
                ["git", *words], cwd=self.root, env=environment, stdin=pipe, stdout=pipe, stderr=pipe
            )
        except OSError:
            self.problem = "there is no git program"
            return None

    def _finish(self, process: "subprocess.Popen[bytes] | None", may_fail: bool = False, given: str = "") -> str:
        if process is None:
            return ""
        try:
            said, complaint = process.communicate(given.encode(), _PATIENCE)
        except subprocess.TimeoutExpired as late:
            process.kill()
            process.wait()
            said, complaint = late.stdout or b"", b"git gave no answer in %d s" % _PATIENCE
        if process.returncode and not may_fail:
            self.problem = self.problem or os.fsdecode(complaint).partition("\n")[0]
        return os.fsdecode(said)


def state_of(root: str) -> "Git | None":
    repository = Repository.around(root)
    return repository.state() if repository else None


def read_rules(path: str, folder: str, ignores_case: bool) -> list[Rule]:
    rules = from_gitignore(_text(path), folder)
    return [rule._replace(regex=f"(?i:{rule.regex})") for rule in rules] if ignores_case else rules


def _text(path: str) -> str:
    absent = FileNotFoundError, NotADirectoryError, IsADirectoryError
    with contextlib.suppress(*absent), open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
        return file.read()
    return ""
